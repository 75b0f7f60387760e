"""Quantiles of many rows at once, ignoring NaN."""

import numpy as np

from motewatch.core.arrays import Floats, Ints

GOLDEN = 0.6180339887498949


def row_quantiles(rows: Floats, *shares: float) -> Floats:
    """Nearest-rank quantiles along the last axis, one result per share; NaN for an empty row."""
    ordered = np.sort(rows, axis=-1)
    last = np.maximum(np.count_nonzero(ordered == ordered, axis=-1) - 1, 0)
    ranks = (last[..., None] * np.array(shares) + 0.5).astype(np.int64)
    return np.moveaxis(np.take_along_axis(ordered, ranks, axis=-1), -1, 0)


def row_medians(rows: Floats) -> Floats:
    """Medians along the last axis; NaN for an empty row."""
    medians: Floats = row_quantiles(rows, 0.5 - 1e-9, 0.5 + 1e-9).mean(axis=0)
    return medians


def row_means(rows: Floats) -> Floats:
    """Means along the last axis; zero for an empty row."""
    known = rows == rows
    means: Floats = np.where(known, rows, 0).sum(axis=-1) / np.maximum(known.sum(axis=-1), 1)
    return means


def typical(values: Floats, otherwise: float = 0.0) -> float:
    """The median of the finite values, or ``otherwise`` if there are none."""
    finite = values[np.isfinite(values)]
    return float(np.median(finite)) if len(finite) else otherwise


def spread_out(count: int) -> Floats:
    """Rising shares of 1, one in each of ``count`` equal parts, in step with no cycle."""
    parts = np.arange(count)
    return (parts + parts * GOLDEN % 1) / count


def thinned(length: int, most: int) -> Ints:
    """All indices below ``length`` or, if those are too many, ``most`` that are spread out."""
    return np.arange(length) if length <= most else (spread_out(most) * length).astype(np.int64)

"""Quantiles of many rows at once, ignoring NaN."""

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.core.threads import by_rows

GOLDEN = 0.6180339887498949


def row_quantiles(rows: Floats, *shares: float) -> Floats:
    """Nearest-rank quantiles along the last axis, one result per share; NaN for an empty row."""

    def pick(block: Floats) -> Floats:
        ordered = np.sort(block)
        # NaN sorts last, so the first one marks the end.
        count = np.where(np.isnan(ordered[:, -1]), np.isnan(ordered).argmax(axis=1), block.shape[1])
        ranks = np.maximum(count - 1, 0)[:, None] * np.array(shares) + 0.5
        return row_picks(ordered, ranks.astype(np.int64))

    picked = by_rows(pick, rows.reshape(-1, rows.shape[-1]))
    return picked.T.reshape(len(shares), *rows.shape[:-1])


def row_picks(rows: Array, columns: Ints) -> Array:
    """Each row's values at its own ``columns``."""
    picks: Array = rows.take(columns + rows.shape[1] * np.arange(len(rows))[:, None])
    return picks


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
    finite = np.sort(values[np.isfinite(values)])
    count = len(finite)
    return float(finite[(count - 1) // 2] + finite[count // 2]) / 2 if count else otherwise


def spread_out(count: int) -> Floats:
    """Rising shares of 1, one in each of ``count`` equal parts, in step with no cycle."""
    parts = np.arange(count)
    return (parts + parts * GOLDEN % 1) / count


def thinned(length: int, most: int) -> Ints:
    """All indices below ``length`` or, if those are too many, ``most`` that are spread out."""
    return np.arange(length) if length <= most else (spread_out(most) * length).astype(np.int64)

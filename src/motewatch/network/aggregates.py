"""Aggregates that merge up a tree, and aggregates that resist corrupt readings."""

import numpy as np
import polars as pl

from motewatch.core.arrays import Bools, Floats, Ints

# The last axis of a partial aggregate. HEARD also counts the readings that were not trusted.
MEAN, MIN, MAX, TRUSTED, HEARD = range(5)
TRIMMED_SHARE = 0.1


def as_partials(readings: Floats) -> Floats:
    """Each reading as a partial aggregate of one, on a new last axis."""
    counts = np.where(np.isnan(readings), np.nan, 1.0)
    return np.stack([readings, readings, readings, counts, counts], axis=-1)


def combine(partials: Floats, included: Bools) -> Floats:
    """Merge partials [sources, steps, 5] where ``included``. Statistics of nothing are NaN."""
    mean, least, most, trusted, heard = np.moveaxis(partials, -1, 0)
    used = included & (trusted > 0)
    merged = np.empty(partials.shape[1:])
    count = merged[:, TRUSTED] = np.sum(trusted, axis=0, where=used)
    merged[:, HEARD] = np.sum(heard, axis=0, where=heard > 0)
    merged[:, MEAN] = np.sum(mean * trusted, axis=0, where=used) / np.maximum(count, 1)
    merged[:, MIN] = np.min(least, axis=0, where=used, initial=np.inf)
    merged[:, MAX] = np.max(most, axis=0, where=used, initial=-np.inf)
    merged[count == 0, :TRUSTED] = np.nan
    return merged


def resilient_aggregates(values: Floats, low: float, high: float) -> pl.DataFrame:
    """Each step's plain mean, and three that resist corrupt readings (Wagner 2004).

    They need every reading, [sensors, steps], at a trusted sink. ``trimmed_mean`` drops a tenth
    at each end, and ``clipped_mean`` first limits readings to ``low`` to ``high``.
    """
    ordered = np.sort(values, axis=0)
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    ranks = np.arange(len(values))[:, None]

    def mean(readings: Floats, dropped: Ints | int) -> Floats:
        kept = (dropped <= ranks) & (ranks < counts - dropped) & (counts > 0)
        total = np.sum(readings, axis=0, where=kept)
        return np.where(counts > 0, total / np.maximum(kept.sum(axis=0), 1), np.nan)

    columns = {
        "plain_mean": mean(ordered, 0),
        "median": mean(ordered, (counts - 1) // 2),
        "trimmed_mean": mean(ordered, (TRIMMED_SHARE * counts).astype(int)),
        "clipped_mean": mean(np.clip(ordered, low, high), 0),
    }
    return pl.DataFrame(columns, nan_to_null=True)

"""Choose the points of long series that a plot needs, so that no spike is lost."""

import numpy as np

from motewatch.core.arrays import Array, Ints


def even_cuts(starts: Ints, stops: Ints, pieces: Ints) -> Ints:
    """The edges that cut each range ``start:stop`` into at most that many equal pieces."""
    lengths = stops - starts
    pieces = np.clip(pieces, 1, np.maximum(lengths, 1))
    owner = np.repeat(np.arange(len(starts)), pieces + 1)
    rank = np.arange(len(owner)) - (np.cumsum(pieces + 1) - pieces - 1)[owner]
    return np.asarray(starts[owner] + lengths[owner] * rank // pieces[owner], np.int64)


def first_extremes(values: Array, cuts: Ints, extreme: np.ufunc) -> Ints:
    """Where each piece first reaches its `np.minimum` or `np.maximum`.

    ``cuts`` are the pieces' first rows: rising, and beginning with 0. ``values`` holds no NaN.
    """
    reached = np.repeat(extreme.reduceat(values, cuts), np.diff(cuts, append=len(values)))
    hits = np.flatnonzero(values == reached)
    return hits[np.searchsorted(hits, cuts)]

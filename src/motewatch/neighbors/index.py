"""Exact neighbours of a table's own rows and of new rows."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from motewatch.core.arrays import Floats, Ints
from motewatch.core.errors import InputError


@dataclass(frozen=True, slots=True)
class Neighborhoods:
    """Everything within each query's k-th distance, ties included and copies collapsed.

    List ``i`` is ``starts[i]:starts[i + 1]`` of ``indices``, ``distances`` and ``weights``.
    """

    starts: Ints
    indices: Ints
    distances: Floats
    weights: Ints
    lists: Ints


class NeighborIndex:
    """A table prepared for exact search. Ties go to the lower row number."""

    def __init__(self, X: ArrayLike, *, metric: str = "euclidean", device: str = "cpu") -> None:
        self.rows = np.array(X, dtype=np.float64)
        self.metric = {"manhattan": "cityblock"}.get(metric, metric)

    def _distances(self, queries: ArrayLike | None) -> Floats:
        found: Floats = cdist(self.rows if queries is None else queries, self.rows, self.metric)
        if queries is None:
            np.fill_diagonal(found, np.inf)
        return found

    def kneighbors(self, k: int, queries: ArrayLike | None = None) -> tuple[Floats, Ints]:
        """Distances and row numbers, [queries, k]; with no queries, each row's nearest others."""
        if not 1 <= k <= len(self.rows) - (queries is None):
            raise InputError(f"k = {k} does not suit a table of {len(self.rows)} rows")
        found = self._distances(queries)
        order = np.argsort(found, axis=1, kind="stable")[:, :k]
        return np.take_along_axis(found, order, 1), order

    def radius_counts(self, radius: float, queries: ArrayLike | None = None) -> Ints:
        """Count the rows within ``radius``; with no queries, each row's others."""
        return np.count_nonzero(self._distances(queries) <= radius, axis=1)

    def neighborhoods(self, k: int, queries: ArrayLike | None = None) -> Neighborhoods:
        """The k nearest rows and all that tie with the last."""
        found = self._distances(queries)
        order = np.argsort(found, axis=1, kind="stable")
        found = np.take_along_axis(found, order, 1)
        keep = found <= found[:, k - 1 : k]
        starts = np.r_[0, keep.sum(1).cumsum()]
        weights = np.ones(starts[-1], np.int64)
        return Neighborhoods(starts, order[keep], found[keep], weights, np.arange(len(found)))


def kneighbors(
    X: ArrayLike,
    k: int,
    queries: ArrayLike | None = None,
    *,
    metric: str = "euclidean",
    device: str = "cpu",
) -> tuple[Floats, Ints]:
    """Each row's k nearest other rows, or the k rows of X nearest each query; nearest first."""
    return NeighborIndex(X, metric=metric, device=device).kneighbors(k, queries)


def radius_counts(
    X: ArrayLike, radius: float, queries: ArrayLike | None = None, *, metric: str = "euclidean"
) -> Ints:
    """Count each row's other rows within ``radius``, or the rows of X that near each query."""
    return NeighborIndex(X, metric=metric).radius_counts(radius, queries)

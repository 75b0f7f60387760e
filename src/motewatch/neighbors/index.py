"""Exact neighbours of a table's own rows and of new rows."""

from functools import cached_property
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from motewatch.core.arrays import Floats, Ints
from motewatch.core.errors import InputError
from motewatch.neighbors.copies import expand, find_copies
from motewatch.neighbors.exact import distances_to
from motewatch.neighbors.metrics import COSINE, as_rows, metric_code
from motewatch.neighbors.neighborhoods import Neighborhoods, gather_neighborhoods
from motewatch.neighbors.search import Search, Table

MOST_ROWS = 2**30


class NeighborIndex:
    """A table prepared for exact search.

    Results equal float64 brute force. Among rows at the same distance, the lower row number
    comes first. Methods that take ``queries`` answer for those new rows; without them they
    answer for the table's own rows, each leaving itself out.

    Parameters
    ----------
    X : array of shape (rows, columns)
        Finite numbers: NumPy, pandas, Polars, or a SciPy sparse matrix, which is made dense.
    metric : "euclidean", "manhattan", "chebyshev" or "cosine".
    device : "cpu", or "cuda" or "cuda:N" to filter on a GPU. "torch:cpu" runs that code without.
    copy : False saves a copy of ``X``, which must then stay as it is.

    Examples
    --------
    >>> NeighborIndex([[0], [1], [5]]).kneighbors(2, [[4]])
    (array([[1., 3.]]), array([[2, 1]]))
    """

    def __init__(
        self, X: ArrayLike, *, metric: str = "euclidean", device: str = "cpu", copy: bool = True
    ) -> None:
        code = metric_code(metric)
        if device != "cpu":
            from motewatch.neighbors.gpu import torch_device

            torch_device(device)
        rows, largest = as_rows(X, "X", code)
        if not 0 < len(rows) <= MOST_ROWS:
            raise InputError(f"X must have from 1 to {MOST_ROWS:,} rows, not {len(rows):,}")
        self.copies = find_copies(rows)
        if self.copies.any:
            rows = rows.take(self.copies.firsts, axis=0)
        elif copy and code != COSINE:
            rows = rows.copy()
        self.table = Table(rows, largest, code, device)

    def __len__(self) -> int:
        return len(self.copies.groups)

    def kneighbors(self, k: int, queries: ArrayLike | None = None) -> tuple[Floats, Ints]:
        """Distances and row numbers, each of shape (queries, k), nearest first."""
        search = self._search(k, queries, ties=False)
        found = search.distances, search.indices
        if not self.copies.any:
            return found
        return expand(self._members, self.copies.groups[: None if search.own else 0], found, int(k))

    def neighborhoods(self, k: int, queries: ArrayLike | None = None) -> Neighborhoods:
        """The k nearest rows and all that tie with the last, with identical rows collapsed."""
        search = self._search(k, queries, ties=True)
        found = search.distances, search.indices
        groups = self.copies.groups if search.own else None
        return gather_neighborhoods(int(k), found, self.copies.counts, groups, search.ties())

    def radius_counts(self, radius: float, queries: ArrayLike | None = None) -> Ints:
        """How many rows lie at a distance of at most ``radius``."""
        if not isinstance(radius, Real) or not radius >= 0:
            raise InputError(f"radius must be a number, at least 0, not {radius!r}")
        rows = None if queries is None else self._queries(queries)
        if rows is not None and not len(rows):
            return np.empty(0, np.int64)
        counts = self.table.count_within(float(radius), self.copies.counts, rows)
        return counts[self.copies.groups] - 1 if rows is None else counts

    def distances(self, queries: ArrayLike) -> Floats:
        """Every distance, of shape (queries, rows). Ask for a few queries at a time."""
        rows = self._queries(queries)
        found = np.empty((len(rows), len(self)))
        for query, line in enumerate(found):
            distinct = distances_to(self.table.metric, rows, query, self.table.rows)
            distinct.take(self.copies.groups, out=line)
        return found

    @cached_property
    def _members(self) -> tuple[Ints, Ints]:
        return self.copies.members()

    def _queries(self, queries: ArrayLike) -> Floats:
        rows = as_rows(queries, "queries", self.table.metric)[0]
        if rows.shape[1] != self.table.rows.shape[1]:
            given, fitted = (
                a.shape[1] - (self.table.metric == COSINE) for a in (rows, self.table.rows)
            )
            raise InputError(f"the queries have {given} columns, but X has {fitted}")
        return rows

    def _search(self, k: int, queries: ArrayLike | None, ties: bool) -> Search:
        own = queries is None
        if isinstance(k, bool) or not isinstance(k, Integral) or not 1 <= k <= len(self) - own:
            raise InputError(
                f"k must be a whole number from 1 to the number of {'other ' * own}rows, "
                f"which is {len(self) - own}, not {k!r}"
            )
        rows = None if queries is None else self._queries(queries)
        return Search(self.table, min(int(k), len(self.table.rows) - own), rows, ties)


def kneighbors(
    X: ArrayLike,
    k: int,
    queries: ArrayLike | None = None,
    *,
    metric: str = "euclidean",
    device: str = "cpu",
) -> tuple[Floats, Ints]:
    """Find each row's k nearest other rows, or the k rows of ``X`` nearest each query.

    Returns float64 distances and row numbers, each of shape (queries, k), nearest first and
    exact. Ties go to the lower row number. `NeighborIndex` describes the other parameters.

    Examples
    --------
    >>> distances, indices = kneighbors([[0], [1], [5]], 1)
    >>> distances.ravel(), indices.ravel()
    (array([1., 1., 4.]), array([1, 0, 1]))
    """
    return NeighborIndex(X, metric=metric, device=device, copy=False).kneighbors(k, queries)


def radius_counts(
    X: ArrayLike, radius: float, queries: ArrayLike | None = None, *, metric: str = "euclidean"
) -> Ints:
    """Count each row's other rows within ``radius``, or the rows of ``X`` that near each query.

    Examples
    --------
    >>> radius_counts([[0], [1], [5]], 1.0)
    array([1, 1, 0])
    """
    return NeighborIndex(X, metric=metric, copy=False).radius_counts(radius, queries)

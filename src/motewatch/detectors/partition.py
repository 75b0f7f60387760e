"""LOF from neighbours found within random parts of the table."""

from concurrent.futures import Executor
from typing import Self

import numpy as np
from sklearn.utils import check_random_state

from motewatch.core.arrays import Floats, Ints
from motewatch.core.cluster import run_all
from motewatch.core.kernel import kernel, summing_kernel
from motewatch.core.threads import thread_map
from motewatch.detectors.base import NeighborDetector, check_choice, check_count
from motewatch.detectors.decision import ratio_threshold
from motewatch.detectors.lof import LocalFactors, floor_k_distances
from motewatch.neighbors.exact import offer
from motewatch.neighbors.neighborhoods import gather_neighborhoods
from motewatch.neighbors.search import Search, Table

REDRAWS = 10


class PartitionLOF(NeighborDetector):
    """Approximate `LOF` for tables too large and wide for exact search.

    Each round splits the rows again and again by which of two random rows is nearer, and searches
    only within the parts (Nguyen, Omiecinski, Mark and Irani 2010; Nagamani and Chittineni 2019).
    Identical rows count as one in the splits. Rows that tie with the k-th neighbour may be missed.
    New rows are searched exactly and compared with the merged densities.

    Parameters
    ----------
    n_neighbors : k, lowered to ``rows - 1`` on a smaller table.
    part_size : the most rows in a part; raised to ``2 * k + 2``.
    n_rounds : how many times the table is split afresh.
    combination : "merge", "min" or "mean"
        "merge" keeps each row's nearest neighbours over all rounds and computes LOF once, which
        converges to exact LOF. The others combine the rounds' own scores.
    n_refined : with "merge", this many of the oddest rows, and their neighbours, are then
        searched exactly.
    random_state : the seed of the splits.
    executor : where the parts are searched, such as a Dask client's; by default on threads here.
    metric, device, contamination : as for `KNN`. The device serves the exact searches.

    Examples
    --------
    >>> PartitionLOF(n_neighbors=2).fit([[0], [1], [2], [3], [10]]).outlier_scores_
    array([1., 1., 1., 1., 5.])
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        part_size: int = 8192,
        n_rounds: int = 8,
        combination: str = "merge",
        n_refined: int = 300,
        random_state: int | None = 0,
        executor: Executor | None = None,
        metric: str = "euclidean",
        device: str = "cpu",
        contamination: float | str = "auto",
    ) -> None:
        super().__init__(n_neighbors, metric=metric, device=device, contamination=contamination)
        self.part_size = part_size
        self.n_rounds = n_rounds
        self.combination = combination
        self.n_refined = n_refined
        self.random_state = random_state
        self.executor = executor

    def __sklearn_clone__(self) -> Self:
        # An executor cannot be copied, and the other parameters are plain values.
        return type(self)(**self.get_params())

    def _fit(self, X: Floats) -> Floats:
        check_choice("combination", self.combination, "merge", "min", "mean")
        refined = check_count("n_refined", self.n_refined, least=0)
        rounds = check_count("n_rounds", self.n_rounds)
        index = self._build_index(X)
        rows, groups = index.table.rows, index.copies.groups
        k = min(self.n_neighbors_, len(rows) - 1)
        size = max(check_count("part_size", self.part_size), 2 * k + 2)
        whole = len(rows) <= size
        seeds = check_random_state(self.random_state).randint(2**31, size=1 if whole else rounds)

        merged = (np.full((len(rows), k), np.inf), np.full((len(rows), k), len(rows)))
        each_round = []
        for parts in thread_map(lambda seed: split_rows(rows, k, size, seed), seeds):
            lists = merged
            if self.combination != "merge":
                lists = (np.full_like(merged[0], np.inf), np.full_like(merged[1], len(rows)))
            self._search_parts(parts, lists)
            if self.combination != "merge":
                each_round.append(self._local_factors(lists).fitted)
                everyone = np.arange(len(rows))
                _merge(*merged, everyone, *lists, everyone)
        self._factors = self._local_factors(merged)
        if each_round:
            combined: Floats = getattr(np, self.combination)(each_round, axis=0)
            return combined[groups]
        if refined and not whole:
            self._refine(merged, refined)
        return self._factors.fitted[groups]

    def _search_parts(self, parts: list[Ints], lists: tuple[Floats, Ints]) -> None:
        whole, k = self.index_.table, lists[0].shape[1]

        def job(part: Ints) -> tuple[Table, int]:
            return Table(whole.rows.take(part, axis=0), whole.largest, whole.metric, "cpu"), k

        if self.executor is None:
            thread_map(lambda part: _merge(*lists, part, *_search(*job(part)), part), parts)
            return
        found = run_all(self.executor, _search, map(job, parts))
        for part, (distances, indices) in zip(parts, found, strict=True):
            _merge(*lists, part, distances, indices, part)

    def _refine(self, lists: tuple[Floats, Ints], count: int) -> None:
        """Make exact the lists of the oddest rows, then of their neighbours."""
        table = self.index_.table
        exact = np.zeros(len(table.rows), bool)

        def search(rows: Ints) -> None:
            rows = rows[~exact[rows]]
            found = Search(table, lists[0].shape[1] + 1, table.rows[rows])
            _merge(*lists, rows, found.distances, found.indices, np.arange(len(exact)))
            exact[rows] = True

        # A row's own list matters most, and costs one search where its neighbours' cost k.
        search(np.argsort(-self._factors.fitted)[: 10 * count])
        oddest = np.argsort(-self._local_factors(lists).fitted)[:count]
        search(np.union1d(oddest, lists[1][oddest]))
        self._factors = self._local_factors(lists)

    def _local_factors(self, lists: tuple[Floats, Ints]) -> LocalFactors:
        table, counts = self.index_.table, self.index_.copies.counts
        found = gather_neighborhoods(self.n_neighbors_, lists, counts, np.arange(len(counts)))
        k_distances = floor_k_distances(
            found.k_distances, table.rows, table.largest, lambda some: lists[0][some]
        )
        return LocalFactors(found, k_distances)

    def _score(self, X: Floats) -> Floats:
        return self._factors.score(self.index_.neighborhoods(self.n_neighbors_, X))

    def _threshold(self, scores: Floats) -> float:
        return ratio_threshold(scores)


def _search(table: Table, k: int) -> tuple[Floats, Ints]:
    found = Search(table, k, None)
    return found.distances, found.indices


def split_rows(rows: Floats, k: int, size: int, seed: int) -> list[Ints]:
    """Split row numbers into sorted parts of more than ``k`` and at most ``size`` rows."""
    random = np.random.default_rng(seed)
    waiting: list[Ints] = [np.arange(len(rows))]
    parts = []
    while waiting:
        part = waiting.pop()
        if len(part) <= size:
            parts.append(part)
            continue
        # Lopsided splits would make the cost quadratic. A sample shows them without a full pass.
        sample = random.choice(part, 64)
        for _ in range(REDRAWS):
            first, second = random.choice(part, 2, replace=False)
            if 12 <= np.count_nonzero(_leanings(rows, sample, first, second) > 0) <= 52:
                break
        leanings = _leanings(rows, part, first, second)
        nearer = leanings > 0
        least = max(k + 1, len(part) // 16)
        if not least <= np.count_nonzero(nearer) <= len(part) - least:
            nearer[:] = False
            nearer[np.argsort(leanings, kind="stable")[len(part) // 2 :]] = True
        waiting += [part[nearer], part[~nearer]]
    return parts


@summing_kernel
def _leanings(rows: Floats, part: Ints, first: int, second: int) -> Floats:
    """Positive for the rows nearer to row ``first`` than to row ``second``."""
    leanings = np.empty(len(part), np.float64)
    for place in range(len(part)):
        row, total = part[place], 0.0
        for column in range(rows.shape[1]):
            a, b = rows[first, column], rows[second, column]
            total += (rows[row, column] - (a + b) / 2) * (a - b)
        leanings[place] = total
    return leanings


@kernel
def _merge(
    distances: Floats, indices: Ints, rows: Ints, more: Floats, others: Ints, names: Ints
) -> None:
    """Offer ``rows[i]`` its sorted neighbours ``names[others[i]]``, which lie ``more[i]`` away."""
    for item in range(len(rows)):
        for rank in range(more.shape[1]):
            if more[item, rank] > distances[rows[item], -1]:
                break
            if names[others[item, rank]] != rows[item]:
                offer(distances, indices, rows[item], more[item, rank], names[others[item, rank]])

"""Neighbourhoods that include ties and count copies, as LOF defines them."""

from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.core.threads import spans, thread_map

LISTS_PER_TASK = 8192


@dataclass(frozen=True, slots=True)
class Neighborhoods:
    """Everything within each query's k-th distance, nearest first, with identical rows collapsed.

    List ``i`` is ``starts[i]:starts[i + 1]`` of ``indices``, ``distances`` and ``weights``.

    Attributes
    ----------
    indices : groups of identical rows, numbered in order of first appearance.
    weights : how many rows each entry stands for.
    lists : which list is each query's. A table's own rows have one list for each group, which
        holds the group itself, less one row, if it has copies.
    """

    starts: Ints
    indices: Ints
    distances: Floats
    weights: Ints
    lists: Ints

    @property
    def k_distances(self) -> Floats:
        """Each list's distance to its k-th row."""
        return self.distances[self.starts[1:] - 1]

    def mean(self, values: Floats, at_least_distance: bool = False) -> Floats:
        """Average a value, given for each group, over the rows of each list.

        ``at_least_distance`` first raises each value to that neighbour's distance.
        """
        means = np.empty(len(self.starts) - 1)
        weights = self.weights if self.weights.strides[0] else np.empty(0, np.int64)
        lists = (self.starts, self.indices, self.distances, weights)
        thread_map(
            lambda span: _mean(lists, values, at_least_distance, means, span),
            spans(len(means), LISTS_PER_TASK),
        )
        return means


def gather_neighborhoods(
    k: int,
    nearest: tuple[Floats, Ints],
    counts: Ints,
    groups: Ints | None,
    ties: tuple[Ints, Ints] | None = None,
) -> Neighborhoods:
    """Cut lists of nearest groups at the k-th row, given each group's ``counts``.

    ``groups`` is each row's group if the groups were the queries. ``ties`` is ``(starts, groups)``
    of further groups at each list's last distance.
    """
    distances, indices = nearest
    count, own = len(distances), groups is not None
    lists = np.arange(count) if groups is None else groups
    ties = ties or (np.zeros(count + 1, np.int64), np.empty(0, np.int32))
    if own and counts.max() == 1 and not len(ties[1]):
        ones = np.broadcast_to(np.int64(1), indices.size)
        starts = np.arange(count + 1) * indices.shape[1]
        return Neighborhoods(starts, indices.ravel(), distances.ravel(), ones, lists)
    tasks = spans(count, LISTS_PER_TASK)
    starts = np.zeros(count + 1, np.int64)
    thread_map(lambda span: _sizes(nearest, ties[0], counts, own, k, starts, span), tasks)
    starts.cumsum(out=starts)
    out = (np.empty(starts[-1], np.int64), np.empty(starts[-1]), np.empty(starts[-1], np.int64))
    thread_map(lambda span: _fill(nearest, ties, counts, own, starts, out, span), tasks)
    return Neighborhoods(starts, *out, lists)


@kernel
def _sizes(
    nearest: tuple[Floats, Ints],
    tie_starts: Ints,
    counts: Ints,
    own: bool,
    k: int,
    sizes: Ints,
    span: tuple[int, int],
) -> None:
    distances, indices = nearest
    for query in range(span[0], span[1]):
        rows = counts[query] - 1 if own else 0
        size, last = int(rows > 0), 0.0
        for rank in range(distances.shape[1]):
            if rows >= k and distances[query, rank] > last:
                break
            size, last = size + 1, distances[query, rank]
            rows += counts[indices[query, rank]]
        else:
            size += tie_starts[query + 1] - tie_starts[query]
        sizes[query + 1] = size


@kernel
def _fill(
    nearest: tuple[Floats, Ints],
    ties: tuple[Ints, Ints],
    counts: Ints,
    own: bool,
    starts: Ints,
    out: tuple[Ints, Floats, Ints],
    span: tuple[int, int],
) -> None:
    indices, distances, weights = out
    width = nearest[0].shape[1]
    for query in range(span[0], span[1]):
        start = starts[query]
        if own and counts[query] > 1:
            indices[start], distances[start], weights[start] = query, 0.0, counts[query] - 1
            start += 1
        for rank in range(starts[query + 1] - start):
            tie = ties[0][query] + rank - width
            group = nearest[1][query, rank] if rank < width else ties[1][tie]
            indices[start + rank], weights[start + rank] = group, counts[group]
            distances[start + rank] = nearest[0][query, min(rank, width - 1)]


@kernel
def _mean(
    lists: tuple[Ints, Ints, Floats, Ints],
    values: Floats,
    at_least_distance: bool,
    means: Floats,
    span: tuple[int, int],
) -> None:
    starts, indices, distances, weights = lists
    for query in range(span[0], span[1]):
        rows, total = 0, 0.0
        for place in range(np.uint64(starts[query]), np.uint64(starts[query + 1])):
            value = values[np.uint64(indices[place])]
            weight = weights[place] if len(weights) else 1
            rows += weight
            total += weight * (max(value, distances[place]) if at_least_distance else value)
        means[query] = total / rows

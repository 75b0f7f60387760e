"""Float64 distances, which alone decide results. Every filter only proposes candidates.

Columns are summed from first to last without fused multiplication, as in SciPy's ``cdist``, so
a distance is the same on every route and every CPU.
"""

from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.neighbors.keys import prefetch
from motewatch.neighbors.metrics import CHEBYSHEV, COSINE, EUCLIDEAN, MANHATTAN


class Candidates(NamedTuple):
    """Rows that include all neighbours of some queries, ties too, and come roughly in order.

    Those of ``queries[i]`` are ``rows[starts[i]:starts[i + 1]]``; none means the filter gave up.
    """

    queries: Ints
    starts: Ints
    rows: Ints  # int32


@kernel
def measure(
    metric: int,
    queries: Floats,
    query: int,
    rows: Floats,
    chosen: Ints,
    start: int,
    stop: int,
    out: Floats,
) -> None:
    """Put the distances from a query to ``rows[chosen[start:stop]]`` at the head of ``out``."""
    last, own = stop - 1, np.uint64(query)
    for place in range(start, stop, 4):  # Four sums at once hide the latency of each.
        i, j = np.uint32(chosen[place]), np.uint32(chosen[min(place + 1, last)])
        m, n = np.uint32(chosen[min(place + 2, last)]), np.uint32(chosen[min(place + 3, last)])
        a = b = c = d = 0.0
        for column in range(rows.shape[1]):
            x = queries[own, column]
            p, q = x - rows[i, column], x - rows[j, column]
            r, s = x - rows[m, column], x - rows[n, column]
            if metric < MANHATTAN:
                a, b, c, d = a + p * p, b + q * q, c + r * r, d + s * s
            elif metric == CHEBYSHEV:
                a, b, c, d = max(a, abs(p)), max(b, abs(q)), max(c, abs(r)), max(d, abs(s))
            else:
                a, b, c, d = a + abs(p), b + abs(q), c + abs(r), d + abs(s)
        out[np.uint64(min(place + 3, last) - start)] = d
        out[np.uint64(min(place + 2, last) - start)] = c
        out[np.uint64(min(place + 1, last) - start)] = b
        out[np.uint64(place - start)] = a
    if metric == EUCLIDEAN:
        for place in range(stop - start):
            out[place] = np.sqrt(out[place])
    elif metric == COSINE:
        for place in range(stop - start):
            out[place] /= 2
            if out[place] > 0.999:  # Rows with no column in common must tie at exactly 1.
                product = 0.0
                for column in range(rows.shape[1]):
                    product += queries[own, column] * rows[chosen[start + place], column]
                out[place] = min(1 - product, 2.0)


def distances_to(metric: int, queries: Floats, query: int, rows: Floats) -> Floats:
    """The distance from one query to every row."""
    out = np.empty(len(rows))
    measure(metric, queries, query, rows, np.arange(len(rows), dtype=np.int32), 0, len(rows), out)
    return out


@kernel
def settle(
    metric: int,
    queries: Floats,
    rows: Floats,
    own: bool,
    found: Candidates,
    distances: Floats,
    indices: Ints,
    ties: bool,
) -> Ints:
    """Fill in each query's nearest candidates, by distance and then by row.

    With ``own``, query i is row i and skips itself. With ``ties``, returns ``query << 32 | row``
    for each further row at a query's last distance.
    """
    which, starts, chosen = found
    k = distances.shape[1]
    longest = tie_count = 0
    for item in range(len(which)):
        longest = max(longest, starts[item + 1] - starts[item])
    measured = np.empty(longest, np.float64)
    tied = np.empty(starts[len(which)] if ties else 0, np.int64)
    for item in range(len(which)):
        query, start, stop = which[item], starts[item], starts[item + 1]
        if item + 2 < len(which):  # Queries come in tree order, so their outputs lie far apart.
            for column in range(0, min(k + 7, 64), 8):
                prefetch(distances, which[item + 2], min(column, k - 1))
                prefetch(indices, which[item + 2], min(column, k - 1))
            for place in range(starts[item + 1], starts[item + 2]):
                prefetch(rows, chosen[np.uint64(place)], 0)
        measure(metric, queries, query, rows, chosen, start, stop, measured)
        itself, line = query if own else -1, np.uint64(query)
        size, others, worst, worst_row = 0, stop - start, -1.0, -1
        for place in range(stop - start):
            distance, row = measured[place], chosen[np.uint64(start + place)]
            if row == itself:
                others -= 1
                continue
            if distance > worst or (distance == worst and row > worst_row):
                if size < k:
                    distances[line, np.uint64(size)], indices[line, np.uint64(size)] = distance, row
                    size, worst, worst_row = size + 1, distance, row
                continue
            size = min(size + 1, k)
            slot = size - 1
            while slot and (
                distance < distances[line, slot - 1]
                or (distance == distances[line, slot - 1] and row < indices[line, slot - 1])
            ):
                distances[line, slot] = distances[line, slot - 1]
                indices[line, slot] = indices[line, slot - 1]
                slot -= 1
            distances[line, slot], indices[line, slot] = distance, row
            worst, worst_row = distances[line, size - 1], indices[line, size - 1]
        if ties and others > k:
            for place in range(stop - start):
                row = chosen[start + place]
                if measured[place] == worst and row > worst_row and row != itself:
                    tied[tie_count] = query << 32 | row
                    tie_count += 1
    return tied[:tie_count]


@kernel
def offer(distances: Floats, indices: Ints, query: int, distance: float, row: int) -> None:
    """Add a row to a query's sorted list, unless it is there already or would come last."""
    slot = distances.shape[1]
    while slot and (
        distance < distances[query, slot - 1]
        or (distance == distances[query, slot - 1] and row < indices[query, slot - 1])
    ):
        slot -= 1
    if slot == distances.shape[1] or (slot and indices[query, slot - 1] == row):
        return
    for place in range(distances.shape[1] - 1, slot, -1):
        distances[query, place] = distances[query, place - 1]
        indices[query, place] = indices[query, place - 1]
    distances[query, slot], indices[query, slot] = distance, row

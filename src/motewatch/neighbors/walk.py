"""Walk the tree with a whole tile of queries, each lane pruning by its own limit."""

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.neighbors.exact import Candidates, measure
from motewatch.neighbors.keys import (
    EMPTY,
    ROW_BITS,
    float_bits,
    insert,
    key_value,
    list_width,
    lowest_bit,
    without_lowest_bit,
)
from motewatch.neighbors.metrics import COSINE, EUCLIDEAN
from motewatch.neighbors.tiles import (
    LANES,
    aligned,
    any_within,
    box_distances,
    copy_lanes,
    tile_distances,
)
from motewatch.neighbors.tree import DEEPEST, Tiles, Tree

STACK = DEEPEST + LANES + 2
NO_HOMES = np.empty(0, np.int64)


def _scratch(tree: Tree) -> tuple[Floats, Floats, Floats]:
    """Each lane's limit, one block of distances, and the box distances of stacked nodes."""
    lanes = aligned((1 + LANES + STACK) * LANES, tree.projection.dtype).reshape(-1, LANES)
    return lanes[0], lanes[1 : 1 + LANES].ravel(), lanes[1 + LANES :]


def spill_size(tree: Tree, wanted: int) -> int:
    """How many near-ties a query may gather before it is left to a more precise route."""
    return 2 * wanted + (600 if tree.projection.dtype is np.float32 else 6000)


def walk(
    tree: Tree, queries: Tiles, homes: Ints, wanted: int, span: tuple[int, int], error: float = 0
) -> tuple[Candidates, int]:
    """Find candidates for the ``wanted`` nearest rows of the queries in a span of tiles.

    ``homes`` may name a node for each query to start from. ``error`` widens the margins to a
    sweep's. Also returns the number of vectors summed.
    """
    start, stop = span
    part = slice(start * LANES, stop * LANES)
    which = queries.rows[part]
    growth, slacks = tree.projection.margins(queries.norms[part], error)
    width = list_width(wanted + 1)
    lists = aligned(LANES * width, np.int64).reshape(LANES, width)
    spill = np.empty((LANES, spill_size(tree, wanted)), np.int64)
    starts = np.zeros(len(which) + 1, np.int64)
    rows, work = _walk(
        tree.projection.metric,
        (tree.tiles.values, tree.tiles.rows, tree.boxes, tree.ranges),
        (queries.values[start:stop], homes[part], slacks),
        (wanted, growth, float(np.finfo(tree.boxes.dtype).max)),
        (*_scratch(tree), lists, spill, np.zeros(len(tree.ranges) if len(homes) else 0, np.uint8)),
        starts,
    )
    return Candidates(which, starts, rows), work


@kernel
def _walk(
    metric: int,
    tree: tuple[Floats, Ints, Floats, Ints],
    asked: tuple[Floats, Ints, Floats],
    rule: tuple[int, float, float],
    scratch: tuple[Floats, Floats, Floats, Ints, Ints, Ints],
    starts: Ints,
) -> tuple[Ints, int]:
    tiles, tile_rows, boxes, ranges = tree
    queries, homes, slacks = asked
    wanted, growth, largest = rule
    limits, block, gaps, lists, spill, visited = scratch
    # Room for the worst case, rarely touched. NumPy would ask for huge pages, and zero them.
    rows = np.empty(len(slacks) * (lists.shape[1] + spill.shape[1]), np.int32)
    stack = np.empty(STACK, np.int64)
    hits = np.empty(4, np.int64)
    spilled = np.empty(LANES, np.int64)
    slack = np.empty(LANES, np.float64)
    ceiling = np.empty(LANES, np.float64)  # -1 switches a lane off.
    kth, room = np.uint64(wanted - 1), spill.shape[1] - LANES
    work = total = 0
    for query_tile in range(len(queries)):
        first = query_tile * LANES
        used = min(LANES, len(slacks) - first)
        for lane in range(LANES):
            limits[lane] = ceiling[lane] = largest if lane < used else -1.0
            slack[lane] = slacks[first + min(lane, used - 1)]
            spilled[lane] = 0
            for place in range(lists.shape[1]):
                lists[lane, place] = EMPTY
            gaps[0, lane] = 0
        stack[0], top = 0, 1
        # Queries that lie apart each need a tight limit before they share a walk from the root.
        for lane in range(used if len(homes) else 0):
            if homes[first + lane] != stack[top - 1]:
                stack[top] = homes[first + lane]
                copy_lanes(gaps, 0, top)
                top += 1

        while top:
            top -= 1
            if not any_within(gaps, top, limits):
                continue
            node = stack[top]
            if len(homes):
                if visited[node]:
                    continue
                for lane in range(used):
                    visited[node] |= homes[first + lane] == node
            tile, half = ranges[node, 0], (ranges[node, 1] - ranges[node, 0]) >> 1
            if half:
                near, far = node + 1, node + 2 * half
                to_far = box_distances(metric, queries, query_tile, boxes, far, limits, gaps, top)
                to_near = box_distances(
                    metric, queries, query_tile, boxes, near, limits, gaps, top + 1
                )
                if to_far < to_near:
                    near, far = far, near
                    copy_lanes(gaps, top, STACK - 1)
                    copy_lanes(gaps, top + 1, top)
                    copy_lanes(gaps, STACK - 1, top + 1)
                stack[top], stack[top + 1] = far, near
                top += 2
                work += 4 * boxes.shape[1]
                continue

            work += tile_distances(metric, queries, query_tile, tiles, tile, limits, block, hits)
            if not hits[0] | hits[1] | hits[2] | hits[3]:
                continue
            for word in range(4):
                bits = hits[word]
                while bits:
                    pair = (word * 64 + lowest_bit(bits)) & 255
                    bits = without_lowest_bit(bits)
                    lane, row = pair % LANES, tile_rows[np.uint64(tile * LANES + pair // LANES)]
                    key = float_bits(block[pair]) & ~ROW_BITS | row
                    spill[lane, np.uint64(spilled[lane])] = insert(lists, lane, key)
                    spilled[lane] += 1
            fullest = 0
            for lane in range(LANES):
                limit = key_value(lists[lane, kth]) * growth + slack[lane]
                limits[lane] = limit if limit < ceiling[lane] else ceiling[lane]
                fullest = max(fullest, spilled[lane])
            if fullest > room:
                for lane in range(LANES):
                    kept = 0
                    for place in range(spilled[lane]):
                        spill[lane, kept] = spill[lane, place]
                        kept += int(key_value(spill[lane, kept]) <= limits[lane])
                    spilled[lane] = kept
                    if kept > room * 3 // 4:
                        limits[lane] = ceiling[lane] = -1.0
                        spilled[lane] = 0

        for lane in range(used):
            if len(homes):
                visited[homes[first + lane]] = 0
            if limits[lane] < ceiling[lane]:
                bound, size = float_bits(limits[lane]) | ROW_BITS, 0
                for place in range(lists.shape[1]):
                    rows[np.uint64(total + place)] = lists[lane, place] & ROW_BITS
                    size += int(lists[lane, place] <= bound)
                total += size
                for place in range(spilled[lane] if size == lists.shape[1] else 0):
                    if spill[lane, place] <= bound:
                        rows[total] = spill[lane, place] & ROW_BITS
                        total += 1
            starts[first + lane + 1] = total
    return rows, work


def count_within(
    tree: Tree,
    table: tuple[Floats, Ints],
    queries: tuple[Floats, Tiles],
    radius: float,
    span: tuple[int, int],
) -> Ints:
    """For the queries in a span of tiles, add up the weights of the rows within ``radius``.

    ``table`` is the tree's rows and their weights. The tree must be a float64 one.
    """
    metric = tree.projection.metric
    growth, slack = tree.projection.margins(np.zeros(1))
    value = {EUCLIDEAN: radius * radius, COSINE: 2 * radius}.get(metric, radius)
    value = min(value, float(np.finfo(np.float64).max) / 2)
    which = queries[1].rows[span[0] * LANES : span[1] * LANES]
    counts = np.zeros((span[1] - span[0], LANES), np.int64)
    _count(
        metric,
        (tree.tiles.values, tree.tiles.rows, tree.boxes, tree.ranges),
        table,
        (queries[1].values[span[0] : span[1]], which, queries[0]),
        (value / growth - slack[0], radius, value * growth + slack[0]),
        _scratch(tree),
        counts,
    )
    return counts.ravel()[: len(which)]


@kernel
def _count(
    metric: int,
    tree: tuple[Floats, Ints, Floats, Ints],
    table: tuple[Floats, Ints],
    asked: tuple[Floats, Ints, Floats],
    radii: tuple[float, float, float],
    scratch: tuple[Floats, Floats, Floats],
    counts: Ints,
) -> None:
    tiles, tile_rows, boxes, ranges = tree
    rows, weights = table
    queries, which, exact_queries = asked
    inside, radius, outside = radii
    limits, block, gaps = scratch
    hits = np.empty(4, np.int64)
    chosen, distance = np.empty(1, np.int32), np.empty(1, np.float64)
    for query_tile in range(len(queries)):
        for lane in range(LANES):
            limits[lane] = outside if query_tile * LANES + lane < len(which) else -1.0
        node = 0
        while node < len(ranges):  # Preorder needs no stack: skip a subtree by its size.
            tile, size = ranges[node, 0], ranges[node, 1] - ranges[node, 0]
            box_distances(metric, queries, query_tile, boxes, node, limits, gaps, 0)
            reached = any_within(gaps, 0, limits)
            node += 1 if reached else 2 * size - 1
            if size > 1 or not reached:
                continue
            tile_distances(metric, queries, query_tile, tiles, tile, limits, block, hits)
            for member in range(LANES):
                near = hits[member // 4] >> (member % 4 * LANES) & (2**LANES - 1)
                if not near:
                    continue
                row, doubts = tile_rows[tile * LANES + member], 0
                weight = weights[row]
                for lane in range(LANES):
                    sure = block[member * LANES + lane] <= inside
                    counts[query_tile, lane] += weight if sure else 0
                    doubts |= int(not sure) << lane
                doubts &= near
                while doubts:
                    lane, doubts = lowest_bit(doubts), without_lowest_bit(doubts)
                    chosen[0], query = row, which[query_tile * LANES + lane]
                    measure(metric, exact_queries, query, rows, chosen, 0, len(chosen), distance)
                    counts[query_tile, lane] += weight if distance[0] <= radius else 0

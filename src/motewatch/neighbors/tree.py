"""A balanced k-d tree whose leaves are tiles.

Nodes are numbered in preorder. A node over tiles ``start:stop`` splits at their middle, so its
children are ``node + 1`` and ``node + 2 * (middle - start)``.
"""

from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.core.threads import spans, thread_count, thread_map
from motewatch.neighbors.keys import ROW_BITS, float_bits
from motewatch.neighbors.projection import CELLS_PER_TASK, Projection
from motewatch.neighbors.tiles import LANES, aligned
from motewatch.neighbors.tuning import TUNING

DEEPEST = 32
TILES_PER_TASK = 512


@dataclass(frozen=True, slots=True)
class Tiles:
    """Rows in filter coordinates. Lanes past the last row hold infinity."""

    values: Floats  # [tiles, axes, LANES]; the number of tiles is even.
    rows: Ints  # The row in each lane.
    norms: Floats  # Each lane's, from `Projection.apply`.


@dataclass(frozen=True, slots=True)
class Tree:
    """Tiles in tree order, and the nodes over them."""

    projection: Projection
    tiles: Tiles
    boxes: Floats  # [nodes, leading axes, (low, high)]
    ranges: Ints  # [nodes, (first tile, tile after the last)]

    def arrange(self, queries: Floats, wanted: int) -> tuple[Tiles, Ints]:
        """Tile new rows so that near ones share a tile, and name a node to start each from."""
        points, norms = self.projection.apply(queries)
        homes = np.empty(len(points), np.int64)
        least = -(-wanted // LANES)
        thread_map(
            lambda s: _descend(points, self.boxes, self.ranges, least, homes, s[0], s[1]),
            spans(len(points), 4096),
        )
        order = np.argsort(homes)
        return _tile(points, norms, order), homes[order]


def build_tree(rows: Floats, projection: Projection) -> Tree:
    """Sort rows into tiles by median splits, and bound every node."""
    points, norms = projection.apply(rows)
    axes = min(points.shape[1], TUNING.box_axes)
    count = -(-len(rows) // LANES)
    keys = np.arange(len(rows))
    parts = [(0, count)]
    while len(parts) < thread_count() and count > TILES_PER_TASK * len(parts):
        thread_map(lambda part: _split(points, axes, keys, part[0], part[1], 1), parts)
        parts = [half for a, b in parts for half in ((a, (a + b) // 2), ((a + b) // 2, b))]
    thread_map(lambda part: _split(points, axes, keys, part[0], part[1], DEEPEST), parts)
    tiles = _tile(points, norms, keys & ROW_BITS)
    boxes = np.empty((2 * count - 1, axes, 2), points.dtype)
    ranges = np.empty((2 * count - 1, 2), np.int64)
    _bound(tiles.values, len(rows), boxes, ranges)
    return Tree(projection, tiles, boxes, ranges)


def _tile(points: Floats, norms: Floats, order: Ints) -> Tiles:
    count, axes = 2 * -(-len(order) // (2 * LANES)), points.shape[1]
    values = aligned(count * axes * LANES, points.dtype.type).reshape(count, axes, LANES)
    values[-2:] = np.inf
    thread_map(
        lambda span: _transpose(points, order, values, span[0], span[1]),
        spans(len(order), CELLS_PER_TASK // axes),
    )
    return Tiles(values, order, norms[order])


@kernel
def _transpose(points: Floats, order: Ints, values: Floats, start: int, stop: int) -> None:
    for place in range(start, stop):
        row, tile, lane = order[place], place // LANES, place % LANES
        for axis in range(points.shape[1]):
            values[tile, axis, lane] = points[row, axis]


@kernel
def _split(points: Floats, axes: int, keys: Ints, start: int, stop: int, levels: int) -> None:
    """Arrange the rows of tiles ``start:stop`` through so many levels of the tree."""
    stack = np.empty((DEEPEST + 1, 3), np.int64)
    sums = np.empty((2, axes), np.float64)
    stack[0, 0], stack[0, 1], stack[0, 2] = start, stop, levels
    top = 1
    while top:
        top -= 1
        start, stop, levels = stack[top, 0], stack[top, 1], stack[top, 2]
        if stop - start < 2 or levels == 0:
            continue
        middle = (start + stop) // 2
        low, high = start * LANES, min(stop * LANES, len(keys))

        # Split the axis with most variance in a sample. Offsets from a member keep their digits.
        member = keys[(low + high) // 2] & ROW_BITS
        for axis in range(axes):
            sums[0, axis] = sums[1, axis] = 0.0
        sample = range(low, high, max(1, (high - low) // 48))
        for place in sample:
            row = keys[place] & ROW_BITS
            for axis in range(axes):
                offset = np.float64(points[row, axis] - points[member, axis])
                sums[0, axis] += offset
                sums[1, axis] += offset * offset
        widest, most = 0, -1.0
        for axis in range(axes):
            spread = sums[1, axis] - sums[0, axis] / len(sample) * sums[0, axis]
            if spread > most:
                widest, most = axis, spread
        origin = points[member, widest]
        for place in range(low, high):
            row = keys[np.uint64(place)] & ROW_BITS
            bits = float_bits(points[row, np.uint64(widest)] - origin)
            bits ^= (bits >> 63) & (2**63 - 1)  # Negative values now sort too.
            keys[np.uint64(place)] = bits & ~ROW_BITS | row
        _select(keys, low, high, middle * LANES)

        stack[top, 0], stack[top, 1], stack[top, 2] = middle, stop, levels - 1
        stack[top + 1, 0], stack[top + 1, 1], stack[top + 1, 2] = start, middle, levels - 1
        top += 2


@kernel
def _select(keys: Ints, low: int, high: int, cut: int) -> None:
    """Move the smallest of the distinct ``keys[low:high]`` before ``cut``: quickselect."""
    state = low + 1
    while low < cut < high:
        pivot = 0
        least, most = 2**63 - 1, -(2**63)
        for _ in range(3):  # The median of three drawn at random; sorted input is common.
            state = (state * 1664525 + 1013904223) & ROW_BITS
            key = int(keys[low + (state * (high - low) >> 32)])
            pivot ^= key
            least, most = min(least, key), max(most, key)
        pivot ^= least ^ most
        edge = low
        for place in range(low, high):  # Swapping every time leaves no branch to guess.
            key = keys[np.uint64(place)]
            keys[np.uint64(place)] = keys[np.uint64(edge)]
            keys[np.uint64(edge)] = key
            edge += int(key < pivot)
        if edge <= cut:
            low = edge
        else:
            high = edge


@kernel
def _bound(values: Floats, rows: int, boxes: Floats, ranges: Ints) -> None:
    ranges[0, 0], ranges[0, 1] = 0, (len(ranges) + 1) // 2
    for node in range(len(ranges)):
        start, stop = ranges[node, 0], ranges[node, 1]
        if stop - start > 1:
            middle = (start + stop) // 2
            right = node + 2 * (middle - start)
            ranges[node + 1, 0], ranges[node + 1, 1] = start, middle
            ranges[right, 0], ranges[right, 1] = middle, stop
    for node in range(len(ranges) - 1, -1, -1):
        start, stop = ranges[node, 0], ranges[node, 1]
        right = node + 2 * ((stop - start) // 2)
        for axis in range(boxes.shape[1]):
            if stop - start > 1:
                low = min(boxes[node + 1, axis, 0], boxes[right, axis, 0])
                high = max(boxes[node + 1, axis, 1], boxes[right, axis, 1])
            else:
                low = high = values[start, axis, 0]
                for lane in range(min(LANES, rows - start * LANES)):
                    low = min(low, values[start, axis, lane])
                    high = max(high, values[start, axis, lane])
            boxes[node, axis, 0], boxes[node, axis, 1] = low, high


@kernel
def _descend(
    points: Floats, boxes: Floats, ranges: Ints, least: int, homes: Ints, start: int, stop: int
) -> None:
    """Follow each point's nearer box down to a node that still has ``least`` tiles."""
    for row in range(start, stop):
        node = 0
        while ranges[node, 1] - ranges[node, 0] >= 2 * least:
            left, right = node + 1, node + (ranges[node, 1] - ranges[node, 0]) // 2 * 2
            lean = 0.0
            for axis in range(boxes.shape[1]):
                value = points[row, axis]
                lean += abs(value - min(max(value, boxes[left, axis, 0]), boxes[left, axis, 1]))
                lean -= abs(value - min(max(value, boxes[right, axis, 0]), boxes[right, axis, 1]))
            node = right if lean > 0 else left
        homes[row] = node

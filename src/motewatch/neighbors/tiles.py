"""Vector arithmetic on tiles: `LANES` rows stored column by column, one row to a lane.

Distances here are filter values: squared if the metric is Euclidean or cosine, and rounded.
"""

from collections.abc import Callable
from functools import partial

import numba
import numpy as np
from llvmlite import ir

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.core.vectors import INT32, INT64, Emitter, Value, emitted
from motewatch.neighbors.metrics import CHEBYSHEV, MANHATTAN

LANES = 16
FIRST_CHECK = 8  # Axes summed before a pair of tiles may first be abandoned.
Step = Callable[[Value, Value], Value]


def aligned(size: int, dtype: type) -> Array:
    """An uninitialised array that starts on a cache line, so that no vector straddles two."""
    spare: Array = np.empty(size + 16, dtype)
    skip = -spare.__array_interface__["data"][0] % 64 // spare.itemsize
    return spare[skip : skip + size]


def _each_metric(e: Emitter, metric: Value, body: Callable[[Step], None]) -> None:
    """Emit ``body`` once for each way of adding a difference to a total."""
    with e.if_else(e.icmp_signed("<", metric, INT64(MANHATTAN))) as (squares, others):
        with squares:
            body(lambda total, gap: e.math("fmuladd", gap, gap, total))
        with others, e.if_else(e.icmp_signed("==", metric, INT64(MANHATTAN))) as (sums, peaks):
            with sums:
                body(lambda total, gap: e.fadd(total, e.math("fabs", gap)))
            with peaks:
                body(lambda total, gap: e.larger(e.math("fabs", gap), total))


def _total(metric: int, gaps: Floats) -> Floats:
    sizes = np.abs(gaps) if metric >= MANHATTAN else gaps * gaps
    totals: Floats = sizes.max(axis=0) if metric == CHEBYSHEV else sizes.sum(axis=0)
    return totals


def _emit_tile_distances(e: Emitter, *arguments: Value) -> Value:
    metric, queries, query_tile, tiles, tile, limits, block, hits = arguments
    axes = e.size(tiles, 1)
    ours = e.at(queries.data, query_tile, axes, LANES)
    theirs = e.at(tiles.data, tile, axes, LANES)
    limit = e.read(limits.data, LANES)
    # As many rows at once as leaves every running total in a register.
    together = 4 if not e.wide_registers else 16 if limit.type.element == ir.FloatType() else 8
    work = e.variable(INT64(0))

    def some_rows(first: int, step: Step) -> None:
        totals = [e.variable(limit.type(None)) for _ in range(together)]
        done = e.variable(INT64(0))
        with e.repeat() as again:
            start = e.load(done)
            stop = e.add(start, e.larger(e.ashr(start, INT64(1)), INT64(FIRST_CHECK)))
            stop = e.select(e.icmp_signed(">", e.add(stop, INT64(4)), axes), axes, stop)
            with e.count(start, stop) as axis:
                column = e.read(e.at(ours, axis, LANES), LANES)
                for row, total in enumerate(totals, first):
                    other = e.spread(e.load(e.at(e.at(theirs, axis, LANES), row)), LANES)
                    e.store(step(e.load(total), e.fsub(column, other)), total)
            e.store(stop, done)
            least = sums = [e.load(total) for total in totals]
            while len(least) > 1:
                least = list(map(e.smaller, least[::2], least[1::2]))
            alive = e.icmp_signed("!=", e.within(least[0], limit), INT64(0))
            again(e.and_(alive, e.icmp_signed("<", stop, axes)))
        e.store(e.add(e.load(work), e.mul(stop, INT64(together))), work)
        with e.if_then(alive):
            for row, values in enumerate(sums, first):
                e.write(e.at(block.data, row, LANES), values)
            for row in range(0, together, 4):
                word = e.join([e.within(values, limit) for values in sums[row : row + 4]])
                e.store(word, e.at(hits.data, (first + row) // 4))

    def all_rows(step: Step) -> None:
        for first in range(0, LANES, together):
            some_rows(first, step)

    e.write(hits.data, ir.VectorType(INT64, 4)(None))
    _each_metric(e, metric, all_rows)
    return e.load(work)


@emitted(numba.int64, _emit_tile_distances)
def tile_distances(
    metric: int,
    queries: Floats,
    query_tile: int,
    tiles: Floats,
    tile: int,
    limits: Floats,
    block: Floats,
    hits: Ints,
) -> int:
    """Set bit ``row * LANES + lane`` of ``hits`` for each pair within its lane's limit.

    The same place in ``block`` gets the pair's distance; the other places mean nothing, since
    sums stop once all have passed their limits. Returns the number of vectors summed.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        values = _total(metric, queries[query_tile][:, None, :] - tiles[tile][:, :, None])
    block[:] = values.ravel()
    hits[:] = np.packbits(values <= limits, bitorder="little").view(np.int64)
    return int(tiles[tile].size)


def _emit_box_distances(e: Emitter, *arguments: Value) -> Value:
    metric, queries, query_tile, boxes, node, limits, gaps, slot = arguments
    axes = e.size(boxes, 1)
    ours = e.at(queries.data, query_tile, e.size(queries, 1), LANES)
    box = e.at(boxes.data, node, axes, 2)
    limit = e.read(limits.data, LANES)
    zero = limit.type(None)
    total = e.variable(zero)

    def all_axes(step: Step) -> None:
        with e.count(INT64(0), axes) as axis:
            column = e.read(e.at(ours, axis, LANES), LANES)
            low, high = (e.spread(e.load(e.at(e.at(box, axis, 2), end)), LANES) for end in (0, 1))
            gap = e.fsub(column, e.smaller(e.larger(column, low), high))
            e.store(step(e.load(total), gap), total)

    _each_metric(e, metric, all_axes)
    e.write(e.at(gaps.data, slot, LANES), e.load(total))
    sums = e.select(e.fcmp_ordered(">=", limit, zero), e.load(total), zero)
    while (half := sums.type.count // 2) >= 1:
        sums = e.fadd(*(e.pick(sums, sums, list(range(at, at + half))) for at in (0, half)))
    return e.fpext(e.extract_element(sums, INT32(0)), ir.DoubleType())


@emitted(numba.float64, _emit_box_distances)
def box_distances(
    metric: int,
    queries: Floats,
    query_tile: int,
    boxes: Floats,
    node: int,
    limits: Floats,
    gaps: Floats,
    slot: int,
) -> float:
    """Put each lane's distance to a box in ``gaps[slot]``; sum those whose limit is 0 or more."""
    columns = queries[query_tile, : boxes.shape[1]]
    with np.errstate(over="ignore"):
        gaps[slot] = _total(metric, columns - columns.clip(boxes[node, :, :1], boxes[node, :, 1:]))
        return float(gaps[slot][limits >= 0].sum())


def _emit_any_within(e: Emitter, gaps: Value, slot: Value, limits: Value) -> Value:
    read = partial(e.read, lanes=LANES)
    lanes = e.within(read(e.at(gaps.data, slot, LANES)), read(limits.data))
    return e.icmp_signed("!=", lanes, INT64(0))


@emitted(numba.boolean, _emit_any_within)
def any_within(gaps: Floats, slot: int, limits: Floats) -> bool:
    """Whether any lane of ``gaps[slot]`` is within its limit."""
    return bool((gaps[slot] <= limits).any())


def _emit_copy_lanes(e: Emitter, gaps: Value, source: Value, target: Value) -> None:
    e.write(e.at(gaps.data, target, LANES), e.read(e.at(gaps.data, source, LANES), LANES))


@emitted(numba.void, _emit_copy_lanes)
def copy_lanes(gaps: Floats, source: int, target: int) -> None:
    """Copy one slot to another."""
    gaps[target] = gaps[source]

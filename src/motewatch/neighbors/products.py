"""Distances between tiles from inner products of 16-bit integers.

A vector instruction multiplies twice as many of those as of float32. Each row is scaled to the
length `FULL` before rounding, so its error is a share of its own length and no sum can overflow.
"""

from typing import NamedTuple

import numba
import numpy as np
from llvmlite import ir

from motewatch.core.arrays import Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.core.threads import spans, thread_map
from motewatch.core.vectors import INT32, INT64, Emitter, Value, emitted
from motewatch.neighbors.projection import CELLS_PER_TASK
from motewatch.neighbors.tiles import LANES, aligned
from motewatch.neighbors.tree import Tiles

FULL = 32767


class Coded(NamedTuple):
    """Tiles in integers. Lanes past the last row have an infinite norm."""

    codes: Ints  # [tiles, axes / 2, LANES] of int32, each holding two axes.
    scales: Floats  # What a unit is worth in each lane.
    norms: Floats  # Squared lengths.


def usual_error(axes: int) -> float:
    """About the most that rounding moves a row, as a share of its length."""
    return float(0.35 * np.sqrt(axes) / FULL)


def encode(tiles: Tiles) -> tuple[Coded, float]:
    """Round float32 tiles; also return the most that any row moved, as a share of its length."""
    count, axes, _ = tiles.values.shape
    rows, pairs = len(tiles.rows), (axes + 1) // 2
    codes = aligned(count * pairs * LANES, np.int32).reshape(count, pairs, LANES)
    scales, norms = aligned(2 * count * LANES, np.float32).reshape(2, -1)
    norms[:rows], norms[rows:] = tiles.norms, np.inf
    scales[:rows], scales[rows:] = np.sqrt(tiles.norms) / FULL, 0
    scales[scales < 2.0**-100] = 0  # So short a row is within the filter's floor of zero.
    moved = thread_map(
        lambda span: _encode(tiles.values, scales, codes, span),
        spans(count, CELLS_PER_TASK // (axes * LANES)),
    )
    return Coded(codes, scales, norms), float(np.sqrt(max(moved)) / FULL + 2.0**-21)  # And float32.


@kernel
def _encode(values: Floats, scales: Floats, codes: Ints, span: tuple[int, int]) -> float:
    factors, moved = np.empty(LANES, np.float64), np.empty(LANES, np.float64)
    most = 0.0
    for tile in range(span[0], span[1]):
        for lane in range(LANES):
            scale = np.float64(scales[tile * LANES + lane])
            factors[lane], moved[lane] = 1 / scale if scale else 0.0, 0.0
        for axis in range(values.shape[1]):
            pair, shift = axis >> 1, 16 * (axis & 1)
            for lane in range(values.shape[2]):
                exact = values[tile, axis, lane] * factors[lane] if factors[lane] else 0.0
                code = np.rint(exact)
                moved[lane] += (exact - code) ** 2
                low = codes[tile, pair, lane] & 0xFFFF if shift else 0
                codes[tile, pair, lane] = np.int32(code) << shift | low
        for lane in range(LANES):
            most = max(most, moved[lane])
    return most


def _emit_tile_products(e: Emitter, *arguments: Value) -> None:
    codes, scales, norms, limits, pair, tile, block, hits = arguments
    steps = e.size(codes, 1)
    ours = [pair, e.add(pair, INT64(1))]
    starts = [e.at(codes.data, half, steps, LANES) for half in ours]
    zero = ir.VectorType(INT32, LANES)(None)
    together = 8 if e.wide_registers else 2  # Rows whose totals all fit in registers.
    with e.count(INT64(0), INT64(LANES), together) as first:
        theirs = e.at(e.at(codes.data, tile, steps, LANES), first)
        totals = [[e.variable(zero) for _ in ours] for _ in range(together)]
        done = e.variable(INT64(0))
        with e.repeat() as again:
            step = e.load(done)
            columns = [e.read(e.at(start, step, LANES), LANES) for start in starts]
            for row in range(together):
                other = e.spread(e.load(e.at(e.at(theirs, step, LANES), row)), LANES)
                for column, total in zip(columns, totals[row], strict=True):
                    e.store(e.add(e.load(total), e.pair_products(column, other)), total)
            e.store(e.add(step, INT64(1)), done)
            again(e.icmp_signed("<", e.load(done), steps))

        facts = (scales, norms, limits)
        own = [[e.read(e.at(fact.data, half, LANES), LANES) for fact in facts] for half in ours]
        minus_two = e.spread(ir.FloatType()(-2), LANES)
        masks = []
        for row in range(together):
            place = e.add(first, INT64(row))
            scale, norm, limit = (
                e.spread(e.load(e.at(e.at(fact.data, tile, LANES), place)), LANES) for fact in facts
            )
            for half, (own_scales, own_norms, own_limits) in enumerate(own):
                product = e.sitofp(e.load(totals[row][half]), minus_two.type)
                product = e.fmul(product, e.fmul(own_scales, minus_two))
                values = e.math("fmuladd", product, scale, e.fadd(own_norms, norm))
                e.write(e.at(e.at(block.data, place, 2 * LANES), half, LANES), values)
                masks.append(e.within(values, e.larger(own_limits, limit)))
        for word in range(together // 2):
            place = e.add(e.ashr(first, INT64(1)), INT64(word))
            e.store(e.join(masks[4 * word : 4 * word + 4]), e.at(hits.data, place))


@emitted(numba.void, _emit_tile_products)
def tile_products(
    codes: Ints,
    scales: Floats,
    norms: Floats,
    limits: Floats,
    pair: int,
    tile: int,
    block: Floats,
    hits: Ints,
) -> None:
    """Squared distances from the rows of tiles ``pair`` and ``pair + 1`` to those of ``tile``.

    They go to ``block[row * 2 * LANES + lane]``, and that bit of ``hits`` is set where the
    distance is within the limit of either end.
    """
    ours, theirs = slice(pair * LANES, (pair + 2) * LANES), slice(tile * LANES, (tile + 1) * LANES)
    left, right = (
        np.ascontiguousarray(part.T).view(np.int16).astype(np.int64)
        for part in (codes[tile], np.hstack([codes[pair], codes[pair + 1]]))
    )
    products = left @ right.T * scales[ours] * scales[theirs, None]
    values = norms[theirs, None] + norms[ours] - 2 * products
    block[:] = values.ravel()
    near = values <= np.maximum(limits[theirs, None], limits[ours])
    hits[:] = np.packbits(near, bitorder="little").view(np.int64)

"""The classifier's arithmetic, a tile of readings at a time and within vector registers."""

from functools import partial
from typing import NamedTuple

import numba
import numpy as np
from llvmlite import ir

from motewatch.core.arrays import Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.core.vectors import INT64, Emitter, Value, emitted

HIDDEN, MEMORY, OUTPUTS = 32, 16, 8
# The first layers carry memory forward in time, and the others carry it back.
FORWARD, LAYERS = 2, 4
TILE = 64


class Weights(NamedTuple):
    """Each matrix is inputs by HIDDEN outputs, with the bias as its last row."""

    enter: Floats
    gates: Floats
    mixes: Floats
    leave: Floats


def _constant(number: float, lanes: int = MEMORY) -> Value:
    return ir.VectorType(ir.FloatType(), lanes)([number] * lanes)


def _squared(e: Emitter, vector: Value, times: int) -> Value:
    for _ in range(times):
        vector = e.fmul(vector, vector)
    return vector


def _emit_affine(e: Emitter, *arguments: Value, halves: tuple[int, ...] = (0, MEMORY)) -> None:
    inputs, matrix, out, count, least, kept = arguments
    depth = e.sub(e.size(matrix, 0), INT64(1))
    together = 8 if e.wide_registers else 2  # Rows whose totals all fit in registers.
    with e.count(INT64(0), count, together) as first:
        places = [e.add(first, INT64(row)) for row in range(together)]
        rows = [e.at(inputs.data, place, e.size(inputs, 1)) for place in places]
        bias = [e.read(e.at(e.at(matrix.data, depth, HIDDEN), half), MEMORY) for half in halves]
        totals = [[e.variable(part) for part in bias] for _ in rows]
        with e.count(INT64(0), depth) as step:
            parts = [e.read(e.at(e.at(matrix.data, step, HIDDEN), half), MEMORY) for half in halves]
            for row, own in zip(rows, totals, strict=True):
                given = e.spread(e.load(e.at(row, step)), MEMORY)
                for part, total in zip(parts, own, strict=True):
                    e.store(e.math("fmuladd", given, part, e.load(total)), total)
        for place, own in zip(places, totals, strict=True):
            for half, total in zip(halves, own, strict=True):
                target = e.at(e.at(out.data, place, e.size(out, 1)), half)
                value = e.larger(e.load(total), e.spread(least, MEMORY))
                e.write(
                    target, e.math("fmuladd", e.read(target, MEMORY), e.spread(kept, MEMORY), value)
                )


def _plain_affine(
    inputs: Floats, matrix: Floats, out: Floats, count: int, least: np.float32, kept: np.float32
) -> None:
    """Apply a layer to ``count`` rows. It may run on into the next seven, which must be there."""
    values = inputs[:count, : len(matrix) - 1] @ matrix[:-1] + matrix[-1]
    out[:count, :HIDDEN] = kept * out[:count, :HIDDEN] + np.maximum(values, least)


# The same for a layer whose outputs fit in one vector.
_narrow_affine = emitted(numba.void, partial(_emit_affine, halves=(0,)))(_plain_affine)
_affine = emitted(numba.void, _emit_affine)(_plain_affine)


def _emit_recall(e: Emitter, given: Value, state: Value, out: Value, row: Value) -> None:
    opening, new = (
        e.read(e.at(e.at(given.data, row, HIDDEN), half), MEMORY) for half in (0, MEMORY)
    )
    base = e.math("fmuladd", opening, _constant(1 / 16), _constant(1))
    odds = _squared(e, e.smaller(e.larger(base, _constant(0.1)), _constant(3)), 4)
    gate, old = e.fdiv(odds, e.fadd(odds, _constant(1))), e.read(state.data, MEMORY)
    value = e.math("fmuladd", gate, e.fsub(new, old), old)
    e.write(state.data, value)
    e.write(e.at(e.at(out.data, row, HIDDEN + MEMORY), HIDDEN), value)


@emitted(numba.void, _emit_recall)
def _recall(given: Floats, state: Floats, out: Floats, row: int) -> None:
    """Move the memory towards what is new as far as each gate is open, and put it in the row."""
    odds = np.clip(1 + given[row, :MEMORY] / 16, 0.1, 3) ** 16
    state += odds / (1 + odds) * (given[row, MEMORY:] - state)
    out[row, HIDDEN:] = state


def _emit_shares(e: Emitter, logits: Value, out: Value, row: Value) -> None:
    def everywhere(vector: Value, combine: Value) -> Value:
        for distance in (4, 2, 1):
            vector = combine(vector, e.pick(vector, vector, [i ^ distance for i in range(OUTPUTS)]))
        return vector

    values = e.read(e.at(logits.data, row, HIDDEN), OUTPUTS)
    below = e.larger(e.fsub(values, everywhere(values, e.larger)), _constant(-30, OUTPUTS))
    odds = _squared(
        e, e.math("fmuladd", below, _constant(1 / 1024, OUTPUTS), _constant(1, OUTPUTS)), 10
    )
    e.write(e.at(out.data, row, OUTPUTS), e.fdiv(odds, everywhere(odds, e.fadd)))


@emitted(numba.void, _emit_shares)
def _shares(logits: Floats, out: Floats, row: int) -> None:
    """The softmax, with ten squarings in place of the exponential."""
    odds = (1 + np.maximum(logits[row, :OUTPUTS] - logits[row, :OUTPUTS].max(), -30) / 1024) ** 1024
    out[row] = odds / odds.sum()


@kernel
def run_layers(
    weights: Weights, rows: Floats, bounds: Ints, memory: Floats, settled: Ints, chances: Floats
) -> None:
    """Fill ``chances`` for the runs of ``rows`` between ``bounds``; seven spare rows must follow.

    Each run starts from its ``memory``, which becomes that after its first ``settled`` rows.
    """
    zero, one, unbounded, longest = np.float32(0), np.float32(1), np.float32(-np.inf), 0
    for run in range(len(bounds) - 1):
        longest = max(longest, bounds[run + 1] - bounds[run])
    hidden = np.zeros((longest + 8, HIDDEN + MEMORY), np.float32)
    given, states = np.zeros((TILE, HIDDEN), np.float32), np.empty((LAYERS, MEMORY), np.float32)
    for run in range(len(bounds) - 1):
        length, tiles = (
            bounds[run + 1] - bounds[run],
            (bounds[run + 1] - bounds[run] - 1) // TILE + 1,
        )
        for layer in range(LAYERS):
            for k in range(MEMORY):
                states[layer, k] = memory[run, layer, k] if layer < FORWARD else zero
        for visit in range(2 * tiles):
            onward = visit < tiles
            start = TILE * (visit if onward else 2 * tiles - 1 - visit)
            tile, count = hidden[start:], min(TILE, length - start)
            if onward:
                _affine(rows[bounds[run] + start :], weights.enter, tile, count, zero, zero)
            for layer in range(0 if onward else FORWARD, FORWARD if onward else LAYERS):
                _affine(tile, weights.gates[layer], given, count, unbounded, zero)
                state = states[layer]
                for step in range(count):
                    _recall(given, state, tile, step if onward else count - 1 - step)
                for k in range(MEMORY if onward and 0 < settled[run] - start <= count else 0):
                    memory[run, layer, k] = tile[settled[run] - start - 1, HIDDEN + k]
                _affine(tile, weights.mixes[layer], tile, count, zero, one)
            if not onward:
                _narrow_affine(tile, weights.leave, given, count, unbounded, zero)
                out = chances[bounds[run] + start :]
                for step in range(count):
                    _shares(given, out, step)

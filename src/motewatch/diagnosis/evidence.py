"""The evidence on each reading, at its own time: a row of unit-free numbers for the classifier.

No number depends on later readings of the sensor, so a live monitor forms the same rows.
"""

from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.core.kernel import borrowing_kernel
from motewatch.diagnosis.expectation import Expected
from motewatch.diagnosis.habits import Habits
from motewatch.diagnosis.peers import PEERS, Regression
from motewatch.diagnosis.scales import HOURS, LEVELS, Scales
from motewatch.readings.series import DAY

WIDTH = 44
LIMIT = 150.0
CLOSEST = 3
SUMMARIES = 12


class Entries(NamedTuple):
    """A series ready for judging: raw ``values``, and ``scaled`` ones in spreads from the centre.

    ``runs`` counts the equal values up to each entry, and ``cells`` is its step on the ``clock``.
    """

    starts: Ints
    seconds: Floats
    values: Floats
    scaled: Floats
    runs: Ints
    cells: Ints
    clock: Floats
    step: float


class Context(NamedTuple):
    """All that an entry is compared with. ``near`` lists each sensor's closest sensors."""

    grid: Floats
    expected: Expected
    habits: Habits
    scales: Scales
    regression: Regression
    near: Ints
    live: bool


@borrowing_kernel
def _around(context: Context, sensor: int, first: int, stop: int, sums: Floats) -> None:
    """Fill ``sums`` with what the others do at the steps ``first:stop``, one summary to a row."""
    zero, one, size = np.float32(0), np.float32(1), stop - first
    for summary in range(SUMMARIES):
        for t in range(size):
            sums[summary, t] = 0
    untrusted, heard, trusted, unrest, jumpy, moving = (
        sums[0], sums[1], sums[2], sums[3], sums[4], sums[5]
    )  # fmt: skip
    scales, expected = context.scales, context.expected
    for rank in range(PEERS):
        peer = context.regression.terms[sensor, rank]
        if peer == sensor:
            continue
        values, local = context.grid[peer, first:stop], expected.local[peer, first:stop]
        out: Bools = expected.departed[peer, first:stop]
        weight, per_miss = context.regression.weights[sensor, rank], one / scales.miss[peer]
        for t in range(size):
            miss = values[t] - local[t]
            known = miss == miss
            untrusted[t] += weight * miss if known & out[t] else zero
            heard[t] += one if known else zero
            trusted[t] += abs(weight) if known & ~out[t] else zero
            unrest[t] += min(abs(miss) * per_miss, np.float32(4)) if known else zero
        memory, per_jump = scales.memory[peer], one / scales.jump[peer]
        per_step = one / scales.step[peer]
        later, later_local, jumps, moves = values[1:], local[1:], jumpy[1:], moving[1:]
        for t in range(size - 1):
            jump = later[t] - later_local[t] - memory * (values[t] - local[t])
            known = jump == jump
            jumps[t] += min(abs(jump) * per_jump, np.float32(5)) if known else zero
            moves[t] += min(abs(later[t] - values[t]) * per_step, np.float32(5)) if known else zero
    closest, farther, top, second, bottom, penult = (
        sums[6], sums[7], sums[8], sums[9], sums[10], sums[11]
    )  # fmt: skip
    for rank in range(PEERS):
        other = context.near[sensor, rank]
        if other == sensor:
            continue
        values, wide = context.grid[other, first:stop], expected.wide[other, first:stop]
        # In this sensor's units, since an event is of one size for all who feel it.
        ratio = context.habits.spread[other] / context.habits.spread[sensor]
        per_miss = np.float32(min(max(ratio, 0.3), 3.0) / scales.wide_miss[sensor])
        total = closest if rank < CLOSEST else farther
        for t in range(size):
            miss = (values[t] - wide[t]) * per_miss
            miss = max(min(miss, np.float32(30)), np.float32(-30)) if miss == miss else zero
            total[t] += miss
            second[t] = max(second[t], min(top[t], miss))
            top[t] = max(top[t], miss)
            penult[t] = min(penult[t], max(bottom[t], miss))
            bottom[t] = min(bottom[t], miss)


@borrowing_kernel
def _describe(
    entries: Entries,
    context: Context,
    sensor: int,
    first: int,
    stop: int,
    rows: Floats,
    out: Floats,
    sums: Floats,
) -> None:
    """Fill ``rows`` for one sensor's entries ``first:stop``, and ``out`` with expected values."""
    habits, scales, one = context.habits, context.scales, np.float32(1)
    begin = max(first - 2, entries.starts[sensor])
    low = max(entries.cells[begin] - 1, 0)
    _around(context, sensor, low, entries.cells[stop - 1] + 1, sums)
    locals_, wides = context.expected.local[sensor], context.expected.wide[sensor]
    per_miss, per_wide = one / scales.miss[sensor], one / scales.wide_miss[sensor]
    per_jump, per_wide_jump = one / scales.jump[sensor], one / scales.wide_jump[sensor]
    per_step, memory = one / scales.step[sensor], scales.memory[sensor]
    per_reach = np.float32(1 / habits.reach[sensor])
    peers, nears, weight = 0, 0, np.float32(1e-6)
    for rank in range(PEERS):
        nears += context.near[sensor, rank] != sensor
        peers += context.regression.terms[sensor, rank] != sensor
        weight += abs(context.regression.weights[sensor, rank])
    per_closest = np.float32(1 / min(max(nears, 1), CLOSEST))
    per_farther = np.float32(1 / max(nears - CLOSEST, 1))
    surprise = np.float32(-np.log(habits.repeat_share[sensor] + 0.002))
    per_run, per_interval = np.float32(1 / habits.long_run[sensor]), 1 / habits.interval[sensor]
    floor, ceiling = habits.floor[sensor], habits.ceiling[sensor]
    fixed = sums[SUMMARIES, :13]
    fixed[0] = np.log(scales.jump[sensor] * per_miss)
    fixed[1] = np.log(scales.miss[sensor]) + 1
    fixed[2] = np.log(scales.wide_miss[sensor] * per_miss)
    fixed[3] = np.log(scales.step[sensor] * per_jump)
    fixed[4] = 2 * scales.jump_tail[sensor]
    fixed[5] = 2 * scales.miss_tail[sensor]
    fixed[6] = 2 * scales.network_jump_tail[sensor]
    fixed[7] = 2 * scales.network_miss_tail[sensor]
    fixed[8] = min(habits.resolution[sensor] / habits.spread[sensor] * per_jump, 4.0)
    fixed[9] = 3 * habits.floor_share[sensor]
    fixed[10] = 4 / (1 + peers)
    fixed[11] = 20 / np.sqrt(habits.readings[sensor] + 20)
    fixed[12] = context.live
    last_value = last_local = last_wide = last_move = np.float32(0)
    for at in range(begin, stop):
        cell, value = entries.cells[at], entries.scaled[at]
        local, wide = locals_[cell], wides[cell]
        lean = entries.seconds[at] - entries.clock[cell]
        beside = cell + (1 if lean > 0 else -1)
        if lean != 0 and 0 <= beside < len(locals_):
            share = np.float32(lean / (entries.clock[beside] - entries.clock[cell]))
            local += share * (locals_[beside] - local)
            wide += share * (wides[beside] - wide)
        if value != value:  # Already known to be wrong, so it is no evidence on its neighbours.
            value = local + last_value - last_local
        wait = np.float32(1)
        if at == begin:
            last_value, last_local, last_wide = value, local, wide
        else:
            wait = np.float32((entries.seconds[at] - entries.seconds[at - 1]) * per_interval)
        if at >= first:
            row, t = rows[at - first], cell - low
            miss, move = value - local, value - last_value
            jump = (miss - memory * (last_value - last_local)) * per_jump
            per_peer = one / (sums[1, t] + np.float32(0.5))
            unrest = (sums[3, t] + np.float32(0.4)) * per_peer
            jumpy = (sums[4, t] + np.float32(0.4)) * per_peer
            row[0] = miss * per_miss
            row[1] = abs(row[0])
            row[2] = row[0] / (unrest + np.float32(0.2))
            row[3] = (value - wide) * per_wide
            row[4] = abs(row[3])
            row[5] = (miss - sums[0, t]) * per_miss
            row[6] = jump
            row[7] = abs(jump)
            row[8] = (value - wide - memory * (last_value - last_wide)) * per_wide_jump
            row[9] = move * per_step
            row[10] = abs(move) * per_step
            row[11] = (local - last_local) * per_step
            row[12] = 2 * unrest - np.float32(1.6)
            row[13] = 2 * jumpy - np.float32(1.6)
            row[14] = 2 * (sums[5, t] + np.float32(0.4)) * per_peer - np.float32(1.6)
            row[15] = sums[6, t] * per_closest
            row[16] = sums[7, t] * per_farther
            row[17] = sums[9, t] if value > wide else sums[11, t]
            row[18] = sums[8, t] if value > wide else sums[10, t]
            row[19] = 2 - 2 * sums[2, t] / weight
            row[20] = surprise if entries.runs[at] > 1 else 0
            row[21] = np.float32(entries.runs[at] - 1) * per_run
            row[22] = 2 * ((entries.values[at] == floor) | (entries.values[at] == ceiling))
            row[23] = min(wait, np.float32(30)) - one
            row[24] = local
            hour = np.int64(entries.seconds[at] * (HOURS / DAY)) % HOURS
            level = min(max(local * np.float32(1.5) + np.float32(LEVELS / 2 - 1), 0), LEVELS - 1)
            row[25] = 4 * scales.by_hour[sensor, hour]
            row[26] = 4 * scales.by_level[np.int64(level)]
            row[27] = abs(move - last_move) * per_step
            row[28] = 4 * scales.jump_by_hour[sensor, hour]
            row[29] = 2 - 2 * sums[1, t] / np.float32(max(peers, 1))
            row[30] = value * per_reach
            for index in range(len(fixed)):
                row[31 + index] = fixed[index]
            # A pair who disagree each stand in for the other, so go by the partner as it read.
            out[at - first] = wide if len(context.grid) == 2 else local
        last_move = value - last_value
        last_value, last_local, last_wide = value, local, wide


def gather_evidence(
    entries: Entries, context: Context, spans: Ints, rows: Floats, expected: Floats
) -> None:
    """Fill ``rows`` and ``expected`` for each (sensor, first, stop) in ``spans``, end to end."""
    begins = np.maximum(spans[:, 1] - 2, entries.starts[spans[:, 0]])
    steps = entries.cells[spans[:, 2] - 1] - entries.cells[begins]
    scratch = np.empty((SUMMARIES + 1, steps.max(initial=0) + 16), np.float32)
    _gather(entries, context, spans, rows, rows.reshape(-1), expected, scratch)


@borrowing_kernel
def _gather(
    entries: Entries,
    context: Context,
    spans: Ints,
    rows: Floats,
    flat: Floats,
    expected: Floats,
    scratch: Floats,
) -> None:
    done = 0
    for span in range(len(spans)):
        sensor, first, stop = spans[span, 0], spans[span, 1], spans[span, 2]
        _describe(entries, context, sensor, first, stop, rows[done:], expected[done:], scratch)
        done += stop - first
    for at in range(done * WIDTH):
        number = max(min(flat[at], np.float32(LIMIT)), np.float32(-LIMIT))
        flat[at] = number / np.sqrt(np.float32(1) + abs(number))

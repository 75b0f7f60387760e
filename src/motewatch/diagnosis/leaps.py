"""Stretches that begin and end with a leap, as when a constant is added to a sensor's readings.

On a smooth signal the two leaps are plain even when the shift is within the usual disagreement.
"""

import numpy as np

from motewatch.core.arrays import Bools, Floats
from motewatch.core.kernel import kernel
from motewatch.core.threads import over_spans

# A leap is this many usual steps, and this many times any of the two steps on either side.
LEAP = 8.0
ALONE = 3.0


def between_leaps(grid: Floats, expected: Floats, scale: Floats) -> Bools:
    """Mark from each leap in the miss to the one that undoes it; ``scale`` is the usual miss.

    A leap that is never undone marks the rest of the record, if there are other sensors to say
    that it was not real. A sensor that leaps to and fro for much of its record is on a schedule.
    """
    shifted = np.zeros(grid.shape, np.bool_)
    over_spans(
        lambda a, b: _pair(grid[a:b], expected[a:b], scale[a:b], len(grid) == 1, shifted[a:b]),
        *grid.shape,
    )
    return shifted


@kernel
def _mean_miss(values: Floats, guesses: Floats) -> float:
    total, count = 0.0, 0
    for t in range(len(values)):
        if values[t] == values[t]:
            total, count = total + values[t] - guesses[t], count + 1
    return total / count


@kernel
def _pair(grid: Floats, expected: Floats, scale: Floats, alone: bool, shifted: Bools) -> None:
    length = grid.shape[1]
    steps, places = np.empty(length, np.float32), np.empty(length, np.int64)
    for sensor in range(len(grid)):
        values, guesses = grid[sensor], expected[sensor]
        count, last, total = 0, np.float32(0), np.float32(0)
        for t in range(length):
            miss = values[t] - guesses[t]
            if miss == miss:
                steps[count], places[count], last = miss - last, t, miss
                total += min(abs(steps[count]), scale[sensor])
                count += 1
        least = max(LEAP * total / max(count, 1), scale[sensor])
        opened, pairs, covered = -1, 0, 0
        for at in range(3, count - 2):
            size = abs(steps[at])
            if size < least:
                continue
            around = max(
                abs(steps[at - 2]), abs(steps[at - 1]), abs(steps[at + 1]), abs(steps[at + 2])
            )
            if opened >= 0 and abs(steps[at] + steps[opened]) < 0.3 * size:
                span = slice(places[opened], places[at])
                held = _mean_miss(values[span], guesses[span]) / steps[opened] > 0.45
                if held and places[at] - places[opened] < length // 2:
                    shifted[sensor, span] = True
                    pairs, covered = pairs + 1, covered + places[at] - places[opened]
                opened = -1
            elif size > ALONE * around and (opened < 0 or size > 0.7 * abs(steps[opened])):
                opened = at
        if pairs >= 5 and covered > count // 4:
            shifted[sensor] = False
        elif opened >= max(count // 3, 1) and not alone:
            start, step = places[opened], steps[opened]
            own = (values[start] - values[places[opened - 1]]) / step
            change = _mean_miss(values[start:], guesses[start:]) - _mean_miss(
                values[:start], guesses[:start]
            )
            if own > 0.7 and 0.7 < change / step < 1.4:
                shifted[sensor, start:] = True

"""A first, cheap guess at what is off, so that it is kept out of everyone else's expected value."""

import numpy as np

from motewatch.core.arrays import Bools, Floats
from motewatch.core.kernel import kernel, summing_kernel
from motewatch.core.threads import over_spans

# A two-state chain, usual or departed. Each miss (in sigmas) is evidence of `miss - EVEN`, and
# changing state costs SWITCH. A miss over ALONE is a departure by itself.
EVEN = 2.0
CAP = 5.0
SWITCH = 5.0
ALONE = 5.0
BLOCK = 1024


def find_departures(grid: Floats, expected: Floats, scale: Floats, clean: Floats) -> Bools:
    """Mark stretches far from ``expected``, and fill ``clean`` with those and the gaps replaced."""
    sensors, steps = grid.shape
    calm = np.ones(steps, np.float32)
    if sensors >= 4:
        over_spans(lambda a, b: _calm(grid, expected, scale, a, b, calm), steps, sensors)
    departed = np.empty(grid.shape, np.bool_)
    over_spans(
        lambda a, b: _mark(grid[a:b], expected[a:b], scale[a:b], calm, departed[a:b], clean[a:b]),
        sensors,
        steps,
    )
    return departed


@summing_kernel
def usual_misses(grid: Floats, expected: Floats, departed: Bools) -> Floats:
    """Each sensor's mean miss outside its departures, as a sigma; NaN if there is none."""
    scale = np.empty(len(grid), np.float32)
    for sensor in range(len(grid)):
        values, guesses, out = grid[sensor], expected[sensor], departed[sensor]
        total, count = np.float32(0), 0
        for t in range(len(values)):
            miss = abs(values[t] - guesses[t])
            counts = (miss == miss) & ~out[t]
            total += miss if counts else np.float32(0)
            count += counts
        scale[sensor] = 1.3 * total / count
    return scale


@kernel
def _calm(
    grid: Floats, expected: Floats, scale: Floats, first: int, stop: int, calm: Floats
) -> None:
    """1 when sensors agree as usual, less when most of them miss: a harmonic mean of the misses."""
    sums = np.empty((2, BLOCK), np.float32)
    for start in range(first, stop, BLOCK):
        end = min(start + BLOCK, stop)
        total, count = sums[0], sums[1]
        sums[:] = 2
        for sensor in range(len(grid)):
            values, guesses = grid[sensor, start:end], expected[sensor, start:end]
            per_scale = np.float32(1) / scale[sensor]
            for t in range(end - start):
                miss = abs(values[t] - guesses[t]) * per_scale
                known = miss == miss
                total[t] += np.float32(1.25) / (miss + np.float32(0.5)) if known else np.float32(0)
                count[t] += np.float32(1) if known else np.float32(0)
        for t in range(end - start):
            calm[start + t] = max(min(total[t] / count[t], np.float32(1)), np.float32(0.25))


@kernel
def _mark(
    grid: Floats, expected: Floats, scale: Floats, calm: Floats, departed: Bools, clean: Floats
) -> None:
    steps = grid.shape[1]
    evidence, odds = np.empty(steps, np.float32), np.empty(steps, np.float32)
    switch = np.float32(SWITCH)
    for sensor in range(len(grid)):
        values, guesses, per_scale = grid[sensor], expected[sensor], np.float32(1) / scale[sensor]
        for t in range(steps):
            miss = abs(values[t] - guesses[t]) * per_scale * calm[t]
            known = miss == miss
            evidence[t] = min(miss, np.float32(CAP)) - np.float32(EVEN) if known else np.float32(0)
            odds[t] = evidence[t] + np.float32(1e3 if miss > np.float32(ALONE) else 0)
        # The likeliest path's log odds from each side; the two chains overlap in the processor.
        before = after = np.float32(-SWITCH / 2)
        for t in range(steps):
            back = steps - 1 - t
            odds[t] += before
            odds[back] += after
            before = max(min(before + evidence[t], switch), -switch)
            after = max(min(after + evidence[back], switch), -switch)
        out, cleaned = departed[sensor], clean[sensor]
        for t in range(steps):
            out[t] = odds[t] > 0
            cleaned[t] = values[t] if (odds[t] <= 0) & (values[t] == values[t]) else guesses[t]

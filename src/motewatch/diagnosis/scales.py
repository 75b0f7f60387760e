"""How large each kind of miss usually is, so that the evidence has no units."""

from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.robust import row_means, row_picks, row_quantiles, typical
from motewatch.diagnosis.expectation import Expected, Relations
from motewatch.readings.series import DAY

HOURS = 24
LEVELS = 8


class Scales(NamedTuple):
    """One number per sensor, in units of its spread, but for the last three.

    ``miss`` is the usual miss against the peers and ``jump`` the usual change in it, after the
    share ``memory`` of the last miss has been carried over. ``by_hour``, ``jump_by_hour`` [sensors,
    HOURS] and ``by_level`` [LEVELS] are logs of how much larger misses or jumps are then.
    """

    miss: Floats
    wide_miss: Floats
    memory: Floats
    jump: Floats
    wide_jump: Floats
    step: Floats
    jump_tail: Floats
    miss_tail: Floats
    network_jump_tail: Floats
    network_miss_tail: Floats
    by_hour: Floats
    jump_by_hour: Floats
    by_level: Floats


def hour_bins(seconds: Floats) -> Ints:
    """Which of the day's `HOURS` parts each time falls in."""
    return (seconds * (HOURS / DAY)).astype(np.int64) % HOURS


def learn_scales(
    grid: Floats,
    seconds: Floats,
    expected: Expected,
    relations: Relations,
    cells: tuple[Ints, Ints],
    least: Floats,
) -> Scales:
    """Measure at sampled pairs of ``cells``: those of a reading and of the one after it."""
    values, local, wide, departed = (
        np.stack([row_picks(array, at) for at in cells])
        for array in (grid, expected.local, expected.wide, expected.departed)
    )
    misses = values - local
    usual = np.where(departed.any(axis=0) | (cells[0] == cells[1]), np.nan, misses)
    memory = np.clip(row_means(usual[0] * usual[1]) / (row_means(usual[0] ** 2) + 1e-20), 0, 1)
    memory = np.where(memory > 0.9, 1, memory)

    def sigma(changes: Floats) -> Floats:
        """From an upper quantile, since rounding makes the median zero."""
        own = row_quantiles(np.abs(changes), 0.75)[0] / 1.15
        return np.maximum(np.where(np.isnan(own), typical(own, 1.0), own), least)

    def tail(changes: Floats, scale: Floats) -> Floats:
        excess: Floats = row_quantiles(np.abs(changes), 0.985)[0] / (2.43 * scale)
        return np.log(np.fmax(excess, 0.5))

    jumps = misses[1] - memory[:, None] * misses[0]
    jump, miss = sigma(jumps), relations.scale
    wide_misses = values - wide
    jump_tail, miss_tail = tail(jumps, jump), tail(misses[0], miss)

    def log_sizes(changes: Floats, scale: Floats) -> Floats:
        sizes = np.log(np.minimum(np.abs(changes) / scale[:, None], 8) + 0.5)
        centred: Floats = sizes - row_means(sizes)[:, None]
        return centred

    def hourly(sizes: Floats) -> Floats:
        means = _bin_means(hours, sizes, sensors * HOURS).reshape(sensors, HOURS)
        return means * (DAY in relations.periods)

    sizes = log_sizes(misses[0], miss)
    sensors = len(grid)
    hours = hour_bins(seconds)[cells[0]] + HOURS * np.arange(sensors)[:, None]
    levels = np.clip(local[0] * 1.5 + LEVELS / 2 - 1, 0, LEVELS - 1).astype(np.int64)
    scales = (
        miss,
        relations.consensus.scale,
        memory,
        jump,
        sigma(wide_misses[1] - memory[:, None] * wide_misses[0]),
        sigma(values[1] - values[0]),
        jump_tail,
        miss_tail,
        np.full(sensors, typical(jump_tail)),
        np.full(sensors, typical(miss_tail)),
        hourly(sizes),
        hourly(log_sizes(jumps, jump)),
        _bin_means(levels, sizes, LEVELS),
    )
    return Scales(*(np.ascontiguousarray(array, np.float32) for array in scales))


def _bin_means(bins: Ints, values: Floats, count: int) -> Floats:
    known = values == values
    bins = bins[known]
    return np.bincount(bins, values[known], count) / (np.bincount(bins, minlength=count) + 8)

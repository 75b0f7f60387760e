"""What is ordinary for each sensor by itself: its level, rounding, flat runs and bounds."""

from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.core.robust import row_means, row_medians, row_quantiles, thinned, typical
from motewatch.readings.grid import Timeline, resample
from motewatch.readings.series import Series

# A run of equal values is frozen, whatever else is known, at this many times the usual long run.
FROZEN_RUNS = 8
FROZEN_LEAST = 30
ERAS = 24
# Averaging equal values leaves differences of about this relative size.
DUST = 1e-14


class Habits(NamedTuple):
    """One number per sensor in each field. ``floor`` and ``ceiling`` are NaN where there is none.

    ``reach`` is how many spreads from its centre the typical sensor goes, one time in a hundred.
    """

    centre: Floats
    spread: Floats
    resolution: Floats
    interval: Floats
    repeat_share: Floats
    long_run: Floats
    floor: Floats
    ceiling: Floats
    floor_share: Floats
    count: Floats
    reach: Floats


@kernel
def run_lengths(starts: Ints, values: Floats) -> tuple[Ints, Ints]:
    """For each entry, the length of its run of equal values up to it, and in all."""
    so_far, whole = np.ones(len(values), np.int32), np.ones(len(values), np.int32)
    for sensor in range(len(starts) - 1):
        for at in range(starts[sensor] + 1, starts[sensor + 1]):
            so_far[at] += so_far[at - 1] * (
                abs(values[at] - values[at - 1]) <= DUST * abs(values[at])
            )
    length = 1
    for at in range(len(values) - 1, -1, -1):
        whole[at] = length = max(length, so_far[at])
        length = 1 if so_far[at] == 1 else length
    return so_far, whole


def frozen(series: Series, runs: Ints, habits: Habits) -> Ints:
    """The entries in runs too long to be natural, unless at a natural bound."""
    entries = np.flatnonzero(runs >= FROZEN_LEAST)
    owners, values = series.owners(entries), series.values[entries]
    bound = (values == habits.floor[owners]) | (values == habits.ceiling[owners])
    return entries[(runs[entries] >= FROZEN_RUNS * habits.long_run[owners]) & ~bound]


def learn_habits(
    series: Series, levels: Floats, runs: Ints, timeline: Timeline
) -> tuple[Habits, Bools]:
    """Learn from ``levels`` (NaN where impossible) and the whole ``runs`` of the values.

    Also returns the eras, [sensors, ERAS], in which a sensor stood apart from the network.
    """
    values, lengths = levels[series.sample], runs[series.sample]
    steps = np.abs(series.sampled_steps(levels))
    finest = row_quantiles(np.where(steps > 100 * DUST * np.abs(values), steps, np.nan), 0.02)[0]
    resolution = np.fmin(finest, 2 * typical(finest, 1.0))

    low, high = row_quantiles(values, 0.01, 0.99)
    inside = (values != low[:, None]) & (values != high[:, None])
    long_run = _long_runs(np.where(inside | (lengths < FROZEN_LEAST), lengths, 0))
    moving = lengths < np.maximum(FROZEN_RUNS * long_run, FROZEN_LEAST)[:, None]
    apart = _eras_apart(series, levels, runs, long_run, timeline)
    era = timeline.cells[series.sample].astype(np.int64) * ERAS // len(timeline.seconds)
    usual = np.where(moving & ~np.take_along_axis(apart, era, axis=1), values, np.nan)
    railed = _railed(np.where(moving, values, np.nan), values, low, high)
    usual[railed] = np.nan
    # A record that mostly rests on a bound has its scale in the remaining values.
    resting = np.maximum(*((usual == bound[:, None]).mean(axis=1) for bound in (low, high))) > 0.3
    usual[resting[:, None] & ~inside & inside.any(axis=1)[:, None]] = np.nan

    least, lowest, lower, centre, upper, highest, most = row_quantiles(
        usual, 0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99
    )
    spread = np.maximum(
        (upper - lower) / 1.35, np.minimum(highest - lowest, 20 * (upper - lower)) / 8
    )
    centre = np.where(np.isnan(centre), typical(centre, typical(values)), centre)
    spread = np.fmax(np.where(np.isnan(spread), typical(spread), spread), resolution / 2)
    spread = np.maximum(spread, 1e-9 * np.abs(centre) + 1e-100)

    reach = typical(np.fmax(most - centre, centre - least) / spread, 3.0)

    raw = np.where(railed, np.nan, series.values[series.sample])
    floor, ceiling = (
        _natural(bound, raw, lengths, series.counts, centre, spread)
        for bound in row_quantiles(
            np.where(np.isnan(values), np.nan, series.values[series.sample]), 0.01, 0.99
        )
    )
    free = moving & ~railed & (raw != floor[:, None]) & (raw != ceiling[:, None])
    repeats = row_means(np.where(free, 1 - 1 / lengths, np.nan))
    habits = Habits(
        centre,
        spread,
        resolution,
        series.intervals,
        np.minimum(repeats, 2 * typical(repeats) + 0.02),
        long_run,
        floor,
        ceiling,
        (raw == floor[:, None]).mean(axis=1),
        series.counts.astype(np.float64),
        np.full(len(centre), max(reach, 2.0)),
    )
    return habits, apart


def _railed(moving: Floats, values: Floats, low: Floats, high: Floats) -> Bools:
    """Values pinned at an extreme far outside the network's range, as at the end of a scale."""
    if len(values) < 3:
        return np.zeros(values.shape, np.bool_)
    least, most = (typical(each, np.nan) for each in row_quantiles(moving, 0.05, 0.95))
    rails = (
        np.where(
            (np.abs(rail - (least + most) / 2) > 4 * (most - least)) & (rail != 0), rail, np.nan
        )
        for rail in (low[:, None], high[:, None])
    )
    railed: Bools = np.logical_or(*(np.abs(values - rail) <= 1e-9 * np.abs(rail) for rail in rails))
    return railed


def _long_runs(lengths: Ints) -> Floats:
    """The length that one run in a hundred exceeds, from the runs of sampled entries (0: skip)."""
    ordered = np.sort(lengths, axis=1)
    # An entry is sampled in proportion to the length of its run, so each counts for its inverse.
    runs = np.cumsum((ordered > 0) / np.maximum(ordered, 1), axis=1)
    rank = (runs < 0.99 * runs[:, -1:]).sum(axis=1)
    own = np.where(runs[:, -1] > 0, ordered[np.arange(len(ordered)), rank], np.nan)
    network = typical(own, np.inf)
    return np.minimum(np.sqrt(np.fmin(own, 4 * network) * network), 1e9)


def _natural(
    bound: Floats, values: Floats, lengths: Ints, counts: Ints, centre: Floats, spread: Floats
) -> Floats:
    """Keep an extreme value where the quantity comes to rest on it, as light does on zero."""
    resting = values == bound[:, None]
    visits = (resting / lengths).mean(axis=1) * counts
    near = (np.abs(values - bound[:, None]) <= spread[:, None]) & ~resting
    reachable = (np.abs(bound - centre) < 3 * spread) | (near.mean(axis=1) > 0.02)
    round_number = np.isin(bound, (0, 100))
    natural = reachable & ((visits >= 4) | round_number)
    # Rain may never fall on one gauge, and a lamp is either off or far from zero.
    zero = bound == 0
    shared = zero.mean() >= 0.5 and (natural[zero].any() or typical(visits[zero]) >= 4)
    return np.where((resting.mean(axis=1) >= 0.015) & (natural | (zero & shared)), bound, np.nan)


def _eras_apart(
    series: Series, levels: Floats, runs: Ints, long_run: Floats, timeline: Timeline
) -> Bools:
    """Where a sensor that was once in line with the network is far from it.

    This lets the consistent part of a record define normal, even when it is the shorter part.
    """
    sensors, steps = len(series.sensors), len(timeline.seconds)
    if sensors < 4 or steps < 4 * ERAS:
        return np.zeros((sensors, ERAS), np.bool_)
    picks = thinned(steps, min(steps // ERAS, 24) * ERAS)
    moving = runs < max(FROZEN_RUNS * typical(long_run), FROZEN_LEAST)
    shifted = np.where(moving, levels - typical(levels[series.sample[:, ::8]]), np.nan)
    grid = resample(series, shifted, Timeline(timeline.step, timeline.seconds[picks], picks))
    gaps = (grid - row_medians(grid.T)).reshape(sensors, ERAS, -1)
    lower, offset, upper = row_quantiles(gaps, 0.2, 0.5, 0.8)
    scatter = typical(upper - lower)
    limit = 3 * (typical(np.abs(offset)) + scatter / 2)
    in_line = (np.abs(offset) <= limit) & (upper - lower <= 2.5 * scatter)
    settled = (in_line[:, 2:] & in_line[:, 1:-1] & in_line[:, :-2]).any(axis=1)
    usual = row_medians(np.where(in_line, offset, np.nan))
    apart: Bools = settled[:, None] & (np.abs(offset - usual[:, None]) > 1.2 * limit)
    return apart

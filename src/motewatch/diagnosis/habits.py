"""What is ordinary for each sensor by itself: its level, rounding, flat runs and bounds."""

from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.core.robust import row_means, row_picks, row_quantiles, typical
from motewatch.diagnosis.eras import ERAS, eras_apart
from motewatch.readings.grid import Timeline
from motewatch.readings.series import Series

# A run of equal values is frozen, whatever else is known, at this many times the usual long run.
FROZEN_RUNS = 8
FROZEN_LEAST = 30
FEW_RUNS = 12
# The long run of a network in which nothing ever changed.
NEVER_MOVED = 1e9
# Averaging equal values leaves differences of about this relative size.
DUST = 1e-14


class Habits(NamedTuple):
    """One number per sensor in each field. ``floor`` and ``ceiling`` are NaN where there is none.

    ``readings`` counts only those at distinct times. ``reach`` is how many spreads from its
    centre the typical sensor goes, one time in a hundred.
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
    readings: Floats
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
    stuck: Ints = entries[(runs[entries] >= FROZEN_RUNS * habits.long_run[owners]) & ~bound]
    return stuck


def learn_habits(
    series: Series, levels: Floats, runs: Ints, timeline: Timeline, share: float
) -> tuple[Habits, Bools]:
    """Learn from ``levels`` (NaN where impossible) and the whole ``runs`` of the values.

    The series is this ``share`` of the record.
    Also returns the eras, [sensors, ERAS], in which a sensor stood apart from the network.
    """
    values, lengths = levels[series.sample], runs[series.sample]
    resolution = _resolution(values, np.abs(series.sampled_steps(levels)))

    low, high = row_quantiles(values, 0.01, 0.99)
    inside = (values != low[:, None]) & (values != high[:, None])
    long_run = _long_runs(lengths, ~inside, series.counts, share)
    moving = lengths < np.maximum(FROZEN_RUNS * long_run, FROZEN_LEAST)[:, None]
    unfrozen = runs < max(FROZEN_RUNS * typical(long_run), FROZEN_LEAST)
    apart = eras_apart(series, np.where(unfrozen, levels, np.nan), timeline)
    era = timeline.cells[series.sample].astype(np.int64) * ERAS // len(timeline.seconds)
    usual = np.where(moving & ~row_picks(apart, era), values, np.nan)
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
        _natural(bound, raw, lengths, series.counts / share, centre, spread)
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
        series.counts * (1 - (series.sampled_steps(series.seconds) == 0).mean(axis=1)),
        np.full(len(centre), max(reach, 2.0)),
    )
    return habits, apart


def _resolution(values: Floats, steps: Floats) -> Floats:
    """The finest step that each sensor takes; its last decimal place if it has hardly moved."""
    steps = np.where(steps > 100 * DUST * np.abs(values), steps, np.nan)
    finest = row_quantiles(steps, 0.02)[0]
    still = np.count_nonzero(steps > 0, axis=1) < FEW_RUNS
    for digits in range(4, -1, -1) if still.any() else ():
        on_scale = ~(np.abs(values - values.round(digits)) > 1e-9).any(axis=1)
        finest[still & on_scale] = 10.0**-digits
    resolution: Floats = np.fmin(finest, 2 * typical(finest, 1.0))
    return resolution


def _railed(moving: Floats, values: Floats, low: Floats, high: Floats) -> Bools:
    """Values pinned at an extreme far outside both the network's range and the sensor's own."""
    railed = np.zeros(values.shape, np.bool_)
    least, most = (typical(each, np.nan) for each in row_quantiles(moving, 0.05, 0.95))
    for rail in (low, high) if len(values) >= 3 else ():
        far = np.flatnonzero((np.abs(rail - (least + most) / 2) > 4 * (most - least)) & (rail != 0))
        pinned = np.abs(values[far] - rail[far, None]) <= 1e-9 * np.abs(rail[far, None])
        lower, middle, upper = row_quantiles(np.where(pinned, np.nan, moving[far]), 0.3, 0.5, 0.7)
        railed[far] |= pinned & ~(np.abs(rail[far] - middle) <= 5 * (upper - lower))[:, None]
    return railed


def _long_runs(lengths: Ints, extreme: Bools, counts: Ints, share: float) -> Floats:
    """How long a run of equal values is when it is long, yet natural, from the sampled entries.

    That is what one run in a hundred exceeds or, if more, what the typical sensor does routinely.
    Runs at an ``extreme`` may be rests on a bound, which say nothing about other runs.
    """
    # An entry is sampled in proportion to the length of its run, so each counts for its inverse.
    each = counts / lengths.shape[1]
    total = (1 / lengths).sum(axis=1) * each
    ordered = np.sort(np.where(extreme & (lengths >= FROZEN_LEAST), 0, lengths), axis=1)
    runs = np.cumsum((ordered > 0) / np.maximum(ordered, 1), axis=1) * each[:, None]

    def exceeded_by(number: Floats) -> Floats:
        rank = (runs < runs[:, -1:] - number[:, None]).sum(axis=1)
        length: Floats = np.maximum(ordered[np.arange(len(ordered)), rank], 1.0)
        return length

    own = np.where(total < FEW_RUNS, lengths.max(axis=1), exceeded_by(0.01 * runs[:, -1]))
    own[lengths.max(axis=1) >= counts] = np.nan
    lively = own[total >= FEW_RUNS]
    network = typical(lively if len(lively) else own, np.inf)
    routine = typical(exceeded_by(np.maximum(counts / 3000, 8 * share)), 1.0)
    long_run: Floats = np.clip(
        np.sqrt(np.fmin(own, 4 * network) * network), routine / 2, NEVER_MOVED
    )
    return long_run


def _natural(
    bound: Floats, values: Floats, lengths: Ints, counts: Floats, centre: Floats, spread: Floats
) -> Floats:
    """Keep an extreme value where the quantity comes to rest on it, as light does on zero."""
    resting = values == bound[:, None]
    visits = (resting / lengths).mean(axis=1) * counts
    near = (np.abs(values - bound[:, None]) <= spread[:, None]) & ~resting
    reachable = (np.abs(bound - centre) < 3 * spread) | (near.mean(axis=1) > 0.02)
    # One long rest on a round number is natural too, if that is where the others end as well.
    shared_end = (
        np.array([np.abs(bound - end) <= 0.3 * spread for end in (0, 100)]).mean(axis=1) >= 0.5
    )
    round_number = ((bound == 0) & shared_end[0]) | ((bound == 100) & shared_end[1])
    natural = reachable & ((visits >= 4) | round_number)
    # Rain may never fall on one gauge, and a lamp is either off or far from zero.
    zero = bound == 0
    shared = zero.mean() >= 0.5 and (natural[zero].any() or typical(visits[zero]) >= 4)
    return np.where((resting.mean(axis=1) >= 0.015) & (natural | (zero & shared)), bound, np.nan)

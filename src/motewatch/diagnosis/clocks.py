"""Sensors whose clock is whole hours off, as after a missed change to or from summer time."""

from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.robust import row_means, thinned, typical
from motewatch.diagnosis.evidence import Context
from motewatch.readings.grid import Timeline
from motewatch.readings.series import HOUR

SHIFTS = (-2, -1, 1, 2)
ERAS, SAMPLED = 6, 64
# Hours on each side of a step that are looked at.
REACH = 4


class WrongClock(NamedTuple):
    """Over the steps ``first:stop``, the sensor's clock is ``hours`` ahead."""

    sensor: int
    first: int
    stop: int
    hours: int


def find_clocks(context: Context, timeline: Timeline) -> list[WrongClock] | None:
    """Find sensors whose changes match the network's badly, but well once moved by whole hours.

    None if the steps are in blocks too short to tell, as those of a sample may be.
    """
    sensors, hour = len(context.grid), round(HOUR / timeline.step)
    if sensors < 3 or hour < 1 or abs(hour * timeline.step - HOUR) > 200:
        return []
    unbroken = _unbroken(timeline, hour)
    if len(unbroken) < max(40 * hour, 0.3 * len(timeline.seconds)):
        return None
    picks = unbroken[thinned(len(unbroken), ERAS * SAMPLED)]
    picks = picks[: len(picks) // ERAS * ERAS]

    def by_era(hours: int) -> Floats:
        gaps = _mismatch(context, slice(None), picks, hours * hour, hour)
        return row_means(gaps.reshape(sensors, ERAS, -1)) + 1e-9

    now = by_era(0)
    usual = np.array([typical(era) for era in now.T])
    if not (now > 1.5 * usual).any():
        return []
    moved = np.stack([by_era(hours) for hours in SHIFTS])
    gain = np.where((now > 1.5 * usual) & (moved < 1.5 * usual), now / moved, 0).max(axis=2)
    # A few showers that reach one gauge late say nothing of its clock.
    suspects = np.flatnonzero((gain.max(axis=0) > 1.6) & (context.habits.floor_share < 0.7))
    return time_clocks(
        context, timeline, {own: SHIFTS[gain[:, own].argmax()] for own in suspects.tolist()}
    )


def time_clocks(context: Context, timeline: Timeline, suspects: dict[int, int]) -> list[WrongClock]:
    """When each of the ``suspects`` was so many hours ahead, if it was."""
    hour, steps, found = round(HOUR / timeline.step), len(timeline.seconds), []
    for sensor, hours in suspects.items():
        cells, row = _unbroken(timeline, hour), slice(sensor, sensor + 1)
        still, shifted, *rivals = (
            np.nan_to_num(_mismatch(context, row, cells, shift, hour)[0])
            for shift in (0, hours * hour, hours * hour - hour // 3, hours * hour + hour // 3)
        )
        total = np.append(0, np.cumsum(still - 1.2 * shifted))
        stop = int((total - np.minimum.accumulate(total)).argmax())
        first = int(total[: stop + 1].argmin())
        left = shifted[first:stop].sum()
        if stop - first <= 36 * hour or still[first:stop].sum() < 1.7 * left:
            continue
        # A slow sensor lags too, but seldom by just an hour.
        if all(rival[first:stop].sum() >= 0.999 * left for rival in rivals):
            edges = (
                0 if first < 12 * hour else int(cells[first]),
                steps if len(cells) - stop < 12 * hour else int(cells[stop]),
            )
            found.append(WrongClock(sensor, *edges, hours))
    return found


def _unbroken(timeline: Timeline, hour: int) -> Ints:
    """The steps with no long gap within `REACH`."""
    spans = timeline.seconds[2 * REACH * hour :] - timeline.seconds[: -2 * REACH * hour]
    return REACH * hour + np.flatnonzero(spans < 3 * REACH * HOUR)


def _mismatch(context: Context, rows: slice, cells: Ints, shift: int, hour: int) -> Floats:
    """How far the sensors' changes over an hour, ``shift`` steps later, are from the network's."""
    grid, wide = context.grid, context.expected.wide
    own = grid[rows, cells + shift] - grid[rows, cells + shift - hour]
    gaps: Floats = np.abs(own - wide[rows, cells] + wide[rows, cells - hour])
    return np.minimum(gaps, 1)

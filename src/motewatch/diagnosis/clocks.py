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


class WrongClock(NamedTuple):
    """Over the steps ``first:stop``, the sensor's clock is ``hours`` ahead."""

    sensor: int
    first: int
    stop: int
    hours: int


def wrong_clocks(context: Context, timeline: Timeline) -> list[WrongClock]:
    """Find sensors whose changes match the network's badly, but well once moved by whole hours."""
    sensors, steps = context.grid.shape
    hour = round(HOUR / timeline.step)
    if sensors < 3 or hour < 1 or abs(hour * timeline.step - HOUR) > 200 or steps < 48 * hour:
        return []
    reach = 4 * hour
    picks = reach + thinned(steps - 2 * reach, ERAS * SAMPLED)
    picks = picks[: len(picks) // ERAS * ERAS]
    grid, wide = context.grid, context.expected.wide

    def mismatch(rows: slice, cells: Ints, shift: int) -> Floats:
        own = grid[rows, cells + shift] - grid[rows, cells + shift - hour]
        gaps: Floats = np.abs(own - wide[rows, cells] + wide[rows, cells - hour])
        return np.minimum(gaps, 1)

    def by_era(shift: int) -> Floats:
        return row_means(mismatch(slice(None), picks, shift).reshape(sensors, ERAS, -1)) + 1e-9

    now = by_era(0)
    usual = np.array([typical(era) for era in now.T])
    if not (now > 1.5 * usual).any():
        return []
    moved = np.stack([by_era(hours * hour) for hours in SHIFTS])
    gain = np.where((now > 1.5 * usual) & (moved < 1.5 * usual), now / moved, 0).max(axis=2)
    found, cells = [], np.arange(reach, steps - reach)
    for sensor in np.flatnonzero(gain.max(axis=0) > 1.6).tolist():
        hours, row = SHIFTS[gain[:, sensor].argmax()], slice(sensor, sensor + 1)
        still, shifted = (np.nan_to_num(mismatch(row, cells, s)[0]) for s in (0, hours * hour))
        total = np.append(0, np.cumsum(still - 1.2 * shifted))
        stop = int((total - np.minimum.accumulate(total)).argmax())
        first = int(total[: stop + 1].argmin())
        if stop - first < 36 * hour or still[first:stop].sum() < 1.7 * shifted[first:stop].sum():
            continue
        # A slow sensor lags too, but seldom by just an hour.
        rivals = {hours * hour - hour // 3, hours * hour + hour // 3}
        span = cells[first:stop]
        if all(
            np.nansum(mismatch(row, span, s)) >= 0.999 * shifted[first:stop].sum() for s in rivals
        ):
            edges = (
                0 if first < 12 * hour else first + reach,
                steps if len(cells) - stop < 12 * hour else stop + reach,
            )
            found.append(WrongClock(sensor, *edges, hours))
    return found

"""A common clock for sensors that report when they like."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.core.errors import InputError
from motewatch.core.kernel import kernel
from motewatch.core.threads import over_spans
from motewatch.readings.series import Series, to_series

if TYPE_CHECKING:
    from motewatch.readings import Readings

# Steps are lengthened until there are at most this many cells a reading.
MOST_CELLS = 5
# A gap of up to this many of a sensor's usual intervals is bridged by a straight line.
BRIDGED = 3.5


@dataclass(frozen=True)
class Timeline:
    """The steps at which anything was reported, so that silence and stray dates cost nothing.

    ``seconds`` is the time of each step and ``cells`` the nearest step for each entry.
    """

    step: float
    seconds: Floats
    cells: Ints


@dataclass(frozen=True)
class Grid:
    """One variable on a common clock. ``values`` is [sensors, steps], NaN where none was sent."""

    times: Array
    sensors: list[str]
    values: Floats


def lay_timeline(series: Series, step: float | None = None, floored: bool = False) -> Timeline:
    """Choose steps as long as the usual interval, in phase with the busiest sensor.

    If ``floored``, steps are counted from 1970 and an entry goes to the last one at or before it.
    """
    step = step or series.usual_interval
    busiest = series.span(int(series.counts.argmax()))
    origin = 0.0 if floored else series.seconds[(busiest.start + busiest.stop) // 2]
    while True:
        places = series.seconds - (origin - (1e-6 if floored else step / 2))
        places /= step
        ticks, cells = _number(np.floor(places, out=places).astype(np.int64))
        excess = len(ticks) * len(series.sensors) / (MOST_CELLS * len(cells) + 100_000)
        if excess <= 1:
            return Timeline(step, origin + ticks * step, cells)
        step *= float(np.ceil(excess))


def _number(ticks: Ints) -> tuple[Ints, Ints]:
    """The distinct ticks in order, and the place of each tick among them."""
    first, last = ticks.min(), ticks.max()
    if last - first > 4 * len(ticks):
        distinct = pl.Series(ticks).unique().sort().to_numpy()
        return distinct, np.searchsorted(distinct, ticks).astype(np.int32)
    ticks -= first
    used = np.zeros(last - first + 1, np.bool_)
    used[ticks] = True
    return np.flatnonzero(used) + first, (np.cumsum(used, dtype=np.int32) - 1)[ticks]


def resample(series: Series, values: Floats, timeline: Timeline, hold: bool = False) -> Floats:
    """Each sensor's value at each step, as float32; NaN in gaps and beside NaN ``values``.

    With ``hold``, a value lasts until the next one, as for sensors that report only on change.
    """
    grid = np.empty((len(series.sensors), len(timeline.seconds)), np.float32)
    reaches = BRIDGED * np.maximum(series.intervals, timeline.step)
    values = values.astype(np.float32, copy=False)

    def fill(first: int, stop: int) -> None:
        _resample(
            series.starts[first : stop + 1],
            series.seconds,
            values,
            timeline.seconds,
            timeline.step,
            reaches[first:stop],
            hold,
            grid[first:stop],
        )

    over_spans(fill, *grid.shape)
    return grid


@kernel
def _resample(
    starts: Ints,
    seconds: Floats,
    values: Floats,
    clock: Floats,
    step: float,
    reaches: Floats,
    hold: bool,
    grid: Floats,
) -> None:
    for sensor in range(len(grid)):
        first, stop = starts[sensor], starts[sensor + 1]
        after = first
        for cell in range(len(clock)):
            while after < stop and seconds[after] <= clock[cell] + 1e-3 * step:
                after += 1
            since = clock[cell] - seconds[after - 1] if after > first else np.inf
            until = seconds[after] - clock[cell] if after < stop else np.inf
            if since <= 1e-3 * step or (hold and after > first):
                value = values[after - 1]
            elif since + until <= reaches[sensor]:
                value = (values[after - 1] * until + values[after] * since) / (since + until)
            elif min(since, until) <= step / 2:
                value = values[after - 1] if since < until else values[after]
            else:
                value = np.nan
            grid[sensor, cell] = value


def to_grid(readings: "Readings", variable: str, step_seconds: float | None = None) -> Grid:
    """One variable's values as they were sent, each at its nearest step; the last one counts."""
    rows = readings.frame.filter(pl.col("variable").cast(pl.String) == variable)
    series, _ = to_series(rows)
    if not series.sensors:
        known = ", ".join(readings.frame["variable"].unique(maintain_order=True).cast(pl.String))
        raise InputError(f"there are no readings of {variable!r}; the variables are {known}")
    timeline = lay_timeline(series, step_seconds)
    values = np.full((len(series.sensors), len(timeline.seconds)), np.nan)
    values[series.each(np.arange(len(series.sensors))), timeline.cells] = series.values
    times = np.rint(timeline.seconds * 1e6).astype(np.int64).astype("datetime64[us]")
    return Grid(times, series.sensors, values)

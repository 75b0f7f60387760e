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
    return continue_timeline(series, step, origin, floored=floored)


def continue_timeline(
    series: Series, step: float, origin: float, readings: int = 0, floored: bool = False
) -> Timeline:
    """Lay steps of which one is at ``origin``, in the room that these ``readings`` would get."""
    room = MOST_CELLS * max(len(series.seconds), readings) + 100_000
    while True:
        ticks, cells = _number(series.seconds, origin - (1e-6 if floored else step / 2), step)
        excess = len(ticks) * len(series.sensors) / room
        if excess <= 1:
            return Timeline(step, origin + ticks * step, cells)
        step *= float(np.ceil(excess))


def _number(seconds: Floats, origin: float, step: float) -> tuple[Ints, Ints]:
    """The distinct ticks of a clock that these times fall in, and the place of each among them."""
    first, last = np.floor((np.array([seconds.min(), seconds.max()]) - origin) / step)
    if last - first < min(4 * len(seconds), 2**31 - 1):
        return _number_dense(seconds, origin, step, int(first), int(last - first) + 1)
    ticks = np.floor((seconds - origin) / step).astype(np.int64)
    distinct = pl.Series(ticks).unique().sort().to_numpy()
    return distinct, np.searchsorted(distinct, ticks).astype(np.int32)


@kernel
def _number_dense(
    seconds: Floats, origin: float, step: float, first: int, span: int
) -> tuple[Ints, Ints]:
    cells, places = np.empty(len(seconds), np.int32), np.zeros(span, np.int32)
    for at in range(len(seconds)):
        cells[at] = np.floor((seconds[at] - origin) / step) - first
    for cell in cells:
        places[cell] = 1
    ticks, count = np.empty(min(span, len(seconds)), np.int64), 0
    for tick in range(span):
        if places[tick]:
            ticks[count], places[tick], count = first + tick, count, count + 1
    for at in range(len(cells)):
        cells[at] = places[cells[at]]
    return ticks[:count], cells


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

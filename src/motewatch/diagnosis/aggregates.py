"""The network's mean, sum, minimum and maximum at each step, unmoved by wrong readings."""

import numpy as np
import polars as pl

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.diagnosis.levels import wrap
from motewatch.diagnosis.quantity import Quantity, recognise
from motewatch.diagnosis.schema import FLAGGED, aggregates_schema
from motewatch.diagnosis.settings import Stated
from motewatch.readings.grid import Timeline, lay_timeline
from motewatch.readings.series import Series, to_series, to_times

ROUND_SECONDS = np.array(
    [1, 2, 5, 10, 15, 30, *(60 * np.array([1, 2, 5, 10, 15, 30, 60, 120, 180, 360, 720, 1440]))]
)


def aggregate(readings: pl.DataFrame) -> pl.DataFrame:
    """The aggregates of a result's ``readings`` frame."""
    time = readings.schema["time"]
    names = pl.Enum(readings["sensor"].unique().sort())
    parts = [pl.DataFrame(schema=aggregates_schema(time))]
    for rows in readings.cast({"sensor": names}).partition_by("variable", maintain_order=True):
        series, placement = to_series(rows)
        if series.sensors:
            variable = rows["variable"][0]
            expected = rows["expected"].to_numpy()[placement.rows]
            flagged = rows["flag"].is_in(FLAGGED).to_numpy()[placement.rows]
            quantity = recognise(variable, series, Stated())
            parts.append(
                aggregate_series(
                    variable, series, lay_timeline(series), expected, flagged, quantity, time
                )
            )
    return pl.concat(parts)


def aggregate_series(
    variable: str,
    series: Series,
    timeline: Timeline,
    expected: Floats,
    flagged: Bools,
    quantity: Quantity,
    time: pl.DataType,
) -> pl.DataFrame:
    """A flagged reading counts as its expected value in the mean and sum, and not at all otherwise.

    Leaving it out would move the mean too, whenever a warm or a cold site was dropped.
    """
    seconds, cells = _steps(series, timeline)

    def totals(values: Floats, stand_ins: Floats) -> Floats:
        out = np.zeros((5, len(seconds)))
        out[3], out[4] = np.inf, -np.inf
        _add_up(series.starts, cells, values, stand_ins, flagged, quantity.on_change, out)
        return out

    total, heard, trusted, least, most = totals(series.values, expected)
    with np.errstate(invalid="ignore"):
        mean = total / heard
        if quantity.kind == "angle":
            x, y = (
                totals(f(np.radians(series.values)), f(np.radians(expected)))[0]
                for f in (np.cos, np.sin)
            )
            mean = np.degrees(np.arctan2(y, x)) + 0 * mean
            mean, total = wrap(mean) if quantity.signed else mean % 360, total * np.nan
    numbers = {
        "mean": mean,
        "sum": np.where(heard > 0, total, np.nan),
        "min": np.where(trusted > 0, least, np.nan),
        "max": np.where(trusted > 0, most, np.nan),
    }
    return pl.DataFrame(
        {
            "time": to_times(seconds, time),
            "variable": pl.repeat(variable, len(seconds), eager=True),
            **{name: pl.Series(column, nan_to_null=True) for name, column in numbers.items()},
            "trusted": trusted.astype(np.int32),
        }
    )


def _steps(series: Series, timeline: Timeline) -> tuple[Floats, Ints]:
    """The sensors' own times if they share them, or else round intervals, by their start."""
    sampled = series.seconds[series.sample]
    if (np.abs(sampled - timeline.seconds[timeline.cells[series.sample]]) < 1e-4).all():
        return timeline.seconds, timeline.cells
    step = float(ROUND_SECONDS[np.abs(np.log(ROUND_SECONDS / timeline.step)).argmin()])
    step = step if 0.5 < step / timeline.step < 2 else timeline.step
    rounded = lay_timeline(series, step, floored=True)
    return rounded.seconds, rounded.cells


@kernel
def _add_up(
    starts: Ints,
    cells: Ints,
    values: Floats,
    stand_ins: Floats,
    flagged: Bools,
    hold: bool,
    out: Floats,
) -> None:
    """Rows of ``out``: sum, sensors heard, sensors trusted, least and most. Each counts once."""
    for sensor in range(len(starts) - 1):
        total, count, least, most = 0.0, 0, np.inf, -np.inf
        stop = starts[sensor + 1]
        for at in range(starts[sensor], stop):
            value = stand_ins[at] if flagged[at] else values[at]
            if value == value:
                total, count = total + value, count + 1
            if not flagged[at]:
                least, most = min(least, value), max(most, value)
            following = cells[at + 1] if at + 1 < stop else out.shape[1]
            if following == cells[at]:
                continue
            for cell in range(cells[at], following if hold else cells[at] + 1):
                if count:
                    out[0, cell] += total / count
                    out[1, cell] += 1
                    out[2, cell] += least <= most
                    out[3, cell], out[4, cell] = min(out[3, cell], least), max(out[4, cell], most)
                total, count = value, int(value == value)
                least, most = (np.inf, -np.inf) if flagged[at] else (value, value)
            total, count, least, most = 0.0, 0, np.inf, -np.inf

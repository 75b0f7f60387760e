"""A generated network: what its sensors report, and what was really so."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from motewatch.core.arrays import Array, Bools, Floats

UNITS = {"temperature": "°C", "humidity": "%"}
PLANTED_SCHEMA = pl.Schema(
    {
        "kind": pl.String(),
        "variable": pl.String(),
        "sensors": pl.List(pl.String),
        "start": pl.Datetime("us"),
        "end": pl.Datetime("us"),
        "size": pl.Float64(),
        "description": pl.String(),
    }
)
_DECIMALS = {"temperature": 2, "humidity": 1}


def saturation(celsius: Floats) -> Floats:
    """The pressure of saturated water vapour relative to that at 0 °C (Magnus's formula)."""
    return np.exp(17.62 * celsius / (243.12 + celsius))


def relative_humidity(temperature: Floats, dew_point: Floats) -> Floats:
    """Relative humidity in per cent."""
    return np.minimum(100 * saturation(dew_point) / saturation(temperature), 100)


@dataclass(frozen=True, eq=False, repr=False)
class Network:
    """Arrays are [sensors, steps], in dictionaries keyed by variable.

    Attributes
    ----------
    xy
        Positions in metres, as [sensors, 2].
    values
        What the sensors report; NaN where nothing arrived.
    truth
        The real state of the air, including real events.
    wrong
        Which of the reported values a fault or a liar has changed.
    planted
        One row per trouble, with an inclusive ``end``. An event and a dropout touch every
        variable, and are listed under the first.
    """

    times: Array
    sensors: list[str]
    xy: Floats
    values: dict[str, Floats]
    truth: dict[str, Floats]
    wrong: dict[str, Bools]
    planted: pl.DataFrame = field(default_factory=PLANTED_SCHEMA.to_frame)

    @property
    def positions(self) -> pl.DataFrame:
        """``sensor``, ``x`` and ``y``."""
        return pl.DataFrame({"sensor": self.sensors, "x": self.xy[:, 0], "y": self.xy[:, 1]})

    def digitise(self) -> None:
        """Round the values, in place, to what the instruments can show."""
        np.clip(self.values["humidity"], 0, 100, out=self.values["humidity"])
        for variable, values in self.values.items():
            np.round(values, _DECIMALS[variable], out=values)

    def _rows(self, arrived: Bools, columns: dict[str, Array]) -> pl.DataFrame:
        steps, sensors = np.nonzero(arrived.T)
        keys = {"time": self.times[steps], "sensor": pl.Series(self.sensors).gather(sensors)}
        cells = {name: array[sensors, steps] for name, array in columns.items()}
        return pl.DataFrame(keys | cells, nan_to_null=True)

    def frame(self) -> pl.DataFrame:
        """One row per packet that arrived, in time order: ``time``, ``sensor``, the variables."""
        arrived = np.any([~np.isnan(values) for values in self.values.values()], axis=0)
        return self._rows(arrived, self.values)

    def labelled(self) -> pl.DataFrame:
        """Rows of ``time``, ``sensor``, ``variable``, ``value``, ``truth`` and ``wrong``."""
        return pl.concat(
            self._rows(
                ~np.isnan(values),
                {"value": values, "truth": self.truth[variable], "wrong": self.wrong[variable]},
            ).insert_column(2, pl.lit(variable).alias("variable"))
            for variable, values in self.values.items()
        )

"""Read clean CSV, Parquet and frames."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from motewatch.core.errors import InputError
from motewatch.readings.options import ReadOptions


@dataclass(frozen=True, slots=True)
class Table:
    """A plain table, typed column by column."""

    frame: pl.DataFrame
    notes: list[str] = field(default_factory=list)
    paths: tuple[Path, ...] = ()


@dataclass(frozen=True, slots=True)
class Readings:
    """One row of time, sensor, variable and value for each value given."""

    frame: pl.DataFrame
    positions: pl.DataFrame | None = None
    units: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    paths: tuple[Path, ...] = ()


def read_table(data: Any, options: ReadOptions | None = None) -> Table:
    """Read any plain table."""
    if isinstance(data, pl.DataFrame):
        return Table(data)
    if isinstance(data, bytes):
        return Table(pl.read_csv(data, try_parse_dates=True))
    if isinstance(data, str | os.PathLike):
        data = [data]
    if not isinstance(data, list | tuple):
        return Table(pl.from_pandas(data))
    paths = tuple(Path(path) for path in data)
    frames = [
        pl.read_parquet(p) if p.suffix == ".parquet" else pl.read_csv(p, try_parse_dates=True)
        for p in paths
    ]
    return Table(pl.concat(frames, how="diagonal_relaxed"), paths=paths)


def read_readings(data: Any, sensors: Any = None, options: ReadOptions | None = None) -> Readings:
    """Read sensor readings."""
    table = read_table(data)
    frame = table.frame
    times = [name for name, dtype in frame.schema.items() if dtype in (pl.Datetime, pl.Date)]
    if not times:
        raise InputError("no time column was found")
    frame = frame.rename({times[0]: "time"})
    if frame["time"].dtype == pl.Date:
        frame = frame.cast({"time": pl.Datetime("us")})
    values = [
        name
        for name, dtype in frame.schema.items()
        if dtype.is_numeric() and name != "sensor" and not name.startswith("label")
    ]
    if "sensor" not in frame.columns and len(values) > 1:
        frame = frame.unpivot(values, index="time", variable_name="sensor")
        frame = frame.with_columns(variable=pl.lit("value"))
    elif "sensor" not in frame.columns:
        frame = frame.with_columns(sensor=pl.lit("sensor"))
    if "variable" not in frame.columns:
        frame = frame.unpivot(values, index=["time", "sensor"])
    frame = frame.cast({"sensor": pl.String, "variable": pl.String, "value": pl.Float64})
    frame = frame.with_columns(pl.col("value").fill_nan(None))
    frame = frame.filter(pl.col("value").is_not_null().any().over("sensor", "variable"))
    frame = frame.select(
        "time",
        pl.col("sensor").cast(pl.Enum(frame["sensor"].unique().sort())),
        pl.col("variable").cast(pl.Enum(frame["variable"].unique(maintain_order=True))),
        "value",
    ).sort("variable", maintain_order=True)
    positions = None
    if sensors is not None:
        positions = read_table(sensors).frame.cast({"sensor": pl.String})
        if "x" not in positions.columns:
            lat, lon = pl.col("lat"), pl.col("lon")
            metres = 6_371_000 * np.pi / 180
            positions = positions.with_columns(
                x=(lon - lon.mean()) * metres * lat.mean().radians().cos(),
                y=(lat - lat.mean()) * metres,
            ).select("sensor", "x", "y", "lat", "lon")
        positions = positions.cast({"x": pl.Float64, "y": pl.Float64})
    return Readings(frame, positions, paths=table.paths)

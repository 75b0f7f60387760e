"""Say how readings were understood, in plain values that print as text or JSON."""

import math
from typing import Any

import polars as pl

from motewatch.readings.read import Readings
from motewatch.readings.stack import sensor_ids
from motewatch.readings.tidy import Part

_SEPARATORS = {",": "comma", ";": "semicolon", "\t": "tab", " ": "space", "|": "bar"}
_FIRST_ROWS = 5


def _roles(part: Part) -> dict[str, str]:
    layout = part.layout
    roles = dict.fromkeys(layout.time.columns, "time") | dict.fromkeys(layout.sensor, "sensor id")
    roles |= dict.fromkeys(layout.position, "position")
    if layout.unit:
        roles[layout.unit] = "unit"
    if layout.variable:
        roles[layout.variable] = "variable name"
    for channel in layout.channels:
        roles[channel.column] = "values"
    for piece in part.pieces:
        if layout.wide:
            roles[piece.column] = f"values of {piece.variable} at {piece.sensors[0]}"
        elif not layout.variable and not layout.of_entities and piece.variable != piece.column:
            roles[piece.column] = f"values of {piece.variable}"
    for reason, columns in layout.left_out.items():
        roles |= dict.fromkeys(columns, f"left out: {reason}")
    return {name: roles[name] for name in part.sheet.frame.columns}


def _table(part: Part) -> dict[str, Any]:
    sheet, layout = part.sheet, part.layout
    shape = "long, a column for each variable"
    if layout.wide:
        shape = "wide, a column for each sensor"
    elif layout.variable or layout.of_entities:
        shape = "long, a row for each value"
    elif not layout.sensor:
        shape = "one sensor, a column for each variable"
    separator = _SEPARATORS.get(sheet.separator or "", sheet.separator)
    return {
        "name": sheet.label,
        "format": f"{separator}-separated text" if separator else sheet.format,
        "layout": shape,
        "rows": len(sheet.frame),
        "columns": _roles(part),
    }


def _plain(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    return value.isoformat(" ") if hasattr(value, "isoformat") else value


def _records(frame: pl.DataFrame) -> list[dict[str, Any]]:
    return [{name: _plain(cell) for name, cell in row.items()} for row in frame.to_dicts()]


def _variables(readings: Readings) -> pl.DataFrame:
    value, time = pl.col("value"), pl.col("time")
    gap = pl.col("gap")
    ordered = readings.frame.sort("variable", "sensor", "time").with_columns(
        gap=pl.when(pl.col("sensor") == pl.col("sensor").shift())
        .then(time.diff().dt.total_microseconds() / 1e6)
        .over("variable")
    )
    return ordered.group_by("variable", maintain_order=True).agg(
        unit=pl.first("variable")
        .cast(pl.String)
        .replace_strict(readings.units, default=None, return_dtype=pl.String),
        sensors=pl.col("sensor").n_unique(),
        readings=pl.len(),
        missing=value.null_count(),
        repeated=(gap == 0).sum(),
        every_seconds=gap.filter(gap > 0).median(),
        min=value.min(),
        median=value.median(),
        max=value.max(),
    )


def describe(readings: Readings) -> dict[str, Any]:
    """Summarise the tables, each column's role, the sensors, the variables and the first values.

    A variable's ``repeated`` counts the values whose sensor already has one at that time.
    """
    frame, places = readings.frame, readings.positions
    sensors = sensor_ids(frame)
    return {
        "tables": [_table(part) for part in readings.parts],
        "start": _plain(frame["time"].min()),
        "end": _plain(frame["time"].max()),
        "sensors": sensors,
        "positioned": 0 if places is None else len(set(places["sensor"]) & set(sensors)),
        "variables": _records(_variables(readings)),
        "first": _records(frame.head(_FIRST_ROWS)),
        "notes": readings.notes,
    }

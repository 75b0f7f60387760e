"""Where the sensors are: from a table of positions, or from the readings' own columns."""

from collections import Counter
from collections.abc import Collection

import numpy as np
import polars as pl

from motewatch.core.errors import InputError
from motewatch.readings import names
from motewatch.readings.ids import id_text, is_text
from motewatch.readings.notes import counted, listed, quoted
from motewatch.readings.numbers import is_missing, number_styles, read_numbers, sample_of
from motewatch.readings.options import ReadOptions
from motewatch.readings.sheet import Sheet

_EARTH_RADIUS_METRES = 6_371_008.8
_METRES = {"km": 1000.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
_AXES = {"x": names.EAST, "y": names.NORTH, "lat": names.LATITUDE, "lon": names.LONGITUDE}
_ANGLE = (
    r"^([NSEW]?)\s*([-+]?)(\d+(?:\.\d*)?(?:E[-+]?\d+)?)\s*°?\s*"
    r"""(?:(\d+(?:\.\d+)?)\s*'\s*(?:(\d+(?:\.\d+)?)\s*(?:"|'')\s*)?)?([NSEW]?)$"""
)


def degrees(column: pl.Series) -> pl.Series:
    """Read angles such as -8.55, "8,55 W" and 8°33'00"W; null where unreadable."""
    if not is_text(column):
        return column.cast(pl.Float64, strict=False).fill_nan(None)
    text = pl.first().cast(pl.String).str.replace_all("º", "°").str.normalize("NFKC")
    text = text.str.strip_chars().str.to_uppercase().str.replace_all("\u2032", "'")
    text = text.str.replace_all(",", ".").str.replace("−", "-")
    text = text.str.replace(r"^\((.+)\)$", "-${1}").str.replace(r"^([^-]+)-$", "-${1}")
    parts = column.to_frame().select(text.str.extract_groups(_ANGLE).struct.unnest())
    whole, minutes, seconds = (pl.col(n).cast(pl.Float64, strict=False) for n in "345")
    size = whole + minutes.fill_null(0) / 60 + seconds.fill_null(0) / 3600
    negative = pl.concat_str("1", "2", "6").str.contains("[-SW]")
    return parts.select(pl.when(negative).then(-size).otherwise(size)).to_series()


def project(places: pl.DataFrame) -> pl.DataFrame:
    """Add x and y, in metres east and north of the centre (azimuthal equidistant)."""
    lat, lon = (np.radians(places[name].to_numpy()) for name in ("lat", "lon"))
    points = np.stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    centre = points.sum(axis=1)
    lat0, lon0 = np.arctan2(centre[2], np.hypot(*centre[:2])), np.arctan2(centre[1], centre[0])
    east = np.cos(lat) * np.sin(lon - lon0)
    north = np.cos(lat0) * np.sin(lat) - np.sin(lat0) * np.cos(lat) * np.cos(lon - lon0)
    up = np.sin(lat0) * np.sin(lat) + np.cos(lat0) * np.cos(lat) * np.cos(lon - lon0)
    scale = _EARTH_RADIUS_METRES / np.sinc(np.arctan2(np.hypot(east, north), up) / np.pi)
    metres = places.with_columns(x=pl.Series(scale * east), y=pl.Series(scale * north))
    return metres.select("sensor", "x", "y", "lat", "lon")


def _on_earth() -> pl.Expr:
    return pl.col("lat").is_between(-90, 90) & pl.col("lon").is_between(-180, 360)


def _columns(sheet: Sheet, options: ReadOptions, notes: list[str]) -> dict[str, str]:
    frame = sheet.frame
    if not sheet.named and frame.width in (3, 4):
        axes = [degrees(frame[name]).drop_nulls().to_numpy() for name in frame.columns[1:3]]
        if all(len(each) > 1 and np.abs(each).max() <= 180 and np.ptp(each) < 1 for each in axes):
            raise InputError(
                "it has no header, so its numbers could be metres or degrees; add the line"
                " sensor,x,y or sensor,lat,lon above them"
            )
        notes.append("with no header, the columns were read as sensor, x and y in metres")
        return dict(zip(("sensor", "x", "y"), frame.columns, strict=False))
    keyed = {names.heading(name).key: name for name in reversed(frame.columns)}
    keyed |= {key: name for key in _AXES for name in frame.columns if _is_axis(name, key)}
    found = {axis: keyed[k] for axis, keys in _AXES.items() for k in reversed(keys) if k in keyed}
    for pair in (("x", "y"), ("lat", "lon")):
        if not all(axis in found for axis in pair):
            found = {axis: name for axis, name in found.items() if axis not in pair}
    others = [name for name in frame.columns if name not in found.values()]
    if not found or not others:
        raise InputError(
            "positions need the columns sensor, x, y (metres) or sensor, lat, lon;"
            f" it has {listed(frame.columns)}"
        )
    keys = [names.key_of(options.sensor or ""), *names.SENSOR]
    return {"sensor": next((keyed[k] for k in keys if keyed.get(k) in others), others[0])} | found


def _is_axis(name: str, axis: str) -> bool:
    """Tell whether a name is like ``x_m`` or ``lat_deg``."""
    words = names.words_of(name)
    return len(words) == 2 and words[0] in _AXES[axis] and words[1] in ("m", "deg", "dd", *_METRES)


def metres(sheet: Sheet, columns: list[str], options: ReadOptions) -> list[pl.Series]:
    """Read columns of x and y, converting any other unit of length."""
    texts = [sheet.frame[name].cast(pl.String) for name in columns]
    samples = {text.name: sample_of(text) for text in texts}
    styles = number_styles(samples, sheet.separator, options)
    lengths = []
    for text in texts:
        name, style = text.name, styles[text.name]
        under = names.tidy_unit(sheet.units_row.get(name, ""))
        unit = under or names.heading(name).unit or style.unit or names.words_of(name)[-1]
        lengths.append(read_numbers(text, style)[0] * _METRES.get(unit, 1.0))
    return lengths


def _refuse_unread(sheet: Sheet, name: str, numbers: pl.Series) -> None:
    for row in (~numbers.is_finite().fill_null(False) & sheet.frame[name].is_not_null()).arg_true():
        if not is_missing(cell := str(sheet.frame[name][row]).strip()):
            raise InputError(
                f"{sheet.place(row)}, column {quoted(name)}: {quoted(cell)} is not a coordinate"
            )


def read_places(sheet: Sheet, options: ReadOptions) -> tuple[pl.DataFrame, list[str]]:
    """Return a table's positions, and notes on it."""
    frame, notes = sheet.frame, list(sheet.notes)
    if sheet.source and not len(frame):
        raise InputError("it has no positions")
    columns = _columns(sheet, options, notes)
    sensor = columns.pop("sensor")
    angles = [axis for axis in columns if axis in ("lat", "lon")]
    axes = {axis: degrees(frame[columns[axis]]) for axis in angles}
    if "x" in columns:
        x, y = metres(sheet, [columns["x"], columns["y"]], options)
        axes = {"x": x, "y": y} | axes
    for axis, numbers in axes.items():
        _refuse_unread(sheet, columns[axis], numbers)
    ids = frame.select(id_text(pl.col(sensor), frame[sensor].dtype, trim=sheet.written)).to_series()
    places = pl.DataFrame({"sensor": ids, **axes})
    if "lat" in axes and len(rows := places.select(~_on_earth()).to_series().arg_true()):
        raise InputError(
            f"{sheet.place(rows[0])}: latitude {axes['lat'][rows[0]]}, longitude"
            f" {axes['lon'][rows[0]]} is not on Earth; are they swapped, or x and y in metres?"
        )
    complete = places.drop_nulls(places.columns[:3])
    if sheet.source and not len(complete):
        raise InputError("none of its rows has both a sensor and coordinates")
    if lost := len(places) - len(complete):
        notes.append(f"left out {counted(lost, 'position')} without a sensor or a coordinate")
    complete = complete.unique(maintain_order=True)
    if len(twice := complete.filter(pl.col("sensor").is_duplicated())):
        raise InputError(f"sensor {quoted(twice['sensor'][0])} has two different positions")
    return (complete if "x" in axes else project(complete)), notes


def usual_places(places: pl.DataFrame) -> pl.DataFrame | None:
    """Reduce positions given with the readings to each sensor's median, if any is usable."""
    if "lat" in places.columns:
        no_fix = (pl.col("lat") == 0) & (pl.col("lon") == 0)
        places = places.filter(_on_earth() & ~no_fix)
    else:
        places = places.filter(pl.col("x").is_finite() & pl.col("y").is_finite())
    places = places.drop_nulls().group_by("sensor").median().sort("sensor")
    return places if len(places) else None


def _loosely(sensor: str) -> str:
    return sensor.casefold().strip().lstrip("0")


def match_ids(places: pl.DataFrame, sensors: Collection[str]) -> pl.DataFrame:
    """Respell ids as the readings do, where only letter case or leading zeros differ."""
    listed_ids = places["sensor"].to_list()
    if not (unplaced := set(sensors) - set(listed_ids)):
        return places
    spare = set(listed_ids) - set(sensors)
    counts = Counter(map(_loosely, [*unplaced, *spare]))
    spelling = {_loosely(sensor): sensor for sensor in unplaced if counts[_loosely(sensor)] == 2}
    ids = [spelling.get(_loosely(each), each) if each in spare else each for each in listed_ids]
    return places.with_columns(sensor=pl.Series(ids, dtype=pl.String))

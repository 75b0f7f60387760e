"""Give each column of a table its role: time, sensor, variable, value, position or none."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace

import polars as pl

from motewatch.core.errors import InputError
from motewatch.readings import ids, names
from motewatch.readings.channels import Channel, as_variables, choose_channels
from motewatch.readings.notes import listed, quoted
from motewatch.readings.numbers import (
    NumberStyle,
    has_fraction,
    is_number,
    number_styles,
    read_numbers,
    sample_of,
    without_missing,
)
from motewatch.readings.options import ReadOptions
from motewatch.readings.sheet import NoReadingsError, Sheet
from motewatch.readings.time_columns import TimeColumns, find_time
from motewatch.readings.time_forms import is_time
from motewatch.readings.times import spread

EMPTY = "columns without values"
_COORDINATES = frozenset([*names.LATITUDE, *names.LONGITUDE, *names.ELEVATION])
_REMARKS = ("comment", "note", "remark", "event", "error", "message", "description", "unnamed")
_CALENDAR = frozenset(keys[0] for keys in names.TIME_PARTS.values())


@dataclass(slots=True)
class Layout:
    """The roles of a sheet's columns.

    ``sensor`` has no column for a wide table or one station's, and two where neither suffices.
    ``left_out`` lists the remaining columns by reason. ``told`` is set if the options chose
    between long and wide.
    """

    time: TimeColumns
    sensor: tuple[str, ...] = ()
    variable: str | None = None
    unit: str | None = None
    position: tuple[str, ...] = ()
    channels: list[Channel] = field(default_factory=list)
    styles: dict[str, NumberStyle] = field(default_factory=dict)
    left_out: dict[str, list[str]] = field(default_factory=dict)
    told: bool = False

    @property
    def wide(self) -> bool:
        """Whether the columns are sensors."""
        return any(channel.sensor is not None for channel in self.channels)

    @property
    def of_entities(self) -> bool:
        """Whether it is a Home Assistant history, with a row for each change of an entity."""
        columns = [*self.sensor, *(channel.column for channel in self.channels)]
        return [names.heading(name).key for name in columns[:2]] == ["entityid", "state"]

    def sensor_text(self, sheet: Sheet) -> pl.Expr:
        """Return the sensor's id from its columns."""
        types = sheet.frame.schema
        texts = (ids.id_text(pl.col(n), types[n], trim=sheet.written) for n in self.sensor)
        return pl.concat_str(texts, separator="/", ignore_nulls=True).replace("", None)

    def notes(self) -> list[str]:
        """Say what was assumed and what was left out."""
        time = self.time.times.assumed
        notes = [f"{time} (column {listed(self.time.columns)})"] if time else []
        unsure = [name for name in self.sensor if names.heading(name).key not in names.SENSOR]
        if unsure or len(self.sensor) > 1:
            notes.append(f"sensors are told apart by {listed(self.sensor)}; see --sensor-column")
        if not self.sensor and not self.variable and len(self.channels) > 1 and not self.told:
            notes.append(
                "each column was read as a sensor; --layout long would make it a variable"
                if self.wide
                else "the columns were read as one sensor's variables; --layout wide would make"
                " each a sensor"
            )
        if commas := [name for name, style in self.styles.items() if style.decimal == ","]:
            notes.append(f"the comma is the decimal mark in {listed(commas)}")
        for reason, columns in self.left_out.items():
            notes.append(f"left out {reason}: {listed(names.heading(n).name for n in columns)}")
        return notes

    def numbers(self, column: pl.Series) -> tuple[pl.Series, pl.Series | None]:
        """Return a value column as Float64, and the rows of any cells that are not numbers."""
        style = self.styles[column.name]
        if ids.is_text(column):
            return read_numbers(column.cast(pl.String), style)
        values = column if column.dtype == pl.Float64 else column.cast(pl.Float64, strict=False)
        if style.missing or values.is_nan().any():
            values = (
                values.to_frame().select(without_missing(pl.first(), style.missing)).to_series()
            )
        return values, None


def _is_whole(column: pl.Series, cells: list[str]) -> bool:
    if not column.dtype.is_numeric():
        return not any(map(has_fraction, cells))
    return not (spread(column).cast(pl.Float64).fill_nan(None) % 1 > 0).any()


def _why_not_values(column: pl.Series, cells: list[str], *, generic: bool) -> str | None:
    """Say why a column is not a measurement, or return None if it is one."""
    name, key = column.name, names.heading(column.name).key
    if ids.is_text(column):
        count = sum(map(is_number, cells))
        expected = key in names.VALUE or names.quantity(name)
        if not cells:
            return EMPTY
        if 2 * count < len(cells) and not (count and expected):
            return "other times" if is_time(cells[0]) else "text"
    elif column.dtype == pl.Null:
        return EMPTY
    elif not column.dtype.is_numeric():
        return "other times" if column.dtype.is_temporal() else "columns that are not numbers"
    if key in names.VALUE and (key != "result" or generic):
        return None
    if key in _COORDINATES:
        return "coordinates"
    unnamed = key.startswith("unnamed") and not _is_whole(column, cells)
    if key in names.COUNTER or (names.is_identifier(name) and not unnamed) or key == "result":
        return "counters and ids"
    if key.startswith("label") or (names.is_label(name) and _is_whole(column, cells)):
        return "labels and flags"
    timed = key in _CALENDAR or (names.time_rank(name) is not None and len(key) > 2)
    # "No" is a row number if it counts, and otherwise nitric oxide.
    counts = key in names.SENSOR or (key == "no" and spread(column).is_unique().all())
    if (timed or counts) and _is_whole(column, cells):
        return "other times" if timed else "counters and ids"
    return None


def _could_hold_values(name: str) -> bool:
    """Tell by its name alone whether an empty column is one of measurements."""
    if names.heading(name).key.startswith(_REMARKS):
        return False
    return _why_not_values(pl.Series(name, [0]), [], generic=True) is None


def _position_columns(frame: pl.DataFrame, free: list[str], sensor: tuple[str, ...]) -> list[str]:
    keyed = {names.heading(name).key: name for name in reversed(free)}

    def pair(*vocabularies: dict[str, int]) -> list[str]:
        found = [next((keyed[key] for key in words if key in keyed), "") for words in vocabularies]
        return found if all(found) else []

    if found := pair(names.LATITUDE, names.LONGITUDE):
        return found
    found = pair(names.EAST, names.NORTH)
    if not found or len(free) == 2 or (len(free) == 3 and "z" in keyed):
        return []
    # An accelerometer has x and y too, but a sensor has one position.
    places = frame.select(*sensor, *found).drop_nulls().unique()
    return found if len(places) <= (places.select(sensor).n_unique() if sensor else 1) else []


def _find_ids(sheet: Sheet, layout: Layout, free: list[str], options: ReadOptions) -> None:
    frame, times = sheet.frame, layout.time.times.values
    sensor = options.sensor and sheet.column(options.sensor, "--sensor-column")
    variable = options.variable and sheet.column(options.variable, "--variable-column")
    if options.layout == "wide":
        if sensor:
            raise InputError("--layout wide makes each column a sensor, so drop --sensor-column")
        return
    asked = _asked(sheet, options)

    def open_columns(*taken: str | None) -> list[str]:
        return [name for name in free if name not in taken and name not in asked]

    # One column must remain to hold the values.
    if not sensor and len(free) > 1:
        sensor = ids.find_sensor(frame, open_columns(variable), times)
    if not variable and len(free) > 1:
        variable = ids.find_variable(frame, free, sensor)
        if variable == sensor and options.sensor:
            variable = None
        elif variable and variable == sensor:
            sensor = ids.find_sensor(frame, open_columns(variable), times)
    layout.sensor, layout.variable = (sensor,) if sensor else (), variable or None
    keys = [name for name in (sensor, variable) if name]
    if keys or any(names.heading(name).key in names.VALUE for name in free):
        # Otherwise a "unit" may be a device.
        free = [name for name in free if names.heading(name).key not in names.UNIT]
    if not options.sensor and len(free) > len(keys) + 1:
        more = ids.further_id(frame, open_columns(*keys), times, keys, sensor or None)
        layout.sensor = (more, *layout.sensor) if more else layout.sensor


def _asked(sheet: Sheet, options: ReadOptions) -> list[str]:
    return list(dict.fromkeys(sheet.column(name, "--value-column") for name in options.values))


def _value_columns(
    sheet: Sheet, layout: Layout, free: list[str], options: ReadOptions
) -> dict[str, list[str]]:
    """Sort the free columns into values, returned with samples of their text, and the left out."""
    frame = sheet.frame
    chosen = _asked(sheet, options)
    if taken := [name for name in chosen if name not in free]:
        raise InputError(f"--value-column: {quoted(taken[0])} already holds times or ids")
    generic = [name for name in free if names.heading(name).key in names.VALUE]
    generic.sort(key=lambda name: names.VALUE[names.heading(name).key])
    values, doubtful = {}, {}
    for name in chosen or free:
        column = frame[name]
        cells = sample_of(column.cast(pl.String)) if ids.is_text(column) else []
        reason = _why_not_values(column, cells, generic=generic[:1] == [name])
        if reason == EMPTY and options.keep_empty and _could_hold_values(name):
            reason = None
        if chosen:
            numeric = column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null)
            if not (numeric or reason == EMPTY or any(map(is_number, cells))):
                raise InputError(f"--value-column: {quoted(name)} holds no numbers")
        elif reason is None and layout.variable and generic and name != generic[0]:
            reason = f"columns beside {quoted(generic[0])}"
        if reason is None or chosen:
            values[name] = cells
        else:
            layout.left_out.setdefault(reason, []).append(name)
            if column.dtype.is_numeric() or any(map(is_number, cells[:1])):
                doubtful[name] = cells
    if len(free) == 1 and doubtful and not free[0].lower().startswith("label"):
        layout.left_out.clear()  # Whatever its name, the only column is what was measured.
        return doubtful
    if chosen and (others := [name for name in free if name not in chosen]):
        layout.left_out["columns not asked for"] = others
    return values


def _needs_names(sheet: Sheet, layout: Layout) -> bool:
    """Tell whether a file without a header has columns that could be either ids or values."""
    return not sheet.named and len(layout.channels) > 1


def find_layout(sheet: Sheet, options: ReadOptions, known: Collection[str] = ()) -> Layout:
    """Work out what each column is. ``known`` are the sensors that have positions."""
    frame = sheet.frame
    layout = Layout(find_time(sheet, options), told=bool(options.layout))
    free = [name for name in frame.columns if name not in layout.time.columns]
    _find_ids(sheet, layout, free, options)
    free = [name for name in free if name not in (*layout.sensor, layout.variable)]
    units = (n for n in free if names.heading(n).key in names.UNIT and ids.is_text(frame[n]))
    layout.unit = next(units, None)
    layout.position = tuple(_position_columns(frame, free, layout.sensor))
    if set(layout.position) & set(_asked(sheet, options)):
        layout.position = ()
    free = [name for name in free if name not in (layout.unit, *layout.position)]
    samples = _value_columns(sheet, layout, free, options)
    layout.styles = number_styles(samples, sheet.separator, options)
    for name in samples.keys() & sheet.missing.keys():
        missing = (*options.missing, sheet.missing[name])
        layout.styles[name] = replace(layout.styles[name], missing=missing)
    layout.channels = as_variables({name: _unit(sheet, layout, name) for name in samples})
    if not samples and EMPTY not in layout.left_out and len(frame):
        raise NoReadingsError(
            f"none of its columns ({listed(frame.columns)}) holds measurements;"
            " name one with --value-column"
        )
    if _needs_names(sheet, layout) and not (options.values or options.layout or options.sensor):
        raise InputError(
            f"it has no header, so its {frame.width} columns cannot be told apart; name them with"
            " --columns, as in --columns time,sensor,temperature"
        )
    if samples and not layout.sensor and not layout.variable:
        layout.channels = choose_channels(
            layout.channels, options.layout, known, lambda name: layout.numbers(frame[name])[0]
        )
    if len(layout.channels) > 1 and not layout.variable and layout.unit:
        layout.left_out.setdefault("text", []).append(layout.unit)
        layout.unit = None
    return layout


def _unit(sheet: Sheet, layout: Layout, name: str) -> str | None:
    under = names.tidy_unit(sheet.units_row.get(name, ""))
    return under or names.heading(name).unit or layout.styles[name].unit

"""Cut a sheet into pieces of one variable each, counting whatever cannot be used."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from motewatch.core.arrays import Bools, Ints
from motewatch.core.errors import InputError
from motewatch.readings import names, zones
from motewatch.readings.channels import Channel
from motewatch.readings.ids import Coded, encode
from motewatch.readings.layout import EMPTY, Layout, find_layout
from motewatch.readings.notes import counted, listed, quoted
from motewatch.readings.options import ReadOptions
from motewatch.readings.sheet import EmptyError, Sheet

_MAX_UNREAD_SHARE = 0.2
_ALWAYS_TOLERATED_ROWS = 3
_EXAMINED_ROWS = 10_000


@dataclass(slots=True)
class Piece:
    """The values of one variable from one column.

    ``rows`` are their rows in the sheet, None for all of them. ``codes`` index ``sensors``, and
    are None if there is one sensor; ``sensors`` is empty until the file has named it.
    """

    column: str
    variable: str
    unit: str | None
    rows: Ints | None
    values: pl.Series
    sensors: list[str]
    codes: Ints | None


@dataclass(slots=True)
class Part:
    """A sheet, as it was understood."""

    sheet: Sheet
    layout: Layout
    times: pl.Series
    sensors: Coded | None
    pieces: list[Piece] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _sensors(sheet: Sheet, layout: Layout) -> Coded | None:
    if len(layout.sensor) < 2:
        return encode(sheet.frame[layout.sensor[0]], trim=sheet.written) if layout.sensor else None
    return encode(sheet.frame.select(layout.sensor_text(sheet)).to_series(), trim=False)


def _first(sheet: Sheet, rows: int, row: int, cell: object) -> str:
    shown = "" if cell is None else f": {quoted(cell)}"
    return f"({'first at ' if rows > 1 else ''}{sheet.place(row)}{shown})"


def _timed_rows(part: Part) -> Bools | None:
    """Mark the rows that have a time, or return None if all do."""
    sheet, times = part.sheet, part.times
    if not (count := times.null_count()):
        return None
    row = times.is_null().arg_max() or 0
    cell = sheet.frame.slice(row, 1).select(part.layout.time.cells).item()
    where = _first(sheet, count, row, cell)
    if count == len(times) or count > max(_ALWAYS_TOLERATED_ROWS, _MAX_UNREAD_SHARE * len(times)):
        raise InputError(
            f"{count:,} of {counted(len(times), 'row')} have no readable time {where};"
            " see --time-column, --date-order and --time-format"
        )
    part.notes.append(f"left out {counted(count, 'row')} without a readable time {where}")
    return times.is_not_null().to_numpy()


def _identified(part: Part, usable: Bools | None, coded: Coded | None, what: str) -> Bools | None:
    if coded is None or coded.complete:
        return usable
    known = coded.codes < len(coded.names)
    if len(lost := np.flatnonzero(~known if usable is None else usable & ~known)):
        where = _first(part.sheet, len(lost), int(lost[0]), None)
        part.notes.append(f"left out {counted(len(lost), 'row')} without a {what} {where}")
    return known if usable is None else usable & known


def _place_in_time(part: Part, variables: Coded | None, options: ReadOptions) -> None:
    times, sheet = part.times, part.sheet
    if zones.zone_of(times):
        if options.timezone:
            part.times = times.dt.convert_time_zone(options.timezone)
        return
    offset = part.layout.time.offset_minutes
    if options.timezone and offset != 0:
        series = np.zeros(len(times), np.int64)
        for coded in filter(None, (part.sensors, variables)):
            series = series * (len(coded.names) + 1) + coded.codes
        part.times = zones.localise(times, options.timezone, series)
        if part.times.null_count() > times.null_count():
            row = (part.times.is_null() & times.is_not_null()).arg_max() or 0
            raise InputError(
                f"{sheet.place(row)}: clocks in {options.timezone} skip {times[row]}, so this one"
                " does not follow daylight saving; give a fixed zone such as Etc/GMT-1 (UTC+1)"
            )
        return
    if sheet.source and (repeat := zones.repeated_hour(times)) is not None:
        part.notes.append(
            f"the clock goes back an hour at {sheet.place(repeat)}, as for daylight saving; both"
            " hours were kept as written, and --timezone would put them in order"
        )
    if offset is not None:
        part.times = times.to_frame().select(zones.at_offset(pl.first(), offset)).to_series()
        if options.timezone:
            part.times = part.times.dt.convert_time_zone(options.timezone)


def _variables(part: Part) -> Coded | None:
    """Code each row's variable, if the rows are not all of the same."""
    sheet, layout, sensors = part.sheet, part.layout, part.sensors
    if layout.variable:
        return encode(sheet.frame[layout.variable], trim=sheet.written)
    if sensors and layout.of_entities:
        # Entities measure all sorts of things, and say which only in their ids.
        said = [("state", *names.quantity_words(name))[-1] for name in sensors.names]
        known, places = np.unique([*said, "state"], return_inverse=True)
        return Coded(known.tolist(), places.astype(np.min_scalar_type(len(known)))[sensors.codes])
    return None


def _groups(
    usable: Bools | None, variables: Coded | None, units: Coded | None
) -> Iterator[tuple[str | None, str | None, Ints | None]]:
    """Yield the variable, unit and rows of each kind of value, in order of first appearance."""
    rows = None if usable is None else np.flatnonzero(usable)
    kinds = [coded for coded in (variables, units) if coded]
    labels = [[*coded.names, None] if coded else [None] for coded in (variables, units)]
    if all(len(coded.names) == 1 and coded.complete for coded in kinds):
        yield labels[0][0], labels[1][0], rows
        return
    keys = kinds[0].codes
    if variables and units:
        size = len(labels[0]) * len(labels[1])
        keys = variables.codes.astype(np.min_scalar_type(size)) * len(labels[1]) + units.codes
    keys = keys if rows is None else keys[rows]
    order = np.argsort(keys, kind="stable").astype(np.uint32)
    ordered = keys[order]
    runs = np.split(order, np.flatnonzero(ordered[1:] != ordered[:-1]) + 1)
    for run in sorted((run for run in runs if len(run)), key=lambda run: int(run[0])):
        variable, unit = divmod(int(keys[run[0]]), len(labels[1]))
        yield labels[0][variable], labels[1][unit], run if rows is None else rows[run]


def _narrow(piece: Piece, kept: Bools) -> None:
    piece.rows = np.flatnonzero(kept) if piece.rows is None else piece.rows[kept]
    piece.values = piece.values.filter(pl.Series(kept))
    piece.codes = None if piece.codes is None else piece.codes[kept]


def _piece(part: Part, channel: Channel, values: pl.Series, rows: Ints | None) -> Piece:
    coded = part.sensors
    sensors = coded.names if coded else [] if channel.sensor is None else [channel.sensor]
    codes = coded.codes if coded else None
    piece = Piece(channel.column, channel.variable, channel.unit, rows, values, sensors, codes)
    if rows is not None:
        piece.values, piece.codes = values.gather(rows), None if codes is None else codes[rows]
    if part.sheet.sparse and piece.values.has_nulls():
        given = part.sheet.frame[channel.column].is_not_null().to_numpy()
        _narrow(piece, given if rows is None else given[rows])
    return piece


def _drop_empty_series(piece: Piece) -> list[str]:
    """Leave out the rows of the sensors that have no value in a piece, and name those."""
    codes, given = piece.codes, len(piece.values)
    if piece.values.null_count() == len(piece.values):
        piece.values = piece.values.clear()
    elif piece.codes is not None and piece.values.has_nulls():
        reporting = np.zeros(len(piece.sensors), bool)
        reporting[piece.codes[piece.values.is_not_null().to_numpy()]] = True
        if not reporting.all() and not (kept := reporting[piece.codes]).all():
            _narrow(piece, kept)
    if codes is None or len(piece.values) == given:
        return []
    silent = np.bincount(codes, minlength=len(piece.sensors)) > 0
    if len(piece.values):
        silent[piece.codes] = False
    return [piece.sensors[code] for code in np.flatnonzero(silent)]


def _without_events(part: Part, usable: Bools | None, values: list[pl.Series]) -> Bools | None:
    """Leave out the rows in which a HOBO logger notes an event, such as a button press."""
    texts = part.layout.left_out.get("text", [])
    if not texts or not part.sheet.written or not all(each.has_nulls() for each in values):
        return usable
    logged = pl.any_horizontal(pl.col(name).cast(pl.String).eq_missing("Logged") for name in texts)
    events = part.sheet.frame.select(logged).to_series()
    for each in values:
        events = events & each.is_null()
    if count := int(events.sum()):
        part.notes.append(f"left out {counted(count, 'row')} with an event and no value")
        return ~events.to_numpy() if usable is None else usable & ~events.to_numpy()
    return usable


def _read_values(part: Part, usable: Bools | None) -> list[pl.Series]:
    frame, columns = part.sheet.frame, []
    count, first = 0, (len(frame), "")
    for channel in part.layout.channels:
        values, strays = part.layout.numbers(frame[channel.column])
        columns.append(values)
        if strays is not None and len(strays):
            rows = strays.to_numpy()
            rows = rows if usable is None else rows[usable[rows]]
            count += len(rows)
            first = min(first, (int(rows[0]), channel.column)) if len(rows) else first
    if count:
        row, column = first
        part.notes.append(
            f"read {counted(count, 'cell')} of stray text as missing"
            f" ({'first at ' if count > 1 else ''}{part.sheet.place(row)},"
            f" column {quoted(column)}: {quoted(frame[column][row])})"
        )
    return columns


def _note_shared_times(part: Part, columns: list[pl.Series]) -> None:
    if part.sensors or part.layout.variable or not columns or not part.sheet.source:
        return
    rows = pl.DataFrame({"time": part.times, "value": columns[0]}).head(_EXAMINED_ROWS).drop_nulls()
    if rows.n_unique() > 1.5 * rows["time"].n_unique():
        part.notes.append(
            "most times have several different values; if they are those of several sensors,"
            " a column must say which (see --sensor-column)"
        )


def tidy(sheet: Sheet, options: ReadOptions, known: Collection[str] = ()) -> Part:
    """Interpret a sheet. ``known`` are the sensors that have positions."""
    if sheet.source and not len(sheet.frame):
        cause = f"; {sheet.notes[-1]}" if sheet.notes else ""
        raise EmptyError(f"it has no rows of data{cause}")
    layout = find_layout(sheet, options, known)
    part = Part(sheet, layout, layout.time.times.values, _sensors(sheet, layout))
    variables = _variables(part)
    units = encode(sheet.frame[layout.unit], trim=True) if layout.unit else None
    usable = _identified(part, _timed_rows(part), part.sensors, "sensor")
    usable = _identified(part, usable, variables, "variable")
    _place_in_time(part, variables, options)
    columns = _read_values(part, usable)
    groups = list(_groups(_without_events(part, usable, columns), variables, units))
    silent: list[str] = []
    for channel, values in zip(layout.channels, columns, strict=True):
        before = len(part.pieces)
        for variable, unit, rows in groups:
            piece = _piece(part, channel, values, rows)
            if variable is not None:
                several = len(layout.channels) > 1
                piece.variable = f"{variable} {channel.variable}" if several else variable
            if not options.keep_empty:
                silent += [f"{sensor} {piece.variable}" for sensor in _drop_empty_series(piece)]
            if len(piece.values):
                piece.unit = names.tidy_unit(unit or "") or piece.unit
                part.pieces.append(piece)
        if len(part.pieces) == before and len(values):
            layout.left_out.setdefault(EMPTY, []).append(channel.column)
    if sheet.source and not part.pieces:
        raise EmptyError(f"it has no values in {listed(layout.left_out.get(EMPTY, []))}")
    if silent:
        part.notes.append(f"left out series without values: {listed(silent)}")
    _note_shared_times(part, columns)
    part.notes = sheet.notes + layout.notes() + part.notes
    return part

"""Read sensor readings, in whatever form they come, into one tidy table."""

from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from motewatch.core.errors import InputError
from motewatch.readings import names, positions, zones
from motewatch.readings.load import as_frame, naming, paths_of, sheets_of, sources_of, unpacked
from motewatch.readings.notes import counted, listed, merge, sentence
from motewatch.readings.options import ReadOptions
from motewatch.readings.parts import name_from_files, read_parts
from motewatch.readings.sheet import Sheet
from motewatch.readings.stack import name_variables, sensor_ids, stack
from motewatch.readings.table import Table, drop_totals
from motewatch.readings.tidy import Part, tidy

_DEFAULTS = ReadOptions()
_PLACED_ROWS = 200_000


@dataclass(frozen=True, slots=True)
class Readings:
    """Sensor readings in tidy form.

    Attributes
    ----------
    frame
        ``time``, ``sensor`` and ``variable`` (Enum, sensors sorted) and ``value`` (Float64, null if
        missing). One row for each value given, duplicates included; each variable's rows are
        together, and otherwise in the order given. A sensor has no rows of a variable that it never
        reports.
    positions
        ``sensor``, ``x`` and ``y`` in metres, and ``lat`` and ``lon`` if given.
    units
        By variable, where known.
    notes
        Sentences on what was assumed, left out or counted.
    paths
        The files that were read, positions included.
    on_change
        Whether rows are written only when a value changes, so that silence is no dropout.
    parts
        The tables as they came, and how each was understood.
    """

    frame: pl.DataFrame
    positions: pl.DataFrame | None = None
    units: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    paths: tuple[Path, ...] = ()
    on_change: bool = False
    parts: tuple[Part, ...] = field(default=(), repr=False, compare=False)


def read_positions(sensors: Any, options: ReadOptions | None = None) -> Table:
    """Read a file or frame of sensor and x, y (metres) or lat, lon, as ``Readings.positions``."""
    given = options or _DEFAULTS
    # The other options describe the readings, which are another file.
    options = ReadOptions(sensor=given.sensor, decimal=given.decimal)
    frame = as_frame(sensors)
    sources = [] if frame is not None else sources_of(sensors)
    if len(sources) > 1:
        raise InputError(f"positions must be one file, not {len(sources)}")
    sheet = Sheet(frame) if frame is not None else sheets_of(unpacked(sources[0])[0], options)[0]
    label = sheet.label if sheet.source and sheet.source.name else "positions"
    with naming(label):
        drop_totals(sheet)
        places, notes = positions.read_places(sheet, options)
    return Table(places, [f"{label}: {note}." for note in notes], paths_of(sources))


def _places_in_columns(part: Part, options: ReadOptions) -> pl.DataFrame:
    sheet, columns = part.sheet, list(part.layout.position)
    step = len(sheet.frame) // _PLACED_ROWS + 1
    frame = sheet.frame.select(columns)
    if part.sensors:
        ids = pl.Series([*part.sensors.names, None], dtype=pl.String)
        frame = frame.with_columns(ids.gather(part.sensors.codes).alias("\0sensor"))
    else:
        frame = frame.with_columns(pl.lit(part.pieces[0].sensors[0]).alias("\0sensor"))
    if step > 1:
        frame = frame.filter(pl.int_range(pl.len()).over("\0sensor") % step == 0)
    if names.heading(columns[0]).key in names.LATITUDE:
        lat, lon = (positions.degrees(frame[name]) for name in columns)
        return pl.DataFrame({"sensor": frame["\0sensor"], "lat": lat, "lon": lon})
    sample = Sheet(frame, separator=sheet.separator, units_row=sheet.units_row)
    x, y = positions.metres(sample, columns, options)
    return pl.DataFrame({"sensor": frame["\0sensor"], "x": x, "y": y})


def _places_in_rows(part: Part) -> pl.DataFrame | None:
    """Take the variables latitude and longitude out of a part, as positions."""
    axes = {}
    for axis, words in (("lat", names.LATITUDE), ("lon", names.LONGITUDE)):
        if found := [piece for piece in part.pieces if names.key_of(piece.variable) in words]:
            axes[axis] = found[0]
    if len(axes) < 2 or len(part.pieces) == 2:
        return None
    part.pieces = [piece for piece in part.pieces if all(piece is not a for a in axes.values())]
    medians = []
    for axis, piece in axes.items():
        ids = pl.Series(piece.sensors)
        ids = ids.gather([0] * len(piece.values) if piece.codes is None else piece.codes)
        medians.append(
            pl.DataFrame({"sensor": ids, axis: piece.values}).group_by("sensor").median()
        )
    return medians[0].join(medians[1], on="sensor")


def _own_places(parts: list[Part], options: ReadOptions) -> pl.DataFrame | None:
    """Return the positions that come with the readings."""
    found = []
    for part in parts:
        if part.layout.position and part.pieces and not part.layout.wide:
            with naming(part.sheet.label):
                places = positions.usual_places(_places_in_columns(part, options))
        else:
            rows = _places_in_rows(part) if part.layout.variable else None
            places = None if rows is None else positions.usual_places(rows)
        if places is not None:
            found.append(places)
        elif part.layout.position:
            part.notes.append(f"left out unusable coordinates: {listed(part.layout.position)}")
    alike = [places for places in found if places.columns == found[0].columns]
    places = positions.usual_places(pl.concat(alike)) if alike else None
    return positions.project(places) if places is not None and "lat" in places.columns else places


def _placed(table: Table, sensors: Collection[str], notes: list[str]) -> pl.DataFrame:
    places = positions.match_ids(table.frame, sensors)
    listed_ids = set(places["sensor"])
    if unplaced := [sensor for sensor in sensors if sensor not in listed_ids]:
        if table.paths and len(unplaced) == len(sensors):
            raise InputError(
                f"{table.paths[0]}: none of its sensors ({listed(places['sensor'])}) is in the"
                f" readings ({listed(sensors)})"
            )
        notes.append(f"no position for {counted(len(unplaced), 'sensor')}: {listed(unplaced)}")
    return places


def read_readings(data: Any, sensors: Any = None, options: ReadOptions | None = None) -> Readings:
    """Read sensor readings, long or wide.

    Parameters
    ----------
    data
        Paths, a folder, a pattern, a file's bytes, or a Polars or pandas frame.
    sensors
        A path or frame of positions, which take the place of any in the readings.
    options
        Overrides for what is otherwise worked out.

    Raises
    ------
    InputError
        If the data is unreadable or ambiguous. The message names the place and the remedy.

    Examples
    --------
    >>> readings = read_readings(b"time,s1,s2\\n2024-03-01 10:00,20.5,21\\n")
    >>> readings.frame.drop("time").rows()
    [('s1', 'value', 20.5), ('s2', 'value', 21.0)]
    """
    options = options or _DEFAULTS
    if options.timezone:
        zones.check_zone(options.timezone)
    table = None if sensors is None else read_positions(sensors, options)
    known = frozenset(() if table is None else table.frame["sensor"])
    paths = table.paths if table else ()
    notes: list[str] = []
    if (given := as_frame(data)) is not None:
        with naming("the data"):
            parts = [tidy(Sheet(given), options, known)]
    else:
        sources = sources_of(data)
        placed = {path.resolve() for path in paths}
        others = [each for each in sources if not each.path or each.path.resolve() not in placed]
        parts, notes = read_parts(others or sources, options, known)
        paths = paths_of(others) + paths
    notes = name_from_files(parts, known) + notes
    places = _own_places(parts, options)
    units, split = name_variables([piece for part in parts for piece in part.pieces])
    frame = stack(parts)
    if table:
        places = _placed(table, sensor_ids(frame), notes)
    said = merge((part.sheet.label, part.notes) for part in parts)
    said += [sentence(note) for note in notes + split] + (table.notes if table else [])
    on_change = all(part.layout.of_entities for part in parts)
    return Readings(frame, places, units, said, paths, on_change, tuple(parts))

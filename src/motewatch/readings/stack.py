"""Stack the pieces of every sheet into the one tidy frame."""

from collections import Counter
from typing import Any, cast

import numpy as np
import polars as pl

from motewatch.core.errors import InputError
from motewatch.readings import names
from motewatch.readings.notes import listed, quoted
from motewatch.readings.tidy import Part, Piece

_UNITS = ("ms", "us", "ns")
# Beyond this many chunks, one copy costs less than visiting them all later.
_MAX_CHUNKS = 4096


def common_time(types: list[tuple[str, Any]]) -> pl.Datetime:
    """Return the type that can hold the times of every source, which are given by name."""
    naive = [label for label, dtype in types if dtype.time_zone is None]
    if 0 < len(naive) < len(types):
        zoned = next(label for label, dtype in types if dtype.time_zone)
        raise InputError(
            f"{naive[0]}: its times have no zone, but those of {zoned} do;"
            " give its zone with --timezone"
        )
    distinct = {dtype.time_zone for _, dtype in types}
    unit = max((dtype.time_unit for _, dtype in types), key=_UNITS.index)
    return pl.Datetime(unit, distinct.pop() if len(distinct) == 1 else "UTC")


def name_variables(pieces: list[Piece]) -> tuple[dict[str, str], list[str]]:
    """Spell each variable one way and split any given in several units; return units and notes."""
    spellings: dict[str, str] = {}
    units: dict[str, Counter[str]] = {}
    for piece in pieces:
        if len(piece.variable) > 2:  # "T" and "t" may be two things; "TEMP" and "temp" are one.
            piece.variable = spellings.setdefault(piece.variable.casefold(), piece.variable)
        if piece.unit:
            units.setdefault(piece.variable, Counter())[piece.unit] += len(piece.values)
    notes = []
    for variable, counts in units.items():
        if len({_unit_key(unit) for unit in counts}) > 1:
            notes.append(f"{quoted(variable)} comes in {listed(counts)}, which were kept apart")
            for piece in pieces:
                if piece.variable == variable and piece.unit:
                    piece.variable = f"{variable} ({piece.unit})"
    found = {piece.variable: piece.unit or names.lettered_unit(piece.variable) for piece in pieces}
    found |= {piece.variable: piece.unit for piece in reversed(pieces) if piece.unit}
    return {variable: unit for variable, unit in found.items() if unit}, notes


def _unit_key(unit: str) -> str:
    plain = unit.translate(str.maketrans("µμ²³", "uu23", " ^"))
    return "%" if plain.startswith("%") else plain if len(plain) < 3 else plain.casefold()


def in_order(parts: list[Part]) -> list[tuple[Part, Piece]]:
    """Return the pieces in the order of the tidy frame's rows."""
    groups: dict[str, list[tuple[Part, Piece]]] = {}
    for part in parts:
        for piece in part.pieces:
            groups.setdefault(piece.variable, []).append((part, piece))
    return [each for group in groups.values() for each in group]


def _present(part: Part, piece: Piece) -> list[str]:
    if piece.codes is None or (piece.rows is None and part.sensors):
        return piece.sensors
    seen = np.zeros(len(piece.sensors), bool)
    seen[piece.codes] = True
    return [piece.sensors[code] for code in np.flatnonzero(seen)]


def _joined(chunks: list[pl.Series]) -> pl.Series:
    return chunks[0] if len(chunks) == 1 else pl.concat(chunks, rechunk=False)


def stack(parts: list[Part]) -> pl.DataFrame:
    """Build the frame of time, sensor, variable and value. Times and values are not copied."""
    time = common_time([(part.sheet.label, part.times.dtype) for part in parts])
    for part in parts:
        if part.times.dtype != time:
            part.times = part.times.cast(time)
    pieces = in_order(parts)
    known = sorted({sensor for part, piece in pieces for sensor in _present(part, piece)})
    places = {sensor: place for place, sensor in enumerate(known)}
    lengths: Counter[str] = Counter()
    sensors = pl.Series("sensor", known, pl.Enum(known))
    times, ids, values = [], [], []
    shared: dict[int, pl.Series] = {}
    for part, piece in pieces:
        lengths[piece.variable] += len(piece.values)
        times.append(part.times if piece.rows is None else part.times.gather(piece.rows))
        values.append(piece.values)
        if piece.codes is None:
            ids.append(sensors.new_from_index(places[piece.sensors[0]], len(piece.values)))
            continue
        if id(piece.codes) not in shared:
            codes = piece.codes
            if piece.sensors != known:
                lookup = [places.get(name, 0) for name in piece.sensors]
                codes = np.array(lookup, np.min_scalar_type(len(known)))[codes]
            shared[id(piece.codes)] = pl.Series(codes).cat.to(sensors.dtype)
        ids.append(shared[id(piece.codes)])
    variables = pl.Series("variable", list(lengths), pl.Enum(list(lengths)))
    if not pieces:
        empty = {"time": time, "sensor": sensors.dtype, "variable": variables.dtype}
        return pl.DataFrame(schema=empty | {"value": pl.Float64()})
    repeats = [
        variables.new_from_index(place, count) for place, count in enumerate(lengths.values())
    ]
    columns = {"time": times, "sensor": ids, "variable": repeats, "value": values}
    frame = pl.DataFrame({name: _joined(chunks) for name, chunks in columns.items()})
    return frame.rechunk() if len(pieces) > _MAX_CHUNKS else frame


def sensor_ids(frame: pl.DataFrame) -> list[str]:
    """Return the sensors of a tidy frame, sorted."""
    return cast(pl.Enum, frame["sensor"].dtype).categories.to_list()

"""Columns of ids: which one names the sensor or the variable, and their values as codes."""

import unicodedata
from dataclasses import dataclass

import numpy as np
import polars as pl

from motewatch.core.arrays import Ints
from motewatch.readings import names
from motewatch.readings.numbers import has_fraction, is_missing, is_number
from motewatch.readings.times import spread

_SURE_VARIABLE_NAMES = ("variable", "variablename", "parameter", "parametername", "param", "metric")
_EXAMINED_ROWS = 200_000
_SEARCHED_COLUMNS = 50
_FEW_ROWS = 500


@dataclass(frozen=True, slots=True)
class Coded:
    """Each row's place among ``names``; a row with no id has the place ``len(names)``."""

    names: list[str]
    codes: Ints
    complete: bool = True


def is_text(column: pl.Series) -> bool:
    """Tell whether a column's type is a kind of text."""
    return isinstance(column.dtype, pl.String | pl.Categorical | pl.Enum)


def id_text(cells: pl.Expr, dtype: pl.DataType, *, trim: bool) -> pl.Expr:
    """Write ids as text, null if blank. ``trim`` undoes what typing and spreadsheets add."""
    if dtype.is_float():
        return cells.fill_nan(None).cast(pl.String).str.strip_suffix(".0")
    text = cells.cast(pl.String)
    if trim:
        text = text.str.normalize("NFC").str.replace_all("\u00a0", " ").str.strip_chars()
        text = text.str.replace(r"^(\d+)\.0$", "${1}")
    return text.replace("", None)


def _trimmed(name: str) -> str:
    name = unicodedata.normalize("NFC", name).replace("\u00a0", " ").strip()
    return name[:-2] if name.endswith(".0") and name[:-2].isdigit() else name


def _numbered(cells: list[str]) -> tuple[list[str], Ints]:
    known = sorted(filter(None, set(cells)))
    places = {name: place for place, name in enumerate(known)}
    codes = [places.get(cell, len(known)) for cell in cells]
    return known, np.array(codes, np.min_scalar_type(len(known)))


def encode(column: pl.Series, *, trim: bool) -> Coded:
    """Number a column's ids, hashing each cell at most once."""
    if column.dtype.is_float():
        column, trim = column.fill_nan(None), True
    if len(column) <= _FEW_ROWS and is_text(column):  # A live batch: spare it Polars's overhead.
        cells = [_trimmed(cell) if trim and cell else cell for cell in column.to_list()]
        known, codes = _numbered(cells)
        return Coded(known, codes, all(cells))
    if not isinstance(column.dtype, pl.Categorical | pl.Enum):
        column = column.cast(pl.String).cast(pl.Categorical(pl.Categories.random()))
    distinct = column.unique().drop_nulls()
    texts = [_trimmed(text) if trim else text for text in distinct.to_list()]
    known, codes = _numbered(texts)
    stored = distinct.to_physical().to_numpy()
    lookup = np.full(int(stored.max(initial=0)) + 2, len(known), codes.dtype)
    lookup[stored] = codes
    physical = column.to_physical()
    if column.has_nulls():
        physical = physical.cast(pl.UInt32).fill_null(len(lookup) - 1)
    return Coded(known, lookup[physical.to_numpy()], not column.has_nulls() and "" not in texts)


def _cells(column: pl.Series) -> list[str]:
    return [str(cell) for cell in spread(column, 32).to_list()]


def _could_be_ids(column: pl.Series, times: pl.Series) -> bool:
    """Rule out a column that is named like ids but is empty, a measurement or a row count."""
    key = names.heading(column.name).key
    if column.null_count() == len(column) or not (is_text(column) or column.dtype.is_numeric()):
        return False
    if key != "id" and (key.endswith("id") or (key == "sensor" and not column.dtype.is_float())):
        return True
    cells = [cell for cell in _cells(column) if not is_missing(cell)]
    if not all(map(is_number, cells)) and key != "id":
        return True
    if not cells or any(has_fraction(cell) and is_number(cell) for cell in cells):
        return False
    head = slice(_EXAMINED_ROWS)
    counts = column[head].n_unique() == len(column[head]) > (1 if key == "id" else _FEW_ROWS)
    return not counts or 2 * times[head].n_unique() <= len(times[head])


def _names_quantities(column: pl.Series) -> bool:
    """Tell whether the cells are like "temperature" and "soil moisture"."""
    cells = set(_cells(column)) if is_text(column) else set()
    plain = (
        c for c in cells if names.quantity(c) and names.is_qualifier(names.without_quantity(c))
    )
    return 2 * len(list(plain)) > len(cells)


def _repeats(frame: pl.DataFrame) -> float:
    return 1 - frame.n_unique() / max(1, len(frame))


def _tells_apart(keys: pl.DataFrame, column: pl.Series) -> bool:
    """Tell whether a column separates rows whose keys are the same, without being a measurement."""
    both = keys.with_columns(column.alias("candidate"))
    few = column.n_unique() <= max(2 * len(keys) // keys.n_unique(), len(keys) // 20)
    return few and _repeats(both) < _repeats(keys) / 10


def _takes_turns(times: pl.Series, column: pl.Series) -> bool:
    """Tell whether the rows alternate between a few ids, or start over in time for each."""
    if not is_text(column) or column.has_nulls() or not 1 < column.n_unique() <= len(column) // 3:
        return False
    changes = (column != column.shift()).fill_null(False)
    steps = times.to_physical().diff()
    forward = 2 * (steps > 0).sum() > len(steps)
    restarts = changes & (steps < 0 if forward else steps > 0)
    return bool(2 * changes.sum() >= len(column) - 1 or 2 * restarts.sum() > changes.sum())


def _candidates(frame: pl.DataFrame, columns: list[str], *, whole_numbers: bool) -> list[str]:
    def fits(name: str) -> bool:
        column = frame[name]
        if column.dtype.is_float() and not whole_numbers:
            return False
        if names.is_label(name) or names.heading(name).key in names.VALUE:
            return False
        if not (is_text(column) or column.dtype.is_numeric()):
            return False
        cells = [cell for cell in _cells(column) if not is_missing(cell)]
        if 2 * sum(map(is_number, cells)) < len(cells):
            return True
        named = names.heading(name).key in names.SENSOR or names.is_identifier(name)
        whole = bool(cells) and not any(map(has_fraction, cells))
        return whole and (named or (whole_numbers and not names.quantity(name)))

    return [name for name in columns[:_SEARCHED_COLUMNS] if fits(name)]


def find_sensor(frame: pl.DataFrame, columns: list[str], times: pl.Series) -> str | None:
    """Return the column that its name marks as the sensor's id."""
    ranks = {name: names.SENSOR.get(names.heading(name).key) for name in columns}
    for name in sorted((n for n in columns if ranks[n] is not None), key=lambda n: ranks[n] or 0):
        if _could_be_ids(frame[name], times):
            return name
    return None


def find_variable(frame: pl.DataFrame, columns: list[str], sensor: str | None) -> str | None:
    """Return the column that says what each row's value measures; it may be ``sensor``."""
    keys = {name: names.heading(name).key for name in columns}
    valued = any(key in names.VALUE and name != "_measurement" for name, key in keys.items())
    named = [name for name in columns if keys[name] in names.VARIABLE and name != sensor]
    for name in sorted(named, key=lambda name: names.VARIABLE[keys[name]]):
        column = frame[name]
        sure = keys[name] in _SURE_VARIABLE_NAMES or name == "_field"
        if not (valued or sure) or not is_text(column) or column.null_count() == len(column):
            continue
        if keys[name] in names.VALUE and all(map(is_number, _cells(column)[:8])):
            continue
        if sure or name == "_measurement" or _names_quantities(column):
            return name
        if sensor:
            pairs = frame.head(_EXAMINED_ROWS).select(sensor, name).unique()
            if len(pairs) > pairs[sensor].n_unique() and not column.has_nulls():
                return name
    if valued and sensor and keys[sensor] in ("sensor", "sensorname", "name", "tag"):
        return sensor if _names_quantities(frame[sensor]) else None
    return None


def further_id(
    frame: pl.DataFrame, columns: list[str], times: pl.Series, keys: list[str], sensor: str | None
) -> str | None:
    """Return a column that its values mark as the sensor's id, or as the rest of that id."""
    if not (candidates := _candidates(frame, columns, whole_numbers=sensor is None)):
        return None
    rows = frame.select(*keys, *candidates).with_columns(times.alias("\0time"))
    if sensor:
        rows = rows.filter(frame[sensor] == frame[sensor].drop_nulls()[0])
    if len(rows) > _EXAMINED_ROWS:
        # A band of time, since the file may hold one sensor after another.
        start = times.drop_nulls()[0]
        span = rows["\0time"].head(_EXAMINED_ROWS // 100).drop_nulls()
        rows = rows.filter(pl.col("\0time").is_between(span.min() or start, span.max() or start))
    same = rows.select("\0time", *keys)
    if _repeats(same) > 0.3:
        texts_first = sorted(candidates, key=lambda name: is_number(_cells(frame[name])[0]))
        return next((name for name in texts_first if _tells_apart(same, rows[name])), None)
    if sensor is None:
        words = (name for name in candidates if not is_number(_cells(frame[name])[0]))
        return next((name for name in words if _takes_turns(rows["\0time"], rows[name])), None)
    return None

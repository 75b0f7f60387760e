"""Read files of records: JSON, JSON Lines, SenML and line protocol."""

import json
from typing import Any

import polars as pl

from motewatch.core.errors import InputError
from motewatch.readings.delimited import HALF_WRITTEN
from motewatch.readings.header import MAX_COLUMNS, unique_names
from motewatch.readings.line_protocol import is_line_protocol, parse_point
from motewatch.readings.notes import counted, listed, quoted
from motewatch.readings.senml import is_senml, parse_senml
from motewatch.readings.sheet import NoReadingsError, Sheet
from motewatch.readings.sources import Source

MAX_DEPTH = 16
# Records that share no keys would make a table of nearly nothing but gaps.
_MAX_CELLS_PER_VALUE = 200
_ALWAYS_ALLOWED_CELLS = 10**7


def _content_lines(text: str) -> list[str]:
    lines = (line.strip() for line in text[:65_536].split("\n"))
    return [line for line in lines if line and not line.startswith("#")][:5]


def is_records(text: str) -> bool:
    """Tell whether text starts as JSON or line protocol does."""
    lines = _content_lines(text)
    start = "".join("".join(lines)[:200].split())
    return start.startswith(('{"', "[{", "[[", "[]", "{}")) or _is_points(lines)


def _is_points(lines: list[str]) -> bool:
    return 2 * sum(map(is_line_protocol, lines)) > len(lines)


def _flatten(record: dict[str, Any], prefix: str = "", depth: int = 0) -> dict[str, Any]:
    if depth > MAX_DEPTH:
        raise InputError(f"its records are nested more than {MAX_DEPTH} deep")
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{key}\0", depth + 1)
        else:
            flat[prefix + key] = value
    return flat


def _valid(text: str) -> str:
    return text if text.isascii() else text.encode(errors="replace").decode()


def _cell(value: Any) -> str:
    if value is None or isinstance(value, str):
        return _valid((value or "").strip())
    return json.dumps(value) if isinstance(value, bool | list) else str(value)


def _frame(records: list[dict[str, Any]]) -> pl.DataFrame:
    """Make text columns of flat records. A nested key keeps its last part, if that is unique."""
    keys = list(dict.fromkeys(key for record in records for key in record))
    allowed = max(_ALWAYS_ALLOWED_CELLS, _MAX_CELLS_PER_VALUE * sum(map(len, records)))
    if len(keys) > MAX_COLUMNS or len(keys) * len(records) > allowed:
        raise InputError(f"its records have {len(keys):,} different keys, and few in common")
    leaves = pl.Series([_valid(key).rpartition("\0")[2] for key in keys], dtype=pl.String)
    columns = [
        leaf if alone else _valid(key).replace("\0", ".")
        for key, leaf, alone in zip(keys, leaves, leaves.is_unique(), strict=True)
    ]
    named = zip(keys, unique_names(columns), strict=True)
    cells = {name: [_cell(r[key]) if key in r else None for r in records] for key, name in named}
    return pl.DataFrame(cells, dict.fromkeys(cells, pl.String))


def _records_in(document: Any) -> list[dict[str, Any]]:
    if isinstance(document, list):
        if not all(isinstance(each, dict) for each in document):
            raise NoReadingsError("its JSON is not a list of objects")
        return [_flatten(each) for each in document]
    lists = [value for value in document.values() if isinstance(value, list) and value]
    if tables := [each for each in lists if all(isinstance(item, dict) for item in each)]:
        # As in {"device": "a", "readings": [...]}, where the id holds for every record.
        shared = {key: value for key, value in document.items() if isinstance(value, str)}
        return [shared | _flatten(each) for each in max(tables, key=len)]
    if lists and len(lists) == len(document) and len(set(map(len, lists))) == 1:
        return [dict(zip(document, row, strict=True)) for row in zip(*lists, strict=True)]
    return [_flatten(document)]


def _senml(pack: list[dict[str, Any]], source: Source) -> Sheet:
    measurements = parse_senml(pack)
    texts = {"sensor": pl.String(), "variable": pl.String(), "unit": pl.String()}
    schema = {"time": pl.Datetime("us", "UTC"), **texts, "value": pl.Float64()}
    rows = [
        (m.time, _valid(m.sensor), _valid(m.variable), _cell(m.unit), m.value) for m in measurements
    ]
    frame = pl.DataFrame(rows, schema, orient="row")
    sheet = Sheet(frame, source, "SenML")
    if others := len(pack) - len(measurements):
        sheet.notes.append(f"left out {counted(others, 'record')} without a number")
    return sheet


def _point(line: str, others: dict[str, None]) -> dict[str, Any]:
    point = parse_point(line)
    others |= dict.fromkeys(point.others)
    return {"time": point.timestamp, "_measurement": point.measurement} | point.tags | point.fields


def _by_line(text: str, source: Source, *, points: bool) -> Sheet:
    records, numbers, unread = [], [], []
    others: dict[str, None] = {}
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        try:
            records.append(_point(line, others) if points else _flatten(_parse(line.rstrip(" ,"))))
        except (ValueError, AttributeError, RecursionError):
            unread.append(number)
        else:
            numbers.append(number)
    if len(unread) > len(records):
        raise InputError(f"line {unread[0]} is not a record: {quoted(lines[unread[0] - 1])}")
    notes = [f"left out text and Boolean fields: {listed(others)}"] if others else []
    if points and numbers[-1:] == [len(lines)] and len(records) > 1:
        # A timestamp that was cut short would still be a number.
        digits = [len(str(record["time"] or "")) for record in records[-2:]]
        if digits[1] < digits[0]:
            unread.append(numbers.pop())
            records.pop()
    if unread:
        cut = unread == [len(lines)]
        what = HALF_WRITTEN if cut else f"left out {counted(len(unread), 'unreadable line')}"
        first = "first at " if len(unread) > 1 else ""
        notes.append(f"{what} ({first}line {unread[0]}: {quoted(lines[unread[0] - 1])})")
    format = "line protocol" if points else "JSON Lines"
    places = pl.Series(numbers, dtype=pl.Int64)
    return Sheet(_frame(records), source, format, places, sparse=True, notes=notes)


def _parse(text: str) -> Any:
    # Numbers stay as written, so that they are typed by the same rules as a CSV file's.
    return json.loads(text, parse_float=str, parse_int=str, parse_constant=str)


def read_records(text: str, source: Source) -> Sheet:
    """Read text for which ``is_records`` holds."""
    if _is_points(_content_lines(text)):
        return _by_line(text, source, points=True)
    try:
        document = _parse(text)
        if is_senml(document):
            return _senml(json.loads(text), source)
        return Sheet(_frame(_records_in(document)), source, "JSON", sparse=True)
    except RecursionError as error:
        raise InputError(f"its records are nested more than {MAX_DEPTH} deep") from error
    except json.JSONDecodeError as error:
        if any(line.endswith("}") and line.startswith("{") for line in _content_lines(text)):
            return _by_line(text, source, points=False)
        raise InputError(f"line {error.lineno}: the JSON is broken ({error.msg})") from error
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"the JSON cannot be read ({error})") from error

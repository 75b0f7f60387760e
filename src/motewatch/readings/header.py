"""Find the header among a table's titles, export details and rows of units."""

import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, field

from motewatch.core.errors import InputError
from motewatch.readings import names
from motewatch.readings.notes import counted, listed
from motewatch.readings.numbers import is_missing, is_number
from motewatch.readings.options import ReadOptions
from motewatch.readings.sheet import EmptyError
from motewatch.readings.time_forms import is_clock, is_time

SEARCHED_ROWS = 400
MAX_COLUMNS = 100_000
_PROFILED_ROWS = 24
_STATION = re.compile(
    r"^\W*(?:plot title|serial (?:number|no)|(?:station|sensor|logger|device)"
    r"(?:[ _](?:id|name))?)\s*[:=]\s*(.*?)[\s-]*$",
    re.IGNORECASE,
)
# Campbell loggers say under the units how each value was taken.
_PROCESSING = frozenset(["smp", "avg", "wvc", "tot", "max", "min", "std", "tmx", "tmn", "ts", "rn"])

_NO_NAME = re.compile(r"[-?.]+|n/?an?|#[A-Z/0]+[!?]?|.*:", re.IGNORECASE)

Row = list[str]


@dataclass(frozen=True, slots=True)
class Header:
    """The column names, the index of the first row of data, and what the rows above it say."""

    names: list[str]
    start: int
    named: bool = True
    units: dict[str, str] = field(default_factory=dict)
    station: str | None = None
    titles: int = 0
    blank: frozenset[str] = frozenset()
    doubt: str | None = None


def _kind(cell: str) -> str | None:
    if is_missing(cell):
        return None
    if is_time(cell) or is_clock(cell):
        return "time"
    return "number" if is_number(cell) else "text"


def _profile(rows: list[Row]) -> list[str | None]:
    """Return what each column usually holds, judging by the last rows."""
    body = [row for row in rows if any(row)]
    body = body[-min(_PROFILED_ROWS, (len(body) + 1) // 2) :]
    width = max(Counter(map(len, body)).items(), key=lambda item: (item[1], item[0]))[0]
    if width > MAX_COLUMNS:
        raise InputError(f"it has {width:,} columns; the limit is {MAX_COLUMNS:,}")
    kinds: list[str | None] = []
    for place in range(width):
        votes = Counter(_kind(row[place]) for row in body if place < len(row))
        usual = max(("time", "number", "text"), key=lambda kind: votes[kind])
        kinds.append(usual if votes[usual] else None)
    return kinds


def _fits(row: Row, kinds: list[str | None], *, surely: bool) -> bool:
    """Tell whether a row is data: ``surely`` so, or at least in part."""
    typed = [
        (kind, _kind(row[place]) if place < len(row) else None, place)
        for place, kind in enumerate(kinds)
        if kind in ("time", "number")
    ]
    if any(found == "text" and names.has_role(row[place]) for _, found, place in typed):
        return False
    agreeing = Counter(kind for kind, found, _ in typed if found == kind)
    if surely and "time" in kinds and not agreeing["time"]:
        return False
    if not surely:
        return bool(agreeing)
    clashing = sum(found not in (kind, None) for kind, found, _ in typed)
    valued = agreeing["number"] or "number" not in kinds
    filled = 2 * sum(map(bool, row)) > sum(map(bool, kinds)) or bool(agreeing["time"])
    return bool(valued) and filled and agreeing.total() > clashing


def _counts_up(row: Row) -> bool:
    """Tell whether a row's numbers are 0, 1, 2, ... or successive years, as names can be."""
    numbers = [int(cell) for cell in row if cell.isascii() and cell.isdigit() and len(cell) < 7]
    if len(numbers) < max(2, len(row) - 2) or not (numbers[0] == 0 or 1900 < numbers[0] < 2100):
        return False
    return numbers == list(range(numbers[0], numbers[0] + len(numbers)))


def _is_unit_cell(cell: str) -> bool:
    return names.is_unit(cell) or cell.lower() in _PROCESSING or cell == "-"


def _worth(word: str) -> float:
    if is_number(word) or (len(word) == 1 and word.isalpha()):
        return 0.9
    return 0.3 if _is_unit_cell(word) else 1


def _score(row: Row, kinds: list[str | None]) -> float:
    """Rate a row as the header: full of different names, some of them known, and few units."""
    cells = [cell for cell in row if cell]
    used = sum(map(bool, kinds))
    if 2 * len(cells) <= used and not (len(row) == len(kinds) and not row[0] and cells):
        return 0
    words = {cell for cell in cells if not is_time(cell) and not _NO_NAME.fullmatch(cell)}
    worth = sum(map(_worth, words))
    known = any(names.has_role(word) or names.quantity(word) for word in words)
    timed = any(
        kind == "time" and names.time_rank(cell) is not None
        for cell, kind in zip(row, kinds, strict=False)
    )
    shaped = len(row) == len(kinds) or len(cells) == len(kinds)
    return min(worth, len(kinds)) / len(kinds) + 0.2 * known + 0.2 * timed + 0.5 * shaped


def _is_units_row(row: Row) -> bool:
    cells = [cell for cell in row[1:] if cell]
    return 2 * sum(map(_is_unit_cell, cells)) >= len(cells)


def _grouped(upper: Row, lower: Row) -> Row | None:
    """Join a row of sensors to the row of repeated variables under it, if that is what they are."""
    repeated = {cell for cell, count in Counter(lower).items() if cell and count > 1}
    spans = len(set(filter(None, upper))) < len(lower) - upper[:1].count("")
    if not repeated or not spans or _is_units_row(lower):
        return None
    group, joined = "", []
    for place, cell in enumerate(lower):
        above = upper[place] if place < len(upper) else ""
        group = above or group
        joined.append(f"{group} {cell}".strip() if cell in repeated else cell or above)
    return joined if len(set(joined)) == len(joined) else None


def is_pattern(name: str) -> bool:
    """Tell whether Polars would take a column's name for a pattern that selects columns."""
    return name == "*" or (name.startswith("^") and name.endswith("$"))


def unique_names(cells: Row) -> Row:
    """Number the blank and the repeated names by their place."""
    seen: set[str] = set()
    unique = []
    for place, cell in enumerate(cells, 1):
        name = unicodedata.normalize("NFC", cell) or f"unnamed {place}"
        if is_pattern(name):
            name += " "
        while name in seen:
            name = f"{name} {place}"
        seen.add(name)
        unique.append(name)
    return unique


def _station(titles: list[Row]) -> str | None:
    for row in titles:
        if row[:1] == ["TOA5"] and len(row) > 3:
            _, station, model, serial = row[:4]
            return f"{model} {serial}" if station in (model, "") else station
        text = (" " if ":" in "".join(row[:1]) else ": ").join(filter(None, row[:2]))
        if (match := _STATION.match(text[:200])) and match[1]:
            return match[1]
    return None


def _first_data(rows: list[Row], kinds: list[str | None], given: tuple[str, ...]) -> int:
    """Where a first row could be names or data, it is data if the names were ``given``."""
    filled = [index for index, row in enumerate(rows) if any(row)]
    if "time" in kinds or "number" in kinds:
        for index in filled:
            if _fits(rows[index], kinds, surely=True):
                counted_up = index == filled[0] and "time" not in kinds and _counts_up(rows[index])
                if given or not counted_up or _counts_up(rows[filled[-1]]):
                    return index
    full = (index for index in filled if 2 * sum(map(bool, rows[index])) > len(kinds))
    first = next(full, filled[0])
    repeats_names = set(map(str.casefold, given)) <= set(map(str.casefold, rows[first]))
    return first + 1 if repeats_names or "time" in kinds or "number" in kinds else first


def _doubt(cells: Row, options: ReadOptions) -> str | None:
    """Own up to a header that may have been a row of data."""
    if options.columns and tuple(cells) != options.columns:
        return f"--columns took the place of the header {listed(cells)}"
    if _counts_up(cells) and all(cells):
        return f"{listed(cells)} were read as column names; if they are data, give --columns"
    return None


def find_header(rows: list[Row], options: ReadOptions) -> Header:
    """Locate the header in a table's first rows, whose cells are already stripped."""
    rows = rows[:SEARCHED_ROWS]
    if not any(map(any, rows)):
        raise EmptyError("it is empty")
    kinds = _profile(rows)
    start = _first_data(rows, kinds, options.columns)
    dated = [any(map(is_time, row)) and _fits(row, kinds, surely=False) for row in rows[:start]]
    scores = [0 if data else _score(row, kinds) for row, data in zip(rows, dated, strict=False)]
    if not any(scores):
        start = next((i for i in range(start) if _fits(rows[i], kinds, surely=False)), start)
        given = [*options.columns, *[""] * (len(kinds) - len(options.columns))]
        made_up = [name or f"column_{place}" for place, name in enumerate(given, 1)]
        _check_count(options, sum(map(bool, kinds)))
        station = _station(rows[:start])
        return Header(unique_names(made_up), start, bool(options.columns), station=station)
    at = max(range(start), key=lambda index: (scores[index], index))
    # Of equals, the lower may be data with a word in it, and losing that would be the worse error.
    while at and 0 < scores[at - 1] >= scores[at] - 0.1 and "time" not in kinds:
        at -= 1
    cells, titles = rows[at], rows[:at]
    if at and (joined := _grouped(rows[at - 1], cells)):
        cells, titles = joined, rows[: at - 1]
    elif at + 1 < start and (joined := _grouped(cells, rows[at + 1])):
        cells, at = joined, at + 1
    cells = [cells[0].lstrip("# ") or cells[0], *cells[1:]]
    if len(cells) + 1 == len(kinds) and kinds.count("time") == 2:
        # Spaces separate the cells, and also a date from its time of day.
        cells.insert(kinds.index("time") + 1, "time of day")
    doubt = _doubt(cells, options)
    if options.columns:
        _check_count(options, sum(map(bool, cells)))
        cells = list(options.columns)
    if "number" in kinds[len(cells) :] and not options.columns:
        raise InputError(
            f"its header has {counted(len(cells), 'name')}, but its rows have {len(kinds)} cells;"
            " if decimal commas split the numbers, export it with semicolons, and otherwise name"
            " every column with --columns"
        )
    cells += [""] * (len(kinds) - len(cells))
    columns = unique_names(cells)
    body = at + 1
    units: dict[str, str] = {}
    while body < start and _describes(rows[body], kinds):
        if not units and not all(cell.lower() in _PROCESSING for cell in rows[body] if cell):
            units = dict(zip(columns, rows[body], strict=False))
        body += 1
    blank = frozenset(name for name, cell in zip(columns, cells, strict=True) if not cell)
    above = sum(map(any, titles))
    return Header(columns, body, True, units, _station(titles), above, blank, doubt)


def _describes(row: Row, kinds: list[str | None]) -> bool:
    """Tell whether a row under the header is more header, rather than damaged data."""
    if any(is_time(cell) or is_number(cell) for cell in row):
        return False
    cells = [cell for cell, kind in zip(row, kinds, strict=False) if kind == "number"]
    words = [cell for cell in cells if not is_missing(cell)]
    dashes = set(row) <= {"", "-"}
    return "time" in kinds or dashes or len(words) > 1 or any(map(_is_unit_cell, words))


def _check_count(options: ReadOptions, width: int) -> None:
    if options.columns and len(options.columns) < width:
        given = counted(len(options.columns), "name")
        raise InputError(f"--columns gives {given}, but the file has {width} columns")

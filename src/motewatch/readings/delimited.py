"""Read delimited text cell by cell as it was written, accounting for every line."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice

import polars as pl

from motewatch.readings import names
from motewatch.readings.header import SEARCHED_ROWS, Header, Row, find_header, unique_names
from motewatch.readings.notes import counted, quoted
from motewatch.readings.numbers import is_missing, is_number
from motewatch.readings.options import ReadOptions
from motewatch.readings.sheet import Sheet
from motewatch.readings.sources import Source
from motewatch.readings.text import find_separator, split_rows

HEAD_BYTES = 2**20
_BLOCK_CHARACTERS = 2**21
_COMPARED_LINES = 20
_PARTIAL_NUMBER = re.compile(r"-?\d*(?:[.,](\d*))?")
_ANNOTATIONS = ("#group", "#datatype", "#default")
_ENCODING_NAMES = {"cp1252": "Windows-1252", "utf-16": "UTF-16"}
HALF_WRITTEN = "the last line is half written and was left out"


@dataclass(frozen=True, slots=True)
class Opening:
    """What the start of a file shows: the separator, the header and the lines before the data."""

    separator: str
    header: Header
    skipped_lines: int


def read_opening(text: str, options: ReadOptions) -> Opening:
    """Find the separator and the header."""
    end = text.find("\n", HEAD_BYTES)
    lines = text[: end if end > 0 else None].split("\n", 2 * SEARCHED_ROWS)[: 2 * SEARCHED_ROWS]
    separator = options.separator or find_separator(lines)
    rows = list(islice(split_rows(lines, separator), SEARCHED_ROWS))
    header = find_header([row or [] for _, row in rows], options)
    skipped = rows[header.start][0] if header.start < len(rows) else len(lines)
    return Opening(separator, header, skipped)


def new_sheet(frame: pl.DataFrame, source: Source, header: Header, format: str) -> Sheet:
    """Make a sheet of the rows under a header, without the columns that are blank throughout."""
    blank = [name for name in header.blank if frame[name].null_count() == len(frame)]
    sheet = Sheet(frame.drop(blank), source, format, written=True)
    sheet.units_row, sheet.station, sheet.named = header.units, header.station, header.named
    if header.titles:
        sheet.notes.append(f"skipped {counted(header.titles, 'line')} above the header")
    if header.doubt:
        sheet.notes.append(header.doubt)
    return sheet


def drop_blank_rows(sheet: Sheet) -> None:
    """Leave out the rows in which every cell is empty."""
    if sheet.frame.width and min(sheet.frame.null_count().row(0)):
        sheet.keep(sheet.frame.select(pl.any_horizontal(pl.all().is_not_null())).to_series())


def half_written(tail: str, opening: Opening) -> str | None:
    """Return the last line of a file's tail, if it has no line end and stops short.

    It does so if cells are missing, or if its last number lacks decimals that those above all have.
    """
    *above, line = (each.rstrip("\r") for each in tail.rsplit("\n", _COMPARED_LINES + 1))
    width = len(opening.header.names) - len(opening.header.blank)
    _, row = next(split_rows([line], opening.separator, width))
    if row is None or (any(row) and len(row) < width):
        return line
    if len(above) <= _COMPARED_LINES or not any(row) or not _PARTIAL_NUMBER.fullmatch(row[-1]):
        return None
    rows = [cells or [""] for _, cells in split_rows(above[1:], opening.separator, width)]
    lasts = [cells[-1] for cells in rows]
    # Only a writer with a fixed number of decimals keeps a final zero.
    fixed = len(set(map(_decimals, lasts))) == 1 and any(last.endswith("0") for last in lasts)
    return line if fixed and _decimals(row[-1]) < _decimals(lasts[0]) else None


def _decimals(cell: str) -> int:
    number = _PARTIAL_NUMBER.fullmatch(cell)
    return len(number[1] or "") if number else 0


def _blocks(text: str, start: int) -> Iterator[str]:
    """Cut text into blocks of whole lines, if possible outside quotes."""
    while start < len(text):
        end = text.find("\n", start + _BLOCK_CHARACTERS) + 1 or len(text)
        quotes = text.count('"', start, end)
        for _ in range(64):
            if quotes % 2 == 0:
                break
            end, last = text.find("\n", end) + 1 or len(text), end
            quotes += text.count('"', last, end)
        yield text[start:end].removesuffix("\n")
        start = end


@dataclass(slots=True)
class _Body:
    """The rows under one header, and the lines that did not fit it."""

    header: Header
    frames: list[pl.DataFrame] = field(default_factory=list)
    lines: list[pl.Series] = field(default_factory=list)
    unfit: dict[str, list[tuple[int, str]]] = field(default_factory=dict)

    def add(self, frame: pl.DataFrame, lines: pl.Series) -> None:
        self.frames.append(frame.select(pl.all().str.strip_chars().replace("", None)))
        self.lines.append(lines)

    def add_rows(self, rows: dict[int, Row]) -> None:
        columns = list(zip(*rows.values(), strict=True)) or [()] * len(self.header.names)
        named = zip(self.header.names, columns, strict=True)
        frame = pl.DataFrame([pl.Series(name, cells, pl.String) for name, cells in named])
        self.add(frame, pl.Series(list(rows), dtype=pl.Int64))

    def fit(self, row: Row | None, line: int, text: str) -> Row | None:
        """Pad or trim a row to the header's width; None if it must be left out."""
        width = len(self.header.names)
        if row is None:
            problem = "that cannot be split into cells", "left out"
        elif any(row[width:]):
            problem = f"with more than {counted(width, 'cell')}", "left out"
        elif len(row) >= width - len(self.header.blank):
            return (row + [""] * width)[:width]
        elif len(row) == 1:
            problem = "with one cell only", "left out"
        else:
            problem = f"with fewer than {width} cells", "padded"
        self.unfit.setdefault("{1} {{}} {0}".format(*problem), []).append((line, text))
        return (row + [""] * width)[:width] if row and problem[1] == "padded" else None

    def sheet(self, source: Source) -> Sheet:
        self.add_rows({})
        sheet = new_sheet(pl.concat(self.frames), source, self.header, "text")
        sheet.lines = pl.concat(self.lines)
        for problem, lines in self.unfit.items():
            line, text = lines[0]
            first = f"{'first at ' if len(lines) > 1 else ''}line {line}: {quoted(text)}"
            sheet.notes.append(f"{problem.format(counted(len(lines), 'line'))} ({first})")
        drop_blank_rows(sheet)
        return sheet


def _regular(block: str, separator: str, columns: list[str]) -> pl.DataFrame | None:
    """Let Polars split a block, if every line in it is one full row."""
    count = block.count("\n") + 1
    if block.count(separator) != count * (len(columns) - 1) or f'{separator} "' in block:
        return None
    schema = dict.fromkeys(columns, pl.String)
    try:
        frame = pl.read_csv(block.encode(), has_header=False, separator=separator, schema=schema)
    except pl.exceptions.PolarsError:
        return None
    # A separator within quotes could make up for one that a short row lacks.
    inside = '"' in block and any(
        frame.select(pl.all().str.contains(separator, literal=True).any()).row(0)
    )
    return frame if len(frame) == count and not inside else None


def _split_block(block: str, first: int, separator: str, marker: str, bodies: list[_Body]) -> None:
    """Split a block line by line. A header with other columns starts a new body."""
    lines = block.split("\n")
    rows: dict[int, Row] = {}
    for index, row in split_rows(lines, separator, len(bodies[-1].header.names)):
        body = bodies[-1]
        if row is not None and (not any(row) or row[0] in _ANNOTATIONS):
            continue
        if row and marker in row and _is_header(row, body.header):
            if (columns := unique_names(row)) != body.header.names[: len(columns)]:
                body.add_rows(rows)
                rows = {}
                blank = frozenset(new for new, old in zip(columns, row, strict=True) if not old)
                bodies.append(
                    _Body(replace(body.header, names=columns, blank=blank, titles=0, doubt=None))
                )
        elif cells := body.fit(row, first + index, lines[index]):
            rows[first + index] = cells
    bodies[-1].add_rows(rows)


def _marker(header: Header) -> str:
    """Return a name that gives away a line as another header; if none, what no line holds."""
    words = [name for name in header.names if not is_number(name) and not is_missing(name)]
    timed = (name for name in words if names.time_rank(name) is not None)
    return next(timed, max(words, key=len, default="\r"))


def _is_header(row: Row, header: Header) -> bool:
    return header.named and 2 * len(set(row) & set(header.names)) > min(len(row), len(header.names))


def read_delimited(text: str, encoding: str, source: Source, options: ReadOptions) -> list[Sheet]:
    """Read a table as text; there are several if the columns change part-way."""
    opening = read_opening(text, options)
    separator, header = opening.separator, opening.header
    start = 0
    for _ in range(opening.skipped_lines):
        start = text.find("\n", start) + 1 or len(text)
    notes = []
    if encoding in _ENCODING_NAMES and not options.encoding:
        notes.append(f"the text was read as {_ENCODING_NAMES[encoding]}")
    if partial := half_written(text[max(start, len(text) - HEAD_BYTES) :], opening):
        last = text.count("\n") + 1
        notes.append(f"{HALF_WRITTEN} (line {last}: {quoted(partial)})")
        text = text.removesuffix(partial)
    marker = _marker(header)
    bodies, line = [_Body(header)], opening.skipped_lines + 1
    for block in _blocks(text, start):
        count = block.count("\n") + 1
        frame = None if marker in block else _regular(block, separator, bodies[-1].header.names)
        if frame is None:
            _split_block(block, line, separator, marker, bodies)
        else:
            bodies[-1].add(frame, pl.int_range(line, line + count, eager=True))
        line += count
    sheets = [body.sheet(source) for body in bodies]
    for sheet in sheets:
        sheet.separator = separator
    sheets[-1].notes += notes
    return sheets

"""Read a large, clean CSV file in one typed pass, guided by its first lines."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from motewatch.readings import names
from motewatch.readings.delimited import (
    HALF_WRITTEN,
    HEAD_BYTES,
    Opening,
    drop_blank_rows,
    half_written,
    new_sheet,
    read_delimited,
    read_opening,
)
from motewatch.readings.notes import quoted
from motewatch.readings.numbers import is_missing, is_number, sample_of
from motewatch.readings.options import ReadOptions
from motewatch.readings.sheet import Sheet
from motewatch.readings.sources import Source
from motewatch.readings.text import decode
from motewatch.readings.times import CALENDAR, read_times

_OFFSET = r":\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)$"
_ISO = r"^\d{4}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?(?:Z|[+-]\d\d:?\d\d)?)?$"
_WHOLE = r"^[1-9]\d{8,18}$"
# Leading zeros, and more digits than a float holds.
_ID_LIKE = r"^(?:0\d+|\d{16,})$"


@dataclass(frozen=True, slots=True)
class Preview:
    """The first rows of a file that Polars can scan as it lies."""

    source: Source
    opening: Opening
    sheet: Sheet

    def scan(self, types: dict[str, pl.DataType], nulls: dict[str, str]) -> pl.LazyFrame:
        """Scan the rows under the header. Columns without a type are text."""
        return pl.scan_csv(
            self.source.handle,
            has_header=False,
            separator=self.opening.separator,
            skip_lines=self.opening.skipped_lines,
            schema={name: types.get(name, pl.String) for name in self.opening.header.names},
            null_values=nulls or None,
            missing_columns="insert",
            glob=False,
        )

    def half_written(self) -> str | None:
        """Return the file's last line if it stops short."""
        tail = self.source.read(start=max(0, self.source.size - HEAD_BYTES))
        return half_written(tail.decode(errors="replace"), self.opening)


def preview(source: Source, options: ReadOptions) -> Preview | None:
    """Read a file's first rows; None unless it is UTF-8 with ordinary lines and quotes."""
    head = source.read(HEAD_BYTES)
    if len(head) == HEAD_BYTES:
        head = head[: head.rfind(b"\n") + 1]
    if b"\0" in head or head.count(b"\r") != head.count(b"\r\n") or head.count(b"\n") < 2:
        return None
    text, encoding = decode(head, options.encoding)
    if encoding not in ("utf-8", "utf-8-sig", "ascii"):
        return None
    opening = read_opening(text, options)
    if f'{opening.separator} "' in text or (opening.separator == " " and "  " in text):
        return None
    sheets = read_delimited(text, encoding, source, options)
    return Preview(source, opening, sheets[0]) if len(sheets) == 1 else None


def _time_type(column: pl.Series, options: ReadOptions) -> pl.DataType | None:
    """Return the type in which Polars can read a column of ISO 8601 times or whole epochs."""
    cells = column.drop_nulls()
    if options.time_format or not len(cells):
        return None
    if cells.str.contains(_WHOLE).all() and names.time_rank(column.name) is not None:
        return pl.Int64()
    if not cells.str.contains(_ISO).all() or cells.str.contains(_OFFSET).n_unique() > 1:
        return None
    times = read_times(cells, options)
    return None if times is None or times.values.has_nulls() else times.values.dtype


def _all_dated(column: pl.Series) -> bool:
    """Tell whether every row has a time, all within the calendar."""
    if column.dtype != pl.Datetime or not len(column):
        return True
    ends = column.to_frame().select(first=pl.first().min(), last=pl.first().max())
    years = ends.select(pl.all().dt.year()).row(0)
    return not column.has_nulls() and CALENDAR[0].year <= years[0] <= years[1] < CALENDAR[1].year


def _number_columns(sheet: Sheet, options: ReadOptions) -> dict[str, str]:
    """Return the columns of plain numbers, each with the word it has for missing, if any."""
    given = {names.key_of(name or "") for name in (options.sensor, options.variable)}
    given |= set(map(names.key_of, (options.time or "").split(",")))
    words = {}
    for name in sheet.frame.columns:
        if names.has_role(name) or names.heading(name).key in given:
            continue
        cells = sheet.frame[name].drop_nulls()
        unread = cells.filter(cells.cast(pl.Float64, strict=False).is_null())
        if unread.n_unique() > 1 or len(unread) == len(cells):
            if any(map(is_number, sample := sample_of(cells))) and "," in "".join(sample):
                return {}  # With decimal commas about, 1.234 may not be what it seems.
        elif all(map(is_missing, unread.head(1))) and not cells.str.contains(_ID_LIKE).any():
            words[name] = unread[0] if len(unread) else ""
    return {} if options.decimal == "," else words


def _has_short_lines(first: Preview, frame: pl.DataFrame, left_out: str) -> bool:
    """Tell by counting separators, since Polars pads a short line without a word."""
    header, separator, source = first.opening.header, first.opening.separator, first.source
    named = len(header.names) - len(header.blank)
    if not frame.to_series(named - 1).has_nulls():
        return False
    above = source.read(HEAD_BYTES).split(b"\n")[: first.opening.skipped_lines]
    count = -b"".join(above).count(separator.encode()) - left_out.count(separator)
    for start in range(0, source.size, HEAD_BYTES):
        block = np.frombuffer(source.read(HEAD_BYTES, start=start), np.uint8)
        count += int(np.count_nonzero(block == ord(separator)))
    filled = frame.select(pl.any_horizontal(pl.all().is_not_null()).sum()).item()
    # Empty lines need no separators, and nor do columns without a name.
    whole = (filled * (named - 1), filled * (frame.width - 1))
    return count < len(frame) * (frame.width - 1) and count not in whole


def read_bulk(source: Source, options: ReadOptions) -> Sheet | None:
    """Read a file with its numbers and times already typed; None if any cell does not comply."""
    if (first := preview(source, options)) is None or not len(first.sheet.frame):
        return None
    sample = first.sheet.frame
    # Without typed numbers, a row that is not data, such as another header, would go unnoticed.
    if not (numbers := _number_columns(first.sheet, options)):
        return None
    nulls = {name: word for name, word in numbers.items() if word}
    others = (sample[name] for name in sample.columns if name not in numbers)
    times = {column.name: dtype for column in others if (dtype := _time_type(column, options))}
    types = times | dict.fromkeys(numbers, pl.Float64())
    for name in sample.columns:
        key = names.heading(name).key
        named = key in names.SENSOR or key in names.VARIABLE or name == options.sensor
        repeats = 2 * sample[name].n_unique() < len(sample)
        if named and repeats and key not in names.VALUE and name not in times:
            types[name] = pl.Categorical(pl.Categories.random())
    try:
        frame = first.scan(types, nulls).collect()
    except pl.exceptions.PolarsError:
        return None
    last = first.half_written()
    rows = frame[:-1] if last else frame
    if _has_short_lines(first, rows, last or ""):
        return None
    sheet = new_sheet(rows, source, first.opening.header, "text")
    sheet.lines, sheet.separator = first.opening.skipped_lines + 1, first.opening.separator
    if last:
        sheet.notes.append(f"{HALF_WRITTEN} ({sheet.place(len(frame) - 1)}: {quoted(last)})")
    drop_blank_rows(sheet)
    return sheet if all(_all_dated(sheet.frame[name]) for name in times) else None

"""Read a plain table, typing each column."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from motewatch.core.errors import InputError
from motewatch.readings import names
from motewatch.readings.load import as_frame, naming, paths_of, sheets_of, sources_of, unpacked
from motewatch.readings.notes import counted, listed, merge, quoted
from motewatch.readings.numbers import (
    is_number,
    number_styles,
    read_numbers,
    sample_of,
    without_missing,
)
from motewatch.readings.options import ReadOptions
from motewatch.readings.sheet import Sheet
from motewatch.readings.time_forms import is_time
from motewatch.readings.times import read_times

_TOTAL = re.compile(r"(grand )?(totals?|sum|summe|gesamt|average|mean):?", re.IGNORECASE)
_ID = re.compile(r"0\d+|\d{19,}")
_EXACT_BELOW = 2**53


@dataclass(frozen=True, slots=True)
class Table:
    """A table whose columns are numbers, times, Booleans or text, with notes on its reading."""

    frame: pl.DataFrame
    notes: list[str] = field(default_factory=list)
    paths: tuple[Path, ...] = ()


def drop_totals(sheet: Sheet) -> None:
    """Leave out a last row that sums up the others."""
    frame = sheet.frame
    if not sheet.written or len(frame) < 2:
        return
    for name, cell in zip(frame.columns, frame.row(-1), strict=True):
        if isinstance(cell, str) and _TOTAL.fullmatch(cell) and (frame[name] == cell).sum() == 1:
            sheet.notes.append(f"left out the row {quoted(cell)} ({sheet.place(len(frame) - 1)})")
            sheet.frame = frame[:-1]
            return


def _whole_if_possible(values: pl.Series) -> pl.Series:
    whole = ((values.abs() < _EXACT_BELOW) & (values == values.floor())).all()
    return values.cast(pl.Int64) if whole and values.null_count() < len(values) else values


def _is_numbers(name: str, cells: list[str]) -> bool:
    count = sum(map(is_number, cells))
    if any(map(_ID.fullmatch, cells)):
        return False
    named_id = names.is_identifier(name) or names.heading(name).key in names.SENSOR
    return count == len(cells) or (2 * count > len(cells) and not named_id)


def _not_numbers(sheet: Sheet, column: pl.Series, cells: list[str], options: ReadOptions) -> Any:
    if all(cell.lower() in ("true", "false") for cell in cells):
        truth = {"true": True, "false": False}
        flags = column.str.to_lowercase().replace_strict(truth, default=None)
        return flags if flags.null_count() == column.null_count() else column
    if all(map(is_time, cells)):
        try:
            times = read_times(column, options)
        except InputError as error:
            sheet.notes.append(f"column {quoted(column.name)} was kept as text: {error}")
        else:
            if times and times.values.null_count() == column.null_count():
                return times.values
    return column


def _typed(sheet: Sheet, options: ReadOptions) -> pl.DataFrame:
    drop_totals(sheet)
    texts = pl.selectors.string(include_categorical=True).as_expr()
    trimmed = texts.cast(pl.String).str.normalize("NFC").str.replace_all("\u00a0", " ")
    frame = sheet.frame.with_columns(trimmed.str.strip_chars().replace("", None))
    samples = {column.name: sample_of(column) for column in frame if column.dtype == pl.String}
    numeric = {name: cells for name, cells in samples.items() if _is_numbers(name, cells)}
    styles = number_styles(numeric, sheet.separator, options)
    columns = []
    for column in frame:
        name = column.name
        if name in numeric:
            exact = column.cast(pl.Int64, strict=False)
            if numeric[name] and exact.null_count() == column.null_count() and not options.missing:
                columns.append(exact)
                continue
            values, strays = read_numbers(column, styles[name])
            columns.append(_whole_if_possible(values).alias(name))
            if len(strays):
                sheet.notes.append(
                    f"read {counted(len(strays), 'cell')} of stray text as missing"
                    f" ({'first at ' if len(strays) > 1 else ''}{sheet.place(strays[0])},"
                    f" column {quoted(name)}: {quoted(column[strays[0]])})"
                )
        elif name in samples:
            columns.append(_not_numbers(sheet, column, samples[name], options).alias(name))
        elif column.dtype == pl.Float64:
            known = column.to_frame().select(without_missing(pl.first(), options.missing))
            columns.append(_whole_if_possible(known.to_series()))
        else:
            columns.append(column)
    if commas := [name for name, style in styles.items() if style.decimal == ","]:
        sheet.notes.append(f"the comma is the decimal mark in {listed(commas)}")
    if not sheet.named:
        sheet.notes.append("no header was found, so the columns are numbered; see --columns")
    return pl.DataFrame(columns)


def read_table(data: Any, options: ReadOptions | None = None) -> Table:
    """Read any plain table.

    Parameters
    ----------
    data
        Paths, a folder, a pattern, a file's bytes, or a Polars or pandas frame. Frames and Parquet
        keep their types. Several files are stacked by column name.
    options
        Overrides for the separator, decimal mark and so on.

    Examples
    --------
    >>> read_table(b"id;weight\\n007;1,5\\n008;n/a\\n").frame.rows()
    [('007', 1.5), ('008', None)]
    """
    options = options or ReadOptions()
    if (given := as_frame(data)) is not None:
        return Table(given)
    sources = sources_of(data)
    frames, notes = [], []
    for source in (plain for each in sources for plain in unpacked(each)):
        first, *others = sheets = sheets_of(source, options)
        if first.worksheet:
            sheets = [first]
            skipped = listed(sheet.worksheet for sheet in others)
            first.notes.append(f"read sheet {quoted(first.worksheet)}, not {skipped}; see --sheet")
        for sheet in sheets:
            with naming(sheet.label):
                if not len(sheet.frame):
                    raise InputError("it has no rows of data")
                keeps_types = sheet.format in ("Parquet", "Arrow")
                frames.append(sheet.frame if keeps_types else _typed(sheet, options))
            notes.append((sheet.label, sheet.notes))
    with naming("the files together"):
        frame = pl.concat(frames, how="diagonal_relaxed")
    return Table(frame, merge(notes), paths_of(sources))

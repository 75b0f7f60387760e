"""Write the data back in the shape it came in, mended and with a flag beside each value."""

import os
from pathlib import Path

import numpy as np
import polars as pl

from motewatch.core.errors import InputError
from motewatch.core.output import inert, staged
from motewatch.readings import names, zones
from motewatch.readings.header import unique_names
from motewatch.readings.read import Readings
from motewatch.readings.stack import in_order
from motewatch.readings.tidy import Part, Piece

_SUSPECT, _FAIL = 3, 4
_SIGNIFICANT_FIGURES = 7
_SHEET_ROWS, _SHEET_COLUMNS = 1_048_576, 16_384
_NUMBER = r"^[-+]?\d+([.,]\d+)?([eE][-+]?\d+)?$"


def check_cleaned_path(path: str | os.PathLike[str]) -> None:
    """Refuse a name that ``write_cleaned`` could not write, before any work is done."""
    if Path(path).suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"{path}: the cleaned file's name must end in .csv or .xlsx")


def _text(column: pl.Series) -> pl.Series:
    if column.dtype == pl.Datetime:
        offset = "%:z" if zones.zone_of(column) else ""
        return column.dt.to_string(f"%Y-%m-%d %H:%M:%S%.f{offset}")
    if column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration):
        cells = [None if cell is None else str(cell) for cell in column.to_list()]
        return pl.Series(column.name, cells, pl.String)
    return column.cast(pl.String)


def _mended(part: Part, verdicts: list[tuple[Piece, pl.DataFrame]], *, dates: bool) -> pl.DataFrame:
    """Return a part's table with its values as numbers, and all else as text or naive times."""
    frame, layout = part.sheet.frame, part.layout
    judged: dict[str, list[tuple[Piece, pl.DataFrame]]] = {}
    for piece, rows in verdicts:
        judged.setdefault(piece.column, []).append((piece, rows))
    columns = []
    for column in frame:
        if column.name in judged:
            values = layout.numbers(column)[0].to_numpy().copy()
            flags = np.zeros(len(frame), np.int8)
            for piece, rows in judged[column.name]:
                places = slice(None) if piece.rows is None else piece.rows
                values[places], flags[places] = rows["value"].to_numpy(), rows["flag"].to_numpy()
            flag = f"{names.heading(column.name).name}_flag"
            columns.append(pl.Series(column.name, values, nan_to_null=True))
            columns.append(pl.Series(flag, flags).replace(0, None))
        elif dates and (column.name,) == layout.time.columns and not part.times.has_nulls():
            plain = zones.zone_of(part.times) is None
            columns.append(part.times.alias(column.name) if plain else _text(column))
        else:
            columns.append(_text(column))
    titles = unique_names([column.name for column in columns])
    return pl.DataFrame(dict(zip(titles, columns, strict=True)))


def _table(source: Readings, verdicts: pl.DataFrame, *, fill: bool, dates: bool) -> pl.DataFrame:
    wrong = pl.col("flag").is_in([_SUSPECT, _FAIL])
    estimate = pl.col("expected").round_sig_figs(_SIGNIFICANT_FIGURES) if fill else None
    rows = verdicts.select(pl.when(~wrong).then("value").otherwise(estimate), "flag")
    if not source.parts:  # Readings that were never a file keep their tidy shape.
        return source.frame.select(map(_text, source.frame.drop("value"))).hstack(rows)
    by_part: dict[int, list[tuple[Piece, pl.DataFrame]]] = {id(part): [] for part in source.parts}
    start = 0
    for part, piece in in_order(list(source.parts)):
        by_part[id(part)].append((piece, rows.slice(start, len(piece.values))))
        start += len(piece.values)
    tables = []
    for part in source.parts:
        table = _mended(part, by_part[id(part)], dates=dates)
        if len(source.parts) > 1 and not part.sensors and not part.layout.wide:
            sensor = pl.lit(part.pieces[0].sensors[0]).alias("sensor")
            table = table.select(sensor, pl.exclude("sensor"))
        tables.append(table)
    return pl.concat(tables, how="diagonal_relaxed")


def _write_csv(table: pl.DataFrame, units: list[str], like: Part | None, path: Path) -> None:
    comma = like and any(style.decimal == "," for style in like.layout.styles.values())
    separator = ((like and like.sheet.separator) or ",").replace(" ", ",")
    text, numbers = pl.selectors.string().as_expr(), pl.selectors.float().as_expr()
    written = numbers.cast(pl.String).str.strip_suffix(".0")
    body = table.with_columns(
        pl.when(text.str.contains(_NUMBER)).then(text).otherwise(inert(text)),
        written.str.replace(".", ",", literal=True) if comma else written,
    )
    above = pl.DataFrame([table.columns, *([units] if any(units) else [])], orient="row")
    with path.open("wb") as file:
        above.select(inert(pl.all()).replace("", None)).write_csv(
            file,
            include_header=False,
            separator=separator,
            include_bom=not "".join(table.columns + units).isascii(),  # Or Excel garbles "°C".
        )
        body.write_csv(file, include_header=False, separator=separator)


def _write_xlsx(table: pl.DataFrame, units: list[str], path: Path) -> None:
    from xlsxwriter import Workbook

    above = [table.columns, *([units] if any(units) else [])]
    if len(table) + len(above) > _SHEET_ROWS or table.width > _SHEET_COLUMNS:
        raise InputError(
            f"{path.name}: {len(table):,} rows by {table.width:,} columns do not fit in a"
            " worksheet; write a .csv file"
        )
    numbers = pl.selectors.float().as_expr()
    table = table.with_columns(pl.when(numbers.is_finite()).then(numbers))
    settings = {"constant_memory": True, "default_date_format": "yyyy-mm-dd hh:mm:ss"}
    with Workbook(path, settings) as book:
        sheet = book.add_worksheet("cleaned")
        # Left alone, the library makes formulas and links of text that looks like them.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        sheet.freeze_panes(len(above), 0)
        for place, column in enumerate(table):
            longest = max(len(str(cell)) for cell in [column.name, *column.head(100)])
            sheet.set_column(place, place, min(28, 2 + longest))
        for number, row in enumerate(above):
            sheet.write_row(number, 0, row, book.add_format({"bold": not number}))
        for number, cells in enumerate(table.iter_rows(), len(above)):
            sheet.write_row(number, 0, cells)


def write_cleaned(
    source: Readings, verdicts: pl.DataFrame, path: str | os.PathLike[str], *, fill: bool = True
) -> None:
    """Write the input's rows and columns as CSV or xlsx, with each wrong value mended.

    Parameters
    ----------
    source
        The readings that were scanned. Several files become one table.
    verdicts
        ``value``, ``expected`` and ``flag`` for each row of ``source.frame``.
    path
        A name ending in ``.csv`` or ``.xlsx``, which may not be one of the inputs.
    fill
        Whether values flagged 3 or 4 give way to the expected value, where there is one, or
        are always left empty.
    """
    check_cleaned_path(path)
    if len(verdicts) != len(source.frame):
        raise ValueError(f"{len(verdicts)} verdicts were given for {len(source.frame)} readings")
    target = Path(path)
    xlsx = target.suffix.lower() == ".xlsx"
    table = _table(source, verdicts, fill=fill, dates=xlsx)
    under = {name: unit for part in source.parts for name, unit in part.sheet.units_row.items()}
    units = [under.get(name, "") for name in table.columns]
    with staged(target.parent, source.paths) as scratch:
        if xlsx:
            _write_xlsx(table, units, scratch / target.name)
        else:
            _write_csv(table, units, next(iter(source.parts), None), scratch / target.name)

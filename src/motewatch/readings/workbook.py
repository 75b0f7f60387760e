"""Read the worksheets of an Excel or OpenDocument workbook as text."""

import zipfile

import polars as pl

from motewatch.core.errors import InputError
from motewatch.readings.delimited import drop_blank_rows, new_sheet
from motewatch.readings.header import SEARCHED_ROWS, find_header
from motewatch.readings.names import key_of
from motewatch.readings.notes import listed, quoted
from motewatch.readings.options import ReadOptions
from motewatch.readings.sheet import EmptyError, Sheet
from motewatch.readings.sources import Source, unpacked_limit


def _exact(text: pl.Series, number: pl.Series) -> pl.Series:
    """Restore the digits past the ninth decimal, which the library's text drops."""
    cell, full = pl.col("text"), pl.col("number")
    rounded = cell.cast(pl.Float64, strict=False) != full
    exact = pl.when(rounded).then(full.cast(pl.String)).otherwise(cell)
    # A time of day on its own is stored as that time on the spreadsheet's day zero.
    bare = exact.str.strip_chars().str.replace(r"^1899-12-3[01] ", "").replace("", None)
    return pl.DataFrame({"text": text, "number": number}).select(bare.alias(text.name)).to_series()


def _sheet(cells: pl.DataFrame, source: Source, options: ReadOptions) -> Sheet:
    rows = [[cell or "" for cell in row] for row in cells.head(SEARCHED_ROWS).rows()]
    header = find_header(rows, options)
    body = cells.slice(header.start)
    body.columns = header.names[: body.width]
    body = body.with_columns(pl.lit(None, pl.String).alias(n) for n in header.names[body.width :])
    sheet = new_sheet(body, source, header, "workbook")
    sheet.lines = header.start + 1
    drop_blank_rows(sheet)
    return sheet


def _check_size(source: Source) -> None:
    if source.read(2) == b"PK":
        with source.open() as file, zipfile.ZipFile(file) as archive:
            if sum(part.file_size for part in archive.infolist()) > unpacked_limit(source):
                raise InputError("it unpacks to more than a workbook of its size can hold")


def read_workbook(source: Source, options: ReadOptions) -> list[Sheet]:
    """Read the worksheet that the options name, or else every visible one that is not empty."""
    import fastexcel

    _check_size(source)
    sheets = []
    try:
        book = fastexcel.read_excel(source.read())
        wanted = [name for name in book.sheet_names if key_of(name) == key_of(options.sheet or "")]
        if options.sheet and not wanted:
            raise InputError(
                f"--sheet: there is no {quoted(options.sheet)}; it has {listed(book.sheet_names)}"
            )
        for name in wanted if options.sheet else book.sheet_names:
            texts = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
            if not texts.width or (texts.visible != "visible" and not options.sheet):
                continue
            numbers = book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float")
            columns = zip(texts.to_polars(), numbers.to_polars(), strict=True)
            cells = pl.DataFrame([_exact(text, number) for text, number in columns])
            if cells.null_count().sum_horizontal().item() < cells.height * cells.width:
                sheets.append(_sheet(cells, source, options))
                sheets[-1].worksheet = name
    except fastexcel.FastExcelError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"the workbook cannot be read ({cause})") from error
    if not sheets:
        raise EmptyError("it is empty")
    if len(sheets) == 1:
        sheets[0].worksheet = None
    return sheets

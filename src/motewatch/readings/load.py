"""Turn whatever was given into sheets, choosing each file's format by its content."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import polars as pl

from motewatch.core.errors import InputError
from motewatch.readings.bulk import read_bulk
from motewatch.readings.delimited import HEAD_BYTES, read_delimited
from motewatch.readings.header import is_pattern, unique_names
from motewatch.readings.options import ReadOptions
from motewatch.readings.records import is_records, read_records
from motewatch.readings.sheet import Sheet
from motewatch.readings.sources import Source, find_files, is_workbook, unpack
from motewatch.readings.text import decode
from motewatch.readings.workbook import read_workbook

BULK_BYTES = 4 * HEAD_BYTES
PARQUET = b"PAR1"
_ARROW = b"ARROW1"
# The National Data Buoy Center's archives mark a missing value with nines, column by column.
_NDBC_MISSING = {
    **dict.fromkeys(("WSPD", "GST", "WVHT", "DPD", "APD", "VIS", "TIDE"), "99"),
    **dict.fromkeys(("WD", "WDIR", "MWD", "ATMP", "WTMP", "DEWP"), "999"),
    **dict.fromkeys(("BAR", "PRES"), "9999"),
}


@contextmanager
def naming(label: str) -> Iterator[None]:
    """Begin the message of any input error with the name of what was being read."""
    try:
        yield
    except InputError as error:
        error.args = (f"{label}: {error}",)
        raise
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0][:200]
        raise InputError(f"{label}: it cannot be read ({cause})") from error


def _from_pandas(table: Any) -> pl.DataFrame:
    import pandas as pd

    if isinstance(table, pd.Series):
        table = table.to_frame("value" if table.name is None else table.name)
    if any(name is not None for name in table.index.names) or table.index.dtype.kind == "M":
        if isinstance(table.index, pd.DatetimeIndex) and table.index.name is None:
            table = table.rename_axis("time")
        table = table.reset_index(allow_duplicates=True)
    levels = (name if isinstance(name, tuple) else (name,) for name in table.columns)
    names = unique_names([" ".join(map(str, parts)).strip() for parts in levels])
    return pl.DataFrame([_column(n, table.iloc[:, place]) for place, n in enumerate(names)])


def _column(name: str, column: Any) -> pl.Series:
    """Convert a pandas column without pyarrow, which pandas does not require."""
    import pandas as pd

    column = column.infer_objects()
    if isinstance(column.dtype, pd.DatetimeTZDtype):
        utc = _column(name, column.dt.tz_convert(None)).dt.replace_time_zone("UTC")
        zone = getattr(column.dtype.tz, "key", None) or getattr(column.dtype.tz, "zone", None)
        return utc.dt.convert_time_zone(zone) if zone else utc
    if column.dtype.kind == "M":
        times = column.to_numpy()
        coarse = times.dtype.name not in ("datetime64[ms]", "datetime64[us]", "datetime64[ns]")
        return pl.Series(name, times.astype("datetime64[us]") if coarse else times)
    if column.dtype.kind in "iub" and not column.hasnans:
        return pl.Series(name, column.to_numpy())
    if column.dtype.kind in "iuf":
        return pl.Series(name, column.to_numpy(float, na_value=float("nan")), nan_to_null=True)
    codes, distinct = pd.factorize(column)
    texts = pl.Series(name, [*map(str, distinct), None], pl.String)
    return texts.gather(codes)  # A missing cell has the code -1, which picks the last.


def _selectable(frame: pl.DataFrame) -> pl.DataFrame:
    if not any(map(is_pattern, frame.columns)):
        return frame
    return pl.DataFrame(dict(zip(unique_names(frame.columns), frame.get_columns(), strict=True)))


def as_frame(data: Any) -> pl.DataFrame | None:
    """Return data that is already a table as a Polars frame, and None for anything else."""
    if isinstance(data, pl.DataFrame | pl.LazyFrame):
        return _selectable(data if isinstance(data, pl.DataFrame) else data.collect())
    if type(data).__module__.partition(".")[0] == "pandas" and hasattr(data, "iloc"):
        return _from_pandas(data)
    return None


def sources_of(data: Any) -> list[Source]:
    """Return the sources behind paths, bytes or an open file."""
    if hasattr(data, "read"):
        content = data.read()
        data = content.encode() if isinstance(content, str) else content
    if isinstance(data, bytes | bytearray | memoryview):
        return [Source(None, content=bytes(data))]
    if not hasattr(data, "__fspath__") and (not hasattr(data, "__iter__") or hasattr(data, "keys")):
        raise InputError(f"expected paths, or a Polars or pandas frame, not {type(data).__name__}")
    return find_files(data)


def declare_missing(sheet: Sheet) -> Sheet:
    """Record the codes by which the sheet's format marks a missing value."""
    columns = sheet.frame.columns
    if columns[1:4] == ["MM", "DD", "hh"] and "WSPD" in columns:
        sheet.missing = _NDBC_MISSING
    return sheet


def _plain_sheets(source: Source, options: ReadOptions) -> list[Sheet]:
    start = source.read(4096)
    if start.startswith(PARQUET):
        return [Sheet(_selectable(pl.read_parquet(source.handle, glob=False)), source, "Parquet")]
    if start.startswith(_ARROW):
        return [Sheet(_selectable(pl.read_ipc(source.read())), source, "Arrow")]
    if is_workbook(source):
        return read_workbook(source, options)
    large = source.size > BULK_BYTES and not is_records(start.decode(errors="replace"))
    if large and (sheet := read_bulk(source, options)):
        return [sheet]
    text, encoding = decode(source.read(), options.encoding)
    if is_records(text):
        return [read_records(text, source)]
    return read_delimited(text, encoding, source, options)


def unpacked(source: Source) -> list[Source]:
    """Return the plain files within a source."""
    with naming(source.label):
        if not (sources := unpack(source)):
            raise InputError("the archive holds no data files")
    return sources


def sheets_of(source: Source, options: ReadOptions) -> list[Sheet]:
    """Read a plain file's tables."""
    with naming(source.label):
        return [declare_missing(sheet) for sheet in _plain_sheets(source, options)]


def paths_of(sources: list[Source]) -> tuple[Path, ...]:
    """Return the files on disk behind some sources."""
    return tuple(source.path for source in sources if source.path)

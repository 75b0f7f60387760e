"""Describe how to read an archive without reading it into memory."""

from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from typing import Any

import polars as pl

from motewatch.core.errors import InputError
from motewatch.core.threads import limit_threads, thread_count, thread_map
from motewatch.readings import ids, zones
from motewatch.readings.bulk import preview
from motewatch.readings.channels import Channel
from motewatch.readings.delimited import HALF_WRITTEN
from motewatch.readings.layout import EMPTY, find_layout
from motewatch.readings.load import PARQUET, declare_missing, naming, sources_of
from motewatch.readings.notes import counted, merge, sentence
from motewatch.readings.numbers import is_stray, plain_number, to_number, without_missing
from motewatch.readings.options import ReadOptions
from motewatch.readings.parts import name_from_files
from motewatch.readings.records import is_records
from motewatch.readings.sheet import NoReadingsError, Sheet
from motewatch.readings.sources import Source, is_packed
from motewatch.readings.stack import common_time, name_variables
from motewatch.readings.tidy import Part, Piece

_HEAD_ROWS = 20_000
_SPREAD_ROWS = 50_000

Collect = Callable[[pl.LazyFrame], pl.DataFrame]


@dataclass(frozen=True, slots=True)
class Portion:
    """Some ``rows`` as `scan_lazily` gives them, with about this many ``readings``."""

    label: str
    rows: pl.LazyFrame
    readings: int


@dataclass(frozen=True, slots=True)
class _Scan:
    """A file's ``height`` rows, the part that a sample of them gives, and what runs its queries."""

    rows: pl.LazyFrame
    height: int
    part: Part
    collect: Collect


def _stream(query: pl.LazyFrame) -> pl.DataFrame:
    return query.collect(engine="streaming")


def _stream_on(executor: Executor, query: pl.LazyFrame) -> pl.DataFrame:
    with seen_by_worker():
        return executor.submit(_stream, query).result()


@contextmanager
def seen_by_worker() -> Iterator[None]:
    """Explain why a file that was there when the reading was planned cannot be found."""
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(
            "it is gone, or a worker cannot see it; an archive must have the same path on every "
            "machine"
        ) from error


def _open(source: Source, options: ReadOptions, collect: Collect) -> tuple[pl.LazyFrame, Sheet]:
    # A worker may have another working folder.
    source = replace(source, path=source.path and source.path.absolute())
    start = source.read(4096)
    if start.startswith(PARQUET):
        rows = pl.scan_parquet(source.handle, glob=False, hive_partitioning=False)
        return rows, Sheet(pl.DataFrame(), source, "Parquet")
    plain = not is_packed(source) and not is_records(start.decode(errors="replace"))
    if not plain or (first := preview(source, options)) is None:
        raise InputError(
            "an archive must be Parquet or plain UTF-8 CSV; convert it, or scan it in memory"
        )
    rows = first.scan({}, {}).select(first.opening.header.names)
    rows = rows.select(pl.all().str.strip_chars().replace("", None))
    if first.half_written():
        rows = rows.head(collect(rows.select(pl.len())).item() - 1)
        first.sheet.notes.append(HALF_WRITTEN)
    return rows.filter(pl.any_horizontal(pl.all().is_not_null())), first.sheet


def _sample(rows: pl.LazyFrame, count: Collect, collect: Collect) -> tuple[pl.DataFrame, int]:
    """The first rows, which show how ids go together, and others from all over; and the height.

    That is taken by ``count``: a Parquet file states it, so it is not worth a worker's while.
    """
    head = rows.head(_HEAD_ROWS).collect()
    if len(head) < _HEAD_ROWS:
        return head, len(head)
    height = count(rows.select(pl.len())).item()
    step = (height // _SPREAD_ROWS) | 1
    later = rows.with_row_index("\0row").filter(pl.col("\0row") >= _HEAD_ROWS)
    spread = later.filter(pl.col("\0row") % step == 0).drop("\0row")
    return pl.concat([head, collect(spread)]), height


def _rows_with_values(rows: pl.LazyFrame, columns: list[str], collect: Collect) -> pl.DataFrame:
    """Search the whole file for numbers in columns that were empty in the sample."""
    if not columns:
        return pl.DataFrame()
    numbers = pl.col(columns).cast(pl.String).str.contains(r"\d")
    return collect(rows.filter(pl.any_horizontal(numbers)).head(_HEAD_ROWS))


def _scan(source: Source, options: ReadOptions, collect: Collect) -> _Scan:
    rows, sheet = _open(source, options, collect)
    sheet.frame, height = _sample(rows, _stream if sheet.format == "Parquet" else collect, collect)
    if not height:
        raise NoReadingsError("it has no rows of data")
    layout = find_layout(declare_missing(sheet), options)
    while len(more := _rows_with_values(rows, layout.left_out.get(EMPTY, []), collect)):
        unseen = layout.left_out[EMPTY]
        sheet.frame = pl.concat([sheet.frame, more])
        layout = find_layout(sheet, options)
        if layout.left_out.get(EMPTY) == unseen:
            break
    if layout.unit and sheet.frame[layout.unit].n_unique() > 1 and not layout.variable:
        raise InputError(f"the values are in several units; add --variable-column {layout.unit}")
    part = Part(sheet, layout, layout.time.times.values, None, notes=sheet.notes + layout.notes())
    if layout.sensor:
        part.sensors = ids.encode(sheet.frame[layout.sensor[-1]], trim=sheet.written)
    part.pieces = [_piece(channel) for channel in layout.channels]
    if not part.pieces:
        raise NoReadingsError("it has no values")
    part.times = part.times.clear()
    sheet.frame = sheet.frame.clear()  # Only the types are needed, and there may be many files.
    return _Scan(rows, height, part, collect)


def _piece(channel: Channel) -> Piece:
    sensors = [] if channel.sensor is None else [channel.sensor]
    return Piece(channel.column, channel.variable, channel.unit, None, pl.Series(), sensors, None)


def _time(part: Part, options: ReadOptions) -> pl.Expr:
    time = part.layout.time
    cells = time.times.convert(time.cells)
    if zones.zone_of(time.times.values):
        return cells.dt.convert_time_zone(options.timezone) if options.timezone else cells
    if options.timezone:
        return cells.dt.replace_time_zone(
            options.timezone, ambiguous="earliest", non_existent="null"
        )
    offset = time.offset_minutes
    return cells if offset is None else zones.at_offset(cells, offset)


def _number(part: Part, column: str, plain: bool = False) -> pl.Expr:
    """A column's values. It is much faster to know that they are all ``plain`` or missing."""
    style = part.layout.styles[column]
    if not ids.is_text(part.sheet.frame[column]):
        return without_missing(pl.col(column).cast(pl.Float64), style.missing)
    text = pl.col(column).cast(pl.String)
    return (
        without_missing(plain_number(text, style), style.missing)
        if plain
        else to_number(text, style)
    )


def _keys(part: Part, time: pl.Expr) -> dict[str, pl.Expr]:
    sheet, layout = part.sheet, part.layout
    keys = {"time": time}
    if layout.sensor:
        keys["sensor"] = layout.sensor_text(sheet)
    if layout.variable:
        dtype = sheet.frame[layout.variable].dtype
        keys["variable"] = ids.id_text(pl.col(layout.variable), dtype, trim=sheet.written)
    return keys


def _count_losses(scan: _Scan, keys: dict[str, pl.Expr]) -> bool:
    """Note what cannot be read, and say whether all the numbers are plain."""
    part = scan.part
    texts = {
        name: (pl.col(name).cast(pl.String), style)
        for name, style in part.layout.styles.items()
        if ids.is_text(part.sheet.frame[name])
    }
    odd = [
        text.is_not_null() & plain_number(text, style).is_null() for text, style in texts.values()
    ]
    strays = [
        is_stray(text, _number(part, name), style).sum() for name, (text, style) in texts.items()
    ]
    dressed = [
        (own & _number(part, name).is_not_null()).sum()
        for name, own in zip(texts, odd, strict=True)
    ]
    lost = pl.any_horizontal(key.is_null() for key in keys.values())
    titles = part.sheet.frame.columns if part.sheet.written else []
    moved = ((pl.col(name).is_in(titles) & (pl.col(name) != name)).sum() for name in titles)
    counts = scan.rows.filter(pl.any_horizontal(lost, *odd)).select(
        lost=lost.sum(),
        stray=pl.sum_horizontal(pl.lit(0), *strays),
        moved=pl.sum_horizontal(pl.lit(0), *moved),
        dressed=pl.sum_horizontal(pl.lit(0), *dressed),
    )
    rows, cells, headers, unplain = scan.collect(counts).row(0)
    if headers and rows:
        raise InputError("its columns change part-way; split it there, or scan it in memory")
    if rows:
        part.notes.append(f"left out {counted(rows, 'row')} without a readable time or an id")
    if cells:
        part.notes.append(f"read {counted(cells, 'cell')} of stray text as missing")
    return not unplain


def _tidy(
    rows: pl.LazyFrame, part: Part, keys: dict[str, pl.Expr], *, stacked: bool, plain: bool
) -> pl.LazyFrame:
    values = {
        str(place): _number(part, piece.column, plain) for place, piece in enumerate(part.pieces)
    }
    rows = rows.select(**keys, **values).drop_nulls(list(keys))
    if "sensor" not in keys and not part.layout.wide:
        rows = rows.with_columns(sensor=pl.lit(part.pieces[0].sensors[0]))
    pieces = dict(zip(values, part.pieces, strict=True))
    if not stacked:
        named = (pl.col(place).alias(piece.variable) for place, piece in pieces.items())
        return rows.select("time", "sensor", *named)
    index = [name for name in rows.collect_schema() if name not in values]
    rows = rows.unpivot(list(values), index=index, variable_name="column")
    column = pl.col("column")
    variable = column.replace_strict({place: piece.variable for place, piece in pieces.items()})
    if "variable" in keys:
        several = pl.concat_str("variable", variable, separator=" ")
        variable = several if len(pieces) > 1 else pl.col("variable")
    sensor = pl.col("sensor")
    if part.layout.wide:
        sensor = column.replace_strict({place: piece.sensors[0] for place, piece in pieces.items()})
    return rows.select("time", sensor.alias("sensor"), variable.alias("variable"), "value")


def _needs_stacking(part: Part) -> bool:
    clash = any(piece.variable in ("time", "sensor", "variable") for piece in part.pieces)
    return part.layout.wide or bool(part.layout.variable) or clash


def scan_lazily(paths: Any, options: ReadOptions | None = None) -> tuple[pl.LazyFrame, list[str]]:
    """Plan the reading of Parquet and plain UTF-8 CSV files of any size.

    The layout is worked out as by ``read_readings``, from a sample. Each file is streamed to take
    that sample and to count what cannot be read.

    Returns
    -------
    rows
        ``time``, ``sensor`` (String) and a Float64 column for each variable. If any file is wide
        or has a column of variable names: ``time``, ``sensor``, ``variable`` (String), ``value``.
        Missing values are null, even for a sensor that never reports the variable.
    notes
        Sentences on what was assumed, left out or counted.
    """
    portions, notes = plan_reading(paths, options)
    return pl.concat((each.rows for each in portions), how="diagonal"), notes


def plan_reading(
    paths: Any, options: ReadOptions | None, most: int = 2**62, executor: Executor | None = None
) -> tuple[list[Portion], list[str]]:
    """As `scan_lazily`, but file by file, with Parquet in slices of ``most`` readings.

    The files are streamed on the ``executor``, but for those that hold a quarter of the archive:
    one worker would be slower over them than all the cores here.
    """
    options, sources = options or ReadOptions(), sources_of(paths)
    if options.timezone:
        zones.check_zone(options.timezone)
    size = sum(source.size for source in sources)

    def attempt(source: Source) -> _Scan | NoReadingsError:
        sent = executor and 4 * source.size < size and partial(_stream_on, executor)
        try:
            with naming(source.label):
                return _scan(source, options, sent or _stream)
        except NoReadingsError as error:
            if not source.found:
                raise
            return error

    # Each query that runs here takes every core, and memory of its own.
    at_once = None if executor else min(thread_count(), 2)
    with limit_threads(at_once):
        attempts = thread_map(attempt, sources)
    scans = [each for each in attempts if isinstance(each, _Scan)]
    skipped = [each for each in attempts if isinstance(each, NoReadingsError)]
    if not scans:
        raise skipped[0]
    parts = [scan.part for scan in scans]
    notes = [f"skipped {error}" for error in skipped] + name_from_files(parts, ())
    notes += name_variables([piece for part in parts for piece in part.pieces])[1]
    times = [_time(part, options) for part in parts]
    types = [
        (scan.part.sheet.label, scan.rows.select(time).collect_schema().dtypes()[0])
        for scan, time in zip(scans, times, strict=True)
    ]
    common, stacked = common_time(types), any(map(_needs_stacking, parts))

    def cut(timed: tuple[_Scan, pl.Expr]) -> list[Portion]:
        scan, part = timed[0], timed[0].part
        keys, label = _keys(part, timed[1].cast(common)), part.sheet.label
        with naming(label):
            plain = _count_losses(scan, keys)
        readings = scan.height * len(part.pieces)
        count = -(-readings // most) if part.sheet.format == "Parquet" else 1
        height = -(-scan.height // count)
        slices = [scan.rows.slice(at, height) for at in range(0, scan.height, height)]
        return [
            Portion(label, _tidy(rows, part, keys, stacked=stacked, plain=plain), readings // count)
            for rows in (slices if count > 1 else [scan.rows])
        ]

    with limit_threads(at_once):
        portions = list(chain(*thread_map(cut, zip(scans, times, strict=True))))
    said = merge((part.sheet.label, part.notes) for part in parts)
    return portions, said + [sentence(note) for note in notes]

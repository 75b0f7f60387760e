"""An archive's files: whether they are too large for memory, and what they hold."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from motewatch.core.arrays import Ints
from motewatch.core.errors import InputError
from motewatch.readings import ReadOptions, read_readings, scan_lazily
from motewatch.readings.load import PARQUET, naming, paths_of, sources_of
from motewatch.readings.notes import counted, listed, sentence
from motewatch.readings.positions import match_ids
from motewatch.readings.read import read_positions
from motewatch.readings.records import is_records
from motewatch.readings.sources import Source, is_packed

# An in-memory scan of this many readings takes about 4 GB.
IN_MEMORY_READINGS = 20_000_000
BATCH_READINGS = 4_000_000
_HEAD_BYTES, _HEAD_ROWS = 2**18, 5_000


def is_archive(paths: Any) -> bool:
    """Whether these are Parquet or plain CSV files with too many readings to scan in memory.

    Only Parquet footers and the first lines of CSV files are read.
    """
    guesses = [_readings_in(source) for source in sources_of(paths)]
    return None not in guesses and sum(filter(None, guesses)) > IN_MEMORY_READINGS


def _readings_in(source: Source) -> float | None:
    """About how many values a file has beside time and id. None if it cannot be read in pieces."""
    head = source.read(_HEAD_BYTES)
    if head.startswith(PARQUET):
        with naming(source.label):
            rows = pl.scan_parquet(source.handle, glob=False)
            height: int = rows.select(pl.len()).collect().item()
            return height * max(1, sum(t.is_numeric() for t in rows.collect_schema().dtypes()))
    if is_packed(source) or b"\0" in head or is_records(head[:4096].decode(errors="replace")):
        return None
    lines = head.count(b"\n")
    separators = max(head.count(b";"), head.count(b"\t")) or head.count(b",")
    return max(lines, separators - lines) * source.size / max(len(head), 1)


@dataclass(frozen=True)
class Archive:
    """``rows`` are those of `scan_lazily`.

    By variable, ``counts`` has each sensor's number of values, and ``moments`` a sorted sample
    of their times, in ticks.
    """

    rows: pl.LazyFrame
    time: pl.Datetime
    sensors: list[str]
    counts: dict[str, Ints]
    moments: dict[str, Ints]
    positions: pl.DataFrame | None
    units: dict[str, str]
    notes: list[str]
    files: tuple[Path, ...]
    paths: tuple[Path, ...]


def batches(rows: pl.LazyFrame) -> Iterator[dict[str, pl.DataFrame]]:
    """Stream the rows: ``time``, ``sensor`` and ``value`` for each variable of each batch."""
    columns = rows.collect_schema().names()[2:]
    stacked = "variable" in columns
    size = BATCH_READINGS // (1 if stacked else len(columns))
    with naming("the archive"):
        for batch in rows.collect_batches(chunk_size=size, engine="streaming"):
            if stacked:
                parts = batch.partition_by("variable", as_dict=True, include_key=False)
                yield {str(name): part for (name,), part in parts.items()}
            else:
                keys = batch.select("time", "sensor")
                yield {name: keys.with_columns(value=batch[name]) for name in columns}


def open_archive(paths: Any, sensors: Any, options: ReadOptions | None, stride: int) -> Archive:
    """Count an archive's readings in one pass, and sample the time of every ``stride``-th."""
    table = None if sensors is None else read_positions(sensors, options)
    placed = table.paths if table else ()
    skipped = {path.resolve() for path in placed}
    found = sources_of(paths)
    sources = [s for s in found if not s.path or s.path.resolve() not in skipped] or found
    rows, notes = scan_lazily(paths if sources == found else list(paths_of(sources)), options)
    tallies: dict[str, pl.DataFrame] = {}
    moments: dict[str, list[Ints]] = defaultdict(list)
    passed: dict[str, int] = defaultdict(int)
    for batch in batches(rows):
        for name, part in batch.items():
            given = part.filter(pl.col("value").is_not_nan())
            own = given.group_by("sensor").agg(count=pl.len().cast(pl.Int64))
            tallies[name] = (
                pl.concat([tallies.get(name, own.clear()), own]).group_by("sensor").sum()
            )
            times = given["time"].to_physical().gather_every(stride, -passed[name] % stride)
            moments[name].append(times.to_numpy().copy())
            passed[name] += given.height
    tallies = {name: tally for name, tally in tallies.items() if tally.height}
    if not tallies:
        raise InputError("the archive has no readings")
    ids = pl.concat(tallies.values()).select(pl.col("sensor").unique().sort())
    names = ids["sensor"].to_list()
    counts = {
        name: ids.join(tally, "sensor", "left", maintain_order="left")["count"].fill_null(0)
        for name, tally in tallies.items()
    }
    positions = match_ids(table.frame, names) if table else None
    if table and positions is not None:
        unplaced = sorted(set(names) - set(positions["sensor"]))
        if len(unplaced) == len(names):
            raise InputError(f"no sensor of the readings ({listed(names)}) has a position")
        missing = f"no position for {counted(len(unplaced), 'sensor')}: {listed(unplaced)}"
        notes += [sentence(missing)] * bool(unplaced) + table.notes
    time: Any = rows.collect_schema()["time"]
    return Archive(
        rows,
        time,
        names,
        {name: count.to_numpy() for name, count in counts.items()},
        {name: np.sort(np.concatenate(moments[name])) for name in counts},
        positions,
        _units(sources[0], options),
        notes,
        paths_of(sources),
        paths_of(sources) + placed,
    )


def _units(source: Source, options: ReadOptions | None) -> dict[str, str]:
    """The units that the first rows of a file state."""
    head: Any = source.read(_HEAD_BYTES)
    if head.startswith(PARQUET):
        head = pl.scan_parquet(source.handle, glob=False).head(_HEAD_ROWS).collect()
    # The first rows alone may be ambiguous, as in the order of day and month.
    with suppress(InputError):
        return read_readings(head, None, options).units
    return {}

"""An archive's files: whether they are too large for memory, and what they hold."""

from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from motewatch.api.archive import census
from motewatch.core.errors import InputError
from motewatch.readings import ReadOptions, Table, read_readings
from motewatch.readings.lazy import Portion, plan_reading
from motewatch.readings.load import PARQUET, naming, paths_of, sources_of
from motewatch.readings.notes import counted, listed, sentence
from motewatch.readings.positions import match_ids
from motewatch.readings.read import read_positions
from motewatch.readings.records import is_records
from motewatch.readings.sources import Source, is_packed

# An in-memory scan of this many readings takes about 4 GB.
IN_MEMORY_READINGS = 20_000_000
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
    """``paths`` are the ``files`` and any of positions."""

    portions: list[Portion]
    time: pl.Datetime
    positions: Table | None
    units: dict[str, str]
    notes: list[str]
    files: tuple[Path, ...]
    paths: tuple[Path, ...]

    def place(self, sensors: list[str]) -> tuple[pl.DataFrame | None, list[str]]:
        """The positions of these sensors, and notes on them."""
        if self.positions is None:
            return None, []
        positions = match_ids(self.positions.frame, sensors)
        unplaced = sorted(set(sensors) - set(positions["sensor"]))
        if len(unplaced) == len(sensors):
            raise InputError(f"no sensor of the readings ({listed(sensors)}) has a position")
        missing = f"no position for {counted(len(unplaced), 'sensor')}: {listed(unplaced)}"
        return positions, [sentence(missing)] * bool(unplaced) + self.positions.notes


def open_archive(
    paths: Any, sensors: Any, options: ReadOptions | None, executor: Executor | None
) -> Archive:
    """Work out how to read an archive."""
    table = None if sensors is None else read_positions(sensors, options)
    placed = table.paths if table else ()
    skipped = {path.resolve() for path in placed}
    found = sources_of(paths)
    sources = [s for s in found if not s.path or s.path.resolve() not in skipped] or found
    files = paths_of(sources)
    given = paths if sources == found else list(files)
    portions, notes = plan_reading(given, options, census.BATCH_READINGS, executor)
    time: Any = portions[0].rows.collect_schema()["time"]
    return Archive(
        census.bundles(portions),
        time,
        table,
        _units(sources[0], options),
        notes,
        files,
        files + placed,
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

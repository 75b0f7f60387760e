"""What a scan hands back, and how it is saved."""

import os
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from motewatch.core.errors import InputError
from motewatch.core.output import staged, write_csv
from motewatch.diagnosis.schema import count_flags
from motewatch.readings import Readings, check_cleaned_path, write_cleaned
from motewatch.report.findings import counts
from motewatch.report.page import json_values
from motewatch.report.scan import scan_page

SUMMARY_VERSION = 1
_TABLES = ("readings.parquet", "incidents.csv", "sensors.csv")


@dataclass(frozen=True, repr=False, eq=False)
class ScanResult:
    """The verdicts on a sensor network. `motewatch.diagnosis.schema` lists each frame's columns.

    Attributes
    ----------
    readings
        One row for every value given, with its expected value, score and flag.
    incidents
        Faults, lies and real events, worst first.
    sensors
        Trust, status and advice for each sensor, least trusted first.
    aggregates
        The network's mean, sum, minimum and maximum over time, leaving out what is wrong.
    positions
        ``sensor``, ``x`` and ``y`` in metres, and ``lat`` and ``lon`` if they were given.
    units
        The unit of each variable that has one.
    notes
        What was assumed, left out or counted on the way.
    source
        The input as it was read.
    """

    readings: pl.DataFrame
    incidents: pl.DataFrame
    sensors: pl.DataFrame
    aggregates: pl.DataFrame
    positions: pl.DataFrame | None = None
    units: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    source: Readings | None = None

    def __repr__(self) -> str:
        return (
            f"<ScanResult: {self.readings.height:,} readings, {self.sensors.height:,} sensors, "
            f"{self.incidents.height:,} incidents>"
        )

    @property
    def flag_counts(self) -> Counter[int]:
        """How many readings have each flag."""
        return count_flags(self.readings)

    @property
    def files(self) -> list[Path]:
        """The files that the readings came from."""
        sources = [part.sheet.source for part in self.source.parts] if self.source else []
        return list(dict.fromkeys(source.name for source in sources if source and source.name))

    def summary(self) -> dict[str, Any]:
        """Counts, sensors, incidents, units and notes as JSON values, with ISO 8601 times."""
        return {
            "version": SUMMARY_VERSION,
            "counts": counts(self),
            "sensors": json_values(self.sensors.to_dicts()),
            "incidents": json_values(self.incidents.to_dicts()),
            "units": dict(self.units),
            "notes": list(self.notes),
        }

    def html(self) -> str:
        """The report, as one offline page."""
        return scan_page(self)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the four frames and ``report.html`` into ``folder``; return the report's path.

        If anything fails, what the folder held before stays as it was.
        """
        check_outputs(Path(folder))
        with staged(folder, self.source.paths if self.source else ()) as scratch:
            with ThreadPoolExecutor(1) as beside:
                page = beside.submit(self.html)
                self.readings.write_parquet(scratch / "readings.parquet")
                self.aggregates.write_parquet(scratch / "aggregates.parquet")
                write_csv(self.incidents, scratch / "incidents.csv")
                write_csv(self.sensors, scratch / "sensors.csv")
            (scratch / "report.html").write_bytes(page.result().encode())
        return Path(folder) / "report.html"

    def write_cleaned(self, path: str | os.PathLike[str], *, fill: bool = True) -> None:
        """Write the input's rows and columns as ``.csv`` or ``.xlsx``, with a flag for each value.

        A flagged value gives way to its expected value or, without ``fill``, to an empty cell.
        """
        source = self.source or Readings(
            self.readings.select("time", "sensor", "variable", "value")
        )
        write_cleaned(source, self.readings, path, fill=fill)


def check_outputs(folder: Path, cleaned: Path | None = None) -> None:
    """Refuse, before a scan is spent on them, places that its output could not or must not take."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: the output must be a folder, but this is a file")
    if cleaned is not None:
        check_cleaned_path(cleaned)
        if cleaned.resolve() in [(folder / name).resolve() for name in _TABLES]:
            raise InputError(f"{cleaned}: the scan writes this file; pick another --clean")
    if (folder / "aggregates.parquet").exists() or (folder / "report.html").exists():
        return
    for name in _TABLES:
        if (folder / name).is_file():
            raise InputError(
                f"{folder / name}: the output would replace this file, which is not from an "
                "earlier scan; pick another --out"
            )

"""What a scan hands back, and how it is saved."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from motewatch.core.output import staged, write_csv
from motewatch.report.scan import scan_page

if TYPE_CHECKING:
    from motewatch.readings import Readings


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
    source: "Readings | None" = None

    def __repr__(self) -> str:
        return (
            f"<ScanResult: {self.readings.height:,} readings, {self.sensors.height:,} sensors, "
            f"{self.incidents.height:,} incidents>"
        )

    @property
    def paths(self) -> tuple[Path, ...]:
        """The files that were scanned."""
        return () if self.source is None else tuple(self.source.paths)

    def html(self) -> str:
        """The report, as one offline page."""
        return scan_page(self)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the four frames and ``report.html`` into ``folder``; return the report's path.

        If anything fails, what the folder held before stays as it was.
        """
        with staged(folder, self.paths) as scratch:
            self.readings.write_parquet(scratch / "readings.parquet")
            self.aggregates.write_parquet(scratch / "aggregates.parquet")
            write_csv(self.incidents, scratch / "incidents.csv")
            write_csv(self.sensors, scratch / "sensors.csv")
            (scratch / "report.html").write_bytes(self.html().encode())
        return Path(folder) / "report.html"

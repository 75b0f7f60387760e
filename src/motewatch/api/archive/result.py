"""What the scan of an archive hands back."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from motewatch.api.result import ScanResult


@dataclass(frozen=True, repr=False, eq=False)
class Overview(ScanResult):
    """Every incident and sensor, the readings worth plotting, and the count of all ``flags``."""

    flags: Counter[int] = field(kw_only=True)
    paths: tuple[Path, ...] = field(kw_only=True)

    @property
    def files(self) -> list[Path]:
        """The files that the readings came from."""
        return list(self.paths)

    @property
    def flag_counts(self) -> Counter[int]:
        """How many of all the archive's readings have each flag."""
        return self.flags


@dataclass(frozen=True, repr=False, eq=False)
class ArchiveResult:
    """A `ScanResult` whose two large frames stay in ``folder``, where all has been saved.

    ``overview`` is what the report shows: every incident and sensor, and some of the readings.
    """

    folder: Path
    overview: Overview

    def __repr__(self) -> str:
        return f"<ArchiveResult in {self.folder}: {self.incidents.height:,} incidents>"

    @property
    def readings(self) -> pl.LazyFrame:
        """One row for every value given, variable by variable."""
        return pl.scan_parquet(self.folder / "readings.parquet", glob=False)

    @property
    def aggregates(self) -> pl.LazyFrame:
        """The network's mean, sum, minimum and maximum over time, leaving out what is wrong."""
        return pl.scan_parquet(self.folder / "aggregates.parquet", glob=False)

    @property
    def incidents(self) -> pl.DataFrame:
        """Faults, lies and real events, worst first."""
        return self.overview.incidents

    @property
    def sensors(self) -> pl.DataFrame:
        """Trust, status and advice for each sensor, least trusted first."""
        return self.overview.sensors

    @property
    def notes(self) -> list[str]:
        """What was assumed, left out or counted on the way."""
        return self.overview.notes

    @property
    def report(self) -> Path:
        """The offline page."""
        return self.folder / "report.html"

    def summary(self) -> dict[str, Any]:
        """Counts, sensors, incidents, units and notes as JSON values."""
        return self.overview.summary()

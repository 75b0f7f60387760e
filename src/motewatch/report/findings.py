"""A scan's findings in an operator's terms, shared by the report and the terminal."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

import polars as pl

from motewatch.diagnosis.schema import FLAGGED, Flag

TO_VISIT = ("failed", "lying", "faulty", "silent")


class Scan(Protocol):
    """What the views need of a `motewatch.ScanResult`."""

    @property
    def readings(self) -> pl.DataFrame: ...
    @property
    def incidents(self) -> pl.DataFrame: ...
    @property
    def sensors(self) -> pl.DataFrame: ...
    @property
    def aggregates(self) -> pl.DataFrame: ...
    @property
    def positions(self) -> pl.DataFrame | None: ...
    @property
    def units(self) -> Mapping[str, str]: ...
    @property
    def notes(self) -> Sequence[str]: ...
    @property
    def paths(self) -> Sequence[Path]: ...


def category() -> pl.Expr:
    """Sort incidents into ``fault``, ``lie``, ``event``, ``undecided`` and ``dropout``."""
    kind = pl.col("kind")
    return (
        pl.when(kind.is_in(["event", "undecided", "dropout"]))
        .then(kind)
        .when(kind.is_in(["replay", "clone"]) | pl.col("group").is_not_null())
        .then(pl.lit("lie"))
        .otherwise(pl.lit("fault"))
        .alias("category")
    )


def counts(scan: Scan) -> dict[str, int]:
    """The headline figures of a scan."""
    flag, categories = scan.readings["flag"], scan.incidents.select(category()).to_series()
    return {
        "readings": scan.readings.height,
        "flagged": sum(int((flag == value).sum()) for value in FLAGGED),
        "unchecked": int((flag == int(Flag.UNCHECKED)).sum()),
        "missing": int((flag == int(Flag.MISSING)).sum()),
        "sensors": scan.sensors.height,
        "to_visit": int(scan.sensors["status"].is_in(TO_VISIT).sum()),
        "incidents": scan.incidents.height,
        "faults": int((categories == "fault").sum()),
        "lies": int((categories == "lie").sum()),
        "events": int((categories == "event").sum()),
        "undecided": int((categories == "undecided").sum()),
        "dropouts": int((categories == "dropout").sum()),
    }

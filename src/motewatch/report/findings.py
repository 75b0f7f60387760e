"""A scan's findings in an operator's terms, shared by the report and the terminal."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

import polars as pl

from motewatch.core.errors import InputError
from motewatch.diagnosis.schema import FLAGGED, KINDS, Flag

TO_VISIT = ("failed", "lying", "faulty", "silent")


class Scan(Protocol):
    """What the views need of a `motewatch.ScanResult`."""

    @property
    def readings(self) -> pl.DataFrame: ...
    @property
    def flag_counts(self) -> Counter[int]: ...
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
    def files(self) -> Sequence[Path]: ...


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


def incident_filter(names: Iterable[str]) -> pl.Expr:
    """Select incidents by kind, by category, or as ``any``: everything but real events.

    A name may be several, joined by commas.
    """
    known = ("any", "fault", "lie", *KINDS)
    wanted = [part.strip().lower() for name in names for part in name.split(",")]
    for name in wanted:
        if name not in known:
            raise InputError(f"{name!r} is no kind of incident; choose from {', '.join(known)}")
    kind = pl.col("kind")
    return kind.is_in(wanted) | category().is_in(wanted) | (kind.ne("event") & ("any" in wanted))


def percent(share: float) -> str:
    """A share as a percentage that rounds to neither 0 nor 100 unless it is exactly that."""
    if 0 < share < 0.001:
        return "<0.1%"
    if 0.995 <= share < 1:
        return ">99%"
    return f"{share:.1%}" if 0 < share < 0.1 else f"{share:.0%}"


def counts(scan: Scan) -> dict[str, int]:
    """The headline figures of a scan."""
    flags, categories = scan.flag_counts, scan.incidents.select(category()).to_series()
    return {
        "readings": flags.total(),
        "flagged": sum(flags[flag] for flag in FLAGGED),
        "unchecked": flags[Flag.UNCHECKED],
        "missing": flags[Flag.MISSING],
        "sensors": scan.sensors.height,
        "to_visit": int(scan.sensors["status"].is_in(TO_VISIT).sum()),
        "incidents": scan.incidents.height,
        "faults": int((categories == "fault").sum()),
        "lies": int((categories == "lie").sum()),
        "events": int((categories == "event").sum()),
        "undecided": int((categories == "undecided").sum()),
        "dropouts": int((categories == "dropout").sum()),
    }

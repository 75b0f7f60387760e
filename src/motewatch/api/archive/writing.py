"""Write the results of a scan in pieces."""

from collections import Counter
from itertools import groupby
from pathlib import Path

import polars as pl

from motewatch.api.archive.finishing import Totals
from motewatch.api.archive.pieces import Cut, Piece
from motewatch.api.archive.result import Overview
from motewatch.api.archive.scratch import read_frame, write_frame
from motewatch.api.archive.source import Archive
from motewatch.core.output import write_csv
from motewatch.diagnosis.conclusions import notes_on
from motewatch.diagnosis.incidents import Incident, incident_frame
from motewatch.diagnosis.quantity import Quantity
from motewatch.diagnosis.schema import aggregates_schema
from motewatch.diagnosis.trust import rate_tallies

_SHOWN_STEPS = 4_000


def write_results(
    archive: Archive,
    positions: pl.DataFrame | None,
    quantities: dict[Cut, Quantity],
    totals: dict[Piece, Totals],
    incidents: list[Incident],
    scratch: Path,
) -> Overview:
    """Write all but the readings into ``scratch``."""
    aggregates = _write_aggregates(quantities, scratch / "aggregates.parquet")
    notes = list(archive.notes)
    for cut, quantity in quantities.items():
        odd = sum((totals[p].oddities for p in cut.pieces if p in totals), Counter[str]())
        notes += notes_on(cut.variable, quantity, odd)
    tallies = (
        pl.concat(each.tallies for each in totals.values())
        .group_by("sensor")
        .agg(pl.exclude("first", "last").sum(), pl.col("first").min(), pl.col("last").max())
    )
    listed = incident_frame(incidents, archive.time)
    overview = Overview(
        pl.concat(each.shown for each in totals.values()),
        listed,
        rate_tallies(tallies, listed),
        aggregates,
        positions,
        archive.units,
        notes,
        flags=sum((each.flags for each in totals.values()), Counter[int]()),
        paths=archive.files,
    )
    write_csv(overview.incidents, scratch / "incidents.csv")
    write_csv(overview.sensors, scratch / "sensors.csv")
    (scratch / "report.html").write_bytes(overview.html().encode())
    return overview


def _write_aggregates(quantities: dict[Cut, Quantity], path: Path) -> pl.DataFrame:
    """Merge the districts' aggregates; return as many of the steps as the report can use."""
    files: list[Path] = []
    shown = []
    for cut, quantity in quantities.items():
        stored = [piece for piece in cut.pieces if (piece.folder / "totals").exists()]
        for slab, pieces in groupby(stored, lambda piece: piece.slab):
            totals = pl.concat(read_frame(piece.folder / "totals") for piece in pieces)
            if len(cut.layout.owned) > 1:
                totals = _merged(totals, quantity).cast(aggregates_schema(cut.time))
            files.append(cut.folder / f"totals-{slab}")
            write_frame(totals, files[-1])
            stride = totals.height * cut.layout.slabs // _SHOWN_STEPS + 1
            shown.append(
                totals.group_by(step=pl.int_range(pl.len()) // stride, maintain_order=True)
                .agg(
                    pl.col("time", "variable").first(),
                    pl.col("mean", "sum").mean(),
                    pl.col("min", "trusted").min(),
                    pl.col("max").max(),
                )
                .select(totals.columns)
            )
    pl.scan_ipc(files, glob=False).sink_parquet(path)
    return pl.concat(shown)


def _merged(totals: pl.DataFrame, quantity: Quantity) -> pl.DataFrame:
    mean, total = pl.col("mean"), pl.col("sum")
    # How many sensors a mean is of. An angle has no sum, and a mean of zero does not tell.
    heard = (total / mean).fill_nan(None).fill_null(pl.col("trusted")) * mean.is_not_null()
    overall = total.sum() / heard.sum()
    if quantity.kind == "angle":
        y, x = ((heard * part).sum() for part in (mean.radians().sin(), mean.radians().cos()))
        overall = pl.arctan2(y, x).degrees()
        overall = overall if quantity.signed else overall % 360
    return (
        totals.group_by("time", "variable")
        .agg(
            pl.when(heard.sum() > 0).then(overall).alias("mean"),
            pl.when(total.count() > 0).then(total.sum()).alias("sum"),
            pl.col("min").min(),
            pl.col("max").max(),
            pl.col("trusted").sum(),
        )
        .sort("time")
    )

"""Gather the pieces' stored verdicts and aggregates into one Parquet file each."""

from collections import defaultdict
from pathlib import Path

import polars as pl

from motewatch.api.archive.spill import Piece, read_frame, write_frame
from motewatch.diagnosis.quantity import Quantity
from motewatch.diagnosis.schema import aggregates_schema, readings_schema

_SHOWN_STEPS = 4_000


def _by_block(pieces: list[Piece], name: str) -> list[list[Path]]:
    files = defaultdict(list)
    for piece in pieces:
        for path in piece.folder.glob(f"{name}-*"):
            files[int(path.name.removeprefix(f"{name}-"))].append(path)
    return [files[block] for block in sorted(files)]


def write_readings(pieces: dict[str, list[Piece]], time: pl.Datetime, path: Path) -> None:
    """Variable by variable, and block by block."""
    frames = [
        pl.scan_ipc([file for block in _by_block(own, "verdicts") for file in block], glob=False)
        for own in pieces.values()
    ]
    pl.concat(frame.cast(readings_schema(time)) for frame in frames).sink_parquet(path)


def write_aggregates(
    pieces: dict[str, list[Piece]], quantities: dict[str, Quantity], time: pl.Datetime, path: Path
) -> pl.DataFrame:
    """Merge the districts' aggregates; return as many of the steps as the report can use."""
    files: list[Path] = []
    shown = []
    for name, own in pieces.items():
        blocks = _by_block(own, "totals")
        for parts in blocks:
            totals = pl.concat(map(read_frame, parts))
            if len(parts) > 1:
                totals = _merged(totals, quantities[name]).cast(aggregates_schema(time))
            files.append(parts[0].with_name(f"merged-{len(files)}"))
            write_frame(totals, files[-1])
            stride = totals.height * len(blocks) // _SHOWN_STEPS + 1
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

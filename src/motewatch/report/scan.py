"""The report of a scan: its data as JSON, and one script that draws it.

A live page calls ``motewatch.showScan(data)`` with each fresh `scan_data`; what the reader has
selected, filtered and zoomed stays as it was.
"""

from collections.abc import Sequence
from typing import Any

import polars as pl

from motewatch.report.findings import TO_VISIT, Scan, category, counts
from motewatch.report.page import asset, element, page, table
from motewatch.report.scan_series import (
    MARGIN_STEPS,
    MAX_POINTS,
    PLOTTED_SENSORS,
    PLOTTED_WITNESSES,
    pack_series,
)

DATA_VERSION = 1
MAX_INCIDENTS = 50_000
_AGGREGATE_POINTS = 1_000
_STRAY_SPANS = 3
_SCRIPTS = ("scan-model", "scan-overview", "scan-series", "scan-charts", "scan-lists", "scan")


def _clock(name: str) -> pl.Expr:
    """Milliseconds on the data's own clock, which is the one that the summaries quote."""
    return pl.col(name).dt.replace_time_zone(None).dt.epoch("ms")


def _number(text: pl.Expr, names: Sequence[str]) -> pl.Expr:
    return text.cast(pl.String).cast(pl.Enum(names)).to_physical().cast(pl.Int32)


def _columns(frame: pl.DataFrame) -> dict[str, list[Any]]:
    """Column by column, with null for what JSON cannot hold."""
    floats = pl.col(pl.Float32, pl.Float64)
    return frame.with_columns(pl.when(floats.is_finite()).then(floats)).to_dict(as_series=False)


def _sensors(scan: Scan) -> pl.DataFrame:
    """Every sensor that the scan mentions, the rated ones first and in their order."""
    mentioned = pl.concat(
        [
            scan.sensors["sensor"],
            scan.readings["sensor"].unique().cast(pl.String).sort(),
            scan.incidents["sensors"].explode(),
            scan.incidents["witnesses"].explode(),
        ]
    )
    names = mentioned.drop_nulls().unique(maintain_order=True).to_frame("sensor")
    sensors = names.join(scan.sensors, "sensor", "left", maintain_order="left")
    if scan.positions is not None:
        places = scan.positions.select("sensor", "x", "y").unique("sensor")
        sensors = sensors.join(places, "sensor", "left", maintain_order="left")
    status = pl.col("status").fill_null("unchecked")
    return sensors.with_columns(status, visit=status.is_in(TO_VISIT))


def _incidents(scan: Scan, sensors: list[str], variables: list[str]) -> pl.DataFrame:
    return scan.incidents.head(MAX_INCIDENTS).with_columns(
        category(),
        _number(pl.col("variable"), variables),
        pl.col("sensors", "witnesses").fill_null([]).list.eval(_number(pl.element(), sensors)),
        pl.col("size").round_sig_figs(4),
        pl.col("confidence").round(3),
        # When clocks go back, an end can read earlier than its start.
        start=pl.min_horizontal(_clock("start"), _clock("end")),
        end=pl.max_horizontal(_clock("start"), _clock("end")),
    )


def _aggregates(aggregates: pl.DataFrame) -> dict[str, Any]:
    """Each variable's mean and range, in as many steps as a plot can show."""
    piece = pl.int_range(pl.len(), dtype=pl.Int64) * _AGGREGATE_POINTS // pl.len()
    return {
        str(variable): _columns(
            rows.sort("time")
            .group_by(piece.alias("piece").set_sorted(), maintain_order=True)
            .agg(
                pl.col("time").first(),
                pl.col("mean").mean().round_sig_figs(8),
                pl.col("min").min(),
                pl.col("max").max(),
                pl.col("trusted").min(),
            )
            .select(_clock("time"), "mean", "min", "max", "trusted")
        )
        for (variable,), rows in aggregates.partition_by("variable", as_dict=True).items()
    }


def _bulk(times: pl.Series) -> list[Any]:
    """The first and last time, leaving out stray dates such as a reset clock's 1970."""
    sample = times.gather_every(len(times) // 10_000 + 1).sort()
    if len(sample) >= 100:
        low, high = sample[len(sample) // 100], sample[-1 - len(sample) // 100]
        reach = _STRAY_SPANS * (high - low)
        times = times.filter(times.is_between(low - reach, high + reach))
    return [times.min(), times.max()]


def scan_data(scan: Scan, max_points: int = MAX_POINTS) -> dict[str, Any]:
    """Everything the views show, as plain JSON values, with about ``max_points`` readings at most.

    Further columns of the incidents are passed on; ``open`` marks one that is still going on.
    """
    sensors = _sensors(scan)
    names = sensors["sensor"].to_list()
    mentioned = scan.readings["variable"].unique(maintain_order=True), scan.incidents["variable"]
    variables = [name for column in mentioned for name in column.drop_nulls()]
    variables = list(dict.fromkeys(variables))
    incidents = _incidents(scan, names, variables)

    readings = scan.readings.select(
        _clock("time"),
        "value",
        "expected",
        "flag",
        series=_number(pl.col("variable"), variables) * len(names)
        + _number(pl.col("sensor"), names),
    )
    first_series = pl.col("variable").fill_null(0) * len(names)
    windows = incidents.select(
        "start",
        "end",
        series=pl.col("sensors") + first_series,
        witness_series=pl.col("witnesses") + first_series,
    )
    times = pl.concat([readings["time"], incidents["start"], incidents["end"]])
    notes, bulk = list(scan.notes), _bulk(times)
    if bulk != [times.min(), times.max()]:
        notes.append("Some readings are dated far from the rest, and lie outside the overview.")
    if scan.incidents.height > MAX_INCIDENTS:
        notes.append(f"This page holds the worst {MAX_INCIDENTS:,} incidents; the CSV has all.")
    return {
        "version": DATA_VERSION,
        "counts": counts(scan),
        "start": times.min(),
        "end": times.max(),
        "bulk": bulk,
        "zone": getattr(scan.readings.schema["time"], "time_zone", None),
        "variables": [{"name": name, "unit": scan.units.get(name)} for name in variables],
        "notes": notes,
        "sensors": _columns(sensors),
        "incidents": _columns(incidents),
        "aggregates": _aggregates(scan.aggregates),
        "plots": {
            "sensors": PLOTTED_SENSORS,
            "witnesses": PLOTTED_WITNESSES,
            "marginSteps": MARGIN_STEPS,
        },
        "readings": pack_series(readings, windows, max_points),
    }


def _title(scan: Scan) -> str:
    match scan.files:
        case []:
            return "Sensor network scan"
        case [path]:
            return f"Scan of {path.name}"
        case paths:
            return f"Scan of {len(paths):,} files"


def scan_page(
    scan: Scan,
    *before: object,
    title: str | None = None,
    scripts: Sequence[str] = (),
    max_points: int = MAX_POINTS,
) -> str:
    """The whole report. ``before`` goes above its views, and ``scripts`` run after them."""
    fallback = element("noscript", element("p", "The plots need JavaScript."), table(scan.sensors))
    views = "\n".join(asset(f"{name}.js") for name in _SCRIPTS)
    return page(
        title or _title(scan),
        *before,
        element("div", id="scan"),
        fallback,
        data=scan_data(scan, max_points),
        scripts=[f'"use strict";\n{{\n{views}}}', *scripts],
        styles=[asset("scan.css")],
    )

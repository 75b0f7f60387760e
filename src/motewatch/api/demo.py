"""Generate a network, plant troubles in it, scan it, and compare the two accounts."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from motewatch.api.result import ScanResult, check_outputs
from motewatch.api.scan import scan
from motewatch.core.output import staged, write_csv
from motewatch.readings.generate import Network, generate_network
from motewatch.readings.generate_model import UNITS

# Named so that they can replace neither a scan's outputs nor a user's own files.
READINGS, POSITIONS, PLANTED = "demo-readings.csv", "demo-positions.csv", "demo-planted.csv"
_WHOLE_SENSOR_KINDS = ("event", "dropout")


@dataclass(frozen=True, eq=False)
class Demo:
    """``planted`` lists the troubles, each with its ``outcome``; ``others`` are false alarms."""

    result: ScanResult
    planted: pl.DataFrame
    others: pl.DataFrame
    report: Path


def _overlapping(trouble: dict[str, Any], incidents: pl.DataFrame) -> pl.DataFrame:
    return incidents.filter(
        pl.col("start") <= trouble["end"],
        pl.col("end") >= trouble["start"],
        pl.col("sensors").list.eval(pl.element().is_in(trouble["sensors"])).list.any(),
        pl.col("variable").eq(trouble["variable"]) | (trouble["kind"] in _WHOLE_SENSOR_KINDS),
    )


def _outcome(trouble: dict[str, Any], near: pl.DataFrame) -> str:
    """Judge by the incidents that cover at least a third of the trouble, on each of its sensors."""
    start, end = trouble["start"], trouble["end"]
    shared = pl.min_horizontal("end", end) - pl.max_horizontal("start", start)
    covering = near.filter(3 * shared >= end - start).sort(shared, descending=True)
    if covering.is_empty():
        return "missed" if near.is_empty() else "found in part"
    liars = trouble["kind"] == "liars"
    right = covering.filter(
        pl.col("group").is_not_null() if liars else pl.col("kind") == trouble["kind"]
    )
    if right.is_empty():
        kind = covering["kind"][0]
        return f"taken for {kind}" if "event" in (kind, trouble["kind"]) else f"found as {kind}"
    named = set(right["sensors"].explode()) & set(trouble["sensors"])
    total = len(trouble["sensors"])
    return "found" if len(named) == total else f"found on {len(named)} of {total}"


def compare(planted: pl.DataFrame, incidents: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Add an ``outcome`` to each planted trouble, and list the incidents that overlap none."""
    outcomes, explained = [], []
    for trouble in planted.iter_rows(named=True):
        near = _overlapping(trouble, incidents)
        outcomes.append(_outcome(trouble, near))
        explained += near["id"].to_list()
    return (
        planted.with_columns(outcome=pl.Series(outcomes, dtype=pl.String)),
        incidents.filter(~pl.col("id").is_in(explained)),
    )


def _write_inputs(network: Network, folder: Path) -> None:
    def timed(frame: pl.DataFrame) -> pl.DataFrame:
        return frame.with_columns(pl.col(pl.Datetime).dt.to_string("%Y-%m-%d %H:%M"))

    headings = {name: f"{name} ({unit})" for name, unit in UNITS.items()}
    labels = network.planted.explode("sensors").rename({"sensors": "sensor"}).drop("size")
    with staged(folder) as scratch:
        write_csv(timed(network.frame()).rename(headings), scratch / READINGS)
        write_csv(network.positions, scratch / POSITIONS)
        write_csv(timed(labels), scratch / PLANTED)


def demo(
    folder: str | os.PathLike[str],
    seed: int = 0,
    progress: Callable[[str, float], None] | None = None,
) -> Demo:
    """Write a generated network into ``folder``, scan those files, and save the result there.

    The scan is the ordinary one, and is told nothing of what was planted.
    """
    place, network = Path(folder), generate_network(seed=seed)
    check_outputs(place)
    _write_inputs(network, place)
    result = scan(place / READINGS, place / POSITIONS, progress=progress)
    return Demo(result, *compare(network.planted, result.incidents), result.save(place))

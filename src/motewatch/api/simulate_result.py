"""What a simulation hands back, and how it is saved."""

import os
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from motewatch.core.errors import InputError
from motewatch.core.output import staged, write_csv
from motewatch.network.topology import Topology
from motewatch.report.simulation import simulation_page

_TIME = pl.Datetime("us")
SCHEMAS = {
    "protocols": pl.Schema(
        {"protocol": pl.String(), "messages": pl.Int64(), "bytes": pl.Int64()}
        | dict.fromkeys(["joules", "precision", "recall", "max_error"], pl.Float64())
        | {"family": pl.String(), "truth": pl.String()}
        | dict.fromkeys(["fault_precision", "fault_recall", "fault_f1", "roc_auc"], pl.Float64())
        | dict.fromkeys(["share_sent", "within_tolerance", "bytes_vs_central"], pl.Float64())
        | dict.fromkeys(["busiest_joules", "idle_joules"], pl.Float64())
        | {"leaf_memory": pl.Int64(), "node_memory": pl.Int64(), "summary": pl.String()}
    ),
    "nodes": pl.Schema(
        dict.fromkeys(["protocol", "sensor"], pl.String())
        | {"messages": pl.Int64(), "bytes": pl.Int64(), "joules": pl.Float64()}
        | {"leaf_memory": pl.Int64(), "node_memory": pl.Int64(), "died": _TIME}
    ),
    "roc": pl.Schema(
        {"protocol": pl.String()}
        | dict.fromkeys(["false_positive_rate", "true_positive_rate"], pl.Float64())
    ),
    "aggregates": pl.Schema(
        {"time": _TIME}
        | dict.fromkeys(["mean", "sum", "min", "max"], pl.Float64())
        | {"trusted": pl.Int64()}
        | dict.fromkeys(["plain_mean", "median", "trimmed_mean", "clipped_mean"], pl.Float64())
        | {"honest_mean": pl.Float64()}
    ),
    "spans": pl.Schema(
        dict.fromkeys(["protocol", "sensor", "verdict"], pl.String())
        | {"start": _TIME, "end": _TIME}
    ),
}


@dataclass(frozen=True, repr=False, eq=False)
class SimulationResult:
    """A comparison of protocols. ``docs/simulate.md`` explains every column.

    Attributes
    ----------
    protocols
        One row for each protocol: what it cost, and what it found or missed.
    nodes
        Each sensor's traffic, energy and memory under each protocol.
    roc
        Points on each detector's ROC curve against the faults.
    aggregates
        What ``kalman`` delivered at each step, beside plain and resilient aggregates.
    spans
        The verdicts of ``kalman``, and the spans that acquisition protocols left unconfirmed.
    topology, sensors, roles
        The tree of cells, the sensors' names in its order, and what befell each of them.
    headline, tolerance, notes
        What was replayed, the error allowed, and what was assumed.
    """

    protocols: pl.DataFrame
    nodes: pl.DataFrame
    roc: pl.DataFrame
    aggregates: pl.DataFrame
    spans: pl.DataFrame
    topology: Topology
    sensors: list[str]
    roles: list[str]
    headline: str
    tolerance: str
    notes: list[str]
    paths: tuple[Path, ...] = ()

    def __repr__(self) -> str:
        return (
            f"<SimulationResult: {self.protocols.height} protocols, {len(self.sensors):,} sensors>"
        )

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the five frames as CSV, and ``report.html``; return the report's path."""
        check_folder(Path(folder))
        with staged(folder, self.paths) as scratch:
            for name in SCHEMAS:
                write_csv(getattr(self, name), scratch / f"{name}.csv")
            (scratch / "report.html").write_bytes(simulation_page(self).encode())
        return Path(folder) / "report.html"


def check_folder(folder: Path) -> None:
    """Refuse to replace files that no earlier simulation wrote."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder}: the output must be a folder, but this is a file")
    for name, schema in SCHEMAS.items():
        if (path := folder / f"{name}.csv").is_file():
            with path.open("rb") as file:
                if file.readline(1000).strip() != ",".join(schema).encode():
                    raise _stranger(path)
    if (folder / "report.html").exists() and not (folder / "protocols.csv").exists():
        raise _stranger(folder / "report.html")


def _stranger(path: Path) -> InputError:
    return InputError(
        f"{path}: the output would replace this file, which is not from an earlier simulation; "
        "pick another --out"
    )

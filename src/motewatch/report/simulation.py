"""The report of a simulation, and the tables that the terminal shows too."""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
import polars as pl

from motewatch.network.topology import Topology
from motewatch.report import simulation_figures as figures
from motewatch.report.findings import percent
from motewatch.report.page import Html, bullets, cell_text, element, page, section, table


class Simulation(Protocol):
    """The parts of a simulation's result that the report reads."""

    @property
    def protocols(self) -> pl.DataFrame: ...
    @property
    def nodes(self) -> pl.DataFrame: ...
    @property
    def roc(self) -> pl.DataFrame: ...
    @property
    def aggregates(self) -> pl.DataFrame: ...
    @property
    def topology(self) -> Topology: ...
    @property
    def sensors(self) -> list[str]: ...
    @property
    def roles(self) -> list[str]: ...
    @property
    def headline(self) -> str: ...
    @property
    def tolerance(self) -> str: ...
    @property
    def notes(self) -> list[str]: ...


def _two_places(value: float) -> str:
    return f"{value:.2f}"


def _share(value: float) -> str:
    return f"{value:.1%}" if 0.001 <= value < 0.9995 or value > 1 else percent(value)


# Each column: its heading, which ends in a space if it is right-aligned, and how it is written.
_Columns = dict[str, tuple[str, Callable[[Any], str]]]
_COSTS: _Columns = {
    "protocol": ("protocol", str),
    "messages": ("messages ", cell_text),
    "bytes_vs_central": ("bytes ", _share),
    "joules": ("joules ", cell_text),
}
_DETECTION: _Columns = _COSTS | {
    "precision": ("precision ", _two_places),
    "recall": ("recall ", _two_places),
    "truth": ("truth", str),
    "fault_f1": ("fault F1 ", _two_places),
}
_ACQUISITION: _Columns = _COSTS | {
    "share_sent": ("sent ", _share),
    "max_error": ("max error ", cell_text),
    "within_tolerance": ("in tolerance ", _share),
}
_FAULTS: _Columns = {
    "fault_precision": ("fault precision ", _two_places),
    "fault_recall": ("fault recall ", _two_places),
    "roc_auc": ("ROC AUC ", _two_places),
}
_MORE: _Columns = {
    "busiest_joules": ("busiest node's joules ", cell_text),
    "node_memory": ("memory, bytes ", cell_text),
    "summary": ("what it does", str),
}
_STYLE = """
.pairs { grid-template-columns: repeat(auto-fit, minmax(min(520px, 100%), 1fr)); }
th.number { white-space: normal; }
.scroll { max-height: none; }
"""
TRUTHS = (
    "Precision and recall are against the same detector run offline on every reading (exact) "
    "or, where there is none, against the faults."
)


def comparisons(simulation: Simulation, wide: bool) -> dict[str, tuple[list[str], list[list[str]]]]:
    """The headings and rows of each table, by its title. ``wide`` adds columns for a page."""
    copying = pl.col("family") == "acquisition"
    parts = {
        "Finding outliers": (~copying, _DETECTION | (_FAULTS | _MORE if wide else {})),
        f"Copying the readings to within {simulation.tolerance}": (
            copying,
            _ACQUISITION | (_MORE if wide else {}),
        ),
    }
    return {
        title: (
            [heading for heading, _ in columns.values()],
            [
                [
                    "–" if row[name] is None else write(row[name])
                    for name, (_, write) in columns.items()
                ]
                for row in rows
            ],
        )
        for title, (wanted, columns) in parts.items()
        if (rows := simulation.protocols.filter(wanted).to_dicts())
    }


def remarks(simulation: Simulation) -> list[str]:
    """What a reader needs to know to read the tables."""
    protocols = simulation.protocols
    idle = cell_text(protocols["idle_joules"].max())
    lines = [TRUTHS] if protocols["truth"].is_not_null().any() else []
    costs = f"Bytes are a share of central's. Joules leave out idle listening, another {idle} J."
    return [*lines, costs, *simulation.notes]


def _table(headings: list[str], rows: list[list[str]]) -> Html:
    def line(tag: str, cells: list[str]) -> Html:
        styles = ("number" if heading.endswith(" ") else None for heading in headings)
        pairs = zip(cells, styles, strict=True)
        return element("tr", *(element(tag, cell.strip(), class_=css) for cell, css in pairs))

    body = element("tbody", *(line("td", row) for row in rows))
    return element(
        "div", element("table", element("thead", line("th", headings)), body), class_="scroll"
    )


def _aggregate_errors(aggregates: pl.DataFrame) -> Html:
    names = {"mean": "kalman"} | {
        name: name.replace("_", " ")
        for name in ("plain_mean", "median", "trimmed_mean", "clipped_mean")
    }
    errors = [(aggregates[name] - aggregates["honest_mean"]).abs() for name in names]
    columns = {
        "aggregate": list(names.values()),
        "mean error": np.array([error.mean() for error in errors], float),
        "largest error": np.array([error.max() for error in errors], float),
    }
    return table(pl.DataFrame(columns))


def simulation_page(simulation: Simulation) -> str:
    """One offline page: the comparison, the network, accuracy, and each node's load."""
    protocols = simulation.protocols
    colours = figures.colours(protocols["protocol"])
    detectors = protocols.filter(pl.col("fault_recall").is_not_null())
    copiers = protocols.filter(pl.col("share_sent").is_not_null())
    panels = [
        section(
            "The network",
            figures.network(simulation.topology, simulation.sensors, simulation.roles),
            lead="Each cell is drawn at its centre. Its members take turns to lead it.",
        )
    ]
    if detectors.height:
        panels += [
            section(
                "Accuracy against bytes",
                figures.accuracy(detectors, colours),
                lead="F1 against the faults. Higher and further left is better.",
            ),
            section(
                "ROC curves",
                figures.curves(simulation.roc, colours),
                lead="How well each protocol's scores would rank the faults at any threshold.",
            ),
        ]
    if copiers.filter(family="acquisition").height:
        panels.append(
            section(
                "Fidelity against bytes",
                figures.fidelity(copiers, colours),
                lead=f"The share of the sink's copy that is within {simulation.tolerance}.",
            )
        )
    panels += [
        section(title, figures.spread(simulation.nodes, column, unit, colours), lead=lead)
        for title, column, unit, lead in (
            ("Energy per node", "joules", "joules", "The busiest node's battery runs out first."),
            (
                "Memory per node",
                "node_memory",
                "bytes",
                "Its own model, and any that it held as a leader.",
            ),
        )
    ]
    aggregation = None
    if simulation.aggregates.height:
        aggregation = section(
            "Secure aggregation",
            element(
                "div",
                figures.aggregates(simulation.aggregates),
                _aggregate_errors(simulation.aggregates),
                class_="columns",
            ),
            lead="Error against the mean of the readings that are not faults. Only kalman ran "
            "on the network; the others were given every reading, with no loss or forgery.",
        )
    return page(
        "Protocols compared",
        *(section(title, _table(*rows)) for title, rows in comparisons(simulation, True).items()),
        section("Notes", bullets(remarks(simulation))),
        element("div", *panels, class_="columns pairs"),
        aggregation,
        subtitle=simulation.headline,
        styles=[_STYLE],
    )

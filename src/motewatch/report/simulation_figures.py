"""The figures of a simulation's report."""

from collections.abc import Iterable, Mapping
from itertools import cycle
from typing import Any

import numpy as np
import polars as pl

from motewatch.network.topology import Topology
from motewatch.report.page import BLUE, GREEN, GREY, ORANGE, PURPLE, RED, Html, figure

_INK = "#1c2530"
_COLOURS = (BLUE, ORANGE, GREEN, RED, PURPLE, "#1aa3c4", "#a6761d", "#d660a6")
_ROLES = {"healthy": BLUE, "died": _INK, "compromised": RED, "compromised leader": PURPLE}
_BYTES_AXIS = {
    "type": "log",
    "title": {"text": "bytes on the air"},
    "dtick": "D2",
    "tickformat": "~s",
}
MOST_POINTS = 1500
MOST_LABELS = 60


def colours(protocols: Iterable[str]) -> dict[str, str]:
    """A colour for each protocol, with the baseline in ink."""
    others = [name for name in protocols if name != "central"]
    return {"central": _INK} | dict(zip(others, cycle(_COLOURS)))


def _titled(text: str, **axis: Any) -> dict[str, Any]:
    return {"title": {"text": text}, **axis}


def network(topology: Topology, sensors: list[str], roles: list[str]) -> Html:
    """The sensors, their cells and the sink, joined as a tree."""
    centres, count = topology.centres, topology.sensor_count
    traces: list[dict[str, Any]] = []
    for links, width in ((range(count), 1), (topology.cells, 2)):
        ends = [(centres[one], centres[topology.parents[one]], (np.nan, np.nan)) for one in links]
        x, y = np.reshape(ends, (-1, 2)).T
        line = {"color": "#c5ccd4" if width == 1 else "#ebc49d", "width": width}
        traces.append(
            {
                "x": x,
                "y": y,
                "mode": "lines",
                "line": line,
                "hoverinfo": "skip",
                "showlegend": False,
            }
        )
    for role, colour in _ROLES.items():
        if chosen := [sensor for sensor in range(count) if roles[sensor] == role]:
            traces.append(
                {
                    "x": centres[chosen, 0],
                    "y": centres[chosen, 1],
                    "name": "sensor" if role == "healthy" else role,
                    "text": [sensors[sensor][:24] for sensor in chosen],
                    "mode": "markers+text" if count <= MOST_LABELS else "markers",
                    "textposition": "top center",
                    "textfont": {"size": 9, "color": GREY},
                    "hoverinfo": "text",
                    "marker": {
                        "color": colour,
                        "size": 8 if count <= 200 else 4,
                        "symbol": "x" if role == "died" else "circle",
                    },
                }
            )
    cells = list(topology.cells)
    sizes = [(4 if count <= 200 else 1) + 2 * topology.tiers[cell] for cell in cells]
    for name, places, marker in (
        ("cell", cells, {"color": ORANGE, "symbol": "square", "size": sizes}),
        ("sink", [topology.sink], {"color": GREEN, "symbol": "star", "size": 16}),
    ):
        text = [f"{name}: {len(topology.members[place]):,} sensors" for place in places]
        x, y = centres[places].T
        traces.append(
            {
                "x": x,
                "y": y,
                "name": name,
                "mode": "markers",
                "marker": marker,
                "text": text,
                "hoverinfo": "text",
            }
        )
    return figure(traces, {"xaxis": _titled("metres"), "yaxis": {"scaleanchor": "x"}}, 420)


def _against_bytes(
    rows: pl.DataFrame, heights: pl.Series, palette: Mapping[str, str], axis: dict[str, Any]
) -> Html:
    rows = rows.with_columns(height=heights).sort("bytes")
    # Of two neighbours, the higher has its label above and the lower below.
    levels = rows["height"].to_numpy()
    around = np.convolve(np.pad(levels, 1, "edge"), [0.5, 0, 0.5], "valid")
    lower = (levels < around) | ((levels == around) & (np.arange(len(levels)) % 2 == 1))
    sides = np.where(lower, "bottom center", "top center")
    trace = {
        "x": rows["bytes"],
        "y": rows["height"],
        "text": rows["protocol"],
        "mode": "markers+text",
        "textposition": sides,
        "cliponaxis": False,
        "marker": {"size": 11, "color": [palette[name] for name in rows["protocol"]]},
        "hovertemplate": "%{text}: %{y:.3f}, %{x:,} bytes<extra></extra>",
    }
    return figure([trace], {"xaxis": _BYTES_AXIS, "yaxis": axis}, 420)


def accuracy(detectors: pl.DataFrame, palette: Mapping[str, str]) -> Html:
    """Each detector's F1 against its traffic."""
    f1 = detectors["fault_f1"]
    return _against_bytes(detectors, f1, palette, _titled("F1", range=[-0.08, 1.08]))


def fidelity(copiers: pl.DataFrame, palette: Mapping[str, str]) -> Html:
    """The share of each copy that is within tolerance, against its traffic."""
    within = copiers["within_tolerance"]
    depth = max(1 - min(within), 0.04)
    axis = _titled("within tolerance", range=[1 - 1.2 * depth, 1 + 0.15 * depth], tickformat=".0%")
    return _against_bytes(copiers, within, palette, axis)


def curves(roc: pl.DataFrame, palette: Mapping[str, str]) -> Html:
    """The ROC curves, over the diagonal of chance."""
    chance = {"color": GREY, "dash": "dot", "width": 1}
    traces = [{"x": [0, 1], "y": [0, 1], "mode": "lines", "line": chance, "showlegend": False}] + [
        {
            "x": points["false_positive_rate"].round(5),
            "y": points["true_positive_rate"].round(5),
            "name": name,
            "mode": "lines",
            "line": {"color": palette[name]},
        }
        for (name,), points in roc.group_by("protocol", maintain_order=True)
    ]
    axes = {"xaxis": _titled("good readings flagged"), "yaxis": _titled("faults flagged")}
    return figure(traces, axes, 420)


def spread(nodes: pl.DataFrame, column: str, unit: str, palette: Mapping[str, str]) -> Html:
    """How one figure is spread over the nodes, for each protocol: its range and quartiles."""
    traces = []
    for (name,), rows in nodes.filter(pl.col(column) > 0).group_by("protocol", maintain_order=True):
        parts = ("lowerfence", "q1", "median", "q3", "upperfence")
        quartiles = np.quantile(rows[column].to_numpy(), np.linspace(0, 1, 5))[:, None]
        box = {
            "type": "box",
            "y": [name],
            "orientation": "h",
            "name": name,
            "marker": {"color": palette[name]},
        }
        traces.append(box | dict(zip(parts, quartiles, strict=True)))
    layout = {
        "xaxis": _titled(unit, type="log", dtick=1, tickformat=",~g"),
        "yaxis": {"autorange": "reversed", "dtick": 1},
        "showlegend": False,
    }
    return figure(traces, layout, 420)


def aggregates(frame: pl.DataFrame) -> Html:
    """The error of three aggregates over time. Each point is the worst of its stretch."""
    stretch = pl.int_range(pl.len()) // -(-frame.height // MOST_POINTS)
    lines = {
        "plain_mean": ("plain mean", RED),
        "median": ("median", ORANGE),
        "mean": ("kalman", BLUE),
    }
    errors = [(pl.col(name) - pl.col("honest_mean")).abs().max() for name in lines]
    worst = frame.group_by(stretch.alias("stretch"), maintain_order=True).agg(
        pl.first("time"), *errors
    )
    traces = [
        {
            "x": worst["time"],
            "y": worst[column],
            "name": name,
            "mode": "lines",
            "line": {"color": colour, "width": 1},
        }
        for column, (name, colour) in lines.items()
    ]
    return figure(traces, {"yaxis": _titled("error")}, 300)

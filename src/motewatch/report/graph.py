"""The report on a graph: its sub-networks drawn, with the odd nodes marked."""

from typing import Any

import networkx as nx
import numpy as np
import polars as pl
from scipy.sparse import csr_array, triu

from motewatch.core.arrays import Floats, Ints
from motewatch.report.page import (
    GREY,
    PALETTE,
    RED,
    Html,
    bullets,
    cards,
    figure,
    page,
    section,
    table,
)

_MOST_NODES = 450
_MOST_LINKS = 6000
_NAMED_IN_SUBNETWORK = 5
_COLOURS = [colour for colour in PALETTE if colour not in (RED, GREY)] + ["#3aa6c4", "#a08a1f"]


def _drawn_nodes(graph: csr_array, top: int) -> Ints:
    """Every node of a small graph; of a large one, the top nodes and those around them."""
    if graph.shape[0] <= _MOST_NODES:
        return np.arange(graph.shape[0])
    chosen = list(range(min(max(top, 1), _MOST_NODES // 5)))
    share = _MOST_NODES // len(chosen)
    for node in chosen.copy():
        chosen += graph.indices[graph.indptr[node] : graph.indptr[node + 1]][: share - 1].tolist()
    return np.unique(chosen)


def _drawing(nodes: pl.DataFrame, graph: csr_array, positions: Floats | None) -> Html:
    if positions is None or np.isnan(positions).any():
        layout = nx.spring_layout(nx.from_scipy_sparse_array(graph), iterations=100, seed=0)
        positions = np.array([layout[node] for node in range(nodes.height)]).round(4)
    a, b = (ends[:_MOST_LINKS] for ends in triu(graph).nonzero())
    strokes = np.stack([positions[a], positions[b], np.full((len(a), 2), np.nan)], 1).reshape(-1, 2)
    placed = nodes.with_columns(x=positions[:, 0], y=positions[:, 1])

    def dots(part: pl.DataFrame, name: str, marker: dict[str, Any]) -> dict[str, Any]:
        return {
            "x": part["x"],
            "y": part["y"],
            "text": part["node"],
            "customdata": part["summary"],
            "name": name,
            "mode": "markers",
            "marker": marker,
            "hovertemplate": "%{text}: %{customdata}<extra></extra>",
        }

    links = {"x": strokes[:, 0], "y": strokes[:, 1], "mode": "lines", "showlegend": False}
    traces = [links | {"line": {"color": "#d5dbe1", "width": 0.7}, "hoverinfo": "skip"}]
    for group, colour in enumerate(_COLOURS):
        members = placed.filter(subnetwork=group)
        traces.append(dots(members, f"sub-network {group}", {"color": colour, "size": 8}))
    rest = placed.filter(pl.col("subnetwork").fill_null(len(_COLOURS)) >= len(_COLOURS))
    traces.append(dots(rest, "other", {"color": GREY, "size": 6}))
    ring = {"symbol": "circle-open", "color": RED, "size": 18, "line": {"width": 2.5}}
    labelled = {"mode": "markers+text", "textposition": "top center", "textfont": {"color": RED}}
    traces.append(dots(placed.filter("outlier"), "odd", ring) | labelled)
    hidden = {"visible": False}
    return figure(traces, {"xaxis": hidden, "yaxis": hidden, "hovermode": "closest"}, 620)


def graph_page(
    nodes: pl.DataFrame,
    graph: csr_array,
    positions: Floats | None,
    top: int,
    notes: list[str],
    source: str,
) -> str:
    """The whole report. ``nodes`` is oddest first, and orders ``graph`` and ``positions``."""
    drawn = _drawn_nodes(graph, top)
    drawing = _drawing(
        nodes[drawn], graph[drawn][:, drawn], None if positions is None else positions[drawn]
    )
    part = (
        "" if len(drawn) == nodes.height else " Only the top nodes and their neighbours are drawn."
    )
    judged, removed = nodes.drop_nulls("score"), nodes.filter(pl.col("score").is_null())
    groups = (
        judged.group_by("subnetwork")
        .agg(
            pl.len().alias("nodes"),
            pl.col("node").filter("outlier").alias("odd nodes"),
            pl.col("node").head(_NAMED_IN_SUBNETWORK).alias("oddest first"),
        )
        .sort("subnetwork", nulls_last=True)
    )
    figures = {
        "nodes": nodes.height,
        "links": graph.nnz // 2,
        "sub-networks": groups["subnetwork"].count(),
        "odd nodes": int(nodes["outlier"].sum()),
    }
    return page(
        "The oddest nodes",
        cards(figures),
        section("Network", drawing, lead=f"Colour is the sub-network; odd nodes are ringed.{part}"),
        section(
            "Top nodes",
            table(judged.head(top)),
            lead="Baseline is how many standard deviations a node is from its neighbours' mean.",
        ),
        section("Sub-networks", table(groups)),
        section("Left out", table(removed.select("node", "summary"))) if removed.height else None,
        section("Notes", bullets(notes)),
        subtitle=source,
    )

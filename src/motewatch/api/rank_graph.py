"""Rank the nodes of a graph, or many snapshots of one."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from motewatch.api.rank import Ranking, rank_measurements
from motewatch.api.rank_links import Nodes, read_link_table, read_links, read_nodes, snapshot_table
from motewatch.core.arrays import Floats
from motewatch.core.errors import InputError
from motewatch.core.output import staged, write_csv
from motewatch.detectors.base import check_count
from motewatch.detectors.ensemble import make_detector
from motewatch.explain import Explainer
from motewatch.explain.graph import NodeScores, dbod, spatial_outliers
from motewatch.explain.subnetworks import adjacency, degrees, in_clique
from motewatch.readings import ReadOptions, read_table
from motewatch.report.graph import graph_page
from motewatch.report.rank import Wording
from motewatch.report.rank_text import headline

_LEAST_NODES = 3


@dataclass(frozen=True, repr=False, eq=False)
class NodeRanking:
    """A graph's nodes, oddest first.

    Attributes
    ----------
    nodes
        ``node``, ``score``, ``rank``, ``outlier``, ``subnetwork``, ``degree``, the spatial test's
        score as ``baseline``, and a ``summary``. Nodes that the filter removed come last, with
        no score.
    graph, positions
        The links and any positions, in the order of ``nodes``.
    """

    nodes: pl.DataFrame
    graph: csr_array
    positions: Floats | None
    shown: int
    notes: list[str]
    paths: tuple[Path, ...]

    def __repr__(self) -> str:
        return f"<NodeRanking: {self.headline}>"

    @property
    def headline(self) -> str:
        """How many nodes are outliers."""
        return headline(int(self.nodes["outlier"].sum()), self.nodes.height, "node")

    @property
    def top(self) -> pl.DataFrame:
        """The oddest nodes."""
        return self.nodes.drop_nulls("score").head(self.shown)

    def html(self) -> str:
        """The report, as one offline page."""
        source = ", ".join(path.name for path in self.paths)
        return graph_page(self.nodes, self.graph, self.positions, self.shown, self.notes, source)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write ``nodes.csv`` and ``report.html``; return the report's path."""
        with staged(folder, self.paths) as scratch:
            write_csv(self.nodes, scratch / "nodes.csv")
            (scratch / "report.html").write_bytes(self.html().encode())
        return Path(folder) / "report.html"


def rank_graph(
    links: Any,
    nodes: Any = None,
    top: int = 20,
    *,
    detector: str | None = None,
    subnetworks: str = "kmeans",
    groups: int = 4,
    clique: int | None = None,
    snapshot_column: str | None = None,
    device: str = "cpu",
    options: ReadOptions | None = None,
) -> NodeRanking | Ranking:
    """Rank a graph's nodes or, if the links come in snapshots, the snapshots.

    Parameters
    ----------
    links : a path or frame with two columns of node names, such as ``source`` and ``target``.
    nodes : a path or frame with a ``node`` column and numeric attributes.
    top : how many nodes or snapshots to show.
    detector : for nodes, "dbod" (the default) or "spatial". For snapshots, as in `rank`.
    subnetworks : "kmeans", "cliques" or "pivots".
    groups : how many sub-networks k-means or pivots make.
    clique : leave out nodes that are in no clique of this size.
    snapshot_column : says which snapshot a link is in; one named ``snapshot`` is found anyway.
    device, options : as in `rank`.
    """
    check_count("top", top, 0)
    read = read_link_table(links, options)
    edges, notes = read_links(read.frame, snapshot_column)
    notes, paths = [*read.notes, *notes], tuple(read.paths)
    if "snapshot" in edges.columns:
        if nodes is not None or clique is not None or (subnetworks, groups) != ("kmeans", 4):
            raise InputError("snapshots are ranked by their links; drop the options about nodes")
        scorer = None if detector is None else make_detector(detector, device)
        explainer = Explainer(top, detector=scorer, device=device)
        wording = Wording("snapshot", "links")
        ranking = rank_measurements(snapshot_table(edges), explainer, None, wording)
        return replace(ranking, notes=notes + ranking.notes, paths=paths)
    if detector not in (None, "dbod", "spatial"):
        raise InputError(f"a graph's detector must be 'dbod' or 'spatial', not {detector!r}")
    listed = None if nodes is None else read_table(nodes, options and replace(options, columns=()))
    known = read_nodes(listed.frame if listed else None, edges)
    numbered = edges.select(pl.all().cast(pl.Enum(known.ids)).to_physical().cast(pl.Int64))
    graph = adjacency(numbered.to_numpy(), len(known.ids))
    size = 2 if clique is None else check_count("clique", clique, 2)
    kept = np.flatnonzero(in_clique(graph, size))
    if len(kept) < _LEAST_NODES:
        where = "are linked" if size == 2 else f"are in a clique of {size}"
        raise InputError(f"{len(kept)} nodes {where}, and ranking needs {_LEAST_NODES}")
    described = graph[kept][:, kept], known.attributes[kept], known.names
    found = baseline = spatial_outliers(*described)
    if detector != "spatial":
        found = dbod(*described, subnetworks=subnetworks, count=groups, clique=clique or 3)
    judged = _verdicts(found, detector == "spatial").with_columns(
        position=kept, baseline=baseline.scores
    )
    frame = _with_removed(judged, known, graph, size)
    order = frame["position"].to_numpy()
    return NodeRanking(
        nodes=frame.drop("position"),
        graph=graph[order][:, order],
        positions=None if known.positions is None else known.positions[order],
        shown=top,
        notes=[*notes, *(listed.notes if listed else []), *known.notes],
        paths=paths + (tuple(listed.paths) if listed else ()),
    )


def _verdicts(found: NodeScores, spatial: bool) -> pl.DataFrame:
    at = np.arange(len(found.scores)), found.reasons
    against = "its neighbours' mean of" if spatial else "a median of"
    summaries = [
        f"{found.names[reason]} is {value:.4g}, against {against} {usual:.4g}."
        if np.isfinite(value + usual)
        else "There is nothing to compare it with."
        for reason, value, usual in zip(
            found.reasons, found.features[at], found.usual[at], strict=True
        )
    ]
    columns = {"score": found.scores, "outlier": found.outliers, "subnetwork": found.groups}
    return pl.DataFrame(columns | {"summary": summaries}).with_columns(
        pl.col("subnetwork").cast(pl.Int64).replace(-1, None)
    )


def _with_removed(judged: pl.DataFrame, known: Nodes, graph: csr_array, size: int) -> pl.DataFrame:
    everyone = pl.DataFrame({"node": known.ids, "degree": degrees(graph).astype(np.int64)})
    why = (
        pl.when(degree=0)
        .then(pl.lit("It has no links."))
        .otherwise(pl.lit(f"It is in no clique of {size}."))
    )
    return (
        everyone.with_columns(position=np.arange(everyone.height))
        .join(judged, on="position", how="left", maintain_order="left")
        .sort("score", descending=True, nulls_last=True, maintain_order=True)
        .select(
            "node",
            "score",
            pl.when(pl.col("score").is_not_null())
            .then(pl.int_range(1, pl.len() + 1))
            .alias("rank"),
            pl.col("outlier").fill_null(False),
            "subnetwork",
            "degree",
            "baseline",
            pl.col("summary").fill_null(why),
            "position",
        )
    )

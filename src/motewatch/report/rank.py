"""The report on a ranking: each top row, drawn in the subspace that explains it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from motewatch.core.arrays import Floats, Ints
from motewatch.detectors.scaling import ColumnScale
from motewatch.explain import Explainer, Explanation
from motewatch.explain.search import highest
from motewatch.report.page import (
    BLUE,
    GREY,
    RED,
    Html,
    bullets,
    cards,
    element,
    figure,
    page,
    section,
    table,
)

_MOST_PLOTS = 60
_SPREAD_POINTS = 900
_NEAR_POINTS = 100
_PROFILE_COLUMNS = 15
_HEIGHT = 300
_STYLE = """
.plots { display: grid; gap: 20px 28px;
  grid-template-columns: repeat(auto-fill, minmax(min(100%, 330px), 1fr)); }
.plots article { display: flex; flex-direction: column; min-width: 0; overflow-wrap: anywhere; }
.plots h3 { margin: 0; font-size: 1rem; }
.plots p { margin: 4px 0; flex: 1; }
"""


@dataclass(frozen=True, slots=True)
class Wording:
    """What the rows and columns are called."""

    row: str = "row"
    columns: str = "columns"


@dataclass(frozen=True, slots=True)
class RankView:
    """What the plots are drawn from."""

    names: list[str]
    values: Floats
    explainer: Explainer
    wording: Wording
    label: str


def _axis(title: str) -> dict[str, Any]:
    return {"title": {"text": title}, "zeroline": False, "automargin": True}


def _plot(traces: list[dict[str, Any]], x: dict[str, Any], y: dict[str, Any]) -> Html:
    layout = {"xaxis": x, "yaxis": y, "showlegend": False, "hovermode": "closest", "bargap": 0.05}
    return figure(traces, layout, _HEIGHT)


def _shown(scaled: Floats, own: int) -> Ints:
    """An even sample of the rows, with those nearest the odd one so that its gap is honest."""
    near = highest(-np.square(scaled - scaled[own]).sum(axis=1), _NEAR_POINTS)
    spread = np.random.default_rng(0).choice(len(scaled), min(len(scaled), _SPREAD_POINTS), False)
    return np.setdiff1d(np.r_[near, spread], [own])


def _scatter(x: Floats, y: Floats, own: int, shown: Ints, rows: Ints, *titles: str) -> Html:
    def trace(at: Ints, marker: dict[str, Any]) -> dict[str, Any]:
        return {
            "x": x[at],
            "y": y[at],
            "customdata": rows[at],
            "mode": "markers",
            "marker": marker,
            "hovertemplate": "row %{customdata}: %{x:.6~g}, %{y:.6~g}<extra></extra>",
        }

    others = trace(shown, {"color": BLUE, "size": 4, "opacity": 0.4})
    odd = trace(np.array([own]), {"color": RED, "size": 11, "line": {"color": "white", "width": 1}})
    return _plot([others, odd], *map(_axis, titles))


def _histogram(values: Floats, own: int, name: str) -> Html:
    counts, edges = np.histogram(values, 50, (values.min(), values.max()))
    bars = {
        "type": "bar",
        "x": (edges[1:] + edges[:-1]) / 2,
        "y": counts,
        "marker": {"color": BLUE},
    }
    odd = {"x": [values[own]], "y": [0], "mode": "markers", "marker": {"color": RED, "size": 11}}
    return _plot([bars | {"name": ""}, odd | {"name": ""}], _axis(name), _axis("count"))


def _edge_on(scaled: Floats, own: int, names: list[str]) -> tuple[Floats, Floats, str, str]:
    """Flatten three or more columns onto the plane that shows the row's gap best.

    The vertical axis points from the row's neighbours to it, across the sheet they lie in. Only
    rows close to that plane keep their place, since a curved sheet would fold over the gap.
    """
    offsets = scaled - scaled[own]
    near = offsets[highest(-np.square(offsets).sum(axis=1), max(10, len(scaled) // 50))[1:]]
    spread = np.cov(near, rowvar=False)
    ridge = (1e-3 * np.trace(spread) or 1.0) * np.eye(len(spread))
    across = np.linalg.solve(spread + ridge, -near.mean(axis=0))
    frame = np.linalg.qr(np.c_[across, np.linalg.eigh(spread)[1][:, ::-1]])[0]
    turned = scaled @ frame
    depth = np.square(turned[:, 2:] - turned[own, 2:]).sum(axis=1)
    beyond = depth > np.sort(depth)[min(len(depth) - 1, max(150, len(depth) // 10))]
    turned[beyond] = np.nan

    def mix(weights: Floats) -> str:
        terms = zip(weights, names, strict=True)
        return " ".join(f"{w:+.1f} {name}" for w, name in terms if abs(w) >= 0.05).lstrip("+")

    return turned[:, 1], turned[:, 0], f"{mix(frame[:, 1])} (slice, scaled)", mix(frame[:, 0])


def _profile(view: RankView, peers: Ints, row: int) -> Html:
    """How far the row's most unusual values lie from the median."""
    sample = view.values[peers[:: -(-len(peers) // 2000)]]
    gaps = np.nan_to_num(ColumnScale.of(sample).apply(view.values[row]))
    order = highest(np.abs(gaps), _PROFILE_COLUMNS)[::-1]
    bars = {
        "type": "bar",
        "orientation": "h",
        "name": "",
        "x": gaps[order],
        "y": [view.names[j] for j in order],
        "marker": {"color": GREY},
    }
    names = {"type": "category", "automargin": True, "dtick": 1}
    return _plot([bars], _axis("standard deviations from the median"), names)


def _row_plot(view: RankView, found: Explanation) -> Html:
    peers = view.explainer.peers(found.row)
    if not found.columns:
        return _profile(view, peers, found.row)
    names = [view.names[j] for j in found.columns]
    points = view.values[:, found.columns][peers]
    whole = ~np.isnan(points).any(axis=1)
    points, peers = points[whole], peers[whole]
    own = int(np.searchsorted(peers, found.row))
    if len(names) == 1:
        return _histogram(points[:, 0], own, names[0])
    scaled = ColumnScale.of(points).apply(points)
    if len(names) == 2:
        return _scatter(points[:, 0], points[:, 1], own, _shown(scaled, own), peers, *names)
    x, y, *titles = _edge_on(scaled, own, names)
    kept = np.flatnonzero(~np.isnan(x))
    shown = kept[_shown(scaled[kept], int(np.searchsorted(kept, own)))]
    return _scatter(x.round(3), y.round(3), own, shown, peers, *titles)


def _article(view: RankView, found: Explanation, row: dict[str, Any]) -> Html:
    label = f"{view.label} {row['label']}".strip() if row["label"] else ""
    name = f"Row {found.row}" + (f" ({label})" if label else "")
    name = name if view.wording.row == "row" else label
    verdict = "outlier" if row["outlier"] else "not an outlier"
    evidence = (
        f" · LOF {found.lof:.3g} · Parzen {found.parzen:.3g} · sparsity {found.sparsity:.1f}"
        if found.columns
        else ""
    )
    return element(
        "article",
        element("h3", f"{row['rank']}. {name}"),
        element("small", f"Score {row['score']:.3g}, {verdict}{evidence}", class_="lead"),
        element("p", row["summary"]),
        _row_plot(view, found),
    )


def rank_page(
    view: RankView,
    rows: pl.DataFrame,
    subspaces: pl.DataFrame,
    patterns: pl.DataFrame,
    notes: list[str],
    source: str,
) -> str:
    """The whole report."""
    noun, columns = view.wording.row, view.wording.columns
    explanations = view.explainer.explanations_
    plotted = zip(explanations[:_MOST_PLOTS], rows.iter_rows(named=True), strict=False)
    rest = rows.head(len(explanations)).slice(_MOST_PLOTS).select("rank", "row", "score", "summary")
    figures = {
        f"{noun}s": rows.height,
        f"{columns} used": len(view.names),
        "outliers": int(rows["outlier"].sum()),
        "subspaces searched": view.explainer.n_subspaces_,
    }

    def listing(title: str, frame: pl.DataFrame, lead: str) -> Html | None:
        ids = pl.selectors.by_name("rows", require_all=False).cast(pl.List(pl.String))
        return section(title, table(frame.with_columns(ids)), lead=lead) if frame.height else None

    return page(
        f"The oddest {noun}s",
        cards(figures),
        section(
            f"Top {noun}s",
            element("div", *(_article(view, *each) for each in plotted), class_="plots"),
            lead=f"Each is drawn in red, in the {columns} that explain it, among a sample of the "
            "others. Rows are numbered from 0, after the header.",
        ),
        listing(f"Further {noun}s", rest, "Too many to draw."),
        listing("Subspaces", subspaces, f"The sets of {columns} that explain the top {noun}s."),
        listing("Patterns", patterns, "Small, tight groups apart from everything else."),
        section("Notes", bullets(notes)) if notes else None,
        subtitle=source,
        styles=[_STYLE],
    )

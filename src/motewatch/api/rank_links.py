"""Read a graph's links and nodes from plain tables."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from motewatch.api.rank_columns import Measurements, as_text, find_column, measurements, named
from motewatch.core.arrays import Floats
from motewatch.core.errors import InputError
from motewatch.readings import ReadOptions, Table, read_table

_ENDS = [
    ("source", "target"),
    ("src", "dst"),
    ("from", "to"),
    ("source", "destination"),
    ("sender", "receiver"),
    ("u", "v"),
]
_NODE_NAMES = ("node", "id", "sensor", "name", "node_id", "sensor_id")
_SNAPSHOT_NAMES = ("snapshot", "snapshot_id", "graph", "epoch", "day", "date", "time", "timestamp")
_POSITIONS = [("x", "y"), ("lon", "lat"), ("longitude", "latitude")]
_LEAST_SNAPSHOTS = 10
_LEAST_LINKS_PER_SNAPSHOT = 3
_MOST_CELLS = 100_000_000


@dataclass(frozen=True, slots=True)
class Nodes:
    """Every node's name, with its attributes (NaN for gaps) and its position, if any."""

    ids: pl.Series
    names: list[str]
    attributes: Floats
    positions: Floats | None
    notes: list[str]


def _first(frame: pl.DataFrame, names: Iterable[str]) -> str | None:
    folded = {column.casefold(): column for column in frame.columns}
    return next((folded[name] for name in names if name in folded), None)


def _pair(frame: pl.DataFrame, pairs: Iterable[tuple[str, str]]) -> list[str]:
    found = ([name for end in pair if (name := _first(frame, [end]))] for pair in pairs)
    return next((pair for pair in found if len(pair) == 2), [])


def _snapshot_column(frame: pl.DataFrame) -> str | None:
    """A column so named; or a time whose values each hold several links, which recur."""
    name = _first(frame, _SNAPSHOT_NAMES)
    if name is None or name.casefold().startswith("snapshot"):
        return name
    ends = _pair(frame, _ENDS) or frame.drop(name).columns[:2]
    count, distinct = frame[name].n_unique(), frame.select(ends).n_unique()
    recur = frame.height >= _LEAST_LINKS_PER_SNAPSHOT * max(count, distinct)
    return name if count >= _LEAST_SNAPSHOTS and recur else None


def read_link_table(source: Any, options: ReadOptions | None) -> Table:
    """Read a table of links. Edge lists often have no header, and their first line is a link."""
    table = read_table(source, options)
    names = table.frame.columns
    if not table.paths or len(names) < 2 or (options and options.columns):
        return table
    ends = [as_text(table.frame[name]) for name in names[:2]]
    if not any(name.isdecimal() or name in end for name in names[:2] for end in ends):
        return table
    links = {
        title: pl.concat([pl.Series([name]), end])
        for title, name, end in zip(_ENDS[0], names, ends, strict=False)
    }
    note = "The first line is a link, not a header, so only the first two columns are used."
    return replace(table, frame=pl.DataFrame(links), notes=[*table.notes, note])


def read_links(frame: pl.DataFrame, snapshot: str | None) -> tuple[pl.DataFrame, list[str]]:
    """Columns ``a`` and ``b`` in order, perhaps ``snapshot`` and ``weight``; and notes."""
    snapshot = _snapshot_column(frame) if snapshot is None else find_column(frame, snapshot)
    rest = frame.drop(snapshot or [])
    ends = _pair(rest, _ENDS) or rest.columns[:2]
    if len(ends) < 2:
        raise InputError("links need two columns of node names, such as source and target")
    notes = [f"Links join {ends[0]} and {ends[1]}, and have no direction."]
    links = pl.DataFrame({"a": as_text(frame[ends[0]]), "b": as_text(frame[ends[1]])})
    unused = rest.drop(ends)
    if snapshot is not None:
        links = links.with_columns(snapshot=frame[snapshot])
        numbers = [column.name for column in unused if column.dtype.is_numeric()]
        weight = _first(unused.select(numbers), ["weight"]) or next(iter(numbers), None)
        value = "1 where present" if weight is None else f"its mean {weight}"
        notes.append(
            f"Snapshots come from {snapshot!r}. A link counts as {value}, and 0 where absent."
        )
        links = links.with_columns(weight=1.0 if weight is None else frame[weight].cast(pl.Float64))
        unused = unused.drop(weight or [])
    if unused.width:
        notes.append(f"Not used: {named(unused.columns)}.")
    kept = links.drop_nulls(pl.selectors.exclude("weight")).filter(pl.col("a") != pl.col("b"))
    if kept.is_empty():
        raise InputError("the table holds no link between two different nodes")
    if dropped := links.height - kept.height:
        notes.append(f"Links left out, for an empty cell or joining a node to itself: {dropped:,}.")
    return kept.with_columns(a=pl.min_horizontal("a", "b"), b=pl.max_horizontal("a", "b")), notes


def read_nodes(frame: pl.DataFrame | None, links: pl.DataFrame) -> Nodes:
    """The nodes of the node table, then those that only links name."""
    linked = pl.concat([links["a"], links["b"]]).unique(maintain_order=True)
    if frame is None:
        return Nodes(linked, [], np.empty((len(linked), 0)), None, [])
    key = _first(frame, _NODE_NAMES) or frame.columns[0]
    frame = frame.with_columns(as_text(frame[key])).drop_nulls(key)
    if len(repeated := frame[key].filter(frame[key].is_duplicated())):
        raise InputError(f"node {repeated[0]!r} has several rows in the node table; keep one")
    unlisted = linked.filter(~linked.is_in(frame[key].implode()))
    if len(unlisted) == len(linked):
        raise InputError(f"no node of the links, such as {linked[0]!r}, is in the column {key!r}")
    notes = [f"Linked nodes not in the node table: {named(unlisted.to_list())}."] * (
        len(unlisted) > 0
    )
    frame = pl.concat([frame, unlisted.to_frame(key)], how="diagonal")
    place = _pair(frame, _POSITIONS)
    positions = frame.select(place).cast(pl.Float64, strict=False).to_numpy() if place else None
    notes += [f"{' and '.join(place)} only place the nodes in the drawing."] * bool(place)
    used = measurements(frame, [key, *place], required=False)
    return Nodes(frame[key], used.names, used.values, positions, notes + used.notes)


def snapshot_table(links: pl.DataFrame) -> Measurements:
    """One row for each snapshot, and one column for each link that ever changes."""
    snapshots = links["snapshot"].unique(maintain_order=True)
    pairs = links.select("a", "b").unique(maintain_order=True).with_row_index("column")
    if len(snapshots) < 3:
        raise InputError(f"ranking needs at least 3 snapshots, not {len(snapshots)}")
    if len(snapshots) * pairs.height > _MOST_CELLS:
        raise InputError(
            f"{len(snapshots):,} snapshots of {pairs.height:,} links exceed {_MOST_CELLS:,} cells; "
            "rank a shorter period or a part of the network"
        )
    weight = pl.col("weight")
    cells = (
        links.group_by("snapshot", "a", "b")
        .agg(weight.filter(weight.is_finite()).mean())
        .join(pairs, on=["a", "b"])
        .join(snapshots.to_frame().with_row_index("row"), on="snapshot")
    )
    values = np.zeros((len(snapshots), pairs.height))
    values[cells["row"].to_numpy(), cells["column"].to_numpy()] = cells["weight"].to_numpy()
    changes = np.fmax.reduce(values) > np.fmin.reduce(values)
    if not changes.any():
        raise InputError("every snapshot is the same, so none is odd")
    names = [f"{a}–{b}" for _, a, b in pairs.filter(changes).iter_rows()]
    notes = [f"Links that never change: {np.count_nonzero(~changes):,}."] * (not changes.all())
    return Measurements(names, values[:, changes], snapshots, notes)

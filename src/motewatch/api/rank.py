"""Rank a table's rows from oddest to most ordinary, and say why."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from motewatch.api.rank_columns import Measurements, as_text, find_column, measurements
from motewatch.core.cluster import open_cluster
from motewatch.core.errors import InputError
from motewatch.core.output import staged, write_csv
from motewatch.detectors.base import Detector
from motewatch.detectors.ensemble import make_detector
from motewatch.explain import Explainer
from motewatch.explain.explainer import LEAST_CLASS_ROWS
from motewatch.explain.search import highest
from motewatch.readings import ReadOptions, read_table
from motewatch.report.rank import RankView, Wording, rank_page
from motewatch.report.rank_text import headline

_LEAST_ROWS = 3
_EVIDENCE = pl.Schema(
    {
        "columns": pl.List(pl.String),
        "summary": pl.String(),
        "lof": pl.Float64(),
        "parzen": pl.Float64(),
        "sparsity": pl.Float64(),
    }
)
_PATTERNS = pl.Schema({"rows": pl.List(pl.Int64), "size": pl.Int64(), "deviation": pl.Float64()})
_SUBSPACES = pl.Schema(
    {"columns": pl.List(pl.String), "rows": pl.List(pl.Int64), "lof": pl.Float64()}
)


@dataclass(frozen=True, repr=False, eq=False)
class Ranking:
    """A table's rows, oddest first.

    Attributes
    ----------
    rows
        For every row: ``row`` (from 0), ``score``, ``rank`` (from 1), ``outlier`` and ``label``
        (its id, time or name). For the top rows also ``columns`` (empty if no few explain it),
        ``summary``, and the ``lof``, ``parzen`` and ``sparsity`` evidence in those columns.
    subspaces
        The sets of ``columns`` that explain the top rows, with those ``rows`` and the highest
        ``lof``; the one that explains most comes first.
    patterns
        Small, tight groups apart from all else: ``rows``, ``size`` and ``deviation``.
    notes
        What was assumed or left out.
    explainer
        The fitted `motewatch.explain.Explainer`, which can screen new rows of ``columns``.
    """

    rows: pl.DataFrame
    subspaces: pl.DataFrame
    patterns: pl.DataFrame
    notes: list[str]
    explainer: Explainer
    table: Measurements
    paths: tuple[Path, ...] = ()
    wording: Wording = field(default_factory=Wording)

    def __repr__(self) -> str:
        return f"<Ranking: {self.headline}>"

    @property
    def headline(self) -> str:
        """How many rows are outliers."""
        return headline(int(self.rows["outlier"].sum()), self.rows.height, self.wording.row)

    @property
    def columns(self) -> list[str]:
        """The columns that were used."""
        return self.table.names

    @property
    def top(self) -> pl.DataFrame:
        """The rows that were explained."""
        return self.rows.head(len(self.explainer.explanations_))

    def html(self) -> str:
        """The report, as one offline page."""
        source = ", ".join(path.name for path in self.paths)
        label = "" if self.table.label is None else self.table.label.name
        view = RankView(self.columns, self.table.values, self.explainer, self.wording, label)
        return rank_page(view, self.rows, self.subspaces, self.patterns, self.notes, source)

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Write the three frames as CSV, and ``report.html``; return the report's path."""
        with staged(folder, self.paths) as scratch:
            write_csv(self.rows, scratch / "rows.csv")
            write_csv(self.subspaces, scratch / "subspaces.csv")
            write_csv(self.patterns, scratch / "patterns.csv")
            (scratch / "report.html").write_bytes(self.html().encode())
        return Path(folder) / "report.html"


def rank(
    table: Any,
    top: int = 20,
    *,
    detector: str | Detector | None = None,
    class_column: str | None = None,
    ignore: Sequence[str] = (),
    keep: Sequence[str] = (),
    max_subspaces: int | None = None,
    device: str = "cpu",
    cluster: str | Executor | None = None,
    options: ReadOptions | None = None,
) -> Ranking:
    """Rank every row of a table, and explain the ``top`` ones.

    Parameters
    ----------
    table : a file's path, a Polars or pandas frame, or a NumPy array (columns ``x0``, ``x1``...).
    top : how many rows to explain.
    detector : score by this alone, given by name or as an estimator. By default a row scores the
        strongest of `AutoDetector` and the subspace search, and outliers score above 1.
    class_column : judge each row only against those with the same value here.
    ignore : columns to leave out. Text, times, ids and constants are left out anyway.
    keep : numeric columns to use although they look like ids.
    max_subspaces : how many subspaces to search; by default fewer as the table grows.
    device : where neighbours are searched, "cpu" or "cuda".
    cluster : a Dask scheduler's address, "local" or an executor, for `PartitionLOF` to search on.
    options : how to read a file.

    Examples
    --------
    >>> x = np.random.default_rng(0).uniform(size=500)
    >>> y = np.where(np.arange(500) == 7, 1 - x, x)
    >>> rank(pl.DataFrame({"x": x, "y": y})).rows.select("row", "columns").row(0)
    (7, ['x', 'y'])
    """
    scorer = None if detector is None else make_detector(detector, device)
    if cluster is not None and (scorer is None or "executor" not in scorer.get_params()):
        raise InputError("only partition-lof runs on a cluster; add --detector partition-lof")
    explainer = Explainer(top, max_subspaces=max_subspaces, detector=scorer, device=device)
    if isinstance(table, np.ndarray):
        if table.ndim not in (1, 2) or not table.size:
            raise InputError(f"an array must be rows by columns, not of shape {table.shape}")
        rows = table.reshape(len(table), -1)
        table = pl.DataFrame({f"x{j}": column for j, column in enumerate(rows.T)})
    read = read_table(table, options)
    frame, notes, classes = read.frame, list(read.notes), None
    if frame.height < _LEAST_ROWS:
        raise InputError(f"ranking needs at least {_LEAST_ROWS} rows, not {frame.height}")
    ignore = [ignore] if isinstance(ignore, str) else list(ignore)
    if class_column is not None:
        classes = as_text(frame[find_column(frame, class_column)])
        ignore.append(classes.name)
        notes.append(_class_note(classes))
    used = measurements(frame, ignore, [keep] if isinstance(keep, str) else keep)
    with open_cluster(cluster) as executor:
        if scorer is not None and executor is not None:
            scorer.set_params(executor=executor)
        ranking = rank_measurements(used, explainer, classes, Wording())
    return replace(ranking, notes=notes + ranking.notes, paths=tuple(read.paths))


def _class_note(classes: pl.Series) -> str:
    sizes = classes.unique_counts()
    few = int(sizes.filter(sizes < LEAST_CLASS_ROWS).sum())
    if few == len(classes):
        raise InputError(
            f"no value of {classes.name!r} has {LEAST_CLASS_ROWS} rows, so it cannot be the class"
        )
    pooled = f" Rows of classes smaller than {LEAST_CLASS_ROWS} ({few:,}) face the whole table."
    return f"Rows are judged within their {classes.name}.{pooled if few else ''}"


def _spell_times(labels: pl.Series) -> pl.Series:
    if isinstance(labels.dtype, pl.Datetime):
        return labels.dt.to_string("%F %T%.f%:z" if labels.dtype.time_zone else "%F %T%.f")
    return labels


def rank_measurements(
    table: Measurements, explainer: Explainer, classes: pl.Series | None, wording: Wording
) -> Ranking:
    """Fit ``explainer`` and gather what it found into frames."""
    explainer.fit(table.values, classes)
    names, notes = table.names, list(table.notes)
    if explainer.n_subspaces_ and not explainer.exhaustive_:
        notes.append(
            f"The {explainer.n_subspaces_:,} most promising sets of up to {explainer.max_size} "
            f"{wording.columns} were searched, not all of them."
        )
    if not explainer.patterns_sought_:
        why = "the table is too large" if explainer.n_subspaces_ else "--top is 0"
        notes.append(f"Patterns (tight groups of odd {wording.row}s) were not sought: {why}.")
    order = highest(explainer.outlier_scores_, len(table.values))
    label = pl.lit(None) if table.label is None else _spell_times(table.label.gather(order))
    scores = pl.DataFrame(
        {
            "row": order,
            "score": explainer.outlier_scores_[order],
            "rank": np.arange(1, len(order) + 1),
            "outlier": explainer.labels_[order] < 0,
        }
    )
    found = [
        (
            [names[j] for j in each.columns],
            each.sentence(names, wording.row, wording.columns),
            each.lof,
            each.parzen,
            each.sparsity,
        )
        for each in explainer.explanations_
    ]
    evidence = pl.DataFrame(found, _EVIDENCE, orient="row")
    evidence = pl.concat([evidence, evidence.clear(len(order) - len(found))])
    rows = scores.hstack(evidence).with_columns(
        pl.col("columns").fill_null([]), label=label.cast(pl.String)
    )
    subspaces = [([names[j] for j in s.columns], s.rows, s.lof) for s in explainer.subspaces_]
    patterns = [(each.rows, len(each.rows), each.deviation) for each in explainer.patterns_]
    return Ranking(
        rows=rows,
        subspaces=pl.DataFrame(subspaces, _SUBSPACES, orient="row"),
        patterns=pl.DataFrame(patterns, _PATTERNS, orient="row"),
        notes=notes,
        explainer=explainer,
        table=table,
        wording=wording,
    )

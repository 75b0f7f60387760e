"""Measure a scan against users' own labels."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from motewatch.api.evaluate_labels import LABEL_NAMES, Labelling, labels_apart, labels_beside
from motewatch.api.result import ScanResult
from motewatch.core.errors import InputError
from motewatch.diagnosis.schema import FLAGGED, Flag
from motewatch.readings import ReadOptions, read_readings
from motewatch.readings.names import heading
from motewatch.readings.notes import counted

_COLUMNS = ["time", "sensor", "variable", "flag"]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """How well flags 3 and 4 match the labels. A ratio with nothing to divide by is None.

    Attributes
    ----------
    precision
        The share of flagged readings that are labelled wrong.
    recall
        The share of readings labelled wrong that are flagged.
    f1
        Their harmonic mean.
    scores
        Those three and the counts behind them: ``readings``, ``wrong``, ``flagged``, ``hits``,
        ``stretches`` (unbroken runs of wrong readings) and ``found`` (runs with any flag). The
        first row is the total, whose ``variable`` is null; one for each variable follows if the
        labels tell variables apart.
    disagreements
        The readings, by ``time`` and perhaps ``sensor`` and ``variable``, whose ``flagged`` and
        ``wrong`` differ.
    """

    precision: float | None
    recall: float | None
    f1: float | None
    scores: pl.DataFrame
    disagreements: pl.DataFrame
    notes: list[str]

    def summary(self) -> dict[str, Any]:
        """The figures as JSON values."""
        total, *variables = self.scores.to_dicts()
        del total["variable"]
        return {"version": 1, **total, "variables": variables, "notes": self.notes}


def _saved_scan(data: Any) -> Path | None:
    """The folder's ``readings.parquet``, if ``data`` is a folder that a scan was saved in."""
    if isinstance(data, list | tuple) and len(data) == 1:
        data = data[0]
    if isinstance(data, str | os.PathLike) and (Path(data) / "incidents.csv").is_file():
        return Path(data) / "readings.parquet"
    return None


def _read_saved(path: Path) -> pl.DataFrame:
    try:
        return pl.read_parquet(path, columns=_COLUMNS, glob=False)
    except pl.exceptions.PolarsError as error:
        raise InputError(f"{path}: damaged, or not written by a scan") from error


def _unlabelled(frame: pl.DataFrame, column: str | None) -> pl.DataFrame:
    """Leave out a label column that was read as a variable or, in a wide file, as a sensor."""
    keys = [heading(column).key] if column else LABEL_NAMES
    for role in ("variable", "sensor"):
        same = [name for name in frame[role].unique() if heading(name).key in keys]
        frame = frame.filter(~pl.col(role).is_in(same)) if same else frame
    return frame


def _score(judged: pl.DataFrame) -> pl.DataFrame:
    wrong, flagged = pl.col("wrong"), pl.col("flagged")
    series = [name for name in ("sensor", "variable") if name in judged.columns]
    runs = judged.sort(*series, "time").with_columns(run=pl.struct(*series, "wrong").rle_id())
    tallies = {
        "readings": pl.len(),
        "wrong": wrong.sum(),
        "flagged": flagged.sum(),
        "hits": (wrong & flagged).sum(),
        "stretches": pl.col("run").filter(wrong).n_unique(),
        "found": pl.col("run").filter(wrong & flagged).n_unique(),
    }
    scores = runs.select(variable=pl.lit(None, pl.String), **tallies)
    if "variable" in series and judged["variable"].n_unique() > 1:
        scores = pl.concat([scores, runs.group_by("variable").agg(**tallies).sort("variable")])
    hits = pl.col("hits")
    ratios = {
        "precision": hits / flagged,
        "recall": hits / wrong,
        "f1": 2 * hits / (wrong + flagged),
    }
    return scores.cast(dict.fromkeys(tallies, pl.Int64)).with_columns(**ratios).fill_nan(None)


def _compare(readings: pl.DataFrame, labels: pl.DataFrame, notes: list[str]) -> Evaluation:
    keys = [name for name in labels.columns if name != "wrong"]
    present = readings.filter(pl.col("flag") != int(Flag.MISSING))
    verdicts = present.group_by(keys).agg(flagged=pl.col("flag").is_in(FLAGGED).any())
    judged = verdicts.join(labels.group_by(keys).agg(pl.col("wrong").any()), keys)
    if judged.is_empty():
        raise InputError("no label is at the time and sensor of a reading that was scanned")
    if judged.height < verdicts.height:
        notes.append(
            f"Left out {counted(verdicts.height - judged.height, 'reading')} without a label."
        )
    if "variable" not in keys and present["variable"].n_unique() > 1:
        notes.append(
            "The labels name no variable, so a row counts as flagged if any value in it is."
        )
    if "sensor" not in keys and present["sensor"].n_unique() > 1:
        notes.append("The labels name no sensor, so a time counts as flagged if any sensor is.")
    if not judged["wrong"].any():
        notes.append("No reading is labelled wrong; check the labels' times.")
    scores = _score(judged)
    differing = judged.filter(pl.col("wrong") != pl.col("flagged")).sort(*keys[1:], "time")
    precision, recall, f1 = scores.select("precision", "recall", "f1").row(0)
    return Evaluation(precision, recall, f1, scores, differing, list(dict.fromkeys(notes)))


def evaluate(
    data: Any,
    labels: Any = None,
    *,
    label_column: str | None = None,
    wrong: str | Sequence[object] = (),
    variable: str | None = None,
    sensors: Any = None,
    options: ReadOptions | None = None,
    config: Any = None,
    method: str | None = None,
    progress: Callable[[str, float], None] | None = None,
) -> Evaluation:
    """Measure the precision, recall and F1 of a scan, reading by reading.

    Parameters
    ----------
    data
        A `ScanResult`, a folder that one was saved in, or readings to scan first. The scan never
        sees the labels.
    labels
        A file or frame: either rows of time, sensor and a label, or intervals of ``sensor``,
        ``start``, ``end`` (inclusive) and perhaps ``variable``, outside which all is good. By
        default, the labels are a column beside the readings.
    label_column
        That column, if it is not called ``label``, ``anomaly``, ``outlier`` or ``fault``.
    wrong
        The labels that mean wrong, if they are not 1, true, yes, bad or the like.
    variable
        Judge this variable alone.
    sensors, options, config, method, progress
        As for `motewatch.scan`.

    Examples
    --------
    >>> from motewatch.readings.generate import generate_network
    >>> network = generate_network(8, 4, kinds=["impossible"])
    >>> evaluate(network.frame(), network.labelled(), label_column="wrong").recall
    1.0
    """
    saved = _saved_scan(data)
    if (saved or isinstance(data, ScanResult)) and (sensors is not None or config or method):
        raise InputError("--sensors, --config and --method cannot change a scan that is finished")
    if saved:
        readings, source = _read_saved(saved), None
    elif isinstance(data, ScanResult):
        readings, source = data.readings, data.source
    else:
        from motewatch.api.scan import scan

        source = read_readings(data, sensors, options)
        blind = replace(source, frame=_unlabelled(source.frame, label_column))
        readings = scan(blind, config=config, method=method, progress=progress).readings

    readings = _unlabelled(readings.select(_COLUMNS), label_column)
    if variable is not None and variable not in readings["variable"]:
        known = ", ".join(readings["variable"].unique(maintain_order=True))
        raise InputError(f"the scan has no variable {variable!r}; it has {known}")
    # How the readings are laid out says nothing of another file, but their clock and dates do.
    given = options or ReadOptions()
    shared = ReadOptions(date_order=given.date_order, timezone=given.timezone)
    values = [wrong] if isinstance(wrong, str) else [str(value) for value in wrong]
    how = Labelling(label_column, values, shared)
    if labels is not None:
        truth = labels_apart(labels, readings, how)
    elif source is not None and source.parts:
        truth = labels_beside(source, readings, how)
    else:
        raise InputError("a finished scan holds no labels; give them with --labels")
    return _compare(readings.filter(variable=variable) if variable else readings, truth, how.notes)

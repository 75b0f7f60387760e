"""Scan a sensor network's readings."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from motewatch.api.result import ScanResult
from motewatch.core.arrays import Array, Ints
from motewatch.core.errors import InputError
from motewatch.core.kernel import COMPILING, announcing
from motewatch.core.threads import balanced_map, thread_map
from motewatch.diagnosis.aggregates import aggregate_series
from motewatch.diagnosis.conclusions import conclude, outcomes, settle
from motewatch.diagnosis.examination import Examination, examine
from motewatch.diagnosis.incidents import Incident, incident_frame
from motewatch.diagnosis.quantity import Quantity
from motewatch.diagnosis.schema import Flag, aggregates_schema, verdict_columns
from motewatch.diagnosis.settings import Config, load_settings
from motewatch.diagnosis.trust import rate_sensors
from motewatch.readings import Readings, ReadOptions, read_readings
from motewatch.readings.series import by_variable, to_series

Progress = Callable[[str, float], None]


def scan(
    data: Any,
    sensors: Any = None,
    *,
    options: ReadOptions | None = None,
    config: Config = None,
    method: str | None = None,
    progress: Progress | None = None,
) -> ScanResult:
    """Find the wrong readings, the broken or lying sensors and the real events.

    Parameters
    ----------
    data
        One or more files, a folder, or a Polars or pandas frame; long or wide.
    sensors
        Positions, as a file or frame of ``sensor`` with ``x, y`` in metres or ``lat, lon``.
    options
        How to read ``data``, where that cannot be recognised.
    config
        A TOML file, or a mapping of the same shape, that states ranges, kinds and sensitivity.
    method
        The name of a published detector to use in place of the default model.
    progress
        Called with what is being done and the share of the work that is finished.

    Examples
    --------
    >>> from motewatch.readings.generate import clean_network
    >>> result = scan(clean_network(8, 3).frame())
    >>> result.sensors.height
    8
    """
    report = progress or (lambda _stage, _share: None)
    settings = load_settings(config)
    check_method(method)
    report("Reading", 0.0)
    source = data if isinstance(data, Readings) else read_readings(data, sensors, options)
    frame = source.frame
    time: Any = frame.schema["time"]
    variables = dict(by_variable(frame)) or {"": frame}
    settings.require_known(list(variables))

    shares = [0.1]
    with announcing(lambda: report(COMPILING, sum(shares))):
        arranged = dict(zip(variables, thread_map(to_series, variables.values()), strict=True))
        present = {name: series for name, (series, _) in arranged.items() if series.sensors}

        def check(variable: str) -> Examination:
            report(f"Checking {variable}", sum(shares))
            rows, stated = variables[variable], settings.of(variable)
            if source.on_change and stated.on_change is None:
                stated = replace(stated, on_change=True)
            others = {name: series for name, series in present.items() if name != variable}
            found = examine(
                variable, rows, arranged.pop(variable), source.positions, stated, method, others
            )
            shares.append(0.8 * rows.height / frame.height)
            return found

        examined = balanced_map(check, {name: len(each.values) for name, each in present.items()})
        present.clear()
        report("Explaining", 0.9)
        incidents = conclude(list(examined.values()), source.units, time)
        notes = list(source.notes)
        for variable, each in examined.items():
            notes += notes_on(variable, each.quantity, oddities(each))

        def complete(variable: str) -> tuple[pl.DataFrame, pl.DataFrame, list[pl.DataFrame]]:
            rows, totals = finish(variables[variable], examined.pop(variable, None), incidents)
            return rows.with_columns(map(_as_text, rows["sensor", "variable"])), rows, totals

        texts, coded, totals = zip(*thread_map(complete, variables), strict=True)
    aggregates = chain([pl.DataFrame(schema=aggregates_schema(time))], *totals)
    listed = incident_frame(incidents, time)
    rated = rate_sensors(pl.concat(coded), listed)
    report("Done", 1.0)
    return ScanResult(
        pl.concat(texts),
        listed,
        rated,
        pl.concat(aggregates),
        source.positions,
        source.units,
        notes,
        source,
    )


def _as_text(column: pl.Series) -> pl.Series:
    """A cast from Enum that is several times faster than Polars's own."""
    names: pl.Series = column.dtype.categories  # type: ignore[attr-defined]
    return names.gather(column.to_physical()).alias(column.name)


def check_method(method: str | None) -> None:
    """Refuse a name that is no published detector's."""
    if method is not None:
        from motewatch.network.methods import METHODS

        if method not in METHODS:
            raise InputError(f"there is no method {method!r}; choose from {', '.join(METHODS)}")


def finish(
    rows: pl.DataFrame, examined: Examination | None, incidents: list[Incident]
) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """One variable's verdicts, in the order of its rows, and its aggregates."""
    flag_of, kind_of = outcomes(incidents)
    expected: Array
    score: Array
    flags: Array
    if examined is None:
        entries = np.full(rows.height, -1)
        expected = score = np.empty(0)
        flags, ids, totals = np.empty(0, np.int8), np.empty(0, np.int32), []
    else:
        entries = examined.placement.entries.astype(np.intp)
        expected, score = examined.expected, examined.score
        ids = np.zeros(len(score), np.int32)
        owners = np.array([home.incident for home in examined.homes], np.int32)[examined.numbers]
        ids[examined.marked] = owners
        flags = settle(examined.marks, score, examined.marked, flag_of[owners])
        totals = [
            aggregate_series(
                examined.variable,
                examined.series,
                examined.timeline,
                expected,
                flags >= Flag.SUSPECT,
                examined.quantity,
                rows.schema["time"],
            )
        ]

    empty = np.flatnonzero(entries < 0)

    def by_row(column: Array, missing: float) -> Array:
        found = column.take(entries) if len(column) else np.empty(len(entries), column.dtype)
        found[empty] = missing
        return found

    row_ids = by_row(ids, 0)
    _add_dropouts(rows, empty, incidents, row_ids)
    columns = verdict_columns(
        by_row(expected, np.nan),
        by_row(score, np.nan).astype(np.float64),
        by_row(flags, Flag.MISSING),
        kind_of[row_ids],
        row_ids,
    )
    verdicts = rows.select("time", "sensor", "variable", "value").with_columns(**columns)
    return verdicts, totals


def _add_dropouts(rows: pl.DataFrame, empty: Ints, incidents: list[Incident], ids: Ints) -> None:
    """Give the empty cells within a dropout that incident's id."""
    variable = rows["variable"].first()
    gaps = [
        (sensor, each.start, each.end, each.id)
        for each in incidents
        if len(empty) and each.silences(str(variable))
        for sensor in each.sensors
    ]
    if not gaps:
        return
    spans = pl.DataFrame(gaps, ["sensor", "time", "end", "id"], orient="row")
    cells = rows[empty].select("sensor", pl.col("time").to_physical(), row=empty).sort("time")
    inside = cells.join_asof(
        spans.cast({"sensor": rows.schema["sensor"]}).sort("time"),
        on="time",
        by="sensor",
        check_sortedness=False,
    ).filter(pl.col("time") <= pl.col("end"))
    ids[inside["row"].to_numpy()] = inside["id"].to_numpy()


def oddities(examined: Examination) -> Counter[str]:
    """How many readings were ``repeats``, ``conflicts`` and ``unchecked``."""
    return Counter(
        repeats=examined.placement.repeats,
        conflicts=examined.placement.conflicts,
        unchecked=int(np.count_nonzero(np.isnan(examined.score))),
    )


def notes_on(variable: str, quantity: Quantity, odd: Counter[str]) -> list[str]:
    """What was assumed of a variable, and its `oddities`."""
    repeats, conflicts, unchecked = odd["repeats"], odd["conflicts"], odd["unchecked"]
    kinds = {"angle": "an angle in degrees", "counter": "a counter", "state": "an on/off state"}
    notes = {
        f"{variable} was treated as {kinds.get(quantity.kind)}.": quantity.kind in kinds,
        f"{variable} seems to be sent only when it changes.": quantity.on_change,
        f"Duplicate {variable} readings, given their original's verdict: {repeats:,}.": repeats,
        f"Conflicting {variable} readings, which repeat a sensor's time with another value and "
        f"were each checked: {conflicts:,}.": conflicts,
    }
    reason = "too little history, no change to go by, or a date far from all the others"
    notes[f"Unchecked {variable} readings (flag 2), for {reason}: {unchecked:,}."] = unchecked
    return [note for note, applies in notes.items() if applies]

"""Read users' own labels, and attach them to a scan's readings."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import time, timedelta
from typing import Any

import numpy as np
import polars as pl

from motewatch.core.errors import InputError
from motewatch.readings import Readings, ReadOptions, read_readings
from motewatch.readings.ids import id_text
from motewatch.readings.load import as_frame, naming, sheets_of, sources_of, unpacked
from motewatch.readings.names import SENSOR, key_of
from motewatch.readings.notes import counted, listed
from motewatch.readings.positions import match_ids
from motewatch.readings.tidy import Part
from motewatch.readings.times import read_times
from motewatch.readings.zones import check_zone

LABEL_NAMES = ("label", "labels", "anomaly", "isanomaly", "outlier", "isoutlier", "fault", "faulty")
_STARTS = ("start", "starttime", "startdate", "from", "begin")
_ENDS = ("end", "endtime", "enddate", "to", "until", "stop")
_GOOD = {"0", "false", "no", "n", "good", "ok", "normal", "healthy", "none", "pass"}
_WRONG = {"1", "true", "yes", "y", "x", "bad", "wrong", "fail", "error", "anomaly", "outlier"}
_WRONG |= {"fault", "faulty", "spike", "stuck", "offset", "drift", "noise", "impossible"}
_STAND_IN = "labelled"


@dataclass
class Labelling:
    """How to understand the labels, and the notes made while doing so."""

    column: str | None
    wrong: Sequence[str]
    options: ReadOptions
    notes: list[str] = field(default_factory=list)


def _find(frame: pl.DataFrame, keys: Iterable[str]) -> str | None:
    columns = {key_of(name): name for name in reversed(frame.columns)}
    return next((columns[key] for key in keys if key in columns), None)


def _as_text(cells: pl.Series) -> pl.Series:
    """Cells as they were typed, as far as that can be known: 7.0 was 7, and blank is null."""
    text = id_text(pl.first(), cells.dtype, trim=True).replace("", None)
    return cells.to_frame().select(text).to_series()


def _column(frame: pl.DataFrame, name: str) -> str:
    if (found := _find(frame, [key_of(name)])) is None:
        raise InputError(f"there is no column {name!r}, only {listed(frame.columns)}")
    return found


def _truth(cells: pl.Series, how: Labelling) -> pl.Series:
    """Whether each label says wrong; null where it says nothing."""
    text = _as_text(cells).str.to_lowercase().str.replace(r"^(-?\d+)[.,]0+$", "${1}")
    text = text.replace(["na", "n/a", "nan", "null"], None)
    used = set(text.drop_nulls().unique())
    wrong = {value.strip().lower() for value in how.wrong} or _WRONG
    if not how.wrong and used - _GOOD - _WRONG:
        raise InputError(
            f"column {cells.name!r} holds {listed(sorted(used))}; "
            "say which mean wrong with --wrong VALUE"
        )
    if how.wrong and not used & wrong:
        how.notes.append(f"Column {cells.name!r} holds only {listed(sorted(used))}.")
    if used <= wrong:  # Only the wrong readings were marked.
        return text.is_not_null()
    if blank := text.null_count():
        how.notes.append(f"Left out {counted(blank, 'row')} with nothing in {cells.name!r}.")
    return text.is_in(list(wrong))


def _match(cells: pl.Series, known: Iterable[str], noun: str, how: Labelling) -> pl.DataFrame:
    """The scan's name for each cell, and whether the cell is blank, which means all."""
    text, names = _as_text(cells), set(known)
    given = text.drop_nulls().unique().sort()
    spelled = match_ids(given.to_frame("sensor"), names)["sensor"]
    found = {
        cell: name if name in names else None for cell, name in zip(given, spelled, strict=True)
    }
    if unknown := [cell for cell, name in found.items() if name is None]:
        if len(unknown) == len(found):
            raise InputError(
                f"no labelled {noun} is in the scan: the labels have {listed(unknown)}, "
                f"and the scan has {listed(sorted(names))}"
            )
        how.notes.append(f"Labels were left out for a {noun} not in the scan: {listed(unknown)}.")
    matched = text.replace_strict(found, default=None, return_dtype=pl.String)
    return pl.DataFrame({noun: matched, f"every {noun}": text.is_null()})


def _on_clock(times: pl.Series, clock: Any, how: Labelling) -> pl.Series:
    """Express label times as the readings' are."""
    zone = getattr(times.dtype, "time_zone", None)
    if zone and not clock.time_zone:
        if not how.options.timezone:
            raise InputError("its times have a zone; give the readings' zone with --timezone")
        times = times.dt.convert_time_zone(how.options.timezone).dt.replace_time_zone(None)
        zone = None
    if clock.time_zone and not zone:
        zone = how.options.timezone or clock.time_zone
        how.notes.append(f"The labels' times were taken to be in {zone}.")
        times = times.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    times = times.dt.convert_time_zone(clock.time_zone) if zone else times
    return times.dt.cast_time_unit(clock.time_unit)


def _ends(frame: pl.DataFrame, clock: Any, how: Labelling) -> pl.DataFrame:
    """The intervals' ``start`` and ``end``, null where blank."""
    # Read as one column, so that a date in either settles the order of day and month for both.
    pair = [frame[str(_find(frame, keys))] for keys in (_STARTS, _ENDS)]
    if len({part.dtype for part in pair if part.count()}) > 1 or pl.String in (
        pair[0].dtype,
        pair[1].dtype,
    ):
        pair = [_as_text(part) for part in pair]
    dtype = max(pair, key=pl.Series.count).dtype
    cells = pl.concat([part.cast(dtype).alias("start or end") for part in pair])
    times = pl.Series([None] * len(cells), dtype=clock)
    if cells.count():
        if (read := read_times(cells, how.options)) is None:
            raise InputError(f"start and end must be times, not {listed(cells.drop_nulls()[:1])}")
        if len(unread := cells.filter(read.values.is_null()).drop_nulls()):
            raise InputError(f"cannot read {listed(unread)} as a time")
        times = read.values
    start, end = times[: frame.height], times[frame.height :]
    if end.count() and (times.dt.time() == time()).all():
        how.notes.append("The intervals are whole days, so each includes the day that it ends on.")
        end = end.dt.cast_time_unit("us") + (timedelta(days=1) - timedelta(microseconds=1))
    return pl.DataFrame({"start": _on_clock(start, clock, how), "end": _on_clock(end, clock, how)})


def _intervals(frame: pl.DataFrame, readings: pl.DataFrame, how: Labelling) -> pl.DataFrame:
    """One row of ``sensor``, ``start``, ``end`` and perhaps ``variable`` for each wrong stretch."""
    sensor = _find(frame, SENSOR)
    if sensor is None and readings["sensor"].n_unique() > 1:
        raise InputError(f"the labels need a sensor column; they have {listed(frame.columns)}")
    if kind := _find(frame, ["kind"]):
        frame = frame.filter(~_as_text(frame[kind]).str.to_lowercase().eq_missing("event"))
    if label := how.column or _find(frame, LABEL_NAMES if how.wrong else ()):
        frame = frame.filter(_truth(frame[_column(frame, label)], how))
    elif label := _find(frame, LABEL_NAMES):
        good = _as_text(frame[label]).str.to_lowercase().is_in([*_GOOD, "event"])
        frame = frame.filter(~good.fill_null(False))

    spans = _ends(frame, readings.schema["time"], how)
    if (backwards := spans.filter(pl.col("end") < pl.col("start"))).height:
        raise InputError(
            "an interval ends at {1}, before its start at {0}".format(*backwards.row(0))
        )
    spans = spans.with_columns(
        pl.col("start").fill_null(readings["time"].min()),
        pl.col("end").fill_null(readings["time"].max()),
    )
    for noun, column in (("sensor", sensor), ("variable", _find(frame, ["variable", "parameter"]))):
        names = readings[noun].unique()
        cells = frame[column] if column else pl.Series([None] * frame.height, dtype=pl.String)
        if noun == "variable" and cells.null_count() == len(cells):
            break
        spans = pl.concat([spans, _match(cells, names, noun, how)], how="horizontal")
    for noun in [name for name in ("sensor", "variable") if name in spans.columns]:
        everyone = readings.select(pl.col(noun).unique())
        to_all = spans.filter(f"every {noun}").drop(noun).join(everyone, how="cross")
        spans = pl.concat([spans.drop_nulls(noun), to_all], how="diagonal").drop(f"every {noun}")
    return spans


def _by_intervals(frame: pl.DataFrame, readings: pl.DataFrame, how: Labelling) -> pl.DataFrame:
    spans = _intervals(frame, readings, how)
    keys = [name for name in ("sensor", "variable") if name in spans.columns]
    reach = spans.sort("start").with_columns(pl.col("end").cum_max().over(keys))
    cells = readings.select("time", *keys).unique().sort("time")
    joined = cells.join_asof(
        reach, left_on="time", right_on="start", by=keys, check_sortedness=False
    )
    return joined.select("time", *keys, wrong=(pl.col("time") <= pl.col("end")).fill_null(False))


def _label_columns(frame: pl.DataFrame, variables: list[str], how: Labelling) -> dict[Any, str]:
    """The label column of each variable, or under None the one that speaks for a whole row."""
    if how.column:
        return {None: _column(frame, how.column)}
    own = {
        name: _find(frame, [f"label{key_of(name)}", f"{key_of(name)}label"]) for name in variables
    }
    if found := {name: column for name, column in own.items() if column}:
        return found
    if column := _find(frame, LABEL_NAMES):
        return {None: column}
    raise InputError(
        f"no labels among the columns {listed(frame.columns)}; name one with --label-column, "
        "or give --labels a table of sensor, start and end"
    )


def _cells(part: Part) -> pl.DataFrame:
    """The ``row``, ``time``, ``sensor`` and ``variable`` of each value in a table."""
    pieces = []
    for piece in part.pieces:
        rows = np.arange(len(piece.values)) if piece.rows is None else piece.rows.astype(np.int64)
        codes = np.zeros(len(rows), np.int64) if piece.codes is None else piece.codes
        sensors = pl.Series(piece.sensors).gather(codes)
        pieces.append(
            pl.DataFrame(
                {"row": rows, "time": part.times.gather(rows), "sensor": sensors}
            ).with_columns(variable=pl.lit(piece.variable))
        )
    return pl.concat(pieces)


def _by_column(part: Part, readings: pl.DataFrame, how: Labelling, *, named: bool) -> pl.DataFrame:
    """Label each row. ``named`` says whether the table's rows are each of one known sensor."""
    frame, variables = part.sheet.frame, readings["variable"].unique().to_list()
    columns = _label_columns(frame, variables, how)
    told = {"sensor": named, "variable": None in columns and bool(part.layout.variable)}
    nouns = [noun for noun, tells in told.items() if tells]
    cells = _cells(part).select("row", "time", *nouns).unique()
    cells = cells.with_columns(
        _on_clock(cells["time"], readings.schema["time"], how),
        *(_match(cells[noun], readings[noun].unique(), noun, how)[noun] for noun in nouns),
    )
    labelled = pl.concat(
        cells.with_columns(
            *([] if variable is None else [pl.lit(variable).alias("variable")]),
            wrong=_truth(frame[column], how).gather(cells["row"]),
        )
        for variable, column in columns.items()
    )
    return labelled.drop("row").drop_nulls()


def labels_beside(source: Readings, readings: pl.DataFrame, how: Labelling) -> pl.DataFrame:
    """Labels from a column of the tables that were scanned, as `labels_apart` gives them."""
    tables = []
    for part in source.parts:
        with naming(part.sheet.label):
            if part.pieces:
                tables.append(_by_column(part, readings, how, named=not part.layout.wide))
    if len({frozenset(table.columns) for table in tables}) != 1:
        raise InputError("the files are labelled in different ways; evaluate them one at a time")
    return pl.concat(tables, how="diagonal")


def labels_apart(labels: Any, readings: pl.DataFrame, how: Labelling) -> pl.DataFrame:
    """Read a file or frame of intervals or of labelled rows.

    Returns ``time`` and ``wrong``, with ``sensor`` and ``variable`` if the labels tell them apart.
    """
    if how.options.timezone:
        check_zone(how.options.timezone)
    frame, name = as_frame(labels), "the labels"
    if frame is None:  # Left untyped, so that each column is not read by a guess of its own.
        source, *others = sources_of(labels)
        if others:
            raise InputError(f"the labels must be one file, not {1 + len(others)}")
        frame = sheets_of(unpacked(source)[0], how.options)[0].frame
        name = source.label if source.name else name
    with naming(name):
        if _find(frame, _STARTS) and _find(frame, _ENDS):
            return _by_intervals(frame, readings, how)
        _label_columns(frame, readings["variable"].unique().to_list(), how)
        # The reader works out each row's time, sensor and variable, given a value to read.
        filled = frame.with_columns(pl.lit(0.5).alias(_STAND_IN))
        options = replace(how.options, values=(_STAND_IN,), layout="long")
        (part,) = read_readings(filled, options=options).parts
        return _by_column(part, readings, how, named=part.sensors is not None)

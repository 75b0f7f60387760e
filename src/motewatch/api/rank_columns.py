"""Decide which columns of a plain table are measurements, and say what was left out."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import numpy as np
import polars as pl

from motewatch.core.arrays import Floats
from motewatch.core.errors import InputError

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key)$|^(index|idx|row|serial|no\.?|#)$)|[a-z]I[dD]$")
_LEAST_COUNTER_ROWS = 10
_MOST_NAMED = 12
_INFINITE = 1e300  # Some programs write the largest float for infinity, and its gaps overflow.
_TEXT, _TIME, _ID = "text", "dates or times", "ids or row numbers"


@dataclass(frozen=True, slots=True)
class Measurements:
    """The numeric part of a table, with NaN for missing cells.

    ``label`` is the left-out column, if any, that best tells one row from another.
    """

    names: list[str]
    values: Floats
    label: pl.Series | None
    notes: list[str]


def find_column(frame: pl.DataFrame, name: str) -> str:
    """The column that a user means by ``name``, in any letter case."""
    if name in frame.columns:
        return name
    folded = {column.casefold(): column for column in frame.columns}
    if name.casefold() in folded:
        return folded[name.casefold()]
    close = get_close_matches(name.casefold(), folded, 1)
    hint = f"did you mean {folded[close[0]]!r}?" if close else f"it has {named(frame.columns)}"
    raise InputError(f"the table has no column {name!r}; {hint}")


def named(names: Sequence[str]) -> str:
    """A list of names short enough to print."""
    more = f" and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(name or "(unnamed)" for name in names[:_MOST_NAMED]) + more


def _numbers(column: pl.Series) -> Floats:
    if column.dtype == pl.Duration:
        column = column.dt.total_microseconds() / 1e6
    return column.cast(pl.Float64).to_numpy()


def _is_printable(column: pl.Series) -> bool:
    return not (column.dtype.is_nested() or column.dtype in (pl.Binary, pl.Object, pl.Duration))


def as_text(column: pl.Series) -> pl.Series:
    """A column of ids or classes as text. Whole numbers with a gap arrive from pandas as floats."""
    if not _is_printable(column):
        raise InputError(f"the column {column.name!r} holds {column.dtype}, not names or numbers")
    if column.dtype.is_float() and (column.fill_nan(None).drop_nulls() % 1 == 0).all():
        column = column.fill_nan(None).cast(pl.Int64, strict=False)
    return column.cast(pl.String)


def _why_unusable(column: pl.Series) -> str | None:
    if column.null_count() == len(column):
        return "empty"
    if not (column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Duration)):
        return _TIME if column.dtype.is_temporal() else _TEXT
    values = _numbers(column)
    values = values[np.abs(values) < _INFINITE]
    if not len(values):
        return "empty"
    if values.min() == values.max():
        return "constant"
    whole = bool((values == np.round(values)).all())
    count = len(values)
    counts_up = _LEAST_COUNTER_ROWS <= count == np.ptp(values) + 1 == column.drop_nulls().n_unique()
    return _ID if whole and (counts_up or _ID_NAME.search(column.name)) else None


def measurements(
    frame: pl.DataFrame, ignore: Sequence[str] = (), keep: Sequence[str] = (), required: bool = True
) -> Measurements:
    """Pick the columns to rank by: numbers, flags and durations that vary and are not ids."""
    frame = frame.drop(find_column(frame, name) for name in ignore)
    reasons: dict[str | None, list[str]] = defaultdict(list)
    kept = {find_column(frame, name) for name in keep}
    for column in frame:
        reason = _why_unusable(column)
        if column.name in kept and reason not in (None, _ID):
            raise InputError(f"the column {column.name!r} cannot be kept: it is {reason}")
        reasons[None if column.name in kept else reason].append(column.name)
    names = reasons.pop(None, [])
    notes = [f"Left out as {reason}: {named(columns)}." for reason, columns in reasons.items()]
    if required and not names:
        raise InputError(f"no column holds numbers that vary. {' '.join(notes)}".strip())
    values = np.empty((frame.height, len(names)), order="F")
    for j, name in enumerate(names):
        values[:, j] = _numbers(frame[name])
    if (infinite := np.abs(values) >= _INFINITE).any():
        where = named([names[j] for j in np.flatnonzero(infinite.any(axis=0))])
        notes.append(f"Infinite cells taken as missing: {infinite.sum():,}, in {where}.")
        values[infinite] = np.nan
    if (gaps := np.isnan(values)).any():
        notes.append(
            f"Missing cells: {gaps.sum():,}, in {gaps.any(axis=1).sum():,} of the rows. "
            "Those rows are judged on the cells they have."
        )
    labels = (frame[name] for reason in (_ID, _TIME, _TEXT) for name in reasons.get(reason, []))
    plain = list(filter(_is_printable, labels))
    label = max(plain, key=pl.Series.n_unique, default=None)
    return Measurements(names, values, label, notes)

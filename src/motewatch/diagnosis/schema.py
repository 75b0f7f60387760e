"""The vocabulary of a verdict, and the columns of a result's four frames."""

from collections import Counter
from enum import IntEnum

import numpy as np
import polars as pl

from motewatch.core.arrays import Floats, Ints


class Flag(IntEnum):
    """QARTOD's quality flags."""

    GOOD = 1
    UNCHECKED = 2
    SUSPECT = 3
    FAIL = 4
    MISSING = 9


FLAGGED = (int(Flag.SUSPECT), int(Flag.FAIL))

KINDS = (
    "spike",
    "stuck",
    "offset",
    "drift",
    "noise",
    "impossible",
    "replay",
    "clone",
    "dropout",
    "event",
    "undecided",
)
_KIND_NAMES = pl.Series([*KINDS, None])


def readings_schema(time: pl.DataType) -> pl.Schema:
    """One row per value given. ``kind`` and ``incident`` are null outside incidents."""
    return pl.Schema(
        {
            "time": time,
            "sensor": pl.String(),
            "variable": pl.String(),
            "value": pl.Float64(),
            "expected": pl.Float64(),
            "score": pl.Float64(),
            "flag": pl.Int8(),
            "kind": pl.String(),
            "incident": pl.Int32(),
        }
    )


def verdict_columns(
    expected: Floats, score: Floats, flags: Ints, kinds: Ints, incidents: Ints
) -> dict[str, pl.Series]:
    """The last five columns of the readings. ``kinds`` index `KINDS`, or are past its end.

    NaN and incident 0 become null.
    """
    ids = pl.Series(incidents.astype(np.int32, copy=False))
    return {
        "expected": pl.Series(expected, nan_to_null=True),
        "score": pl.Series(score, nan_to_null=True).cast(pl.Float64),
        "flag": pl.Series(flags),
        "kind": _KIND_NAMES.gather(kinds.astype(np.uint32)),
        "incident": ids.set(ids == 0, None),
    }


def count_flags(readings: pl.DataFrame) -> Counter[int]:
    """How many readings have each flag."""
    return Counter({int(flag): int((readings["flag"] == int(flag)).sum()) for flag in Flag})


def incidents_schema(time: pl.DataType) -> pl.Schema:
    """One row per incident, worst first.

    ``witnesses`` are the sensors it was compared with, ``readings`` counts the values it covers,
    and ``group`` is shared by the incidents of sensors that lie together.
    """
    return pl.Schema(
        {
            "id": pl.Int32(),
            "variable": pl.String(),
            "sensors": pl.List(pl.String),
            "kind": pl.String(),
            "start": time,
            "end": time,
            "size": pl.Float64(),
            "confidence": pl.Float64(),
            "summary": pl.String(),
            "witnesses": pl.List(pl.String),
            "readings": pl.Int64(),
            "group": pl.Int32(),
        }
    )


def sensors_schema() -> pl.Schema:
    """One row per sensor, least trusted first. ``flagged`` and ``missing`` are shares."""
    return pl.Schema(
        {
            "sensor": pl.String(),
            "trust": pl.Float64(),
            "status": pl.String(),
            "advice": pl.String(),
            "flagged": pl.Float64(),
            "missing": pl.Float64(),
        }
    )


def aggregates_schema(time: pl.DataType) -> pl.Schema:
    """One row per variable and time step; ``trusted`` counts the sensors believed then."""
    return pl.Schema(
        {
            "time": time,
            "variable": pl.String(),
            "mean": pl.Float64(),
            "sum": pl.Float64(),
            "min": pl.Float64(),
            "max": pl.Float64(),
            "trusted": pl.Int32(),
        }
    )

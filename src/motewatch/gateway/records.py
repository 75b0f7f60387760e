"""How readings, verdicts and incidents are laid out in the store.

A reading is a row of the ``readings`` table, whose key keeps out duplicates. The journal and the
verdicts are written a batch at a time, as blobs of fixed-width records.
"""

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from motewatch.core.arrays import Array
from motewatch.diagnosis.schema import KINDS, Flag, incidents_schema, readings_schema
from motewatch.readings import Readings

TIME = pl.Datetime("us", "UTC")
READING = np.dtype([("time", "<i8"), ("series", "<i4"), ("value", "<f8")])
VERDICT = np.dtype(
    [
        *READING.descr,
        ("expected", "<f8"),
        ("score", "<f8"),
        ("flag", "i1"),
        ("kind", "i1"),
        ("incident", "<i4"),
    ]
)
_NONE = -1
_ROWS_PER_STATEMENT = 1024

# Time, series and value. A key cannot hold NULL, so a missing value is infinity.
Key = tuple[int, int, float]
MISSING = float("inf")


@cache
def _values(rows: int) -> str:
    return "VALUES " + ",".join(["(?,?,?)"] * rows)


def _statements(keys: Sequence[Key]) -> Iterator[Sequence[Key]]:
    # Many rows to a statement spare a trip through the interpreter lock for each row, and sizes
    # that are powers of two keep the statements few enough to stay compiled.
    start = 0
    while left := len(keys) - start:
        size = min(_ROWS_PER_STATEMENT, 1 << left.bit_length() - 1)
        yield keys[start : start + size]
        start += size


def insert_new(db: sqlite3.Connection, keys: Sequence[Key]) -> list[Key]:
    """Store those of the distinct ``keys`` that the store lacks, and return them in order."""
    new: list[Key] = []
    for part in _statements(keys):
        values, flat = _values(len(part)), list(chain.from_iterable(part))
        try:
            db.execute(f"INSERT INTO readings {values}", flat)
            new += part
        except sqlite3.IntegrityError:  # The statement is undone; the transaction goes on.
            added = set(db.execute(f"INSERT OR IGNORE INTO readings {values} RETURNING *", flat))
            new += (key for key in part if key in added)
    return new


def delete_readings(db: sqlite3.Connection, records: Array) -> None:
    """Remove the readings that these records name."""
    values = np.where(np.isnan(records["value"]), MISSING, records["value"])
    keys = zip(records["time"].tolist(), records["series"].tolist(), values.tolist(), strict=True)
    for part in _statements(list(keys)):
        db.execute(
            "DELETE FROM readings WHERE (time, series, value) IN"
            f" (SELECT * FROM ({_values(len(part))}))",
            list(chain.from_iterable(part)),
        )


def pack_readings(keys: Sequence[Key]) -> bytes:
    """The journal's form of some readings, in which a missing value is NaN."""
    records = np.fromiter(keys, READING, len(keys))
    records["value"][records["value"] == MISSING] = np.nan
    return records.tobytes()


def unpack(blobs: Iterable[bytes], layout: np.dtype[Any]) -> Array:
    """The records of several blobs, end to end."""
    return np.frombuffer(b"".join(blobs), layout)


def unjudged(records: Array) -> Array:
    """Verdicts that say these readings were not evaluated."""
    verdicts = np.empty(len(records), VERDICT)
    for name in ("time", "series", "value"):
        verdicts[name] = records[name]
    verdicts["expected"] = verdicts["score"] = np.nan
    verdicts["flag"] = np.where(np.isnan(records["value"]), Flag.MISSING, Flag.UNCHECKED)
    verdicts["kind"] = verdicts["incident"] = _NONE
    return verdicts


class Names:
    """Turns records, which number their series, into frames that name them, and back."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._series = pl.DataFrame(
            schema={"series": pl.Int32, "sensor": pl.String, "variable": pl.String}
        )
        self.refresh(db)

    def __len__(self) -> int:
        return self._series.height

    def refresh(self, db: sqlite3.Connection) -> None:
        """Learn the series that have joined."""
        query = "SELECT * FROM series WHERE id >= ? ORDER BY id"
        if rows := db.execute(query, (self._series.height,)).fetchall():
            joined = pl.DataFrame(rows, self._series.schema, orient="row")
            self._series = pl.concat([self._series, joined], rechunk=True)

    def _frame(self, records: Array) -> pl.DataFrame:
        columns = {name: np.array(records[name]) for name in records.dtype.names or ()}
        names = self._series.select(pl.col("sensor", "variable").gather(columns.pop("series")))
        frame = pl.DataFrame(columns, nan_to_null=True).hstack(names)
        return frame.with_columns(pl.col("time").cast(TIME))

    def readings(self, records: Array) -> Readings:
        """What the monitor takes."""
        frame = self._frame(records).select("time", "sensor", "variable", "value")
        enums = {name: pl.Enum(frame[name].unique().sort()) for name in ("sensor", "variable")}
        return Readings(frame.cast(pl.Schema(enums)).sort("variable", maintain_order=True))

    def verdicts(self, records: Array) -> pl.DataFrame:
        """A result's ``readings`` frame."""
        frame = self._frame(records).with_columns(
            pl.lit(pl.Series([None, *KINDS])).gather(pl.col("kind") - _NONE).alias("kind"),
            pl.when(pl.col("incident") != _NONE).then("incident").alias("incident"),
        )
        return frame.select(readings_schema(TIME).names())

    def records(self, verdicts: pl.DataFrame) -> Array:
        """The inverse of `verdicts`."""
        records = np.empty(verdicts.height, VERDICT)
        if verdicts.is_empty():
            return records
        frame = verdicts.join(self._series, ["sensor", "variable"], "left", maintain_order="left")
        frame = frame.with_columns(
            pl.col("time").dt.epoch("us"),
            pl.col("kind").cast(pl.Enum(KINDS)).to_physical().cast(pl.Int8).fill_null(_NONE),
            pl.col("incident").fill_null(_NONE),
        )
        for name in VERDICT.names or ():
            records[name] = frame[name].to_numpy()
        return records


def time_text(micros: int) -> str:
    """A time of the store in RFC 3339."""
    return f"{np.datetime64(micros, 'us')}Z"


def plain_rows(frame: pl.DataFrame) -> list[dict[str, Any]]:
    """A frame's rows as JSON values: times in RFC 3339, and null for what is not finite."""
    floats = pl.selectors.float().as_expr()
    return frame.with_columns(
        pl.selectors.datetime().as_expr().dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ"),
        pl.when(floats.is_finite()).then(floats),
    ).to_dicts()


def incidents_frame(texts: Iterable[str]) -> pl.DataFrame:
    """Stored incidents as a frame, with the column ``open``."""
    rows = [json.loads(text) for text in texts]
    for row in rows:
        row.update({end: datetime.fromisoformat(row[end]) for end in ("start", "end")})
    return pl.DataFrame(rows, {**incidents_schema(TIME), "open": pl.Boolean()})

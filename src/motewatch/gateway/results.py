"""Read a store back as a scan's result: all of it for an export, the latest for the dashboard."""

import os
import sqlite3
from collections.abc import Sequence

import numpy as np
import polars as pl

from motewatch.api.result import ScanResult
from motewatch.core.arrays import Array
from motewatch.core.errors import InputError
from motewatch.diagnosis.aggregates import aggregate
from motewatch.diagnosis.schema import Flag
from motewatch.diagnosis.trust import rate_sensors
from motewatch.gateway.records import READING, VERDICT, Names, incidents_frame, unpack
from motewatch.gateway.replay import advance, next_entries, restore
from motewatch.gateway.site import Site
from motewatch.gateway.store import snapshot
from motewatch.readings.payloads_records import read_time

RECENT_READINGS = 300_000
RECENT_INCIDENTS = 2_000
_RECENT_STEPS = 50_000
_WEIGHTS = {"event": 0.3, "dropout": 0.1}  # Of a reading, when incidents are ranked.


def read_store(
    folder: str | os.PathLike[str], since: str | None = None, until: str | None = None
) -> ScanResult:
    """Every reading that a store holds at this moment, timed from ``since`` to before ``until``.

    Readings that the gateway has yet to decide are decided by a copy of its monitor, as if the
    stream ended here. The store is not changed.
    """
    first = -(2**63) if since is None else read_time(since, "UTC")
    stop = 2**63 - 1 if until is None else read_time(until, "UTC")
    if first >= stop:
        raise InputError("--since must be earlier than --until")
    with snapshot(folder) as db:
        names = Names(db)
        query = "SELECT records FROM verdicts WHERE latest >= ? AND earliest < ? ORDER BY id"
        parts = [unpack(row, VERDICT) for row in db.execute(query, (first, stop))]
        stored = incidents_frame(row[0] for row in db.execute("SELECT json FROM incidents"))
        rest, changes = _finish(db, names)
        parts = [part[(part["time"] >= first) & (part["time"] < stop)] for part in parts + rest]
        records = np.concatenate([unpack([], VERDICT), *parts])
        del parts
        incidents = pl.concat([stored, *changes]).unique("id", keep="last")
        incidents = incidents.filter(
            pl.col("end").dt.epoch("us") >= first, pl.col("start").dt.epoch("us") < stop
        )
        notes = []
        if rejected := db.execute("SELECT count(*) FROM rejected").fetchone()[0]:
            notes.append(f"{rejected:,} unreadable messages are in the store's table 'rejected'.")
        return _result(db, names.verdicts(records), incidents.drop("open"), notes)


def _finish(db: sqlite3.Connection, names: Names) -> tuple[list[Array], list[pl.DataFrame]]:
    """The verdicts and changes of incidents that are still to come from what is stored."""
    if (restored := restore(db, names)) is None:
        return [], []  # The gateway has not yet begun to listen.
    monitor, after = restored
    verdicts: list[Array] = []
    changes = []
    while entries := next_entries(db, after):
        records, after = unpack((entry.records for entry in entries), READING), entries[-1].id
        decided, changed = advance(monitor, names, records, None, Site.of(db).dumps())
        verdicts += map(names.records, decided)
        changes.append(changed)
    verdicts.append(names.records(monitor.flush()))
    changes.append(monitor.take_changes())
    return verdicts, [frame for frame in changes if frame.height]


def recent_result(folder: str | os.PathLike[str]) -> ScanResult:
    """The latest verdicts, and the incidents that are open or changed in the same time."""
    with snapshot(folder) as db:
        blobs: list[bytes] = []
        size = oldest = 0
        query = "SELECT stored, records FROM verdicts ORDER BY id DESC LIMIT ?"
        for oldest, blob in db.execute(query, (_RECENT_STEPS,)):  # noqa: B007
            blobs.append(blob)
            if (size := size + len(blob)) >= RECENT_READINGS * VERDICT.itemsize:
                break
        rows = db.execute(
            "SELECT json FROM incidents WHERE open = 1 OR (open = 0 AND stored >= ?)"
            " ORDER BY open DESC, stored DESC LIMIT ?",
            (oldest, RECENT_INCIDENTS),
        )
        incidents = incidents_frame(row[0] for row in rows)
        return _result(db, Names(db).verdicts(unpack(reversed(blobs), VERDICT)), incidents, [])


def _result(
    db: sqlite3.Connection, readings: pl.DataFrame, incidents: pl.DataFrame, notes: Sequence[str]
) -> ScanResult:
    readings = readings.sort("variable", "time", "sensor", maintain_order=True)
    weight = pl.col("kind").replace_strict(_WEIGHTS, default=1.0)
    incidents = incidents.sort(-weight * pl.col("readings") * pl.col("confidence"), "id")
    if "open" in incidents.columns:
        incidents = incidents.sort("open", descending=True, maintain_order=True)
    sensors = rate_sensors(
        pl.concat([readings, _unheard(readings, incidents)], how="diagonal"), incidents
    )
    site = Site.of(db)
    return ScanResult(
        readings, incidents, sensors, aggregate(readings), site.positions, site.units, list(notes)
    )


def _unheard(readings: pl.DataFrame, incidents: pl.DataFrame) -> pl.DataFrame:
    """A missing reading for each sensor that fell silent before these began, so it is rated too."""
    silent = incidents.filter(kind="dropout").select("variable", time="start", sensor="sensors")
    unheard = silent.explode("sensor").join(readings.select("sensor").unique(), "sensor", "anti")
    return unheard.with_columns(flag=pl.lit(int(Flag.MISSING), pl.Int8))

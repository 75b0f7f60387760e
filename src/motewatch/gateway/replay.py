"""Bring the monitor to where a store says it was.

The monitor is deterministic, so the store keeps a checkpoint and the calls made since. A step's
verdicts, incidents and alerts are committed with the record of its call, and so after a crash at
any moment the rebuilt monitor has given out exactly what the store holds.
"""

import sqlite3
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from io import BytesIO

import polars as pl

from motewatch.api.monitor import Monitor
from motewatch.core.arrays import Array
from motewatch.gateway.records import READING, Names, unpack
from motewatch.gateway.site import Site

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
STEP_READINGS = 100_000


@dataclass(frozen=True, slots=True)
class Entry:
    """Readings that were stored together, at wall time ``stored``."""

    id: int
    stored: int
    records: bytes


def next_entries(db: sqlite3.Connection, after: int) -> list[Entry]:
    """The journal from ``after`` on, up to about one step's worth."""
    entries, size = [], 0
    for row in db.execute("SELECT * FROM journal WHERE id > ? ORDER BY id", (after,)):
        entries.append(Entry(*row))
        size += len(entries[-1].records)
        if size >= STEP_READINGS * READING.itemsize:
            break
    return entries


def advance(
    monitor: Monitor, names: Names, records: Array, tick: int | None, site: str | None
) -> tuple[list[pl.DataFrame], pl.DataFrame]:
    """Make one step's calls; return the readings decided and the incidents that changed."""
    decided = []
    if len(records):
        readings = names.readings(records)
        if site is not None:
            known = Site.loads(site)
            readings = replace(readings, positions=known.positions, units=known.units)
        decided.append(monitor.update(readings))
    if tick is not None:
        decided.append(monitor.tick(_EPOCH + timedelta(microseconds=tick)))
    return decided, monitor.take_changes()


def restore(db: sqlite3.Connection, names: Names) -> tuple[Monitor, int] | None:
    """The monitor after the last committed step, and the last journal entry that it was given."""
    with BytesIO() as saved:
        saved.writelines(row[0] for row in db.execute("SELECT state FROM checkpoint ORDER BY part"))
        if not saved.tell():
            return None
        saved.seek(0)
        monitor, after = Monitor.load(saved), 0
    query = "SELECT records FROM journal WHERE id > ? AND id <= ? ORDER BY id"
    for _, through, tick, site, failed in db.execute("SELECT * FROM steps ORDER BY id"):
        if not failed:
            blobs = (row[0] for row in db.execute(query, (after, through)))
            advance(monitor, names, unpack(blobs, READING), tick, site)
        after = through
    return monitor, after

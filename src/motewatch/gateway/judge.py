"""Give stored readings to the monitor, and store its verdicts, incidents and alerts."""

import json
import logging
import sqlite3
import time
from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np

from motewatch.api.monitor import Monitor
from motewatch.core.arrays import Array
from motewatch.diagnosis.schema import FLAGGED
from motewatch.diagnosis.settings import Config
from motewatch.gateway.clock import FleetClock
from motewatch.gateway.records import READING, VERDICT, Names, plain_rows, unjudged, unpack
from motewatch.gateway.replay import advance, next_entries, restore
from motewatch.gateway.site import Site
from motewatch.gateway.store import Store, count, get_setting, now_micros, put_setting, snapshot

log = logging.getLogger(__name__)

# A restart replays the monitor's work since the checkpoint, and a checkpoint is large. Going by
# seconds of that work bounds the first, and spares the disk of a gateway that has little to do.
CHECKPOINT_SECONDS = 20.0
CHECKPOINT_STEPS = 20_000
_PART_BYTES = 1 << 20
_SITE_MICROS = 60_000_000
_TICK_MICROS = 1_000_000
_SLOWEST_TICK_MICROS = 30_000_000


@dataclass(frozen=True, slots=True)
class _Step:
    through: int
    readings: int
    tick: int | None
    site: str | None
    failed: bool
    verdicts: Array
    incidents: list[dict[str, Any]]


class Judge:
    """Owns the monitor. Use it from one thread. ``fresh`` is the monitor for a new store.

    ``trouble`` says why the monitor fails, and is None while it works.
    """

    def __init__(self, store: Store, fresh: Monitor) -> None:
        self.trouble: str | None = None
        self._store = store
        self._uncommitted: _Step | None = None
        self._last_step = self._last_call = self._last_reading = self._deaf_until = now_micros()
        with snapshot(store.folder) as db:
            self._names = Names(db)
            restored = restore(db, self._names)
            self._clock = FleetClock(get_setting(db, "clock"), self._last_call, len(self._names))
            self._steps = db.execute("SELECT count(*) FROM steps").fetchone()[0]
        self._monitor, self._through = restored or (fresh, 0)
        self._work_seconds, self._site_due = 0.0, 0
        # After a crash, do not make the next start replay the same steps again.
        self._checkpoint_due = self._steps > 0
        if restored is None:
            self.checkpoint()

    def step(self, *, listening: bool) -> int:
        """Judge what waits, and return how many readings that took from the journal.

        ``listening`` says whether readings can reach the gateway; while they cannot, silence is
        no dropout. After a `StoreError`, the next call takes up where this one failed.
        """
        now = now_micros()
        # A long pause is the machine sleeping, or its clock being set.
        if not listening or abs(now - self._last_call) > _SLOWEST_TICK_MICROS:
            self._clock.hold(now - self._last_call)
            self._deaf_until = now
        self._last_call = now
        if self._checkpoint_due:
            self.checkpoint()
        step = self._uncommitted = self._uncommitted or self._decide(now, listening)
        if step is None:
            return 0
        with self._store.transaction() as db:
            self._record(db, step)
        self._uncommitted, self._through, self._last_step = None, step.through, now
        if not step.failed and len(step.verdicts):
            self.trouble = None
        self._steps += 1
        self._checkpoint_due = (
            self._steps >= CHECKPOINT_STEPS or self._work_seconds >= CHECKPOINT_SECONDS
        )
        return step.readings

    def configure(self, config: Config) -> None:
        """Change the monitor's settings. They are saved at once, so no replay runs under others."""
        self._monitor.configure(config)
        self.checkpoint()

    def checkpoint(self) -> None:
        """Save the monitor, and forget the steps that led to it."""
        if self._uncommitted:
            return  # The monitor is ahead of the store.
        state = BytesIO()
        self._monitor.save(state)
        with self._store.transaction() as db:
            db.execute("DELETE FROM checkpoint")
            state.seek(0)
            while part := state.read(_PART_BYTES):
                db.execute("INSERT INTO checkpoint VALUES (NULL, ?)", (part,))
            db.execute("DELETE FROM journal WHERE id <= ?", (self._through,))
            db.execute("DELETE FROM steps")
        self._steps, self._work_seconds, self._checkpoint_due = 0, 0.0, False

    def _decide(self, now: int, listening: bool) -> _Step | None:
        with snapshot(self._store.folder) as db:
            entries = next_entries(db, self._through)
            self._names.refresh(db)
            newest = db.execute("SELECT max(id) FROM journal").fetchone()[0] or 0
            site = None
            if entries and now >= self._site_due:  # Positions and units seldom change.
                site, self._site_due = Site.of(db).dumps(), now + _SITE_MICROS
        records = unpack((entry.records for entry in entries), READING)
        through = entries[-1].id if entries else self._through
        if entries:
            self._clock.observe(records, entries[-1].stored)
            self._clock.hold(max(self._deaf_until - entries[-1].stored, 0))
            self._last_reading = now
        tick = self._clock.time(now) if listening and through >= newest else None
        # The longer the silence, the fewer ticks: an idle gateway should not wear its disk.
        pause = min(max(_TICK_MICROS, (now - self._last_reading) // 10), _SLOWEST_TICK_MICROS)
        if not entries and (tick is None or abs(now - self._last_step) < pause):
            return None
        started = time.monotonic()
        try:
            decided, changes = advance(self._monitor, self._names, records, tick, site)
            verdicts = np.concatenate([self._names.records(frame) for frame in decided])
            self._work_seconds += time.monotonic() - started
            return _Step(through, len(records), tick, site, False, verdicts, plain_rows(changes))
        except Exception as error:
            # The same readings would fail after every restart, and stop all that follow them.
            if self.trouble is None:
                log.exception("the monitor failed; the readings are kept, with flag 2")
            self.trouble = f"the monitor fails, so readings are kept with flag 2: {error!r}"
            with snapshot(self._store.folder) as db:
                restored = restore(db, self._names)
            assert restored is not None
            self._monitor = restored[0]
            return _Step(through, len(records), None, None, True, unjudged(records), [])

    def _record(self, db: sqlite3.Connection, step: _Step) -> None:
        now, verdicts = now_micros(), step.verdicts
        db.execute(
            "INSERT INTO steps VALUES (NULL, ?, ?, ?, ?)",
            (step.through, step.tick, step.site, step.failed),
        )
        put_setting(db, "clock", self._clock.time(self._last_call))
        if len(verdicts):
            span = int(verdicts["time"].min()), int(verdicts["time"].max())
            blob = verdicts.astype(VERDICT, copy=False).tobytes()
            db.execute("INSERT INTO verdicts VALUES (NULL, ?, ?, ?, ?)", (now, *span, blob))
        alerts = _record_incidents(db, step.incidents, now)
        flagged = int(np.isin(verdicts["flag"], FLAGGED).sum())
        count(db, judged=len(verdicts), flagged=flagged, alerts=alerts, failures=step.failed)


def _record_incidents(db: sqlite3.Connection, incidents: list[dict[str, Any]], now: int) -> int:
    if not incidents:
        return 0
    known = db.execute(
        "SELECT json_group_array(json_array(id, open)) FROM incidents"
        " WHERE id IN (SELECT value FROM json_each(?))",
        (json.dumps([incident["id"] for incident in incidents]),),
    )
    was_open = dict(json.loads(known.fetchone()[0]))
    alerts = []
    for incident in incidents:
        before, is_open = was_open.get(incident["id"]), incident["open"]
        events = ["opened"] if before is None or (is_open and not before) else []
        if not is_open and (before is None or before):
            events.append("closed")
        details = {name: value for name, value in incident.items() if name != "open"}
        alerts += [(now, json.dumps({"event": event, "incident": details})) for event in events]
    rows = [(each["id"], now, each["open"], json.dumps(each)) for each in incidents]
    db.executemany("REPLACE INTO incidents VALUES (?, ?, ?, ?)", rows)
    db.executemany("INSERT INTO outbox VALUES (NULL, ?, ?)", alerts)
    return len(alerts)

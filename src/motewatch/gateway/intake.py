"""Make messages durable, many to a commit. Nothing may be acknowledged before this is done."""

import logging
import sqlite3
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field

from motewatch.core.errors import InputError
from motewatch.gateway.records import MISSING, READING, Key, insert_new, pack_readings
from motewatch.gateway.store import Store, StoreError, count, now_micros, snapshot
from motewatch.readings import ReadOptions
from motewatch.readings.payloads import MOST_BYTES, Payload, read_payload

log = logging.getLogger(__name__)

MOST_SENSORS = 10_000
MOST_VARIABLES = 500
MOST_SERIES = 50_000
LONGEST_NAME = 256
MOST_WAITING_READINGS = 500_000
_QUIET_MICROS = 60_000_000


@dataclass(slots=True)
class Message:
    """One MQTT message or HTTP body. `Intake.accept` fills in what became of it.

    ``reason`` says why it was refused, and ``stored`` of its ``given`` readings were new.
    """

    source: str
    body: bytes
    payload: Payload
    reason: str | None = None
    given: int = 0
    stored: int = 0

    def why_kept_aside(self) -> str | None:
        """Why the body itself must be kept, if its readings do not cover it."""
        return self.reason or (self.payload.unread and f"stored in part: {self.payload.unread}")


@dataclass(slots=True)
class _Ticket:
    messages: Sequence[Message]
    done: bool = False
    error: Exception | None = None


@dataclass(slots=True)
class _Roster:
    """The series a store knows, numbered in the order they joined."""

    ids: dict[tuple[str, str], int] = field(default_factory=dict)
    sensors: set[str] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)

    def add(self, pairs: Sequence[tuple[str, str]]) -> None:
        for sensor, variable in pairs:
            self.ids[sensor, variable] = len(self.ids)
            self.sensors.add(sensor)
            self.variables.add(variable)

    def check(self, pairs: Sequence[tuple[str, str]]) -> None:
        sensors, variables = ({pair[side] for pair in pairs} for side in (0, 1))
        for name in sensors | variables:
            if len(name) > LONGEST_NAME:
                raise InputError(f"the name {name[:40]!r}… is over {LONGEST_NAME} characters long")
            if any("\ud800" <= char <= "\udfff" for char in name):
                raise InputError(f"the name {name!r} is not valid Unicode")
        for what, total, most in (
            ("sensors", len(self.sensors) + len(sensors - self.sensors), MOST_SENSORS),
            ("variables", len(self.variables) + len(variables - self.variables), MOST_VARIABLES),
            ("pairs of sensor and variable", len(self.ids) + len(pairs), MOST_SERIES),
        ):
            if total > most:
                raise InputError(
                    f"a store holds at most {most:,} {what}; split the fleet over several gateways"
                )


class Intake:
    """Stores messages from any thread, and holds senders back while the judge is far behind."""

    def __init__(self, store: Store, waiting: int = 0, options: ReadOptions | None = None) -> None:
        self.options = options or ReadOptions()
        self.waiting = waiting
        self._store = store
        self._roster = self._load_roster()
        self._roster_is_stale = False
        self._tickets: list[_Ticket] = []
        self._room = threading.Condition()
        self._leader = threading.Lock()
        self._stamping = threading.Lock()
        self._last_arrival = 0
        self._last_warning = 0

    def read(
        self,
        source: str,
        body: bytes,
        *,
        topic: str | None = None,
        sensor: str | None = None,
        media_type: str = "",
        options: ReadOptions | None = None,
    ) -> Message:
        """Recognise a message that has just arrived. One that cannot be read gets a reason."""
        # Two messages without a time of their own must never look like one sent twice.
        with self._stamping:
            arrival = self._last_arrival = max(now_micros(), self._last_arrival + 1)
        try:
            payload = read_payload(
                body,
                arrival,
                topic=topic,
                sensor=sensor,
                media_type=media_type,
                options=options or self.options,
            )
        except InputError as error:
            return Message(source, body, Payload(), str(error))
        except Exception as error:  # Otherwise a broker would send it again for ever.
            return Message(source, body, Payload(), f"the reader failed: {error!r}")
        return Message(source, body, payload)

    def accept(self, messages: Sequence[Message], patience: float = 180) -> None:
        """Return once all of ``messages`` are durable, or raise `StoreError` with none stored.

        ``patience`` is how many seconds to wait for the judge, which on a first run compiles.
        """
        ticket = _Ticket(messages)
        with self._room:
            if trouble := self._store.trouble:
                raise StoreError(trouble)
            if not self._room.wait_for(lambda: self.waiting < MOST_WAITING_READINGS, patience):
                raise StoreError("readings arrive faster than they can be judged")
            self._tickets.append(ticket)
        # Whoever gets the lock commits for all who queued up meanwhile.
        with self._leader:
            if not ticket.done:
                self._commit_queue()
        if ticket.error:
            raise ticket.error

    def sensors(self) -> int:
        """How many sensors the store knows."""
        return len(self._roster.sensors)

    def release(self, readings: int) -> None:
        """Note that this many readings have left the journal for the monitor."""
        with self._room:
            self.waiting -= readings
            self._room.notify_all()

    def _commit_queue(self) -> None:
        with self._room:
            tickets, self._tickets = self._tickets, []
        messages = [message for ticket in tickets for message in ticket.messages]
        failure = None
        try:
            if self._roster_is_stale:
                self._roster, self._roster_is_stale = self._load_roster(), False
            with self._store.transaction() as db:
                stored = self._write(db, self._roster, messages)
        except Exception as error:
            failure, self._roster_is_stale = error, True  # New series were rolled back.
        else:
            self.release(-stored)
            self._warn(messages)
        for ticket in tickets:
            ticket.done, ticket.error = True, failure

    def _load_roster(self) -> _Roster:
        roster = _Roster()
        with snapshot(self._store.folder) as db:
            roster.add(db.execute("SELECT sensor, variable FROM series ORDER BY id").fetchall())
        return roster

    def _write(self, db: sqlite3.Connection, roster: _Roster, messages: list[Message]) -> int:
        now = now_micros()
        senders: dict[Key, Message] = {}
        given = ignored = 0
        for message in messages:
            message.stored = 0
            if message.reason is None:
                try:
                    keys = _keys(db, roster, message.payload)
                except InputError as error:
                    message.reason = str(error)
                    continue
                message.given = len(keys)
                given += len(keys)
                ignored += not keys
                senders.update(dict.fromkeys(keys, message))
        _describe(db, roster, [each.payload for each in messages if each.reason is None])
        new = insert_new(db, list(senders))
        if len(messages) == 1:
            messages[0].stored = len(new)
        else:
            for key in new:
                senders[key].stored += 1
        if new:
            db.execute("INSERT INTO journal VALUES (NULL, ?, ?)", (now, pack_readings(new)))
        rejected = [
            (now, _storable(each.source), _storable(reason), each.body[:MOST_BYTES])
            for each in messages
            if (reason := each.why_kept_aside())
        ]
        db.executemany("INSERT INTO rejected VALUES (NULL, ?, ?, ?, ?)", rejected)
        count(
            db,
            messages=len(messages),
            rejected=len(rejected),
            ignored=ignored,
            readings=len(new),
            duplicates=given - len(new),
        )
        return len(new)

    def _warn(self, messages: list[Message]) -> None:
        first = next((message for message in messages if message.why_kept_aside()), None)
        if first and now_micros() > self._last_warning + _QUIET_MICROS:
            self._last_warning = now_micros()
            log.warning(
                "kept a message from %s aside: %s (/api/rejected lists all such messages)",
                first.source,
                first.why_kept_aside(),
            )


def waiting_readings(db: sqlite3.Connection) -> int:
    """How many stored readings the monitor has yet to be given."""
    query = """SELECT total(length(records)) FROM journal
               WHERE id > (SELECT coalesce(max(through), 0) FROM steps)"""
    return int(db.execute(query).fetchone()[0]) // READING.itemsize


def _keys(db: sqlite3.Connection, roster: _Roster, payload: Payload) -> list[Key]:
    ids, rows = roster.ids, payload.rows
    if any((sensor, variable) not in ids for _, sensor, variable, _ in rows):
        # A field that has never held a number, as in "comment": null, is not a variable.
        measured = roster.variables | {row[2] for row in rows if row[3] is not None}
        rows = [row for row in rows if row[2] in measured]
        pairs = [pair for pair in dict.fromkeys(row[1:3] for row in rows) if pair not in ids]
        roster.check(pairs)
        roster.add(pairs)
        joined = [(ids[pair], *pair) for pair in pairs]
        db.executemany("INSERT INTO series VALUES (?, ?, ?)", joined)
    return [
        (time, ids[sensor, variable], MISSING if value is None else value)
        for time, sensor, variable, value in rows
    ]


def _describe(db: sqlite3.Connection, roster: _Roster, payloads: list[Payload]) -> None:
    """Keep the latest position of each sensor, and unit of each variable."""
    places = {place[0]: place for payload in payloads for place in payload.places}
    located = [place for sensor, place in places.items() if sensor in roster.sensors]
    db.executemany("REPLACE INTO places VALUES (?, ?, ?)", located)
    units = {name: unit for payload in payloads for name, unit in payload.units.items()}
    known = [(name, _storable(unit)) for name, unit in units.items() if name in roster.variables]
    db.executemany("REPLACE INTO units VALUES (?, ?)", known)


def _storable(text: str) -> str:
    return text[:1000].encode(errors="backslashreplace").decode()

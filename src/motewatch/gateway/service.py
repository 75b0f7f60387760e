"""A running gateway: its threads, and how it says whether it is well."""

import logging
import secrets
import sqlite3
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import timedelta
from typing import Any, Self

from motewatch.api.monitor import Monitor
from motewatch.gateway.alerts import Courier, Sink, ToTopic, to_terminal, to_webhook
from motewatch.gateway.intake import Intake, waiting_readings
from motewatch.gateway.judge import Judge
from motewatch.gateway.replay import STEP_READINGS
from motewatch.gateway.retention import expire
from motewatch.gateway.settings import Settings
from motewatch.gateway.store import (
    Store,
    StoreError,
    get_setting,
    now_micros,
    put_setting,
    snapshot,
)
from motewatch.gateway.subscriber import Subscriber
from motewatch.readings import ReadOptions
from motewatch.readings.read import read_positions

log = logging.getLogger(__name__)

GATHER_SECONDS = 0.5
COUNTERS = {
    "messages": "Messages and requests that reached the store.",
    "rejected": "Messages kept aside as unreadable.",
    "ignored": "Messages of a known kind that carries no readings.",
    "readings": "Readings stored.",
    "duplicates": "Readings that were already in the store.",
    "judged": "Readings that have a verdict.",
    "flagged": "Readings flagged as suspect or failed.",
    "alerts": "Alerts raised.",
    "expired": "Readings deleted by the retention setting.",
    "failures": "Batches on which the monitor failed, and which are kept unjudged.",
}
_EXPIRY_SECONDS = 60


class Gateway:
    """Everything but the web server. Its threads run inside a ``with`` block.

    ``stopping`` is set when the block ends, or when a thread has died of ``crash``.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.stopping = threading.Event()
        self.crash: BaseException | None = None
        self._threads: list[threading.Thread] = []
        sinks: dict[str, Sink] = {"terminal": to_terminal}
        if settings.webhook:
            sinks["webhook"] = to_webhook(settings.webhook)
        positions = None if settings.sensors is None else read_positions(settings.sensors).frame
        fresh = Monitor(config=settings.config)
        zone = None if settings.timezone == "UTC" else settings.timezone
        self.store = Store(settings.store)
        with ExitStack() as undo:
            undo.callback(self.store.close)
            with self.store.transaction() as db:
                self.intake = Intake(self.store, waiting_readings(db), ReadOptions(timezone=zone))
                name = settings.client_id or get_setting(db, "client") or _new_client_id()
                put_setting(db, "client", name)
                if positions is not None:
                    put_setting(db, "positions", positions.to_dict(as_series=False))
                self._subscriber = self._subscribe(db, name)
            if place := settings.alert_place():
                sinks["topic"] = ToTopic(*place, f"{name}out")
            self._couriers = [Courier(self.store, *sink) for sink in sinks.items()]
            self._judge = Judge(self.store, fresh)
            if settings.config is not None:
                self._judge.configure(settings.config)
            undo.pop_all()

    def _subscribe(self, db: sqlite3.Connection, name: str) -> Subscriber | None:
        if (subscription := self.settings.subscription()) is None:
            return None
        broker, topics = subscription
        earlier = set(get_setting(db, "topics") or ())
        put_setting(db, "topics", sorted(earlier.union(topics)))
        own = place[1] if (place := self.settings.alert_place()) else None
        return Subscriber(broker, topics, name, self.intake, sorted(earlier - set(topics)), own)

    def __enter__(self) -> Self:
        jobs = [self._keep_judging, *(courier.run for courier in self._couriers)]
        if self._subscriber:
            jobs.append(self._subscriber.run)
        if self.settings.keep:
            jobs.append(self._keep_expiring)
        self._threads = [threading.Thread(target=self._guard, args=(job,)) for job in jobs]
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stopping.set()
        try:
            for thread in self._threads:
                thread.join()
            if self.crash is None:
                with suppress(StoreError):  # The next start replays instead.
                    self._judge.checkpoint()
        finally:
            self.store.close()

    def _guard(self, job: Callable[[threading.Event], None]) -> None:
        # Better to stop, and be restarted by the service manager, than to run with a part missing.
        try:
            job(self.stopping)
        except BaseException as error:
            log.exception("stopping after an unexpected error")
            self.crash = error
            self.stopping.set()

    def _keep_judging(self, stop: threading.Event) -> None:
        while not stop.is_set():
            started, taken = time.monotonic(), 0
            connected = self._subscriber is None or self._subscriber.trouble is None
            with suppress(StoreError):
                if self.store.trouble:
                    self.store.probe()
                taken = self._judge.step(listening=connected and not self.store.trouble)
                self.intake.release(taken)
            if taken < STEP_READINGS:
                stop.wait(GATHER_SECONDS - (time.monotonic() - started))

    def _keep_expiring(self, stop: threading.Event) -> None:
        age = (self.settings.retention() or timedelta.max) // timedelta(microseconds=1)
        more = True
        while not stop.wait(0.1 if more else _EXPIRY_SECONDS):
            more = False
            with suppress(StoreError):
                more = expire(self.store, max(now_micros() - age, 0))

    def status(self) -> dict[str, Any]:
        """What is wrong, if anything, and the store's totals."""
        with snapshot(self.store.folder) as db:
            totals = dict.fromkeys(COUNTERS, 0) | dict(db.execute("SELECT * FROM counters"))
            is_open, last_alert = db.execute(
                "SELECT count(*), (SELECT coalesce(max(id), 0) FROM outbox)"
                " FROM incidents WHERE open = 1"
            ).fetchone()
        broker = self._subscriber.trouble if self._subscriber else None
        blocking = [trouble for trouble in (self.store.trouble, broker) if trouble]
        others = self._judge.trouble, *(courier.trouble for courier in self._couriers)
        problems = blocking + [trouble for trouble in others if trouble]
        return {
            "status": "down" if blocking else "degraded" if problems else "ok",
            "problems": problems,
            **totals,
            "sensors": self.intake.sensors(),
            "waiting": max(self.intake.waiting, 0),
            "open_incidents": is_open,
            "undelivered": max(max(last_alert - each.delivered, 0) for each in self._couriers),
        }


def _new_client_id() -> str:
    # With the suffix of the alerts' connection, this is the 23 characters every broker must take.
    return f"motewatch{secrets.token_hex(6)[:11]}"

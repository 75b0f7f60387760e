"""Deliver the outbox: in order, and at least once to each place an operator has named."""

import http.client
import json
import logging
import sqlite3
import threading
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from urllib.error import HTTPError
from urllib.parse import urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import MQTTProtocolVersion

from motewatch.core.errors import InputError
from motewatch.core.text import printable
from motewatch.gateway.broker import KEEPALIVE_SECONDS, Broker
from motewatch.gateway.store import Store, StoreError, snapshot

log = logging.getLogger(__name__)

Alert = dict[str, Any]
# Returns once the alert has arrived, and raises OSError if it may not have.
Sink = Callable[[Alert], None]

_TIMEOUT_SECONDS = 10
_LONGEST_RETRY_SECONDS = 60
_POLL_SECONDS = 0.25


def read_alerts(db: sqlite3.Connection, after: int, limit: int) -> list[Alert]:
    """The alerts that follow number ``after``, oldest first."""
    query = "SELECT id, json FROM outbox WHERE id > ? ORDER BY id LIMIT ?"
    return [{"id": row[0], **json.loads(row[1])} for row in db.execute(query, (after, limit))]


def to_terminal(alert: Alert) -> None:
    """Print an alert as one line."""
    incident = alert["incident"]
    sensors = incident["sensors"]
    named = ", ".join(sensors[:5]) + (f" and {len(sensors) - 5} more" if sensors[5:] else "")
    when = incident["start" if alert["event"] == "opened" else "end"][:19]
    line = (
        f"{when}Z {alert['event']} #{incident['id']} {incident['kind']} "
        f"[{incident['variable']}: {named}] {incident['summary']}"
    )
    try:
        print(printable(line), flush=True)
    except UnicodeEncodeError:
        print(printable(line).encode("ascii", "backslashreplace").decode(), flush=True)


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    # Following one would turn the POST into a GET, and take its success for a delivery.
    def redirect_request(self, *_: object, **__: object) -> None:
        return None


def to_webhook(address: str) -> Sink:
    """Post alerts as JSON. The address often holds a secret, so no message repeats it."""
    try:
        parts = urlsplit(address)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not address.isascii() or " " in address or not address.isprintable():
        raise InputError("--webhook must be an http:// or https:// address")
    if "@" in parts.netloc:
        raise InputError("--webhook cannot hold a user name; put a secret in its path or query")
    opener = urllib.request.build_opener(_NoRedirects)

    def send(alert: Alert) -> None:
        headers = {"Content-Type": "application/json", "User-Agent": "motewatch"}
        request = urllib.request.Request(address, json.dumps(alert).encode(), headers)
        try:
            opener.open(request, timeout=_TIMEOUT_SECONDS).close()
        except HTTPError as error:
            error.close()
            raise OSError(f"it answered with status {error.code}") from None
        except http.client.HTTPException as error:
            raise OSError(f"its answer was not HTTP ({type(error).__name__})") from None

    return send


class ToTopic:
    """Publishes alerts as JSON at QoS 1, over a connection of its own."""

    def __init__(self, broker: Broker, topic: str, name: str) -> None:
        self._broker, self._topic, self._name = broker, topic, name
        self._protocol = MQTTProtocolVersion.MQTTv5  # MQTT 3 cannot report a refused message.
        self._client: Client | None = None
        self._answers: list[Any] = []

    def __call__(self, alert: Alert) -> None:
        # A broker hangs up on an idle client, so a kept connection gets a second try.
        if self._client is not None:
            with suppress(OSError):
                return self._publish(alert)
        return self._publish(alert)

    def _publish(self, alert: Alert) -> None:
        client, self._client = self._client, None
        if client is None:
            client = self._broker.client(self._name, self._protocol, durable=False)
            client.on_connect = client.on_publish = self._on_answer
            client.connect(self._broker.host, self._broker.port, KEEPALIVE_SECONDS)
            self._await_answer(client)
        client.publish(self._topic, json.dumps(alert), qos=1)
        self._await_answer(client)
        self._client = client

    def _on_answer(self, client: Client, _: object, __: object, reason: Any, ___: object) -> None:
        self._answers.append(reason)

    def _await_answer(self, client: Client) -> None:
        for _ in range(10 * _TIMEOUT_SECONDS):
            if client.loop(0.1) or self._answers:
                break
        if not self._answers:
            raise OSError("the broker did not answer")
        reason = self._answers.pop()
        if str(reason) == "Unsupported protocol version":
            self._protocol = MQTTProtocolVersion.MQTTv311
        if reason.is_failure:
            raise OSError(f"the broker refused: {reason}")


class Courier:
    """Carries the outbox to one sink. ``trouble`` says why it cannot, and is None while it can.

    Its place is stored under ``name``. A sink that is new to the store starts with the next alert.
    """

    def __init__(self, store: Store, name: str, sink: Sink) -> None:
        self.name = name
        self.trouble: str | None = None
        self._store, self._sink = store, sink
        with store.transaction() as db:
            db.execute(
                "INSERT OR IGNORE INTO sinks SELECT ?, coalesce(max(id), 0) FROM outbox", (name,)
            )
            query = "SELECT delivered FROM sinks WHERE name = ?"
            self.delivered: int = db.execute(query, (name,)).fetchone()[0]

    def run(self, stop: threading.Event) -> None:
        """Deliver until ``stop`` is set."""
        pause, saved = _POLL_SECONDS, self.delivered
        while not stop.wait(pause):
            with snapshot(self._store.folder) as db:
                alerts = read_alerts(db, self.delivered, 50)
            try:
                for alert in alerts:
                    if stop.is_set():
                        break
                    self._sink(alert)
                    self.delivered = alert["id"]
                self.trouble, pause = None, 0 if alerts else _POLL_SECONDS
            except OSError as error:
                trouble = f"cannot deliver alerts to the {self.name}: {error}"
                if trouble != self.trouble:
                    log.warning("%s; they wait in the store", trouble)
                self.trouble = trouble
                pause = min(2 * max(pause, _POLL_SECONDS), _LONGEST_RETRY_SECONDS)
            if saved != self.delivered:
                with suppress(StoreError), self._store.transaction() as db:
                    query = "UPDATE sinks SET delivered = ? WHERE name = ?"
                    db.execute(query, (self.delivered, self.name))
                    saved = self.delivered

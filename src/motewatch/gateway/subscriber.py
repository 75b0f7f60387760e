"""Take messages from an MQTT broker, acknowledging each only once it is stored."""

import logging
import threading
import time
from collections.abc import Sequence
from typing import Any

from paho.mqtt.client import Client, ConnectFlags, MQTTMessage
from paho.mqtt.enums import MQTTProtocolVersion
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from motewatch.gateway.broker import KEEPALIVE_SECONDS, Broker
from motewatch.gateway.intake import Intake, Message
from motewatch.gateway.store import StoreError
from motewatch.readings.payloads import Payload

log = logging.getLogger(__name__)

IN_FLIGHT = 8192
GROUP_MESSAGES = 2048
GROUP_BYTES = 16 << 20
GROUP_SECONDS = 0.1
_LONGEST_RETRY_SECONDS = 15
_NEVER_EXPIRES = 0xFFFFFFFF
_V5, _V3 = MQTTProtocolVersion.MQTTv5, MQTTProtocolVersion.MQTTv311
_PROTOCOLS = (_V5, _V3)


class Subscriber:
    """A durable session with a broker. ``trouble`` says why it is down, and is None while up.

    One thread reads, stores and acknowledges, so an acknowledgement can never stray onto a later
    connection, where its number would mean another message.

    Parameters
    ----------
    dropped
        Topics that an earlier run subscribed to, which the broker still remembers.
    own_topic
        Where this gateway publishes alerts; they are not readings.
    """

    def __init__(
        self,
        broker: Broker,
        topics: Sequence[str],
        name: str,
        intake: Intake,
        dropped: Sequence[str] = (),
        own_topic: str | None = None,
    ) -> None:
        self.trouble: str | None = f"not yet connected to {broker}"
        self._broker, self._topics, self._dropped = broker, topics, dropped
        self._name, self._intake, self._own_topic = name, intake, own_topic
        self._messages: list[Message] = []
        self._owed: list[int] = []
        self._bytes = self._heard = 0
        self._retry_seconds = 0.25
        self._refusal: str | None = None
        self._protocol = _PROTOCOLS[0]
        self._client = self._new_client()

    def run(self, stop: threading.Event) -> None:
        """Stay connected until ``stop`` is set."""
        while not stop.is_set():
            self._refusal = None
            try:
                self._connect()
                self._serve(stop)
                cause = self._refusal or "the connection was lost"
            except OSError as error:
                cause = str(error)
            if stop.is_set():
                break
            self._report(f"no connection to {self._broker}: {cause}")
            self._owed.clear()
            self._store()
            stop.wait(self._retry_seconds)
            self._retry_seconds = min(2 * self._retry_seconds, _LONGEST_RETRY_SECONDS)
        self._store()
        self._client.disconnect()

    def _new_client(self) -> Client:
        client = self._broker.client(self._name, self._protocol, durable=True)
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_message = self._on_message
        return client

    def _connect(self) -> None:
        if self._client.protocol != self._protocol:
            self._client = self._new_client()
        host, port = self._broker.host, self._broker.port
        if self._protocol == _V3:
            self._client.connect(host, port, KEEPALIVE_SECONDS)
            return
        session: Any = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        session.SessionExpiryInterval, session.ReceiveMaximum = _NEVER_EXPIRES, IN_FLIGHT
        self._client.connect(host, port, KEEPALIVE_SECONDS, clean_start=False, properties=session)

    def _serve(self, stop: threading.Event) -> None:
        due = 0.0
        while not stop.is_set() and self._refusal is None:
            full = len(self._messages) >= GROUP_MESSAGES or self._bytes >= GROUP_BYTES
            if not self._messages:
                status = self._client.loop(0.25)
                due = time.monotonic() + GROUP_SECONDS
            elif not full and time.monotonic() < due:
                heard = self._heard
                # MQTT 3 brokers send some 20 messages and then wait, so a lull ends the group.
                status = self._client.loop(0.002 if self._protocol == _V3 else 0.02)
                if self._heard == heard:
                    due = 0.0
            else:
                if not self._store():
                    stop.wait(1.0)
                    due = time.monotonic() + GROUP_SECONDS
                status = self._client.loop_misc()
            if status:
                return

    def _store(self) -> bool:
        if not self._messages:
            return True
        try:
            self._intake.accept(self._messages, patience=KEEPALIVE_SECONDS / 4)
        except StoreError:
            return False
        self._messages, self._bytes = [], 0
        owed, self._owed = self._owed, []
        for number in owed:
            if self._client.ack(number, 1):
                break
        return True

    def _report(self, trouble: str) -> None:
        if trouble != self.trouble:
            log.warning("%s; trying again", trouble)
        self.trouble = trouble

    def _on_connect(
        self, client: Client, _: object, flags: ConnectFlags, reason: ReasonCode, __: object
    ) -> None:
        if reason.is_failure:
            self._refusal = f"the broker refused: {reason}"
            if str(reason) == "Unsupported protocol version":
                self._protocol = _PROTOCOLS[-1]
            elif str(reason) in ("Not authorized", "Bad user name or password"):
                self._refusal += "; check MOTEWATCH_MQTT_USERNAME and MOTEWATCH_MQTT_PASSWORD"
            return
        if flags.session_present and self._dropped:
            client.unsubscribe(list(self._dropped))
        if self._protocol == _V3:
            client.subscribe([(topic, 1) for topic in self._topics])
        else:
            options = SubscribeOptions(1, retainHandling=SubscribeOptions.RETAIN_SEND_IF_NEW_SUB)
            client.subscribe([(topic, options) for topic in self._topics])

    def _on_subscribe(
        self, client: Client, _: object, number: int, reasons: list[ReasonCode], __: object
    ) -> None:
        for topic, reason in zip(self._topics, reasons, strict=False):
            if reason.is_failure:
                self._refusal = f"the broker refused the topic {topic}: {reason}"
                return
        self.trouble, self._retry_seconds = None, 0.25
        log.info("subscribed to %s at %s", ", ".join(self._topics), self._broker)

    def _on_message(self, client: Client, _: object, received: MQTTMessage) -> None:
        body = bytes(received.payload)
        try:
            topic = received.topic
        except UnicodeDecodeError:
            message = Message("MQTT", body, Payload(), "the topic is not UTF-8")
        else:
            own = topic == self._own_topic
            message = self._intake.read(topic, b"" if own else body, topic=topic)
        if received.retain and not message.payload.timed:
            message.payload = Payload()  # A stored value of unknown age is not a new reading.
        self._messages.append(message)
        self._bytes += len(body)
        self._heard += 1
        if received.qos:
            self._owed.append(received.mid)

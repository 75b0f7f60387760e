"""Where an MQTT broker is, and how to connect to it."""

import os
import ssl
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion

from motewatch.core.errors import InputError

_PORTS = {"mqtt": 1883, "mqtts": 8883}
KEEPALIVE_SECONDS = 60


@dataclass(frozen=True, slots=True)
class Broker:
    """A broker's address. Its credentials are read from the environment."""

    host: str
    port: int
    secure: bool

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.secure else 'mqtt'}://{host}:{self.port}"

    def client(self, name: str, protocol: MQTTProtocolVersion, *, durable: bool) -> Client:
        """A client that has yet to connect. A ``durable`` one acknowledges only when told to."""
        client = Client(
            CallbackAPIVersion.VERSION2,
            name,
            clean_session=None if protocol == MQTTProtocolVersion.MQTTv5 else not durable,
            protocol=protocol,
            manual_ack=durable,
        )
        if user := os.environ.get("MOTEWATCH_MQTT_USERNAME"):
            client.username_pw_set(user, os.environ.get("MOTEWATCH_MQTT_PASSWORD"))
        if self.secure:
            client.tls_set_context(_tls_context())
        return client


def _tls_context() -> ssl.SSLContext:
    files = {name: os.environ.get(f"MOTEWATCH_MQTT_{name}") for name in ("CA", "CERT", "KEY")}
    for name, path in files.items():
        if path and not Path(path).is_file():
            raise InputError(f"MOTEWATCH_MQTT_{name} names {path}, which is not a file")
    try:
        context = ssl.create_default_context(cafile=files["CA"] or None)
        if files["CERT"]:
            context.load_cert_chain(files["CERT"], files["KEY"] or None)
    except ssl.SSLError as error:
        raise InputError(
            f"MOTEWATCH_MQTT_CA, _CERT and _KEY must be PEM files, with a matching key: {error}"
        ) from error
    return context


def parse_address(address: str) -> tuple[Broker, str]:
    """Split ``mqtt://HOST[:PORT]/TOPIC``. The topic is as typed, and may be empty."""
    scheme, _, rest = address.partition("://")
    place, _, topic = rest.partition("/")
    after_colon = place.rpartition("]")[2].partition(":")[2]  # A port, or half a password.
    if "@" in place or ("@" in topic and after_colon.strip("0123456789")):
        raise InputError(
            "other users can see a command line, so put the broker's credentials in "
            "MOTEWATCH_MQTT_USERNAME and MOTEWATCH_MQTT_PASSWORD, not in its address"
        )
    wrong = InputError(f"{address!r} is not of the form mqtt://HOST[:PORT]/TOPIC or mqtts://…")
    try:
        parts = urlsplit(f"//{place}")
        host, port = parts.hostname, parts.port
        (host or "").encode("idna")
    except ValueError:
        raise wrong from None
    scheme = scheme.lower()
    if scheme not in _PORTS or not host or parts.netloc != place:
        raise wrong
    *levels, last = topic.split("/")
    misplaced = [level for level in [*levels, last] if len(level) > 1 and set(level) & set("#+")]
    if misplaced or "#" in levels:
        raise InputError(f"{topic!r}: + and # each stand for a whole level, and # comes last")
    return Broker(host, port or _PORTS[scheme], scheme == "mqtts"), topic

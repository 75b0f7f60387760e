"""What an operator can choose about a gateway, checked before anything starts."""

import ipaddress
import re
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from motewatch.core.errors import InputError
from motewatch.gateway.broker import Broker, parse_address

DEFAULT_LISTEN = "127.0.0.1:8765"
_UNIT_HOURS = {"h": 1, "d": 24, "w": 7 * 24, "y": 365 * 24}


@dataclass(frozen=True, slots=True)
class Settings:
    """The options of ``motewatch watch``, as typed."""

    store: Path
    sources: tuple[str, ...] = ()
    listen: str = DEFAULT_LISTEN
    token: str | None = field(default=None, repr=False)
    sensors: Path | None = None
    config: Path | None = None
    timezone: str = "UTC"
    keep: str | None = None
    webhook: str | None = field(default=None, repr=False)
    alert_topic: str | None = None
    client_id: str | None = None

    def __post_init__(self) -> None:
        if not is_loopback(self.address()[0]) and not self.token:
            raise InputError(
                f"other machines can reach {self.listen}, so it needs a token: set MOTEWATCH_TOKEN"
            )
        if self.token and not re.fullmatch(r"[!-~]+", self.token):
            raise InputError("MOTEWATCH_TOKEN must be printable ASCII, without spaces")
        try:
            ZoneInfo(self.timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise InputError(
                f"--timezone {self.timezone!r} is not a zone such as Europe/Zurich"
            ) from None
        self.subscription()
        self.alert_place()
        self.retention()

    def address(self) -> tuple[str, int]:
        """The host and port to listen on. A port alone means loopback."""
        text = f":{self.listen}" if self.listen.isdecimal() else self.listen
        try:
            parts = urlsplit(f"//{text}")
            if parts.port is not None and parts.netloc == text:
                return parts.hostname or "127.0.0.1", parts.port
        except ValueError:
            pass
        raise InputError(f"--listen must be HOST:PORT, as in {DEFAULT_LISTEN}, not {self.listen!r}")

    def subscription(self) -> tuple[Broker, list[str]] | None:
        """The broker and the topics to watch, if any."""
        parsed = [parse_address(source) for source in self.sources]
        if len({broker for broker, _ in parsed}) > 1:
            raise InputError("a gateway watches one broker; start another for each further one")
        topics = list(dict.fromkeys(topic or "#" for _, topic in parsed))
        return (parsed[0][0], topics) if parsed else None

    def alert_place(self) -> tuple[Broker, str] | None:
        """The broker and the topic that alerts go to, if any."""
        if self.alert_topic is None:
            return None
        watched = self.subscription()
        if "://" in self.alert_topic:
            broker, topic = parse_address(self.alert_topic)
        elif watched:
            broker, topic = watched[0], self.alert_topic
        else:
            raise InputError("with no broker to watch, --alert-topic must be mqtt://HOST/TOPIC")
        if watched and broker != watched[0]:  # It would be sent the watched broker's password.
            raise InputError(f"--alert-topic must be on the watched broker, {watched[0]}")
        if not topic or set(topic) & set("#+"):
            raise InputError("--alert-topic must name one topic, without + or #")
        return broker, topic

    def retention(self) -> timedelta | None:
        """How long things stay in the store; None is for ever."""
        if self.keep is None:
            return None
        match = re.fullmatch(r"(\d{1,5}) ?(h|hours?|d|days?|w|weeks?|y|years?)", self.keep)
        if not match or not int(match[1]):
            raise InputError(f"--keep must be a time such as 12h, 30d or 2y, not {self.keep!r}")
        return timedelta(hours=int(match[1]) * _UNIT_HOURS[match[2][0]])


def is_loopback(host: str) -> bool:
    """Tell whether a name or address always means this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"

"""The simplest suppression: the sink holds the last value sent."""

from typing import Any

from motewatch.network.acquisition import LineProtocol
from motewatch.streams.lines import DerivativeEncoder, LineEncoder


class Hold(LineProtocol):
    """Send a reading when it is further than the tolerance from the last one sent."""

    name = "hold"
    summary = "sends a reading once it strays from the last one sent"
    sloped = False

    def encoder(self, **common: Any) -> LineEncoder:
        return DerivativeEncoder(window=1, **common)

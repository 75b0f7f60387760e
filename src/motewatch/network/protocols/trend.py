"""Our acquisition protocols, with and without a delay. `TrendEncoder` explains how they work."""

from typing import Any

from motewatch.network.acquisition import LineProtocol
from motewatch.network.setup import Setup
from motewatch.streams.lines import LineEncoder, TrendEncoder


class Trend(LineProtocol):
    """Send the line of whichever predictor has lately needed the fewest updates."""

    name = "trend"
    summary = "sends a line from the best of many predictors, at once"

    def encoder(self, **common: Any) -> LineEncoder:
        return TrendEncoder(**common)


class Glide(LineProtocol):
    """As `Trend`, but wait ``delay`` steps before each update, to draw a line that lasts longer."""

    name = "glide"
    summary = "as trend, but waits a few steps to draw a longer line"

    def __init__(self, setup: Setup, *, delay: int = 4) -> None:
        super().__init__(setup)
        self.delay = delay

    def encoder(self, **common: Any) -> LineEncoder:
        return TrendEncoder(delay=self.delay, **common)

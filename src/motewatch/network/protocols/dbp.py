"""Derivative-Based Prediction."""

from typing import Any

from motewatch.network.acquisition import LineProtocol
from motewatch.network.setup import Setup
from motewatch.streams.lines import DerivativeEncoder, LineEncoder


class Dbp(LineProtocol):
    """Send a new line when a reading strays from the last (Raza et al.).

    The options, and our departures, are those of `DerivativeEncoder`.
    """

    name = "dbp"
    summary = "sends a line with the recent slope"

    def __init__(
        self,
        setup: Setup,
        *,
        window: int = 20,
        edge: int = 3,
        relative: float = 0.0,
        patience: int = 0,
    ) -> None:
        super().__init__(setup)
        self.options: dict[str, Any] = {
            "window": window,
            "edge": edge,
            "relative": relative,
            "patience": patience,
        }

    def encoder(self, **common: Any) -> LineEncoder:
        return DerivativeEncoder(**common | self.options)

"""Context-aware sensors: each tells its neighbours its class, and judges itself by theirs."""

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.network.messages import Kind, Message
from motewatch.network.port import Port
from motewatch.network.protocol import Node, Protocol
from motewatch.network.setup import Setup
from motewatch.network.summaries import require, scaled
from motewatch.streams.bayes import ContextBayes

CLASS = Kind("class", step="u4", level="u1")


class Bayes(Protocol):
    """Flag readings that are improbable in their context (Elnahrawy and Nath 2004).

    The usual range of the first dimension is cut into ``classes``. A sensor broadcasts its class
    at every step, and runs `ContextBayes` on those of its ``neighbors`` nearest siblings. One
    that is not heard is left out. A reading is flagged at under ``ratio`` of the best odds.
    """

    name = "bayes"
    summary = "flags readings that are improbable given the last one and the neighbours'"

    def __init__(
        self, setup: Setup, *, classes: int = 8, neighbors: int = 2, ratio: float = 0.05
    ) -> None:
        super().__init__(setup)
        require("ratio", ratio, 1e-12, 1)
        self.classes, self.neighbors, self.ratio = classes, neighbors, ratio
        self.model()  # Refuses bad options.
        topology = setup.topology
        self.heeded = [topology.siblings(s)[:neighbors] for s in range(topology.sensor_count)]

    def model(self) -> ContextBayes:
        """A sensor's model."""
        return ContextBayes(
            neighbors=self.neighbors, classes=self.classes, low=0, high=1, threshold=1 / self.ratio
        )

    def sensor(self, port: Port) -> Node:
        return _Sensor(port, self)


class _Sensor(Node):
    def __init__(self, port: Port, protocol: Bayes) -> None:
        super().__init__(port, protocol.setup)
        self.model = protocol.model()
        self.heeded = protocol.heeded[port.address]
        self.listeners = [s for s in port.siblings if port.address in protocol.heeded[s]]

    def sense(self, start: int, values: Floats) -> None:
        self.start, self.rows = start, np.full((len(values), self.model.width), np.nan)
        own = self.rows[:, 0] = scaled(self.setup, values)[:, 0]
        known, classes = np.flatnonzero(~np.isnan(own)), self.model.classes
        levels = np.clip(own[known] * classes, 0, classes - 1)
        self.port.broadcast(self.listeners, CLASS, CLASS.records(step=start + known, level=levels))

    def receive(self, message: Message) -> None:
        records, column = message.records, 1 + self.heeded.index(message.source)
        self.rows[records["step"] - self.start, column] = (
            records["level"] + 0.5
        ) / self.model.classes

    def end_round(self, start: int, stop: int) -> None:
        scores = self.model.update(self.rows) / self.model.threshold
        self.port.log_scores(start, scores)
        self.port.alert(start + np.flatnonzero(scores > 1))

    def memory_bytes(self) -> int:
        return self.model.nbytes

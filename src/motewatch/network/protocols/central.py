"""The baseline: every reading goes to the sink, which looks for outliers offline."""

import numpy as np
import polars as pl

from motewatch.core.arrays import Bools, Floats
from motewatch.network.messages import Kind, Message
from motewatch.network.port import Port
from motewatch.network.protocol import Findings, Node, Protocol, Sink
from motewatch.network.setup import Setup

FULL = 255


class Central(Protocol):
    """Send each reading as it is taken, with the node's battery and link state piggybacked.

    The sink runs the setup's ``judge`` on whatever arrived. Without one, it only collects.
    """

    name = "central"
    summary = "sends every reading to the sink"
    family = "baseline"

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        value = (setup.number, (setup.dimensions,))
        self.reading = Kind("reading", step="u4", value=value, battery="u1", link="u1")

    def sensor(self, port: Port) -> Node:
        return _Reporter(port, self.setup, self.reading)

    def sink(self, port: Port) -> Sink:
        return _Collector(port, self.setup)

    def exact(self, values: Floats) -> Bools | None:
        judge = self.setup.judge
        return judge(values.astype(self.setup.number).astype(float))[0] if judge else None


class _Reporter(Node):
    def __init__(self, port: Port, setup: Setup, reading: Kind) -> None:
        super().__init__(port, setup)
        self.reading = reading

    def sense(self, start: int, values: Floats) -> None:
        taken = np.flatnonzero(~np.isnan(values).all(axis=1))
        records = self.reading.records(
            step=start + taken,
            value=values[taken],
            battery=round(FULL * self.port.battery),
            link=round(FULL * self.port.link_quality),
        )
        self.port.send(self.port.sink, self.reading, records)

    def memory_bytes(self) -> int:
        return self.reading.dtype.itemsize


class _Collector(Sink):
    def __init__(self, port: Port, setup: Setup) -> None:
        super().__init__(port, setup)
        self.values = np.full((*self.flags.shape, setup.dimensions), np.nan)
        self.health = np.full((len(self.flags), 2), np.nan)

    def receive(self, message: Message) -> None:
        records = message.records
        self.values[message.source, records["step"]] = records["value"]
        self.health[message.source] = records["battery"][-1], records["link"][-1]

    def findings(self) -> Findings:
        flags, scores = self.setup.judge(self.values) if self.setup.judge else (None, None)
        health = pl.DataFrame(self.health / FULL, ["battery", "link_quality"], orient="row")
        tables = {"health": health.fill_nan(None).with_row_index("sensor")}
        figures = {"updates": float(np.count_nonzero(~np.isnan(self.values).all(axis=2)))}
        return Findings(flags, self.values[:, :, 0], scores, figures, tables)

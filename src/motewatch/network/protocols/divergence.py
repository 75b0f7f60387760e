"""Faulty sensors, found by how far their distribution lies from their siblings'."""

from collections import defaultdict, deque

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.network.messages import Kind, Message
from motewatch.network.port import Port
from motewatch.network.protocol import Node, Protocol, Sink
from motewatch.network.setup import Setup
from motewatch.network.summaries import SPAN, SpanSink, require, scaled
from motewatch.streams.density import jensen_shannon
from motewatch.streams.mixture import SHARPNESS
from motewatch.streams.pool import Pool, as_kernels

CELLS = 64
LEAST_SIBLINGS = 3
LEAST_READINGS = 20
REMEMBERED_WINDOWS = 16


class Divergence(Protocol):
    """Flag a sensor whose model differs from its siblings' (Subramaniam et al., VLDB 2006).

    After each ``window`` of steps, by default a twentieth of the run, a sensor sends its
    density's mass in 64 cells. The leader flags that whole window if its median Jensen-Shannon
    divergence from at least three siblings is above ``limit``, and above twice the median
    between those siblings: sensors that all differ a little are not all faulty. It must also be
    three times the sensor's own median over its last 16 windows, since one that always reads apart
    just stands in a different place. So the first two windows are not judged.
    """

    name = "divergence"
    summary = "flags sensors whose distribution is unlike their siblings'"

    def __init__(self, setup: Setup, *, window: int | None = None, limit: float = 0.1) -> None:
        super().__init__(setup)
        self.round_steps = min(max(setup.steps // 20, 50), 2000) if window is None else window
        require("window", self.round_steps, LEAST_READINGS)
        require("limit", limit, 1e-6, 1)
        self.limit = limit
        self.cells = max(round(CELLS ** (1 / setup.dimensions)), 2)
        # A byte for the root of each mass, which keeps the small ones.
        self.masses = Kind("masses", roots=("u1", (self.cells**setup.dimensions,)))

    def sensor(self, port: Port) -> Node:
        return _Leaf(port, self)

    def leader(self, port: Port) -> Node:
        return _Judge(port, self) if port.tier == 1 else super().leader(port)

    def sink(self, port: Port) -> Sink:
        return SpanSink(port, self.setup)


class _Leaf(Node):
    def __init__(self, port: Port, protocol: Divergence) -> None:
        super().__init__(port, protocol.setup)
        self.protocol = protocol
        self.pool = self.empty()

    def empty(self) -> Pool:
        return Pool.empty(self.setup.dimensions, CELLS, 0.5 / self.protocol.cells)

    def sense(self, start: int, values: Floats) -> None:
        readings = scaled(self.setup, values[~np.isnan(values).any(axis=1)])
        if len(readings) >= LEAST_READINGS:
            self.pool = self.empty()
            kernels = as_kernels(readings, start)
            # A cell's width of smoothing, or two steady sensors either side of an edge would
            # have nothing in common.
            kernels[:, SHARPNESS::2] = self.protocol.cells
            self.pool.add(kernels)
            roots = np.sqrt(self.pool.masses(0, 1, self.protocol.cells).reshape(1, -1))
            kind = self.protocol.masses
            self.port.up(kind, kind.records(roots=np.rint(255 * roots)))

    def memory_bytes(self) -> int:
        return self.pool.nbytes


class _Judge(Node):
    def __init__(self, port: Port, protocol: Divergence) -> None:
        super().__init__(port, protocol.setup)
        self.protocol = protocol
        self.heard: dict[int, Floats] = {}
        self.habits: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=REMEMBERED_WINDOWS))

    def receive(self, message: Message) -> None:
        masses = message.records["roots"][0].astype(float) ** 2
        self.heard[message.source] = masses / masses.sum()

    def end_round(self, start: int, stop: int) -> None:
        heard, self.heard = self.heard, {}
        if len(heard) <= LEAST_SIBLINGS:
            return
        masses = np.array(list(heard.values()))
        apart = np.array([jensen_shannon(own, masses) for own in masses])
        pairs = np.triu_indices(len(heard) - 1, 1)
        for row, sensor in enumerate(heard):
            others = np.delete(np.arange(len(heard)), row)
            usual = np.median(apart[others[pairs[0]], others[pairs[1]]])
            own, past = float(np.median(apart[row, others])), self.habits[sensor]
            habit = np.median(past) if len(past) >= 2 else np.nan
            score = own / np.max([self.protocol.limit, 2 * usual, 3 * habit])
            past.append(own)
            self.port.log_scores(start, np.full(stop - start, score), sensor)
            if score > 1:
                span = SPAN.records(start=start, stop=stop, sensor=sensor)
                self.port.send(self.port.sink, SPAN, span)

    def memory_bytes(self) -> int:
        each = self.protocol.masses.dtype.itemsize + 4 * REMEMBERED_WINDOWS
        return len(self.port.children) * each

"""What the acquisition protocols share: numbered updates, heartbeats and the sink's copy."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.network.messages import Kind, Message
from motewatch.network.port import Port
from motewatch.network.protocol import Findings, Node, Protocol, Sink
from motewatch.network.setup import Setup
from motewatch.streams.lines import LineEncoder, follow

SEQUENCE_LIMIT = 1 << 16


def heartbeat_steps(setup: Setup) -> int:
    """The longest that a live node stays silent, so that silence can be told from death."""
    return min(max(setup.steps // 4, 50), 1000)


def batch_steps(setup: Setup) -> int:
    """A round for sensors that need no replies: long, but a small part of the run."""
    return min(max(setup.steps // 50, 10), 250)


class Sequencer:
    """Numbers a source's updates, so that the sink can tell which it missed."""

    def __init__(self) -> None:
        self._next = 0

    def take(self, count: int) -> Ints:
        self._next += count
        return np.arange(self._next - count, self._next) % SEQUENCE_LIMIT


class CopyingSink(Sink):
    """A sink that keeps a copy of every sensor's readings, and knows where it may be wrong.

    A span is unconfirmed from the last update before a break in the numbering until the next
    update that stands on its own, and after the last update of all.
    """

    def __init__(self, port: Port, setup: Setup) -> None:
        super().__init__(port, setup)
        self.estimates = np.full(self.flags.shape, np.nan)
        self.inbox: dict[int, list[Array]] = defaultdict(list)
        self.updates = 0
        self._spans: list[tuple[int, int, int]] = []
        self._audited: set[int] = set()

    def receive(self, message: Message) -> None:
        self.inbox[message.source].append(message.records)

    def audit(
        self, sensors: Sequence[int], steps: Array, sequences: Array, whole: Array | None = None
    ) -> None:
        """Check a source's numbering. ``whole`` marks the updates that stand on their own."""
        starts = np.concatenate([[0], steps])
        expected = (np.concatenate([[-1], sequences[:-1]]) + 1) % SEQUENCE_LIMIT
        breaks = np.append(np.flatnonzero(sequences != expected), len(steps))
        anchors = np.append(steps if whole is None else steps[whole], self.setup.steps)
        stops = anchors[np.searchsorted(anchors, np.append(steps, self.setup.steps)[breaks])]
        stops, first = np.unique(stops, return_index=True)
        spans = list(zip(starts[breaks[first]].tolist(), stops.tolist(), strict=True))
        self._spans += [(sensor, start, stop) for sensor in sensors for start, stop in spans]
        self._audited.update(sensors)

    def findings(self) -> Findings:
        self.rebuild()
        silent = set(range(len(self.estimates))) - self._audited
        spans = sorted(self._spans + [(sensor, 0, self.setup.steps) for sensor in silent])
        table = pl.DataFrame(spans, ["sensor", "start", "stop"], orient="row")
        return Findings(
            estimates=self.estimates,
            figures={"updates": self.updates},
            tables={"unconfirmed": table},
        )

    def rebuild(self) -> None:
        """Fill ``estimates`` from the inbox, count the ``updates``, and `audit` each source."""
        raise NotImplementedError


class LineProtocol(Protocol):
    """Each sensor sends the lines of a `LineEncoder`, and the sink follows them."""

    family = "acquisition"
    sloped = True

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.round_steps = batch_steps(setup)
        slope = {"slope": "f4"} if self.sloped else {}
        self.line = Kind("line", step="u4", sequence="u2", level=setup.number, **slope)

    @abstractmethod
    def encoder(self, **common: Any) -> LineEncoder:
        """A fresh encoder, which must be given the ``common`` keywords."""

    def sensor(self, port: Port) -> Node:
        setup = self.setup
        encoder = self.encoder(
            tolerance=setup.tolerance, heartbeat=heartbeat_steps(setup), single=setup.number == "f4"
        )
        return _LineSource(port, setup, self.line, encoder)

    def sink(self, port: Port) -> Sink:
        return LineSink(port, self.setup)


class _LineSource(Node):
    def __init__(self, port: Port, setup: Setup, line: Kind, encoder: LineEncoder) -> None:
        super().__init__(port, setup)
        self.line, self.encoder, self.sequencer = line, encoder, Sequencer()

    def sense(self, start: int, values: Floats) -> None:
        updates = self.encoder.encode(values[:, 0])
        if start + len(values) == self.setup.steps:
            updates = np.vstack([updates, self.encoder.finish()])
        sequence = self.sequencer.take(len(updates))
        records = self.line.records(step=updates[:, 0], sequence=sequence, level=updates[:, 1])
        if "slope" in (records.dtype.names or ()):
            records["slope"] = updates[:, 2]
        self.port.send(self.port.sink, self.line, records)

    def memory_bytes(self) -> int:
        return self.encoder.nbytes


class LineSink(CopyingSink):
    """Follows each sensor's lines."""

    def rebuild(self) -> None:
        for sensor, batches in self.inbox.items():
            records = np.concatenate(batches)
            sloped = "slope" in (records.dtype.names or ())
            slopes = records["slope"] if sloped else np.zeros(len(records))
            updates = np.column_stack([records["step"], records["level"], slopes]).astype(float)
            self.estimates[sensor] = follow(updates, self.setup.steps, heartbeat_steps(self.setup))
            self.updates += len(records)
            self.audit([sensor], records["step"], records["sequence"])

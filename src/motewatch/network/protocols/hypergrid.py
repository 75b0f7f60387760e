"""Hyper-grid kNN: each cell's sensors share one profile of counts, added up by their leader."""

from collections import deque

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.network.messages import Kind, Message
from motewatch.network.port import Port
from motewatch.network.protocol import Node, Protocol
from motewatch.network.setup import Setup
from motewatch.network.summaries import require, scaled
from motewatch.streams import hypergrid

MOST_COUNTED = np.iinfo(np.uint16).max


class HyperGridProtocol(Protocol):
    """Flag readings whose grid cells are nearly empty (Xie, Hu, Han and Chen 2013).

    A leader fixes the grid from its sensors' moments. After each ``epoch`` of steps, by default a
    fortieth of the run, they send the cell counts of a ``fraction`` of their new readings, and it
    broadcasts the sum over five epochs. When most of them flag over 20% of an epoch, it orders
    relearning: a new grid, and counts of the older samples and of all that epoch's readings.

    A flag is reported only if it also holds against the profile sent after its epoch. Otherwise
    every sensor would be flagged whenever the signal moved to a new level.
    """

    name = "hypergrid"
    summary = "flags readings in nearly empty cells of a shared grid"

    def __init__(self, setup: Setup, *, epoch: int | None = None, fraction: float = 0.5) -> None:
        super().__init__(setup)
        self.round_steps = min(max(setup.steps // 40, 25), 200) if epoch is None else epoch
        require("epoch", self.round_steps, 5, MOST_COUNTED)
        require("fraction", fraction, 1e-3, 1)
        require("the number of dimensions", setup.dimensions, 1, 8)
        self.fraction = fraction
        moments = ("f4", (2, setup.dimensions))
        code = {1: "u2", 2: "u4"}.get(setup.dimensions, "u8")
        self.status = Kind("status", version="u1", taken="u2", flagged="u2", moments=moments)
        self.order = Kind("order", version="u1", side="f4", moments=moments)
        self.counts = Kind("counts", code=code, count="u2", version="u1")

    def tally(self, codes: Array, counts: Array, version: int) -> Array:
        """Add up the counts of equal codes, as sorted records."""
        cells, places = np.unique(codes, return_inverse=True)
        totals = np.minimum(np.bincount(places, counts, len(cells)), MOST_COUNTED)
        return self.counts.records(code=cells, count=totals, version=version)

    def sensor(self, port: Port) -> Node:
        return _Member(port, self)

    def leader(self, port: Port) -> Node:
        return _Head(port, self) if port.tier == 1 else super().leader(port)


class _Member(Node):
    def __init__(self, port: Port, protocol: HyperGridProtocol) -> None:
        super().__init__(port, protocol.setup)
        self.protocol = protocol
        self.version, self.side, self.least = 0, 1.0, 1
        self.grid = np.ones((2, self.setup.dimensions))
        self.codes = self.counts = np.zeros(0, np.int64)
        self.latest: Floats = np.zeros((0, self.setup.dimensions))
        self.samples: deque[Floats] = deque(maxlen=hypergrid.EPOCHS)
        self.suspects: tuple[Ints, Floats] | None = None
        self.sampled = False  # Whether the newest sample is from the latest epoch.

    def totals(self, readings: Floats) -> Floats:
        return hypergrid.totals(readings, self.grid, self.side, self.codes, self.counts)

    def sense(self, start: int, values: Floats) -> None:
        self.confirm()  # No new profile came.
        readings, flagged = scaled(self.setup, values), 0
        if len(self.codes):
            scores = hypergrid.oddness(self.totals(readings), self.least)
            self.port.log_scores(start, scores)
            flagged = int(np.count_nonzero(scores > 1))
            self.suspects = start + np.flatnonzero(scores > 1), readings[scores > 1]
        self.latest = readings[~np.isnan(readings).any(axis=1)]
        self.sampled = False
        if not len(self.latest):
            return
        moments, kind = np.empty_like(self.grid), self.protocol.status
        hypergrid.fit_grid(np.concatenate([*self.samples, self.latest]), moments)
        taken = len(self.latest)
        self.port.up(
            kind, kind.records(version=self.version, taken=taken, flagged=flagged, moments=moments)
        )
        if self.version:
            self.samples.append(self.latest[self.port.rng.random(taken) < self.protocol.fraction])
            self.sampled = True
            self.contribute(self.samples[-1])

    def contribute(self, sample: Floats) -> None:
        codes = hypergrid.encode(sample, self.grid, self.side)
        codes = codes[codes != hypergrid.OUTSIDE]
        counts = self.protocol.tally(codes, np.ones(len(codes)), self.version)
        self.port.up(self.protocol.counts, counts, packed=True)

    def receive(self, message: Message) -> None:
        records = message.records
        if message.kind is self.protocol.order:
            self.version, self.side = int(records["version"][0]), float(records["side"][0])
            self.grid = records["moments"][0].astype(float)
            self.codes = self.counts = np.zeros(0, np.int64)
            if self.sampled:
                self.samples.pop()
            self.samples.append(self.latest)
            self.sampled = True
            self.contribute(np.concatenate(self.samples))
        elif records["version"][0] == self.version:
            self.codes, self.counts = (records[name].astype(np.int64) for name in ("code", "count"))
            self.least = hypergrid.least_total(self.totals(np.concatenate(self.samples)))
            self.confirm()

    def confirm(self) -> None:
        """Report the suspects that the latest profile does not explain."""
        if self.suspects is not None and len(self.codes):
            (steps, readings), self.suspects = self.suspects, None
            scores = hypergrid.oddness(self.totals(readings), self.least)
            self.port.revise_scores(steps, np.full(len(steps), self.port.address), scores)
            self.port.alert(steps[scores > 1], packed=True)

    def memory_bytes(self) -> int:
        readings = self.protocol.round_steps + sum(map(len, self.samples))
        return 4 * readings * self.setup.dimensions + 4 * len(self.codes) + self.grid.nbytes


class _Head(Node):
    def __init__(self, port: Port, protocol: HyperGridProtocol) -> None:
        super().__init__(port, protocol.setup)
        self.protocol = protocol
        self.version, self.order = 0, np.zeros(0, protocol.order.dtype)
        self.statuses: dict[int, Array] = {}
        self.awaited: set[int] = set()
        self.epochs: deque[list[Array]] = deque([[]], maxlen=hypergrid.EPOCHS)

    def receive(self, message: Message) -> None:
        if message.kind is self.protocol.status:
            if not self.statuses:
                self.epochs.append([])
                self.awaited.clear()
            self.statuses[message.source] = message.records
        elif message.records["version"][0] == self.version:
            self.epochs[-1].append(message.records)
            if message.source in self.awaited:
                self.awaited.remove(message.source)
                if not self.awaited:
                    self.publish()

    def end_round(self, start: int, stop: int) -> None:
        heard, self.statuses = self.statuses, {}
        if not heard:
            return
        statuses = np.concatenate(list(heard.values()))
        alarmed = statuses["flagged"] > hypergrid.RELEARN_SHARE * statuses["taken"]
        if not self.version or alarmed.mean() > 0.5:
            self.relearn(statuses, version=start // self.protocol.round_steps % 255 + 1)
            self.awaited = set(heard)
            return
        for child, status in heard.items():
            if status["version"][0] != self.version:
                self.port.send(child, self.protocol.order, self.order)
        self.publish()

    def relearn(self, statuses: Array, version: int) -> None:
        # Medians, so that one broken sensor cannot stretch the grid.
        means, deviations = statuses["moments"].astype(float).transpose(1, 0, 2)
        mean = np.median(means, axis=0)
        deviation = np.sqrt(np.median(deviations**2 + (means - mean) ** 2, axis=0))
        deviation = np.maximum(deviation, self.setup.resolution / self.setup.span)
        side = hypergrid.cell_side(int(statuses["taken"].sum()), self.setup.dimensions)
        self.version = version
        self.order = self.protocol.order.records(
            version=version, side=side, moments=[mean, deviation]
        )
        self.epochs.clear()
        self.epochs.append([])
        self.port.down(self.protocol.order, self.order)

    def publish(self) -> None:
        if parts := [part for epoch in self.epochs for part in epoch]:
            counts = np.concatenate(parts)
            profile = self.protocol.tally(counts["code"], counts["count"], self.version)
            self.port.broadcast(self.port.children, self.protocol.counts, profile, packed=True)

    def memory_bytes(self) -> int:
        return sum(part.nbytes for epoch in self.epochs for part in epoch) + self.order.nbytes

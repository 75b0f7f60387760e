"""Fixed-width clusters, merged on the way up and judged at the root."""

import numpy as np

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.network.messages import Kind, Message
from motewatch.network.port import Port
from motewatch.network.protocol import Node, Protocol
from motewatch.network.setup import Setup
from motewatch.network.summaries import require, scaled
from motewatch.streams.clusters import cluster, judge, merge

ISOLATED = Kind("isolated", cluster="u4", score="f4")


class Clusters(Protocol):
    """Flag the readings of isolated clusters (Rajasegarar et al. 2006).

    After each ``window`` of steps, by default a twentieth of the run, a sensor sends the count
    and centroid of its clusters. Leaders merge those nearer than ``width``, for readings scaled
    to [0, 1]. The root judges them as `FixedWidthClusters` does. The isolated ones are named
    back down the tree, and the sensors report the readings in them.
    """

    name = "clusters"
    summary = "flags readings in clusters far from all others"

    def __init__(
        self,
        setup: Setup,
        *,
        window: int | None = None,
        width: float = 0.1,
        spread: float = 1.0,
        most_share: float = 0.02,
    ) -> None:
        super().__init__(setup)
        self.round_steps = min(max(setup.steps // 20, 25), 500) if window is None else window
        require("window", self.round_steps, 1)
        require("width", width, 1e-6)
        require("spread", spread, 0)
        require("most_share", most_share, 0, 1)
        self.width, self.spread, self.most_share = float(width), float(spread), float(most_share)
        self.summary_kind = Kind("clusters", count="u4", centroid=("f4", (setup.dimensions,)))

    def scores(self, clusters: Floats) -> Floats:
        """How isolated each cluster is; above 1 is flagged."""
        return judge(clusters, self.width, self.spread, self.most_share)[0]

    def sensor(self, port: Port) -> Node:
        return _Leaf(port, self)

    def leader(self, port: Port) -> Node:
        return _Merger(port, self)

    def exact(self, values: Floats) -> Bools:
        """The same test on each window of all sensors' readings, clustered in one place."""
        readings, flags = scaled(self.setup, values), np.zeros(values.shape[:2], bool)
        for start in range(0, values.shape[1], self.round_steps):
            window = readings[:, start : start + self.round_steps]
            known = ~np.isnan(window).any(axis=2)
            parts, labels = cluster(window[known], self.width)
            clusters, merged = merge(parts, self.width)
            flags[:, start : start + self.round_steps][known] = (
                self.scores(clusters)[merged[labels]] > 1
            )
        return flags


class _Summariser(Node):
    """Holds this round's clusters, and the one that each of its inputs went to."""

    def __init__(self, port: Port, protocol: Clusters) -> None:
        super().__init__(port, protocol.setup)
        self.protocol = protocol
        self.clusters: Floats = np.zeros((0, 1 + self.setup.dimensions))
        self.labels: Ints = np.zeros(0, np.int64)

    def send_up(self) -> None:
        kind = self.protocol.summary_kind
        records = kind.records(count=self.clusters[:, 0], centroid=self.clusters[:, 1:])
        self.port.up(kind, records, packed=True)

    def input_scores(self, message: Message) -> Floats:
        """The score of each input, given the isolated clusters that the parent named."""
        scores = np.zeros(len(self.clusters))
        scores[message.records["cluster"]] = message.records["score"]
        return scores[self.labels]

    def memory_bytes(self) -> int:
        return len(self.clusters) * self.protocol.summary_kind.dtype.itemsize + len(self.labels)


class _Leaf(_Summariser):
    def sense(self, start: int, values: Floats) -> None:
        self.start, self.known = start, ~np.isnan(values).any(axis=1)
        self.clusters, self.labels = cluster(
            scaled(self.setup, values[self.known]), self.protocol.width
        )
        self.send_up()
        self.conclude(np.zeros(len(self.labels)))

    def receive(self, message: Message) -> None:
        self.conclude(self.input_scores(message))

    def conclude(self, known_scores: Floats) -> None:
        scores = np.full(self.known.shape, np.nan)
        scores[self.known] = known_scores
        self.port.log_scores(self.start, scores)
        self.port.alert(self.start + np.flatnonzero(scores > 0), packed=True)


class _Merger(_Summariser):
    def __init__(self, port: Port, protocol: Clusters) -> None:
        super().__init__(port, protocol)
        self.inbox: list[Message] = []
        self.merged: list[Message] = []

    def receive(self, message: Message) -> None:
        if message.kind is ISOLATED:
            self.send_down(self.input_scores(message))
        else:
            self.inbox.append(message)

    def end_round(self, start: int, stop: int) -> None:
        self.merged, self.inbox = self.inbox, []
        if not self.merged:
            return
        records = np.concatenate([message.records for message in self.merged])
        parts = np.column_stack([records["count"], records["centroid"]]).astype(float)
        self.clusters, self.labels = merge(parts, self.protocol.width)
        if self.port.parent == self.port.sink:
            scores = self.protocol.scores(self.clusters)
            self.send_down(np.where(scores > 1, scores, 0)[self.labels])
        else:
            self.send_up()

    def send_down(self, scores: Floats) -> None:
        for message in self.merged:
            own, scores = np.split(scores, [len(message.records)])
            isolated = ISOLATED.records(cluster=np.flatnonzero(own), score=own[own > 0])
            self.port.send(message.source, ISOLATED, isolated, packed=True)

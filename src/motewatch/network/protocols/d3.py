"""D3: distance outliers found at the leaves, and retested by each leader on the way up."""

from typing import Literal

import numpy as np
import polars as pl

from motewatch.core.arrays import Array, Bools, Floats
from motewatch.core.threads import thread_map
from motewatch.network.messages import Kind, Message
from motewatch.network.offline import distance_outliers
from motewatch.network.port import Port
from motewatch.network.protocol import Findings, Node, Protocol, Sink
from motewatch.network.setup import Setup
from motewatch.network.summaries import KernelKind, density_window, require, scaled
from motewatch.streams import mixture
from motewatch.streams.density import DistanceOutliers
from motewatch.streams.pool import Pool, as_kernels

CENTERS = 256
BACKLOG = 32  # Flags that a sensor keeps, to repeat to a new leader.
UNJUDGED_WEIGHT = 4.0  # One reading in this many is sent up before the model can judge.
NONE = -1


class D3(Protocol):
    """Flag readings with few neighbours in the window (Subramaniam et al., VLDB 2006).

    Each leaf runs `DistanceOutliers`, and sends up its flags and a weighted sample. A leader
    models all its members' readings from that sample, and retests each flag that the tier below
    confirmed. The sink's table ``levels`` gives each flag's highest confirming tier.

    Parameters
    ----------
    window, radius, min_count, bandwidth
        As in `DistanceOutliers`, for readings scaled to [0, 1]. The window defaults to half the
        run, at most 10,000.
    fraction
        Each box of readings sends up about ``fraction * min_count`` samples a window.
    level
        The tier that must confirm a flag, or it goes no further. At 0 all flags reach the sink.
    prompt
        Send each flag at once. Otherwise flags share the message that takes each round's sample.
    """

    name = "d3"
    summary = "flags readings with few neighbours in a kernel density"

    def __init__(
        self,
        setup: Setup,
        *,
        window: int | None = None,
        radius: float | None = None,
        min_count: float | None = None,
        bandwidth: Literal["local", "scott"] = "local",
        fraction: float = 0.25,
        level: int = 0,
        prompt: bool = True,
    ) -> None:
        super().__init__(setup)
        require("fraction", fraction, 1e-3, 1e3)
        require("level", level, 0, setup.topology.tiers[setup.topology.root])
        self.window = density_window(setup, window)
        self.radius = 0.01 ** (1 / setup.dimensions) if radius is None else radius
        self.min_count, self.bandwidth = min_count, bandwidth
        self.fraction, self.level, self.prompt = fraction, level, prompt
        model = self.model(0)
        self.full_count, self.warmup = model.full_count, model.warmup
        self.round_steps = min(max(self.window // 20, 1), 100)
        # A reading stands for 2 ** doublings readings, and was flagged by tiers 0 to level.
        value = ("f4", (setup.dimensions,))
        self.point = Kind("point", step="u4", sensor="u2", value=value, doublings="i1", level="i1")
        self.verdict = Kind("verdict", step="u4", sensor="u2", level="i1")
        self.kernels = KernelKind("kernels", setup.dimensions)

    def model(self, seed: int) -> DistanceOutliers:
        """A leaf's model."""
        return DistanceOutliers(
            dims=self.setup.dimensions,
            window=self.window,
            radius=self.radius,
            min_count=self.min_count,
            bandwidth=self.bandwidth,
            seed=seed,
        )

    def sensor(self, port: Port) -> Node:
        return _Leaf(port, self)

    def leader(self, port: Port) -> Node:
        return _Leader(port, self)

    def sink(self, port: Port) -> Sink:
        return _Base(port, self.setup)

    def exact(self, values: Floats, level: int | None = None) -> Bools:
        """The outliers of each sensor's window or, above level 0, of its cell's pooled windows."""
        readings, flags = scaled(self.setup, values), np.zeros(values.shape[:2], bool)
        topology, settings = self.setup.topology, (self.radius, self.full_count, self.window)
        level = self.level if level is None else level

        def judge(address: int) -> None:
            rows = np.array(topology.members[address])
            # A lone sensor's window is counted in readings, a cell's in steps.
            known = ~np.isnan(readings[rows]).any(axis=(0, 2))
            steps = np.arange(known.size) if level else np.flatnonzero(known)
            found = distance_outliers(readings[rows][:, steps], *settings)
            found[:, : self.warmup] = False
            flags[np.ix_(rows, steps)] = found

        thread_map(judge, [a for a, tier in enumerate(topology.tiers) if tier == level])
        return flags


class _Reporter(Node):
    """Sends points upward, and can repeat its model and latest flags to a new leader."""

    def __init__(self, port: Port, protocol: D3) -> None:
        super().__init__(port, protocol.setup)
        self.protocol = protocol
        self.backlog = np.zeros(0, protocol.point.dtype)
        self.room = BACKLOG * min(len(port.members), 8)

    def kernels(self) -> Floats:
        raise NotImplementedError

    def wanted_doublings(self, scores: Floats) -> Array:
        """How thinly to sample around each reading: not at all where it is an outlier."""
        weights = np.where(scores > 1, 1, 1 / (self.protocol.fraction * scores))
        weights[np.isnan(scores)] = UNJUDGED_WEIGHT
        return np.maximum(np.rint(np.log2(weights)), 0).astype(np.int8)

    def report(self, points: Array) -> None:
        port, protocol = self.port, self.protocol
        flagged = points["level"] >= 0
        flags = points[flagged]
        if port.parent == port.sink:
            fields = {name: flags[name] for name in ("step", "sensor", "level")}
            port.up(
                protocol.verdict, protocol.verdict.records(**fields), packed=not protocol.prompt
            )
            return
        if len(flags):
            self.backlog = np.concatenate([self.backlog, flags])[-self.room :]
            if protocol.prompt:
                port.up(protocol.point, flags)
                points = points[~flagged]
        port.up(protocol.point, points, packed=True)

    def parent_replaced(self) -> None:
        kind, repeated = self.protocol.kernels, self.backlog.copy()
        # In parts, so that one lost frame does not cost the whole model.
        for part in np.array_split(kind.pack(self.kernels()), 8):
            self.port.up(kind, part, packed=True)
        repeated["doublings"] = NONE
        self.port.up(self.protocol.point, repeated, packed=True)


class _Leaf(_Reporter):
    def __init__(self, port: Port, protocol: D3) -> None:
        super().__init__(port, protocol)
        self.model = protocol.model(int(port.rng.integers(1 << 31)))
        self.missed = 0

    def sense(self, start: int, values: Floats) -> None:
        readings = scaled(self.setup, values)
        scores = self.model.update(readings)
        self.port.log_scores(start, scores)
        known = ~np.isnan(readings).any(axis=1)
        self.missed += known.size - int(np.count_nonzero(known))
        doublings = self.wanted_doublings(scores)
        sent = np.flatnonzero(known & (np.ldexp(self.port.rng.random(len(scores)), doublings) < 1))
        if len(sent):
            points = self.protocol.point.records(
                step=start + sent,
                sensor=self.port.address,
                value=readings[sent],
                doublings=doublings[sent],
                level=np.where(scores[sent] > 1, 0, NONE),
            )
            self.report(points)

    def kernels(self) -> Floats:
        kernels = self.model.kernels
        kernels[:, mixture.TIME] += self.missed - 1  # From numbers of readings to steps.
        return kernels

    def memory_bytes(self) -> int:
        return self.model.nbytes + self.room * self.backlog.itemsize


class _Leader(_Reporter):
    def __init__(self, port: Port, protocol: D3) -> None:
        super().__init__(port, protocol)
        self.pool = Pool.empty(self.setup.dimensions, CENTERS, protocol.radius, protocol.window)
        self.inbox: list[bytes] = []

    def receive(self, message: Message) -> None:
        if message.kind is self.protocol.kernels:
            self.pool.add(KernelKind.unpack(message.records))
        else:
            self.inbox.append(message.records.tobytes())

    def end_round(self, start: int, stop: int) -> None:
        if not self.inbox:
            return
        protocol, tier = self.protocol, self.port.tier
        points = np.frombuffer(b"".join(self.inbox), protocol.point.dtype).copy()
        self.inbox.clear()
        values, doublings, levels = (
            points["value"].astype(float),
            points["doublings"],
            points["level"],
        )
        self.pool.advance(start)
        least = protocol.full_count * min(start / protocol.window, 1)
        scores = (least + 1) / (self.pool.count(values) + 1)
        sampled = doublings >= 0
        self.pool.add(
            as_kernels(values[sampled], points["step"][sampled], 2.0 ** doublings[sampled])
        )

        levels[(levels == tier - 1) & (scores > 1)] = tier
        levels[levels < min(tier, protocol.level)] = NONE
        wanted = np.maximum(self.wanted_doublings(scores), doublings)
        kept = sampled & (np.ldexp(self.port.rng.random(len(points)), wanted - doublings) < 1)
        doublings[:] = np.where(kept, wanted, NONE)
        self.report(points[kept | (levels >= 0)])

    def kernels(self) -> Floats:
        return self.pool.kernels

    def memory_bytes(self) -> int:
        return self.pool.nbytes + self.room * self.backlog.itemsize


class _Base(Sink):
    def __init__(self, port: Port, setup: Setup) -> None:
        super().__init__(port, setup)
        self.levels = np.full(self.flags.shape, NONE, np.int8)

    def receive(self, message: Message) -> None:
        records = message.records
        places = records["sensor"], records["step"]
        # A flag repeated after an election keeps its first verdict.
        self.levels[places] = np.where(self.flags[places], self.levels[places], records["level"])
        self.flags[places] = True

    def findings(self) -> Findings:
        sensors, steps = np.nonzero(self.flags)
        levels = pl.DataFrame({"sensor": sensors, "step": steps, "level": self.levels[self.flags]})
        return Findings(flags=self.flags, tables={"levels": levels})

"""MGDD: every leaf tests its readings against a copy of the whole network's density."""

from itertools import pairwise

import numpy as np

from motewatch.core.arrays import Array, Bools, Floats
from motewatch.network.messages import Kind, Message
from motewatch.network.offline import mdef_outliers
from motewatch.network.port import Port
from motewatch.network.protocol import Node, Protocol
from motewatch.network.setup import Setup
from motewatch.network.summaries import KernelKind, density_window, require, scaled
from motewatch.streams.density import MDEFOutliers, jensen_shannon
from motewatch.streams.mixture import TIME
from motewatch.streams.pool import Pool, as_kernels

ROUNDS_PER_WINDOW = 32
PUSH_EVERY = 8  # Rounds, at most: rare readings barely move the divergence.
BATCH_CENTERS, PUSHED_CENTERS, ROOT_CENTERS = 48, 128, 1024
SUSPICION = 0.4  # A leaf sends up the readings that score above this share of the limit.


class MGDD(Protocol):
    """Flag readings in places far emptier than their surroundings (Subramaniam et al., VLDB 2006).

    Each round, a node sends up a few kernels that summarise the new readings below it. The root
    keeps the window of all sensors. It pushes its model down when that has diverged from the
    last one pushed by ``divergence`` bits, or is a quarter of a window old. Leaves test every
    reading against their copy, and send up the suspects. A copy knows nothing of where the signal
    has gone since, so the root rules on each suspect by the window as it stood at that step.

    The other options are those of `MDEFOutliers`, for readings scaled to
    [0, 1]; the window defaults to half the run, at most 10,000 steps.
    """

    name = "mgdd"
    summary = "flags readings in locally empty places of the network's density"

    def __init__(
        self,
        setup: Setup,
        *,
        window: int | None = None,
        radius: float = 0.01,
        reach: int = 8,
        deviations: float = 3.0,
        least_spread: float = 0.1,
        divergence: float = 0.01,
    ) -> None:
        super().__init__(setup)
        require("divergence", divergence, 0, 1)
        require("deviations", deviations, 0.1)
        self.test = MDEFOutliers(
            dims=setup.dimensions,
            window=density_window(setup, window),
            radius=radius,
            reach=reach,
            threshold=deviations,
            least_spread=least_spread,
        )
        self.radius, self.divergence = float(radius), divergence
        self.round_steps = max(self.test.window // ROUNDS_PER_WINDOW, 8)
        self.batch = KernelKind("batch", setup.dimensions)
        self.model = KernelKind("model", setup.dimensions)
        self.suspect = Kind("suspect", step="u4", sensor="u2", value=("f4", (setup.dimensions,)))

    def scores(self, pool: Pool, readings: Floats) -> Floats:
        """How odd scaled readings are in ``pool``; above 1 is an outlier."""
        return pool.mdef(readings, self.test.reach, self.test.least_spread) / self.test.threshold

    def pool(self, centers: int) -> Pool:
        """An empty pool that pays no heed to time."""
        return Pool.empty(self.setup.dimensions, centers, self.radius)

    def sensor(self, port: Port) -> Node:
        return _Leaf(port, self)

    def leader(self, port: Port) -> Node:
        return _Root(port, self) if port.parent == port.sink else _Leader(port, self)

    def exact(self, values: Floats) -> Bools | None:
        """The MDEF outliers of all sensors' pooled windows, for readings of one dimension."""
        if self.setup.dimensions > 1:
            return None
        test, readings = self.test, scaled(self.setup, values)[:, :, 0]
        settings = self.radius, test.reach, test.threshold, test.least_spread, test.window
        flags = mdef_outliers(readings, *settings)
        flags[:, : self.round_steps] = False
        return flags


class _Leader(Node):
    """Summarises what comes from below, and keeps the latest model from above."""

    def __init__(self, port: Port, protocol: MGDD) -> None:
        super().__init__(port, protocol.setup)
        self.protocol = protocol
        self.batch = protocol.pool(BATCH_CENTERS)
        self.suspects = np.zeros(0, protocol.suspect.dtype)
        self.pushed: Array = np.zeros(0, protocol.model.dtype)

    def receive(self, message: Message) -> None:
        if message.kind is self.protocol.batch:
            self.batch.add(KernelKind.unpack(message.records))
        elif message.kind is self.protocol.suspect:
            self.suspects = np.append(self.suspects, message.records)
        elif message.source == self.port.parent:
            self.adopt(message.records)
        elif not len(self.pushed):  # A child's copy, after an election.
            self.recover(message.records)

    def adopt(self, model: Array) -> None:
        self.pushed = model
        self.port.down(self.protocol.model, model, packed=True)

    def recover(self, model: Array) -> None:
        self.pushed = model

    def end_round(self, start: int, stop: int) -> None:
        kind = self.protocol.batch
        self.port.up(kind, kind.pack(self.batch.kernels), packed=True)
        self.port.up(self.protocol.suspect, self.suspects, packed=True)
        self.batch, self.suspects = self.protocol.pool(BATCH_CENTERS), self.suspects[:0]

    def parent_replaced(self) -> None:
        if self.port.parent == self.setup.topology.root:
            self.port.up(self.protocol.model, self.pushed, packed=True)

    def memory_bytes(self) -> int:
        return self.batch.nbytes + PUSHED_CENTERS * self.pushed.itemsize


class _Leaf(_Leader):
    def __init__(self, port: Port, protocol: MGDD) -> None:
        super().__init__(port, protocol)
        self.copy = protocol.pool(0)

    def adopt(self, model: Array) -> None:
        self.pushed = model
        self.copy = self.protocol.pool(len(model))
        self.copy.add(KernelKind.unpack(model))

    def sense(self, start: int, values: Floats) -> None:
        readings = scaled(self.setup, values)
        scores: Floats = np.zeros(len(readings))
        if len(self.copy):
            scores = self.protocol.scores(self.copy, readings)
            self.port.log_scores(start, scores)
        odd = np.flatnonzero(scores > SUSPICION)
        self.suspects = self.protocol.suspect.records(
            step=start + odd, sensor=self.port.address, value=readings[odd]
        )
        plain = np.flatnonzero(~np.isnan(readings).any(axis=1) & (scores <= SUSPICION))
        self.batch.add(as_kernels(readings[plain], start + plain))


class _Root(_Leader):
    def __init__(self, port: Port, protocol: MGDD) -> None:
        super().__init__(port, protocol)
        dimensions, window = self.setup.dimensions, protocol.test.window
        self.window = Pool.empty(dimensions, ROOT_CENTERS, protocol.radius, window)
        self.masses: Floats | None = None
        self.age = self.rounds = 0

    def recover(self, model: Array) -> None:
        super().recover(model)
        self.window.add(KernelKind.unpack(model))

    def rule(self) -> None:
        """Slide the window over the round, and judge each suspect before it joins."""
        suspects = np.sort(self.suspects, order="step")
        readings = suspects["value"].astype(float)
        kernels = np.vstack([self.batch.kernels, as_kernels(readings, suspects["step"])])
        kernels = kernels[np.argsort(kernels[:, TIME], kind="stable")]
        steps, firsts = np.unique(suspects["step"], return_index=True)
        arrivals = np.split(kernels, np.searchsorted(kernels[:, TIME], steps))
        scores = np.empty(len(suspects))
        for step, (first, last), earlier in zip(
            steps.tolist(), pairwise([*firsts, len(suspects)]), arrivals, strict=False
        ):
            self.window.add(earlier)
            self.window.advance(step)
            scores[first:last] = self.protocol.scores(self.window, readings[first:last])
        self.window.add(arrivals[-1])
        self.port.revise_scores(suspects["step"], suspects["sensor"], scores)
        self.port.alert(suspects["step"][scores > 1], suspects["sensor"][scores > 1], packed=True)
        self.batch, self.suspects = self.protocol.pool(BATCH_CENTERS), suspects[:0]

    def end_round(self, start: int, stop: int) -> None:
        self.rule()
        self.window.advance(stop)
        if not len(self.window):
            return
        self.age, self.rounds = self.age + 1, self.rounds + 1
        masses = self.window.masses(0, 1, 64 if self.setup.dimensions < 3 else 16).ravel()
        # A young model changes fast, so it is pushed whenever it has grown by a third.
        due = self.age >= min(PUSH_EVERY, self.rounds // 4)
        if (
            due
            or self.masses is None
            or jensen_shannon(masses, self.masses) > self.protocol.divergence
        ):
            model = self.protocol.pool(PUSHED_CENTERS)
            model.add(self.window.kernels)
            self.adopt(self.protocol.model.pack(model.kernels))
            self.masses, self.age = masses, 0

    def memory_bytes(self) -> int:
        return super().memory_bytes() + self.window.nbytes

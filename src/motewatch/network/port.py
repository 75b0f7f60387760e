"""A node's only contact with the world: its place in the tree and its radio."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.network.messages import Kind
from motewatch.network.scenario import Attack
from motewatch.network.transport import Transport

ALERT = Kind("alert", step="u4", sensor="u2")
BATTERY_JOULES = 20_000.0  # About two AA cells.


@dataclass
class Probe:
    """The simulator's instruments. Nodes write scores here for ROC curves and cannot read them."""

    shape: tuple[int, int]
    attacks: Sequence[Attack] = ()
    scores: Floats | None = field(default=None, init=False)

    def log(self, sensors: int | Ints | slice, steps: Ints | slice, scores: Floats) -> None:
        if self.scores is None:
            self.scores = np.full(self.shape, np.nan, np.float32)
        self.scores[sensors, steps] = np.clip(scores, -1e30, 1e30)


class Port:
    """What the program at one address may know and do.

    Sending is by records. Each record is its own message unless ``packed`` joins them into one,
    which then arrives whole or not at all. Sending no records costs nothing.

    Attributes
    ----------
    address, parent, children, members, tier
        Its place in the tree. A sensor's address is its row in the readings, and ``members``
        are the sensors at or below it.
    """

    def __init__(self, address: int, transport: Transport, probe: Probe, seed: int) -> None:
        topology = transport.topology
        self.address = address
        self.sink = topology.sink
        self.parent = topology.parents[min(address, topology.root)]
        self.children = topology.children[address]
        self.members = topology.members[address]
        self.tier = topology.tiers[address]
        self._transport, self._probe, self._seed = transport, probe, seed

    @cached_property
    def siblings(self) -> tuple[int, ...]:
        """The parent's other children, nearest first. They are one hop away."""
        return self._transport.topology.siblings(self.address)

    @cached_property
    def rng(self) -> np.random.Generator:
        """This node's own random numbers, fixed by the run's seed."""
        return np.random.default_rng([self._seed, 1, self.address])

    @property
    def host(self) -> int:
        """The sensor on which this program now runs."""
        return self._transport.hosts[self.address]

    @property
    def battery(self) -> float:
        """The share of the host's battery that the radio has left."""
        return max(0.0, 1 - self._transport.links.joules[self.host] / BATTERY_JOULES)

    @property
    def link_quality(self) -> float:
        """The share of the host's transmissions that were not retries."""
        links = self._transport.links
        return 1 - links.retries[self.host] / max(1, links.messages[self.host])

    def send(self, target: int, kind: Kind, records: Array, *, packed: bool = False) -> None:
        """Send to any address, relayed along the tree, with acknowledgements and retries."""
        self._transport.send(self.address, target, kind, records, packed)

    def up(self, kind: Kind, records: Array, *, packed: bool = False) -> None:
        """Send to the parent."""
        self._transport.send(self.address, self.parent, kind, records, packed)

    def down(self, kind: Kind, records: Array, *, packed: bool = False) -> None:
        """Send to each child in turn, with acknowledgements and retries."""
        for child in self.children:
            self._transport.send(self.address, child, kind, records, packed)

    def broadcast(
        self, targets: Sequence[int], kind: Kind, records: Array, *, packed: bool = False
    ) -> None:
        """Transmit once to several addresses one hop away. Nothing is acknowledged or retried."""
        if len(records):
            self._transport.broadcast(self.address, targets, kind, records, packed)

    def up_overheard(self, listeners: Sequence[int], kind: Kind, records: Array) -> None:
        """Send to the parent while ``listeners`` pay to listen in."""
        if len(records):
            self.up(kind, records)
            self._transport.overhear(self.address, listeners, kind, records)

    def alert(
        self, steps: Ints, sensors: int | Ints | None = None, *, packed: bool = False
    ) -> None:
        """Tell the sink that readings are outliers: by default, this sensor's own."""
        if len(steps):
            records = ALERT.records(step=steps, sensor=self.address if sensors is None else sensors)
            self.send(self.sink, ALERT, records, packed=packed)

    def log_scores(self, start: int, scores: Floats, sensor: int | None = None) -> None:
        """Show the simulator how odd consecutive readings looked; NaN means not scored."""
        row = self.address if sensor is None else sensor
        self._probe.log(row, slice(start, start + len(scores)), scores)

    def revise_scores(self, steps: Ints, sensors: Ints, scores: Floats) -> None:
        """Replace the logged scores of single readings."""
        self._probe.log(sensors, steps, scores)

    def forgery(self, steps: Ints) -> Floats:
        """What this office's holder, if compromised, adds to each step's mean, min and max."""
        added = np.zeros((len(steps), 3))
        for attack in self._probe.attacks:
            if attack.aggregator and attack.sensor == self.host:
                forged = [attack.only in (None, name) for name in ("mean", "min", "max")]
                during = (attack.start <= steps) & (steps < attack.stop)
                added += attack.offset * np.outer(during, forged)
        return added

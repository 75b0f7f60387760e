"""Replays readings through one protocol, round by round, and keeps the accounts."""

from dataclasses import dataclass
from itertools import groupby

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.errors import InputError
from motewatch.network.leaders import Leadership
from motewatch.network.links import Links
from motewatch.network.port import Port, Probe
from motewatch.network.protocol import Findings, Node, Protocol
from motewatch.network.scenario import Scenario
from motewatch.network.setup import Setup
from motewatch.network.transport import Transport

MOST_SENSORS = 20_000  # Addresses, cells included, must fit in two bytes.


@dataclass(frozen=True, eq=False)
class Run:
    """The outcome of one protocol.

    Attributes
    ----------
    taken
        The readings that the sensors really took, [sensors, steps, dimensions]: falsified by
        compromised leaves, and NaN after a death.
    messages, bytes
        Data frames and bytes transmitted, on every hop, by all sensors and the gateway.
    node_messages, node_bytes, node_joules
        Each sensor's part. The gateway has mains power, so its energy is not counted.
    leaf_memory, node_memory
        Each sensor's largest state in bytes: its own program, and with the offices it held.
    died
        The step at which each dead sensor stopped.
    leaders
        (step, cell, sensor) for each appointment.
    """

    findings: Findings
    taken: Floats
    messages: int
    bytes: int
    node_messages: Ints
    node_bytes: Ints
    node_joules: Floats
    leaf_memory: Ints
    node_memory: Ints
    died: dict[int, int]
    leaders: list[tuple[int, int, int]]

    @property
    def joules(self) -> float:
        return float(self.node_joules.sum())


def run(protocol: Protocol, values: Floats, scenario: Scenario | None = None) -> Run:
    """Simulate ``protocol`` on readings shaped [sensors, steps] or [sensors, steps, dimensions].

    Examples
    --------
    >>> from motewatch.network.protocols.central import Central
    >>> values = np.arange(40.0).reshape(4, 10)
    >>> outcome = run(Central(Setup.describe(values)), values)
    >>> np.array_equal(outcome.findings.estimates, values)
    True
    """
    return _Simulation(protocol, values, scenario or Scenario()).play()


def first_leaders(setup: Setup) -> list[int]:
    """The sensor that leads each cell when any run starts."""
    return [sensor for _, _, sensor in Leadership(_transport(setup, Scenario())).changes]


def _transport(setup: Setup, scenario: Scenario) -> Transport:
    topology = setup.topology
    places = np.vstack([topology.positions, topology.centres[topology.sink]])
    rng = np.random.default_rng([scenario.seed, 0])
    return Transport(topology, Links(places, setup.radio, scenario.loss, rng))


def with_attacks(values: Floats, scenario: Scenario) -> Floats:
    """Copy readings as [sensors, steps, dimensions], falsified by the compromised leaves."""
    taken = np.array(np.atleast_3d(values), dtype=float, order="C")
    taken[np.isinf(taken)] = np.nan
    for attack in scenario.attacks:
        if not attack.aggregator:
            taken[attack.sensor, attack.start : attack.stop, 0] += attack.offset
    return taken


class _Simulation:
    def __init__(self, protocol: Protocol, values: Floats, scenario: Scenario) -> None:
        self.protocol, self.scenario = protocol, scenario
        setup = protocol.setup
        topology = self.topology = setup.topology
        count = topology.sensor_count
        if count > MOST_SENSORS:
            raise InputError(f"at most {MOST_SENSORS:,} sensors can be simulated, not {count:,}")
        for sensor in (*scenario.deaths, *(attack.sensor for attack in scenario.attacks)):
            if not 0 <= sensor < count:
                raise InputError(f"the scenario names sensor {sensor}, but there are {count}")
        self.taken = with_attacks(values, scenario)
        if self.taken.shape != (expected := (count, setup.steps, setup.dimensions)):
            raise InputError(f"the setup is for readings shaped {expected}, not {values.shape}")
        for sensor, step in scenario.deaths.items():
            self.taken[sensor, step:] = np.nan
        self.transport = _transport(setup, scenario)
        self.links = self.transport.links
        self.leadership = Leadership(self.transport)
        self.probe = Probe((count, setup.steps), scenario.attacks)
        self.ports = [
            Port(address, self.transport, self.probe, scenario.seed)
            for address in range(topology.sink + 1)
        ]
        self.sink = protocol.sink(self.ports[-1])
        self.nodes: list[Node] = [
            *map(protocol.sensor, self.ports[:count]),
            *map(protocol.leader, self.ports[count:-1]),
            self.sink,
        ]
        self.stages = [
            list(stage) for _, stage in groupby(range(len(self.nodes)), topology.tiers.__getitem__)
        ]
        self.died: dict[int, int] = {}
        self.leaf_memory = np.zeros(count, np.int64)
        self.node_memory = np.zeros(count, np.int64)

    def play(self) -> Run:
        steps = self.protocol.setup.steps
        heartbeat = self.scenario.heartbeat_steps or min(max(steps // 100, 10), 250)
        epoch = self.scenario.epoch_steps or min(max(-(-steps // 4), 100), 10_000)
        for start in range(0, steps, self.protocol.round_steps):
            stop = min(start + self.protocol.round_steps, steps)
            self._kill(start)
            self._round(start, stop)
            for _ in range(stop // heartbeat - start // heartbeat):
                self._replace_dead_leaders(stop)
            if stop < steps and stop // epoch > start // epoch:
                self._measure_memory()
                for cell in self.topology.cells:
                    self.leadership.rotate(stop, cell, self.nodes[cell].memory_bytes())
        self._measure_memory()
        findings = self.sink.findings()
        if findings.scores is None:
            findings.scores = self.probe.scores
        links = self.links
        return Run(
            findings,
            self.taken,
            sum(links.messages),
            sum(links.bytes),
            np.array(links.messages[:-1]),
            np.array(links.bytes[:-1]),
            np.array(links.joules[:-1]),
            self.leaf_memory,
            self.node_memory,
            self.died,
            self.leadership.changes,
        )

    def _live(self, address: int) -> bool:
        return self.links.alive[self.transport.hosts[address]]

    def _round(self, start: int, stop: int) -> None:
        readings = self.taken[:, start:stop].copy()
        for sensor in self.stages[0]:
            if self.links.alive[sensor]:
                self.nodes[sensor].sense(start, readings[sensor])
        self._deliver()
        for stage in self.stages:
            live = [self.nodes[address] for address in stage if self._live(address)]
            for node in live:
                node.consult(start, stop)
            self._deliver()
            for node in live:
                node.end_round(start, stop)
            self._deliver()

    def _deliver(self) -> None:
        arrivals, decode = self.transport.arrivals, self.transport.codec.decode
        while arrivals:
            target, packet = arrivals.popleft()
            self.nodes[target].receive(decode(packet))

    def _kill(self, start: int) -> None:
        doomed = [sensor for sensor, step in self.scenario.deaths.items() if step <= start]
        moment = self.scenario.kill_leaders_at
        if moment is not None and start - self.protocol.round_steps < moment <= start:
            rng = np.random.default_rng([self.scenario.seed, 2])
            doomed += [self.transport.hosts[rng.choice(cells)] for cells in self.stages[1:-1]]
        for sensor in doomed:
            if sensor not in self.died:
                self.died[sensor] = min(start, self.scenario.deaths.get(sensor, start))
                self.links.alive[sensor] = False
                self.taken[sensor, start:] = np.nan

    def _replace_dead_leaders(self, step: int) -> None:
        replaced = self.leadership.beat(step)
        for cell in replaced:
            self.nodes[cell] = self.protocol.leader(self.ports[cell])
        for cell in replaced:
            for child in self.topology.children[cell]:
                if self._live(child):
                    self.nodes[child].parent_replaced()
            self._deliver()

    def _measure_memory(self) -> None:
        sizes = [node.memory_bytes() for node in self.nodes[:-1]]
        held = np.bincount(self.transport.hosts[:-1], sizes).astype(np.int64)
        np.maximum(self.leaf_memory, sizes[: len(held)], out=self.leaf_memory)
        np.maximum(self.node_memory, held, out=self.node_memory)

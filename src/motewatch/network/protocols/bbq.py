"""BBQ: the sink answers from a model, and polls only the sensors that it must."""

from collections.abc import Collection
from itertools import pairwise
from statistics import NormalDist

import numpy as np

from motewatch.core.arrays import Bools, Floats
from motewatch.core.errors import InputError
from motewatch.network.messages import Kind, Message
from motewatch.network.port import Port
from motewatch.network.protocol import Findings, Node, Protocol, Sink
from motewatch.network.setup import Setup
from motewatch.streams.gaussian import GaussianField

ROUND_STEPS = 16
PLAN = Kind("plan", polls=("u1", (ROUND_STEPS // 8,)))
CAUTION_RATE = 0.3
CAUTION_RANGE = (0.5, 100.0)


class Bbq(Protocol):
    """Answer a standing query, for every step, within a tolerance and with a confidence.

    After Deshpande et al. (VLDB 2004). The sink holds a
    `GaussianField`, plans whom to poll for 16 steps at a time, and sends each sensor its part
    if that has changed. The guarantee is statistical: a spike that nobody polls goes unseen.

    Our departures: the model is trained on the first steps of the run, which are all polled and
    charged. Sensors are modelled in groups, since planning costs the cube of their number. Real
    errors have heavier tails than a Gaussian's, so each sensor's deviations are widened until
    its polled readings surprise the model no more often than the confidence allows.

    Parameters
    ----------
    queried
        The sensors that the query asks about; all by default. Others are polled if that helps.
    training_steps
        By default a tenth of the run, but 48 to 1,000.
    """

    name = "bbq"
    summary = "polls only the sensors that the sink's model cannot answer for"
    family = "acquisition"
    round_steps = ROUND_STEPS

    def __init__(
        self,
        setup: Setup,
        *,
        queried: Collection[int] | None = None,
        training_steps: int | None = None,
        group_size: int = 16,
    ) -> None:
        super().__init__(setup)
        if not 0 < setup.confidence < 1:
            raise InputError(f"the confidence must be between 0 and 1, not {setup.confidence}")
        if group_size < 1:
            raise InputError(f"group_size must be at least 1, not {group_size}")
        count = setup.topology.sensor_count
        self.queried = np.isin(np.arange(count), list(range(count) if queried is None else queried))
        self.training_steps = training_steps or min(max(setup.steps // 10, 48), 1000)
        by_cell = np.argsort(setup.topology.parents[:count], kind="stable")
        self.groups = np.array_split(by_cell, -(-count // group_size))
        self.reading = Kind("reading", step="u4", value=setup.number)

    def sensor(self, port: Port) -> Node:
        return _Polled(port, self.setup, self.reading)

    def sink(self, port: Port) -> Sink:
        return _Planner(port, self)


class _Polled(Node):
    def __init__(self, port: Port, setup: Setup, reading: Kind) -> None:
        super().__init__(port, setup)
        self.reading = reading
        self.polls = [1] * ROUND_STEPS
        self.owed = False

    def receive(self, message: Message) -> None:
        self.polls = np.unpackbits(message.records["polls"][0]).tolist()

    def sense(self, start: int, values: Floats) -> None:
        due = []
        for step, (value, polled) in enumerate(
            zip(values[:, 0].tolist(), self.polls, strict=False)
        ):
            self.owed |= bool(polled)
            if self.owed and value == value:  # A poll that meets a gap gets the next reading.
                due.append((start + step, value))
                self.owed = False
        if due:
            self.port.send(self.port.sink, self.reading, np.array(due, self.reading.dtype))

    def memory_bytes(self) -> int:
        return PLAN.dtype.itemsize + self.reading.dtype.itemsize


class _Planner(Sink):
    def __init__(self, port: Port, protocol: Bbq) -> None:
        super().__init__(port, protocol.setup)
        self.protocol = protocol
        self.polled = np.full(self.flags.shape, np.nan)
        self.estimates = np.full(self.flags.shape, np.nan)
        self.fields: list[GaussianField] = []
        self.plans = np.ones((len(self.flags), ROUND_STEPS), bool)
        self.caution = np.full(len(self.flags), 1.5)
        self.costs = np.array([self._cost(sensor) for sensor in range(len(self.flags))])
        self.limit = NormalDist().inv_cdf((1 + self.setup.confidence) / 2)

    def receive(self, message: Message) -> None:
        self.polled[message.source, message.records["step"]] = message.records["value"]

    def end_round(self, start: int, stop: int) -> None:
        setup, groups = self.setup, self.protocol.groups
        heard = self.polled[:, start:stop]
        self.estimates[:, start:stop] = heard
        for group, field in zip(groups, self.fields, strict=False):
            estimates, surprises = field.observe(heard[group].T)
            self.estimates[group, start:stop] = estimates.T
            self.caution[group] = self._recalibrated(self.caution[group], surprises)
        if not self.fields and stop >= self.protocol.training_steps:
            centre = float(setup.low[0] + setup.span[0] / 2)
            self.fields = [
                GaussianField.fit(self.polled[group, :stop].T, setup.noise[0] / 2, centre)
                for group in groups
            ]
        if self.fields and stop < setup.steps:
            # A sensor that answered off plan probably missed it, and is told again.
            self._send_plans(np.any(self.plans != ~np.isnan(heard), axis=1))

    def findings(self) -> Findings:
        self.estimates[~self.protocol.queried] = np.nan
        updates = int(np.count_nonzero(~np.isnan(self.polled)))
        return Findings(estimates=self.estimates, figures={"updates": updates})

    def _recalibrated(self, caution: Floats, surprises: Floats) -> Floats:
        polls = np.count_nonzero(~np.isnan(surprises), axis=0)
        misses = np.count_nonzero(np.abs(surprises) > self.limit * caution, axis=0)
        excess = (misses - polls * (1 - self.setup.confidence)) / np.sqrt(np.maximum(polls, 1))
        widened: Floats = np.clip(caution * np.exp(CAUTION_RATE * excess), *CAUTION_RANGE)
        return widened

    def _send_plans(self, remind: Bools) -> None:
        tolerances = np.where(self.protocol.queried, self.setup.tolerance / self.caution, np.inf)
        plans = np.empty_like(self.plans)
        for group, field in zip(self.protocol.groups, self.fields, strict=True):
            plans[group] = field.plan(
                ROUND_STEPS, tolerances[group], self.setup.confidence, self.costs[group]
            ).T
        records = PLAN.records(polls=np.packbits(plans, axis=1))
        for sensor in np.flatnonzero(np.any(plans != self.plans, axis=1) | remind).tolist():
            self.port.send(sensor, PLAN, records[sensor : sensor + 1])
        self.plans = plans

    def _cost(self, sensor: int) -> float:
        """The joules to bring one reading to the sink, were each leader at its cell's centre."""
        topology, radio = self.setup.topology, self.setup.radio
        path = [sensor, topology.sink] if radio.star else topology.path(sensor, topology.sink)
        size = radio.framing_bytes + self.protocol.reading.dtype.itemsize
        return sum(
            radio.send_joules(size, float(np.linalg.norm(there - here)))
            + radio.receive_joules(size)
            for here, there in pairwise(topology.centres[path])
        )

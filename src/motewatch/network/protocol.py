"""The interface of a protocol: a program for sensors, one for leaders and one for the sink.

Time passes in rounds of `Protocol.round_steps`. In each, every live sensor gets its readings
through `Node.sense`. Then `Node.consult` and `Node.end_round` run on the sensors, on each tier
of leaders from the bottom, and on the sink. Messages, and the replies they provoke, are delivered
between those stages. `motewatch.network.protocols.central` is the shortest example.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import ClassVar, Literal

import numpy as np
import polars as pl

from motewatch.core.arrays import Bools, Floats
from motewatch.network.messages import Message
from motewatch.network.port import ALERT, Port
from motewatch.network.setup import Setup

Family = Literal["baseline", "detection", "aggregation", "acquisition"]


@dataclass
class Findings:
    """What the sink knows at the end. Arrays are [sensors, steps], and None if not attempted.

    Attributes
    ----------
    flags
        The readings reported as outliers.
    estimates
        The sink's copy of the first dimension of the readings.
    scores
        How odd each reading looked to the sink; otherwise the nodes' logged scores are used.
    figures, tables
        Anything else worth reporting, by name.
    """

    flags: Bools | None = None
    estimates: Floats | None = None
    scores: Floats | None = None
    figures: dict[str, float] = field(default_factory=dict)
    tables: dict[str, pl.DataFrame] = field(default_factory=dict)


class Node:
    """The program at one address. It knows its own state, the setup and what it is sent.

    As it stands it does nothing, which suits a leader that only relays. A leader's program
    survives a planned handover, which is charged `memory_bytes`. After a leader's death, the
    cell starts a new one and its children hear of it through `parent_replaced`.
    """

    def __init__(self, port: Port, setup: Setup) -> None:
        self.port = port
        self.setup = setup

    def sense(self, start: int, values: Floats) -> None:
        """Take this sensor's readings from step ``start``: [steps, dimensions], NaN if missing."""

    def receive(self, message: Message) -> None:
        """Handle records from another node."""

    def consult(self, start: int, stop: int) -> None:
        """Ask other nodes about the round. Their replies arrive before `end_round`."""

    def end_round(self, start: int, stop: int) -> None:
        """Act on the round of steps ``start:stop``, once the tiers below have."""

    def parent_replaced(self) -> None:
        """Help a new leader, which knows nothing, to rebuild its model."""

    def memory_bytes(self) -> int:
        """The size of the state that a mote would keep."""
        return 0


class Sink(Node):
    """The base station. As it stands, it records the alerts that reach it."""

    def __init__(self, port: Port, setup: Setup) -> None:
        super().__init__(port, setup)
        self.flags = np.zeros((setup.topology.sensor_count, setup.steps), bool)

    def receive(self, message: Message) -> None:
        if message.kind is ALERT:
            self.flags[message.records["sensor"], message.records["step"]] = True

    def findings(self) -> Findings:
        """Sum up, after the last round."""
        return Findings(flags=self.flags)


class Protocol(ABC):
    """Builds the programs of one run. Subclasses take their options as keywords after ``setup``.

    A subclass that sets ``name``, in a module of `motewatch.network.protocols`, is found by itself.
    """

    name: ClassVar[str]
    summary: ClassVar[str]
    family: ClassVar[Family] = "detection"
    round_steps: int = 100

    def __init__(self, setup: Setup) -> None:
        self.setup = setup

    @abstractmethod
    def sensor(self, port: Port) -> Node:
        """The program of one sensor."""

    def leader(self, port: Port) -> Node:
        """The program of one cell's leader."""
        return Node(port, self.setup)

    def sink(self, port: Port) -> Sink:
        """The program of the base station."""
        return Sink(port, self.setup)

    def exact(self, values: Floats) -> Bools | None:
        """The outliers that this protocol approximates, found offline from all the readings.

        ``values`` is [sensors, steps, dimensions] and the result [sensors, steps]. None means
        that there is no such detector, and the protocol is judged on known faults alone.
        """
        return None

"""Periodic reports of an amnesic approximation."""

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.core.errors import InputError
from motewatch.network.acquisition import LineSink, Sequencer, heartbeat_steps
from motewatch.network.messages import Kind
from motewatch.network.port import Port
from motewatch.network.protocol import Node, Protocol, Sink
from motewatch.network.setup import Setup
from motewatch.streams.amnesic import Amnesic
from motewatch.streams.lines import follow

# Of the tolerance: the newest reading's share, and what is left after rounding for the radio.
NEWEST_SHARE = 0.6
USABLE = 0.9


class AmnesicReports(Protocol):
    """Every ``period`` steps, send the period's readings as line segments in one message.

    After Palpanas et al. (2004), in the absolute form of `Amnesic`. The transmission
    rule is ours. It allows the oldest reading of a period the whole tolerance, and the
    newest a little over half. The sink's copy lags by up to a period.
    """

    name = "amnesic"
    summary = "sends line segments in batches, the newest most exactly"
    family = "acquisition"

    def __init__(self, setup: Setup, *, period: int = 100) -> None:
        super().__init__(setup)
        if period < 1:
            raise InputError(f"the period must be at least 1 step, not {period}")
        self.round_steps = min(period, heartbeat_steps(setup))
        number = setup.number
        self.segment = Kind("segment", step="u4", sequence="u2", level=number, slope=number)

    def sensor(self, port: Port) -> Node:
        return _Summariser(port, self.setup, self.segment)

    def sink(self, port: Port) -> Sink:
        return LineSink(port, self.setup)


class _Summariser(Node):
    def __init__(self, port: Port, setup: Setup, segment: Kind) -> None:
        super().__init__(port, setup)
        self.segment, self.sequencer = segment, Sequencer()
        self.largest_bytes = 0

    def sense(self, start: int, values: Floats) -> None:
        number, tolerance = self.setup.number, self.setup.tolerance
        model = Amnesic(
            segments=4,
            tolerance=USABLE * NEWEST_SHARE * tolerance,
            growth=(1 / NEWEST_SHARE - 1) / len(values),
        )
        model.update(values[:, 0])
        first, _, level, slope, _ = model.lines().T
        sent = np.column_stack([first, level.astype(number), slope.astype(number)])
        if np.any(np.abs(follow(sent, len(values), len(values)) - values[:, 0]) > tolerance):
            # A tolerance near 0 leaves no room for rounding, so the readings go as they are.
            first = np.flatnonzero(~np.isnan(values[:, 0]))
            level, slope = values[first, 0], 0.0
        sequence = self.sequencer.take(len(first))
        records = self.segment.records(
            step=start + first, sequence=sequence, level=level, slope=slope
        )
        self.port.send(self.port.sink, self.segment, records, packed=True)
        self.largest_bytes = max(self.largest_bytes, model.nbytes)

    def memory_bytes(self) -> int:
        return self.largest_bytes

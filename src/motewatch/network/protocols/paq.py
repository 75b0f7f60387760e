"""PAQ: each sensor shares an autoregressive model with the sink."""

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.network.acquisition import CopyingSink, Sequencer, batch_steps, heartbeat_steps
from motewatch.network.messages import Kind
from motewatch.network.port import Port
from motewatch.network.protocol import Node, Protocol, Sink
from motewatch.network.setup import Setup
from motewatch.streams.autoregression import MODEL_SIZE, AutoregressiveEncoder, replay


class Paq(Protocol):
    """Send the readings that an AR(3) model misses, and a new model when it misses many.

    After Tulone and Madden (2006); ``trend`` gives their SAF. Our departures are those of
    `AutoregressiveEncoder`.
    """

    name = "paq"
    summary = "shares an autoregressive model with the sink"
    family = "acquisition"

    def __init__(self, setup: Setup, *, trend: bool = False) -> None:
        super().__init__(setup)
        self.trend, self.round_steps = trend, batch_steps(setup)
        self.reading, self.model = (
            Kind(name, step="u4", sequence="u2", numbers=(setup.number, (size,)))
            for name, size in (("reading", 1), ("model", MODEL_SIZE))
        )

    def sensor(self, port: Port) -> Node:
        return _Source(port, self)

    def sink(self, port: Port) -> Sink:
        return _Replicas(port, self.setup)


class _Source(Node):
    def __init__(self, port: Port, protocol: Paq) -> None:
        setup = protocol.setup
        super().__init__(port, setup)
        self.protocol, self.sequencer = protocol, Sequencer()
        self.encoder = AutoregressiveEncoder(
            setup.tolerance,
            trend=protocol.trend,
            heartbeat=heartbeat_steps(setup),
            single=setup.number == "f4",
        )

    def sense(self, start: int, values: Floats) -> None:
        steps, updates = self.encoder.encode(values[:, 0])
        sequence, lone = self.sequencer.take(len(steps)), np.isnan(updates[:, 1])
        for kind, rows, size in (
            (self.protocol.reading, lone, 1),
            (self.protocol.model, ~lone, MODEL_SIZE),
        ):
            records = kind.records(
                step=steps[rows], sequence=sequence[rows], numbers=updates[rows, :size]
            )
            self.port.send(self.port.sink, kind, records)

    def memory_bytes(self) -> int:
        return self.encoder.nbytes


class _Replicas(CopyingSink):
    def rebuild(self) -> None:
        for sensor, batches in self.inbox.items():
            steps = np.concatenate([batch["step"] for batch in batches]).astype(np.int64)
            sequences = np.concatenate([batch["sequence"] for batch in batches])
            updates, row = np.full((len(steps), MODEL_SIZE), np.nan), 0
            for numbers in (batch["numbers"] for batch in batches):
                updates[row : row + len(numbers), : numbers.shape[1]] = numbers
                row += len(numbers)
            order = np.argsort(steps)
            steps, updates = steps[order], updates[order]
            self.estimates[sensor] = replay(steps, updates, self.setup.steps)
            self.updates += len(steps)
            self.audit([sensor], steps, sequences[order], whole=~np.isnan(updates[:, 1]))

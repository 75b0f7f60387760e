"""Ken: small groups of sensors share a joint model with the sink."""

from collections.abc import Sequence

import numpy as np

from motewatch.core.arrays import Array, Floats
from motewatch.core.errors import InputError
from motewatch.network.acquisition import CopyingSink, Sequencer, heartbeat_steps
from motewatch.network.messages import Kind, Message
from motewatch.network.port import Port
from motewatch.network.protocol import Node, Protocol, Sink
from motewatch.network.setup import Setup
from motewatch.streams.gaussian import GaussianField

LARGEST_GROUP = 8
HISTORY_STEPS = 200


class Ken(Protocol):
    """Send the fewest readings that keep a group's replicated `GaussianField` within tolerance.

    After Chu et al. (2006). Each cell's leader gathers every
    reading of its members, which is charged, and runs the source's copy of the model.

    Our departures: groups are the cells, cut to at most ``group_size``, rather than the result
    of a search. Where nodes can only talk through the gateway, gathering would cost more than
    sending everything, so each sensor is its own group. No training history is assumed: the
    source refits on its last 200 readings and sends the model, which is also its heartbeat.
    """

    name = "ken"
    summary = "shares a joint model of each cell with the sink"
    family = "acquisition"
    round_steps = 50

    def __init__(self, setup: Setup, *, group_size: int = 6) -> None:
        super().__init__(setup)
        if not 1 <= group_size <= LARGEST_GROUP:
            raise InputError(f"group_size must be 1 to {LARGEST_GROUP}, not {group_size}")
        self.group_size = 1 if setup.radio.star else group_size
        # A leader sees readings already rounded for the radio, and must leave room for that.
        self.slack = setup.tolerance - setup.rounding
        number, sizes = setup.number, range(1, self.group_size + 1)
        self.reading = Kind("reading", step="u4", value=number)
        head = {"step": "u4", "sequence": "u2", "group": "u2"}
        self.reports = {
            size: Kind("report", **head, members="u1", values=(number, (size,))) for size in sizes
        }
        self.models = {
            size: Kind(
                "model",
                **head,
                transition=("f4", (size, size)),
                noise_root=(number, (size * (size + 1) // 2,)),
                offset=(number, (size,)),
                mean=(number, (size,)),
            )
            for size in sizes
        }
        topology = setup.topology
        self.groups = {
            int(part[0]): part.tolist()
            for cell in dict.fromkeys(topology.parents[: topology.sensor_count])
            for members in [topology.members[cell]]
            for part in np.array_split(members, -(-len(members) // self.group_size))
        }

    def sensor(self, port: Port) -> Node:
        return _Loner(port, self) if self.group_size == 1 else _Member(port, self)

    def leader(self, port: Port) -> Node:
        gathers = port.tier == 1 and self.group_size > 1
        return _Gatherer(port, self) if gathers else super().leader(port)

    def sink(self, port: Port) -> Sink:
        return _Replicas(port, self)


def _unpack(model: Array) -> GaussianField:
    size = len(model["mean"])
    root = np.zeros((size, size))
    root[np.tril_indices(size)] = model["noise_root"]
    transition, offset, mean = (
        model[name].astype(float) for name in ("transition", "offset", "mean")
    )
    return GaussianField(transition, offset, root @ root.T, mean, np.zeros((size, size)))


class _Source:
    """The source's copy of one group's model."""

    def __init__(self, port: Port, protocol: Ken, sensors: Sequence[int]) -> None:
        self.port, self.protocol, self.group = port, protocol, sensors[0]
        self.sequencer = Sequencer()
        self.history = np.empty((0, len(sensors)), protocol.setup.number)
        self.field: GaussianField | None = None
        self.next_fit = 0

    def report(self, start: int, readings: Floats) -> None:
        setup = self.protocol.setup
        if self.field is None or start >= self.next_fit:
            self.field = self._refit(start)
        rounded = readings.astype(setup.number)
        self.history = np.vstack([self.history, rounded])[-HISTORY_STEPS:]
        chosen = self.field.suppress(readings, rounded, self.protocol.slack)
        counts = chosen.sum(axis=1)
        steps = np.flatnonzero(counts)
        sequence = self.sequencer.take(len(steps))
        for count in np.unique(counts[steps]).tolist():
            rows = counts[steps] == count
            kind, picked = self.protocol.reports[count], steps[rows]
            records = kind.records(
                step=start + picked,
                sequence=sequence[rows],
                group=self.group,
                members=np.packbits(chosen[picked], axis=1)[:, 0],
                values=rounded[picked][chosen[picked]].reshape(-1, count),
            )
            self.port.send(self.port.sink, kind, records)

    def _refit(self, step: int) -> GaussianField:
        setup = self.protocol.setup
        centre = float(setup.low[0] + setup.span[0] / 2)
        fitted = GaussianField.fit(
            self.history.astype(float), setup.noise[0] / 2, centre, setup.tolerance / 2
        )
        kind = self.protocol.models[len(fitted.mean)]
        model = kind.records(
            step=step,
            sequence=self.sequencer.take(1),
            group=self.group,
            transition=fitted.transition,
            noise_root=np.linalg.cholesky(fitted.noise)[np.tril_indices(len(fitted.mean))],
            offset=fitted.offset,
            mean=fitted.mean,
        )
        self.port.send(self.port.sink, kind, model)
        self.next_fit = step + min(HISTORY_STEPS, heartbeat_steps(setup))
        return _unpack(model[0])

    @property
    def nbytes(self) -> int:
        return self.history.nbytes + (self.field.nbytes if self.field else 0)


class _Loner(Node):
    def __init__(self, port: Port, protocol: Ken) -> None:
        super().__init__(port, protocol.setup)
        self.source = _Source(port, protocol, port.members)

    def sense(self, start: int, values: Floats) -> None:
        self.source.report(start, values[:, :1])

    def memory_bytes(self) -> int:
        return self.source.nbytes


class _Member(Node):
    def __init__(self, port: Port, protocol: Ken) -> None:
        super().__init__(port, protocol.setup)
        self.reading = protocol.reading

    def sense(self, start: int, values: Floats) -> None:
        taken = np.flatnonzero(~np.isnan(values[:, 0]))
        self.port.up(self.reading, self.reading.records(step=start + taken, value=values[taken, 0]))

    def memory_bytes(self) -> int:
        return self.reading.dtype.itemsize


class _Gatherer(Node):
    def __init__(self, port: Port, protocol: Ken) -> None:
        super().__init__(port, protocol.setup)
        self.groups = [protocol.groups[one] for one in port.members if one in protocol.groups]
        self.sources = [_Source(port, protocol, group) for group in self.groups]
        self.heard: dict[int, Array] = {}

    def receive(self, message: Message) -> None:
        self.heard[message.source] = message.records

    def end_round(self, start: int, stop: int) -> None:
        for group, source in zip(self.groups, self.sources, strict=True):
            readings = np.full((stop - start, len(group)), np.nan)
            for column, sensor in enumerate(group):
                if (records := self.heard.pop(sensor, None)) is not None:
                    readings[records["step"] - start, column] = records["value"]
            source.report(start, readings)

    def memory_bytes(self) -> int:
        return sum(source.nbytes for source in self.sources)


class _Replicas(CopyingSink):
    def __init__(self, port: Port, protocol: Ken) -> None:
        super().__init__(port, protocol.setup)
        self.groups = protocol.groups

    def receive(self, message: Message) -> None:
        self.inbox[int(message.records["group"][0])].append(message.records)

    def rebuild(self) -> None:
        for group, batches in self.inbox.items():
            sensors = self.groups[group]
            whole = ["mean" in (batch.dtype.names or ()) for batch in batches]
            readings = np.full((self.setup.steps, len(sensors)), np.nan)
            models = []
            for batch, is_model in zip(batches, whole, strict=True):
                if is_model:
                    models.append(batch[0])
                    continue
                rows, columns = np.nonzero(np.unpackbits(batch["members"][:, None], axis=1))
                readings[batch["step"][rows], columns] = batch["values"].ravel()
            self.estimates[sensors] = readings.T
            bounds = [*(int(model["step"]) for model in models), self.setup.steps]
            for model, start, stop in zip(models, bounds, bounds[1:], strict=False):
                self.estimates[sensors, start:stop] = (
                    _unpack(model).observe(readings[start:stop])[0].T
                )
            self.updates += len(models) + int(np.count_nonzero(~np.isnan(readings)))
            steps, sequences = (
                np.concatenate([batch[name] for batch in batches]) for name in ("step", "sequence")
            )
            order = np.argsort(steps, kind="stable")
            anchors = np.repeat(whole, [len(batch) for batch in batches])
            self.audit(sensors, steps[order], sequences[order], anchors[order])

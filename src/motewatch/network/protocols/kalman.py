"""Secure aggregation: Kalman filters watch every sender, and witnesses tell events from lies."""

import numpy as np
import polars as pl

from motewatch.core.arrays import Array, Bools, Floats, Ints
from motewatch.neighbors import kneighbors
from motewatch.network.aggregates import HEARD, MAX, MEAN, MIN, TRUSTED, as_partials, combine
from motewatch.network.messages import Kind, Message
from motewatch.network.port import Port
from motewatch.network.protocol import Findings, Node, Protocol, Sink
from motewatch.network.setup import Setup
from motewatch.network.watching import WAIT_STEPS, Ruling, Watch, last_known
from motewatch.streams.kalman import KalmanDetector
from motewatch.streams.testimony import Verdict

ROUND_STEPS = 50
KEPT_STEPS = 100  # Every node can testify about this many of its latest steps.
WITNESSES = 6
WATCHERS = 2
BLAMED_SCORE = 100.0  # A filter soon gets used to a lie, so its own score would fade.

# A place counts steps from the oldest one kept.
QUERY = Kind("query", first="u1", stop="u1")
ALARM = Kind("alarm", cell="u2", place="u1")
RULING = Kind("ruling", start="u4", stop="u4", sensor="u2", verdict="u1")


class Kalman(Protocol):
    """Aggregate the mean, sum, minimum and maximum up the tree, leaving out nodes that lie.

    After Sun, Shan, Wu and Xiao (2013). A leader filters each of its
    sensors with a `KalmanDetector`. On an alert that its own cell cannot explain, it wakes the
    suspect's six nearest sensors and rules: an event, a suspect node, or undecided. Each
    leader's aggregates are overheard and filtered by its two nearest siblings. On their alarm,
    its parent asks its children what they sent, and recomputes.

    Our departures: a second filter follows each sensor's difference from its cell; parents also
    audit one random step of every round, which catches ramps that a filter absorbs; and
    aggregates leave a round late, with blamed nodes left out. The sum is the trusted mean times
    the number of readings heard. A colluding majority wins, and malice looks like failure.
    """

    name = "kalman"
    summary = "aggregates up the tree while neighbours watch for lies"
    family = "aggregation"
    round_steps = ROUND_STEPS

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        topology, number = setup.topology, setup.number
        others = min(WITNESSES, topology.sensor_count - 1)
        self.witnesses = kneighbors(topology.positions, others)[1].tolist() if others else [[]]
        numbers = {"statistics": (number, (3,)), "counts": ("u2", (2,))}
        bits = -(-max(map(len, topology.children)) // 8)
        self.reading = Kind("reading", step="u4", value=number)
        self.partial = Kind("partial", step="u4", **numbers, host="u2", included=("u1", (bits,)))
        self.sensor_testimony = Kind("readings sent", place="u1", value=number)
        self.leader_testimony = Kind("partials sent", place="u1", **numbers)

    def sensor(self, port: Port) -> Node:
        return _Sensor(port, self)

    def leader(self, port: Port) -> Node:
        return _Watcher(port, self) if port.tier == 1 else _Auditor(port, self)

    def sink(self, port: Port) -> Sink:
        return _Base(port, self)


def _unpack(records: Array) -> Floats:
    if "value" in (records.dtype.names or ()):
        return as_partials(records["value"].astype(float))
    return np.hstack([records["statistics"], records["counts"]], dtype=float)


def _push(kept: Floats, steps: int) -> None:
    """Make room for a round at the end of the last axis."""
    kept[..., :-steps] = kept[..., steps:]
    kept[..., -steps:] = np.nan


def _asked(queries: Array, known: Bools) -> Ints:
    wanted = np.zeros(KEPT_STEPS, bool)
    for first, stop in queries.tolist():
        wanted[first:stop] = True
    return np.flatnonzero(wanted & known)


class _Sensor(Node):
    def __init__(self, port: Port, protocol: Kalman) -> None:
        super().__init__(port, protocol.setup)
        self.protocol = protocol
        self.kept = np.full(KEPT_STEPS, np.nan, protocol.setup.number)

    def sense(self, start: int, values: Floats) -> None:
        _push(self.kept, len(values))
        self.kept[-len(values) :] = values[:, 0]
        taken, kind = np.flatnonzero(~np.isnan(values[:, 0])), self.protocol.reading
        self.port.up(kind, kind.records(step=start + taken, value=values[taken, 0]))

    def receive(self, message: Message) -> None:
        places, kind = _asked(message.records, ~np.isnan(self.kept)), self.protocol.sensor_testimony
        self.port.send(
            message.source, kind, kind.records(place=places, value=self.kept[places]), packed=True
        )

    def memory_bytes(self) -> int:
        return self.kept.nbytes


class _Aggregator(Node):
    """What every leader does: send partials, testify about them, and overhear its siblings'."""

    def __init__(self, port: Port, protocol: Kalman) -> None:
        super().__init__(port, protocol.setup)
        self.protocol = protocol
        self.heard: dict[int, Array] = {}
        self.testimony: dict[int, Floats] = {}
        self.sent = np.zeros(0, protocol.partial.dtype)
        self.filters: dict[int, list[KalmanDetector]] = {}
        self.origin = -KEPT_STEPS

    def receive(self, message: Message) -> None:
        kind, source, records = message
        if kind is QUERY:
            places = self.sent["step"].astype(int) - self.origin
            sent = self.sent[np.isin(places, _asked(records, np.ones(KEPT_STEPS, bool)))]
            reply = self.protocol.leader_testimony
            numbers = {name: sent[name] for name in ("statistics", "counts")}
            answer = reply.records(place=sent["step"].astype(int) - self.origin, **numbers)
            self.port.send(source, reply, answer, packed=True)
        elif kind in (self.protocol.sensor_testimony, self.protocol.leader_testimony):
            if source not in self.testimony:
                self.testimony[source] = np.full((KEPT_STEPS, 5), np.nan)
            self.testimony[source][records["place"]] = _unpack(records)
        elif source in self.port.children:
            self.heard[source] = records
        else:
            places = self.alerts(source, records) - self.origin
            self.port.up(ALARM, ALARM.records(place=places, cell=source), packed=True)

    def alerts(self, source: int, records: Array) -> Ints:
        """The steps at which a leader's mean, minimum or maximum surprises its filter."""
        if source not in self.filters:
            resolution = self.setup.resolution[0]
            self.filters[source] = [KalmanDetector(resolution=resolution) for _ in range(3)]
        pairs = zip(self.filters[source], records["statistics"].T, strict=True)
        alerted = np.any([detector.update(series) > 1 for detector, series in pairs], axis=0)
        return np.asarray(records["step"][alerted], np.int64)

    def forward(self, start: int, partials: Floats, included: Bools) -> None:
        included = included & (partials[:, :, TRUSTED] > 0)
        merged = combine(partials, included)
        steps = np.flatnonzero(merged[:, HEARD])
        self.sent = self.protocol.partial.records(
            step=start + steps,
            statistics=merged[steps, :TRUSTED] + self.port.forgery(start + steps),
            counts=merged[steps, TRUSTED:],
            host=self.port.host,
        )
        bits = np.packbits(included.T[steps], axis=1)
        self.sent["included"][:, : bits.shape[1]] = bits
        self.port.up_overheard(self.port.siblings[:WATCHERS], self.protocol.partial, self.sent)

    def rule(self, sensor: int, rulings: list[Ruling]) -> None:
        if rulings:
            verdicts, starts, stops = zip(*rulings, strict=True)
            records = RULING.records(start=starts, stop=stops, sensor=sensor, verdict=verdicts)
            self.port.send(self.port.sink, RULING, records, packed=True)

    def memory_bytes(self) -> int:
        return self.sent.nbytes + sum(
            one.nbytes for three in self.filters.values() for one in three
        )


class _Watcher(_Aggregator):
    """The leader of a cell of sensors."""

    def __init__(self, port: Port, protocol: Kalman) -> None:
        super().__init__(port, protocol)
        self.kept = np.full((len(port.children), KEPT_STEPS), np.nan)
        self.watches = [Watch(self.setup.resolution[0]) for _ in port.children]
        self.rulings: list[list[Ruling]] = []

    def consult(self, start: int, stop: int) -> None:
        self.origin, steps = stop - KEPT_STEPS, stop - start
        self.ripe = stop if stop == self.setup.steps else stop - WAIT_STEPS
        _push(self.kept, steps)
        for row, sensor in enumerate(self.port.children):
            if (records := self.heard.pop(sensor, None)) is not None:
                self.kept[row, records["step"].astype(int) - self.origin] = records["value"]
        self.readings = self.kept[:, -steps:].copy()
        held, rows = last_known(self.kept)[:, -steps:], np.arange(len(self.kept))
        held[np.isnan(self.readings).all(axis=1)] = np.nan
        self.rulings, summoned = [], set()
        self.peaks = np.zeros(len(rows))
        for row, (sensor, watch) in enumerate(zip(self.port.children, self.watches, strict=True)):
            scores = watch.observe(start, self.readings[row], held[rows != row])
            self.port.log_scores(start, scores, sensor)
            self.peaks[row] = np.fmax.reduce(scores[-WAIT_STEPS:], initial=0)
            cellmates = self.kept[rows != row][:WITNESSES]
            self.rulings.append(watch.triage(self.origin, self.kept[row], cellmates, self.ripe))
            if watch.wants_witnesses(self.ripe):
                summoned.update(self.protocol.witnesses[sensor])
        for witness in sorted(summoned.difference(self.port.children)):
            self.port.send(witness, QUERY, QUERY.records(first=0, stop=KEPT_STEPS))

    def end_round(self, start: int, stop: int) -> None:
        known = {witness: said[:, MEAN] for witness, said in self.testimony.items()}
        known |= dict(zip(self.port.children, self.kept, strict=True))
        self.testimony, silence = {}, np.full(KEPT_STEPS, np.nan)
        trusted = np.ones(self.readings.shape, bool)
        for row, (sensor, watch) in enumerate(zip(self.port.children, self.watches, strict=True)):
            rulings = self.rulings[row]
            if watch.wants_witnesses(self.ripe):
                said = [known.get(witness, silence) for witness in self.protocol.witnesses[sensor]]
                witnesses = np.array(said).reshape(-1, KEPT_STEPS)
                rulings += watch.judge(self.origin, self.kept[row], witnesses, self.ripe)
            for verdict, first, last in rulings:
                if verdict == Verdict.SUSPECT:
                    trusted[row, max(first - start, 0) : max(last - start, 0)] = False
                    self.port.log_scores(first, np.full(last - first, BLAMED_SCORE), sensor)
            watch.withhold(start, trusted[row], oddest=bool(row == self.peaks.argmax()))
            self.rule(sensor, rulings)
        self.forward(start, as_partials(self.readings), trusted)

    def memory_bytes(self) -> int:
        return super().memory_bytes() + self.kept.nbytes + sum(one.nbytes for one in self.watches)


class _Auditor(_Aggregator):
    """The leader of a cell of leaders, each of which it checks against that leader's children."""

    def consult(self, start: int, stop: int) -> None:
        self.origin = stop - KEPT_STEPS
        for child in self.heard:
            if self.recomputed(child)[1].any():
                self.ask(child, QUERY.records(first=start - self.origin, stop=KEPT_STEPS))

    def receive(self, message: Message) -> None:
        kind, source, records = message
        if kind is ALARM:
            self.audit(int(records["cell"][0]), records["place"])
            return
        super().receive(message)
        if source in self.port.children and kind is self.protocol.partial:
            steps = self.port.rng.choice(records["step"], 1).astype(int)
            if len(self.port.children) == 1:
                steps = np.append(steps, self.alerts(source, records))
            stop = min((steps[0] // ROUND_STEPS + 1) * ROUND_STEPS, self.setup.steps)
            self.audit(source, steps - stop + KEPT_STEPS)

    def audit(self, child: int, places: Ints) -> None:
        self.ask(child, QUERY.records(first=places, stop=places + 1))

    def ask(self, child: int, queries: Array) -> None:
        for witness in self.setup.topology.children[child]:
            self.port.send(witness, QUERY, queries, packed=True)

    def recomputed(self, child: int) -> tuple[Floats, Bools]:
        """A child's partials as its own children's testimony gives them, and which it forged."""
        records, witnesses = self.heard[child], self.setup.topology.children[child]
        places, silence = (
            records["step"].astype(int) - self.origin,
            np.full((KEPT_STEPS, 5), np.nan),
        )
        said = np.array([self.testimony.get(witness, silence)[places] for witness in witnesses])
        included = np.unpackbits(records["included"], axis=1, count=len(witnesses)).T > 0
        honest = combine(said, included)
        complete = ~np.any(included & np.isnan(said[:, :, HEARD]), axis=0)
        slack = 4 * self.setup.rounding + 1e-6 * np.abs(honest[:, :TRUSTED])
        differs = np.any(np.abs(honest[:, :TRUSTED] - records["statistics"]) > slack, axis=1)
        return honest, complete & differs

    def gather(self, start: int, stop: int) -> tuple[Floats, Bools]:
        """The children's partials, mended where forged, and where they were not."""
        partials = np.full((len(self.port.children), stop - start, 5), np.nan)
        trusted = np.ones(partials.shape[:2], bool)
        for row, child in enumerate(self.port.children):
            if (records := self.heard.get(child)) is None:
                continue
            steps = records["step"].astype(int) - start
            partials[row, steps] = _unpack(records)
            honest, forged = self.recomputed(child)
            if forged.any():
                lies = steps[forged]
                partials[row, lies, :TRUSTED] = honest[forged, :TRUSTED]
                trusted[row, lies] = False
                ruling = (Verdict.FORGED, start + int(lies[0]), start + int(lies[-1]) + 1)
                self.rule(int(records["host"][0]), [ruling])
        self.heard, self.testimony = {}, {}
        return partials, trusted

    def end_round(self, start: int, stop: int) -> None:
        # A mended partial is left out, or this leader's own audit would not add up.
        self.forward(start, *self.gather(start, stop))


class _Base(Sink):
    def __init__(self, port: Port, protocol: Kalman) -> None:
        super().__init__(port, protocol.setup)
        self.auditor = _Auditor(port, protocol)
        self.aggregates = np.full((self.setup.steps, 5), np.nan)
        self.rulings = [RULING.records(start=[])]

    def receive(self, message: Message) -> None:
        if message.kind is RULING:
            self.rulings.append(message.records)
        else:
            self.auditor.receive(message)

    def consult(self, start: int, stop: int) -> None:
        self.auditor.consult(start, stop)

    def end_round(self, start: int, stop: int) -> None:
        self.aggregates[start:stop] = self.auditor.gather(start, stop)[0][0]

    def findings(self) -> Findings:
        rulings = np.concatenate(self.rulings)
        for start, stop, sensor, _ in rulings[rulings["verdict"] == Verdict.SUSPECT].tolist():
            self.flags[sensor, start:stop] = True
        names = [verdict.name.lower() for verdict in Verdict]
        verdicts = pl.DataFrame(
            {name: rulings[name].astype(np.int64) for name in ("sensor", "start", "stop")}
        ).with_columns(verdict=pl.Series(names).gather(rulings["verdict"].astype(np.int64)))
        totals = self.aggregates.T
        columns = {
            "mean": totals[MEAN],
            "sum": totals[MEAN] * totals[HEARD],
            "min": totals[MIN],
            "max": totals[MAX],
            "trusted": np.nan_to_num(totals[TRUSTED]).astype(np.int64),
        }
        aggregates = pl.DataFrame(columns, nan_to_null=True)
        return Findings(self.flags, tables={"aggregates": aggregates, "verdicts": verdicts})

"""One variable of a live network: takes readings, and gives verdicts as they fall due."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.diagnosis.conclusions import settle
from motewatch.diagnosis.corroboration import DOUBTFUL, Trace
from motewatch.diagnosis.findings import stretches
from motewatch.diagnosis.layers import FORWARD, MEMORY
from motewatch.diagnosis.live.history import History
from motewatch.diagnosis.live.late import NO_KIND, Rows, by_closest, unchecked
from motewatch.diagnosis.live.learner import Learnt, relearn
from motewatch.diagnosis.live.ledger import Journal, Ledger
from motewatch.diagnosis.live.pace import LOOK_AHEAD, NEAR, Pace
from motewatch.diagnosis.live.trace import HistoryTrace
from motewatch.diagnosis.live.window import cut, judge, open_window
from motewatch.diagnosis.quantity import Quantity, impossible, recognise, unknown_quantity
from motewatch.diagnosis.schema import KINDS, Flag
from motewatch.diagnosis.sentences import Narrator
from motewatch.diagnosis.settings import Stated
from motewatch.diagnosis.verdicts import FEWEST, WARM_UP
from motewatch.readings.series import TICKS_PER_SECOND, Series, positions_of

Traces = Mapping[str, Trace]

# Readings remembered for each sensor: about BUDGET in all, but within these bounds.
SHORTEST, LONGEST, BUDGET = 256, 4096, 500_000
# Decided steps that are compared again, as the setting for the next ones.
CONTEXT = 14
ANSWERED = ("ticks", "value", "expected", "score", "flag", "kind", "incident")
ALL = 2**62


class Channel:
    """The history, model and open incidents of one variable."""

    def __init__(self, variable: str, time: pl.Datetime, stated: Stated, journal: Journal) -> None:
        self.variable, self.time, self.stated, self.unit = variable, time, stated, ""
        self.per_second = TICKS_PER_SECOND[time.time_unit]
        self.sensors: list[str] = []
        self.numbers: dict[str, int] = {}
        self.history, self.pace, self.ledger = History(), Pace(), Ledger(journal)
        self.quantity: Quantity = unknown_quantity(stated)
        self.learnt: Learnt | None = None
        self.learnt_at, self._names = 0, pl.Series(dtype=pl.String)
        self.memory = np.zeros((0, FORWARD, MEMORY), np.float32)

    @property
    def depth(self) -> int:
        """How many readings of each sensor are remembered."""
        return min(max(BUDGET // max(len(self.sensors), 1), SHORTEST), LONGEST)

    @property
    def names(self) -> pl.Series:
        """The sensors' ids."""
        if len(self._names) != len(self.sensors):
            self._names = pl.Series(self.sensors, dtype=pl.String)
        return self._names

    def number(self, name: str) -> int:
        """A sensor's row, which is added if the sensor is new."""
        if name not in self.numbers:
            self.numbers[name] = len(self.sensors)
            self.sensors.append(name)
        return self.numbers[name]

    def restate(self, stated: Stated) -> None:
        """Go by other settings from now on."""
        if stated != self.stated:
            self.stated, self.quantity, self.learnt = stated, unknown_quantity(stated), None

    def take(
        self, sensors: Ints, ticks: Ints, values: Floats, positions: pl.DataFrame | None
    ) -> list[Rows]:
        """Queue readings, in time order and none NaN. Answers those that cannot wait their turn."""
        history, sent = self.history, np.bincount(sensors, minlength=len(self.sensors))
        history.reserve(sent)
        if joined := len(sent) - len(self.memory):
            self.memory = np.pad(self.memory, ((0, joined), (0, 0), (0, 0)))
        newest = np.zeros(len(sent), np.int64)
        newest[sensors] = ticks
        answers = self._rewind(newest, sent > 0)
        closest = history.admit(sensors, ticks, values)
        history.put(history.places(history.decided, history.counts), sigmas=np.nan)
        if (late := closest >= 0).any():
            answers.append(self._late(sensors[late], ticks[late], values[late], closest[late]))
        if self.learnt is None:
            self.pace.step = float(np.median(self._cut(history.counts - 16)[0].intervals))
        self.pace.advance(history.last / self.per_second, sent, history.decided < history.counts)
        self._learn_if_due(positions)
        return answers

    def decide(self, traces: Traces, wall: float = -np.inf) -> Rows:
        """The verdicts that are due by the network's time, or by ``wall`` if that is later."""
        history, pace, learnt = self.history, self.pace, self.learnt
        last = history.last / self.per_second
        due = np.maximum(history.until(self._ticks(pace.horizons(last, wall))), history.decided)
        places = history.places(history.decided, due)
        modelled = len(learnt.waits) if learnt else 0
        self._leave_unchecked(places[(due - history.decided)[:modelled].sum() :])
        if learnt is not None and (due > history.decided)[:modelled].any():
            self._judge(learnt, due, traces)
        history.decided = due
        now = pace.now if wall == np.inf else max(pace.now, wall)
        gone = now - pace.alive > pace.far
        self.ledger.expire(np.where(gone, ALL, history.dropped + due), self._narrator)
        if learnt is not None:
            habits = learnt.model.habits
            waits = np.where(habits.readings >= FEWEST, learnt.waits, np.inf)
            alive = pace.alive[: len(waits)]
            self.ledger.watch_silences(now, alive, last, waits, habits.interval, self._narrator)
        return self._rows(places)

    def trace(self) -> Trace | None:
        """The recent past, for judging another variable's event."""
        if self.learnt is None:
            return None
        seconds = self.pace.now - self.pace.step * np.arange(SHORTEST, 0, -1)
        return HistoryTrace(self.numbers, seconds, self.history, self.learnt.model, self.per_second)

    def _ticks(self, seconds: Floats) -> Ints:
        ticks: Ints = np.clip(seconds * self.per_second, -9.2e18, 9.2e18).astype(np.int64)
        return ticks

    def _since(self, seconds: float) -> Ints:
        """Where each sensor's readings after a time begin."""
        history = self.history
        first = history.until(self._ticks(np.full(len(history.counts), seconds)))
        # A clock that is years ahead would otherwise bring its whole history along.
        ahead = history.last / self.per_second > self.pace.now + self.pace.far
        return np.where(ahead, np.maximum(history.decided - CONTEXT, 0), first)

    def _cut(self, first: Ints) -> tuple[Series, Ints]:
        return cut(
            self.history, self.sensors, np.maximum(first, 0), self.history.counts, self.per_second
        )

    def _narrator(self, over: bool = False) -> Narrator:
        recent = self.history.last - int(2 * LOOK_AHEAD * self.pace.step * self.per_second)
        heard = [2 * ALL] * len(recent) if over else recent.tolist()
        return Narrator(self.variable, self.sensors, self.unit, self.quantity, self.time, heard)

    def _rows(self, places: Ints) -> Rows:
        """The verdicts at these places, once for each row that was sent."""
        places = np.repeat(places, self.history.take("sent", places))
        sensors = places // self.history.columns["ticks"].shape[1]
        return {"sensor": sensors, **{name: self.history.take(name, places) for name in ANSWERED}}

    def _leave_unchecked(self, places: Ints) -> None:
        wrong = impossible(self.history.take("value", places), self.quantity)
        self.history.put(places, miss=np.nan, **unchecked(wrong))

    def _rewind(self, newest: Ints, sent: Bools) -> list[Rows]:
        """Drop readings dated far ahead, once their sensor is back on the right time."""
        history, answers = self.history, []
        now, far = self.pace.now * self.per_second, self.pace.far * self.per_second
        for sensor in np.flatnonzero(sent & (history.counts > 0) & (history.last - far > newest)):
            ticks, count = history.columns["ticks"][sensor], history.counts[sensor]
            keep, decided = (
                np.searchsorted(ticks[:count], newest[sensor] + far),
                history.decided[sensor],
            )
            resumes = keep > 0 and count - keep <= NEAR and newest[sensor] >= ticks[keep - 1]
            rejoins = abs(newest[sensor] - now) < far < ticks[keep] - now
            if resumes or rejoins:
                places = sensor * len(ticks) + np.arange(max(keep, decided), count)
                self._leave_unchecked(places)
                answers.append(self._rows(places))
                history.dropped[sensor] += max(decided - keep, 0)
                history.counts[sensor], history.decided[sensor] = keep, min(decided, keep)
        return answers

    def _late(self, sensors: Ints, ticks: Ints, values: Floats, places: Ints) -> Rows:
        closest = {name: self.history.take(name, places) for name in ANSWERED}
        scale = np.full(len(self.sensors), np.nan)
        if self.learnt is not None and self.quantity.kind == "level":
            habits, _, scales, _ = self.learnt.model
            scale[: len(scales.step)] = np.maximum(scales.step, scales.miss) * habits.spread
        steps = np.abs(closest["ticks"] - ticks) / (self.pace.step * self.per_second)
        verdicts = by_closest(
            values, impossible(values, self.quantity), closest, steps, scale[sensors]
        )
        return {"sensor": sensors, "ticks": ticks, "value": values, **verdicts}

    def _learn_if_due(self, positions: pl.DataFrame | None) -> None:
        """Learn when enough of the history is new, and sooner for sensors that are new."""
        history, pace = self.history, self.pace
        modelled = np.zeros(len(history.counts))
        if self.learnt is not None:
            modelled[: len(self.learnt.waits)] = self.learnt.model.habits.readings
        new = (pace.arrivals - self.learnt_at) / history.counts.sum() if self.learnt else 1
        grown = history.counts >= np.maximum(1.3 * modelled, WARM_UP)
        newcomers = (grown & (modelled < SHORTEST)).any()
        # What most sensors have agreed on for so long is the new normal.
        active = np.count_nonzero(history.decided < history.counts)
        changed = self.ledger.count_astray(WARM_UP) > max(active / 2, 1)
        due = 0.04 if newcomers else min(0.2 * (LONGEST / self.depth) ** 0.5, 0.5)
        if history.counts.max() < WARM_UP or not (changed or new >= due):
            return
        departed = pace.now - pace.alive > 3 * self.depth * pace.step
        first = np.where(departed, history.counts, history.counts - self.depth)
        history.forget(history.decided - WARM_UP if changed else first)
        series, places = self._cut(0 * history.counts)
        unjudged = places if changed else history.places(history.decided, history.counts)
        history.put(unjudged, flag=Flag.UNCHECKED)
        if changed:
            self.memory[:] = 0
            self.ledger.expire(np.full(len(modelled), ALL), self._narrator)
        flagged, misses = history.take("flag", places) >= Flag.SUSPECT, history.take("miss", places)
        self.quantity = recognise(self.variable, series, self.stated)
        sites = positions_of(self.sensors, positions)
        self.learnt = relearn(series, misses, flagged, self.quantity, sites, self.learnt)
        self.learnt_at, pace.step = pace.arrivals, series.usual_interval

    def _judge(self, learnt: Learnt, due: Ints, traces: Traces) -> None:
        history, pace, ready = self.history, self.pace, due > self.history.decided
        oldest = (
            history.columns["ticks"][ready.nonzero()[0], history.decided[ready]] / self.per_second
        )
        recent = oldest[oldest >= pace.now - pace.far - 2 * self.depth * pace.step]
        first = self._since(recent.min(initial=pace.now) - CONTEXT * pace.step)
        own = np.where(ready, np.maximum(history.decided - CONTEXT, 0), ALL)
        window = open_window(
            history,
            self.sensors,
            np.minimum(first, own),
            self.per_second,
            learnt.model,
            self.quantity,
        )
        verdicts, expected, entries = judge(
            window, history, due, self.memory, self.quantity, self.per_second
        )

        series, narrator = window.series, self._narrator()
        pieces, marked, numbers = stretches(
            series, window.comparison, verdicts, lambda at: history.take("ticks", window.places[at])
        )
        shifts = (history.dropped[: len(window.first)] + window.first - series.starts[:-1]).tolist()
        for piece in pieces:
            piece.first += shifts[piece.sensor]
            piece.last += shifts[piece.sensor]
        doubtful = {self.sensors[s]: -np.inf for s in np.flatnonzero(learnt.wrong > DOUBTFUL)}
        told = [
            (each.flag, KINDS.index(each.kind), each.id) if each else (Flag.GOOD, NO_KIND, 0)
            for each in self.ledger.record(pieces, learnt.model.near, narrator, traces, doubtful)
        ]
        flags, kinds, ids = np.array(told, np.int32).reshape(-1, 3)[numbers].T
        flags = settle(verdicts.marks, verdicts.score, marked, flags)
        history.put(
            window.places[entries],
            expected=expected[entries],
            miss=verdicts.misses[entries],
            score=verdicts.score[entries],
            flag=flags[entries],
            kind=NO_KIND,
            incident=0,
        )
        history.put(window.places[marked], kind=kinds, incident=ids)
        self.ledger.note_gaps(self._gaps(series, entries, learnt.waits), series.intervals, narrator)

    def _gaps(self, series: Series, entries: Ints, waits: Floats) -> list[tuple[int, float, float]]:
        """(sensor, from, to) for the long waits before these entries, but for a clock being set."""
        owners, before, after = (
            series.owners(entries),
            series.seconds[entries - 1],
            series.seconds[entries],
        )
        gaps = (after - before > waits[owners]) & (entries > series.starts[owners])
        gaps &= after - before < 100 * self.pace.far
        return list(
            zip(*(column[gaps].tolist() for column in (owners, before, after)), strict=True)
        )

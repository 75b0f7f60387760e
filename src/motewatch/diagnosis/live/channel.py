"""One variable of a live network: takes readings, and gives verdicts as they fall due."""

from collections.abc import Callable, Mapping

import numpy as np
import polars as pl

from motewatch.core.arrays import Array, Bools, Floats, Ints
from motewatch.diagnosis.conclusions import settle
from motewatch.diagnosis.corroboration import DOUBTFUL, Trace
from motewatch.diagnosis.findings import stretches
from motewatch.diagnosis.layers import FORWARD, MEMORY
from motewatch.diagnosis.live.history import History
from motewatch.diagnosis.live.learner import Learnt, relearn
from motewatch.diagnosis.live.ledger import Journal, Ledger
from motewatch.diagnosis.live.pace import LOOK_AHEAD, NEAR, far, keeps_time, network_time
from motewatch.diagnosis.live.window import Window, cut, judge, open_window
from motewatch.diagnosis.quantity import Quantity, impossible, recognise, unknown_quantity
from motewatch.diagnosis.schema import KINDS, Flag
from motewatch.diagnosis.sentences import Narrator
from motewatch.diagnosis.settings import Stated
from motewatch.diagnosis.verdicts import WARM_UP, Mark
from motewatch.readings.series import TICKS_PER_SECOND, positions_of

Rows = dict[str, Array]
Traces = Callable[[], Mapping[str, Trace]]

# Readings remembered for each sensor: about BUDGET in all, but within these bounds.
SHORTEST, LONGEST, BUDGET = 256, 4096, 1_000_000
# Decided steps that are compared again, as the setting for the next ones.
CONTEXT = 24
NO_KIND = len(KINDS)
ANSWERED = ("ticks", "value", "expected", "score", "flag", "kind", "incident")


class Channel:
    """``now`` is the network's time. ``alive`` is when each sensor was last heard, by that time.

    ``arrivals`` counts the readings taken, and ``heard`` what that was at each sensor's latest.
    """

    def __init__(self, variable: str, time: pl.Datetime, stated: Stated, journal: Journal) -> None:
        self.variable, self.time, self.stated, self.unit = variable, time, stated, ""
        self.per_second = TICKS_PER_SECOND[time.time_unit]
        self.sensors: list[str] = []
        self.numbers: dict[str, int] = {}
        self.history, self.ledger = History(), Ledger(journal)
        self.quantity: Quantity = unknown_quantity(stated)
        self.learnt: Learnt | None = None
        self.memory = np.zeros((0, FORWARD, MEMORY), np.float32)
        self.alive, self.heard = np.zeros(0), np.zeros(0, np.int64)
        self.now, self.step = -np.inf, 1.0
        self.arrivals = self.learnt_at = 0

    @property
    def depth(self) -> int:
        """How many readings of each sensor are remembered."""
        return min(max(BUDGET // max(len(self.sensors), 1), SHORTEST), LONGEST)

    def number(self, name: str) -> int:
        """A sensor's row, which is added if the sensor is new."""
        if name not in self.numbers:
            self.numbers[name] = len(self.sensors)
            self.sensors.append(name)
        return self.numbers[name]

    def take(
        self, sensors: Ints, ticks: Ints, values: Floats, positions: pl.DataFrame | None
    ) -> list[Rows]:
        """Queue readings, in time order and none NaN. Answers those that cannot wait their turn."""
        history, more = self.history, np.bincount(sensors, minlength=len(self.sensors))
        history.reserve(more)
        if joined := len(more) - len(self.alive):
            self.alive, self.heard = (
                np.pad(self.alive, (0, joined)),
                np.pad(self.heard, (0, joined)),
            )
            self.memory = np.pad(self.memory, ((0, joined), (0, 0), (0, 0)))
        newest = np.zeros(len(more), np.int64)
        newest[sensors] = ticks
        answers = self._rewind(newest, more > 0)
        closest = history.admit(sensors, ticks, values)
        late = closest >= 0
        if late.any():
            answers.append(
                self._answer_late(sensors[late], ticks[late], values[late], closest[late])
            )
        self.arrivals += len(sensors)
        self.heard[more > 0] = self.arrivals
        self._keep_time(more > 0)
        self._learn_if_due(positions)
        return answers

    def decide(self, traces: Traces, now: float = -np.inf) -> Rows:
        """The verdicts that are due by the network's time, or by ``now`` if that is later."""
        history, last = self.history, self.history.last / self.per_second
        clock = np.where(keeps_time(last, self.now, self.step), max(self.now, now), last)
        idle = (self.arrivals - self.heard > NEAR * len(last)) | (
            now - self.alive > NEAR * self.step
        )
        horizon = np.where(idle, last, np.minimum(clock - (LOOK_AHEAD - 0.01) * self.step, last))
        due = np.where(horizon >= last, history.counts, history.until(self._ticks(horizon)))
        due = np.maximum(due, history.decided)
        places = history.places(history.decided, due)
        self._leave_unchecked(places)
        if self.learnt is not None and (due > history.decided)[: len(self.learnt.waits)].any():
            self._judge(self.learnt, due, traces)
        history.decided = due
        self.ledger.expire(
            np.where(now - self.alive > far(self.step), 2**62, history.dropped + due)
            if now < np.inf
            else history.dropped + due
        )
        if self.learnt is not None:
            known, moment = (
                len(self.learnt.waits),
                self.now if now == np.inf else max(self.now, now),
            )
            intervals = self.learnt.model.habits.interval
            waits = np.where(self.learnt.model.habits.count >= 12, self.learnt.waits, np.inf)
            self.ledger.watch_silences(
                moment, self.alive[:known], last, waits, intervals, self._narrator
            )
        return self._rows(places)

    def trace(self) -> Trace | None:
        """The recent past, for judging another variable's event."""
        if self.learnt is None:
            return None
        window = self._window(self.learnt, self._since(self.now - SHORTEST * self.step))
        entries, context, _ = window.comparison
        return Trace.of(window.series.sensors, entries.clock, context)

    def _ticks(self, seconds: Floats) -> Ints:
        return np.clip(seconds * self.per_second, -9e18, 9e18).astype(np.int64)

    def _since(self, seconds: float) -> Ints:
        """Where each sensor's readings after a time begin; at most the history's depth back."""
        history = self.history
        first = history.until(self._ticks(np.full(len(history.counts), seconds)))
        # A clock that is years ahead would otherwise bring its whole history along.
        ahead = history.last / self.per_second > self.now + far(self.step)
        return np.where(ahead, np.maximum(history.decided - CONTEXT, 0), first)

    def _window(self, learnt: Learnt, first: Ints) -> Window:
        first = np.minimum(
            first, np.where(np.arange(len(first)) == 0, self.history.counts - 1, first)
        )
        return open_window(
            self.history, self.sensors, first, self.per_second, learnt.model, self.quantity
        )

    def _narrator(self) -> Narrator:
        history = self.history
        heard = history.last - self._ticks(np.array(2 * LOOK_AHEAD * self.step))
        return Narrator(
            self.variable, self.sensors, self.unit, self.quantity, self.time, heard.tolist()
        )

    def _rows(self, places: Ints) -> Rows:
        """The verdicts at these places, once for each row that was sent."""
        places = np.repeat(places, self.history.take("sent", places))
        sensors = places // self.history.columns["ticks"].shape[1]
        return {"sensor": sensors, **{name: self.history.take(name, places) for name in ANSWERED}}

    def _leave_unchecked(self, places: Ints) -> None:
        wrong = impossible(self.history.take("value", places), self.quantity)
        self.history.put(places, miss=np.nan, incident=0, **_unchecked(wrong))

    def _rewind(self, newest: Ints, sent: Bools) -> list[Rows]:
        """Drop readings dated far ahead, once their sensor is back on the right time."""
        history, reach, answers = self.history, far(self.step) * self.per_second, []
        ahead = sent & (history.counts > 0) & (history.last - reach > newest)
        for sensor in np.flatnonzero(ahead):
            ticks, count = history.columns["ticks"][sensor], history.counts[sensor]
            keep = np.searchsorted(ticks[:count], newest[sensor] + reach)
            resumes = keep > 0 and count - keep <= NEAR and newest[sensor] >= ticks[keep - 1]
            if (
                resumes
                or abs(newest[sensor] - self.now * self.per_second)
                < reach
                < ticks[keep] - self.now * self.per_second
            ):
                places = sensor * len(ticks) + np.arange(max(keep, history.decided[sensor]), count)
                self._leave_unchecked(places)
                answers.append(self._rows(places))
                history.dropped[sensor] += max(history.decided[sensor] - keep, 0)
                history.counts[sensor], history.decided[sensor] = (
                    keep,
                    min(history.decided[sensor], keep),
                )
        return answers

    def _answer_late(self, sensors: Ints, ticks: Ints, values: Floats, closest: Ints) -> Rows:
        """A repeat gets its first verdict; any other goes by the decided reading closest in time."""
        known = {name: self.history.take(name, closest) for name in ANSWERED}
        rows = {
            **_unchecked(impossible(values, self.quantity)),
            "incident": np.zeros(len(ticks), np.int32),
        }
        like = (known["ticks"] == ticks) & (known["value"] == values)
        if self.learnt is not None and self.quantity.kind == "level":
            model = self.learnt.model
            scale = np.append(
                np.maximum(model.scales.step, model.scales.miss) * model.habits.spread, np.nan
            )
            scale = scale[np.minimum(sensors, len(scale) - 1)]
            steps = np.abs(known["ticks"] - ticks) / (self.step * self.per_second)
            checked = (steps <= LOOK_AHEAD) & (rows["flag"] == Flag.UNCHECKED)
            near = np.abs(values - known["value"]) <= 4 * scale * np.sqrt(np.maximum(steps, 1))
            spike = checked & ~near & ~like & (np.abs(values - known["expected"]) > 10 * scale)
            like |= checked & near
            rows["flag"][spike], rows["kind"][spike] = Flag.SUSPECT, KINDS.index("spike")
            rows["score"][spike], rows["expected"][spike] = 0.8, known["expected"][spike]
        chosen = {name: np.where(like, known[name], column) for name, column in rows.items()}
        return {"sensor": sensors, "ticks": ticks, "value": values, **chosen}

    def _keep_time(self, sent: Bools) -> None:
        history, last = self.history, self.history.last / self.per_second
        if self.learnt is None:
            series, _ = cut(
                history,
                self.sensors,
                np.maximum(history.counts - 16, 0),
                history.counts,
                self.per_second,
            )
            self.step = float(np.median(series.intervals))
        self.now = network_time(last[sent | (history.decided < history.counts)], self.step)
        on_time = np.abs(last - self.now) <= far(self.step)
        self.alive[sent] = np.where(on_time, last, self.now)[sent]

    def _learn_if_due(self, positions: pl.DataFrame | None) -> None:
        history = self.history
        fresh, held = self.arrivals - self.learnt_at, int(history.counts.sum())
        modelled = np.zeros(len(history.counts))
        if self.learnt is not None:
            modelled[: len(self.learnt.waits)] = self.learnt.model.habits.count
        newcomers = ((modelled < WARM_UP) & (history.counts >= WARM_UP)).any()
        lasting = {
            s
            for (s, mark), each in self.ledger.latest.items()
            if mark == Mark.WRONG and each.count >= WARM_UP
        }
        changed = len(lasting) > max(np.count_nonzero(history.decided < history.counts) / 2, 1)
        if not (
            changed
            or fresh >= held / 5
            or (newcomers and (fresh >= held / 25 or self.learnt is None))
        ):
            return
        if history.counts.max() < WARM_UP:
            return
        stale = history.until(
            self._ticks(np.full(len(modelled), self.now - 3 * self.depth * self.step))
        )
        departed = self.now - self.alive > 3 * self.depth * self.step
        first = np.maximum(history.counts - self.depth, np.where(departed, stale, 0))
        history.forget(history.decided - WARM_UP if changed else first)
        series, places = cut(
            history, self.sensors, 0 * history.counts, history.counts, self.per_second
        )
        history.put(
            places if changed else history.places(history.decided, history.counts),
            flag=Flag.UNCHECKED,
        )
        if changed:  # What most sensors have agreed on for this long is the new normal.
            self.memory[:] = 0
            self.ledger.expire(np.full(len(modelled), 2**62))
        flagged = history.take("flag", places) >= Flag.SUSPECT
        self.quantity = recognise(self.variable, series, self.stated)
        sites = positions_of(self.sensors, positions)
        self.learnt = relearn(
            series, history.take("miss", places), flagged, self.quantity, sites, self.learnt
        )
        self.step = float(np.quantile(series.intervals, 0.5, method="lower"))
        self.learnt_at = self.arrivals

    def _judge(self, learnt: Learnt, due: Ints, traces: Traces) -> None:
        history, ready = self.history, due > self.history.decided
        oldest = (
            history.columns["ticks"][np.flatnonzero(ready), history.decided[ready]]
            / self.per_second
        )
        recent = oldest[oldest >= self.now - far(self.step) - 2 * self.depth * self.step]
        first = self._since(recent.min(initial=self.now) - CONTEXT * self.step)
        window = self._window(
            learnt,
            np.where(ready, np.minimum(first, np.maximum(history.decided - CONTEXT, 0)), first),
        )
        series = window.series
        verdicts, expected, entries = judge(
            window, history, due, self.memory, self.quantity, self.per_second
        )

        pieces, marked, numbers = stretches(
            series, window.comparison, verdicts, lambda at: history.take("ticks", window.places[at])
        )
        shifts = (history.dropped[: len(window.first)] + window.first - series.starts[:-1]).tolist()
        for piece in pieces:
            piece.first += shifts[piece.sensor]
            piece.last += shifts[piece.sensor]
        narrator = self._narrator()
        doubtful = {self.sensors[s]: -np.inf for s in np.flatnonzero(learnt.wrong > DOUBTFUL)}
        incidents = self.ledger.record(pieces, learnt.model.near, narrator, traces, doubtful)
        outcomes = np.array(
            [
                (each.flag, KINDS.index(each.kind), each.id) if each else (Flag.GOOD, NO_KIND, 0)
                for each in incidents
            ],
            np.int32,
        ).reshape(-1, 3)[numbers]
        flags = settle(verdicts.marks, verdicts.score, marked, outcomes[:, 0])
        history.put(
            window.places[entries],
            expected=expected[entries],
            miss=verdicts.misses[entries],
            score=verdicts.score[entries],
            flag=flags[entries],
            kind=NO_KIND,
        )
        history.put(window.places[marked], kind=outcomes[:, 1], incident=outcomes[:, 2])

        owners = series.owners(entries)
        waits = series.seconds[entries] - series.seconds[entries - 1]
        gaps = (
            (waits > learnt.waits[owners])
            & (entries > series.starts[owners])
            & (waits < 100 * far(self.step))
        )
        ends = series.seconds[entries[gaps] - 1].tolist(), series.seconds[entries[gaps]].tolist()
        self.ledger.note_gaps(
            list(zip(owners[gaps].tolist(), *ends, strict=True)),
            learnt.model.habits.interval,
            narrator,
        )


def _unchecked(wrong: Bools) -> Rows:
    """Verdicts where all that is known is whether a value is impossible."""
    return {
        "expected": np.full(len(wrong), np.nan),
        "score": np.where(wrong, 1, np.nan).astype(np.float32),
        "flag": np.where(wrong, Flag.FAIL, Flag.UNCHECKED).astype(np.int8),
        "kind": np.where(wrong, KINDS.index("impossible"), NO_KIND).astype(np.uint8),
    }

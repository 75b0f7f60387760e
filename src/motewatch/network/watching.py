"""How a cell's leader watches its sensors: filters raise alerts, and witnesses settle them."""

from collections import deque
from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Bools, Floats
from motewatch.streams.kalman import WARM_UP, KalmanDetector
from motewatch.streams.testimony import REACH, Verdict, departures, extent, sudden_steps, weigh

WAIT_STEPS = 10  # An alert is judged once this many more readings are in.
BLAME_LIMIT = 4.75
TRIAGE_LIMIT = 3.5
SPATIAL_GLR_LIMIT = 6.0  # Keen, since the cell's own readings dismiss false alerts for free.
SHORTEST_SENTENCE = 100
LONGEST_SENTENCE = 2000  # After this many steps, any steady offset is the sensor's new normal.
PARDON_STEPS = 100  # For this long after a blame lapses, a step back is no new lie.
REMEMBERED_ROUNDS = 32

Ruling = tuple[Verdict, int, int]  # With the steps that it covers, start and stop.


@dataclass
class _Blame:
    size: float
    level: float
    gaps: Floats
    until: int
    expiry: int


class Watch:
    """One sensor's two filters and its open case.

    One filter follows the sensor's readings and the other its difference from its cell's mean,
    in which weather cancels. Arrays passed in hold the latest steps, from step ``origin``.
    """

    def __init__(self, resolution: float) -> None:
        self.temporal = KalmanDetector(resolution=resolution)
        self.spatial = KalmanDetector(resolution=resolution, glr_limit=SPATIAL_GLR_LIMIT)
        self.alerts: list[int] = []
        self.blame: _Blame | None = None
        self._company = b""
        self._settled = self._reported = self._seen = 0
        self._noise = self._own_noise = (0.0, 0.0)
        self._levels: deque[float] = deque(maxlen=REMEMBERED_ROUNDS)
        self._pardoned = 0.0
        self._recent = np.full(REACH + 1, np.nan)

    @property
    def nbytes(self) -> int:
        return self.temporal.nbytes + self.spatial.nbytes + 8 * (REMEMBERED_ROUNDS + REACH + 16)

    def observe(self, start: int, readings: Floats, others: Floats) -> Floats:
        """Filter a round's readings, note the alerts, and return the scores."""
        if not self.alerts:  # What is on trial must not count as noise.
            self._note_noise()
        scores = self.temporal.update(readings)
        present = ~np.isnan(others[:, -1])
        if present.tobytes() != self._company:
            self._company = present.tobytes()
            self.spatial.restart()
            self._levels.clear()
            self._recent[:] = np.nan
        sudden = np.zeros(len(readings), bool)
        if present.any():
            apart = readings - others[present].mean(axis=0)
            scores = np.fmax(scores, self.spatial.update(apart))
            series, first = np.append(self._recent, apart), len(self._recent)
            sudden = sudden_steps(series, first, self.spatial.resolution / 2)[first:]
            self._recent = series[-first:].copy()
            known = apart[~np.isnan(apart)]
            if len(known) and not self.blame:
                self._levels.append(float(known.mean()))
        if self._seen < WARM_UP:
            self._seen += int(np.count_nonzero(~np.isnan(readings)))
            self._note_noise()
        alerts = start + np.flatnonzero((scores > 1) | sudden & ~np.isnan(scores))
        self.alerts += alerts[alerts >= self._settled].tolist()
        return scores

    def triage(self, origin: int, own: Floats, cellmates: Floats, ripe: int) -> list[Ruling]:
        """Settle the alerts before step ``ripe`` that the cell's own readings explain."""
        if self.blame or len(cellmates) < 2:
            return []
        rulings: list[Ruling] = []
        while self.alerts and self.alerts[0] < ripe:
            verdict, onset, _, _ = self._weigh(origin, own, cellmates, TRIAGE_LIMIT)
            if verdict not in (Verdict.CLEARED, Verdict.EVENT):
                break
            self._close(verdict, onset, rulings)
        return rulings

    def wants_witnesses(self, ripe: int) -> bool:
        return bool(self.blame or (self.alerts and self.alerts[0] < ripe))

    def judge(self, origin: int, own: Floats, witnesses: Floats, ripe: int) -> list[Ruling]:
        """Settle the alerts before step ``ripe``. Blamed readings are struck from ``own``."""
        rulings: list[Ruling] = []
        while self._serve(origin, own, witnesses, rulings) and self.wants_witnesses(ripe):
            verdict, onset, size, gaps = self._weigh(origin, own, witnesses, BLAME_LIMIT)
            lately = onset < self._settled + PARDON_STEPS
            if verdict == Verdict.SUSPECT and lately and abs(size + self._pardoned) < abs(size) / 2:
                verdict, self._pardoned = Verdict.UNDECIDED, 0.0  # It may only be coming back.
                self._settled = onset + REACH
                self.alerts[1:] = [alert for alert in self.alerts[1:] if alert >= self._settled]
            if verdict == Verdict.SUSPECT:
                self.blame = _Blame(size, size, gaps, onset, onset + 1 + int(self._sentence(size)))
                self.alerts.pop(0)
            else:
                self._close(verdict, onset, rulings)
        return rulings

    def withhold(self, start: int, trusted: Bools, oddest: bool) -> None:
        """Distrust the readings, of the round from ``start``, that await a verdict.

        Of a cell's fresh alerts only the ``oddest`` counts: one liar upsets every filter in the
        cell, and an event must not empty it.
        """
        if self.blame:
            trusted[max(self.blame.until - start, 0) :] = False
        elif oddest and self.alerts:
            trusted[max(self.alerts[0] - start, 0) :] = False

    def _weigh(
        self, origin: int, own: Floats, witnesses: Floats, limit: float
    ) -> tuple[Verdict, int, float, Floats]:
        gaps = np.empty(len(witnesses))
        alert, earliest = self.alerts[0] - origin, max(self._settled - origin, 0)
        code, onset, size = weigh(
            own, witnesses, alert, earliest, self._noise, self._own_noise, limit, gaps
        )
        return Verdict(code), origin + onset, size, gaps

    def _note_noise(self) -> None:
        self._own_noise = self.temporal.variances
        self._noise = self.spatial.variances if self.spatial.variances[1] else self._own_noise

    def _sentence(self, size: float) -> float:
        """How many steps pass before ordinary wandering could explain a departure of this size."""
        levels = sorted(list(self._levels)[:-2])
        quarter = len(levels) // 4
        if quarter:
            spread, usual = levels[-quarter] - levels[quarter - 1], levels[len(levels) // 2]
            # A jump back to the usual level may be the end of a lie that went unseen.
            beyond = np.nanmax(np.sign(size) * (self._recent - usual), initial=0)
            if min(abs(size), beyond) > 3 * spread:
                return LONGEST_SENTENCE
        return min(max((size / 4) ** 2 / self._noise[0], SHORTEST_SENTENCE), LONGEST_SENTENCE)

    def _close(self, verdict: Verdict, onset: int, rulings: list[Ruling]) -> None:
        alert = self.alerts.pop(0)
        if verdict != Verdict.CLEARED and onset >= self._reported:
            rulings.append((verdict, onset, alert + 1))
            self._reported = alert + WAIT_STEPS  # One change often raises several alerts.

    def _serve(self, origin: int, own: Floats, witnesses: Floats, rulings: list[Ruling]) -> bool:
        """Extend the open blame as far as the readings bear it out. True once none is open."""
        if not (blame := self.blame):
            return True
        apart = departures(own, witnesses, blame.gaps)
        first = max(blame.until - origin, 0)
        stop, ended, blame.level = extent(apart, first, blame.size, blame.level, self._noise)
        if blame.level / blame.size < 0.5:  # Fading, so its step back may be yet to come.
            self._pardoned = blame.size
        if origin + stop > blame.expiry:
            stop, ended, self._pardoned = max(blame.expiry - origin, first), True, blame.size
        if stop > first:
            rulings.append((Verdict.SUSPECT, origin + first, origin + stop))
            if origin + stop < blame.expiry:
                own[first:stop] = np.nan
        self._settled = blame.until = origin + stop
        self.alerts = [alert for alert in self.alerts if alert >= blame.until]
        if ended or len(own) - stop > 2 * REACH:
            self.blame = None
        return self.blame is None


def last_known(readings: Floats) -> Floats:
    """Fill each row's gaps with its latest earlier reading."""
    latest = np.where(np.isnan(readings), 0, np.arange(readings.shape[1]))
    return np.take_along_axis(readings, np.maximum.accumulate(latest, axis=1), axis=1)

"""Marked readings gathered into findings: one stretch of one sensor, with its measurements."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.core.robust import row_picks
from motewatch.diagnosis.classifier import CLASSES
from motewatch.diagnosis.model import Comparison
from motewatch.diagnosis.peers import PEERS
from motewatch.diagnosis.verdicts import Mark, Verdicts
from motewatch.readings.series import DAY, Series

# Marked readings this close always share a finding. Long findings reach further.
REACH = 12
MARKED_KINDS: dict[int, str] = {
    Mark.EVENT: "event",
    Mark.CLOCK: "offset",
    Mark.CLONE: "clone",
    Mark.REPLAY: "replay",
    Mark.FROZEN: "stuck",
    Mark.IMPOSSIBLE: "impossible",
}
# Sums over a finding's readings, where time is in days from its start. The classes' chances follow.
COUNT, MISS, SQUARE, TIME, TIME_SQUARE, TIME_MISS, SCORE, CHANCES = range(8)


@dataclass(slots=True, eq=False)
class Finding:
    """``first`` and ``last`` number the sensor's readings; ``start`` and ``end`` are their ticks.

    ``peak`` is the largest miss, ``value`` what was read then, ``scale`` the usual miss and
    ``swing`` how far healthy readings go from their centre.
    A copy is of ``source``, ``lag`` seconds earlier; a wrong clock is ``lag`` seconds ahead.
    ``companion`` is another variable of the sensor that it was compared with, and
    ``own_share`` how much of the miss shows in the sensor's own history too.
    """

    sensor: int
    mark: int
    first: int
    last: int
    start: int
    end: int
    seconds: float
    sums: list[float]
    peak: float
    value: float
    certainty: float
    scale: float
    swing: float
    witnesses: list[int]
    source: int = -1
    lag: float = 0.0
    companion: str = ""
    own_share: float = 1.0
    incident: int = 0

    def mean(self, column: int) -> float:
        """The mean of one of the sums."""
        return self.sums[column] / self.sums[COUNT]

    def chance(self, name: str) -> float:
        """The classifier's mean chance for one class."""
        return self.mean(CHANCES + CLASSES.index(name))

    @property
    def count(self) -> int:
        """How many readings are marked."""
        return int(self.sums[COUNT])

    @property
    def time_variance(self) -> float:
        """In days squared."""
        return self.mean(TIME_SQUARE) - self.mean(TIME) ** 2

    @property
    def rate(self) -> float:
        """The trend of the misses, per day."""
        covariance = self.mean(TIME_MISS) - self.mean(TIME) * self.mean(MISS)
        return covariance / self.time_variance if self.time_variance > 0 else 0.0

    @property
    def kind(self) -> str:
        """The kind of fault that fits best."""
        if self.mark != Mark.WRONG:
            return MARKED_KINDS[self.mark]
        spike, stuck, offset, drift, noise, astray = self.sums[CHANCES + 2 :]
        # Readings that merely have nothing to do with the truth are named by their trend.
        trending = self.rate**2 * self.time_variance > 0.1 * self.mean(SQUARE)
        odds = {
            "spike": spike,
            "stuck": stuck,
            "offset": offset + astray * (not trending),
            "drift": drift + astray * trending,
            "noise": noise,
        }
        return max(odds, key=odds.__getitem__)

    @property
    def reach(self) -> int:
        """How many unmarked readings may follow before the finding is over."""
        return min(max(REACH, self.count // 2), 30 * REACH)

    def continues_in(self, later: "Finding") -> bool:
        """Whether a later finding of the same sensor and mark is more of the same."""
        gap = later.first - self.last
        if gap <= REACH:
            return True
        if gap > 3 * max(self.reach, later.reach):
            return False
        kinds = {self.kind, later.kind}
        if kinds == {"spike"}:
            return gap <= 3 * self.reach
        shifted = kinds <= {"offset", "drift", "event"}
        alike = self.mean(MISS) * later.mean(MISS) > 0 if shifted else len(kinds) == 1
        return alike and gap <= max(self.reach, later.reach)

    def absorb(self, later: "Finding") -> None:
        """Grow to include a later finding."""
        days, added = (later.seconds - self.seconds) / DAY, list(later.sums)
        added[TIME_SQUARE] += 2 * days * added[TIME] + added[COUNT] * days**2
        added[TIME] += added[COUNT] * days
        added[TIME_MISS] += added[MISS] * days
        if later.count > self.count:
            self.witnesses, self.source, self.lag = later.witnesses, later.source, later.lag
        self.sums = [own + more for own, more in zip(self.sums, added, strict=True)]
        self.last, self.end = later.last, later.end
        self.certainty = max(self.certainty, later.certainty)
        if abs(later.peak) > abs(self.peak):
            self.peak, self.value = later.peak, later.value


def stretches(
    series: Series, comparison: Comparison, verdicts: Verdicts, ticks: Callable[[Ints], Ints]
) -> tuple[list[Finding], Ints, Ints]:
    """A finding for each stretch of marks; then the marked entries, and the finding of each.

    ``ticks`` gives the times of entries as they were written.
    """
    marked = np.flatnonzero(verdicts.marks >= Mark.EVENT)
    owners = series.owners(marked)
    numbers, ends, sums = _measure(
        marked,
        owners,
        series.seconds,
        verdicts.marks,
        verdicts.score,
        verdicts.misses,
        verdicts.classes,
    )
    first, last, peak = ends.T
    sensors, context = series.owners(first), comparison.context
    columns = (
        sensors,
        verdicts.marks[first],
        first,
        last,
        ticks(first),
        ticks(last),
        series.seconds[first],
        sums[:, :-1],
        np.nan_to_num(verdicts.misses[peak]),
        series.values[peak],
        sums[:, -1],
        (context.scales.miss * context.habits.spread)[sensors],
        (context.habits.reach * context.habits.spread)[sensors],
    )
    rows = zip(
        *(column.tolist() for column in columns),
        _witnesses(comparison, sensors, first, last),
        strict=True,
    )
    findings = [Finding(*row) for row in rows]
    for copy in verdicts.copies:
        at = np.searchsorted(marked, copy.first + copy.length) - 1
        if at >= 0 and marked[at] >= copy.first:
            finding = findings[numbers[at]]
            finding.source = int(series.owners(np.array(copy.source)))
            finding.lag = copy.lag
    return findings, marked, numbers


def join(findings: list[Finding], latest: dict[tuple[int, int], Finding]) -> list[Finding]:
    """Fold each finding into the ``latest`` of its sensor and mark if it continues that one.

    Returns the finding that each has ended up in, and brings ``latest`` up to date.
    """
    homes = []
    for finding in findings:
        key = finding.sensor, finding.mark
        if key in latest and latest[key].continues_in(finding):
            latest[key].absorb(finding)
        else:
            latest[key] = finding
        homes.append(latest[key])
    return homes


def _witnesses(comparison: Comparison, sensors: Ints, first: Ints, last: Ints) -> list[list[int]]:
    """Up to three of each sensor's best peers that were heard and in line at the time."""
    context, cells = comparison.context, comparison.entries.cells
    peers, real = context.regression.terms[sensors, :PEERS], len(comparison.entries.starts) - 1
    steady = _steady(context.grid, context.expected.departed, cells, peers, first, last)
    steady &= (peers < real) & (peers != sensors[:, None])
    best = np.argsort(~steady, axis=1, kind="stable")[:, :3]
    rows = zip(row_picks(peers, best).tolist(), steady.sum(axis=1).tolist(), strict=True)
    return [row[:count] for row, count in rows]


@kernel
def _steady(
    grid: Floats, departed: Bools, cells: Ints, peers: Ints, first: Ints, last: Ints
) -> Bools:
    """Whether each peer is heard and in line at most of eight moments in each stretch."""
    steady = np.empty(peers.shape, np.bool_)
    for row in range(len(peers)):
        for rank in range(PEERS):
            peer, count = peers[row, rank], 0
            for moment in range(8):
                cell = cells[first[row] + (last[row] - first[row]) * moment // 7]
                count += (grid[peer, cell] == grid[peer, cell]) & ~departed[peer, cell]
            steady[row, rank] = count >= 5
    return steady


@kernel
def _measure(
    marked: Ints,
    owners: Ints,
    seconds: Floats,
    marks: Ints,
    score: Floats,
    misses: Floats,
    classes: Floats,
) -> tuple[Ints, Ints, Floats]:
    """Number the stretches. For each, its first, last and peak entries, its sums and top score."""
    numbers, count = np.empty(len(marked), np.int32), 0
    latest = np.full(16, -1, np.int64)
    for index in range(len(marked)):
        before = latest[marks[marked[index]]]
        if (
            before >= 0
            and owners[before] == owners[index]
            and marked[index] - marked[before] <= REACH
        ):
            numbers[index] = numbers[before]
        else:
            numbers[index], count = count, count + 1
        latest[marks[marked[index]]] = index
    ends, sums = np.full((count, 3), -1, np.int64), np.zeros((count, CHANCES + len(CLASSES) + 1))
    for index in range(len(marked)):
        at, end, total = marked[index], ends[numbers[index]], sums[numbers[index]]
        if end[0] < 0:
            end[0] = end[2] = at
        end[1] = at
        miss = np.float64(misses[at]) if misses[at] == misses[at] else 0.0
        if abs(miss) > abs(misses[end[2]]):
            end[2] = at
        days = (seconds[at] - seconds[end[0]]) / DAY
        total[COUNT] += 1
        total[MISS] += miss
        total[SQUARE] += miss * miss
        total[TIME] += days
        total[TIME_SQUARE] += days * days
        total[TIME_MISS] += days * miss
        total[SCORE] += score[at]
        for column in range(len(CLASSES)):
            total[CHANCES + column] += classes[at, column]
        total[-1] = max(total[-1], score[at])
    return numbers, ends, sums

"""Corrections to findings that need the whole record, and so are made only in a scan."""

from collections import defaultdict

import numpy as np

from motewatch.diagnosis.classifier import CLASSES, MARGIN
from motewatch.diagnosis.findings import CHANCES, COUNT, MISS, REACH, SCORE, TIME, Finding, join
from motewatch.diagnosis.model import Comparison
from motewatch.diagnosis.verdicts import Mark, Verdicts, accuse
from motewatch.readings.series import DAY, Series

# A lone sensor that has made a step of some size this often does so by habit.
HABITUAL = 12


def trace_back(drift: Finding, series: Series, verdicts: Verdicts) -> None:
    """Mark a drift's faint beginning, by following its line back towards zero.

    That goes no further than the classifier's `MARGIN`, which a piece of an archive also sees.
    """
    first_miss = drift.mean(MISS) - drift.rate * drift.mean(TIME)
    lasted = series.seconds[drift.last] - drift.seconds
    lead = min(0.8 * DAY * first_miss / drift.rate, lasted / 2)
    own = slice(max(int(series.starts[drift.sensor]), drift.first - MARGIN), drift.first)
    at = np.arange(own.start + series.seconds[own].searchsorted(drift.seconds - lead), drift.first)
    at = at[np.isin(verdicts.marks[at], (Mark.NONE, Mark.EVENT))]
    accuse(verdicts, at, "drift", 0.75)


def is_steady_drift(finding: Finding) -> bool:
    """Whether a finding's misses grow along a line."""
    long = finding.mark == Mark.WRONG and finding.count >= 2 * REACH
    return long and finding.rate * finding.mean(MISS) > 0 and finding.kind == "drift"


def excuse_schedules(findings: list[Finding], comparison: Comparison) -> None:
    """Withdraw a lone sensor's shifts to where it regularly steps, as a thermostat does."""
    if len(comparison.context.grid) > 1:
        return
    values = comparison.entries.scaled
    levels, steps = np.sort(values), np.sort(np.abs(np.diff(values)))
    for finding in findings:
        if finding.mark == Mark.WRONG and finding.count > REACH and finding.kind == "offset":
            level = np.median(values[finding.first : finding.last + 1])
            step = np.abs(np.diff(values[max(finding.first - 3, 0) : finding.last + 4])).max()
            visits = np.ptp(levels.searchsorted([level - step / 5, level + step / 5]))
            repeats = np.ptp(steps.searchsorted([0.8 * step, 1.25 * step]))
            if repeats >= HABITUAL and visits > max(len(values) / 4, 3 * finding.count):
                finding.certainty = 0


def gather(stretches: list[Finding]) -> list[Finding]:
    """Join a variable's stretches, in order of sensor and time; return where each has ended up."""
    _blame_run_ups(stretches)
    return _fold_fringes(join(stretches, {}))


def _blame_run_ups(findings: list[Finding]) -> None:
    """A real event passes. A huge departure that runs into a failure was the start of that."""
    huge = [each for each in findings if abs(each.peak) > 2 * each.swing]
    failures = defaultdict(list)
    for finding in huge:
        if finding.mark >= Mark.FROZEN:
            failures[finding.sensor].append(finding)
    for finding in huge:
        if finding.mark <= Mark.WRONG and any(
            each.first - 20 * REACH <= finding.last <= each.last
            for each in failures[finding.sensor]
        ):
            finding.mark, finding.certainty = Mark.WRONG, 1.0
            finding.sums[SCORE] = max(finding.sums[SCORE], 0.8 * finding.count)
            finding.sums[CHANCES + CLASSES.index("event")] = 0


def _fold_fringes(homes: list[Finding]) -> list[Finding]:
    """Let a certain fault take over the classifier's short findings at its edges or within it."""
    certain, hosts = defaultdict(list), {}
    for finding in dict.fromkeys(homes):
        if finding.mark > Mark.WRONG:
            certain[finding.sensor].append(finding)
    for fringe in dict.fromkeys(homes):
        for host in certain.get(fringe.sensor, ()) if fringe.mark == Mark.WRONG else ():
            touches = fringe.first - 2 <= host.last and host.first <= fringe.last + 2
            within = host.first < fringe.first and fringe.last < host.last
            if touches and fringe.count <= min(host.count / 4, np.inf if within else 3 * REACH):
                host.first, host.start = (
                    min(host.first, fringe.first),
                    min(host.start, fringe.start),
                )
                host.last, host.end = max(host.last, fringe.last), max(host.end, fringe.end)
                host.sums = [total * (1 + fringe.count / host.count) for total in host.sums]
                host.sums[COUNT] = round(host.sums[COUNT])
                hosts[fringe] = host
                break
    return [hosts.get(home, home) for home in homes]

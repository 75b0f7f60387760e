"""From the findings on every variable to incidents, and each reading's final flag."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import count

import numpy as np
import polars as pl

from motewatch.core.arrays import Floats, Ints
from motewatch.diagnosis import incidents as make
from motewatch.diagnosis.companions import settle_disputes
from motewatch.diagnosis.corroboration import DOUBTFUL, Trace, corroborate
from motewatch.diagnosis.examination import Examination
from motewatch.diagnosis.findings import Finding
from motewatch.diagnosis.groups import event_groups, liar_groups
from motewatch.diagnosis.incidents import Incident
from motewatch.diagnosis.schema import KINDS, Flag
from motewatch.diagnosis.sentences import Narrator
from motewatch.diagnosis.verdicts import Mark

# An event that has grown for this many readings, and still does, may be a slow lie.
PASSING = 200


def explain(
    findings: list[Finding],
    near: Ints,
    narrator: Narrator,
    traces: Mapping[str, Trace],
    doubtful: Mapping[str, float],
    next_group: Callable[[list[Finding]], int],
) -> list[Incident]:
    """Events, lies and plain faults among one variable's findings. The faint ones are dropped."""
    incidents, told = [], set()
    movers = [] if narrator.quantity.erratic else findings
    for group in event_groups(movers, near):
        members = narrator.names(sorted({finding.sensor for finding in group}))
        start, end = min(each.start for each in group), max(each.end for each in group)
        span = start / narrator.per_second, end / narrator.per_second
        grounds, doubted = corroborate(narrator.variable, members, span, traces, doubtful)
        if not doubted and (reason := _unlike_an_event(group, narrator)):
            grounds, doubted = reason, True
        incidents.append(make.event(group, narrator, grounds, doubted))
        told.update(group)
    for lone in movers:
        if lone not in told and make.is_stark(lone):
            grounds = "It came and went as an event does, but no neighbour saw it."
            incidents.append(make.event([lone], narrator, grounds, doubted=True))
    faults = [
        each
        for each in findings
        if make.is_convincing(each, narrator.quantity) and each not in told
    ]
    for group in liar_groups(faults, len(near)):
        number = next_group(group)
        for finding in group:
            incidents.append(make.fault(finding, narrator, group))
            incidents[-1].group = number
        told.update(group)
    return incidents + [make.fault(each, narrator) for each in faults if each not in told]


def _unlike_an_event(group: list[Finding], narrator: Narrator) -> str:
    """Why the course of a joint movement casts doubt on it, if it does."""
    readings = sum(each.count for each in group)
    if 2 * sum(each.count for each in group if each.mark == Mark.WRONG) > readings:
        return "They moved together, but not as events usually come and go."
    growing = [e for e in group if e.end >= narrator.heard[e.sensor] and e.rate * e.peak > 0]
    if 2 * sum(each.count for each in growing if each.count >= PASSING) > readings:
        return "They moved together, but an event passes and this has only grown."
    return ""


def conclude(
    examinations: list[Examination], units: dict[str, str], time: pl.Datetime
) -> list[Incident]:
    """Every incident of a scan, worst first and numbered from 1."""
    traces = {each.variable: each.trace for each in examinations if each.trace}
    if any(finding.companion for each in examinations for finding in each.homes):
        settle_disputes({each.variable: _by_sensor(each) for each in examinations})
    groups, incidents, dropouts = count(1), [], []
    for each in examinations:
        unit = units.get(each.variable, "")
        narrator = Narrator(
            each.variable, each.series.sensors, unit, each.quantity, time, each.heard
        )
        incidents += explain(
            each.findings,
            each.near,
            narrator,
            traces,
            _doubtful(each),
            lambda _: next(groups),
        )
        dropouts += [make.dropout(silence, narrator) for silence in each.silences]
        for pair in each.twins:
            start = max(each.series.seconds[each.series.starts[sensor]] for sensor in pair)
            end = min(each.heard[sensor] for sensor in pair)
            incidents.append(make.shared_feed(pair, narrator.ticks(start), end, narrator))
    incidents += make.merge_dropouts(dropouts)
    incidents.sort(key=lambda incident: -incident.severity)
    for number, incident in enumerate(incidents, 1):
        incident.id = number
        for finding in incident.findings:
            finding.incident = number
    return incidents


def _by_sensor(examination: Examination) -> dict[str, list[Finding]]:
    findings = defaultdict(list)
    for finding in examination.findings:
        findings[examination.series.sensors[finding.sensor]].append(finding)
    return findings


def _doubtful(examination: Examination) -> dict[str, float]:
    """The sensors that were often wrong, with the time at which that began."""
    series, faults = examination.series, defaultdict(list)
    for finding in examination.findings:
        if make.is_convincing(finding, examination.quantity) and finding.chance("event") < 0.12:
            faults[finding.sensor].append(finding)
    return {
        series.sensors[sensor]: max(own, key=lambda each: each.count).seconds
        for sensor, own in faults.items()
        if sum(each.count for each in own) > DOUBTFUL * series.counts[sensor]
    }


def outcomes(incidents: list[Incident]) -> tuple[Ints, Ints]:
    """By incident id: the flag of its readings, and its index in `KINDS`. Id 0 is no incident."""
    flags = np.array([Flag.GOOD, *(each.flag for each in incidents)], np.int8)
    return flags, np.array([len(KINDS), *(KINDS.index(each.kind) for each in incidents)], np.uint8)


def settle(marks: Ints, score: Floats, marked: Ints, flags: Ints) -> Ints:
    """Every entry's flag, given those of the ``marked`` ones. Scores are brought into line."""
    settled: Ints = (marks == Mark.UNCHECKED).view(np.int8) + np.int8(Flag.GOOD)
    settled[marked] = flags
    score[marked] = np.where(flags == Flag.GOOD, score[marked] / 2, np.maximum(score[marked], 0.5))
    return settled

"""Findings that belong together: the witnesses of one event, and sensors that lie alike."""

from collections import defaultdict

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.kernel import borrowing_kernel, kernel
from motewatch.diagnosis.findings import MISS, Finding
from motewatch.diagnosis.verdicts import Mark


def _connected(findings: list[Finding], leaders: Ints) -> list[list[Finding]]:
    groups = defaultdict(list)
    for finding, leader in zip(findings, leaders.tolist(), strict=True):
        groups[leader].append(finding)
    return list(groups.values())


def _spans(findings: list[Finding]) -> Ints:
    """[findings, 2] of start and end."""
    return np.array([(each.start, each.end) for each in findings], np.int64)


@borrowing_kernel
def _leader(leaders: Ints, index: int) -> int:
    while leaders[index] != index:
        leaders[index] = leaders[leaders[index]]
        index = leaders[index]
    return index


def event_groups(findings: list[Finding], near: Ints) -> list[list[Finding]]:
    """Neighbours that move the same way at the same time, and that look like an event together.

    A finding that looked like a fault by itself joins if an event was a close second.
    """
    moved = sorted(
        (
            f
            for f in findings
            if f.mark == Mark.EVENT or (f.mark == Mark.WRONG and f.chance("event") > 0.12)
        ),
        key=lambda finding: finding.start,
    )
    if len(moved) < 2:
        return []
    sensors = np.array([each.sensor for each in moved])
    rose = np.array([each.sums[MISS] > 0 for each in moved], np.int64)
    # Each sensor that moved, with itself, its neighbours and those whose neighbour it is.
    own = np.flatnonzero(np.bincount(sensors))
    ends = np.repeat(own, near.shape[1]), near[own].ravel()
    whose, around = np.concatenate([own, *ends]), np.concatenate([own, *ends[::-1]])
    starts = np.append(0, np.cumsum(np.bincount(whose, minlength=len(near))))
    leaders = _overlapping(_spans(moved), sensors, rose, starts, around[np.argsort(whose)])
    return [group for group in _connected(moved, leaders) if _is_event(group, len(near))]


@kernel
def _overlapping(spans: Ints, sensors: Ints, rose: Ints, starts: Ints, around: Ints) -> Ints:
    """Each finding's leader. Sensor ``s`` is beside ``around[starts[s] : starts[s + 1]]``."""
    leaders = np.arange(len(spans))
    # By sensor and by whether it rose: the number of its finding that ends last so far.
    latest = np.full(2 * len(starts), -1, np.int64)
    for index in range(len(spans)):
        start, end, sensor = spans[index, 0], spans[index, 1], sensors[index]
        for at in range(starts[sensor], starts[sensor + 1]):
            other = latest[2 * around[at] + rose[index]]
            if other >= 0 and spans[other, 1] >= start:
                overlap = min(end, spans[other, 1]) - start
                if overlap >= 0.3 * min(end - start, spans[other, 1] - spans[other, 0]):
                    leaders[_leader(leaders, index)] = _leader(leaders, other)
        own = 2 * sensor + rose[index]
        if latest[own] < 0 or spans[latest[own], 1] < end:
            latest[own] = index
    for index in range(len(spans)):
        leaders[index] = _leader(leaders, index)
    return leaders


def _is_event(group: list[Finding], sensors: int) -> bool:
    witnesses = {finding.sensor for finding in group if finding.count >= 3}
    readings = sum(finding.count for finding in group)
    chance = sum(finding.chance("event") * finding.count for finding in group) / readings
    return len(witnesses) >= (3 if sensors >= 12 else 2) and chance >= 0.27


def liar_groups(findings: list[Finding], sensors: int) -> list[list[Finding]]:
    """Sensors that shift by about the same amount, from and until about the same time."""
    shifted = sorted(filter(_could_lie, findings), key=lambda finding: finding.start)
    if len(shifted) < 2:
        return []
    leaders = _in_step(_spans(shifted), np.array([each.mean(MISS) for each in shifted]))
    return [group for group in _connected(shifted, leaders) if _is_plot(group, sensors)]


@kernel
def _in_step(spans: Ints, misses: Floats) -> Ints:
    """Each finding's leader."""
    leaders = np.arange(len(spans))
    for one in range(len(spans)):
        slack = 0.15 * (spans[one, 1] - spans[one, 0])
        for other in range(one + 1, min(one + 40, len(spans))):
            if spans[other, 0] - spans[one, 0] > slack:
                break
            ratio = misses[one] / misses[other]
            if abs(spans[other, 1] - spans[one, 1]) <= slack and 0.6 < ratio < 1.67:
                leaders[_leader(leaders, one)] = _leader(leaders, other)
    for one in range(len(spans)):
        leaders[one] = _leader(leaders, one)
    return leaders


def _could_lie(finding: Finding) -> bool:
    """A lasting shift. Readings that run far away fool no one: that is batteries dying together."""
    if finding.mark != Mark.WRONG or finding.count < 10 or finding.chance("healthy") > 0.2:
        return False
    kind = finding.kind
    return kind == "offset" or (kind == "drift" and abs(finding.peak) < 3 * finding.swing)


def _is_plot(group: list[Finding], sensors: int) -> bool:
    """More, or more exactly in step, than separate faults would be by chance."""
    if len(group) == 2 and sensors <= 40 and all(each.kind == "offset" for each in group):
        one, other = group
        step = (one.end - one.start) / (one.last - one.first)
        return abs(one.start - other.start) + abs(one.end - other.end) <= 2.5 * step
    return len(group) >= max(3, min(sensors / 40, 8))

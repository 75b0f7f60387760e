"""Findings that belong together: the witnesses of one event, and sensors that lie alike."""

from collections import defaultdict
from collections.abc import Iterable

from motewatch.core.arrays import Ints
from motewatch.diagnosis.findings import MISS, Finding
from motewatch.diagnosis.verdicts import Mark


def _connected(findings: list[Finding], links: Iterable[tuple[int, int]]) -> list[list[Finding]]:
    leaders = list(range(len(findings)))

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = index = leaders[leaders[index]]
        return index

    for one, other in links:
        leaders[leader(one)] = leader(other)
    groups = defaultdict(list)
    for index, finding in enumerate(findings):
        groups[leader(index)].append(finding)
    return list(groups.values())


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
    around = {each.sensor: set(near[each.sensor].tolist()) | {each.sensor} for each in moved}
    for sensor, neighbours in list(around.items()):
        for neighbour in neighbours & around.keys():
            around[neighbour].add(sensor)
    # By sensor and by whether it rose: the number of its finding that ends last so far.
    latest: dict[tuple[int, bool], int] = {}
    links = []
    for index, finding in enumerate(moved):
        rose, length = finding.sums[MISS] > 0, finding.end - finding.start
        for sensor in around[finding.sensor]:
            earlier = latest.get((sensor, rose))
            if earlier is not None and (other := moved[earlier]).end >= finding.start:
                overlap = min(finding.end, other.end) - finding.start
                if overlap >= 0.3 * min(length, other.end - other.start):
                    links.append((index, earlier))
        if moved[latest.setdefault((finding.sensor, rose), index)].end < finding.end:
            latest[finding.sensor, rose] = index
    return [group for group in _connected(moved, links) if _is_event(group, len(near))]


def _is_event(group: list[Finding], sensors: int) -> bool:
    witnesses = {finding.sensor for finding in group if finding.count >= 3}
    readings = sum(finding.count for finding in group)
    chance = sum(finding.chance("event") * finding.count for finding in group) / readings
    return len(witnesses) >= (3 if sensors >= 12 else 2) and chance >= 0.27


def liar_groups(findings: list[Finding], sensors: int) -> list[list[Finding]]:
    """Sensors that shift by about the same amount, from and until about the same time."""
    shifted = sorted(filter(_could_lie, findings), key=lambda finding: finding.start)
    links = []
    for index, one in enumerate(shifted):
        slack = 0.15 * (one.end - one.start)
        for later, other in enumerate(shifted[index + 1 : index + 40], index + 1):
            if other.start - one.start > slack:
                break
            ratio = one.mean(MISS) / (other.mean(MISS) or 1e-300)
            if abs(other.end - one.end) <= slack and 0.6 < ratio < 1.67:
                links.append((index, later))
    return [group for group in _connected(shifted, links) if _is_plot(group, sensors)]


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

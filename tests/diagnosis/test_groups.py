from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from motewatch.diagnosis import groups
from motewatch.diagnosis.classifier import CLASSES
from motewatch.diagnosis.findings import CHANCES, COUNT, MISS, Finding
from motewatch.diagnosis.verdicts import Mark

pytestmark = pytest.mark.twin
SENSORS = 11
# For each sensor: the start, length and mean miss of its one finding.
SHIFTS = st.lists(
    st.tuples(st.integers(0, 40), st.integers(60, 100), st.sampled_from([-2, 1, 1.5, 2, 3])),
    max_size=SENSORS,
)


def findings_of(shifts, mark, kind):
    findings = []
    for sensor, (start, length, miss) in enumerate(shifts):
        sums = [0.0] * (CHANCES + len(CLASSES))
        sums[COUNT], sums[MISS], sums[CHANCES + CLASSES.index(kind)] = length, miss * length, length
        span = start, start + length
        findings.append(Finding(sensor, mark, *span, *span, start, sums, miss, 0, 1, 1, 1, []))
    return findings


def linked(findings, together, fewest):
    graph = nx.Graph(
        pair for pair in combinations(sorted(findings, key=lambda f: f.start), 2) if together(*pair)
    )
    return {frozenset(part) for part in nx.connected_components(graph) if len(part) >= fewest}


@given(SHIFTS, st.integers(0, 1000))
def test_an_event_is_neighbours_that_overlap_and_move_the_same_way(shifts, seed):
    near = np.random.default_rng(seed).integers(SENSORS, size=(SENSORS, 2))
    findings = findings_of([(4 * a, b, c) for a, b, c in shifts], Mark.EVENT, "event")

    def together(one, other):
        beside = one.sensor in near[other.sensor] or other.sensor in near[one.sensor]
        overlap = min(one.end, other.end) - other.start
        return beside and one.peak * other.peak > 0 and overlap >= 0.3 * min(one.count, other.count)

    assert set(map(frozenset, groups.event_groups(findings, near))) == linked(findings, together, 2)


@given(SHIFTS)
def test_liars_shift_by_as_much_from_and_until_the_same_time(shifts):
    findings = findings_of(shifts, Mark.WRONG, "offset")

    def together(one, other):
        apart = max(other.start - one.start, abs(other.end - one.end))
        return apart <= 0.15 * one.count and 0.6 < one.peak / other.peak < 1.67

    assert set(map(frozenset, groups.liar_groups(findings, 100))) == linked(findings, together, 3)

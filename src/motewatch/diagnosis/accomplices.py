"""Once a lie is known, with its time and course, look for the same lie in every other sensor."""

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.core.robust import row_means, row_medians, thinned, typical
from motewatch.diagnosis.findings import Finding
from motewatch.diagnosis.model import Comparison
from motewatch.diagnosis.verdicts import Mark, Verdicts, accuse

SAMPLED = 96
# Readings on each side of an edge, for measuring the jump across it.
EDGE = 2


def recruit(group: list[Finding], comparison: Comparison, verdicts: Verdicts) -> None:
    """Mark the sensors that follow the group's course, or that jump when and as far as it does."""
    entries, context = comparison.entries, comparison.context
    sensors, steps = len(entries.starts) - 1, len(entries.clock)
    first = int(np.median([entries.cells[each.first] for each in group]))
    stop = int(np.median([entries.cells[each.last] for each in group])) + 1
    spread, members = context.habits.spread[:sensors, None], [each.sensor for each in group]

    def misses(start: int, end: int) -> Floats:
        start, end = max(start, 0), min(end, steps)
        cells = start + thinned(max(end - start, 0), SAMPLED)
        gaps: Floats = context.grid[:sensors, cells] - context.expected.wide[:sensors, cells]
        return gaps * spread

    # The classifier may have been slow to start or quick to stop; the group's median is not.
    low, high = max(first - (stop - first) // 2, 0), min(stop + (stop - first) // 2, steps)
    some = members[:15]
    gaps = context.grid[some, low:high] - context.expected.wide[some, low:high]
    median = row_medians((gaps * spread[some]).T)
    level = typical(median[first - low : stop - low])
    lapses = low + np.flatnonzero(~(median * level > level**2 / 2))
    first = int(lapses[lapses < first].max(initial=low - 1)) + 1
    stop = int(lapses[lapses >= stop].min(initial=high))

    def jump(cell: int) -> Floats:
        return row_means(misses(cell, cell + EDGE)) - row_means(misses(cell - EDGE, cell))

    length, during = stop - first, misses(first, stop)
    before = row_means(np.hstack([misses(first - length, first), misses(stop, stop + length)]))
    course = np.nan_to_num(row_medians(during[members].T))
    during = during - before[:, None]
    share = row_means(during * course) / max(float(np.mean(course**2)), 1e-300)
    left = np.sqrt(row_means((during - share[:, None] * course) ** 2))
    size = np.sqrt(np.mean(course**2))
    usual = context.scales.wide_miss[:sensors] * spread[:, 0]
    follows = (share > 0.65) & (share < 1.5) & (left < 0.6 * size) & (size > 2 * usual)
    edges = [jump(cell) for cell in (first, stop) if EDGE <= cell <= steps - EDGE]
    noise = context.scales.wide_jump[:sensors] * spread[:, 0]
    jumps = np.full(sensors, bool(edges))
    for edge in edges:
        theirs = np.median(edge[members])
        jumps &= (np.abs(edge - theirs) < 0.3 * abs(theirs)) & (abs(theirs) > 6 * noise)
    kind = max(group, key=lambda each: each.count).kind
    sampled = first + thinned(length, SAMPLED)
    for sensor in np.flatnonzero(follows | jumps).tolist():
        own = slice(entries.starts[sensor], entries.starts[sensor + 1])
        at = np.arange(*(own.start + np.searchsorted(entries.cells[own], (first, stop))))
        at = at[(verdicts.marks[at] != Mark.UNCHECKED) & (verdicts.marks[at] <= Mark.WRONG)]
        missed = at[verdicts.marks[at] != Mark.WRONG]
        if 2 * len(missed) > len(at):  # Its peers were misled, so the group's course is the miss.
            verdicts.misses[at] = np.interp(entries.cells[at], sampled, course)
        accuse(verdicts, at, kind, 0.92)

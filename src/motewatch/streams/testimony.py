"""The system monitoring module: did a sensor's neighbours see what it saw?

After Sun, Shan, Wu and Xiao (IEEE Systems Journal 2013), who leave the rule open. Ours finds
the step at which the suspect best parts from its witnesses, and compares levels on either side.
Noise is given as a filter's (Q, R), which also sets how many readings a level is averaged over.
"""

from enum import IntEnum

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.core.kernel import kernel

REACH = 20  # How far before an alert its cause may lie, and how long a level is averaged.
MOVED = 2.5
AGREEMENT = 3.0
RELEASE_EVIDENCE = 8.0


class Verdict(IntEnum):
    """What the monitoring module makes of an alert."""

    CLEARED = 0
    EVENT = 1
    UNDECIDED = 2
    SUSPECT = 3
    FORGED = 4


@kernel
def _median(values: Floats) -> float:
    """The median of the numbers that are not NaN."""
    count = 0
    for value in values:
        count += not np.isnan(value)
    total = 0.0
    for value in values:
        below = not_above = 0
        for other in values:
            below += other < value
            not_above += other <= value
        for rank in ((count - 1) // 2, count // 2):
            if below <= rank < not_above:
                total += value / (2 * (not_above - below))
    return total if count else np.nan


@kernel
def _level(
    series: Floats, first: int, direction: int, length: int, noise: tuple[float, float]
) -> tuple[float, float]:
    """The level at ``first`` and its variance, by a Kalman filter run towards that step."""
    level, variance = np.nan, np.inf
    for distance in range(length - 1, -1, -1):
        step = first + direction * distance
        variance += noise[0]
        if 0 <= step < len(series) and not np.isnan(series[step]):
            if np.isnan(level):
                level, variance = series[step], noise[1]
            else:
                gain = variance / (variance + noise[1])
                level += gain * (series[step] - level)
                variance *= 1 - gain
    return level, variance


@kernel
def _jump(
    series: Floats, onset: int, length: int, noise: tuple[float, float]
) -> tuple[float, float, float]:
    """The level before ``onset``, the jump there, and the deviation of such a jump by chance."""
    before, doubt_before = _level(series, onset - 1, -1, REACH, noise)
    after, doubt_after = _level(series, onset, 1, length, noise)
    return before, after - before, np.sqrt(doubt_before + doubt_after + noise[0])


@kernel
def departures(suspect: Floats, witnesses: Floats, gaps: Floats) -> Floats:
    """How far the suspect is, at each step, from the median of witnesses plus their usual gaps."""
    apart, each = np.empty(len(suspect)), np.empty(len(witnesses))
    for step in range(len(suspect)):
        for witness in range(len(witnesses)):
            each[witness] = suspect[step] - witnesses[witness, step] - gaps[witness]
        apart[step] = _median(each)
    return apart


@kernel
def weigh(
    suspect: Floats,
    witnesses: Floats,
    alert: int,
    earliest: int,
    spatial: tuple[float, float],
    temporal: tuple[float, float],
    limit: float,
    gaps: Floats,
) -> tuple[int, int, float]:
    """Judge an alert: return the `Verdict`, the step of onset and the size of the jump.

    ``spatial`` is the noise of a sensor's difference from its neighbours, and ``temporal`` that
    of its readings. A witness backs the suspect if it kept pace with it, or clearly jumped the
    same way by a third as much. Most backing it makes an event. A suspect more than ``limit``
    deviations from the witnesses is blamed, unless two back it, or one does beyond doubt, or
    it was the witnesses that moved. Those cases look like the edge of an event and are undecided,
    as is any with fewer than two witnesses. ``gaps`` is filled with its earlier distance from each.
    """
    count, steps = witnesses.shape
    pairs = np.empty((count, steps))
    for witness in range(count):
        for step in range(steps):
            pairs[witness, step] = suspect[step] - witnesses[witness, step]
        gaps[witness] = _level(pairs[witness], alert - 1, -1, 2 * REACH, (0.0, 1.0))[0]
    apart = departures(suspect, witnesses, gaps)
    onset, length, strongest = alert, 1, 0.0
    for start in range(max(alert - REACH, earliest), alert + 1):
        for span in (1, 4, REACH):
            _, jump, deviation = _jump(apart, start, span, spatial)
            if (
                abs(jump) > strongest * deviation
                and start + span > alert
                and not np.isnan(suspect[start])
            ):
                onset, length, strongest = start, span, abs(jump) / deviation
    if strongest < limit:  # Nothing sets it apart, so ask about the alert itself.
        onset, length = alert, 4

    jumps, scatter = np.empty(count), np.empty(count)
    for witness in range(count):
        gaps[witness], jumps[witness], _ = _jump(pairs[witness], onset, length, spatial)
    size = _median(jumps)
    for witness in range(count):
        scatter[witness] = abs(jumps[witness] - size)
    # Witnesses who disagree among themselves are in no position to accuse.
    alone = strongest >= limit and abs(size) > AGREEMENT * _median(scatter)
    _, own, deviation = _jump(suspect, onset, length, temporal)
    way = np.sign(size if alone else own)
    heard = backing = firm = leaving = 0
    for witness in range(count):
        if not np.isnan(jumps[witness]):
            heard += 1
            moved = way * _jump(witnesses[witness], onset, length, temporal)[1]
            kept_pace = alone and way * jumps[witness] < abs(size) / 2
            jumped = moved > max(MOVED * deviation, abs(own) / 3)
            backing += kept_pace or jumped
            firm += kept_pace and (jumped or way * jumps[witness] < abs(size) / 4)
            leaving += -moved > max(MOVED * deviation, abs(size) / 2)
    if heard < 2:
        return (2 if alone or abs(own) > limit * deviation else 0), onset, own
    if 2 * backing > heard:
        return 1, onset, own
    if alone:
        doubt = firm > 0 or backing >= min(2, heard - 1) or 2 * leaving >= heard
        return (2 if doubt else 3), onset, size
    return 0, onset, own


@kernel
def extent(apart: Floats, start: int, size: float, variance: float) -> tuple[int, bool]:
    """Where a departure of about ``size`` most likely stops, and whether it surely has."""
    evidence, best, stop = 0.0, 0.0, start
    for step in range(start, len(apart)):
        if not np.isnan(apart[step]):
            share = min(max(apart[step] / size, -0.5), 1.5)
            evidence += (share - 0.5) * size * size / variance
            if evidence > best:
                best, stop = evidence, step + 1
            elif evidence < best - RELEASE_EVIDENCE:
                return stop, True
    return stop, False

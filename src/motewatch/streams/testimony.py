"""The system monitoring module: did a sensor's neighbours see what it saw?

After Sun, Shan, Wu and Xiao (2013). The rule is ours: it finds
the step at which the suspect best parts from its witnesses, and compares levels on either side.
Noise is given as a filter's (Q, R), which also sets how many readings a level is averaged over.
"""

from enum import IntEnum

import numpy as np

from motewatch.core.arrays import Bools, Floats
from motewatch.core.kernel import kernel

REACH = 20  # How far before an alert its cause may lie, and how long a level is averaged.
MOVED = 2.5
AGREEMENT = 3.0
RELEASE_EVIDENCE = 8.0
MOST_EVIDENCE = 6.0  # Per step, so that one stray reading ends no blame.
FADED = 0.1
RESTLESS = 1.5  # Local variance within this factor of the filter's is taken for chance.
SUDDEN = 4.0  # A sudden change is this many times the changes around it.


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
def _unrest(series: Floats, onset: int, reach: int) -> float:
    """The mean squared change within ``reach`` of ``onset``, but for that step and a step back."""
    jump, total, back, count = series[onset] - series[onset - 1], 0.0, 0.0, 0
    for step in range(max(onset - reach, 1), min(onset + reach + 1, len(series))):
        change = series[step] - series[step - 1]
        if step != onset and not np.isnan(change):
            total, count = total + change**2, count + 1
            if step > onset and -change * jump > jump**2 / 2:
                back = max(back, change**2)
    return max(total - back, 0.0) / (count - (back > 0)) if count > max(reach // 2, 1) else np.nan


@kernel
def _local_scale(apart: Floats, onset: int, noise: tuple[float, float]) -> float:
    """How many times the filter's deviation the changes around ``onset`` show."""
    usual = noise[0] + 2 * noise[1]
    ratio = _unrest(apart, onset, REACH) / usual
    close = _unrest(apart, onset, REACH // 4) / (2 * usual)
    if close > ratio:
        ratio = close
    if ratio < 1 / RESTLESS:
        return float(np.sqrt(max(ratio * RESTLESS, 0.02)))
    return float(np.sqrt(ratio)) if ratio > RESTLESS else 1.0


@kernel
def _stirred(series: Floats, onset: int, least: float, noise: tuple[float, float]) -> bool:
    """Whether ``series`` clearly jumped, by ``least`` or more, within a few steps of ``onset``."""
    for start in range(max(onset - REACH // 3, 1), min(onset + REACH // 3 + 1, len(series))):
        _, jump, deviation = _jump(series, start, 4, noise)
        if abs(jump) > max(SUDDEN * deviation, least):
            return True
    return False


@kernel
def sudden_steps(series: Floats, first: int, least: float) -> Bools:
    """Mark the changes from ``first`` on that dwarf both ``least`` and the changes just before."""
    sudden = np.zeros(len(series), np.bool_)
    for step in range(max(first, 1), len(series)):
        usual = _unrest(series[: step + 1], step, REACH)
        change = (series[step] - series[step - 1]) / SUDDEN
        sudden[step] = change**2 > usual and abs(change) > least
    return sudden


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
    deviations from the witnesses, by the noise around the onset, is blamed, unless two back it,
    or one does beyond doubt, or the witnesses jumped too. Those cases look like the edge of an
    event and are undecided, as is any with fewer than two witnesses. ``gaps`` is filled with its
    earlier distance from each.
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
    strongest /= _local_scale(apart, onset, spatial)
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
    heard = backing = firm = leaving = startled = 0
    for witness in range(count):
        if not np.isnan(jumps[witness]):
            heard += 1
            moved = way * _jump(witnesses[witness], onset, length, temporal)[1]
            kept_pace = alone and way * jumps[witness] < abs(size) / 2
            jumped = moved > max(MOVED * deviation, abs(own) / 3)
            change = witnesses[witness, onset] - witnesses[witness, onset - 1]
            sudden = (change / SUDDEN) ** 2 > _unrest(witnesses[witness], onset, REACH)
            startled += (sudden and abs(change) > abs(size) / 5) or (
                alone and _stirred(witnesses[witness], onset, 0.75 * abs(size), temporal)
            )
            jumped |= sudden and way * change > abs(own) / 3
            backing += kept_pace or jumped
            firm += kept_pace and (jumped or way * jumps[witness] < abs(size) / 4)
            leaving += -moved > max(MOVED * deviation, abs(size) / 2)
    if heard < 2:
        return (2 if alone or abs(own) > limit * deviation else 0), onset, own
    if 2 * backing > heard:
        return 1, onset, own
    if alone:
        doubt = firm > 0 or backing >= min(2, heard - 1) or 2 * leaving >= heard or startled > 1
        return (2 if doubt else 3), onset, size
    return 0, onset, own


@kernel
def extent(
    apart: Floats, start: int, size: float, level: float, noise: tuple[float, float]
) -> tuple[int, bool, float]:
    """Where a departure most likely steps back by ``size``, whether it surely has, and its level.

    The departure stood at ``level`` before ``start``. That is followed, because the sensor goes on
    wandering while it lies. A departure that has wandered to nothing has ended too.
    """
    variance = noise[0] + noise[1]
    gain = min(np.sqrt(noise[0] / variance), 0.5)
    evidence, best, stop = 0.0, 0.0, start
    for step in range(start, len(apart)):
        if not np.isnan(apart[step]):
            change = min(max((apart[step] - level) / size, -1.5), 0.5)
            evidence += (change + 0.5) * min(size * size / variance, MOST_EVIDENCE)
            if evidence > best:
                best, stop, level = evidence, step + 1, level + gain * change * size
            if evidence < best - RELEASE_EVIDENCE or level / size < FADED:
                return stop, True, level
    return stop, False, level

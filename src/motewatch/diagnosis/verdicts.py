"""Each reading's verdict: the classifier's chances, overruled by what is known for certain."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.core.kernel import borrowing_kernel
from motewatch.core.threads import over_spans
from motewatch.diagnosis.classifier import CLASSES, Chances
from motewatch.diagnosis.copies import Copy
from motewatch.diagnosis.habits import NEVER_MOVED, Habits
from motewatch.diagnosis.levels import Levels
from motewatch.diagnosis.model import Comparison
from motewatch.diagnosis.quantity import Quantity

# Readings that a sensor needs before its habits are known, with other sensors and without.
FEWEST, FEWEST_ALONE = 12, 30
# The same for a monitor, which must foresee what it has not met.
WARM_UP = 64
EVENT, SPIKED, STUCK, NOISE = map(CLASSES.index, ("event", "spike", "stuck", "noise"))
# One reading that leaves and rejoins the others by this many usual jumps is a spike for certain.
SPIKE = 15.0
BESIDE = 5
TELLING = 5.0
# The score of two sensors that read the same, when nothing says which of them is the copy.
EITHER = 0.6


class Mark(IntEnum):
    """Why a reading stands out. From `WRONG` on, it is not to be believed."""

    NONE = 0
    UNCHECKED = 1
    EVENT = 2
    WRONG = 3
    CLOCK = 4
    CLONE = 5
    REPLAY = 6
    FROZEN = 7
    IMPOSSIBLE = 8


class Verdicts(NamedTuple):
    """For each entry. ``score`` is the chance that it is wrong, ``classes`` that of each class.

    ``misses`` are against the peers, in the readings' units. ``copies`` explain the replays
    and clones.
    """

    marks: Ints
    score: Floats
    classes: Floats
    misses: Floats
    copies: list[Copy]


def weigh(levels: Levels, comparison: Comparison, chances: Chances, quantity: Quantity) -> Verdicts:
    """Decide on each entry."""
    entries, habits = comparison.entries, comparison.context.habits
    marks, score = np.empty(len(entries.values), np.int8), np.empty(len(entries.values), np.float32)
    misses = np.empty(len(marks), np.float32)
    verdicts = Verdicts(marks, score, chances.classes, misses, [])
    fewest = FEWEST_ALONE if len(habits.readings) < 2 else FEWEST
    fewest = WARM_UP if comparison.context.live else fewest
    known = ((habits.readings >= fewest) & (habits.long_run < NEVER_MOVED))[
        : len(entries.starts) - 1
    ]
    resting = np.maximum(habits.floor_share, np.median(habits.floor_share))
    showery = resting > (0.3 if quantity.rain else 0.7)
    showers = np.where(showery, habits.spread.max() / habits.spread, 0)
    scales = comparison.context.scales
    # The lighter the tails of a network's misses, the less a large one can be a site's own swing.
    telling = TELLING * scales.miss * np.exp(1.5 * np.maximum(scales.network_miss_tail, 0))
    telling = np.where((scales.miss < 0.3) & (habits.readings >= 3 * WARM_UP), telling, np.inf)
    over_spans(
        lambda first, stop: _decide(
            entries.starts,
            entries.scaled,
            chances,
            habits,
            (known, showers, telling),
            quantity.sensitivity * (quantity.kind != "state"),
            first,
            stop,
            (marks, score, misses),
        ),
        len(known),
        len(marks) / len(known),
    )
    bar = SPIKE * np.maximum(scales.jump, scales.step / 3) * np.exp(np.maximum(scales.jump_tail, 0))
    bar = np.where(showery | (quantity.kind == "state"), np.inf, bar * habits.spread)
    _isolate_spikes(
        entries.starts,
        entries.scaled,
        habits.spread,
        bar / np.sqrt(quantity.sensitivity),
        verdicts[:4],
    )
    if levels.glitches is not None:
        accuse(verdicts, np.flatnonzero(levels.glitches), "spike", 1.0)
    if quantity.kind != "state":  # A switch may rightly stay as it is for any length of time.
        overrule(verdicts, comparison.frozen, Mark.FROZEN)
    beyond = np.flatnonzero(entries.values > quantity.implausible)
    overrule(verdicts, beyond[chances.classes[beyond, EVENT] < 0.5], Mark.IMPOSSIBLE)
    overrule(verdicts, np.flatnonzero(levels.impossible), Mark.IMPOSSIBLE)
    return verdicts


def overrule(verdicts: Verdicts, entries: Ints | slice, mark: Mark, score: float = 1.0) -> None:
    """Mark entries as wrong, unless a weightier reason has them already."""
    verdicts.marks[entries] = np.maximum(verdicts.marks[entries], mark)
    verdicts.score[entries] = score


def accuse(verdicts: Verdicts, entries: Ints, kind: str, score: float) -> None:
    """Mark entries as the classifier would a fault of this kind, with at least this score."""
    verdicts.marks[entries] = Mark.WRONG
    verdicts.score[entries] = np.fmax(verdicts.score[entries], score)
    verdicts.classes[entries] = np.eye(len(CLASSES))[CLASSES.index(kind)]


def blame_copies(
    verdicts: Verdicts, comparison: Comparison, replays: list[Copy], clones: list[Copy]
) -> None:
    """Mark replays, and the side of each clone that is further from the network's view."""
    entries, wide = comparison.entries, comparison.context.expected.wide

    def strangeness(first: int, length: int) -> float:
        sensor = np.searchsorted(entries.starts, first, side="right") - 1
        span = slice(first, first + length)
        misses = np.abs(entries.scaled[span] - wide[sensor, entries.cells[span]])
        usual = comparison.context.scales.wide_miss[sensor]
        return float(np.nan_to_num(misses).mean() / usual + verdicts.score[span].mean())

    def blame(copy: Copy, mark: Mark, score: float = 1.0) -> None:
        overrule(verdicts, slice(copy.first, copy.first + copy.length), mark, score)
        verdicts.copies.append(copy)

    for replay in replays:
        blame(replay, Mark.REPLAY)
    for clone in clones:
        sides = [clone, clone._replace(first=clone.source, source=clone.first)]
        one, other = (strangeness(side.first, side.length) for side in sides)
        if abs(one - other) > 0.25 * min(one, other):
            blame(sides[other > one], Mark.CLONE)
        else:
            for side in sides:
                blame(side, Mark.CLONE, EITHER)


@borrowing_kernel
def _decide(
    starts: Ints,
    scaled: Floats,
    chances: Chances,
    habits: Habits,
    sorts: tuple[Bools, Floats, Floats],
    sensitivity: float,
    first: int,
    stop: int,
    out: tuple[Ints, Floats, Floats],
) -> None:
    (known, showers, telling), (marks, score, misses) = sorts, out
    for sensor in range(first, stop):
        outlandish = 4 + 2.5 * habits.reach[sensor]
        cloudburst = 10 * outlandish * showers[sensor]
        quantum = 1.3 * habits.resolution[sensor] / habits.spread[sensor]
        for at in range(starts[sensor], starts[sensor + 1]):
            row, miss = chances.classes[at], scaled[at] - chances.expected[at]
            if abs(miss) > telling[sensor]:
                row[0] *= 0.15
                total = row[0] + row[1] + row[2] + row[3] + row[4] + row[5] + row[6] + row[7]
                for column in range(len(CLASSES)):
                    row[column] /= max(total, 1e-9)
            wrong = row[2] + row[3] + row[4] + row[5] + row[6] + row[7]
            if min(abs(miss), abs(scaled[at])) > outlandish and row[EVENT] < 0.5:
                wrong = max(wrong, 0.9)  # Beyond anything that the classifier was shown.
            rounding = abs(miss) < quantum
            if rounding and row[NOISE] < 0.5:
                wrong = min(wrong, row[STUCK])
            if cloudburst and -2 < scaled[at] < cloudburst:
                wrong = row[STUCK]  # Rain that falls on one gauge only is still rain.
            wrong = wrong * sensitivity / (wrong * sensitivity + max(1 - wrong, 1e-7))
            mark = Mark.WRONG if wrong > 0.5 else Mark.EVENT if row[EVENT] > 0.15 else Mark.NONE
            if miss != miss or (rounding and mark == Mark.EVENT) or sensitivity == 0:
                mark, wrong = Mark.NONE, 0.0
            if not known[sensor]:
                mark, wrong = Mark.UNCHECKED, np.nan
            marks[at], score[at], misses[at] = mark, wrong, miss * habits.spread[sensor]


@borrowing_kernel
def _isolate_spikes(
    starts: Ints,
    scaled: Floats,
    spread: Floats,
    bar: Floats,
    out: tuple[Ints, Floats, Floats, Floats],
) -> None:
    """Mark plain spikes, and clear the quiet readings beside them of being noise."""
    marks, score, classes, misses = out
    for sensor in range(len(starts) - 1):
        for at in range(starts[sensor] + 1, starts[sensor + 1] - 1):
            rise, fall = misses[at] - misses[at - 1], misses[at] - misses[at + 1]
            height = min(abs(rise), abs(fall))
            if not (height > bar[sensor] and rise * fall > 0) or marks[at] == Mark.UNCHECKED:
                continue
            own = min(abs(scaled[at] - scaled[at - 1]), abs(scaled[at] - scaled[at + 1]))
            first, stop = max(at - BESIDE, starts[sensor]), min(at + BESIDE + 1, starts[sensor + 1])
            alone = own * spread[sensor] > height / 2
            for near in range(first, stop):
                alone &= near == at or not abs(misses[near] - misses[at - 1]) > height / 5
            for near in range(first, stop) if alone else range(0):
                if near == at:
                    marks[at], score[at] = Mark.WRONG, max(score[at], 0.95)
                    for column in range(len(CLASSES)):
                        classes[at, column] = column == SPIKED
                elif classes[near, NOISE] + classes[near, SPIKED] > score[near] / 2:
                    marks[near], score[near] = Mark.NONE, min(score[near], 0.2)

"""What each reading should have been."""

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.core.threads import over_spans
from motewatch.diagnosis.classifier import Chances
from motewatch.diagnosis.findings import MISS, SQUARE, TIME, Finding
from motewatch.diagnosis.levels import Levels, from_levels
from motewatch.diagnosis.model import Comparison
from motewatch.diagnosis.quantity import Quantity
from motewatch.diagnosis.verdicts import Mark, Verdicts
from motewatch.readings.series import DAY, Series


def best_estimates(
    levels: Levels, comparison: Comparison, chances: Chances, verdicts: Verdicts, quantity: Quantity
) -> Floats:
    """What each entry should have read, going by its peers and the believed readings around it.

    The entry's own value is never used. NaN where it could not be checked.
    """
    entries, habits = comparison.entries, comparison.context.habits
    memory = np.minimum(comparison.context.scales.memory[: len(entries.starts) - 1], 0.98)
    expected = np.empty(len(entries.values))
    low = np.fmax(habits.floor, quantity.low if quantity.kind == "level" else -np.inf)
    high = np.fmin(habits.ceiling, quantity.high if quantity.kind == "level" else np.inf)
    if quantity.kind == "angle":
        low[:], high[:] = -np.inf, np.inf
    ranges = np.column_stack([habits.centre, habits.spread, low, high])
    over_spans(
        lambda a, b: _bridge(
            entries.starts[a : b + 1],
            entries.scaled,
            chances.expected,
            verdicts.marks,
            memory[a:b],
            ranges[a:b],
            expected,
        ),
        len(memory),
        len(expected) / len(memory),
    )
    return from_levels(levels, expected, quantity)


def undo_shifts(
    series: Series, homes: list[Finding], marked: Ints, numbers: Ints, expected: Floats
) -> None:
    """Where a sensor is only shifted, its own reading less the shift beats its peers' guess."""
    lines = np.full((len(homes), 3), np.nan)
    for number, home in enumerate(homes):
        if home.mark == Mark.WRONG and home.count >= 12 and home.kind in ("offset", "drift"):
            rate = home.rate if home.kind == "drift" else 0.0
            left = home.mean(SQUARE) - home.mean(MISS) ** 2 - rate**2 * home.time_variance
            plain = home.chance("offset") > 0.8 and left <= 0.2 * home.mean(SQUARE)
            if plain or left <= (1.5 * home.scale) ** 2:
                lines[number] = home.mean(MISS) - rate * home.mean(TIME), rate / DAY, home.seconds
    mended = ~np.isnan(lines[numbers, 0])
    entries, (shift, rate, origin) = marked[mended], lines[numbers[mended]].T
    expected[entries] = series.values[entries] - shift - rate * (series.seconds[entries] - origin)


@kernel
def _bridge(
    starts: Ints,
    scaled: Floats,
    local: Floats,
    marks: Ints,
    memory: Floats,
    ranges: Floats,
    expected: Floats,
) -> None:
    """Add to ``local`` what the nearest believed misses on both sides imply, as an AR(1) would."""
    for sensor in range(len(memory)):
        first, stop, keep = starts[sensor], starts[sensor + 1], memory[sensor]
        centre, spread, low, high = (
            ranges[sensor, 0],
            ranges[sensor, 1],
            ranges[sensor, 2],
            ranges[sensor, 3],
        )
        reaches = np.empty(stop - first, np.float32)
        miss = reach = 0.0
        for at in range(stop - 1, first - 1, -1):
            expected[at], reaches[at - first] = miss, reach
            if marks[at] == Mark.NONE and scaled[at] == scaled[at]:
                miss, reach = scaled[at] - local[at], keep
            else:
                reach = reach * keep if reach > 1e-6 else 0.0
        miss = reach = 0.0
        for at in range(first, stop):
            ahead = reaches[at - first]
            both = reach * (1 - ahead**2) * miss + ahead * (1 - reach**2) * expected[at]
            value = centre + spread * (local[at] + both / (1 - (reach * ahead) ** 2))
            expected[at] = np.nan if marks[at] == Mark.UNCHECKED else min(max(value, low), high)
            if marks[at] == Mark.NONE and scaled[at] == scaled[at]:
                miss, reach = scaled[at] - local[at], keep
            else:
                reach = reach * keep if reach > 1e-6 else 0.0

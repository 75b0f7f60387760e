"""Verdicts on readings that cannot wait their turn: too late, or ahead of any model."""

import numpy as np

from motewatch.core.arrays import Array, Bools, Floats
from motewatch.diagnosis.live.pace import LOOK_AHEAD
from motewatch.diagnosis.schema import KINDS, Flag

Rows = dict[str, Array]
NO_KIND = len(KINDS)


def unchecked(impossible: Bools) -> Rows:
    """Verdicts where all that is known is whether a value is impossible."""
    return {
        "expected": np.full(len(impossible), np.nan),
        "score": np.where(impossible, 1, np.nan).astype(np.float32),
        "flag": np.where(impossible, Flag.FAIL, Flag.UNCHECKED).astype(np.int8),
        "kind": np.where(impossible, KINDS.index("impossible"), NO_KIND).astype(np.uint8),
        "incident": np.zeros(len(impossible), np.int32),
    }


def by_closest(
    values: Floats, impossible: Bools, closest: Rows, steps: Floats, scale: Floats
) -> Rows:
    """Judge late values by the decided reading ``closest`` in time, which is ``steps`` away.

    A repeat gets its first verdict. ``scale`` is the usual change in a step, NaN if unknown.
    """
    rows = unchecked(impossible)
    comparable = (steps <= LOOK_AHEAD) & ~impossible
    repeat = (steps == 0) & (closest["value"] == values)
    near = np.abs(values - closest["value"]) <= 4 * scale * np.sqrt(np.maximum(steps, 1))
    alike = repeat | (comparable & near)
    spike = comparable & ~alike & (np.abs(values - closest["expected"]) > 10 * scale)
    rows["flag"][spike], rows["kind"][spike] = Flag.SUSPECT, KINDS.index("spike")
    rows["score"][spike], rows["expected"][spike] = 0.8, closest["expected"][spike]
    return {name: np.where(alike, closest[name], column) for name, column in rows.items()}

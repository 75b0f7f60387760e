"""Hyper-grid kNN: count neighbours by the cells of a grid, whose counts add across nodes.

A *grid* is an array [2, dims]: each dimension's mean, then its standard deviation.
"""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.streams.base import Indices, StreamModel, record

SHIFT = 8.0
"""The grid reaches this many deviations to each side of the mean."""

EPOCHS = 5
RELEARN_SHARE = 0.2
OUTSIDE = -1

Total = TypeVar("Total", float, Floats)


@kernel
def fit_grid(rows: Floats, grid: Floats) -> None:
    """Set ``grid`` to the moments of ``rows``, leaving out values beyond five deviations."""
    for j in range(rows.shape[1]):
        low, high = -np.inf, np.inf
        for _ in range(8):
            origin = np.nan  # A value that is kept, so that wild ones cost no precision.
            count = total = squares = below = above = 0.0
            for row in range(len(rows)):
                if low <= rows[row, j] <= high:
                    origin = origin if count else rows[row, j]
                    gap = rows[row, j] - origin
                    count, total, squares = count + 1, total + gap, squares + gap * gap
                    below, above = min(below, gap), max(above, gap)
            mean = origin + total / count
            deviation = np.sqrt(max(squares / count - (total / count) ** 2, 0.0))
            grid[0, j], grid[1, j] = mean, max(deviation, 1e-9 * abs(mean), 1e-90)
            low, high = mean - 5 * grid[1, j], mean + 5 * grid[1, j]
            if low <= origin + below and origin + above <= high:
                break


@kernel
def cell_side(count: int, dims: int) -> float:
    """The side of a cell, in deviations, for a profile of ``count`` readings."""
    return float(3.5 * count ** (-1 / (dims + 2)))


@kernel
def _bits(side: float) -> int:
    """Bits per dimension, with room for an empty cell past each end."""
    return int(np.ceil(np.log2(2 * SHIFT / side + 3)))


@kernel
def encode(rows: Floats, grid: Floats, side: float) -> Ints:
    """Each row's cell as one number, first dimension lowest; `OUTSIDE` if off the grid or NaN."""
    codes, bits = np.zeros(len(rows), np.int64), _bits(side)
    for row in range(len(rows)):
        for j in range(rows.shape[1]):
            standard = (rows[row, j] - grid[0, j]) / grid[1, j]
            if not abs(standard) < SHIFT:
                codes[row] = OUTSIDE
                break
            codes[row] += (int((standard + SHIFT) / side) + 1) << (bits * j)
    return codes


@kernel
def totals(rows: Floats, grid: Floats, side: float, codes: Ints, counts: Ints) -> Floats:
    """Count the profile's readings in the 2^dims cells nearest each row; NaN for a gap.

    The profile is ``codes``, sorted, with their ``counts``. Off the grid the total is zero.
    """
    dims, bits, found = rows.shape[1], _bits(side), np.zeros(len(rows))
    for row in range(len(rows)):
        lowest, inside = 0, True
        for j in range(dims):
            standard = (rows[row, j] - grid[0, j]) / grid[1, j]
            if abs(standard) < SHIFT:
                lowest += int((standard + SHIFT) / side + 0.5) << (bits * j)
            else:
                inside = False
                found[row] += np.nan if np.isnan(standard) else 0.0
        if not inside or len(codes) == 0:
            continue
        # Two cells that differ only in the first dimension are found by one search.
        for corner in range(1 << (dims - 1)):
            code = lowest
            for j in range(1, dims):
                code += (corner >> (j - 1) & 1) << (bits * j)
            place, span = 0, len(codes)
            while span > 1:
                half = span // 2
                place += half * (codes[place + half] <= code)
                span -= half
            for i in range(place, min(place + 3, len(codes))):
                found[row] += counts[i] * (0 <= codes[i] - code <= 1)
    return found


@kernel
def least_total(found: Floats) -> int:
    """The first percentile, at least 1, of a profile's own `totals` with each reading left out."""
    low, high = 1, max(len(found), 1)
    rank = len(found) // 100
    # Doubling, then halving: the answer is small, so this takes a few counting passes.
    while low < high:
        guess = min(2 * low, (low + high + 1) // 2)
        below = 0
        for total in found:
            below += total - 1 < guess
        low, high = (guess, high) if below <= rank else (low, guess - 1)
    return low


@kernel
def oddness(total: Total, least: int) -> Total:
    """A score that passes 1 exactly when ``total`` is below ``least``."""
    return (least + 0.5) / (total + 1)


@kernel
def _refit(sample: Floats, grid: Floats, codes: Ints, counts: Ints, state: Array) -> None:
    now = state[0]
    fit_grid(sample, grid)
    now["side"] = cell_side(len(sample), sample.shape[1])
    cells, coded = 0, encode(sample, grid, now["side"])
    top = coded.max()
    if top < 8 * len(coded):  # Few possible cells: tally rather than sort.
        tally = np.zeros(top + 2, np.int64)
        for code in coded:
            tally[code + 1] += 1
        for code in range(top + 1):
            if tally[code + 1]:
                codes[cells], counts[cells] = code, tally[code + 1]
                cells += 1
    else:
        coded.sort()
        for code in coded:
            if code == OUTSIDE:
                continue
            if cells == 0 or codes[cells - 1] != code:
                codes[cells], counts[cells] = code, 0
                cells += 1
            counts[cells - 1] += 1
    now["cells"] = cells
    now["least"] = least_total(totals(sample, grid, now["side"], codes[:cells], counts[:cells]))


@kernel
def _run(
    rows: Floats,
    scores: Floats,
    learn: bool,
    stride: int,
    sample: Floats,
    grid: Floats,
    codes: Ints,
    counts: Ints,
    state: Array,
) -> None:
    now, epoch, row = state[0], len(sample) // EPOCHS, 0
    while row < len(rows):
        # The profile cannot change before the next multiple of an epoch's readings.
        stop = min(len(rows), row + epoch - now["checked"]) if learn else len(rows)
        cells = now["cells"]
        found = totals(rows[row:stop], grid, now["side"], codes[:cells], counts[:cells])
        for total in found:
            scores[row] = oddness(total, now["least"]) if cells else np.nan
            if learn and not np.isnan(total):
                now["checked"] += 1
                now["flagged"] += scores[row] > 1
                now["wait"] -= 1
                if now["wait"] <= 0 or now["kept"] < len(sample):
                    for j in range(rows.shape[1]):
                        sample[now["kept"] % len(sample), j] = rows[row, j]
                    now["kept"] += 1
                    now["fresh"] += 1
                    # An uneven stride, so that no cycle in the readings is always missed.
                    now["wait"] = 1 + (now["kept"] * 40503 >> 7) % (2 * stride - 1)
            row += 1
        if now["checked"] == epoch:
            if now["flagged"] > RELEARN_SHARE * epoch and now["fresh"] < epoch:
                now["kept"] = now["fresh"] = 0
            elif now["fresh"] >= epoch:
                _refit(sample[: now["kept"]], grid, codes, counts, state)
                now["fresh"] = 0
            now["checked"] = now["flagged"] = 0


@dataclass(eq=False, kw_only=True)
class HyperGrid(StreamModel):
    """Flag a reading whose nearest cells of a grid hold too few of the profile's readings.

    The profile is ``sample`` recent readings, about one in ``stride`` of the stream, and a fifth
    of it is replaced at a time. The grid, the cell size and the least count all come from it,
    so the readings may be in any units. When over 20% of the latest readings are flagged, the
    profile is learned anew. A reading with a NaN in it is skipped.

    From Xie, Hu, Han and Chen (2013).

    Examples
    --------
    >>> model = HyperGrid()
    >>> _ = model.update(np.random.default_rng(0).normal(20, 1, 2000))
    >>> (model.score([20.5, 26.0]) > model.threshold).tolist()
    [False, True]
    """

    dims: int = 1
    sample: int = 1000
    stride: int = 5

    @property
    def width(self) -> int:
        return self.dims

    def _check(self) -> None:
        self._require("dims", 1, 8)
        self._require("sample", 10 * EPOCHS, 1_000_000)
        self._require("stride", 1, 1e6)

    def _allocate(self) -> dict[str, Array]:
        return {
            "sample": np.zeros((self.sample, self.dims)),
            "grid": np.ones((2, self.dims)),
            "codes": np.zeros(self.sample, np.int64),
            "counts": np.zeros(self.sample, np.int64),
            "counters": record(
                kept=0, fresh=0, wait=0, checked=0, flagged=0, cells=0, least=1, side=1.0
            ),
        }

    def _indices(self) -> Indices:
        counters = self._state["counters"]
        return [
            (counters["cells"], 0, self.sample),
            (counters["checked"], 0, self.sample // EPOCHS - 1),
            (counters["fresh"], 0, np.inf),
            (counters["kept"] - counters["fresh"], 0, np.inf),
        ]

    def _run(self, rows: Floats, scores: Floats, learn: bool) -> None:
        _run(rows, scores, learn, self.stride, *self._state.values())

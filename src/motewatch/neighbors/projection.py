"""The coordinates in which rows are filtered, and how wrong a filter value can be.

If ``s`` is a true distance (scaled, and squared where the filter squares) and ``t`` its filter
value, then ``|t - s| <= relative * s + absolute``, where ``absolute`` depends on the query alone.
docs/neighbors.md derives the bound.
"""

from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.blas import serial_blas
from motewatch.core.kernel import kernel
from motewatch.core.threads import thread_map
from motewatch.neighbors.metrics import MANHATTAN
from motewatch.neighbors.tuning import TUNING

UNDERFLOW = 1e-300  # More than float64 can lose when squares underflow.
CELLS_PER_TASK = 2**18


@dataclass(frozen=True, slots=True)
class Projection:
    """Subtract ``centre``, put the widest axes first, multiply by ``scale`` and round.

    ``rotation`` gives principal axes; without it, ``columns`` orders the table's own.
    """

    metric: int
    dtype: type
    centre: Floats
    scale: float
    columns: Ints
    rotation: Floats | None = None

    def apply(self, rows: Floats) -> tuple[Floats, Floats]:
        """Return coordinates, and each row's squared length (its plain length for Manhattan)."""
        points: Floats = np.empty(rows.shape, self.dtype)
        norms = np.empty(len(rows))
        step = max(256, CELLS_PER_TASK // rows.shape[1])
        squared = self.metric != MANHATTAN

        def place(start: int) -> None:
            part = slice(start, start + step)
            given, centre = rows[part], self.centre
            if self.rotation is not None:
                given, centre = (given - centre) @ self.rotation, np.zeros_like(centre)
            _place(given, centre, self.columns, self.scale, squared, points[part], norms[part])

        if self.rotation is None or len(rows) == 1:
            thread_map(place, range(0, len(rows), step))
        else:
            with serial_blas():
                thread_map(place, range(0, len(rows), step))
        return points, norms

    def margins(self, norms: Floats, coding_error: float = 0.0) -> tuple[float, Floats]:
        """Return ``growth`` and each query's ``slack``.

        No true neighbour has a filter value above ``growth * t + slack``, if ``t`` is the k-th
        smallest. ``coding_error`` allows for inner products of rows moved by that share of
        their length.
        """
        terms = len(self.columns) + 8
        if self.dtype is np.float64:
            return widen(2.0**-19 + terms * 2.0**-50, np.full(len(norms), UNDERFLOW))
        floor = terms * 2.0**-120 + UNDERFLOW * self.scale**2
        if self.metric >= MANHATTAN:
            lengths = norms if self.metric == MANHATTAN else np.sqrt(norms)
            return widen(2.0**-19 + terms * 2.0**-22, lengths * 2.0**-22 + floor)
        relative, share = 2.0**-12 + 2.0**-19 + terms * 2.0**-22, 1.1 * 2.0**-34
        return widen(relative + 2.1 * coding_error, norms * (share + 6.1 * coding_error) + floor)


def widen(relative: float, absolute: Floats) -> tuple[float, Floats]:
    """Allow for error twice: in the k-th value, and in the one compared with it."""
    growth = (1 + relative) / (1 - relative)
    return growth, absolute * (1 + growth)


def plain_projection(rows: Floats, metric: int) -> Projection:
    """Float64 coordinates that are the table's own, so nothing is lost to rounding."""
    columns = np.argsort(-_sample(rows, 128).var(axis=0))
    return Projection(metric, np.float64, np.zeros(rows.shape[1]), 1.0, columns)


def compact_projection(rows: Floats, largest: float, metric: int) -> Projection:
    """Float32 coordinates about the middle of the table, on principal axes if that pays."""
    count, width = rows.shape
    if width > 2**18:  # Float32 sums this long prove nothing.
        return plain_projection(rows, metric)
    few = _sample(rows, 33)
    centre = np.sort(few, axis=0)[len(few) // 2].copy()
    # A power of two rounds nothing, and this one leaves float32 room for squares on both sides.
    scale = 2.0 ** min(40 - int(np.frexp(largest)[1]), 400)
    if metric < MANHATTAN and 3 < width <= 2048 and count >= max(4096, 32 * width):
        rotation = _principal_axes((_sample(rows, max(1024, 2 * width)) - centre) * scale)
        if rotation is not None:
            return Projection(metric, np.float32, centre, scale, np.arange(width), rotation)
    columns = np.argsort(-np.abs(_sample(rows, 128) - centre).sum(axis=0))
    return Projection(metric, np.float32, centre, scale, columns)


def _sample(rows: Floats, count: int) -> Floats:
    return rows[:: max(1, len(rows) // count)]


def _principal_axes(offsets: Floats) -> Floats | None:
    """Orthonormal axes as columns, widest first; None if the columns are hardly correlated."""
    lengths = np.linalg.norm(offsets, axis=1)
    usual = offsets[lengths <= np.quantile(lengths, 0.95)]  # Far rows must not pick the axes.
    usual -= usual.mean(axis=0)
    with serial_blas():
        scatter = usual.T @ usual
        along = np.square(scatter.diagonal()).sum()
        by_chance = (scatter.trace() ** 2 - along) / len(usual)
        if np.square(scatter).sum() - along - by_chance <= TUNING.rotate_above * along:
            return None
        return np.ascontiguousarray(np.linalg.eigh(scatter)[1][:, ::-1])


@kernel
def _place(
    rows: Floats,
    centre: Floats,
    columns: Ints,
    scale: float,
    squared: bool,
    points: Floats,
    norms: Floats,
) -> None:
    for row in range(len(rows)):
        total = 0.0
        for axis in range(len(columns)):
            column = np.uint64(columns[axis])
            value = (rows[row, column] - centre[column]) * scale
            points[row, axis] = value
            total += value * value if squared else abs(value)
        norms[row] = total

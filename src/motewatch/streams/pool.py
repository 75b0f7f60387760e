"""A kernel mixture that can be queried, and built from other nodes' weighted kernels."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from motewatch.core.arrays import Array, Floats
from motewatch.core.errors import InputError
from motewatch.streams import mixture
from motewatch.streams.base import record

FOREVER = 1 << 60
_MOST_CELLS = 1 << 20


def as_kernels(points: Floats, times: ArrayLike, weights: ArrayLike = 1.0) -> Floats:
    """Readings [n, dims] as rows for `Pool.add`, each standing for ``weights`` readings."""
    kernels = np.full((len(points), 2 + 2 * points.shape[1]), mixture.POINT)
    kernels[:, mixture.WEIGHT], kernels[:, mixture.TIME] = weights, times
    kernels[:, mixture.POSITION :: 2] = points
    return kernels


@dataclass(eq=False)
class Pool:
    """A bounded number of kernels that stand for any number of readings.

    Its methods take finite float64 arrays of the right shape, as protocols have them.
    """

    table: Floats
    counters: Array
    radii: Floats
    window: int

    @classmethod
    def empty(cls, dims: int, centers: int, radius: float, window: int = FOREVER) -> "Pool":
        """A pool that forgets kernels ``window`` steps after their time, if ever."""
        counters = record(seen=0, size=0, oldest=np.inf, reach=0.0, due=0, random=1)
        return cls(
            np.zeros((2 + 2 * dims, centers)), counters, np.full(dims, float(radius)), window
        )

    def __len__(self) -> int:
        return int(self.counters["size"][0])

    @property
    def nbytes(self) -> int:
        return self.table.nbytes + self.counters.nbytes + self.radii.nbytes

    @property
    def kernels(self) -> Floats:
        """A copy, one kernel a row: weight, time, then each position and 1/bandwidth."""
        return self.table[:, : len(self)].T.copy()

    def add(self, kernels: Floats) -> None:
        """Take in rows shaped as `kernels`. Total weight, mean and variance are conserved."""
        mixture.merge_all(self.table, self.counters, kernels, self.radii, self.window)

    def advance(self, step: int) -> None:
        """Forget what lies before the window that ends just before ``step``."""
        mixture.expire(self.table, self.counters, step - self.window - 0.5)

    def count(self, points: Floats) -> Floats:
        """Estimate the readings within the radius of each of ``points``, in every dimension."""
        return mixture.box_counts(self.table, len(self), points, self.radii)

    def mdef(self, points: Floats, reach: int, least_spread: float) -> Floats:
        """Score ``points`` as `MDEFOutliers` does; a point with a NaN scores NaN."""
        return mixture.mdef_scores(self.table, len(self), points, self.radii, reach, least_spread)

    def masses(self, low: ArrayLike, high: ArrayLike, cells: int) -> Floats:
        """The share in each cell of a grid from ``low`` to ``high``, with unbounded outer cells."""
        dims = len(self.radii)
        if cells < 2 or cells**dims > _MOST_CELLS or not np.all(np.less(low, high)):
            raise InputError(f"the grid needs low below high, and 2 to {_MOST_CELLS:,} cells")
        edges = np.linspace(np.full(dims, low), np.full(dims, high), cells + 1).T.copy()
        edges[:, 0], edges[:, -1] = -10 * mixture.POINT, 10 * mixture.POINT
        counts, slabs = np.empty(cells**dims), np.empty((dims + 1, cells + 1, len(self)))
        mixture.cell_counts(self.table, len(self), edges, slabs, counts)
        shares: Floats = np.maximum(counts, 0) / (counts.sum() or np.nan)
        return shares.reshape((cells,) * dims).T

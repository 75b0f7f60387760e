"""The sliding-window kernel density, and the two kinds of outlier that it finds."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from motewatch.core.arrays import Array, Floats
from motewatch.core.errors import InputError
from motewatch.streams import mixture
from motewatch.streams.base import Indices, StreamModel, record
from motewatch.streams.pool import Pool

RARE_SHARE = 0.0045
"""A distance outlier has fewer than this share of the window around it, by default."""

_OWN_CENTERS = {"local": 256, "scott": 500}


@dataclass(eq=False, kw_only=True)
class KernelDensity(StreamModel):
    """The distribution of the last ``window`` readings, as a sum of Epanechnikov kernels.

    This is the window model of Subramaniam et al. (VLDB 2006). It scores nothing itself: see
    `DistanceOutliers` and `MDEFOutliers`. A reading with a NaN in it is skipped and takes no place
    in the window.

    Parameters
    ----------
    dims
        Numbers per reading.
    window
        Readings represented.
    radius
        Half the side of the box in which neighbours are counted, in the readings' units. None
        follows each dimension's standard deviation over the window: a seventh of it for one
        dimension, more for several.
    bandwidth
        ``"local"`` gives each kernel a weight and a bandwidth of its own. Close readings are
        pooled into one kernel with their mean and variance, and readings in sparse places stay
        exact. ``"scott"`` is the paper's: a chain sample, with one bandwidth from Scott's rule.
    centers
        Kernels kept. None is 256 for ``"local"`` and 500 for ``"scott"``.
    smoothing, resolution, seed
        For ``"scott"``: a multiplier on the bandwidth, its floor, and the sample's seed.

    Examples
    --------
    >>> density = KernelDensity(window=100, radius=0.5)
    >>> _ = density.update([20.0, 20.1, 20.2, 25.0])
    >>> density.count([20.0, 25.0, 30.0]).tolist()
    [3.0, 1.0, 0.0]
    """

    dims: int = 1
    window: int = 10_000
    radius: float | None = None
    bandwidth: Literal["local", "scott"] = "local"
    centers: int | None = None
    smoothing: float = 1.0
    resolution: float = 0.0
    seed: int = 0

    @property
    def width(self) -> int:
        return self.dims

    @property
    def deviations(self) -> Floats:
        """Each dimension's standard deviation, from sixteen blocks that expire whole."""
        count, _, squares = self._state["sketch"][:, mixture.BLOCKS].T
        deviations: Floats = np.sqrt(squares / np.where(count > 0, count, np.nan))
        return deviations

    @property
    def kernels(self) -> Floats:
        """A copy of the kernels, one a row: weight, time, then each position and 1/bandwidth."""
        return self._pool(self._state["radii"]).kernels

    def count(self, points: ArrayLike, radius: float | None = None) -> Floats:
        """Estimate how many of the window's readings lie in the box around each of ``points``."""
        rows = self._rows(points)
        if radius is not None and not 0 <= radius <= mixture.POINT:
            raise InputError(f"radius must be a finite number, at least 0, not {radius!r}")
        radii = self._state["radii"] if radius is None else np.full(self.dims, float(radius))
        counts = self._pool(radii).count(np.nan_to_num(rows))
        return np.where(np.isnan(rows).any(axis=1), np.nan, counts)

    def masses(self, low: ArrayLike, high: ArrayLike, cells: int = 64) -> Floats:
        """The share of the window in each cell of a grid from ``low`` to ``high``.

        The result has ``cells`` entries along each dimension, and the outer cells are
        unbounded. It is NaN while the window is empty. `jensen_shannon` compares two of them.
        """
        return self._pool(self._state["radii"]).masses(low, high, cells)

    def _pool(self, radii: Floats) -> Pool:
        return Pool(self._state["table"], self._state["counters"], radii, self.window)

    def _check(self) -> None:
        if self.bandwidth not in ("local", "scott"):
            raise InputError(f"bandwidth must be 'local' or 'scott', not {self.bandwidth!r}")
        self._require("dims", 1, 64)
        self._require("window", 16, 1e12)
        self._require("radius", 1e-90)
        self._require("centers", 2, 0xFFFF)
        self._require("smoothing", 1e-6, 1e6)
        self._require("resolution", 0)
        self._require("seed", 0)

    def _radius_per_deviation(self) -> float:
        # In any dimension, about 1% of a Gaussian's readings are then distance outliers.
        return float(1 / 7 + 0.87 * np.log(self.dims))

    def _test(self) -> dict[str, float]:
        """The settings of `mixture.run` that choose the score."""
        return {}

    def _allocate(self) -> dict[str, Array]:
        centers = self.centers or _OWN_CENTERS[self.bandwidth]
        chains = centers if self.bandwidth == "scott" else 0
        settings = {
            "window": self.window,
            "radius_per_deviation": 0.0 if self.radius else self._radius_per_deviation(),
            "clip": np.inf if self.radius else 8.0,
            "scott": self.smoothing * 5**0.5 * centers ** (-1 / (self.dims + 4)),
            "resolution": self.resolution,
            "test": mixture.NO_SCORE,
            "warmup": 0,
            "min_count": 0.0,
            "cells": 0,
            "spread": 0.0,
        }
        self._settings = record(**settings | self._test())
        pool = Pool.empty(self.dims, centers, self.radius or 1.0)
        pool.counters["random"] = np.random.default_rng(self.seed).integers(1, 2**31 - 1)
        return {
            "table": pool.table,
            "counters": pool.counters,
            "radii": pool.radii,
            "sketch": np.zeros((self.dims, mixture.BLOCKS + 1, 3)),
            "schedule": np.zeros((4, chains), np.int64),
            "links": np.zeros((chains, mixture.CHAIN_DEPTH, 1 + self.dims)),
        }

    def _indices(self) -> Indices:
        counters, schedule = self._state["counters"], self._state["schedule"]
        return [
            (counters["size"], 0, self._state["table"].shape[1]),
            (counters["seen"], 0, np.inf),
            (counters["random"], 1, 2**31 - 2),
            (schedule[mixture.LENGTH], 0, mixture.CHAIN_DEPTH),
        ]

    def _run(self, rows: Floats, scores: Floats, learn: bool) -> None:
        mixture.run(rows, scores, learn, self._settings, *self._state.values())


@dataclass(eq=False, kw_only=True)
class DistanceOutliers(KernelDensity):
    """Flag a reading with fewer than ``min_count`` of the window's readings within ``radius``.

    The score is (``min_count`` + 1) / (count + 1). While the window fills, ``min_count`` is
    scaled down with it, and readings are not judged until that makes at least one neighbour.
    None is 0.45% of the window: 45 of 10,000. `KernelDensity` has the other parameters.

    Examples
    --------
    >>> model = DistanceOutliers()
    >>> _ = model.update(np.random.default_rng(0).normal(20, 1, 5000))
    >>> (model.score([20.5, 26.0]) > model.threshold).tolist()
    [False, True]
    """

    min_count: float | None = None

    @property
    def full_count(self) -> float:
        """``min_count``, or its default."""
        return self.min_count or RARE_SHARE * self.window

    @property
    def warmup(self) -> int:
        """How many readings are learned before one is judged."""
        return int(np.ceil(self.window / max(self.full_count, 1)))

    def _check(self) -> None:
        super()._check()
        self._require("min_count", 1e-3, self.window)

    def _test(self) -> dict[str, float]:
        return {"test": mixture.DISTANCE, "min_count": self.full_count, "warmup": self.warmup}


@dataclass(eq=False, kw_only=True)
class MDEFOutliers(KernelDensity):
    """Flag a reading whose surroundings are far emptier than those of the readings near it.

    Space is cut into cells two radii wide. The score is the multi-granularity deviation factor
    in units of its own deviation, both taken over the cells within ``reach`` radii. A reading
    with nothing within reach scores a million. `KernelDensity` has the other parameters.

    Parameters
    ----------
    reach
        The sampling radius in counting radii: one over the paper's alpha.
    least_spread
        A floor on the deviation, as a share of the usual count. Without one, evenly spread
        readings are flagged for the chance differences between cells.
    """

    threshold: float = 3.0
    reach: int = 8
    least_spread: float = 0.1

    def _check(self) -> None:
        super()._check()
        self._require("dims", 1, 3)
        self._require("reach", 2, 64)
        self._require("least_spread", 1e-9, 1)

    def _radius_per_deviation(self) -> float:
        return 1 / 7

    def _test(self) -> dict[str, float]:
        return {
            "test": mixture.MDEF,
            "cells": self.reach,
            "spread": self.least_spread,
            "warmup": min(self.window, 500),
        }


def jensen_shannon(first: ArrayLike, second: ArrayLike) -> Floats:
    """The divergence in bits, 0 to 1, between shares that sum to one along the last axis."""
    p, q = np.asarray(first, float), np.asarray(second, float)
    middle = np.maximum((p + q) / 2, 1e-300)
    bits = p * np.log2(np.maximum(p, 1e-300) / middle) + q * np.log2(np.maximum(q, 1e-300) / middle)
    divergence: Floats = np.clip(bits.sum(axis=-1) / 2, 0, 1)
    return divergence

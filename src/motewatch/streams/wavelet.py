"""Short outliers by wavelet residual, and long ones by time warping against neighbours.

From Zhuang and Chen (2006).
"""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from motewatch.core.arrays import Array, Floats
from motewatch.core.errors import InputError
from motewatch.streams import shapes
from motewatch.streams.base import Indices, StreamModel, record


def dtw_distance(first: ArrayLike, second: ArrayLike, band: int | None = None) -> float:
    """The dynamic time warping distance between two series of one length, as a root mean square.

    A point may be matched up to ``band`` steps away; None is a tenth of the length.

    >>> dtw_distance([0, 0, 1, 0], [0, 1, 0, 0], band=1)
    0.0
    """
    a, b = np.array(first, np.float64), np.array(second, np.float64)
    if a.ndim != 1 or a.shape != b.shape or not len(a) or not np.isfinite([a, b]).all():
        raise InputError("time warping needs two series of one length, without gaps")
    if band is not None and band < 0:
        raise InputError(f"band must be at least 0, not {band}")
    return shapes.dtw(a, b, len(a) // 10 if band is None else int(band), np.empty(len(a) + 1))


@dataclass(eq=False, kw_only=True)
class WaveletOutliers(StreamModel):
    """Flag a reading that stands out from the Haar low pass of the block that it ends.

    The block is 2 ** ``levels`` readings. The score is in robust deviations of the last
    ``window`` residuals, or of the last few if those are larger, and never less than the smallest
    step seen. A flagged reading is replaced
    by the mean of the others; five in a row are accepted as a new level. NaN is skipped.

    Examples
    --------
    >>> model = WaveletOutliers()
    >>> _ = model.update(np.random.default_rng(0).normal(20, 0.1, 200))
    >>> (model.score([20.1, 21.0]) > model.threshold).tolist()
    [False, True]
    """

    threshold: float = 4.0
    levels: int = 3
    window: int = 64

    def clean(self, readings: ArrayLike, resolution: float = 0.0) -> tuple[Floats, Floats]:
        """Clean a whole window at once; the model itself is not used.

        The worst outlier of each block is replaced by the mean of the others, and this repeats.
        Returns the cleaned readings and their scores. Gaps stay NaN.
        """
        values = self._rows(readings).ravel()
        return shapes.haar_clean(values, 2**self.levels, self.threshold, float(resolution))

    def _check(self) -> None:
        self._require("levels", 2, 10)
        self._require("window", 8, 1e6)

    def _allocate(self) -> dict[str, Array]:
        return {
            "recent": np.zeros(2**self.levels - 1),
            "residuals": np.zeros(self.window),
            "counters": record(**shapes.RESIDUAL_COUNTERS),
        }

    def _indices(self) -> Indices:
        return [(self._state["counters"]["judged"], 0, self.window - 1)]

    def _run(self, rows: Floats, scores: Floats, learn: bool) -> None:
        shapes.run_wavelet(rows, scores, learn, self.threshold, *self._state.values())


@dataclass(eq=False, kw_only=True)
class WarpingOutliers(StreamModel):
    """Flag a stretch of readings that is unlike the same stretch of every neighbour.

    A reading is the node's value followed by those of its ``neighbors``. Every ``hop`` steps the
    last ``length`` are compared, and that score stands until the next comparison. It is the
    least warping distance over ``limit``. Two neighbours must be heard (one, if there is only
    one), for three quarters of the stretch each. Levels count, so an offset is an outlier.

    Parameters
    ----------
    limit
        In the readings' units. None learns it from the last 128 distances, as three quartile
        ranges above their upper quartile, which faults among them barely move.

    Examples
    --------
    >>> readings = np.random.default_rng(0).normal(20, 0.1, (1000, 3))
    >>> readings[900:, 0] += 1
    >>> (WarpingOutliers().update(readings)[[850, 950]] > 1).tolist()
    [False, True]
    """

    neighbors: int = 2
    length: int = 32
    hop: int = 16
    limit: float | None = None

    @property
    def width(self) -> int:
        return 1 + self.neighbors

    def _check(self) -> None:
        self._require("neighbors", 1, 1000)
        self._require("length", 4, 100_000)
        self._require("hop", 1, self.length)
        self._require("limit", 1e-90)

    def _allocate(self) -> dict[str, Array]:
        self._settings = record(hop=self.hop, band=max(self.length // 10, 1))
        return {
            "recent": np.full((self.width, self.length), np.nan),
            "distances": np.zeros(0 if self.limit else 128),
            "counters": record(
                place=0, wait=self.length, kept=0, limit=self.limit or np.nan, score=np.nan
            ),
        }

    def _indices(self) -> Indices:
        counters = self._state["counters"]
        return [(counters["place"], 0, self.length - 1), (counters["kept"], 0, np.inf)]

    def _run(self, rows: Floats, scores: Floats, learn: bool) -> None:
        shapes.run_warping(rows, scores, learn, self._settings, *self._state.values())

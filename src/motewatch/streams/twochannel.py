"""The two-channel detector: a fast forecast, and a slow comparison of whole days."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from motewatch.core.arrays import Array, Floats
from motewatch.streams import shapes
from motewatch.streams.base import Indices, StreamModel, record

BLOCKS = 24
_SUMS = ("n", "a", "b", "y", "aa", "bb", "ab", "ay", "by")  # Over steps y and the two before.
_FORECAST = ("level", "step", "step_before", "drift", "first", "second")


@dataclass(eq=False, kw_only=True)
class TwoChannel(StreamModel):
    """Flag readings that miss an ARIMA forecast, and days unlike the learned profile.

    The fast channel is ARIMA(2,1,0) with drift. It passes 1 at ``deviations`` robust deviations,
    and then feeds back its forecast in the reading's place, up to five times in a row.

    The slow channel speaks at the last step of each day of ``period`` steps, from the seventh
    day. It compresses the day to 24 means and warps it against up to three medoids of the last
    ``days`` days. It passes 1 at three quartile ranges above the upper quartile of earlier
    days' distances. The score is the greater channel. NaN takes its place in the day.

    As described by Nagamani and Chittineni (2019), who give no parameters.

    Examples
    --------
    >>> model = TwoChannel(period=48)
    >>> _ = model.update(np.random.default_rng(0).normal(20, 0.1, 500))
    >>> (model.score([20.1, 22.0]) > model.threshold).tolist()
    [False, True]
    """

    period: int = 288
    days: int = 14
    deviations: float = 4.0

    def update_channels(self, readings: ArrayLike) -> Floats:
        """As `update`, but return [n, 2]: the fast score, then the slow one or NaN.

        A slow score above 1 confirms the fast flags of the day that it ends.
        """
        rows = self._rows(readings)
        scores, channels = np.empty(len(rows)), np.empty((len(rows), 2))
        settings = self.period, self.deviations
        shapes.run_two_channel(rows, scores, channels, True, *settings, *self._state.values())
        return channels

    def _check(self) -> None:
        self._require("period", 4, 1e9)
        self._require("days", 3, 1000)
        self._require("deviations", 0.1)

    def _allocate(self) -> dict[str, Array]:
        self._nothing = np.empty((0, 2))
        blocks = min(BLOCKS, self.period)
        return {
            "residuals": np.zeros(64),
            "today": np.zeros((2, blocks)),
            "days": np.zeros((self.days, blocks)),
            "apart": np.zeros((self.days, self.days)),
            "medoids": np.full(shapes.MEDOIDS, -1, np.int64),
            "history": np.zeros(2 * self.days),
            "counters": record(
                **dict.fromkeys(_SUMS + _FORECAST, 0.0),
                # Not first, or Numba warns that it takes this record for the wavelet model's.
                **shapes.RESIDUAL_COUNTERS,
                clock=0,
                days=0,
                day_limit=np.nan,
            ),
        }

    def _indices(self) -> Indices:
        counters = self._state["counters"]
        return [
            (counters["judged"], 0, len(self._state["residuals"]) - 1),
            (counters["clock"], 0, self.period - 1),
            (counters["days"], 0, np.inf),
            (self._state["medoids"], -1, self.days - 1),
        ]

    def _run(self, rows: Floats, scores: Floats, learn: bool) -> None:
        settings = self.period, self.deviations
        shapes.run_two_channel(rows, scores, self._nothing, learn, *settings, *self._state.values())

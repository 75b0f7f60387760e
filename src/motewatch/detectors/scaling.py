"""Put columns on a common scale that a few wild values do not set."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from motewatch.core.arrays import Floats

_MOST_ROWS = 50_000
_LIMIT = 1e12  # Sums of squares of scaled values fit in float32.
_WILD = 3  # A value is wild this many times the inner range outside that range.


@dataclass(frozen=True, slots=True)
class ColumnScale:
    """Each column's median and spread."""

    centres: Floats
    spreads: Floats

    @classmethod
    def of(cls, X: Floats, range_weight: float = 0.0) -> Self:
        """Measure the columns, ignoring NaN and wild values such as a logger's -9999.

        The spread is the standard deviation. ``range_weight`` blends in the range, geometrically,
        which stops columns that are nearly always one value from dominating.
        """
        rows = X
        if len(X) > _MOST_ROWS:
            rows = X[np.random.default_rng(0).choice(len(X), _MOST_ROWS, replace=False)]
        centres, spreads = np.zeros(X.shape[1]), np.ones(X.shape[1])
        for j, column in enumerate(np.sort(rows.T, axis=1)):
            values = column[: np.searchsorted(column, np.nan)]
            if not len(values):
                continue
            centres[j] = values[len(values) // 2]
            trim = -(-len(values) // 100)
            low, high = values[trim % len(values)], values[-1 - trim % len(values)]
            if len(values) >= 20 and high > low:
                reach = _WILD * (high - low)
                values = values[(values >= low - reach) & (values <= high + reach)]
            if width := values[-1] - values[0]:
                spreads[j] = width * np.std((values - centres[j]) / width) ** (1 - range_weight)
        return cls(centres, spreads)

    def apply(self, X: Floats) -> Floats:
        """Scale rows; NaN stays NaN."""
        scaled = X - self.centres
        with np.errstate(over="ignore"):
            scaled /= self.spreads
        return np.clip(scaled, -_LIMIT, _LIMIT, out=scaled)

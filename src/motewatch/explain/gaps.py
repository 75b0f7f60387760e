"""Fill missing cells for the scores that need whole rows."""

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.explain.screen import precision_matrix

_FIT_ROWS = 20_000
_SWEEPS = 4


def fit_precision(rows: Floats) -> Floats | None:
    """The inverse covariance of scaled rows that may have gaps."""
    sample = rows[:: -(-len(rows) // _FIT_ROWS)]
    precision = precision_matrix(np.nan_to_num(sample))
    for _ in range(3 if np.isnan(sample).any() else 0):
        precision = precision_matrix(fill_gaps(sample, precision))
    return precision


def fill_gaps(rows: Floats, precision: Floats | None) -> Floats:
    """Replace NaN in scaled rows by a linear forecast from the rest of the row.

    A median would break the relations between columns, and make every row with a gap look odd.
    """
    gaps = np.isnan(rows)
    if not gaps.any():
        return rows
    filled = np.where(gaps, 0.0, rows)
    if precision is None:
        return filled
    holes = [(j, np.flatnonzero(gaps[:, j])) for j in np.flatnonzero(gaps.any(axis=0))]
    for _ in range(_SWEEPS):
        for j, at in holes:
            filled[at, j] -= np.clip(filled[at], -10, 10) @ precision[j] / precision[j, j]
    return filled

"""The distances, and the checks that rows must pass before a kernel sees them."""

from typing import Any

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.core.errors import InputError

EUCLIDEAN, COSINE, MANHATTAN, CHEBYSHEV = range(4)
METRICS = {
    "euclidean": EUCLIDEAN,
    "cosine": COSINE,
    "manhattan": MANHATTAN,
    "chebyshev": CHEBYSHEV,
    "l2": EUCLIDEAN,
    "l1": MANHATTAN,
    "cityblock": MANHATTAN,
}
LARGEST_VALUE = 1e150  # Beyond it, squared distances overflow.
MOST_SPARSE_CELLS = 2**29


def metric_code(name: str) -> int:
    """The number by which kernels know a metric."""
    if not isinstance(name, str) or name not in METRICS:
        raise InputError(f"metric must be euclidean, manhattan, chebyshev or cosine, not {name!r}")
    return METRICS[name]


def dense(table: Any) -> Any:
    """Fill in a SciPy sparse matrix; return anything else as it is."""
    if not hasattr(table, "toarray"):
        return table
    if np.prod(table.shape, dtype=float) > MOST_SPARSE_CELLS:
        raise InputError(
            f"a sparse table is searched as a dense one of at most {MOST_SPARSE_CELLS:,} cells, "
            f"and this one has shape {table.shape}; keep fewer columns, as with TruncatedSVD"
        )
    return table.toarray()


def as_rows(table: Any, name: str, metric: int) -> tuple[Floats, float]:
    """Return C-ordered float64 rows, copied only if need be, and a bound on their magnitude."""
    try:
        if isinstance(
            table, np.ma.MaskedArray
        ):  # A masked cell is missing, whatever lies under the mask.
            table = np.ma.filled(table.astype(np.float64), np.nan)
        given = np.asarray(dense(table))
        if given.dtype.kind in "cmM":
            raise TypeError(f"found {given.dtype}")
        # Numba would compile every kernel again for a read-only array.
        rows = np.require(given, np.float64, ["C", "W", "A"])
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be a table of real numbers: {error}") from error
    if rows.ndim != 2 or not rows.shape[1]:
        raise InputError(
            f"{name} must have shape (rows, columns), not {rows.shape}; "
            "use reshape(-1, 1) for one column or reshape(1, -1) for one row"
        )
    largest = float(max(rows.max(initial=0), -rows.min(initial=0)))
    if not largest <= LARGEST_VALUE:
        row, column = np.argwhere(~(np.abs(rows) <= LARGEST_VALUE))[0]
        raise InputError(
            f"{name} holds {rows[row, column]} in row {row}, column {column}; "
            f"values must be finite and within ±{LARGEST_VALUE:g}"
        )
    return (_directions(rows), 1.0) if metric == COSINE else (rows, largest)


def _directions(rows: Floats) -> Floats:
    """Unit vectors, between which cosine distance is half the squared Euclidean distance.

    Rows of zeros point along an extra axis, at distance 1 from every other row.
    """
    units = np.empty((len(rows), rows.shape[1] + 1))
    peaks = np.abs(rows).max(axis=1)
    units[:, -1] = peaks == 0
    np.divide(rows, (peaks + units[:, -1])[:, None], out=units[:, :-1])
    units /= np.sqrt(np.square(units).sum(axis=1))[:, None]
    return units

"""The rows of greatest kNN weight, found along Hilbert curves."""

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.core.threads import spans, thread_map
from motewatch.detectors.base import check_count
from motewatch.detectors.knn import KNNWeight
from motewatch.neighbors.exact import measure, offer
from motewatch.neighbors.metrics import EUCLIDEAN

BITS = 16


class HilOut(KNNWeight):
    """The exact top rows by Euclidean kNN weight (Angiulli and Pizzuti 2002).

    Each pass sorts the rows along a shifted Hilbert curve and bounds their weights from the rows
    beside them there. Rows that cannot reach the top retire with their upper bound as their
    score. Passes end when they stop retiring rows, and the rest are scored exactly. Only top rows
    are flagged. New rows get their exact weight.

    Parameters
    ----------
    n_neighbors : k, lowered to ``rows - 1`` on a smaller table.
    n_outliers : how many top rows are exact.
    device, contamination : as for `KNN`.

    Attributes
    ----------
    top_ : the top rows, oddest first.
    exact_ : which rows were scored exactly.

    Examples
    --------
    >>> HilOut(n_neighbors=2, n_outliers=1).fit([[0], [1], [2], [10]]).top_
    array([3])
    """

    metric = "euclidean"

    def __init__(
        self,
        n_neighbors: int = 10,
        *,
        n_outliers: int = 100,
        device: str = "cpu",
        contamination: float | str = "auto",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.n_outliers = n_outliers
        self.device = device
        self.contamination = contamination

    def _fit(self, X: Floats) -> Floats:
        top = min(check_count("n_outliers", self.n_outliers), len(X))
        self._build_index(X)
        X = np.require(X, requirements="W")
        count, width = X.shape
        shape = (count, self.n_neighbors_)
        lists = (np.full(shape, np.inf), np.full(shape, count))
        lower, upper = np.zeros(count), np.full(count, np.inf)
        self.exact_ = np.zeros(count, bool)

        def settle(rows: Ints) -> None:
            rows = rows[~self.exact_[rows]]
            distances = self.index_.kneighbors(self.n_neighbors_ + 1, X[rows])[0][:, 1:]
            lower[rows] = upper[rows] = distances.sum(axis=1)
            self.exact_[rows] = True

        side = float(np.ptp(X, axis=0).max()) or 1.0
        unit = (X - X.min(axis=0)) / side
        alive = np.arange(count)
        for turn in range(width + 1):
            radii = side * _scan_curve(X, unit + turn / (width + 1), alive, lists)
            known, before = lists[0][alive], len(alive)
            upper[alive] = known.sum(axis=1)
            lower[alive] = np.maximum(lower[alive], np.minimum(known, radii[:, None]).sum(axis=1))
            settle(alive[np.argsort(-upper[alive])[:top]])
            bar = np.partition(lower, -top)[-top]
            alive = alive[(upper[alive] >= bar) & (lower[alive] < upper[alive])]
            if not len(alive) or len(alive) > 0.9 * before:
                break
        settle(alive)
        self.exact_ |= lower == upper
        self.top_ = np.argsort(-upper, kind="stable")[:top]
        return upper

    def _threshold(self, scores: Floats) -> float:
        return max(super()._threshold(scores), float(np.delete(scores, self.top_).max(initial=0)))


def _scan_curve(X: Floats, points: Floats, alive: Ints, lists: tuple[Floats, Ints]) -> Floats:
    """Offer each live row those beside it on the curve through ``points``, which lie in [0, 2).

    Returns, in the units of ``points``, how near to each live row an unseen row could be.
    """
    count = len(X)
    cells = np.minimum(points * 2 ** (BITS - 1), 2**BITS - 1).astype(np.uint16)
    keys = np.concatenate(
        thread_map(lambda span: hilbert_keys(cells[span[0] : span[1]]), spans(count, 4096))
    )
    order = np.argsort(keys.view(f"S{keys.shape[1]}").ravel(), kind="stable").astype(np.int32)
    places = np.empty(count, np.int64)
    places[order] = np.arange(count)
    places = places[alive]
    # Fewer live rows get wider windows, up to about what an exact search would cost them.
    reach = lists[0].shape[1] * min(count // len(alive), 64)
    thread_map(
        lambda span: _compare(X, order, places[span[0] : span[1]], reach, *lists),
        spans(len(alive), 1024),
    )

    # The largest cell that excludes the first unseen row on each side has been seen whole.
    differing = np.full(len(alive), 2 ** (BITS + 1))
    for beyond in (places - reach - 1, places + reach + 1):
        real = (beyond >= 0) & (beyond < count)
        bits = (cells[alive[real]] ^ cells[order[beyond[real]]]).max(axis=1)
        differing[real] = np.minimum(differing[real], bits)
    sides = np.ldexp(1.0, np.frexp(differing)[1] - BITS)[:, None]
    offsets = points[alive] % sides
    radii = (np.minimum(offsets, sides - offsets).min(axis=1) - 1e-12).clip(min=0)
    return np.select([differing == 0, differing > 2**BITS], [0.0, np.inf], radii)


@kernel
def _compare(
    X: Floats, order: Ints, places: Ints, reach: int, distances: Floats, indices: Ints
) -> None:
    measured = np.empty(2 * reach + 1, np.float64)
    for place in places:
        row = order[place]
        start, stop = max(place - reach, 0), min(place + reach + 1, len(order))
        measure(EUCLIDEAN, X, row, X, order, start, stop, measured)
        for other in range(start, stop):
            if other != place:
                offer(distances, indices, row, measured[other - start], order[other])


@kernel
def hilbert_keys(cells: Ints) -> Ints:
    """Each cell's place on the Hilbert curve, as big-endian bytes, by Skilling's method."""
    count, width = cells.shape
    keys = np.zeros((count, width * BITS // 8), np.uint8)
    axes = np.empty(width, np.int64)
    for row in range(count):
        for axis in range(width):
            axes[axis] = cells[row, axis]
        for level in range(BITS - 1, 0, -1):
            below = (1 << level) - 1
            for axis in range(width):  # Reflect or exchange the lower bits, by this level's bit.
                reflect = -(axes[axis] >> level & 1)
                exchange = (axes[0] ^ axes[axis]) & below & ~reflect
                axes[0] ^= exchange | below & reflect
                axes[axis] ^= exchange
        parity = place = 0
        for level in range(BITS - 1, -1, -1):  # Interleaved, the bits are a Gray code.
            for axis in range(width):
                parity ^= axes[axis] >> level & 1
                keys[row, place >> 3] |= parity << (7 - (place & 7))
                place += 1
    return keys

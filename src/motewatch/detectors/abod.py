"""Angle-based outlier detection (Kriegel, Schubert and Zimek 2008).

Seen from an outlier, the other rows all lie one way, so the angles between them vary little. For
offsets a and b of two other rows, the factor ABOF is the variance of <a,b> / (|a|^2 |b|^2) with
weights 1 / (|a| |b|). Scores are -ABOF, so that higher is odder. Copies of a row are skipped; one
left with fewer than three others has no factor, and is scored as the most ordinary.
"""

import heapq
from collections.abc import Callable

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.kernel import summing_kernel
from motewatch.core.threads import spans, thread_map
from motewatch.detectors.base import Detector, NeighborDetector, check_count, refuse_above
from motewatch.detectors.decision import tail_threshold
from motewatch.neighbors import kneighbors

_MOST_WORK = 1e12  # Rows squared times columns squared.
_MOST_ROWS = 50_000


@summing_kernel
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@summing_kernel
def _inverse_distances(columns: Floats, point: Floats, offsets: Floats, u: Floats) -> int:
    """Fill the offsets from ``point`` and their inverse lengths, 0 for copies; count the rest."""
    u[:] = 0
    for j in range(len(columns)):
        for i in range(len(u)):
            offsets[j, i] = columns[j, i] - point[j]
            u[i] += offsets[j, i] ** 2
    usable = 0
    for i in range(len(u)):
        usable += u[i] > 0
        u[i] = 1 / np.sqrt(u[i]) if u[i] > 0 else 0.0
    return usable


@summing_kernel
def _exact_factors(columns: Floats, points: Floats) -> Floats:
    """ABOF against all rows, from sums over single rows instead of over pairs.

    With u = 1/|a|, twice the three sums are (sum u)^2 - sum u^2, |sum u^3 a|^2 - sum u^4 and
    |sum u^5 a a'|^2 - sum u^6. The nearest row would swamp those differences, so its pairs are
    added separately.
    """
    width, count = columns.shape
    factors = np.full(len(points), np.nan)
    offsets, u, weighted = np.empty((width, count)), np.empty(count), np.empty(count)
    cubes, nearest = np.empty(count), np.empty(width)
    for p in range(len(points)):
        if _inverse_distances(columns, points[p], offsets, u) < 3:
            continue
        first = np.argmax(u)
        near, u[first] = u[first], 0.0
        for j in range(width):
            nearest[j] = offsets[j, first]
        total = s2 = s4 = s6 = 0.0
        for i in range(count):
            cubes[i] = u[i] ** 3
            total, s2, s4, s6 = total + u[i], s2 + u[i] ** 2, s4 + u[i] ** 4, s6 + cubes[i] ** 2
        w, wv, wvv = (total**2 - s2) / 2 + near * total, -s4 / 2, -s6 / 2
        for j in range(width):
            pull = _dot(cubes, offsets[j])
            wv += pull * (pull / 2 + near**3 * nearest[j])
            for i in range(count):
                weighted[i] = cubes[i] * u[i] ** 2 * offsets[j, i]
            for other in range(j + 1):
                entry = _dot(weighted, offsets[other])
                share = entry * (entry / 2 + near**5 * nearest[j] * nearest[other])
                wvv += share if other == j else 2 * share
        factors[p] = max(0.0, wvv / w - (wv / w) ** 2)
    return factors


@summing_kernel
def _near_sums(rows: Floats, points: Floats, neighbors: Ints) -> Floats:
    """Over pairs of each point's neighbours: the sums of w, w v, w v^2 and w^2; NaN if too few."""
    k, width = neighbors.shape[1], rows.shape[1]
    sums = np.full((len(points), 4), np.nan)
    scaled, u = np.empty((k, width)), np.empty(k)
    for p in range(len(points)):
        usable = 0
        for neighbor in neighbors[p]:
            for j in range(width):
                scaled[usable, j] = rows[neighbor, j] - points[p, j]
            square = _dot(scaled[usable], scaled[usable])
            if square > 0:
                u[usable] = 1 / np.sqrt(square)
                usable += 1
        w = wv = wvv = ww = 0.0
        for a in range(usable):
            for b in range(a):
                product = 0.0
                for j in range(width):
                    product += scaled[a, j] * scaled[b, j]
                weight = u[a] * u[b]
                v = product * weight * weight
                w, wv, wvv, ww = w + weight, wv + weight * v, wvv + weight * v * v, ww + weight**2
        if usable >= 3:
            sums[p, 0], sums[p, 1], sums[p, 2], sums[p, 3] = w, wv, wvv, ww
    return sums


@summing_kernel
def _pair_weights(columns: Floats, points: Floats) -> Floats:
    """The sums of w and of w^2 over all pairs."""
    sums = np.empty((len(points), 2))
    offsets, u = np.empty(columns.shape), np.empty(columns.shape[1])
    for p in range(len(points)):
        _inverse_distances(columns, points[p], offsets, u)
        first = np.argmax(u)
        near, u[first] = u[first], 0.0
        s1 = s2 = s4 = 0.0
        for i in range(len(u)):
            s1, s2, s4 = s1 + u[i], s2 + u[i] ** 2, s4 + u[i] ** 4
        sums[p, 0], sums[p, 1] = (s1**2 - s2) / 2 + near * s1, (s2**2 - s4) / 2 + near**2 * s2
    return sums


def _in_spans(function: Callable[[slice], Floats], count: int, least: int) -> Floats:
    return np.concatenate(thread_map(lambda span: function(slice(*span)), spans(count, least)))


def angle_oddness(scores: Floats) -> Floats:
    """Turn -ABOF, which crowds outliers together just below 0, into -ln ABOF."""
    return -np.log(np.maximum(-scores, np.finfo(np.float64).tiny))


class AngleDetector(Detector):
    """A detector whose scores are -ABOF."""

    def _negate(self, factors: Floats, fitting: bool = False) -> Floats:
        if fitting:
            self.largest_factor_ = float(np.nanmax(factors, initial=0))
        return -np.where(np.isnan(factors), self.largest_factor_, factors)

    def _threshold(self, scores: Floats) -> float:
        # The factor's fourth root is an inverse distance, and a distance has an ordinary tail.
        distances = np.exp(angle_oddness(scores) / 4)
        return -(tail_threshold(distances) ** -4) if np.median(scores) < 0 else 0.0


class ABOD(AngleDetector):
    """The exact factor, over all pairs of rows, in time rows squared times columns squared.

    Examples
    --------
    >>> int(ABOD().fit([[0, 0], [0, 1], [1, 0], [1, 1], [9, 9]]).outlier_scores_.argmax())
    4
    """

    def __init__(self, *, contamination: float | str = "auto") -> None:
        self.contamination = contamination

    def _store(self, X: Floats) -> None:
        most = min(_MOST_ROWS, max(1000, int(_MOST_WORK**0.5 / X.shape[1])))
        refuse_above(self, len(X), most, "FastABOD")
        self.rows_ = X.copy()
        # A table wider than it is long is turned, so that only as many columns as rows remain.
        self.basis_ = np.linalg.qr((X - X[0]).T)[0] if X.shape[1] > len(X) + 1 else None
        self.columns_ = np.ascontiguousarray(self._turn(X).T)

    def _turn(self, X: Floats) -> Floats:
        if self.basis_ is None:
            return X
        # Row by row, so that copies of a row stay exact copies.
        turned = np.empty((len(X), self.basis_.shape[1] + 1))
        for i, offset in enumerate(X - self.rows_[0]):
            turned[i, :-1] = offset @ self.basis_
            turned[i, -1] = np.linalg.norm(offset - self.basis_ @ turned[i, :-1])
        return turned

    def _factors(self, X: Floats) -> Floats:
        points = np.require(self._turn(X), requirements="W")
        return _in_spans(lambda at: _exact_factors(self.columns_, points[at]), len(X), 8)

    def _fit(self, X: Floats) -> Floats:
        self._store(X)
        return self._negate(self._factors(X), fitting=True)

    def _score(self, X: Floats) -> Floats:
        return self._negate(self._factors(X))


class FastABOD(AngleDetector, NeighborDetector):
    """The factor over pairs of the ``n_neighbors`` nearest rows only."""

    def __init__(
        self, n_neighbors: int = 20, *, device: str = "cpu", contamination: float | str = "auto"
    ) -> None:
        super().__init__(n_neighbors, device=device, contamination=contamination)

    def _fit(self, X: Floats) -> Floats:
        check_count("n_neighbors", self.n_neighbors, 3)
        self.rows_ = X.copy()
        neighbors = self._build_index(X).kneighbors(self.n_neighbors_)[1]
        return self._negate(self._factors(self.rows_, neighbors), fitting=True)

    def _score(self, X: Floats) -> Floats:
        return self._negate(self._factors(X, self.index_.kneighbors(self.n_neighbors_, X)[1]))

    def _factors(self, X: Floats, neighbors: Ints) -> Floats:
        sums = _in_spans(lambda at: _near_sums(self.rows_, X[at], neighbors[at]), len(X), 512)
        w, wv, wvv, _ = sums.T
        factors: Floats = np.maximum(0, wvv / w - (wv / w) ** 2)
        return factors


class LBABOD(ABOD):
    """The exact ``n_outliers`` lowest factors, skipping rows that a lower bound rules out.

    The bound comes from pairs of the ``n_neighbors`` nearest rows, and prunes only in very few
    columns. A skipped row scores its bound, so it ranks below those; ``exact_`` marks the others.
    New rows get their exact factor.
    """

    def __init__(
        self,
        n_outliers: int = 10,
        n_neighbors: int = 50,
        *,
        device: str = "cpu",
        contamination: float | str = "auto",
    ) -> None:
        self.n_outliers = n_outliers
        self.n_neighbors = n_neighbors
        self.device = device
        self.contamination = contamination

    def _lower_bounds(self, X: Floats) -> Floats:
        k = min(check_count("n_neighbors", self.n_neighbors), len(X) - 1)
        neighbors = kneighbors(X, k, device=self.device)[1]
        points = np.ascontiguousarray(self.columns_.T)
        near = _in_spans(lambda at: _near_sums(X, X[at], neighbors[at]), len(X), 512)
        w, ww = _in_spans(lambda at: _pair_weights(self.columns_, points[at]), len(X), 64).T
        # |v| <= w, so the far pairs move the mean by at most their sum of w^2.
        mean = (np.abs(near[:, 1]) + np.maximum(ww - near[:, 3], 0)) / w
        bounds: Floats = np.fmax(near[:, 2] / w - mean**2, 0)
        return bounds

    def _fit(self, X: Floats) -> Floats:
        wanted = check_count("n_outliers", self.n_outliers)
        self._store(X)
        factors = self._lower_bounds(self.rows_)
        self.exact_ = np.zeros(len(X), bool)
        lowest: list[float] = []
        for batch in np.array_split(np.argsort(factors), -(-len(X) // 256)):
            open_ = batch[factors[batch] <= lowest[-1]] if len(lowest) == wanted else batch
            if not len(open_):
                break
            factors[open_], self.exact_[open_] = self._factors(X[open_]), True
            lowest = heapq.nsmallest(wanted, [*lowest, *np.nan_to_num(factors[open_], nan=np.inf)])
        return self._negate(factors, fitting=True)

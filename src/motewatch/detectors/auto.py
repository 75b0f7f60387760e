"""The default score: distance to small samples of the table's typical rows."""

import numpy as np
from sklearn.utils import check_random_state

from motewatch.core.arrays import Floats, Ints
from motewatch.core.kernel import finite_kernel
from motewatch.core.threads import thread_map
from motewatch.detectors.base import Detector, check_count
from motewatch.detectors.scaling import ColumnScale

_POOL_ROWS = 8192
_PILOT_SAMPLES = 96
_PILOT_SIZE = 8  # Half of such samples hit any group that holds 8% of the rows.
_BLOCK = 256
_FAR = np.float32(1e36)


@finite_kernel
def _add_squares(sums: Floats, columns: Floats, points: Floats) -> None:
    """Add four columns' squared gaps between a block of rows and each of four points."""
    a0, a1, a2, a3 = points[0], points[1], points[2], points[3]
    b0, b1, b2, b3 = points[4], points[5], points[6], points[7]
    c0, c1, c2, c3 = points[8], points[9], points[10], points[11]
    d0, d1, d2, d3 = points[12], points[13], points[14], points[15]
    for i in range(_BLOCK):
        w, x = columns[i], columns[i + _BLOCK]
        y, z = columns[i + 2 * _BLOCK], columns[i + 3 * _BLOCK]
        sums[i] += (w - a0) ** 2 + (x - a1) ** 2 + (y - a2) ** 2 + (z - a3) ** 2
        sums[i + _BLOCK] += (w - b0) ** 2 + (x - b1) ** 2 + (y - b2) ** 2 + (z - b3) ** 2
        sums[i + 2 * _BLOCK] += (w - c0) ** 2 + (x - c1) ** 2 + (y - c2) ** 2 + (z - c3) ** 2
        sums[i + 3 * _BLOCK] += (w - d0) ** 2 + (x - d1) ** 2 + (y - d2) ** 2 + (z - d3) ** 2


@finite_kernel
def _nearest(columns: Floats, tiles: Floats, owners: Ints, out: Floats) -> None:
    """Distance from each row of some blocks to the nearest point of each sample.

    ``columns`` is [blocks, column quads, 4 * _BLOCK] and ``tiles`` [samples, point quads, column
    quads, 16]. ``owners`` gives each point's own row, which is left out.
    """
    sums = np.empty(4 * _BLOCK, np.float32)
    for block in range(len(columns)):
        for sample in range(len(tiles)):
            best = out[sample, block]
            for i in range(_BLOCK):
                best[i] = _FAR
            for quad in range(tiles.shape[1]):
                for i in range(4 * _BLOCK):
                    sums[i] = 0
                for part in range(tiles.shape[2]):
                    _add_squares(sums, columns[block, part], tiles[sample, quad, part])
                for point in range(4):
                    own = owners[sample, 4 * quad + point] - block * _BLOCK
                    if 0 <= own < _BLOCK:
                        sums[point * _BLOCK + own] = _FAR
                for i in range(_BLOCK):
                    low = min(sums[i], sums[i + _BLOCK])
                    high = min(sums[i + 2 * _BLOCK], sums[i + 3 * _BLOCK])
                    best[i] = min(best[i], min(low, high))
            for i in range(_BLOCK):
                best[i] = np.sqrt(best[i])


def _in_quads(points: Floats, rows: int) -> Floats:
    """Lay [rows, columns] out as [groups of ``rows``, column quads, 4, rows], zero-padded."""
    count, width = points.shape
    padded = np.zeros((-(-count // rows) * rows, -(-width // 4) * 4), np.float32)
    padded[:count, :width] = points
    return padded.reshape(-1, rows, padded.shape[1] // 4, 4).transpose(0, 2, 3, 1)


def sample_distances(rows: Floats, points: Floats, owners: Ints) -> Floats:
    """Distances [samples, rows] to the nearest of each sample's ``points`` but the row's own.

    ``points`` is [samples, size, columns] and ``owners`` [samples, size].
    """
    samples, size, width = points.shape
    whole_quads = np.arange(-(-size // 4) * 4) % size
    tiles = _in_quads(points[:, whole_quads].reshape(-1, width), 4).swapaxes(2, 3)
    blocks = _in_quads(rows, _BLOCK)
    out = np.empty((samples, len(blocks), _BLOCK), np.float32)
    _nearest(
        np.ascontiguousarray(blocks).reshape(len(blocks), -1, 4 * _BLOCK),
        np.ascontiguousarray(tiles).reshape(samples, len(whole_quads) // 4, -1, 16),
        np.ascontiguousarray(owners[:, whole_quads]),
        out,
    )
    return out.reshape(samples, -1)[:, : len(rows)]


def _draw(random: np.random.RandomState, weights: Floats, samples: int, size: int) -> Ints:
    """Samples of row numbers, spread evenly over the weights; each holds two rows or more."""
    total = np.cumsum(weights)
    steps = (np.arange(samples * size) + random.uniform()) * (total[-1] / (samples * size))
    drawn = random.permutation(np.searchsorted(total, steps)).reshape(samples, size)
    lonely = (drawn == drawn[:, :1]).all(axis=1)
    drawn[lonely, 0] = (drawn[lonely, 0] + 1) % len(weights)
    return drawn


class AutoDetector(Detector):
    """Mean distance to the nearest row of several small samples of typical rows.

    Distance to a small sample measures density at a coarse scale, so a clump of outliers cannot
    vouch for itself (Sugiyama and Borgwardt 2013). A pilot score makes outliers unlikely to be
    sampled at all, while any separate group of about a tenth of the rows stays normal. The
    columns' units do not matter, and the cost is linear in rows and columns.

    Parameters
    ----------
    n_samples : how many samples are drawn.
    sample_size : rows in each.
    random_state : the seed.
    contamination : "auto", or the share of rows to flag.

    Examples
    --------
    >>> rows = np.random.default_rng(0).normal(size=(500, 4))
    >>> rows[7] = 6
    >>> np.flatnonzero(AutoDetector().fit_predict(rows) == -1)
    array([7])
    """

    def __init__(
        self,
        n_samples: int = 24,
        sample_size: int = 64,
        *,
        random_state: int | None = 0,
        contamination: float | str = "auto",
    ) -> None:
        self.n_samples = n_samples
        self.sample_size = sample_size
        self.random_state = random_state
        self.contamination = contamination

    def _fit(self, X: Floats) -> Floats:
        samples = check_count("n_samples", self.n_samples)
        size = min(check_count("sample_size", self.sample_size, 2), max(2, len(X) // 4))
        random = check_random_state(self.random_state)
        chosen = np.random.default_rng(random.randint(2**31)).choice(
            len(X), min(len(X), _POOL_ROWS), replace=False
        )
        self.scale_ = ColumnScale.of(X[chosen], range_weight=0.5)
        pool = self.scale_.apply(X[chosen])

        def distances(weights: Floats, samples: int, size: int) -> Floats:
            drawn = _draw(random, weights, samples, size)
            return sample_distances(pool, pool[drawn], drawn)

        pilot = np.median(distances(np.ones(len(pool)), _PILOT_SAMPLES, _PILOT_SIZE), axis=0)
        weights = (1 - np.searchsorted(np.sort(pilot), pilot) / len(pool)) ** 2
        # Rows that favouring the centre leaves worse covered than the pilot did form a second mode.
        weights[distances(weights, samples, size).mean(axis=0) > 1.1 * pilot] = 0.5
        drawn = _draw(random, weights, samples, size)
        self.points_ = pool[drawn]
        return self._mean_distance(X, chosen[drawn])

    def _score(self, X: Floats) -> Floats:
        return self._mean_distance(X, np.full(self.points_.shape[:2], -1))

    def _mean_distance(self, X: Floats, owners: Ints) -> Floats:
        step = 16 * _BLOCK

        def score(start: int) -> Floats:
            rows = self.scale_.apply(X[start : start + step])
            found = sample_distances(rows, self.points_, owners - start)
            means: Floats = found.mean(axis=0, dtype=np.float64)
            return means

        return np.concatenate(thread_map(score, range(0, len(X), step)))

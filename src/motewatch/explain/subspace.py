"""How strongly rows stand out in one subspace."""

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.detectors import LOF

OUTLYING_STRENGTH = 6.0  # Chance seldom gives more than 4.5, in any subspace of Gaussian noise.
_TAIL = 3.0  # In spreads from the median.
FAR_OUT = 6.0  # Likewise.
_FINEST = 0.01  # Of a column's spread.


def soften(points: Floats, tail: float = _TAIL) -> Floats:
    """Draw scaled values in the far tails inwards, logarithmically; a lone column stays as it is.

    A long tail would otherwise stand out in every set of columns that includes it. This leaves it
    to be judged once, against its own column.
    """
    far = np.abs(points) > tail
    if points.shape[-1] == 1 or not far.any():
        return points
    softened, values = points.copy(), points[far]
    softened[far] = np.sign(values) * (tail + np.log1p(np.abs(values) - tail))
    return softened


class SubspaceModel:
    """LOF in a few scaled columns, turned into a *strength* that is comparable between subspaces.

    Three things would otherwise mislead. An ordinary row beside a very dense clump has a huge LOF,
    so it counts only up to the row's k-distance over the subspace's usual one, the ``resolution``.
    Chance gives higher factors in fewer columns, which an exponent evens out. And on codes or
    flags every LOF is near 1, so there a row's `rarity` counts instead.
    """

    def __init__(self, points: Floats, k: int, device: str, resolution: float | None = None):
        self.lof = LOF(k, device=device).fit(points)
        self.resolution = resolution or max(float(np.median(self.lof.k_distances_)), _FINEST)
        self.exponent = (points.shape[1] + 1) / 3
        ordered = np.sort(points, axis=0)
        self.coded = bool((ordered[k:] == ordered[:-k]).any(axis=0).all())

    def strengths(self, points: Floats | None = None) -> Floats:
        """The strength of the fitted rows, or of new ``points``. Ordinary rows have about 1."""
        if points is None:
            lof, reach = self.lof.outlier_scores_, self.lof.k_distances_
        else:
            lof = self.lof.outlier_scores(points)
            reach = self.lof.index_.kneighbors(self.lof.n_neighbors_, points)[0][:, -1]
        strengths: Floats = np.minimum(lof, reach / self.resolution) ** self.exponent
        if not self.coded:
            return strengths
        copies, around = self.rarity(points)
        crowded = (around > 2 * self.lof.n_neighbors_) & (reach > _FINEST)
        return np.maximum(strengths, np.cbrt(np.where(crowded, around / copies, 0)))

    def rarity(self, points: Floats | None = None) -> tuple[Floats, Floats]:
        """How many rows equal each one, and how many lie within its k-distance, itself in both."""
        found = self.lof.index_.neighborhoods(self.lof.n_neighbors_, points)
        same = np.add.reduceat(found.weights * (found.distances == 0), found.starts[:-1])
        around = np.add.reduceat(found.weights, found.starts[:-1])
        return 1.0 + same[found.lists], 1.0 + around[found.lists]

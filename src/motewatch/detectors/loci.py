"""The local correlation integral, exactly."""

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.core.threads import thread_map
from motewatch.detectors.base import Detector, check_count, check_number, refuse_above
from motewatch.detectors.decision import tail_threshold
from motewatch.neighbors import NeighborIndex

MOST_ROWS = 3000
USUAL_DEVIATIONS = 3.0


class LOCI(Detector):
    """The largest MDEF, in deviations, over all radii (Papadimitriou et al. 2003).

    At radius r, a row's count of rows within ``alpha * r`` is compared with the same count for
    every row within r. A new row is scored as if it had joined the table. The cost is cubic, so
    more than 3,000 rows are refused: use `ALOCI` or `LOF`. The threshold is at least the paper's
    three deviations.

    Parameters
    ----------
    alpha : the counting radius as a share of the sampling radius.
    min_rows : the fewest rows a sampling radius must hold; lowered on a smaller table.
    max_radius : the largest sampling radius. A row with too few rows within it scores infinity.
    metric, contamination : as for `KNN`.

    Examples
    --------
    >>> int(LOCI().fit([[0], [1], [2], [3], [30]]).outlier_scores_.argmax())
    4
    """

    takes_sparse = True

    def __init__(
        self,
        alpha: float = 0.5,
        *,
        min_rows: int = 20,
        max_radius: float = np.inf,
        metric: str = "euclidean",
        contamination: float | str = "auto",
    ) -> None:
        self.alpha = alpha
        self.min_rows = min_rows
        self.max_radius = max_radius
        self.metric = metric
        self.contamination = contamination

    def _fit(self, X: Floats) -> Floats:
        refuse_above(self, len(X), MOST_ROWS, "ALOCI or LOF")
        self._rule = (
            check_number("alpha", self.alpha, most=1),
            min(check_count("min_rows", self.min_rows), len(X)),
            check_number("max_radius", self.max_radius),
        )
        self.index_ = NeighborIndex(X, metric=self.metric)
        ends = np.column_stack(np.triu_indices(len(X), 1)).astype(np.uint16)
        radii = self.index_.distances(X)[ends[:, 0], ends[:, 1]] / self.alpha
        order = np.argsort(radii)
        self._pairs = (radii[order], ends[order])
        return self._deviations(X, new=False)

    def _score(self, X: Floats) -> Floats:
        return self._deviations(X, new=True)

    def _deviations(self, X: Floats, new: bool) -> Floats:
        def one(row: int) -> float:
            distances = self.index_.distances(X[row : row + 1])[0]
            if new:
                distances = np.append(distances, 0.0)
            order = np.argsort(distances)
            own = len(distances) - 1 if new else row
            return _largest_deviation(distances[order], order, own, new, self._pairs, self._rule)

        return np.array(thread_map(one, range(len(X))))

    def _threshold(self, scores: Floats) -> float:
        return max(USUAL_DEVIATIONS, tail_threshold(scores))


@kernel
def _largest_deviation(
    distances: Floats,
    order: Ints,
    own: int,
    new: bool,
    pairs: tuple[Floats, Ints],
    rule: tuple[float, int, float],
) -> float:
    """Grow the radius, keeping the sum of the sampled rows' counts and of their squares.

    ``pairs`` holds, in order, the sampling radius at which each two fitted rows count each other.
    """
    radii, ends = pairs
    alpha, min_rows, max_radius = rule
    size = len(order)
    counts, sampled = np.ones(size, np.int64), np.zeros(size, np.int64)
    inside = counted = pair = total = squares = 0
    best = -np.inf
    while counted < size:
        radius = min(distances[counted] / alpha, distances[inside] if inside < size else np.inf)
        if radius > max_radius:
            break
        while pair < len(radii) and radii[pair] <= radius:
            for row in (ends[pair, 0], ends[pair, 1]):
                total += sampled[row]
                squares += sampled[row] * (2 * counts[row] + 1)
                counts[row] += 1
            pair += 1
        while counted < size and distances[counted] / alpha <= radius:
            if new and order[counted] != own:
                for end in (order[counted], own):
                    total += sampled[end]
                    squares += sampled[end] * (2 * counts[end] + 1)
                    counts[end] += 1
            counted += 1
        while inside < size and distances[inside] <= radius:
            sampled[order[inside]] = 1
            total += counts[order[inside]]
            squares += counts[order[inside]] ** 2
            inside += 1
        if inside >= min_rows:
            best = max(best, 0.0)
            spread = inside * squares - total * total
            if spread > 0:
                best = max(best, (total - inside * counts[own]) / np.sqrt(spread))
    return abs(best)

"""Simpson's fuzzy min-max network: boxes grown around the rows of each class."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.utils import check_random_state

from motewatch.core.arrays import Floats, Ints
from motewatch.core.kernel import summing_kernel
from motewatch.core.threads import spans, thread_map
from motewatch.detectors.base import Detector, check_number
from motewatch.detectors.decision import tail_threshold
from motewatch.detectors.kmeans import cluster_centres, nearest_centres

_LEAST_POINTS = 3
_FIT_ROWS = 4000
_LEAST_CLUSTER_SHARE = 0.02


@summing_kernel
def _shortfall(point: Floats, lows: Floats, highs: Floats, box: int, gamma: float) -> float:
    """One minus the point's membership of the box."""
    total = 0.0
    for j in range(len(point)):
        total += min(1.0, gamma * max(0.0, point[j] - highs[box, j], lows[box, j] - point[j]))
    return total / (2 * len(point))


@summing_kernel
def _contract(lows: Floats, highs: Floats, a: int, b: int) -> None:
    """If two boxes overlap in every column, part them in the column that needs least change."""
    least, column = np.inf, 0
    for j in range(lows.shape[1]):
        overlap = min(highs[a, j] - lows[b, j], highs[b, j] - lows[a, j])
        if overlap <= 0:
            return
        if overlap < least:
            least, column = overlap, j
    low, high = lows[:, column], highs[:, column]
    below, above = (a, b) if high[a] - low[b] <= high[b] - low[a] else (b, a)
    if high[below] > high[above]:
        high[below] = low[above]
    elif low[above] < low[below]:
        low[above] = high[below]
    else:
        high[below] = low[above] = (high[below] + low[above]) / 2


@summing_kernel
def _grow(
    points: Floats, classes: Ints, theta: float, gamma: float
) -> tuple[Floats, Floats, Ints, Ints]:
    count, width = points.shape
    lows, highs = np.empty((count, width)), np.empty((count, width))
    owners, held = np.empty(count, np.int64), np.zeros(count, np.int64)
    boxes = 0
    for i in range(count):
        point, best, least = points[i], boxes, np.inf
        for box in range(boxes):
            if owners[box] == classes[i]:
                sides = 0.0
                for j in range(width):
                    sides += max(highs[box, j], point[j]) - min(lows[box, j], point[j])
                if sides <= width * theta:
                    shortfall = _shortfall(point, lows, highs, box, gamma)
                    if shortfall < least:
                        best, least = box, shortfall
        fresh = best == boxes
        for j in range(width):
            lows[best, j] = point[j] if fresh else min(lows[best, j], point[j])
            highs[best, j] = point[j] if fresh else max(highs[best, j], point[j])
        owners[best], held[best], boxes = classes[i], held[best] + 1, boxes + fresh
        for box in range(boxes):
            if owners[box] != classes[i]:
                _contract(lows, highs, best, box)
    return lows[:boxes], highs[:boxes], owners[:boxes], held[:boxes]


@summing_kernel
def _least_shortfalls(points: Floats, lows: Floats, highs: Floats, gamma: float) -> Floats:
    least = np.ones(len(points))
    for i in range(len(points)):
        point = points[i]
        for box in range(len(lows)):
            least[i] = min(least[i], _shortfall(point, lows, highs, box, gamma))
    return least


@dataclass(frozen=True, slots=True)
class Boxes:
    """The boxes that hold three points or more; if none does, the fullest."""

    lows: Floats
    highs: Floats
    classes: Ints
    gamma: float

    @classmethod
    def grow(cls, points: Floats, classes: Ints, theta: float, gamma: float) -> Self:
        """Let each point stretch its class's best box whose mean side stays within ``theta``."""
        lows, highs, owners, held = _grow(
            np.ascontiguousarray(points), classes.astype(np.int64), float(theta), float(gamma)
        )
        kept = held >= min(_LEAST_POINTS, held.max())
        return cls(lows[kept], highs[kept], owners[kept], float(gamma))

    def scores(self, points: Floats, within: int | None = None) -> Floats:
        """One minus the best membership, of class ``within`` if it has boxes: 0 to 0.5."""
        own = self.classes == within
        lows, highs = (self.lows[own], self.highs[own]) if own.any() else (self.lows, self.highs)
        rows = np.ascontiguousarray(points)

        def score(span: tuple[int, int]) -> Floats:
            return _least_shortfalls(rows[slice(*span)], lows, highs, self.gamma)

        return np.concatenate(thread_map(score, spans(len(rows), 512)))


class FuzzyMinMax(Detector):
    """k-means, then fuzzy min-max boxes in each large cluster (Nagamani and Chittineni 2019).

    Columns are scaled to [0, 1]. A row scores one minus its best membership of a box. A box always
    holds the rows that grew it, so two sets are grown, on two halves of up to 4,000 rows, and a
    row is scored only by the sets that never saw it.

    Parameters
    ----------
    n_clusters : k-means clusters.
    theta : the largest mean side of a box.
    gamma : how fast membership falls outside a box.
    random_state : the seed.
    contamination : "auto", or the share of rows to flag.
    """

    def __init__(
        self,
        n_clusters: int = 4,
        *,
        theta: float = 0.2,
        gamma: float = 4.0,
        random_state: int | None = 0,
        contamination: float | str = "auto",
    ) -> None:
        self.n_clusters = n_clusters
        self.theta = theta
        self.gamma = gamma
        self.random_state = random_state
        self.contamination = contamination

    def _fit(self, X: Floats) -> Floats:
        theta, gamma = check_number("theta", self.theta), check_number("gamma", self.gamma)
        self.lows_, self.widths_ = X.min(axis=0), np.ptp(X, axis=0)
        self.widths_[self.widths_ == 0] = 1
        points = (X - self.lows_) / self.widths_
        chosen = check_random_state(self.random_state).permutation(len(X))[:_FIT_ROWS]
        centres = cluster_centres(points[chosen], self.n_clusters, self.random_state)
        classes = nearest_centres(points[chosen], centres)[1]
        sizes = np.bincount(classes)
        large = sizes[classes] >= min(_LEAST_CLUSTER_SHARE * len(chosen), sizes.max())
        halves = [(chosen[large][half::2], classes[large][half::2]) for half in (0, 1)]
        self.boxes_ = [Boxes.grow(points[rows], kinds, theta, gamma) for rows, kinds in halves]
        scores = np.array([boxes.scores(points) for boxes in self.boxes_])
        for half, (rows, _) in enumerate(halves):
            scores[half, rows] = scores[1 - half, rows]
        means: Floats = scores.mean(axis=0)
        return means

    def _score(self, X: Floats) -> Floats:
        points = (X - self.lows_) / self.widths_
        means: Floats = np.mean([boxes.scores(points) for boxes in self.boxes_], axis=0)
        return means

    def _threshold(self, scores: Floats) -> float:
        # Most rows score exactly 0, so an outlier must also lose half its membership in a column.
        return max(tail_threshold(scores), 1 / (4 * int(self.n_features_in_)))

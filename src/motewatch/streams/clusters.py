"""Fixed-width clusters, which merge across nodes and are judged by their distance from others.

*Clusters* are an array [n, 1 + dims]: each one's count, then its centroid.
"""

from dataclasses import dataclass

import numpy as np

from motewatch.core.arrays import Array, Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.streams.base import Indices, StreamModel, record

NEAREST = 4
"""A cluster's isolation is its mean distance to this many others."""

DETACHED_SHARE = 0.25


@kernel
def _gap(clusters: Floats, cluster: int, rows: Floats, row: int, first: int) -> float:
    """The squared distance from a centroid to the point at ``rows[row, first:]``."""
    total = 0.0
    for j in range(clusters.shape[1] - 1):
        total += (clusters[cluster, 1 + j] - rows[row, first + j]) ** 2
    return total


@kernel
def _closest(clusters: Floats, size: int, rows: Floats, row: int, width: float) -> int:
    """The nearest of the first ``size`` clusters that is within ``width`` of a row, else -1."""
    best, least = -1, np.inf
    for cluster in range(size):
        gap = _gap(clusters, cluster, rows, row, 0)
        best, least = (cluster, gap) if gap < least else (best, least)
    return best if least <= width * width else -1


@kernel
def cluster(rows: Floats, width: float) -> tuple[Floats, Ints]:
    """Put each row in the nearest cluster within ``width``, or a new one. Also return labels."""
    clusters, labels = np.zeros((len(rows), 1 + rows.shape[1])), np.empty(len(rows), np.int64)
    size = 0
    for row in range(len(rows)):
        label = _closest(clusters, size, rows, row, width)
        if label < 0:
            label, size = size, size + 1
        clusters[label, 0] += 1
        for j in range(rows.shape[1]):
            clusters[label, 1 + j] += (rows[row, j] - clusters[label, 1 + j]) / clusters[label, 0]
        labels[row] = label
    return clusters[:size].copy(), labels


@kernel
def merge(parts: Floats, width: float) -> tuple[Floats, Ints]:
    """Merge the closest pair while it is nearer than ``width``. Also return where each went."""
    clusters, labels = parts.copy(), np.arange(len(parts))
    partners, gaps = np.full(len(parts), -1), np.full(len(parts), np.inf)
    kept = lost = -1
    while len(parts):
        for a in range(len(parts)):
            if clusters[a, 0] == 0:
                continue
            if a == kept or partners[a] == kept or partners[a] == lost:
                gaps[a] = np.inf
                for b in range(len(parts)):
                    gap = _gap(clusters, a, clusters, b, 1)
                    if gap < gaps[a] and b != a and clusters[b, 0] > 0:
                        partners[a], gaps[a] = b, gap
            elif kept >= 0 and _gap(clusters, a, clusters, kept, 1) < gaps[a]:
                partners[a], gaps[a] = kept, _gap(clusters, a, clusters, kept, 1)
        kept = int(gaps.argmin())
        if not gaps[kept] < width * width:
            break
        lost = partners[kept]
        clusters[kept, 0] += clusters[lost, 0]
        share = clusters[lost, 0] / clusters[kept, 0]
        for j in range(1, parts.shape[1]):
            clusters[kept, j] += share * (clusters[lost, j] - clusters[kept, j])
        clusters[lost, 0], gaps[lost] = 0.0, np.inf
        for a in range(len(parts)):
            labels[a] = kept if labels[a] == lost else labels[a]
    size, numbers = 0, np.empty(len(parts), np.int64)
    for a in range(len(parts)):
        if clusters[a, 0] > 0:
            for j in range(parts.shape[1]):
                clusters[size, j] = clusters[a, j]
            numbers[a], size = size, size + 1
    for a in range(len(parts)):
        labels[a] = numbers[labels[a]]
    return clusters[:size].copy(), labels


@kernel
def _isolation(clusters: Floats, rows: Floats, row: int, first: int, skip: int) -> float:
    """The mean distance from a point to the `NEAREST` centroids other than ``skip``."""
    nearest = np.full(min(NEAREST, len(clusters) - (skip >= 0)), np.inf)
    for other in range(len(clusters)):
        gap = _gap(clusters, other, rows, row, first)
        if other != skip:
            for place in range(len(nearest)):
                nearest[place], gap = min(nearest[place], gap), max(nearest[place], gap)
    total = 0.0
    for gap in nearest:
        total += np.sqrt(gap)
    return total / len(nearest)


@kernel
def judge(clusters: Floats, width: float, spread: float, most_share: float) -> tuple[Floats, float]:
    """Score each cluster by its isolation over the limit, and return that limit too.

    The limit is the mean isolation plus ``spread`` deviations, or, among fewer than three
    clusters, four widths. A cluster with over ``most_share`` of the readings scores at most 1,
    unless it is three widths from all others and has under `DETACHED_SHARE`.
    """
    size, scores = len(clusters), np.zeros(len(clusters))
    total = squares = readings = 0.0
    for a in range(size):
        scores[a] = _isolation(clusters, clusters, a, 1, a) if size > 1 else 0.0
        total, squares = total + scores[a], squares + scores[a] ** 2
        readings += clusters[a, 0]
    limit = 4 * width
    if size >= 3:
        limit = total / size + spread * np.sqrt(max(squares / size - (total / size) ** 2, 0.0))
    for a in range(size):
        scores[a] /= limit
        allowed = max(most_share, DETACHED_SHARE)
        for other in range(size):
            if other != a and _gap(clusters, a, clusters, other, 1) < (3 * width) ** 2:
                allowed = most_share
        if clusters[a, 0] > allowed * readings:
            scores[a] = min(scores[a], allowed * readings / clusters[a, 0])
    return scores, limit


@kernel
def _run(
    rows: Floats,
    scores: Floats,
    learn: bool,
    given_width: float,
    spread: float,
    most_share: float,
    recent: Floats,
    clusters: Floats,
    verdicts: Floats,
    state: Array,
) -> None:
    now, dims = state[0], rows.shape[1]
    for row in range(len(rows)):
        scores[row] = np.nan
        total = 0.0
        for j in range(dims):
            total += rows[row, j]
        if np.isnan(total):
            continue
        if now["size"]:
            label = _closest(clusters, now["size"], rows, row, now["width"])
            if label >= 0:
                scores[row] = verdicts[label]
            else:
                scores[row] = _isolation(clusters[: now["size"]], rows, row, 0, -1) / now["limit"]
        if not learn:
            continue
        for j in range(dims):
            recent[now["filled"], j] = rows[row, j]
        now["filled"] = (now["filled"] + 1) % len(recent)
        if now["filled"] == 0:
            now["width"] = given_width if given_width > 0 else _own_width(recent)
            found = cluster(recent, now["width"])[0]
            judged, now["limit"] = judge(found, now["width"], spread, most_share)
            now["size"] = len(found)
            for a in range(len(found)):
                verdicts[a] = judged[a]
                for j in range(1 + dims):
                    clusters[a, j] = found[a, j]


@kernel
def _own_width(rows: Floats) -> float:
    """About half a standard deviation in one dimension, from absolute deviations."""
    squares = 0.0
    for j in range(rows.shape[1]):
        mean = deviation = 0.0
        for row in range(len(rows)):
            mean += rows[row, j]
        mean /= len(rows)
        for row in range(len(rows)):
            deviation += abs(rows[row, j] - mean)
        squares += max(deviation / len(rows), 1e-9 * abs(mean), 1e-90) ** 2
    return float(0.6 * np.sqrt(squares))


@dataclass(eq=False, kw_only=True)
class FixedWidthClusters(StreamModel):
    """Cluster each ``window`` readings, and flag the next ones that fall in isolated places.

    A reading takes the score of the nearest cluster within ``cluster_width``, or is scored as a
    cluster of its own. The score passes 1 when the mean distance to the four nearest clusters
    is ``spread`` deviations above that of the average cluster. A reading with a NaN is skipped.

    From Rajasegarar et al. (2006).

    Parameters
    ----------
    cluster_width
        In the readings' units. None is about half of each window's standard deviation.
    most_share
        A cluster with more than this share of the window is not flagged, unless it is three widths
        from all others and holds under a quarter. Without this rule of ours, the test always flags
        the outermost clusters; 1 turns it off.

    Examples
    --------
    >>> model = FixedWidthClusters()
    >>> _ = model.update(np.random.default_rng(0).normal(20, 1, 1000))
    >>> (model.score([20.5, 28.0]) > model.threshold).tolist()
    [False, True]
    """

    dims: int = 1
    window: int = 250
    cluster_width: float | None = None
    spread: float = 1.0
    most_share: float = 0.02

    @property
    def width(self) -> int:
        return self.dims

    def _check(self) -> None:
        self._require("dims", 1, 10_000)
        self._require("window", 3, 100_000)
        self._require("cluster_width", 1e-90)
        self._require("spread", 0)
        self._require("most_share", 0, 1)

    def _allocate(self) -> dict[str, Array]:
        return {
            "recent": np.zeros((self.window, self.dims)),
            "clusters": np.zeros((self.window, 1 + self.dims)),
            "verdicts": np.zeros(self.window),
            "counters": record(filled=0, size=0, width=0.0, limit=0.0),
        }

    def _indices(self) -> Indices:
        counters = self._state["counters"]
        return [(counters["filled"], 0, self.window - 1), (counters["size"], 0, self.window)]

    def _run(self, rows: Floats, scores: Floats, learn: bool) -> None:
        settings = self.cluster_width or 0.0, self.spread, self.most_share
        _run(rows, scores, learn, *settings, *self._state.values())

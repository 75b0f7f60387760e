"""Shared-nearest-neighbour density and clusters."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.core.kernel import kernel
from motewatch.core.threads import spans, thread_map
from motewatch.detectors.base import NeighborDetector, check_count
from motewatch.detectors.decision import tail_threshold


@kernel
def _links(lists: Ints, radii: Floats, neighbors: Ints, distances: Floats, least: int) -> Bools:
    """Which of each query's neighbours would count it as theirs, and share ``least`` with it."""
    linked = np.zeros(neighbors.shape, np.bool_)
    marks = np.full(len(lists), -1)
    for p in range(len(neighbors)):
        for neighbor in neighbors[p]:
            marks[neighbor] = p
        for place, neighbor in enumerate(neighbors[p]):
            if distances[p, place] <= radii[neighbor]:
                shared = 0
                for other in lists[neighbor]:
                    shared += marks[other] == p
                linked[p, place] = shared >= least
    return linked


class SharedNeighbors(NeighborDetector):
    """Shared-nearest-neighbour outliers (Ertoz, Steinbach and Kumar 2003).

    Two rows are linked if each is within the other's k-distance and they share ``min_shared`` of
    their k neighbours. A row scores 1 - links / k. Up to 1 / k more, growing with its k-distance,
    orders the rows that tie. Outliers have no link and an unusually large k-distance.

    Parameters
    ----------
    n_neighbors : k.
    min_shared : neighbours that linked rows share.
    min_links : links that make a row the core of a cluster.
    metric, device, contamination : as for `KNN`.

    Attributes
    ----------
    clusters_ : each fitted row's cluster, or -1 for noise, which is not linked to any core.
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        min_shared: int = 7,
        min_links: int = 10,
        metric: str = "euclidean",
        device: str = "cpu",
        contamination: float | str = "auto",
    ) -> None:
        super().__init__(n_neighbors, metric=metric, device=device, contamination=contamination)
        self.min_shared = min_shared
        self.min_links = min_links

    def _fit(self, X: Floats) -> Floats:
        check_count("min_shared", self.min_shared)
        check_count("min_links", self.min_links)
        distances, self.neighbors_ = self._build_index(X).kneighbors(self.n_neighbors_)
        self.radii_ = distances[:, -1].copy()
        self.typical_radius_ = float(self.radii_.mean()) or 1.0
        linked = self._linked(distances, self.neighbors_)
        self.clusters_ = self._clusters(linked)
        return self._from_links(linked.sum(axis=1), self.radii_)

    def _score(self, X: Floats) -> Floats:
        distances, neighbors = self.index_.kneighbors(self.n_neighbors_, X)
        return self._from_links(self._linked(distances, neighbors).sum(axis=1), distances[:, -1])

    def _linked(self, distances: Floats, neighbors: Ints) -> Bools:
        least = min(self.min_shared, self.n_neighbors_ - 1)

        def links(span: tuple[int, int]) -> Bools:
            at = slice(*span)
            return _links(self.neighbors_, self.radii_, neighbors[at], distances[at], least)

        return np.concatenate(thread_map(links, spans(len(neighbors), 2048)))

    def _from_links(self, links: Ints, radii: Floats) -> Floats:
        scores: Floats = 1 - (links - radii / (radii + self.typical_radius_)) / self.n_neighbors_
        return scores

    def _threshold(self, scores: Floats) -> float:
        # In many columns most rows have no link, so that alone cannot make an outlier.
        far = np.array([tail_threshold(self.radii_)])
        return float(self._from_links(np.zeros(1, np.int64), far)[0])

    def _clusters(self, linked: Bools) -> Ints:
        count = len(linked)
        core = linked.sum(axis=1) >= self.min_links
        to_core = linked & core[self.neighbors_]
        source, place = np.nonzero(to_core & core[:, None])
        graph = coo_array(
            (np.ones(len(source)), (source, self.neighbors_[source, place])), (count,) * 2
        )
        components = connected_components(graph, directed=False)[1]
        clusters = np.full(count, -1)
        clusters[core] = np.unique(components[core], return_inverse=True)[1]
        border = np.flatnonzero(~core & to_core.any(axis=1))
        clusters[border] = clusters[self.neighbors_[border, to_core[border].argmax(axis=1)]]
        return clusters

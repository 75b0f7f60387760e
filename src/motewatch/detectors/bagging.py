"""LOF on random sets of columns."""

import numpy as np
from sklearn.utils import check_random_state

from motewatch.core.arrays import Floats, Ints
from motewatch.core.errors import InputError
from motewatch.detectors.base import Detector, check_count
from motewatch.detectors.decision import tail_threshold
from motewatch.detectors.lof import LOF


def random_subspaces(width: int, count: int, seed: int | None) -> list[Ints]:
    """Sets of half to all but one of the columns; a lone column stands for itself."""
    random = check_random_state(seed)
    sizes = random.randint(max(1, width // 2), max(2, width), size=count)
    return [np.sort(random.choice(width, size, replace=False)) for size in sizes]


class FeatureBagging(Detector):
    """Combine LOF over random column sets (Lazarevic and Kumar 2005).

    Parameters
    ----------
    n_estimators : how many column sets.
    n_neighbors : LOF's k.
    combination : "sum" adds the factors. "breadth" interleaves the rankings, so a row scores
        ``-ln`` of its best place in any of them, as a share of the rows.
    random_state : the seed.
    device : "cpu" or "cuda".
    contamination : "auto", or the share of rows to flag.
    """

    def __init__(
        self,
        n_estimators: int = 10,
        n_neighbors: int = 20,
        *,
        combination: str = "sum",
        random_state: int | None = 0,
        device: str = "cpu",
        contamination: float | str = "auto",
    ) -> None:
        self.n_estimators = n_estimators
        self.n_neighbors = n_neighbors
        self.combination = combination
        self.random_state = random_state
        self.device = device
        self.contamination = contamination

    def _fit(self, X: Floats) -> Floats:
        if self.combination not in ("sum", "breadth"):
            raise InputError(f"combination must be 'sum' or 'breadth', not {self.combination!r}")
        count = check_count("n_estimators", self.n_estimators)
        self.subspaces_ = random_subspaces(X.shape[1], count, self.random_state)
        self.estimators_ = [
            LOF(self.n_neighbors, device=self.device).fit(X[:, columns])
            for columns in self.subspaces_
        ]
        return self._combine([lof.outlier_scores_ for lof in self.estimators_])

    def _score(self, X: Floats) -> Floats:
        members = zip(self.estimators_, self.subspaces_, strict=True)
        return self._combine([lof.outlier_scores(X[:, columns]) for lof, columns in members])

    def _combine(self, scores: list[Floats]) -> Floats:
        if self.combination == "sum":
            total: Floats = np.sum(scores, axis=0)
            return total
        rows = len(self.estimators_[0].outlier_scores_)
        places = [
            rows - np.searchsorted(np.sort(lof.outlier_scores_), each) + (turn + 1) / len(scores)
            for turn, (lof, each) in enumerate(zip(self.estimators_, scores, strict=True))
        ]
        best: Floats = -np.log(np.min(places, axis=0) / (rows + 1))
        return best

    def _threshold(self, scores: Floats) -> float:
        if self.combination == "sum":
            return tail_threshold(scores)
        # Places say nothing of how odd a row is, so flag as many as the summed factors would.
        sums = np.sum([lof.outlier_scores_ for lof in self.estimators_], axis=0)
        flagged = np.count_nonzero(sums > tail_threshold(sums))
        return float(np.sort(scores)[-1 - flagged])

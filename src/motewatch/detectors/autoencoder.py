"""An autoencoder's codes, judged by an ensemble of small kNN detectors."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.utils import check_random_state

from motewatch.core.arrays import Floats
from motewatch.detectors.base import Detector, check_count
from motewatch.detectors.decision import tail_threshold
from motewatch.detectors.kmeans import sample_rows
from motewatch.detectors.knn import KNNWeight

_TRAINING_ROWS = 10_000
_TRAINING_STEPS = 600
_BATCH = 128


class AutoencoderKNN(Detector):
    """Encode the rows, then compare each with random subsets (Song et al. 2017).

    The layers have half and a quarter as many units as there are columns. In each subset, a row's
    p-value is the share of members whose kNN weight is at least its own. It scores 1 - mean p, plus
    less than one member's share, growing with its weight, to order the rows that tie. The paper
    flags a fixed share of rows; here an outlier's weight must be unusual too.

    Parameters
    ----------
    n_estimators : how many subsets.
    subset_size : rows in each, which bounds the cost of scoring a row.
    n_neighbors : k.
    random_state : the seed.
    contamination : "auto", or the share of rows to flag.
    """

    def __init__(
        self,
        n_estimators: int = 11,
        subset_size: int = 500,
        n_neighbors: int = 10,
        *,
        random_state: int | None = 0,
        contamination: float | str = "auto",
    ) -> None:
        self.n_estimators = n_estimators
        self.subset_size = subset_size
        self.n_neighbors = n_neighbors
        self.random_state = random_state
        self.contamination = contamination

    def _train(self, X: Floats) -> None:
        self.scaler_ = StandardScaler().fit(X)
        rows = self.scaler_.transform(X).astype(np.float32)
        half, quarter = -(-X.shape[1] // 2), -(-X.shape[1] // 4)
        network = MLPRegressor(
            hidden_layer_sizes=(half, quarter, half),
            activation="tanh",
            batch_size=min(_BATCH, len(rows)),
            learning_rate_init=0.005,
            max_iter=min(200, -(-_TRAINING_STEPS * _BATCH // len(rows))),
            random_state=self.random_state,
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # The steps are a budget.
            network.fit(rows, rows.squeeze())
        self.coefs_, self.intercepts_ = network.coefs_[:2], network.intercepts_[:2]

    def _encode(self, X: Floats) -> Floats:
        hidden = np.tanh(self.scaler_.transform(X) @ self.coefs_[0] + self.intercepts_[0])
        # The code is taken before its activation, which would squeeze far rows together.
        codes: Floats = hidden @ self.coefs_[1] + self.intercepts_[1]
        return codes

    def _fit(self, X: Floats) -> Floats:
        count = check_count("n_estimators", self.n_estimators)
        size = min(check_count("subset_size", self.subset_size, 2), len(X))
        self._train(sample_rows(X, _TRAINING_ROWS, self.random_state))
        codes, random = self._encode(X), check_random_state(self.random_state)
        subsets = [random.choice(len(X), size, replace=False) for _ in range(count)]
        self.estimators_ = [KNNWeight(self.n_neighbors).fit(codes[rows]) for rows in subsets]
        weights = self._weights(codes)
        for own, rows, knn in zip(weights, subsets, self.estimators_, strict=True):
            own[rows] = knn.outlier_scores_
        means = weights.mean(axis=0)
        self.typical_weight_, self.unusual_weight_ = means.mean() or 1.0, tail_threshold(means)
        return self._combine(weights)

    def _score(self, X: Floats) -> Floats:
        return self._combine(self._weights(self._encode(X)))

    def _weights(self, codes: Floats) -> Floats:
        return np.array([knn.outlier_scores(codes) for knn in self.estimators_])

    def _combine(self, weights: Floats) -> Floats:
        below = [
            np.searchsorted(np.sort(knn.outlier_scores_), each)
            for knn, each in zip(self.estimators_, weights, strict=True)
        ]
        means = weights.mean(axis=0)
        places = np.sum(below, axis=0) + means / (means + self.typical_weight_)
        scores: Floats = places / (len(below) * len(self.estimators_[0].outlier_scores_))
        return scores

    def _threshold(self, scores: Floats) -> float:
        return float(self._combine(np.full((len(self.estimators_), 1), self.unusual_weight_))[0])

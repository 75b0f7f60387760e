"""The mean of several detectors' normalised scores."""

from collections.abc import Sequence

import numpy as np
from scipy.special import erf, gammainc
from sklearn.base import clone

from motewatch.core.arrays import Floats
from motewatch.core.errors import InputError
from motewatch.detectors.abod import AngleDetector, angle_oddness
from motewatch.detectors.base import Detector
from motewatch.detectors.registry import detector_class

_RATIOS = ("LOF", "PartitionLOF", "Parzen", "IDOS")


def oriented(detector: Detector, scores: Floats) -> Floats:
    """Scores that start at 0 for an ordinary row."""
    if isinstance(detector, AngleDetector):
        ordinary = angle_oddness(np.array([-detector.largest_factor_]))
        return np.maximum(angle_oddness(scores) - ordinary, 0)
    if type(detector).__name__ in _RATIOS:
        return np.maximum(scores - 1, 0)
    return scores - min(0.0, float(detector.outlier_scores_.min()))


def normalised(scores: Floats, fitted: Floats, scaling: str = "gaussian") -> Floats:
    """Map scores to [0, 1] by a distribution with the mean and deviation of ``fitted``."""
    finite = fitted[np.isfinite(fitted)]
    unit = float(np.abs(finite).max(initial=0)) or 1.0  # Squares of huge scores would overflow.
    mean, deviation = (
        (np.mean(finite / unit), np.std(finite / unit, ddof=1)) if len(finite) > 1 else (0, 0)
    )
    if deviation == 0:
        return np.isposinf(scores).astype(np.float64)
    if scaling == "gaussian":
        mapped = erf((scores / unit - mean) / (deviation * np.sqrt(2)))
    else:
        shape, scale = (mean / deviation) ** 2, deviation**2 / mean
        below_mean = gammainc(shape, shape)
        mapped = (gammainc(shape, np.maximum(scores / unit, 0) / scale) - below_mean) / (
            1 - below_mean
        )
    result: Floats = np.maximum(mapped, 0)
    return result


class Ensemble(Detector):
    """Average detectors on a common scale from 0 to 1 (Kriegel, Kroger, Schubert and Zimek 2011).

    The scores are not probabilities. The threshold is the highest score of a fitted row that no
    member flags, and at least 0.5.

    Parameters
    ----------
    detectors : estimators, or their names.
    scaling : "gaussian" or "gamma", the distribution assumed for each detector's scores.
    device : "cpu" or "cuda", for the detectors given by name.
    contamination : "auto", or the share of rows to flag.
    """

    def __init__(
        self,
        detectors: Sequence[Detector | str] = ("auto", "knn-weight", "lof", "pca"),
        *,
        scaling: str = "gaussian",
        device: str = "cpu",
        contamination: float | str = "auto",
    ) -> None:
        self.detectors = detectors
        self.scaling = scaling
        self.device = device
        self.contamination = contamination

    def _fit(self, X: Floats) -> Floats:
        if self.scaling not in ("gaussian", "gamma"):
            raise InputError(f"scaling must be 'gaussian' or 'gamma', not {self.scaling!r}")
        if isinstance(self.detectors, str) or not len(self.detectors):
            raise InputError(f"detectors must list at least one detector, not {self.detectors!r}")
        self.estimators_ = [make_detector(each, self.device).fit(X) for each in self.detectors]
        return self._combine([each.outlier_scores_ for each in self.estimators_])

    def _score(self, X: Floats) -> Floats:
        return self._combine([each.outlier_scores(X) for each in self.estimators_])

    def _combine(self, scores: list[Floats]) -> Floats:
        members = [
            normalised(oriented(each, found), oriented(each, each.outlier_scores_), self.scaling)
            for each, found in zip(self.estimators_, scores, strict=True)
        ]
        means: Floats = np.mean(members, axis=0)
        return means

    def _threshold(self, scores: Floats) -> float:
        votes = np.mean([each.labels_ < 0 for each in self.estimators_], axis=0)
        return float(scores[votes == 0].max(initial=0.5))


def make_detector(detector: Detector | str, device: str = "cpu") -> Detector:
    """An unfitted copy of a detector, or the default one of that name, searching on ``device``."""
    if not isinstance(detector, str | Detector):
        raise InputError(f"a detector must be a name or a motewatch estimator, not {detector!r}")
    made: Detector = detector_class(detector)() if isinstance(detector, str) else clone(detector)
    if device != "cpu" and "device" in made.get_params():
        made.set_params(device=device)
    return made

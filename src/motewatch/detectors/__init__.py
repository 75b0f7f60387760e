"""Outlier scores for the rows of a table, as scikit-learn estimators."""

from typing import TYPE_CHECKING, Any

from motewatch.detectors.registry import DETECTORS, detector_class

if TYPE_CHECKING:
    from motewatch.detectors.abod import ABOD, LBABOD, FastABOD
    from motewatch.detectors.aloci import ALOCI
    from motewatch.detectors.auto import AutoDetector
    from motewatch.detectors.autoencoder import AutoencoderKNN
    from motewatch.detectors.bagging import FeatureBagging
    from motewatch.detectors.db import DBOutlier
    from motewatch.detectors.ensemble import Ensemble
    from motewatch.detectors.fuzzy import FuzzyMinMax
    from motewatch.detectors.hilout import HilOut
    from motewatch.detectors.idos import IDOS
    from motewatch.detectors.kmeans import KMeansOutliers
    from motewatch.detectors.knn import KNN, KNNWeight
    from motewatch.detectors.loci import LOCI
    from motewatch.detectors.lof import LOF
    from motewatch.detectors.lpod import LPOD
    from motewatch.detectors.partition import PartitionLOF
    from motewatch.detectors.parzen import Parzen
    from motewatch.detectors.pca import PCAMinor
    from motewatch.detectors.shared_neighbors import SharedNeighbors
    from motewatch.detectors.sparsity import Sparsity
    from motewatch.detectors.subspace_clustering import SubspaceClustering
    from motewatch.detectors.svm import OneClassSVM

__all__ = [
    "ABOD",
    "ALOCI",
    "DETECTORS",
    "IDOS",
    "KNN",
    "LBABOD",
    "LOCI",
    "LOF",
    "LPOD",
    "AutoDetector",
    "AutoencoderKNN",
    "DBOutlier",
    "Ensemble",
    "FastABOD",
    "FeatureBagging",
    "FuzzyMinMax",
    "HilOut",
    "KMeansOutliers",
    "KNNWeight",
    "OneClassSVM",
    "PCAMinor",
    "PartitionLOF",
    "Parzen",
    "SharedNeighbors",
    "Sparsity",
    "SubspaceClustering",
    "detector_class",
]


def __getattr__(name: str) -> Any:
    # Loaded on first use: each detector pays only for its own imports.
    if name not in __all__:
        raise AttributeError(f"module 'motewatch.detectors' has no attribute {name!r}")
    return detector_class(name)


def __dir__() -> list[str]:
    return __all__

"""Where each detector lives, and what the command line calls it."""

from importlib import import_module
from typing import TYPE_CHECKING

from motewatch.core.errors import InputError

if TYPE_CHECKING:
    from motewatch.detectors.base import Detector

# Command-line name: (module, class).
DETECTORS = {
    "auto": ("auto", "AutoDetector"),
    "knn": ("knn", "KNN"),
    "knn-weight": ("knn", "KNNWeight"),
    "hilout": ("hilout", "HilOut"),
    "db": ("db", "DBOutlier"),
    "lof": ("lof", "LOF"),
    "partition-lof": ("partition", "PartitionLOF"),
    "loci": ("loci", "LOCI"),
    "aloci": ("aloci", "ALOCI"),
    "parzen": ("parzen", "Parzen"),
    "idos": ("idos", "IDOS"),
    "ensemble": ("ensemble", "Ensemble"),
    "pca": ("pca", "PCAMinor"),
    "sparsity": ("sparsity", "Sparsity"),
    "abod": ("abod", "ABOD"),
    "fast-abod": ("abod", "FastABOD"),
    "lb-abod": ("abod", "LBABOD"),
    "lpod": ("lpod", "LPOD"),
    "feature-bagging": ("bagging", "FeatureBagging"),
    "subspace-clustering": ("subspace_clustering", "SubspaceClustering"),
    "kmeans": ("kmeans", "KMeansOutliers"),
    "shared-neighbors": ("shared_neighbors", "SharedNeighbors"),
    "fuzzy-min-max": ("fuzzy", "FuzzyMinMax"),
    "one-class-svm": ("svm", "OneClassSVM"),
    "autoencoder": ("autoencoder", "AutoencoderKNN"),
}


def detector_class(name: str) -> "type[Detector]":
    """Find a detector by command-line or class name; case, ``-`` and ``_`` do not matter."""
    for known, (module, class_name) in DETECTORS.items():
        if _plain(name) in (_plain(known), _plain(class_name)):
            found: type[Detector] = getattr(
                import_module(f"motewatch.detectors.{module}"), class_name
            )
            return found
    raise InputError(f"there is no detector {name!r}; choose from {', '.join(DETECTORS)}")


def _plain(name: str) -> str:
    return name.lower().replace("-", "").replace("_", "")

"""One-pass models with bounded memory, which a sensor node could run.

Every model is a `StreamModel`: it scores a reading and then learns from it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from motewatch.streams.amnesic import Amnesic
    from motewatch.streams.base import StreamModel
    from motewatch.streams.bayes import ContextBayes
    from motewatch.streams.clusters import FixedWidthClusters
    from motewatch.streams.density import (
        DistanceOutliers,
        KernelDensity,
        MDEFOutliers,
        jensen_shannon,
    )
    from motewatch.streams.differences import Differences
    from motewatch.streams.hypergrid import HyperGrid
    from motewatch.streams.kalman import KalmanDetector
    from motewatch.streams.lof import SlidingLOF
    from motewatch.streams.twochannel import TwoChannel
    from motewatch.streams.wavelet import WarpingOutliers, WaveletOutliers, dtw_distance

__all__ = [
    "Amnesic",
    "ContextBayes",
    "Differences",
    "DistanceOutliers",
    "FixedWidthClusters",
    "HyperGrid",
    "KalmanDetector",
    "KernelDensity",
    "MDEFOutliers",
    "SlidingLOF",
    "StreamModel",
    "TwoChannel",
    "WarpingOutliers",
    "WaveletOutliers",
    "all_models",
    "dtw_distance",
    "jensen_shannon",
]

# Loaded on first use, so that a program pays only for the models it runs.
_HOMES = {
    "Amnesic": "amnesic",
    "ContextBayes": "bayes",
    "Differences": "differences",
    "DistanceOutliers": "density",
    "FixedWidthClusters": "clusters",
    "HyperGrid": "hypergrid",
    "KalmanDetector": "kalman",
    "KernelDensity": "density",
    "MDEFOutliers": "density",
    "SlidingLOF": "lof",
    "StreamModel": "base",
    "TwoChannel": "twochannel",
    "WarpingOutliers": "wavelet",
    "WaveletOutliers": "wavelet",
    "dtw_distance": "wavelet",
    "jensen_shannon": "density",
}


def all_models() -> "dict[str, type[StreamModel]]":
    """Every model's class, by name."""
    found = {name: __getattr__(name) for name in _HOMES if name != "StreamModel"}
    return {name: member for name, member in found.items() if isinstance(member, type)}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'motewatch.streams' has no attribute {name!r}")
    return getattr(import_module(f"motewatch.streams.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

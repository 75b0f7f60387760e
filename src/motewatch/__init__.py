"""Outlier detection for sensor networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from motewatch.core.errors import InputError, MotewatchError

if TYPE_CHECKING:
    from motewatch.api.archive import scan_archive
    from motewatch.api.evaluate import evaluate
    from motewatch.api.monitor import Monitor
    from motewatch.api.rank import rank
    from motewatch.api.rank_graph import rank_graph
    from motewatch.api.result import ScanResult
    from motewatch.api.scan import scan
    from motewatch.api.simulate import simulate
    from motewatch.core.threads import limit_threads

__all__ = [
    "InputError",
    "Monitor",
    "MotewatchError",
    "ScanResult",
    "evaluate",
    "limit_threads",
    "rank",
    "rank_graph",
    "scan",
    "scan_archive",
    "simulate",
]

# Loaded on first use, so that `motewatch --help` does not wait for Numba and Polars.
_HOMES = {
    "Monitor": "api.monitor",
    "ScanResult": "api.result",
    "evaluate": "api.evaluate",
    "limit_threads": "core.threads",
    "rank": "api.rank",
    "rank_graph": "api.rank_graph",
    "scan": "api.scan",
    "scan_archive": "api.archive",
    "simulate": "api.simulate",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'motewatch' has no attribute {name!r}")
    return getattr(import_module(f"motewatch.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

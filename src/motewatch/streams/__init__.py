"""One-pass models with bounded memory, which a sensor node could run.

Every model is a `StreamModel`: it scores a reading and then learns from it.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from motewatch.streams.base import StreamModel

__all__ = ["StreamModel"]

# Loaded on first use, so that a program pays only for the models it runs.
_HOMES = {"StreamModel": "base"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'motewatch.streams' has no attribute {name!r}")
    return getattr(import_module(f"motewatch.streams.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

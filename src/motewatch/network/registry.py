"""Finds the protocols in `motewatch.network.protocols`."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from typing import get_args

from motewatch.core.errors import InputError
from motewatch.network import protocols
from motewatch.network.protocol import Family, Protocol


@cache
def all_protocols() -> dict[str, type[Protocol]]:
    """Every protocol by name: the baseline, then detection, aggregation and acquisition."""
    found = {
        member
        for module in iter_modules(protocols.__path__)
        for member in vars(import_module(f"{protocols.__name__}.{module.name}")).values()
        if isinstance(member, type) and issubclass(member, Protocol) and "name" in vars(member)
    }
    ordered = sorted(found, key=lambda one: (get_args(Family).index(one.family), one.name))
    return {protocol.name: protocol for protocol in ordered}


def find_protocol(name: str) -> type[Protocol]:
    """The protocol of that name, in any letter case."""
    known = all_protocols()
    try:
        return known[name.strip().lower()]
    except KeyError:
        raise InputError(f"no protocol is named {name!r}; choose from {', '.join(known)}") from None

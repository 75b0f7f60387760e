"""What a user may state about the variables, in a small TOML file. All of it is optional."""

import os
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from motewatch.core.errors import InputError

QUANTITIES = ("level", "angle", "counter", "state")
Config = str | os.PathLike[str] | Mapping[str, Any] | None


@dataclass(frozen=True)
class Stated:
    """One variable's settings; None leaves it to the data."""

    kind: str | None = None
    min: float | None = None
    max: float | None = None
    on_change: bool | None = None
    sensitivity: float | None = None


@dataclass(frozen=True)
class Settings:
    """``sensitivity`` multiplies the odds that a reading is wrong."""

    sensitivity: float = 1.0
    variables: dict[str, Stated] = field(default_factory=dict)

    def of(self, variable: str) -> Stated:
        """What holds for one variable."""
        stated = self.variables.get(variable, Stated())
        return replace(stated, sensitivity=stated.sensitivity or self.sensitivity)

    def require_known(self, variables: list[str]) -> None:
        """Refuse settings for a variable that is not there, which is most often a typing slip."""
        for name in self.variables.keys() - set(variables):
            raise InputError(f"the settings name {name!r}, but the variables are {variables}")


def load_settings(config: Config) -> Settings:
    """Read a TOML file, or a mapping of the same shape."""
    if config is None or isinstance(config, Mapping):
        return _parse(config or {}, "the settings")
    try:
        return _parse(tomllib.loads(Path(config).read_text("utf-8-sig")), os.fspath(config))
    except (OSError, UnicodeError, tomllib.TOMLDecodeError) as error:
        raise InputError(f"{config}: {getattr(error, 'strerror', error)}") from error


def _parse(table: Mapping[str, Any], place: str) -> Settings:
    _check_keys(table, ["sensitivity", "variables"], place)
    overall = _stated({"sensitivity": table.get("sensitivity", 1.0)}, place)
    variables = table.get("variables", {})
    if not isinstance(variables, Mapping):
        raise InputError(f"{place}: write each variable as a table, such as [variables.rain]")
    return Settings(
        overall.sensitivity or 1.0,
        {name: _stated(own, f"{place}, [variables.{name}]") for name, own in variables.items()},
    )


def _stated(table: Any, place: str) -> Stated:
    _check_keys(table, [each.name for each in fields(Stated)], place)
    stated = Stated(**table)
    for name in ("min", "max", "sensitivity"):
        number = getattr(stated, name)
        if number is not None and (type(number) not in (int, float) or number != number):
            raise InputError(f"{place}: {name} must be a number, not {number!r}")
    if stated.kind not in (None, *QUANTITIES):
        raise InputError(f"{place}: kind must be one of {QUANTITIES}, not {stated.kind!r}")
    if not isinstance(stated.on_change, bool | None):
        raise InputError(f"{place}: on_change must be true or false, not {stated.on_change!r}")
    if stated.sensitivity is not None and not 0.01 <= stated.sensitivity <= 100:
        raise InputError(f"{place}: sensitivity must be from 0.01 to 100")
    if stated.min is not None and stated.max is not None and stated.min >= stated.max:
        raise InputError(f"{place}: min must be below max")
    return stated


def _check_keys(table: Any, known: list[str], place: str) -> None:
    if not isinstance(table, Mapping):
        raise InputError(f"{place}: expected a table with keys from {known}")
    for key in table.keys() - set(known):
        hint = get_close_matches(key, known, 1) or known
        raise InputError(f"{place}: unknown setting {key!r}; use {' or '.join(hint)}")

"""Saved models: arrays in an ``.npz`` file with a versioned JSON header, and never pickle."""

import json
import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from motewatch.core.arrays import Array
from motewatch.core.errors import InputError
from motewatch.core.output import staged

FORMAT_VERSION = 1
Place = str | os.PathLike[str] | BinaryIO


def save_state(
    place: Place, kind: str, header: Mapping[str, Any], arrays: Mapping[str, Array]
) -> None:
    """Store a model of the given ``kind``. A path is replaced whole or not at all."""
    if isinstance(place, str | os.PathLike):
        path = Path(place)
        with staged(path.parent) as scratch, (scratch / path.name).open("wb") as file:
            save_state(file, kind, header, arrays)
        return
    text = json.dumps({"format": FORMAT_VERSION, "kind": kind, "header": header})
    np.savez(place, allow_pickle=False, __header__=np.array(text.encode()), **arrays)


def load_state(place: Place, kind: str) -> tuple[dict[str, Any], dict[str, Array]]:
    """Read back the header and arrays that `save_state` stored. The caller checks shapes."""
    name = os.fspath(place) if isinstance(place, str | os.PathLike) else "the saved state"
    try:
        with np.load(place, allow_pickle=False) as stored:
            arrays = dict(stored)
        envelope = json.loads(arrays.pop("__header__").item())
        version, found, header = int(envelope["format"]), envelope["kind"], envelope["header"]
    except (zipfile.BadZipFile, EOFError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{name}: damaged, or not a saved motewatch model") from error
    if version > FORMAT_VERSION:
        raise InputError(f"{name}: saved in format {version} by a newer motewatch; upgrade")
    if found != kind:
        raise InputError(f"{name}: holds a {found}, not a {kind}")
    return header, arrays

"""The files in which one stage of a scan hands its work to the next."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from motewatch.core.errors import InputError


def require(folder: Path) -> None:
    """Refuse to work on a machine that lacks this part of the output folder."""
    if not folder.exists():
        raise InputError(
            f"a worker cannot see {folder}; the output folder must have the same path on every "
            "machine"
        )


@contextmanager
def whole(path: Path) -> Iterator[Path]:
    """Yield a path that then becomes ``path``. A task may be cut short, or be run twice."""
    draft = path.with_name(f"draft-{uuid.uuid4().hex}{path.suffix}")
    yield draft
    draft.replace(path)


def write_frame(frame: pl.DataFrame, path: Path) -> None:
    """Store a frame for a later stage."""
    with whole(path) as draft:
        frame.write_ipc(draft, compression="lz4")


def read_frame(path: Path) -> pl.DataFrame:
    """What `write_frame` stored."""
    with path.open("rb") as file:
        return pl.read_ipc(file)

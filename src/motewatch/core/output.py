"""Write files so that a failure leaves earlier output whole, and text stays text."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from motewatch.core.errors import InputError


@contextmanager
def staged(folder: str | os.PathLike[str], inputs: tuple[Path, ...] = ()) -> Iterator[Path]:
    """Yield a scratch folder whose files move into ``folder`` only if the block succeeds.

    Nothing moves if that would replace one of ``inputs``.
    """
    target = Path(folder)
    if target.exists() and not target.is_dir():
        raise InputError(f"{target}: the output must be a folder, but this is a file")
    target.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".writing-", dir=target) as scratch:
        yield Path(scratch)
        moves = {path: target / path.name for path in Path(scratch).iterdir()}
        for written, final in moves.items():
            if final.is_dir():
                raise InputError(f"{final}: a folder is in the way of this output file")
            if final.exists() and any(path.exists() and final.samefile(path) for path in inputs):
                raise InputError(
                    f"{final}: the output would replace this input; write it elsewhere"
                )
            with written.open("rb+") as file:
                os.fsync(file.fileno())
        for written, final in moves.items():
            written.replace(final)


def inert(text: pl.Expr) -> pl.Expr:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    return text.str.replace(r"^(\s*[=+\-@]|[\t\r])", "'${1}")


def _as_json(lists: pl.Series) -> pl.Series:
    """Most lists of a long table are empty, so only the others pass through Python."""
    filled = lists.list.len().ne_missing(0).arg_true()
    texts = [json.dumps(cell, ensure_ascii=False) for cell in lists.gather(filled).to_list()]
    blank = pl.repeat("[]", len(lists), eager=True).alias(lists.name)
    return blank.scatter(filled, pl.Series(texts, dtype=pl.String))


def write_csv(frame: pl.DataFrame, path: Path) -> None:
    """Write a CSV file in which lists are JSON and no cell or header is a formula."""
    lists = [_as_json(column) for column in frame if column.dtype == pl.List]
    texts = pl.selectors.string(include_categorical=True) | pl.selectors.enum()
    safe = frame.with_columns(lists).with_columns(inert(texts.as_expr().cast(pl.String)))
    safe.columns = pl.select(inert(pl.lit(pl.Series(frame.columns)))).to_series().to_list()
    safe.write_csv(path)

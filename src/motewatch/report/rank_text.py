"""A ranking, for the terminal."""

from pathlib import Path

import polars as pl

from motewatch.core.text import printable


def headline(outliers: int, total: int, noun: str) -> str:
    """How many of the rows, snapshots or nodes are outliers."""
    verdict = "is an outlier" if outliers == 1 else "are outliers"
    return f"{f'{outliers:,}' if outliers else 'None'} of {total:,} {noun}s {verdict}."


def ranking_text(title: str, top: pl.DataFrame, notes: list[str], report: Path) -> str:
    """The top rows in aligned columns, one to a line, with no control characters."""
    keys = [name for name in ("rank", "row", "label", "node") if name in top and top[name].count()]
    cells = [[*keys, "score", "outlier", "why"]]
    for row in top.iter_rows(named=True):
        verdict = [f"{row['score']:.3g}", "yes" if row["outlier"] else "no", row["summary"]]
        cells.append([*("" if row[key] is None else str(row[key])[:40] for key in keys), *verdict])
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    listing = ["  ".join([*map(str.rjust, row[:-1], widths), row[-1]]) for row in cells]
    lines = [title, "", *(listing if top.height else []), "", *notes, f"Report: {report}"]
    return "\n".join(map(printable, lines))

"""One pass over an archive, which counts it and leaves it in batches for workers to deal out."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from motewatch.core.arrays import Ints
from motewatch.core.errors import InputError
from motewatch.readings.load import naming

BATCH_READINGS = 4_000_000

# Files of ticks, sensor codes and a column for each of the variables named.
Batch = dict[Path, list[str]]


@dataclass(frozen=True)
class Census:
    """``numbers`` turns a batch's codes into places among ``sensors``; -1 if it gave no value.

    By variable, ``counts`` has each sensor's number of values, and ``moments`` a sorted sample
    of their times, in ticks.
    """

    batches: list[Batch]
    sensors: list[str]
    numbers: Ints
    counts: dict[str, Ints]
    moments: dict[str, Ints]


def take_census(rows: pl.LazyFrame, stride: int, work: Path) -> Census:
    """Count the rows of `scan_lazily`, and sample the time of every ``stride``-th value."""
    ids = pl.Categories.random()
    # Its codes last only as long as some column has the type.
    coded = pl.Series(dtype=pl.Categorical(ids))
    rows = rows.with_columns(pl.col("time").to_physical(), pl.col("sensor").cast(coded.dtype))
    batches: list[Batch] = []
    tallies: dict[str, Ints] = defaultdict(lambda: np.zeros(0, np.int64))
    moments: dict[str, list[Ints]] = defaultdict(list)
    passed: Counter[str] = Counter()
    for parts in _batches(rows):
        batches.append({})
        for frame, names in parts:
            path = work / f"batch-{len(batches)}-{len(batches[-1])}"
            part = frame.with_columns(pl.col("sensor").to_physical())
            part.write_ipc(path, compression="uncompressed")
            batches[-1][path] = names
            for name, values in zip(names, part.get_columns()[2:], strict=True):
                given = part.select("time", "sensor").filter(values.is_not_nan())
                tally = np.bincount(given["sensor"].to_numpy(), minlength=len(tallies[name]))
                tally[: len(tallies[name])] += tallies[name]
                tallies[name] = tally
                times = given["time"].gather_every(stride, -passed[name] % stride)
                moments[name].append(times.to_numpy().copy())
                passed[name] += given.height
    if not passed.total():
        raise InputError("the archive has no readings")
    sensors = ids.to_series()
    counts = {
        name: np.pad(tallies[name], (0, len(sensors) - len(tallies[name]))) for name in +passed
    }
    order = sensors.arg_sort().to_numpy()
    order = order[np.any([own[order] for own in counts.values()], axis=0)]
    numbers = np.full(len(sensors), -1)
    numbers[order] = np.arange(len(order))
    return Census(
        batches,
        sensors.gather(order).to_list(),
        numbers,
        {name: own[order] for name, own in counts.items()},
        {name: np.sort(np.concatenate(moments[name])) for name in counts},
    )


def _batches(rows: pl.LazyFrame) -> Iterator[list[tuple[pl.DataFrame, list[str]]]]:
    """Each batch as frames of ``time``, ``sensor`` and values, with their variables."""
    columns = rows.collect_schema().names()[2:]
    stacked = "variable" in columns
    size = BATCH_READINGS // (1 if stacked else len(columns))
    with naming("the archive"):
        for batch in rows.collect_batches(chunk_size=size, engine="streaming"):
            if stacked:
                parts = batch.partition_by("variable", as_dict=True, include_key=False)
                yield [(part, [str(name)]) for (name,), part in parts.items()]
            else:
                yield [(batch, columns)]

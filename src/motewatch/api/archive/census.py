"""One pass over an archive, which counts it and leaves it in batches to be dealt to the pieces."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from motewatch.api.archive.scratch import require, write_frame
from motewatch.core.arrays import Ints
from motewatch.core.errors import InputError
from motewatch.readings.extent import Extent, join_extents, measure_extent, micros
from motewatch.readings.lazy import Portion, seen_by_worker
from motewatch.readings.load import naming

BATCH_READINGS = 4_000_000

# Files of ticks, sensor codes and a column for each of the variables named.
Batch = dict[Path, list[str]]


@dataclass(frozen=True)
class Census:
    """The ``sensors`` that gave a value, and each variable's extent.

    Every batch comes with the numbers that its codes have among the sensors, or -1.
    """

    batches: list[tuple[Batch, Ints]]
    sensors: list[str]
    extents: dict[str, Extent]


def bundles(portions: list[Portion]) -> list[Portion]:
    """Join runs of small portions that have the same columns, up to the size of a batch."""
    runs: list[list[Portion]] = []
    size, columns = 0, None
    for portion in portions:
        size, before, columns = size + portion.readings, columns, portion.rows.collect_schema()
        if size > BATCH_READINGS or columns != before:
            runs.append([])
            size = portion.readings
        runs[-1].append(portion)
    return [
        Portion(
            run[0].label + (f" to {run[-1].label}" if len(run) > 1 else ""),
            pl.concat(each.rows for each in run),
            sum(each.readings for each in run),
        )
        for run in runs
    ]


def count_portion(portion: Portion, stem: Path) -> Census:
    """Count a portion, and store its batches under names that begin with ``stem``."""
    require(stem.parent)
    ids = pl.Categories.random()
    # Its codes last only as long as some column has the type.
    coded = pl.Series(dtype=pl.Categorical(ids))
    batches: list[Batch] = []
    extents: dict[str, Extent] = {}
    for parts in _batches(replace(portion, rows=portion.rows.cast({"sensor": coded.dtype}))):
        batches.append({})
        for frame, names in parts:
            path = stem.with_name(f"{stem.name}-{len(batches)}-{len(batches[-1])}")
            part = frame.with_columns(pl.col("sensor").to_physical())
            write_frame(part, path)
            batches[-1][path] = names
            times, codes = micros(part["time"]), part["sensor"].to_numpy()
            for name, values in zip(names, part.get_columns()[2:], strict=True):
                _add(extents, name, measure_extent(times, codes, values.to_numpy()))
    sensors = ids.to_series().to_list()
    return Census([(batch, np.arange(len(sensors))) for batch in batches], sensors, extents)


def join_counts(parts: Iterable[Census]) -> Census:
    """The census of the whole archive, with its sensors in order."""
    met: dict[str, int] = {}
    batches: list[tuple[Batch, Ints]] = []
    extents: dict[str, Extent] = {}
    for part in parts:
        own = np.array([met.setdefault(name, len(met)) for name in part.sensors], np.int64)
        batches += [(batch, own[codes]) for batch, codes in part.batches]
        for name, extent in part.extents.items():
            _add(extents, name, extent.renumbered(own, len(met)))
    extents = {name: extent for name, extent in extents.items() if extent.total}
    if not extents:
        raise InputError("the archive has no readings")
    heard = set(np.concatenate([np.flatnonzero(each.counts) for each in extents.values()]).tolist())
    sensors = sorted(name for name, number in met.items() if number in heard)
    numbers = np.full(len(met), -1)
    numbers[[met[name] for name in sensors]] = np.arange(len(sensors))
    return Census(
        [(batch, numbers[codes]) for batch, codes in batches],
        sensors,
        {name: extent.renumbered(numbers, len(sensors)) for name, extent in extents.items()},
    )


def _add(extents: dict[str, Extent], name: str, more: Extent) -> None:
    extents[name] = join_extents(extents[name], more) if name in extents else more


def _batches(portion: Portion) -> Iterator[list[tuple[pl.DataFrame, list[str]]]]:
    """Each batch as frames of ``time``, ``sensor`` and values, with their variables."""
    with naming(portion.label), seen_by_worker():
        columns = portion.rows.collect_schema().names()[2:]
        stacked = "variable" in columns
        size = BATCH_READINGS // (1 if stacked else len(columns))
        for batch in portion.rows.collect_batches(chunk_size=size, engine="streaming"):
            if stacked:
                parts = batch.partition_by("variable", as_dict=True, include_key=False)
                yield [(part, [str(name)]) for (name,), part in parts.items()]
            elif batch.height:
                yield [(batch, columns)]

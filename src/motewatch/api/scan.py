"""Scan a sensor network's readings."""

from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import polars as pl

from motewatch.api.result import ScanResult
from motewatch.core.kernel import COMPILING, announcing
from motewatch.core.progress import Progress, unreported
from motewatch.core.threads import balanced_map, thread_map
from motewatch.diagnosis.conclusions import conclude, finish, notes_on, oddities
from motewatch.diagnosis.examination import Examination, examine
from motewatch.diagnosis.incidents import incident_frame
from motewatch.diagnosis.methods import check_method
from motewatch.diagnosis.schema import aggregates_schema
from motewatch.diagnosis.settings import Config, load_settings
from motewatch.diagnosis.trust import rate_sensors
from motewatch.readings import Readings, ReadOptions, read_readings
from motewatch.readings.series import Series, by_variable, to_series

_SLICE = 131_072


def scan(
    data: Any,
    sensors: Any = None,
    *,
    options: ReadOptions | None = None,
    config: Config = None,
    method: str | None = None,
    progress: Progress | None = None,
) -> ScanResult:
    """Find the wrong readings, the broken or lying sensors and the real events.

    Parameters
    ----------
    data
        One or more files, a folder, or a Polars or pandas frame; long or wide.
    sensors
        Positions, as a file or frame of ``sensor`` with ``x, y`` in metres or ``lat, lon``.
    options
        How to read ``data``, where that cannot be recognised.
    config
        A TOML file, or a mapping of the same shape, that states ranges, kinds and sensitivity.
    method
        The name of a published detector to use in place of the default model.
    progress
        Called with what is being done and the share of the work that is finished.

    Examples
    --------
    >>> from motewatch.readings.generate import clean_network
    >>> result = scan(clean_network(8, 3).frame())
    >>> result.sensors.height
    8
    """
    report = progress or unreported
    settings = load_settings(config)
    check_method(method)
    report("Reading", 0.0)
    source = data if isinstance(data, Readings) else read_readings(data, sensors, options)
    frame = source.frame
    time: Any = frame.schema["time"]
    variables = dict(by_variable(frame)) or {"": frame}
    settings.require_known(list(variables))

    shares = [0.1]
    with announcing(lambda: report(COMPILING, sum(shares))):
        arranged = dict(zip(variables, thread_map(to_series, variables.values()), strict=True))
        present = {name: series for name, (series, _) in arranged.items() if series.sensors}

        def whole(variable: str, _sensors: list[str]) -> Series:
            return present[variable]

        def check(variable: str) -> Examination:
            report(f"Checking {variable}", sum(shares))
            rows, stated = variables[variable], settings.of(variable)
            if source.on_change and stated.on_change is None:
                stated = replace(stated, on_change=True)
            others = {name: partial(whole, name) for name in present if name != variable}
            found = examine(
                variable, rows, arranged.pop(variable), source.positions, stated, method, others
            )
            shares.append(0.8 * rows.height / frame.height)
            return found

        examined = balanced_map(check, {name: len(each.values) for name, each in present.items()})
        present.clear()
        report("Explaining", 0.9)
        incidents = conclude(list(examined.values()), source.units, time)
        notes = list(source.notes)
        for variable, each in examined.items():
            notes += notes_on(variable, each.quantity, oddities(each))

        def complete(variable: str) -> tuple[pl.DataFrame, pl.DataFrame, list[pl.DataFrame]]:
            found = examined.pop(variable, None)
            homes = found.homes if found else []
            rows, totals = finish(variables[variable], found, homes, incidents)
            return _with_text(rows, variable), rows, totals

        texts, coded, totals = zip(*thread_map(complete, variables), strict=True)
    aggregates = chain([pl.DataFrame(schema=aggregates_schema(time))], *totals)
    listed = incident_frame(incidents, time)
    rated = rate_sensors(pl.concat(coded), listed)
    report("Done", 1.0)
    return ScanResult(
        pl.concat(texts),
        listed,
        rated,
        pl.concat(aggregates),
        source.positions,
        source.units,
        notes,
        source,
    )


def _with_text(rows: pl.DataFrame, variable: str) -> pl.DataFrame:
    """Turn the Enums into text, faster than a cast does and in half the memory."""
    names: pl.Series = rows.schema["sensor"].categories  # type: ignore[attr-defined]
    rows = rows.with_columns(sensor=names.gather(rows["sensor"].to_physical()))
    # Every slice shares one buffer for the variable's name.
    label = pl.Series("variable", [variable]).new_from_index(0, min(rows.height, _SLICE))
    starts = range(0, max(rows.height, 1), _SLICE)
    return pl.concat(
        rows.slice(at, _SLICE).with_columns(label[: rows.height - at]) for at in starts
    )

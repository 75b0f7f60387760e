"""How far each sensor can be trusted, and what to do about it."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import polars as pl

from motewatch.diagnosis.schema import FLAGGED, Flag, sensors_schema

REMEDIES = {
    "spike": "Check its wiring, connectors and power supply: its {} spikes.",
    "stuck": "Restart it, and check its battery and probe: its {} sticks.",
    "offset": "Check its mounting and recalibrate it: its {} is shifted.",
    "drift": "Clean and recalibrate it, and check its battery: its {} drifts.",
    "noise": "Check its connectors, shielding and battery: its {} is noisy.",
    "impossible": "Check its battery and probe, or replace it: it sends impossible {} values.",
    "replay": "Check its firmware and who has access to it: it replays old {} readings.",
    "clone": "Check its id, its wiring and who has access to it: its {} copies another sensor's.",
    "undecided": "Take a reference reading beside it: its {} moved in a way that may not be real.",
}
LYING = "Check who has access to it, and what it shares with the others: their {} shifts as one."
CLOCK = "Set its clock: its {} is right, but stamped whole hours off."
SILENT = "Check its battery and radio: it has stopped sending {}."
GAPS = "It is heard now, but was silent for long. If that happens again, check its power and radio."
# A fault that ended within this share of the record's end is taken to be still there.
RECENT = 0.01
LASTING = 10


def rate_sensors(readings: pl.DataFrame, incidents: pl.DataFrame) -> pl.DataFrame:
    """The ``sensors`` frame for a result's other two."""
    return rate_tallies(tally(readings.lazy()).collect(), incidents)


def tally(readings: pl.LazyFrame) -> pl.LazyFrame:
    """Each sensor's counts of readings, and the ticks of its first and last."""
    flag, time = pl.col("flag"), pl.col("time").to_physical()
    return readings.group_by("sensor").agg(
        rows=pl.len().cast(pl.Int64),
        flagged=flag.is_in(FLAGGED).sum().cast(pl.Int64),
        unchecked=(flag == int(Flag.UNCHECKED)).sum().cast(pl.Int64),
        empty=(flag == int(Flag.MISSING)).sum().cast(pl.Int64),
        first=time.min(),
        last=time.filter(flag != int(Flag.MISSING)).max().fill_null(time.max()),
    )


def rate_tallies(tallies: pl.DataFrame, incidents: pl.DataFrame) -> pl.DataFrame:
    """The ``sensors`` frame, from what `tally` counted."""
    troubles = (
        incidents.filter(pl.col("kind") != "event")
        .select(
            "kind",
            "variable",
            sensor="sensors",
            end=pl.col("end").to_physical(),
            readings=pl.col("readings") / pl.col("sensors").list.len(),
            alone=pl.col("sensors").list.len() <= 2,
            lying=pl.col("group").is_not_null() | pl.col("kind").is_in(["replay", "clone"]),
            clock=pl.col("summary").str.contains(r"had a clock \d hours? "),
            silent=pl.col("summary").str.contains(" sent no .* since ")
            & (pl.col("kind") == "dropout"),
        )
        .explode("sensor")
    )
    by_sensor = defaultdict(list)
    for trouble in troubles.iter_rows(named=True):
        by_sensor[trouble["sensor"]].append(trouble)
    rows = [_rate(own, by_sensor[own["sensor"]]) for own in tallies.iter_rows(named=True)]
    return pl.DataFrame(rows, sensors_schema(), orient="row").sort("trust", "sensor")


def _rate(counts: Mapping[str, Any], troubles: list[dict[str, Any]]) -> tuple[Any, ...]:
    given = counts["rows"] - counts["empty"]
    gaps = [each for each in troubles if each["kind"] == "dropout"]
    absent = max(counts["empty"], sum(each["readings"] for each in gaps))
    flagged, missing = counts["flagged"] / max(given, 1), absent / max(given + absent, 1)
    faults = [each for each in troubles if each["kind"] != "dropout" and each["readings"]]
    lasting = [each for each in faults if each["readings"] >= LASTING and each["kind"] != "spike"]
    recent = counts["last"] - RECENT * (counts["last"] - counts["first"])
    current = [each for each in lasting if each["end"] >= recent and each["kind"] != "undecided"]
    sure = sum(each["readings"] for each in faults if each["kind"] != "undecided")
    lies = [each for each in faults if each["lying"]]
    # A brief coincidence among a sensor's many faults does not make it a liar.
    lied = sum(each["readings"] for each in lies)
    lies = lies if lied >= max(sure / 2, 0.003 * given) else []
    wrong = (min(sure, counts["flagged"]) + counts["flagged"]) / 2 / max(given, 1)
    silences = [each for each in gaps if each["silent"]]

    trust = math.exp(-6 * wrong) * (1 - missing / 3)
    trust *= (0.4 if current else 1) * (0.6 if lies else 1) * (0.7 if silences else 1)
    if lies:
        status, advice = "lying", _remedy(lies)
    elif current:
        status, advice = "failed" if flagged > 0.02 else "faulty", _remedy(current)
    elif silences:
        status, advice = "silent", SILENT.format(silences[0]["variable"])
    elif sure >= 0.02 * given > 0:
        status, advice = "faulty", _remedy(faults)
    elif lasting or flagged >= 0.002:
        status, advice = "watch", f"It is in line now. If that changes: {_remedy(faults)}"
    elif sum(each["readings"] for each in gaps if each["alone"]) >= 0.03 * given > 0:
        status, advice = "watch", GAPS
    elif 2 * counts["unchecked"] > given or not given:
        status, trust = "unchecked", min(trust, 0.5)
        advice = "It has too little history, or too little change, to be checked. Collect more."
    else:
        status, advice = "healthy", "Nothing to do."
    return counts["sensor"], trust, status, advice, flagged, missing


def _remedy(faults: list[dict[str, Any]]) -> str:
    if not faults:
        return "Compare it with a reference."
    worst = max(faults, key=lambda each: each["readings"])
    if worst["clock"]:
        return CLOCK.format(worst["variable"])
    joint = worst["lying"] and worst["kind"] in ("offset", "drift")
    return (LYING if joint else REMEDIES[worst["kind"]]).format(worst["variable"])

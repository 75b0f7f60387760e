"""From the findings on every variable to incidents, and each reading's final flag."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import count

import numpy as np
import polars as pl

from motewatch.core.arrays import Array, Bools, Floats, Ints
from motewatch.diagnosis import incidents as make
from motewatch.diagnosis.aggregates import aggregate_series
from motewatch.diagnosis.companions import settle_disputes
from motewatch.diagnosis.corroboration import DOUBTFUL, Trace, corroborate
from motewatch.diagnosis.estimates import undo_shifts
from motewatch.diagnosis.examination import Account, Marking
from motewatch.diagnosis.findings import Finding
from motewatch.diagnosis.groups import event_groups, liar_groups
from motewatch.diagnosis.incidents import Incident
from motewatch.diagnosis.quantity import Quantity
from motewatch.diagnosis.schema import KINDS, Flag, verdict_columns
from motewatch.diagnosis.sentences import Narrator
from motewatch.diagnosis.verdicts import Mark

# An event that has grown for this many readings, and still does, may be a slow lie.
PASSING = 200


def explain(
    findings: list[Finding],
    near: Ints,
    narrator: Narrator,
    traces: Mapping[str, Trace],
    doubtful: Mapping[str, float],
    next_group: Callable[[list[Finding]], int],
) -> list[Incident]:
    """Events, lies and plain faults among one variable's findings. The faint ones are dropped."""
    incidents, told = [], set()
    movers = [] if narrator.quantity.erratic else findings
    for group in event_groups(movers, near):
        members = narrator.names(sorted({finding.sensor for finding in group}))
        start, end = min(each.start for each in group), max(each.end for each in group)
        span = start / narrator.per_second, end / narrator.per_second
        grounds, doubted = corroborate(narrator.variable, members, span, traces, doubtful)
        if not doubted and (reason := _unlike_an_event(group, narrator)):
            grounds, doubted = reason, True
        incidents.append(make.event(group, narrator, grounds, doubted))
        told.update(group)
    for lone in movers:
        if lone not in told and make.is_stark(lone):
            grounds = "It came and went as an event does, but no neighbour saw it."
            incidents.append(make.event([lone], narrator, grounds, doubted=True))
    faults = [
        each
        for each in findings
        if make.is_convincing(each, narrator.quantity) and each not in told
    ]
    for group in liar_groups(faults, len(near)):
        number, liars = next_group(group), dict.fromkeys(each.sensor for each in group)
        for finding in group:
            incidents.append(make.fault(finding, narrator, liars))
            incidents[-1].group = number
        told.update(group)
    return incidents + [make.fault(each, narrator) for each in faults if each not in told]


def _unlike_an_event(group: list[Finding], narrator: Narrator) -> str:
    """Why the course of a joint movement casts doubt on it, if it does."""
    readings = sum(each.count for each in group)
    if 2 * sum(each.count for each in group if each.mark == Mark.WRONG) > readings:
        return "They moved together, but not as events usually come and go."
    growing = [e for e in group if e.end >= narrator.heard[e.sensor] and e.rate * e.peak > 0]
    if 2 * sum(each.count for each in growing if each.count >= PASSING) > readings:
        return "They moved together, but an event passes and this has only grown."
    return ""


def conclude(
    accounts: Sequence[Account], units: dict[str, str], time: pl.Datetime
) -> list[Incident]:
    """Every incident of a scan, worst first and numbered from 1."""
    traces = {each.variable: each.trace for each in accounts if each.trace}
    if any(finding.companion for each in accounts for finding in each.homes):
        settle_disputes({each.variable: _by_sensor(each) for each in accounts})
    groups, incidents, dropouts = count(1), [], []
    for each in accounts:
        unit = units.get(each.variable, "")
        narrator = Narrator(each.variable, each.sensors, unit, each.quantity, time, each.heard)
        incidents += explain(
            each.findings,
            each.near,
            narrator,
            traces,
            _doubtful(each),
            lambda _: next(groups),
        )
        dropouts += [make.dropout(silence, narrator) for silence in each.silences]
        for pair in each.twins:
            start = max(each.began[sensor] for sensor in pair)
            end = min(each.heard[sensor] for sensor in pair)
            incidents.append(make.shared_feed(pair, narrator.ticks(start), end, narrator))
    incidents += make.merge_dropouts(dropouts)
    incidents.sort(key=lambda incident: -incident.severity)
    for number, incident in enumerate(incidents, 1):
        incident.id = number
        for finding in incident.findings:
            finding.incident = number
    return incidents


def _by_sensor(account: Account) -> dict[str, list[Finding]]:
    findings = defaultdict(list)
    for finding in account.findings:
        findings[account.sensors[finding.sensor]].append(finding)
    return findings


def _doubtful(account: Account) -> dict[str, float]:
    """The sensors that were often wrong, with the time at which that began."""
    faults = defaultdict(list)
    for finding in account.findings:
        if make.is_convincing(finding, account.quantity) and finding.chance("event") < 0.12:
            faults[finding.sensor].append(finding)
    return {
        account.sensors[sensor]: max(own, key=lambda each: each.count).seconds
        for sensor, own in faults.items()
        if sum(each.count for each in own) > DOUBTFUL * account.counts[sensor]
    }


def outcomes(incidents: list[Incident]) -> tuple[Ints, Ints]:
    """By incident id: the flag of its readings, and its index in `KINDS`. Id 0 is no incident."""
    ids = [each.id for each in incidents]
    flags = np.full(max(ids, default=0) + 1, Flag.GOOD, np.int8)
    kinds = np.full(len(flags), len(KINDS), np.uint8)
    flags[ids] = [each.flag for each in incidents]
    kinds[ids] = [KINDS.index(each.kind) for each in incidents]
    return flags, kinds


def settle(marks: Ints, score: Floats, marked: Ints, flags: Ints) -> Ints:
    """Every entry's flag, given those of the ``marked`` ones. Scores are brought into line."""
    settled: Ints = (marks == Mark.UNCHECKED).view(np.int8) + np.int8(Flag.GOOD)
    settled[marked] = flags
    score[marked] = np.where(flags == Flag.GOOD, score[marked] / 2, np.maximum(score[marked], 0.5))
    return settled


def finish(
    rows: pl.DataFrame, marking: Marking | None, homes: list[Finding], incidents: list[Incident]
) -> tuple[pl.DataFrame, list[pl.DataFrame]]:
    """One variable's verdicts, in the order of its rows, and its aggregates.

    ``homes`` are the findings that the marking numbers. ``incidents`` need hold no others than
    theirs and the dropouts.
    """
    flag_of, kind_of = outcomes(incidents)
    expected: Array
    score: Array
    flags: Array
    if marking is None:
        entries = np.full(rows.height, -1)
        expected = score = np.empty(0)
        flags, ids, totals = np.empty(0, np.int8), np.empty(0, np.int32), []
    else:
        entries = marking.placement.entries.astype(np.intp)
        expected, score, marked = marking.expected, marking.score, marking.marked
        if marking.quantity.kind == "level":
            undo_shifts(marking.series, homes, marked, marking.numbers, expected)
        ids = np.zeros(len(score), np.int32)
        ids[marked] = own = np.array([home.incident for home in homes], np.int32)[marking.numbers]
        flags = settle(marking.marks, score, marked, flag_of[own])
        # The margins of a piece are marked, but belong to no finding.
        wrong = marking.marks >= Mark.WRONG
        wrong[marked] = flags[marked] >= Flag.SUSPECT
        totals = [
            aggregate_series(
                marking.variable,
                marking.series,
                marking.timeline,
                expected,
                wrong,
                marking.quantity,
                rows.schema["time"],
            )
        ]

    empty = np.flatnonzero(entries < 0)

    def by_row(column: Array, missing: float) -> Array:
        found = column.take(entries) if len(column) else np.empty(len(entries), column.dtype)
        found[empty] = missing
        return found

    row_ids = by_row(ids, 0)
    _add_dropouts(rows, empty, incidents, row_ids)
    columns = verdict_columns(
        by_row(expected, np.nan),
        by_row(score, np.nan).astype(np.float64),
        by_row(flags, Flag.MISSING),
        kind_of[row_ids],
        row_ids,
    )
    verdicts = rows.select("time", "sensor", "variable", "value").with_columns(**columns)
    return verdicts, totals


def _add_dropouts(rows: pl.DataFrame, empty: Ints, incidents: list[Incident], ids: Ints) -> None:
    """Give the empty cells within a dropout that incident's id."""
    variable = rows["variable"].first()
    gaps = [
        (sensor, each.start, each.end, each.id)
        for each in incidents
        if len(empty) and each.silences(str(variable))
        for sensor in each.sensors
    ]
    if not gaps:
        return
    spans = pl.DataFrame(gaps, ["sensor", "time", "end", "id"], orient="row")
    cells = rows[empty].select("sensor", pl.col("time").to_physical(), row=empty).sort("time")
    inside = cells.join_asof(
        spans.cast({"sensor": rows.schema["sensor"]}).sort("time"),
        on="time",
        by="sensor",
        check_sortedness=False,
    ).filter(pl.col("time") <= pl.col("end"))
    ids[inside["row"].to_numpy()] = inside["id"].to_numpy()


def oddities(marking: Marking, owned: Bools | None = None) -> Counter[str]:
    """How many rows, or ``owned`` rows, were ``repeats``, ``conflicts`` and ``unchecked``."""
    series, placement = marking.series, marking.placement
    again = np.append(False, series.seconds[1:] == series.seconds[:-1])
    again[series.starts[:-1]] = False
    given, unchecked, entries = placement.entries >= 0, np.isnan(marking.score), len(again)
    if owned is not None:
        own = owned[placement.rows]
        given, again, unchecked, entries = given[owned], again[own], unchecked[own], int(own.sum())
    return Counter(
        repeats=int(np.count_nonzero(given)) - entries,
        conflicts=int(np.count_nonzero(again)),
        unchecked=int(np.count_nonzero(unchecked)),
    )


def notes_on(variable: str, quantity: Quantity, odd: Counter[str]) -> list[str]:
    """What was assumed of a variable, and its `oddities`."""
    repeats, conflicts, unchecked = odd["repeats"], odd["conflicts"], odd["unchecked"]
    kinds = {"angle": "an angle in degrees", "counter": "a counter", "state": "an on/off state"}
    notes = {
        f"{variable} was treated as {kinds.get(quantity.kind)}.": quantity.kind in kinds,
        f"{variable} seems to be sent only when it changes.": quantity.on_change,
        f"Duplicate {variable} readings, given their original's verdict: {repeats:,}.": repeats,
        f"Conflicting {variable} readings, which repeat a sensor's time with another value and "
        f"were each checked: {conflicts:,}.": conflicts,
    }
    reason = "too little history, no change to go by, or a date far from all the others"
    notes[f"Unchecked {variable} readings (flag 2), for {reason}: {unchecked:,}."] = unchecked
    return [note for note, applies in notes.items() if applies]

"""Incidents: what the operator is told, and the frame that lists them."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import polars as pl

from motewatch.diagnosis.dropouts import Silence
from motewatch.diagnosis.findings import MISS, SCORE, SQUARE, Finding
from motewatch.diagnosis.quantity import Quantity
from motewatch.diagnosis.schema import Flag, incidents_schema
from motewatch.diagnosis.sentences import Narrator, listed
from motewatch.diagnosis.verdicts import Mark

# A finding is reported only if, at its clearest, it is this likely to be wrong, or lasts long.
CONVINCING = 0.8
FAILING = 0.9
# A vane that swings freely must be off for this many readings before it counts as turned.
TURNED = 500


@dataclass(slots=True, eq=False)
class Incident:
    """A row of `incidents_schema`, with times as ticks. ``flag`` is what its readings get.

    A dropout is ``also`` that of the sensors' other variables that stopped with it.
    """

    variable: str
    sensors: list[str]
    kind: str
    start: int
    end: int
    size: float
    confidence: float
    summary: str
    witnesses: list[str]
    readings: int
    severity: float
    flag: int
    findings: list[Finding] = field(default_factory=list)
    also: list[str] = field(default_factory=list)
    group: int | None = None
    id: int = 0

    def silences(self, variable: str) -> bool:
        """Whether this is a dropout of the variable."""
        return self.kind == "dropout" and (variable == self.variable or variable in self.also)


def is_convincing(finding: Finding, quantity: Quantity) -> bool:
    """Whether a finding is a fault worth an operator's attention."""
    if quantity.erratic and finding.mark == Mark.WRONG and finding.kind != "stuck":
        return (
            finding.kind == "offset" and finding.count >= TURNED and finding.mean(SCORE) >= FAILING
        )
    if finding.mark > Mark.WRONG:
        return True
    lasting = finding.count >= 100 and finding.chance("healthy") < 0.25 and finding.certainty > 0
    return finding.mark == Mark.WRONG and (finding.certainty >= CONVINCING or lasting)


def is_stark(finding: Finding) -> bool:
    """Whether what looks like an event is too large to pass over, even if no one else saw it."""
    large = abs(finding.peak) > max(12 * finding.scale, 1.5 * finding.swing)
    return finding.mark == Mark.EVENT and large and finding.chance("healthy") < 0.15


def fault(finding: Finding, narrator: Narrator, liars: Collection[int] = ()) -> Incident:
    """The incident for one sensor's fault, or for its part in a lie."""
    kind, confidence = finding.kind, finding.mean(SCORE)
    scatter = math.sqrt(finding.mean(SQUARE))
    sizes = {"spike": finding.peak, "drift": finding.peak, "noise": scatter}
    size = finding.value if kind in ("stuck", "impossible") else sizes.get(kind, finding.mean(MISS))
    sigmas = 30 if finding.mark >= Mark.CLONE else scatter / finding.scale
    return Incident(
        narrator.variable,
        [narrator.sensors[finding.sensor]],
        kind,
        finding.start,
        finding.end,
        size,
        confidence,
        narrator.fault(finding, liars),
        narrator.names(finding.witnesses),
        finding.count,
        confidence * finding.count * math.log(2 + min(sigmas, 100)),
        Flag.FAIL if confidence >= FAILING and finding.mark != Mark.CLOCK else Flag.SUSPECT,
        [finding],
    )


def event(group: list[Finding], narrator: Narrator, grounds: str, doubted: bool) -> Incident:
    """One incident for neighbours that moved together; ``undecided`` if it is ``doubted``."""
    inside = {finding.sensor for finding in group}
    members = sorted(inside)
    readings = sum(finding.count for finding in group)
    chance = sum(finding.chance("event") * finding.count for finding in group) / readings
    peak = max((finding.peak for finding in group), key=abs)
    outside = [s for finding in group for s in finding.witnesses if s not in inside]
    start, end = min(f.start for f in group), max(f.end for f in group)
    return Incident(
        narrator.variable,
        narrator.names(members),
        "undecided" if doubted else "event",
        start,
        end,
        peak,
        0.5 if doubted else chance,
        narrator.event(members, start, end, peak, grounds, doubted),
        narrator.names(list(dict.fromkeys(outside))[:3]),
        readings,
        readings * (0.8 if doubted else 0.3 * chance),
        Flag.SUSPECT if doubted else Flag.GOOD,
        group,
    )


def dropout(silence: Silence, narrator: Narrator) -> Incident:
    """The incident for a silence. Its size is its length in seconds."""
    start, end = narrator.ticks(silence.start), narrator.ticks(silence.end)
    return Incident(
        narrator.variable,
        narrator.names(sorted(silence.sensors)),
        "dropout",
        start,
        end,
        silence.end - silence.start,
        1.0,
        narrator.dropout(silence),
        [],
        silence.missed,
        silence.missed / len(silence.sensors) * (0.5 if silence.ongoing else 0.1),
        Flag.MISSING,
    )


def merge_dropouts(dropouts: list[Incident]) -> list[Incident]:
    """Make one incident of the same silence in several variables."""
    kept: dict[tuple[str, ...], list[Incident]] = {}
    for own in sorted(dropouts, key=lambda each: each.start):
        slack, earlier = 0.05 * (own.end - own.start), kept.setdefault(tuple(own.sensors), [])
        first = earlier[-1] if earlier else None
        if first and own.start - first.start <= slack and abs(own.end - first.end) <= slack:
            first.also.append(own.variable)
            first.end, first.readings = max(first.end, own.end), first.readings + own.readings
        else:
            earlier.append(own)
    merged = [each for incidents in kept.values() for each in incidents]
    for each in merged:
        variables = listed([each.variable, *each.also], last="or")
        each.summary = each.summary.replace(
            f" sent no {each.variable} ", f" sent no {variables} ", 1
        )
    return merged


def shared_feed(pair: tuple[int, ...], start: int, end: int, narrator: Narrator) -> Incident:
    """Sensors that are identical throughout. No one of them can be blamed, so none is flagged."""
    names, summary = narrator.names(pair), narrator.shared_feed(pair)
    return Incident(
        narrator.variable, names, "clone", start, end, 0, 1, summary, [], 0, 20, Flag.GOOD
    )


def incident_frame(incidents: Sequence[Incident], time: pl.DataType) -> pl.DataFrame:
    """List the incidents in the order given."""
    schema = incidents_schema(time)
    ticks = {**schema, "start": pl.Int64(), "end": pl.Int64()}
    columns = {name: [getattr(each, name) for each in incidents] for name in schema}
    return pl.DataFrame(columns, ticks, strict=False).cast({"start": time, "end": time})

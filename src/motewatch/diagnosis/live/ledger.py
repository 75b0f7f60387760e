"""Incidents as they open, grow and close."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import asdict, astuple, replace
from itertools import count
from operator import attrgetter
from typing import Any

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.diagnosis.conclusions import explain
from motewatch.diagnosis.corroboration import Trace
from motewatch.diagnosis.dropouts import Silence, merged, silence
from motewatch.diagnosis.findings import REACH, Finding, join
from motewatch.diagnosis.incidents import Incident, dropout
from motewatch.diagnosis.sentences import Narrator
from motewatch.diagnosis.verdicts import Mark

# Changes that nobody collects are kept up to this many; the oldest go first.
MOST_CHANGES = 100_000


_gist = attrgetter("readings", "kind", "group")


class Journal:
    """Hands out incident ids, and remembers what changed: by id, the incident and if it is open."""

    def __init__(self) -> None:
        self.issued = 0
        self.changes: dict[int, tuple[Incident, bool]] = {}

    def issue(self) -> int:
        """A new id."""
        self.issued += 1
        return self.issued

    def note(self, incident: Incident, is_open: bool) -> None:
        """Record an incident's latest state, giving it an id if it has none."""
        incident.id = incident.id or self.issue()
        self.changes[incident.id] = replace(incident, findings=[]), is_open
        if len(self.changes) > MOST_CHANGES:
            del self.changes[next(iter(self.changes))]


class Ledger:
    """One variable's open findings, incidents and silences."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        self.latest: dict[tuple[int, int], Finding] = {}
        self.incidents: dict[int, Incident] = {}
        self.silences: dict[int, Silence] = {}
        # For each sensor whose silence was reported, the time of the reading before it.
        self.excused: dict[int, float] = {}

    def record(
        self,
        pieces: list[Finding],
        near: Ints,
        narrator: Narrator,
        traces: Mapping[str, Trace],
        doubtful: Mapping[str, float],
    ) -> list[Incident | None]:
        """Add newly decided findings, and give the incident that each is now part of."""
        if not pieces:
            return []
        homes = []
        for piece in pieces:
            self._promote(piece)
            homes += join([piece], self.latest)
        held = (finding for each in self.incidents.values() for finding in each.findings)
        findings = list(dict.fromkeys([*held, *homes, *self.latest.values()]))
        findings.sort(key=lambda finding: (finding.start, finding.sensor, finding.mark))
        before, self.incidents = self.incidents, {}
        current: dict[Finding, Incident] = {}
        numbers, groups = count(1), dict[int, int]()
        for incident in explain(
            findings, near, narrator, traces, doubtful, lambda _: next(numbers)
        ):
            ids = {each.incident for each in incident.findings} & before.keys()
            old = before.pop(min(ids)) if ids else None
            incident.id = old.id if old else self.journal.issue()
            # A group is known by the id of its first incident, and no incident ever leaves one.
            group = old.group if old else None
            if incident.group is not None:
                group = groups.setdefault(incident.group, group or incident.id)
            incident.group = group
            if old is None or _gist(old) != _gist(incident):
                self.journal.note(incident, True)
            self.incidents[incident.id] = incident
            for finding in incident.findings:
                finding.incident, current[finding] = incident.id, incident
        for incident in before.values():  # It became part of another.
            self.journal.note(incident, False)
        return [current.get(home) for home in homes]

    def _promote(self, piece: Finding) -> None:
        """A flat run or a copy is certain only after a while, and may by then be open already."""
        doubt = self.latest.get((piece.sensor, Mark.WRONG))
        proof = piece.mark in (Mark.FROZEN, Mark.REPLAY, Mark.CLONE)
        new = (piece.sensor, piece.mark) not in self.latest
        if doubt and proof and new and piece.first - doubt.last <= REACH:
            doubt.mark, doubt.source, doubt.lag = piece.mark, piece.source, piece.lag
            doubt.value = piece.value
            self.latest[piece.sensor, piece.mark] = self.latest.pop((piece.sensor, Mark.WRONG))

    def expire(self, decided: Ints, narrator: Callable[[bool], Narrator]) -> None:
        """Close what each sensor's number of ``decided`` readings has left behind.

        ``narrator(True)`` speaks of what is over.
        """
        self.latest = {
            key: finding
            for key, finding in self.latest.items()
            if decided[finding.sensor] - finding.last <= min(finding.reach, 2 * REACH)
        }
        alive = set(self.latest.values())
        ended = [each for each in self.incidents.values() if alive.isdisjoint(each.findings)]
        if not ended:
            return
        liars: dict[int | None, dict[int, None]] = defaultdict(dict)
        for each in self.incidents.values():
            if each.group:
                liars[each.group][each.findings[0].sensor] = None
        teller = narrator(True)
        for incident in ended:
            if incident.kind not in ("event", "undecided"):
                incident.summary = teller.fault(incident.findings[0], liars[incident.group])
            self.journal.note(self.incidents.pop(incident.id), False)

    def count_astray(self, readings: int) -> int:
        """How many sensors are shifted or noisy, and have been for this many readings."""
        astray = (each for each in self.latest.values() if each.mark == Mark.WRONG)
        return sum(each.count >= readings and each.kind != "stuck" for each in astray)

    def note_gaps(
        self, gaps: list[tuple[int, float, float]], intervals: Floats, narrator: Narrator
    ) -> None:
        """Report (sensor, from, to) gaps that were over before they were noticed."""
        fresh = [gap for gap in gaps if self.excused.pop(gap[0], None) != gap[1]]
        for each in merged([silence(*gap, intervals[gap[0]]) for gap in fresh]):
            self.journal.note(dropout(each, narrator), False)

    def watch_silences(
        self,
        now: float,
        alive: Floats,
        last: Floats,
        waits: Floats,
        intervals: Floats,
        narrator: Callable[[], Narrator],
    ) -> None:
        """Open dropouts for sensors last ``alive`` too long ago, and close them on their return."""
        overdue = now - alive > waits
        for number, each in list(self.silences.items()):
            back = [
                sensor
                for sensor in each.sensors
                if alive[sensor] > each.start + 0.1 * waits[sensor] and not overdue[sensor]
            ]
            over = 2 * len(back) >= len(each.sensors)
            # Noted again only as it doubles, so that a dead sensor is not news at every step.
            if over or now - each.start >= 2 * (each.end - each.start):
                each.end = max(each.end, now - intervals[each.sensors[0]] if over else now)
                each.ongoing = not over
                each.missed = int(((each.end - each.start) / intervals[each.sensors] + 1).sum())
                self.journal.note(replace(dropout(each, narrator()), id=number), not over)
            if over:
                del self.silences[number]
        told = {sensor for each in self.silences.values() for sensor in each.sensors}
        fresh = [sensor for sensor in np.flatnonzero(overdue).tolist() if sensor not in told]
        opened = [
            silence(s, alive[s], now + intervals[s], intervals[s], ongoing=True) for s in fresh
        ]
        for each in merged(opened):
            incident = dropout(each, narrator())
            self.journal.note(incident, True)
            self.silences[incident.id] = each
        self.excused.update({sensor: float(last[sensor]) for sensor in fresh})

    def state(self) -> dict[str, Any]:
        """What must be saved, as JSON."""
        held = (finding for each in self.incidents.values() for finding in each.findings)
        numbers = {each: n for n, each in enumerate(dict.fromkeys([*self.latest.values(), *held]))}
        return {
            "findings": [astuple(each) for each in numbers],
            "latest": len(self.latest),
            "incidents": [
                {
                    **asdict(replace(each, findings=[])),
                    "findings": [numbers[f] for f in each.findings],
                }
                for each in self.incidents.values()
            ],
            "silences": [(number, astuple(each)) for number, each in self.silences.items()],
            "excused": list(self.excused.items()),
        }

    def restore(self, state: dict[str, Any]) -> None:
        """The inverse of `state`."""
        findings = [Finding(*fields) for fields in state["findings"]]
        self.latest = {(each.sensor, each.mark): each for each in findings[: state["latest"]]}
        self.incidents = {
            each["id"]: Incident(**{**each, "findings": [findings[n] for n in each["findings"]]})
            for each in state["incidents"]
        }
        self.silences = {number: Silence(*fields) for number, fields in state["silences"]}
        self.excused = dict(state["excused"])

"""The sentence that explains each incident."""

import math
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime, timedelta
from itertools import islice
from zoneinfo import ZoneInfo

import polars as pl

from motewatch.core.text import joined
from motewatch.diagnosis.dropouts import Silence
from motewatch.diagnosis.findings import MISS, SQUARE, Finding
from motewatch.diagnosis.quantity import SENTINELS, Quantity
from motewatch.diagnosis.verdicts import EITHER, Mark
from motewatch.readings.series import DAY, HOUR, TICKS_PER_SECOND

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MONTHS = ("Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec")
_SENTINELS = frozenset(SENTINELS.tolist())


def listed(names: Sequence[str], most: int = 5, last: str = "and") -> str:
    """Such as "a, b and c", or "a, b and 7 others"."""
    return _first_of(names, len(names), most, last)


def _first_of(names: Iterable[str], count: int, most: int = 5, last: str = "and") -> str:
    shown = list(islice(names, most))
    if count > most:
        shown[-1] = f"{count - most + 1} others"
    return joined(shown, last)


def duration(seconds: float) -> str:
    """In the largest unit of which there are at least two."""
    for name, length in (("days", DAY), ("hours", HOUR), ("minutes", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.0f} {name}"
    return f"{seconds:.3g} seconds"


class Narrator:
    """Puts the findings on one variable into words.

    A finding that lasts until the sensor's entry in ``heard`` (ticks) is still going on.
    """

    def __init__(
        self,
        variable: str,
        sensors: Sequence[str],
        unit: str,
        quantity: Quantity,
        time: pl.Datetime,
        heard: Sequence[int],
    ) -> None:
        self.variable, self.sensors, self.quantity, self.heard = variable, sensors, quantity, heard
        self.unit = f" {unit}" if unit else ""
        self.per_second = TICKS_PER_SECOND[time.time_unit]
        self.zone = ZoneInfo(time.time_zone) if time.time_zone else UTC

    def names(self, sensors: Sequence[int]) -> list[str]:
        """The sensors' ids."""
        return [self.sensors[sensor] for sensor in sensors]

    def ticks(self, seconds: float) -> int:
        """A time in the unit of the input, to the microsecond."""
        return round(seconds * 1e6) * int(self.per_second) // 1_000_000

    def fault(self, finding: Finding, liars: Collection[int]) -> str:
        """What one sensor did, and what that is judged by. It may be one of some ``liars``."""
        claim = f"{self.sensors[finding.sensor]} {self.variable} {self._deed(finding)}"
        others = (self.sensors[sensor] for sensor in liars if sensor != finding.sensor)
        if len(liars) > 1:
            claim += (
                f", in step with {_first_of(others, len(liars) - 1)}, which points to false data"
            )
        if finding.mark in (Mark.IMPOSSIBLE, Mark.REPLAY, Mark.CLONE):
            return f"{claim}."
        witnesses = self.names([each for each in finding.witnesses if each not in liars])
        if finding.companion:
            return f"{claim}; its {finding.companion}, which usually moves with it, did not."
        if not witnesses:
            return f"{claim}; judged by its own history, as no other sensor could speak for it."
        if finding.kind == "stuck":
            return f"{claim}, while {listed(witnesses)} kept moving."
        if len(witnesses) == 1:
            return f"{claim}; {witnesses[0]} shows nothing like it."
        agree = "still agree" if self._ongoing(finding) else "agreed"
        return f"{claim}; {listed(witnesses)} {agree} with each other."

    def event(
        self, members: Sequence[int], start: int, end: int, peak: float, grounds: str, doubted: bool
    ) -> str:
        """What a group of neighbours did, and what the verdict rests on."""
        moved = f"{'rose' if peak > 0 else 'fell'} by up to {self._amount(abs(peak))}"
        where = listed(self.names(members))
        claim = f"{self.variable} {moved} at {where} {self._between(start, end)}"
        if not doubted:
            return f"A real event: {claim}. {grounds}"
        return (
            f"An event or false data: {claim}. {grounds} A reference reading on the spot, or a "
            "check of what happened there, would settle it."
        )

    def dropout(self, silence: Silence) -> str:
        """Who fell silent, and for how long."""
        many = len(silence.sensors) > 1
        who = listed(self.names(sorted(silence.sensors)))
        start, end = self.ticks(silence.start), self.ticks(silence.end)
        length = duration(silence.end - silence.start)
        if silence.ongoing:
            since = f"since {self._moment(start)} ({length})"
            claim = f"{who} {'have' if many else 'has'} sent no {self.variable} {since}"
        else:
            claim = f"{who} sent no {self.variable} for {length}, {self._between(start, end)}"
        shared = "; that they stopped together points to a gateway or power supply"
        return f"{claim}{shared if len(silence.sensors) > 2 else ''}."

    def shared_feed(self, pair: tuple[int, ...]) -> str:
        """Sensors with one record."""
        return (
            f"{listed(self.names(pair))} report the same {self.variable}, digit for digit, for "
            "most of the record: one feed has several names, or one sensor copies another."
        )

    def _deed(self, finding: Finding) -> str:
        ongoing, kind = self._ongoing(finding), finding.kind
        when = (
            f"since {self._moment(finding.start)}"
            if ongoing
            else self._between(finding.start, finding.end)
        )
        has, was = ("has ", "has been") if ongoing else ("", "was")
        value = f"{finding.value:.8g}{self.unit}"
        if finding.mark == Mark.CLOCK:
            hours = round(abs(finding.lag) / HOUR)
            way = "ahead" if finding.lag > 0 else "behind"
            return f"{has}had a clock {hours} hour{'s' * (hours > 1)} {way} {when}"
        if kind == "impossible":
            code = finding.value in _SENTINELS
            what = "a logger's code for no reading" if code else "which is not possible"
            many = f"{finding.count:,} values such as " * (finding.count > 1)
            return f"{has}reported {many}{value}, {what}, {when}"
        if kind == "stuck":
            still = self.quantity.kind == "counter"
            return f"{was} stuck{'' if still else f' at {value}'} {when}"
        if kind == "replay":
            lag = duration(finding.lag)
            return f"{has}repeated its own readings of {lag} earlier, digit for digit, {when}"
        if kind == "clone":
            source = self.sensors[finding.source] if finding.source >= 0 else "another sensor"
            if finding.certainty <= EITHER + 1e-6:
                return f"{has}read the same as {source} {when}; nothing says which is the copy"
            return f"{has}copied {source}, digit for digit, {when}"
        if kind == "spike":
            times = f" {finding.count:,} times, at worst" * (finding.count > 2)
            way = "above" if finding.peak > 0 else "below"
            by = f", {self._amount(abs(finding.peak))} {way} what was expected," * bool(
                finding.peak
            )
            return f"spiked{times} to {value}{by} {self._between(finding.start, finding.end)}"
        if kind == "noise":
            return f"{was} noisy by ±{self._amount(math.sqrt(finding.mean(SQUARE)))} {when}"
        if kind == "drift" and finding.rate * finding.peak > 0:
            brief = finding.end - finding.start < DAY * self.per_second / 2
            rate, per = (finding.rate / 24, "hour") if brief else (finding.rate, "day")
            speed, peak = self._amount(rate, "+"), self._amount(finding.peak, "+")
            return f"{has}drifted {speed} per {per} {when}, up to {peak}"
        if kind == "drift":
            return f"{has}strayed by up to {self._amount(finding.peak, '+')} {when}"
        shift = finding.mean(MISS)
        return f"{has}read {self._amount(abs(shift))} too {'high' if shift > 0 else 'low'} {when}"

    def _ongoing(self, finding: Finding) -> bool:
        return finding.end >= self.heard[finding.sensor] and finding.count > 1

    def _amount(self, number: float, sign: str = "") -> str:
        text = (
            f"{number:{sign},.0f}"
            if 100 <= abs(number) < 1e9
            else f"{float(f'{number:.2g}'):{sign}g}"
        )
        return f"{text}{self.unit}{' an hour' * (self.quantity.kind == 'counter')}"

    def _moment(self, ticks: int) -> str:
        seconds = min(max(ticks / self.per_second, -6e10), 2.5e11)  # The years that Python has.
        at = (EPOCH + timedelta(seconds=seconds)).astimezone(self.zone)
        return f"{at.day} {MONTHS[at.month - 1]} {at.year} {at.hour:02}:{at.minute:02}"

    def _between(self, start: int, end: int) -> str:
        first, last = self._moment(start), self._moment(end)
        if first == last:
            return f"on {first}"
        if first[:-6] == last[:-6]:
            return f"on {first[:-6]} from {first[-5:]} to {last[-5:]}"
        return f"from {first} to {last}"

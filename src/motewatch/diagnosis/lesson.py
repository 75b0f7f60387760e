"""What a scan learns of a variable, in a form that any stretch of its record can be seen by."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.diagnosis.clocks import WrongClock, find_clocks
from motewatch.diagnosis.companions import Link, Others, find_links, learn_with
from motewatch.diagnosis.copies import Copy, between_feeds, find_copies, shared_feeds
from motewatch.diagnosis.dropouts import patience, plausible_dates
from motewatch.diagnosis.fits import Fits
from motewatch.diagnosis.levels import Levels, to_levels
from motewatch.diagnosis.model import Comparison, Model, learn
from motewatch.diagnosis.quantity import Quantity, recognise
from motewatch.diagnosis.sampling import SAMPLED_READINGS
from motewatch.diagnosis.settings import Stated
from motewatch.readings.grid import Timeline, continue_timeline, lay_timeline
from motewatch.readings.series import Series


class View(NamedTuple):
    """Readings beside what is expected of them, with and without their other variables."""

    series: Series
    timeline: Timeline
    levels: Levels
    comparison: Comparison
    unaided: Comparison
    replays: list[Copy]
    clones: list[Copy]


@dataclass(frozen=True, eq=False)
class Lesson:
    """All that is learnt of some ``sensors``. It is small, whatever the length of the record.

    Steps are ``step`` seconds long, and one lies at ``origin``. Times outside the ``dates`` are
    wrong. By sensor, ``counts`` are the readings of the whole record, ``waits`` the longest
    ordinary silences, and ``feeds`` is the same for those that are one source. The ``clocks`` are
    wrong in the sample, or None if it cannot tell.
    """

    quantity: Quantity
    sensors: list[str]
    places: Floats | None
    counts: Floats
    step: float
    origin: float
    dates: tuple[float, float]
    waits: Floats
    model: Model
    feeds: Ints | None
    clocks: list[WrongClock] | None
    links: list[Link]
    fits: Fits
    aided_fits: Fits

    def conform(self, series: Series) -> Series:
        """The same entries as a series of the lesson's sensors, of which some may have none."""
        counts = np.zeros(len(self.sensors), np.int64)
        counts[[name in series.numbers for name in self.sensors]] = series.counts
        return replace(
            series,
            sensors=self.sensors,
            starts=np.append(0, np.cumsum(counts)),
            known_intervals=self.model.habits.interval,
        )

    def view(self, series: Series, others: Others) -> View:
        """See a stretch of the record as `study` would have, had it been part of the sample."""
        series = self.conform(series)
        timeline, hold = timeline_of(series, self.step, self.origin), self.quantity.on_change
        levels = to_levels(series, timeline, self.quantity)
        _, unaided = learn(levels.series, levels.values, timeline, None, hold, self.fits.again())
        comparison = unaided
        if self.links:
            comparison = learn_with(
                self.links, others, series, levels, timeline, self.model, self.aided_fits.again()
            )
        replays, clones = _copies(levels, timeline, self.model, self.counts)
        clones = between_feeds(series, clones, self.feeds)
        return View(series, timeline, levels, comparison, unaided, replays, clones)


def study(
    variable: str,
    series: Series,
    places: Floats | None,
    stated: Stated,
    others: Others,
    share: float = 1.0,
) -> tuple[Lesson, View]:
    """Learn from a ``share`` of a variable's record, with help from the ``others``."""
    quantity, timeline = recognise(variable, series, stated), lay_timeline(series)
    levels, counts = to_levels(series, timeline, quantity), series.counts / share
    given = levels.series, levels.values, timeline, places, quantity.on_change
    model, unaided = learn(*given, fits := Fits(), share)
    replays, clones = _copies(levels, timeline, model, counts)
    if (feeds := shared_feeds(series, clones)) is not None:
        del unaided
        model, unaided = learn(*given, fits := Fits(), share, feeds)
    aided = quantity.kind == "level" and not quantity.on_change
    links = find_links(series, levels.values, model, others if aided else {})
    comparison, aided_fits = unaided, Fits()
    if links:
        comparison = learn_with(links, others, series, levels, timeline, model, aided_fits, share)
    lesson = Lesson(
        quantity=quantity,
        sensors=series.sensors,
        places=places,
        counts=counts,
        step=timeline.step,
        origin=float(timeline.seconds[len(timeline.seconds) // 2]),
        dates=plausible_dates(timeline.seconds),
        waits=patience(series, quantity.on_change),
        model=model,
        feeds=feeds,
        clocks=find_clocks(unaided.context, timeline),
        links=links,
        fits=fits,
        aided_fits=aided_fits,
    )
    clones = between_feeds(series, clones, feeds)
    return lesson, View(series, timeline, levels, comparison, unaided, replays, clones)


def timeline_of(series: Series, step: float, origin: float) -> Timeline:
    """A stretch of a record on a lesson's clock."""
    return continue_timeline(series, step, origin, SAMPLED_READINGS)


def _copies(
    levels: Levels, timeline: Timeline, model: Model, counts: Floats
) -> tuple[list[Copy], list[Copy]]:
    scatter = model.scales.jump * model.habits.spread
    return find_copies(levels.series, timeline.cells, model.habits.resolution, scatter, counts)

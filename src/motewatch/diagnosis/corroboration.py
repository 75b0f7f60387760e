"""Whether neighbours that moved together can be believed: by their other variables and record."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from motewatch.core.arrays import Floats
from motewatch.core.robust import row_means, thinned, typical
from motewatch.diagnosis.evidence import Context
from motewatch.diagnosis.sentences import listed

# Variables are coupled if they correlate this well, both in level and from step to step.
COUPLED = 0.45
# Another variable's stillness counts only if its usual response would be this many sigmas.
PLAIN = 3
# A sensor is in doubt if this share of its other readings was wrong.
DOUBTFUL = 0.2


class Excerpt(NamedTuple):
    """[sensors, times] of values in spreads, and of their misses of the network's view in sigmas.

    ``scale`` is each sensor's sigma, in spreads.
    """

    values: Floats
    sigmas: Floats
    scale: Floats


class Trace(Protocol):
    """One variable's course, wherever it is kept. ``seconds`` are times across its record."""

    @property
    def sensors(self) -> Container[str]: ...

    @property
    def seconds(self) -> Floats: ...

    def read(self, names: list[str], seconds: Floats) -> Excerpt:
        """These sensors, at the steps closest to these times."""


@dataclass(frozen=True)
class GridTrace:
    """A `Trace` in memory."""

    sensors: Mapping[str, int]
    seconds: Floats
    whole: Excerpt

    @classmethod
    def of(cls, sensors: list[str], seconds: Floats, context: Context) -> "GridTrace":
        """Keep what `corroborate` needs of a comparison."""
        sigmas, scale = context.grid - context.expected.wide, context.scales.wide_miss
        sigmas /= scale[:, None]
        rows = {name: row for row, name in enumerate(sensors)}
        return cls(rows, seconds, Excerpt(context.grid, sigmas, scale))

    def read(self, names: list[str], seconds: Floats) -> Excerpt:
        """These sensors, at the steps closest to these times."""
        rows = np.array([self.sensors[name] for name in names])
        at = rows[:, None], np.minimum(self.seconds.searchsorted(seconds), len(self.seconds) - 1)
        return Excerpt(self.whole.values[at], self.whole.sigmas[at], self.whole.scale[rows])


def corroborate(
    variable: str,
    members: list[str],
    span: tuple[float, float],
    traces: Mapping[str, Trace],
    doubtful: Mapping[str, float],
) -> tuple[str, bool]:
    """What the verdict on a joint movement rests on, and whether it must stay undecided.

    ``doubtful`` says since when each of the sensors that are often wrong has been so.
    """
    together = f"{len(members)} neighbouring sensors moved together"
    distrusted = [member for member in members if doubtful.get(member, np.inf) < span[0]]
    if 2 * len(distrusted) > len(members):
        return f"{together}, but {listed(distrusted)} have often been wrong.", True
    moved, quiet, during = [], [], np.linspace(*span, 24)
    for name, other in traces.items():
        shared = [member for member in members if member in other.sensors][:8]
        if name == variable or len(shared) < 2:
            continue
        here, there = traces[variable].read(shared, during), other.read(shared, during)
        known = np.isfinite(here.sigmas + there.sigmas)
        if known.mean() < 0.3:
            continue
        course, sigmas = here.sigmas[known], there.sigmas[known]
        extent = np.abs(course).sum() + 1e-9
        response = abs(np.vdot(sigmas.clip(-8, 8), course)) / extent
        # What the response would be if the two variables were one.
        full = typical(here.scale / there.scale) * np.vdot(course, course) / extent
        if response >= 1.5:
            moved.append(name)
        elif response < 1 and full >= PLAIN:
            quiet.append((name, shared, max(COUPLED, PLAIN / full)))
    if moved:
        return f"{together}, and their {listed(moved)} moved with it.", False
    for name, shared, least in quiet:
        if _coupling(traces[variable], traces[name], shared) >= least:
            return f"{together}, but their {name}, which usually follows, did not.", True
    return f"It rests on {variable} alone: {together}, and their record is sound.", False


def _coupling(own: Trace, other: Trace, names: list[str]) -> float:
    seconds = own.seconds[thinned(len(own.seconds), 200)]
    pair = np.stack([trace.read(names, seconds).values for trace in (own, other)]).clip(-4, 4)
    pair += 0 * pair[::-1]  # A gap in either is a gap in both.
    return min(_correlation(pair), _correlation(np.diff(pair)))


def _correlation(pair: Floats) -> float:
    one, other = np.where(pair == pair, pair - row_means(pair)[..., None], 0)
    return float(abs(np.vdot(one, other)) / (np.linalg.norm(one) * np.linalg.norm(other) + 1e-9))

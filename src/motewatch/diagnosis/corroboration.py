"""Whether neighbours that moved together can be believed: by their other variables and record."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Floats, Ints
from motewatch.core.robust import row_means, thinned, typical
from motewatch.diagnosis.evidence import Context
from motewatch.diagnosis.sentences import listed

# Variables are coupled if they correlate this well, both in level and from step to step.
COUPLED = 0.45
# Another variable's stillness counts only if its usual response would be this many sigmas.
PLAIN = 3
# A sensor is in doubt if this share of its other readings was wrong.
DOUBTFUL = 0.2


class Trace(NamedTuple):
    """One variable on its clock: values, and their misses of the network's view in ``scale``s."""

    sensors: Mapping[str, int]
    seconds: Floats
    values: Floats
    sigmas: Floats
    scale: Floats

    @classmethod
    def of(cls, sensors: list[str], seconds: Floats, context: Context) -> "Trace":
        """Keep what `corroborate` needs of a comparison."""
        sigmas = context.grid - context.expected.wide
        sigmas /= context.scales.wide_miss[:, None]
        rows = {name: row for row, name in enumerate(sensors)}
        return cls(rows, seconds, context.grid, sigmas, context.scales.wide_miss)

    def at(self, names: list[str], seconds: Floats) -> tuple[Ints, Ints]:
        """An index into the arrays for these sensors and times."""
        cells = np.minimum(np.searchsorted(self.seconds, seconds), len(self.seconds) - 1)
        return np.array([self.sensors[name] for name in names])[:, None], cells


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
        own, there = traces[variable], other.at(shared, during)
        sigmas, here = other.sigmas[there], own.at(shared, during)
        if np.isfinite(sigmas).mean() < 0.3:
            continue
        course = own.sigmas[here]
        course[course != course] = sigmas[sigmas != sigmas] = 0
        extent = np.abs(course).sum() + 1e-9
        response = abs(np.vdot(np.clip(sigmas, -8, 8), course)) / extent
        # What the response would be if the two variables were one.
        full = (
            typical(own.scale[here[0]] / other.scale[there[0]]) * np.vdot(course, course) / extent
        )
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
    pair = [np.clip(trace.values[trace.at(names, seconds)], -4, 4) for trace in (own, other)]
    return min(_correlation(*pair), _correlation(*(np.diff(values) for values in pair)))


def _correlation(one: Floats, other: Floats) -> float:
    one, other = (
        values - row_means(values)[:, None] for values in (one + 0 * other, other + 0 * one)
    )
    return float(
        abs(np.nansum(one * other)) / (np.sqrt(np.nansum(one**2) * np.nansum(other**2)) + 1e-9)
    )

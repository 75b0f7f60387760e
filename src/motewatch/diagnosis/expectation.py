"""Expected values: the network's view first, then each sensor's peers and its daily cycle.

Everything here is on the common clock, in units of each sensor's own spread.
"""

from typing import NamedTuple

import numpy as np

from motewatch.core.arrays import Bools, Floats, Ints
from motewatch.core.robust import row_picks, row_quantiles, typical
from motewatch.diagnosis.consensus import Consensus, fit_consensus, network_view
from motewatch.diagnosis.departures import find_departures, usual_misses
from motewatch.diagnosis.fits import Fits
from motewatch.diagnosis.leaps import between_leaps
from motewatch.diagnosis.peers import Regression, choose_peers, fit_regression, predict
from motewatch.diagnosis.seasons import follow_seasons, learn_seasons
from motewatch.readings.series import DAY

YEAR = 365.25 * DAY
ROUNDS = 2


class Observed(NamedTuple):
    """What was read. ``grid`` is NaN in gaps and where a value is frozen or impossible.

    ``reporting`` counts the sensors heard at each of the ``seconds``.
    """

    grid: Floats
    reporting: Floats
    seconds: Floats


class Relations(NamedTuple):
    """How the sensors relate. ``periods`` are those of the cycles in the regression."""

    consensus: Consensus
    regression: Regression
    scale: Floats
    periods: Floats


class Expected(NamedTuple):
    """Each [sensors, steps]: by the whole network, by trusted peers, and what was not trusted."""

    wide: Floats
    local: Floats
    departed: Bools


def expect(observed: Observed, relations: Relations) -> Expected:
    """Apply what `learn_relations` learnt."""
    grid = observed.grid
    table = _table(observed, relations.periods)
    clean = table[: len(grid)]
    departed = np.zeros(grid.shape, np.bool_)
    for _ in range(2):
        view = network_view(grid, departed, observed.reporting, relations.consensus)
        wide = _along(view, relations.consensus)
        departed = find_departures(grid, wide, relations.consensus.scale, clean)
    local = np.empty_like(grid)
    for _ in range(ROUNDS):
        predict(table, relations.regression, local)
        departed = find_departures(grid, local, relations.scale, clean)
    predict(table, relations.regression, local)
    return Expected(wide, local, departed)


def learn_relations(
    observed: Observed,
    doubted: Bools,
    cells: Ints,
    least: Floats,
    feeds: Ints | None,
    fits: Fits,
    share: float,
) -> tuple[Relations, Expected]:
    """Learn from the steps that are not ``doubted``, sampling each sensor's ``cells``.

    No scale falls below ``least``, the part of a miss that rounding alone explains.
    """
    grid, present = observed.grid, observed.grid == observed.grid
    sensors, steps = grid.shape
    step = typical(np.diff(observed.seconds[:4096]), np.inf)
    covered = step * steps / share if steps > 1 else 0.0
    periods = fits(_periods, step, covered)
    table = _table(observed, periods)
    clean = table[:sensors]

    consensus, departed = Consensus.naive(sensors), doubted
    for refined in (False, True, True):
        out = departed | doubted
        view = network_view(grid, out, observed.reporting, consensus)
        consensus = fits(fit_consensus, grid, out, view, cells, least)
        wide = _along(view, consensus)
        if refined:
            departed = find_departures(grid, wide, consensus.scale, clean)
        else:
            departed = doubted = doubted | between_leaps(grid, wide, consensus.scale)
    np.copyto(clean, wide, where=doubted)

    def regress() -> Regression:
        return fit_regression(table, present & ~(departed | doubted), terms)

    def first_scale() -> Floats:
        """Taken over all steps: the departures so far may be a mere bad fit."""
        misses = np.abs(row_picks(grid, cells) - row_picks(local, cells))
        misses[row_picks(doubted, cells)] = np.nan
        return _bounded(row_quantiles(misses, 0.7)[0], least)

    peers = fits(lambda: choose_peers(clean, present & ~(departed | doubted), feeds))
    cycles = np.arange(sensors, len(table), dtype=np.int32)
    terms, local = np.hstack([peers, np.tile(cycles, (sensors, 1))]), np.empty_like(grid)
    predict(table, regression := fits(regress), local)
    scale = fits(first_scale)
    for _ in range(ROUNDS):
        departed = find_departures(grid, local, scale, clean)
        predict(table, regression := fits(regress), local)
        scale = _bounded(fits(usual_misses, grid, local, departed), least)
    if seasons := fits(learn_seasons, grid, local, departed, observed.seconds, cells, covered):
        follow_seasons(seasons, observed.seconds, scale, local)
    return Relations(consensus, regression, scale, periods), Expected(wide, local, departed)


def _bounded(scale: Floats, least: Floats) -> Floats:
    known = np.where(np.isnan(scale), typical(scale, 1.0), scale)
    return np.maximum(known, least).astype(np.float32)


def _along(view: Floats, consensus: Consensus) -> Floats:
    view *= consensus.gain[:, None]
    view += consensus.level[:, None]
    return view


def _periods(step: float, covered: float) -> Floats:
    """The cycles that the record repeats often enough, and samples finely enough, to show."""
    daily = [DAY, DAY / 2] if step <= DAY / 8 and covered >= 3 * DAY else []
    return np.array(daily + ([YEAR] if step <= YEAR / 8 and covered >= 1.9 * YEAR else []))


def _table(observed: Observed, periods: Floats) -> Floats:
    """Room for the sensors' clean values, then a sine and cosine for each period, then ones."""
    sensors, steps = observed.grid.shape
    table = np.ones((sensors + 2 * len(periods) + 1, steps), np.float32)
    turns = observed.seconds / periods[:, None]
    angles = (2 * np.pi * (turns - np.floor(turns))).astype(np.float32)
    table[sensors:-1:2], table[sensors + 1 : -1 : 2] = np.sin(angles), np.cos(angles)
    return table

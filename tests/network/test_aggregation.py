import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import trim_mean

from motewatch.network.aggregates import resilient_aggregates
from motewatch.network.protocols.kalman import Kalman
from motewatch.network.scenario import Attack, Scenario
from motewatch.network.setup import Setup
from motewatch.network.simulator import first_leaders, run

RNG = np.random.default_rng(0)
CLEAN = 20 + np.sin(np.arange(820) / 200) + RNG.normal(0, 0.5, (16, 1))
CLEAN = CLEAN + RNG.normal(0, 0.1, CLEAN.shape)
SETUP = Setup.describe(CLEAN)


def findings(values=CLEAN, *attacks, loss=0.0):
    scenario = Scenario(attacks=attacks, loss=loss, epoch_steps=10**6)
    return run(Kalman(SETUP), values, scenario).findings


def test_honest_readings_aggregate_exactly_across_gaps():
    values = np.where(RNG.random(CLEAN.shape) < 0.05, np.nan, CLEAN)
    found = findings(values)
    totals = found.tables["aggregates"]
    whole = totals["trusted"].to_numpy() == np.isfinite(values).sum(axis=0)
    assert whole.mean() > 0.95
    assert not found.flags.any()
    for name in ("mean", "sum", "min", "max"):
        expected = getattr(np, f"nan{name}")(values, axis=0)
        np.testing.assert_allclose(totals[name].to_numpy()[whole], expected[whole], rtol=1e-6)


@pytest.mark.parametrize("offset", [0.35, -0.35, 50.0])
@pytest.mark.parametrize("start", [420, 441, 447])
def test_a_lying_leaf_is_blamed_and_left_out(offset, start):
    found = findings(CLEAN, Attack(5, start, start + 120, offset))
    assert found.flags[5, start : start + 120].mean() > 0.9
    assert found.flags.sum() < 130
    assert np.abs(found.tables["aggregates"]["mean"].to_numpy() - CLEAN.mean(axis=0)).max() < 0.15


def test_a_wandering_liar_is_blamed_until_it_steps_back():
    values = 20 + np.cumsum(np.random.default_rng(1).normal(0, 0.05, CLEAN.shape), axis=1)
    flags = findings(values, Attack(5, 420, 490, 0.6)).flags
    assert np.flatnonzero(flags[5]).tolist() == list(range(420, 490))


def test_a_restless_spell_is_no_lie():
    values = CLEAN.copy()
    values[5, 400:600] += np.hanning(200) * np.random.default_rng(1).normal(0, 1, 200)
    assert findings(values).flags.sum() < 5


@pytest.mark.parametrize("only", [None, "mean", "min", "max"])
@pytest.mark.parametrize("cell", [0, -1])
def test_a_lying_aggregator_is_named_and_does_not_move_the_result(only, cell):
    liar = first_leaders(SETUP)[cell]
    found = findings(CLEAN, Attack(liar, 410, 500, 9.0, aggregator=True, only=only))
    forged = found.tables["verdicts"].filter(verdict="forged")
    assert set(forged["sensor"]) == {liar}
    assert (forged["start"].min(), forged["stop"].max()) == (410, 500)
    assert found.tables["aggregates"]["max"].max() <= CLEAN.max() + 1e-5
    assert np.abs(found.tables["aggregates"]["mean"].to_numpy() - CLEAN.mean(axis=0)).max() < 0.5


def test_neighbours_catch_a_forgery_too_brief_for_the_audit():
    found = findings(CLEAN, Attack(first_leaders(SETUP)[0], 333, 334, 2.0, aggregator=True))
    assert found.tables["verdicts"].filter(verdict="forged")["start"].to_list() == [333]


def test_lost_frames_frame_nobody():
    verdicts = findings(loss=0.4).tables["verdicts"]
    assert verdicts.filter(pl.col("verdict").is_in(["forged", "suspect"])).is_empty()


def test_a_change_that_neighbours_share_is_an_event():
    values = CLEAN.copy()
    values[SETUP.topology.positions[:, 0] < 15, 400:500] += 2
    found = findings(values)
    assert not found.flags.any()
    assert found.tables["verdicts"].filter(verdict="event", start=400).height >= 8
    assert found.tables["aggregates"]["mean"][450] == pytest.approx(values[:, 450].mean())


def test_too_few_witnesses_leave_it_undecided():
    values = CLEAN[:2].copy()
    values[0, 400:500] += 2
    found = run(Kalman(Setup.describe(values)), values).findings
    assert not found.flags.any()
    assert found.tables["verdicts"].filter(verdict="undecided", sensor=0, start=400).height == 1


@given(st.integers(1, 15), st.data())
def test_resilient_aggregates_bound_what_corrupt_readings_can_do(half, data):
    honest = np.sort(np.random.default_rng(half).random(2 * half - 1))
    corrupt = data.draw(st.lists(st.integers(0, 2 * half - 2), max_size=half - 1, unique=True))
    values, count = honest.copy(), len(corrupt)
    values[corrupt] = data.draw(st.sampled_from([-1e9, 1e9]))
    row = resilient_aggregates(np.append(values, np.nan)[:, None], 0, 1).row(0, named=True)
    assert honest[half - 1 - count] <= row["median"] <= honest[half - 1 + count]
    assert abs(row["clipped_mean"] - honest.mean()) <= count / len(honest) + 1e-12
    assert row["trimmed_mean"] == pytest.approx(trim_mean(values, 0.1))

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from motewatch.network.protocols.bbq import Bbq
from motewatch.network.protocols.paq import Paq
from motewatch.network.radio import RADIOS
from motewatch.network.registry import find_protocol
from motewatch.network.scenario import Scenario
from motewatch.network.setup import Setup
from motewatch.network.simulator import run
from motewatch.readings.generate import clean_network

BOUNDED = ["hold", "dbp", "paq", "ken", "amnesic", "trend", "glide"]
WEATHER = clean_network(12, 10).values["temperature"]
SETUP = Setup.describe(WEATHER, tolerance=0.4)


def errors(outcome):
    """Each reading's error, infinite where the sink has no copy, and 0 where none was taken."""
    taken = outcome.taken[:, :, 0]
    apart = np.nan_to_num(np.abs(outcome.findings.estimates - taken), nan=np.inf)
    return np.where(np.isnan(taken), 0, apart)


def updates(name):
    return run(find_protocol(name)(SETUP), WEATHER).findings.figures["updates"]


@pytest.mark.parametrize("name", [*BOUNDED, "saf"])
@settings(max_examples=25)
@given(
    st.integers(0, 1000),
    st.sampled_from([0.0, 1e-3, 0.1, 5.0]),
    st.sampled_from([0.0, 20.0, 101_325.0, -3e9]),
    st.sampled_from([0.0, 0.1, 0.9]),
    st.sampled_from(list(RADIOS.values())),
)
def test_the_bound_is_never_broken_on_lossless_links(name, seed, tolerance, level, gaps, radio):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 8), rng.integers(2, 450)
    values = level + np.round(np.cumsum(rng.standard_t(1.5, shape) * 0.05, axis=1), 1)
    values[rng.random(shape) < gaps] = np.nan
    values[0, -1] = level
    setup = replace(Setup.describe(values, tolerance=tolerance), radio=radio)
    protocol = Paq(setup, trend=True) if name == "saf" else find_protocol(name)(setup)
    assert errors(run(protocol, values)).max() <= tolerance


@pytest.mark.parametrize("name", ["hold", "dbp", "paq", "amnesic", "trend", "glide"])
def test_every_error_after_a_loss_is_marked_unconfirmed(name):
    outcome = run(find_protocol(name)(SETUP), WEATHER, Scenario(loss=0.4, kill_leaders_at=500))
    doubtful = np.zeros(WEATHER.shape, bool)
    for sensor, start, stop in outcome.findings.tables["unconfirmed"].iter_rows():
        doubtful[sensor, start:stop] = True
    assert errors(outcome)[doubtful].max() > 0.4 >= errors(outcome)[~doubtful].max()
    assert doubtful.mean() < 0.6


def test_ken_recovers_from_a_dead_leader():
    outcome = run(find_protocol("ken")(SETUP), WEATHER, Scenario(kill_leaders_at=500))
    assert errors(outcome)[:, 500:600].max() > 0.4 >= errors(outcome)[:, 800:].max()


def test_better_predictors_send_less():
    assert updates("glide") < 0.5 * updates("hold")
    assert updates("glide") < updates("trend") < updates("dbp") < updates("hold")
    assert updates("ken") < 0.8 * updates("hold")


@pytest.mark.parametrize(("confidence", "most_polled"), [(0.8, 0.5), (0.95, 0.6), (0.99, 0.8)])
def test_bbq_meets_its_confidence_while_polling_less(confidence, most_polled):
    outcome = run(Bbq(replace(SETUP, confidence=confidence)), WEATHER)
    assert np.mean(errors(outcome) <= 0.4) >= confidence
    assert outcome.findings.figures["updates"] < most_polled * WEATHER.size


def test_bbq_answers_only_what_is_asked():
    outcome = run(Bbq(SETUP, queried=[3]), WEATHER)
    assert np.mean(errors(outcome)[3] <= 0.4) >= 0.95
    assert np.isnan(outcome.findings.estimates[4]).all()
    assert outcome.findings.figures["updates"] < 0.6 * updates("bbq")

"""The protocols that run the density-family models."""

import numpy as np
import pytest

from motewatch import InputError
from motewatch.network import offline
from motewatch.network.protocols.central import Central
from motewatch.network.protocols.d3 import D3
from motewatch.network.protocols.mgdd import MGDD
from motewatch.network.registry import find_protocol
from motewatch.network.scenario import Scenario
from motewatch.network.setup import Setup
from motewatch.network.simulator import run
from motewatch.streams import ContextBayes
from tests.streams import naive

NAMES = ["d3", "mgdd", "divergence", "hypergrid", "clusters", "bayes", "wavelet"]


def mixture(shape, seed=0):
    rng = np.random.default_rng(seed)
    values = rng.normal(rng.choice([0.3, 0.35, 0.45], shape), 0.03)
    return np.where(rng.random(shape) < 0.005, rng.uniform(0.5, 1, shape), values)


def steady(sensors=8, steps=2000, *dims):
    return np.random.default_rng(0).normal(0.4, 0.02, (sensors, steps, *dims))


def play(name, values, scenario=None, **options):
    protocol = find_protocol(name)(Setup.describe(values, bounds=(0, 1)), **options)
    return protocol, run(protocol, values, scenario)


def agreement(protocol, outcome, start):
    flags, exact = outcome.findings.flags[:, start:], protocol.exact(outcome.taken)[:, start:]
    assert exact.sum() > 50
    return exact[flags].mean(), flags[exact].mean()


def pooled_past(values, step, window):
    past = values[:, max(step - window, 0) : step].reshape(-1, values.shape[2])
    return past[~np.isnan(past).any(axis=1)]


@pytest.mark.twin
@pytest.mark.parametrize("dims", [1, 2])
def test_exact_distance_outliers_match_brute_force(dims):
    values = np.round(np.random.default_rng(0).normal(size=(3, 50, dims)), 1)
    values[1, 10:20] = np.nan
    flags = offline.distance_outliers(values, 0.3 * dims, 4, 12)
    for sensor, step in np.ndindex(flags.shape):
        point = values[sensor, step]
        near = np.abs(pooled_past(values, step, 12) - point).max(axis=1) <= 0.3 * dims + 1e-9
        assert flags[sensor, step] == (near.sum() < 4 * min(step / 12, 1) and np.isfinite(point[0]))


@pytest.mark.twin
def test_exact_mdef_outliers_match_brute_force():
    values = np.random.default_rng(0).normal(size=(3, 40, 1))
    flags = offline.mdef_outliers(values[:, :, 0], 0.2, 4, 1.5, 0.1, 12)
    assert flags[:, 12:].any()
    for sensor, step in np.ndindex(3, 39):
        score = naive.mdef(pooled_past(values, step + 1, 12), values[sensor, step + 1], 0.2, 4, 0.1)
        assert flags[sensor, step + 1] == (score > 1.5)


@pytest.mark.parametrize("level", [0, 1, 2])
def test_d3_matches_the_exact_detector_at_each_level(level):
    values = mixture((16, 10_000))
    protocol, outcome = play("d3", values, level=level)
    assert min(agreement(protocol, outcome, 5000)) > 0.93
    assert outcome.findings.tables["levels"]["level"].min() == level
    assert outcome.leaf_memory.max() < 10_000
    assert run(Central(protocol.setup), values).messages > 40 * outcome.messages


def test_d3_leaders_model_all_readings_and_not_only_the_outliers():
    values = steady(4, 3000)
    values[1] += 0.3  # Sensor 1 always reads what sensor 0 reads once.
    values[0, [2000, 2500]] = 0.7, 0.95
    levels = play("d3", values)[1].findings.tables["levels"].filter(sensor=0)
    assert [levels.filter(step=step)["level"].item() for step in (2000, 2500)] == [0, 1]


@pytest.mark.parametrize("level", [0, 1])
def test_d3_survives_loss_and_dead_leaders(level):
    scenario = Scenario(loss=0.2, kill_leaders_at=6000, heartbeat_steps=200)
    protocol, outcome = play("d3", mixture((16, 10_000)), scenario, level=level)
    assert len(outcome.died) == 2
    assert min(agreement(protocol, outcome, 5000)) > 0.93


@pytest.mark.parametrize("scenario", [None, Scenario(loss=0.2, kill_leaders_at=1000)])
def test_mgdd_matches_the_exact_detector(scenario):
    rng, shape = np.random.default_rng(0), (16, 6000)
    strays = rng.uniform(0.52, 0.57, shape)
    values = np.where(rng.random(shape) < 0.003, strays, rng.uniform(0.313, 0.513, shape))
    assert min(agreement(*play("mgdd", values, scenario), 3000)) > 0.9


def test_mgdd_does_not_flag_what_only_a_stale_copy_finds_odd():
    rng, shape = np.random.default_rng(0), (16, 3000)
    values = rng.uniform(0.1, 0.3, shape) + 0.15 * (np.arange(3000) // 700)
    values += 0.25 * (rng.random(shape) < 0.003)
    assert min(agreement(*play("mgdd", values), 500)) > 0.85


def test_mgdd_pushes_less_when_nothing_changes():
    values = steady(8, 4000)
    assert play("mgdd", values)[1].bytes < 0.6 * play("mgdd", values, divergence=0)[1].bytes


def test_divergence_blames_the_odd_sensor_and_not_a_shared_change():
    values = steady()
    values[2, 1000:1300] += 0.1
    values[:, 1500:] += 0.3
    expected = np.zeros(values.shape, bool)
    expected[2, 1000:1300] = True
    np.testing.assert_array_equal(play("divergence", values)[1].findings.flags, expected)


def test_divergence_spares_a_sensor_that_always_reads_apart():
    values = steady()
    values[2] += 0.1
    assert not play("divergence", values)[1].findings.flags.any()


def test_divergence_needs_three_siblings():
    assert play("divergence", steady(3))[1].findings.scores is None


def test_hypergrid_relearns_when_most_sensors_change_but_not_for_one():
    values = steady(4, 4000)
    values[0, 1000:1500] += 0.3
    values[:, 3000:] += 0.4
    flags = play("hypergrid", values)[1].findings.flags
    assert flags[0, 1000:1500].all()
    assert max(flags[1:, :3000].mean(), flags[:, 3000:3100].mean(), flags[:, 3100:].mean()) < 0.03


def test_hypergrid_flags_a_spike_but_not_a_signal_on_the_move():
    values = steady(4, 4000) + np.linspace(-0.4, 0.4, 4000) + 0.1 * np.sin(np.arange(4000) / 200)
    values[2, 2050] += 0.5
    flags = play("hypergrid", values)[1].findings.flags
    assert flags[2, 2050]
    assert flags.mean() < 0.01


def test_clusters_find_what_a_central_clustering_finds():
    values = steady(16) + np.linspace(-0.2, 0.2, 16)[:, None]
    values[[3, 9], [450, 1210]] = 1.6, -0.9
    protocol, outcome = play("clusters", values)
    assert np.argwhere(outcome.findings.flags).tolist() == [[3, 450], [9, 1210]]
    assert protocol.exact(outcome.taken)[[3, 9], [450, 1210]].all()


def test_bayes_gives_the_scores_of_its_model_when_no_class_is_lost():
    values = steady(4) + 0.3 * np.sin(np.arange(2000) / 30)
    values[0, 1550] = 0.95
    protocol, outcome = play("bayes", values)
    rows = values[[0, *protocol.setup.topology.siblings(0)[:2]]].T
    expected = ContextBayes(neighbors=2, low=0, high=1).update(rows) / 20
    np.testing.assert_allclose(outcome.findings.scores[0], expected, rtol=1e-6)
    assert outcome.findings.flags[0, 1550]


def test_wavelet_flags_short_outliers_and_drops_long_ones():
    values = steady()
    values[1, 700] += 0.4
    values[5, 1280:1408] += 0.2
    findings = play("wavelet", values)[1].findings
    assert findings.flags[1, 700]
    assert findings.flags[5, 1280:1408].all()
    assert findings.flags.sum() < 150
    assert np.isnan(findings.estimates[5, 1280:1408]).all()
    assert findings.estimates[1, 700] == pytest.approx(values[1, 700])
    np.testing.assert_allclose(findings.estimates[0, :8], values[0, :8].mean(), rtol=1e-6)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("shape", [(1, 1), (1, 700), (2, 30), (9, 701), (17, 400, 2)])
def test_any_network_runs_under_loss_deaths_and_gaps(name, shape):
    values = steady(*shape)
    if values.size > 100:
        values[0, 100:300], values[-1, 350] = np.nan, 1e30
    scenario = Scenario(0.4, {len(values) - 1: 500}, kill_leaders_at=150, heartbeat_steps=10)
    (protocol, first), (_, again) = play(name, values, scenario), play(name, values, scenario)
    np.testing.assert_array_equal(first.findings.flags, again.findings.flags)
    assert first.bytes == again.bytes
    exact = protocol.exact(first.taken)
    assert exact is None or exact.shape == shape[:2]


@pytest.mark.parametrize(
    ("protocol", "options"), [(D3, {"level": 9}), (D3, {"window": 0}), (MGDD, {"radius": 0})]
)
def test_bad_options_are_named(protocol, options):
    with pytest.raises(InputError, match=next(iter(options))):
        protocol(Setup.describe(steady()), **options)

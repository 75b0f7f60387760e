from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from motewatch import InputError
from motewatch.network.accuracy import precision_recall, roc
from motewatch.network.protocols.central import Central
from motewatch.network.radio import LoRaWan
from motewatch.network.registry import all_protocols, find_protocol
from motewatch.network.scenario import Attack, Scenario
from motewatch.network.setup import Setup
from motewatch.network.simulator import first_leaders, run

VALUES = np.random.default_rng(0).integers(0, 100, (32, 1000)).astype(float)
SETUP = Setup.describe(VALUES)
QUIET = Scenario(heartbeat_steps=10**6, epoch_steps=10**6)


def test_central_is_charged_for_every_hop():
    topology = SETUP.topology
    hosts = [*range(32), *first_leaders(SETUP), -1]
    paths = [[hosts[place] for place in topology.path(one, topology.sink)] for one in range(32)]
    hops = sum(np.count_nonzero(np.diff(path)) for path in paths)
    outcome = run(Central(SETUP), VALUES, QUIET)
    assert outcome.messages == 1000 * hops
    assert outcome.bytes == outcome.messages * (3 + 10 + 17 + 11)
    np.testing.assert_array_equal(outcome.findings.estimates, VALUES)


def test_lorawan_sends_straight_to_the_gateway():
    outcome = run(Central(replace(SETUP, radio=LoRaWan())), VALUES, QUIET)
    assert outcome.messages == VALUES.size


def test_central_carries_battery_and_link_state():
    setup = replace(SETUP, radio=LoRaWan(send_watts=5))
    health = run(Central(setup), VALUES, replace(QUIET, loss=0.2)).findings.tables["health"]
    assert health["link_quality"].mean() == pytest.approx(0.64, abs=0.03)
    assert 0.8 < health["battery"].mean() < 0.97


def test_rotation_spreads_the_load():
    fixed, rotating = (
        run(Central(SETUP), VALUES, replace(QUIET, epoch_steps=steps)) for steps in (10**6, 100)
    )
    assert rotating.node_joules.max() < 0.5 * fixed.node_joules.max()
    np.testing.assert_array_equal(rotating.findings.estimates, VALUES)


@settings(max_examples=10)
@given(st.dictionaries(st.integers(0, 31), st.integers(0, 500), max_size=30))
def test_every_live_cell_ends_with_a_live_leader_and_delivers(deaths):
    outcome = run(Central(SETUP), VALUES, Scenario(deaths=deaths, kill_leaders_at=300))
    leaders = {cell: sensor for _, cell, sensor in outcome.leaders}
    for cell in SETUP.topology.cells:
        if live := set(SETUP.topology.members[cell]) - set(outcome.died):
            assert leaders[cell] in live
    np.testing.assert_array_equal(outcome.findings.estimates[:, 700:], outcome.taken[:, 700:, 0])


def test_a_dead_root_is_replaced_after_three_heartbeats():
    scenario = Scenario(deaths={first_leaders(SETUP)[-1]: 200}, heartbeat_steps=100)
    heard = ~np.isnan(run(Central(SETUP), VALUES, scenario).findings.estimates).all(axis=0)
    assert np.flatnonzero(~heard).tolist() == list(range(200, 500))


def test_a_compromised_leaf_changes_only_its_own_span():
    taken = run(Central(SETUP), VALUES, Scenario(attacks=(Attack(3, 10, 20, 5.0),))).taken[:, :, 0]
    assert np.argwhere(taken != VALUES).tolist() == [[3, step] for step in range(10, 20)]


def test_protocols_are_found_by_name():
    assert next(iter(all_protocols())) == "central"
    assert find_protocol(" Central") is Central
    with pytest.raises(InputError, match="choose from central"):
        find_protocol("d4")


@given(st.integers(0, 1000))
def test_roc_area_matches_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth = np.arange(60) < 20
    scores = np.where(rng.random(60) < 0.1, np.nan, rng.integers(0, 6, 60) + truth)
    area, points = roc(scores, truth)
    assert area == pytest.approx(roc_auc_score(truth, np.nan_to_num(scores, nan=-1)))
    assert np.trapezoid(points[:, 1], points[:, 0]) == pytest.approx(area)


def test_shares_of_nothing_are_unknown():
    none, some = np.zeros(4, bool), np.array([True, True, False, False])
    assert precision_recall(none, some) == (None, 0)
    assert precision_recall(~none, some) == (0.5, 1)
    assert roc(np.ones(4), none) is None

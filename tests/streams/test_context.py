"""The naive Bayes model and the distributions of differences."""

import numpy as np
import pytest

from motewatch.streams import ContextBayes, Differences
from tests.streams import naive


@pytest.mark.twin
def test_odds_match_counted_tables():
    rng = np.random.default_rng(0)
    rows = np.clip(rng.integers(0, 4, (130, 1)) + rng.integers(-1, 2, (130, 3)), 0, 3) + 0.5
    rows[:, 1:][rng.random((130, 2)) < 0.2] = np.nan
    model = ContextBayes(neighbors=2, classes=4, low=0, high=4, slack=0, threshold=1e9)
    history, previous = [], None
    for index, row in enumerate(rows):
        own, *heard = [None if np.isnan(value) else int(value) for value in row]
        if index >= 100:
            odds = naive.posterior(history, [previous, *heard], 4)
            assert model.score_one(row) == pytest.approx(odds.max() / odds[own])
            assert model.predict([[np.nan, *row[1:]]]) == odds.argmax() + 0.5
        model.update_one(row)
        history.append((own, [previous, *heard]))
        previous = own


def test_crossing_a_class_boundary_is_no_outlier():
    rows = np.sin(np.arange(9000) / 400)[:, None] + np.array([0, -0.01, -0.02])
    for slack, flagged in [(0, True), (1, False)]:
        scores = ContextBayes(neighbors=2, low=-1, high=1, slack=slack).update(rows)
        assert (scores[3000:] > 20).any() == flagged


@pytest.mark.twin
def test_tails_are_those_of_the_last_block():
    rows = np.random.default_rng(0).normal(size=(121, 4)) + np.array([0, 5, -3, 1])
    model = Differences(neighbors=3, window=100, tail=0.05)
    spatial = model.update_channels(rows)[101:, 1]
    ordered = np.sort((rows[:, :1] - rows[:, 1:])[:100], axis=0)
    low, high = ordered[4], ordered[-5]
    beyond = np.abs(rows[101:, :1] - rows[101:, 1:] - (low + high) / 2) / ((high - low) / 2)
    np.testing.assert_allclose(spatial, np.median(beyond, axis=1), rtol=1e-5)


def test_a_fault_trips_both_channels_and_an_event_only_the_temporal():
    rows = np.random.default_rng(0).normal(20, 0.1, (1000, 4))
    rows[800, 0] += 3
    rows[900:] += 3
    channels = Differences(neighbors=3).update_channels(rows) > 1
    assert channels[[800, 801, 900]].tolist() == [[True, True], [False, False], [True, False]]
    assert (Differences(neighbors=3).update(rows)[[800, 900]] > 1).tolist() == [True, False]


def test_one_percent_of_clean_steps_lie_in_the_tails():
    walk = np.random.default_rng(0).normal(size=60_000).cumsum()
    assert 0.006 < (Differences().update(walk) > 1).mean() < 0.012

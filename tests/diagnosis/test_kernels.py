import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from motewatch.core.robust import row_medians
from motewatch.diagnosis import classifier, departures, layers
from motewatch.diagnosis.consensus import Consensus, network_view
from motewatch.diagnosis.copies import find_copies
from motewatch.diagnosis.estimates import _bridge
from motewatch.diagnosis.evidence import WIDTH
from motewatch.diagnosis.habits import run_lengths
from motewatch.diagnosis.leaps import between_leaps
from motewatch.diagnosis.live.history import History
from motewatch.diagnosis.peers import fit_regression, predict
from motewatch.diagnosis.seasons import FURTHEST, Seasons, follow_seasons
from motewatch.readings.grid import BRIDGED, lay_timeline, resample
from motewatch.readings.series import Series, to_series
from tests.diagnosis import naive

pytestmark = pytest.mark.twin
seeds = st.integers(0, 10**6).map(np.random.default_rng)


def series_of(*rows, seconds=None):
    starts = np.append(0, np.cumsum([len(row) for row in rows]))
    seconds = np.concatenate([np.arange(len(row)) for row in rows]) if seconds is None else seconds
    return Series(["s"] * len(rows), starts, np.array(seconds, float), np.concatenate(rows) * 1.0)


@given(st.lists(st.lists(st.sampled_from([20.0, 20.1, 0.0]), max_size=9), min_size=1, max_size=3))
def test_run_lengths(rows):
    series = series_of(*rows)
    for found, part in zip(run_lengths(series.starts, series.values), (0, 1), strict=True):
        assert found.tolist() == [n for row in rows for n in naive.run_lengths(row)[part]]


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 5), st.sampled_from([1.0, 2.0, None])))
)
def test_series_hold_each_distinct_reading_once_in_order(rows):
    types = {"sensor": pl.Enum(["a", "b"]), "time": pl.Int64, "value": pl.Float64}
    frame = pl.DataFrame(rows, types, orient="row").with_columns(
        (pl.col("time") * 1000).cast(pl.Datetime("ms"))
    )
    series, placement = to_series(frame)
    held = list(zip(series.each(series.sensors), series.seconds, series.values, strict=True))
    assert held == sorted({row for row in rows if row[2]})
    assert [held[e] if e >= 0 else None for e in placement.entries] == [
        r if r[2] else None for r in rows
    ]


@given(st.lists(st.sets(st.integers(0, 60), min_size=1), min_size=1, max_size=3), st.booleans())
def test_resampling(times, hold):
    times = [np.sort(list(each)) for each in times]
    series = series_of(*map(np.sin, times), seconds=np.concatenate(times))
    timeline = lay_timeline(series)
    assert np.abs(timeline.seconds[timeline.cells] - series.seconds).max() <= timeline.step / 2
    reaches = BRIDGED * np.maximum(series.intervals, timeline.step)
    expected = [
        [
            naive.resample(own, np.sin(own), at, timeline.step, reach, hold)
            for at in timeline.seconds
        ]
        for own, reach in zip(times, reaches, strict=True)
    ]
    assert_allclose(resample(series, series.values, timeline, hold), expected, atol=1e-6)


@given(seeds)
def test_row_medians(rng):
    rows = np.where(rng.random((4, 9)) < 0.3, np.nan, rng.normal(size=(4, 9)))
    rows[:, 0] = 1
    assert_allclose(row_medians(rows), np.nanmedian(rows, axis=1))


@given(seeds)
def test_departures_follow_the_likeliest_path(rng):
    misses = rng.choice([0.3, 4.1, 4.9, np.nan], (1, 7), p=[0.2, 0.3, 0.4, 0.1]).astype(np.float32)
    clean = np.empty_like(misses)
    found = departures.find_departures(misses, np.zeros_like(misses), np.ones(1, np.float32), clean)
    margins = naive.departure_margins(np.nan_to_num(misses[0] - departures.EVEN), departures.SWITCH)
    clear = np.abs(margins) > 1e-3
    assert (found[0] == (margins > 0))[clear].all()
    assert_allclose(clean, np.where(found | np.isnan(misses), 0, misses))


@given(seeds)
def test_network_view(rng):
    model = Consensus(
        *rng.uniform([[-0.2], [0.8], [0.4]], [[0.2], [1.2], [0.5]], (3, 6)).astype("f")
    )
    grid = (rng.normal(size=3) + rng.normal(0, 0.4, (6, 3))).astype(np.float32)
    grid[0] += 2
    grid[1, 0] = np.nan
    view = network_view(grid, np.zeros(grid.shape, bool), np.full(3, 6, np.float32), model)
    assert_allclose(view.T, [naive.network_view(step, *model) for step in grid.T], atol=1e-3)


def test_regression_recovers_a_relation_from_the_trusted_steps():
    rng = np.random.default_rng(0)
    table = np.vstack([rng.normal(size=(3, 600)), np.ones(600)]).astype(np.float32)
    table[0] = truth = 0.7 * table[1] - 0.4 * table[2] + 2
    trusted = rng.random((3, 600)) < 0.8
    table[0, ~trusted[0]] = 99
    model = fit_regression(table, trusted, np.array([[1, 2, 3], [1, 1, 3], [2, 2, 3]], np.int32))
    predict(table, model, expected := np.empty((3, 600), np.float32))
    assert_allclose(expected[0], truth, atol=1e-3)
    assert_allclose(expected[1], table[1, trusted[1]].mean(), atol=1e-3)


@given(seeds)
def test_estimates_are_those_of_an_autoregression(rng):
    misses, believed = rng.normal(size=12).astype(np.float32), rng.random(12) < 0.6
    marks, found = np.where(believed, 0, 3).astype(np.int8), np.empty(12)
    ranges = np.array([[0, 1, -np.inf, np.inf]])
    _bridge(np.array([0, 12]), misses, 0 * misses, marks, np.float32([0.75]), ranges, found)
    assert_allclose(found, naive.bridged(misses, believed, 0.75), atol=1e-5)


def test_a_shift_between_two_leaps_is_marked_but_a_spike_is_not():
    grid = np.random.default_rng(0).normal(0, 0.02, (1, 200)).astype(np.float32)
    grid[0, 50:90] += 1
    grid[0, 150] += 1
    marked = between_leaps(grid, np.zeros_like(grid), np.float32([0.3]))
    assert np.flatnonzero(marked).tolist() == list(range(50, 90))


@pytest.mark.filterwarnings("ignore:overflow")
@given(seeds, st.integers(30, 50))
def test_copies_are_found_whole(rng, length):
    one, other = rng.normal(size=(2, 200))
    one[120 : 120 + length] = one[10 : 10 + length]
    other[65 : 65 + length] = one[65 : 65 + length]
    series = series_of(one, other)
    cells = series.seconds.astype(np.int32)
    found = find_copies(series, cells, np.full(2, 1e-3), np.ones(2))
    assert found == ([(120, 10, length, 110)], [(265, 65, length, 0)])


def test_the_classifier_computes_its_layers_and_resumes_from_its_memory():
    rows = np.random.default_rng(0).normal(0, 1, (107, WIDTH)).astype(np.float32)
    weights = classifier.shipped_weights()
    memory = np.zeros((2, layers.FORWARD, layers.MEMORY), np.float32)
    found, rest = np.empty((100, 8), np.float32), np.empty((16, 8), np.float32)
    layers.run_layers(weights, rows, np.array([0, 14, 100]), memory, np.array([0, 70]), found)
    assert_allclose(found[:14], naive.classify(weights, rows[:14]), atol=2e-3)
    assert_allclose(found[14:], naive.classify(weights, rows[14:100]), atol=2e-3)
    layers.run_layers(weights, rows[84:], np.array([0, 16]), memory[1:], np.array([0]), rest)
    assert_allclose(rest, found[84:], atol=1e-3)


@given(seeds)
def test_seasons_glide_between_their_knots_and_no_further_than_the_limit(rng):
    knots, seconds = np.cumsum(rng.uniform(1, 9, 4)), np.sort(rng.uniform(-5, 45, 30))
    level, gain = rng.normal(0, 0.4, (2, 3, 4)).astype(np.float32)
    local, scale = rng.normal(size=(3, 30)).astype(np.float32), np.float32([0.1, 0.5, 9])
    wanted = []
    for own, levels, gains, most in zip(local, level, gain, FURTHEST * scale, strict=True):
        shift = np.interp(seconds, knots, levels) + own * np.interp(seconds, knots, gains)
        wanted.append(own + shift.clip(-most, most))
    follow_seasons(Seasons(knots, level, gain), seconds, scale, local)
    assert_allclose(local, wanted, atol=0.01)


@given(st.sets(st.integers(0, 20), min_size=1), st.lists(st.integers(-2, 22), min_size=1))
def test_a_history_gives_the_first_reading_from_each_time_on_or_else_the_last(held, times):
    history, ticks = History(), np.array(sorted(held))
    history.reserve(np.array([len(ticks)]))
    history.admit(0 * ticks, ticks, ticks * 1.0)
    found = ticks[history.closest(np.array([0]), np.array(times, float))[0]]
    assert found.tolist() == [min((t for t in held if t >= at), default=max(held)) for at in times]

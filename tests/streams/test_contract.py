"""What every stream model promises."""

import io
from dataclasses import replace

import numpy as np
import pytest

from motewatch import InputError, streams
from motewatch.core.state import load_state, save_state

VARIANTS = {
    "scott": streams.DistanceOutliers(bandwidth="scott", window=400, centers=50),
    "distance-2d": streams.DistanceOutliers(dims=2, window=400, centers=32),
    "mdef-2d": streams.MDEFOutliers(dims=2, window=400, centers=32),
    "grid-3d": streams.HyperGrid(dims=3, sample=100, stride=2),
    "lof-2d": streams.SlidingLOF(dims=2, window=60, n_neighbors=4),
    "clusters-2d": streams.FixedWidthClusters(dims=2, window=50),
    "bayes-neighbors": streams.ContextBayes(neighbors=2, window=300),
    "differences-neighbors": streams.Differences(neighbors=3, window=200),
    "short-days": streams.TwoChannel(period=30, days=4),
}
BLANKS = {name: model() for name, model in streams.all_models().items()} | VARIANTS
DETECTORS = [name for name in BLANKS if name != "KernelDensity"]  # That one scores nothing.

every_model = pytest.mark.parametrize("name", BLANKS)


def fresh(name):
    return replace(BLANKS[name])


def awkward(name, count=1500):
    """Rounded readings with gaps, spikes, a stuck stretch and a change of level."""
    rng = np.random.default_rng(0)
    shape = (count, BLANKS[name].width)
    rows = np.round(20 + np.sin(np.arange(count) / 40)[:, None] + rng.normal(0, 0.2, shape), 2)
    rows[rng.random(shape) < 0.01] += 9
    rows[700:760], rows[1100:] = 20.0, rows[1100:] + 30
    rows[rng.random(shape) < 0.03] = np.nan
    return rows


def saved(model):
    file = io.BytesIO()
    model.save(file)
    file.seek(0)
    return file


@every_model
def test_single_readings_equal_batches(name):
    rows, model = awkward(name), fresh(name)
    singles = [model.update_one(row[0] if len(row) == 1 else row) for row in rows]
    np.testing.assert_array_equal(singles, fresh(name).update(rows))


@every_model
def test_scoring_comes_before_learning_and_changes_nothing(name):
    rows, model, previews, scores = awkward(name), fresh(name), [], []
    for row in rows:
        model.score(rows[:3] + 5)
        previews.append(model.score_one(row))
        scores.append(model.update_one(row.tolist()))
    np.testing.assert_array_equal(previews, scores)
    np.testing.assert_array_equal(scores, fresh(name).update(rows))


@every_model
def test_saving_and_resuming_changes_no_score(name):
    rows, model, scores = awkward(name), fresh(name), []
    for part in np.split(rows, [0, 1, 333, 720, 1101]):
        scores.append(model.update(part))
        model = type(model).load(saved(model))
    np.testing.assert_array_equal(np.concatenate(scores), fresh(name).update(rows))


@every_model
def test_memory_is_bounded_and_input_is_left_alone(name):
    rows, model = awkward(name), fresh(name)
    model.update(rows)
    size = model.nbytes
    for _ in range(3):
        model.update(rows)
    assert model.nbytes == size
    np.testing.assert_array_equal(rows, awkward(name))


@every_model
def test_a_missing_reading_scores_nan(name):
    rows = awkward(name)
    assert np.isnan(fresh(name).update(rows)[np.isnan(rows[:, 0])]).all()
    assert np.isnan(fresh(name).update(np.full_like(rows, np.nan))).all()
    assert fresh(name).update([]).shape == (0,)


@every_model
def test_bad_readings_are_refused_before_any_is_learned(name):
    rows, model = awkward(name), fresh(name)
    broken = rows.copy()
    broken[5, 0] = np.inf
    for bad, cause in [(broken, "reading 5"), (["a"], "numbers"), (np.ones((3, 9)), "shaped")]:
        with pytest.raises(InputError, match=cause):
            model.update(bad)
    with pytest.raises(InputError, match="infinite"):
        model.update_one(broken[5])
    np.testing.assert_array_equal(model.update(rows), fresh(name).update(rows))


@pytest.mark.parametrize("name", DETECTORS)
@pytest.mark.parametrize(("level", "unit"), [(20, 1), (0, 1e-6), (1e9, 100)])
def test_defaults_find_a_fault_in_any_units(name, level, unit):
    model = fresh(name)
    rows = np.random.default_rng(1).normal(size=(3040, model.width))
    rows[3000:, 0] += 12
    if name == "mdef-2d":
        rows[:3000] = np.random.default_rng(1).uniform(-2, 2, (3000, 2))
    flags = model.update(level + unit * rows) > model.threshold
    assert flags[3000:3016].any()
    assert flags[:3000].mean() < 0.08


@pytest.mark.parametrize("name", DETECTORS)
@pytest.mark.parametrize("level", [0.0, 21.3])
def test_a_constant_has_no_outliers(name, level):
    model = fresh(name)
    scores = model.update(np.full((1200, model.width), level))
    assert np.isfinite(scores[-1])
    assert not (scores > model.threshold).any()


@pytest.mark.parametrize("name", DETECTORS)
def test_a_wild_value_does_not_blind_the_model(name):
    model = fresh(name)
    rows = np.random.default_rng(1).normal(size=(3040, model.width))
    rows[[2200, 2600], 0] = 3.4e38, -1e99
    rows[3000:, 0] += 40
    scores = model.update(rows)
    assert np.isfinite(scores[2601:]).all()
    assert (scores[3000:3016] > model.threshold).any()
    assert (scores[2700:3000] > model.threshold).mean() < 0.1


def test_other_containers_give_the_same_scores():
    values = np.random.default_rng(0).integers(0, 50, 400)
    expected = streams.WaveletOutliers().update(values.astype(float))
    frozen = np.frombuffer(values.astype(float).tobytes())
    for given in (values, values.tolist(), values.astype("f4"), values.repeat(2)[::2], frozen):
        np.testing.assert_array_equal(streams.WaveletOutliers().update(given), expected)
    assert np.isnan(
        streams.WaveletOutliers().update(np.ma.masked_equal(values, 7))[values == 7]
    ).all()


@pytest.mark.parametrize(
    "parameters",
    [{"window": 0}, {"window": 1.5}, {"radius": -1}, {"radius": np.nan}, {"bandwidth": "wide"}],
)
def test_bad_parameters_are_named(parameters):
    with pytest.raises(InputError, match=next(iter(parameters))):
        streams.DistanceOutliers(**parameters)


def test_a_model_saves_to_a_path(tmp_path):
    model = streams.SlidingLOF(window=np.int64(50), n_neighbors=3)
    model.update(np.arange(80))
    model.save(tmp_path / "model")
    assert streams.SlidingLOF.load(tmp_path / "model").score_one(3) == model.score_one(3)


def test_the_wrong_saved_state_is_refused():
    with pytest.raises(InputError, match="holds a SlidingLOF"):
        streams.HyperGrid.load(saved(streams.SlidingLOF()))
    parameters, arrays = load_state(saved(streams.HyperGrid()), "HyperGrid")
    out_of_range = arrays["counters"].copy()
    out_of_range["cells"] = 10**9
    for change in ({"codes": arrays["codes"][:3]}, {"counters": out_of_range}):
        file = io.BytesIO()
        save_state(file, "HyperGrid", parameters, arrays | change)
        file.seek(0)
        with pytest.raises(InputError, match="damaged"):
            streams.HyperGrid.load(file)

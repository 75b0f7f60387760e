"""What every detector in the registry must do."""

import pickle
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from motewatch import InputError, detectors, limit_threads
from motewatch.detectors import DETECTORS, detector_class

ROWS = np.random.default_rng(0).normal(size=(300, 3))
NEW = np.vstack([np.random.default_rng(1).normal(size=(12, 3)), [[30, -30, 30]]])
CONTRADICTED = {
    "check_outliers_train": "wants outliers flagged in clean blobs; the default is quiet",
    "check_outliers_fit_predict": "wants the same, and fitted rows scored as if they were new",
}
# Fewer repeats of the same step, so that scikit-learn's hundred fits stay quick.
QUICK = {"n_estimators": 2, "n_grids": 2, "max_iter": 3}

each = pytest.mark.parametrize("name", DETECTORS)


def blank(name):
    detector = detector_class(name)()
    if "random_state" in detector.get_params():
        detector.set_params(random_state=0)
    return detector


@cache
def fitted(name):
    return blank(name).fit(ROWS)


@each
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_scikit_learns_checks_pass(name):
    detector = blank(name)
    detector.set_params(**{key: QUICK[key] for key in QUICK.keys() & detector.get_params()})
    check_estimator(detector, expected_failed_checks=CONTRADICTED, on_skip=None)


@each
def test_noise_is_left_alone_and_a_far_row_outranks_it(name):
    assert np.mean(fitted(name).labels_ == -1) <= 0.02
    scores = fitted(name).outlier_scores(NEW)
    assert scores[-1] > np.median(scores)


@each
def test_signs_follow_scikit_learn(name):
    detector = fitted(name)
    assert (detector.score_samples(NEW) == -detector.outlier_scores(NEW)).all()
    assert ((detector.decision_function(NEW) < 0) == (detector.predict(NEW) == -1)).all()


@each
def test_a_score_does_not_depend_on_its_batch(name):
    together = fitted(name).outlier_scores(NEW)
    alone = [fitted(name).outlier_scores(row[None])[0] for row in NEW]
    np.testing.assert_allclose(alone, together, rtol=1e-7)
    np.testing.assert_allclose(fitted(name).outlier_scores(NEW[[0] * 100]), alone[0], rtol=1e-7)


@each
def test_the_model_keeps_no_hold_on_its_input_and_survives_pickling(name):
    rows = ROWS.copy()
    with limit_threads(1):
        detector = blank(name).fit(rows)
    assert (rows == ROWS).all()
    rows[:] = 0
    restored = pickle.loads(pickle.dumps(detector))
    np.testing.assert_allclose(restored.outlier_scores_, fitted(name).outlier_scores_)
    np.testing.assert_allclose(restored.outlier_scores(NEW), fitted(name).outlier_scores(NEW))


@each
def test_frames_and_pipelines_work(name):
    for frame in (pd.DataFrame(ROWS, columns=list("abc")), pl.DataFrame(ROWS, list("abc"))):
        scaler = StandardScaler(with_mean=False, with_std=False)
        pipeline = make_pipeline(scaler, clone(fitted(name))).fit(frame)
        np.testing.assert_allclose(pipeline[-1].outlier_scores_, fitted(name).outlier_scores_)
        assert blank(name).fit(frame[:40]).feature_names_in_.tolist() == list("abc")


@each
def test_contamination_flags_at_most_its_share(name):
    assert np.mean(blank(name).set_params(contamination=0.1).fit_predict(ROWS) == -1) <= 0.1
    with pytest.raises(InputError, match="contamination"):
        blank(name).set_params(contamination=0.7).fit(ROWS)


@each
def test_identical_rows_are_all_ordinary(name):
    detector = blank(name).fit(np.ones((30, 3)))
    assert not np.isnan(detector.outlier_scores_).any()
    assert (detector.labels_ == 1).all()


def test_names_resolve_however_they_are_spelt():
    assert detector_class("KNN_weight") is detector_class("knn-weight") is detectors.KNNWeight
    assert {kind for _, kind in DETECTORS.values()} < set(dir(detectors))
    with pytest.raises(InputError, match="choose from auto, knn"):
        detector_class("forest")

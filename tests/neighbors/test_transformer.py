import numpy as np
import pytest
from sklearn.neighbors import KNeighborsClassifier, KNeighborsTransformer
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator

from motewatch.neighbors import NeighborsTransformer

X, NEW = np.split(np.random.default_rng(0).normal(size=(240, 4)), [200])


@pytest.mark.parametrize("mode", ["distance", "connectivity"])
@pytest.mark.parametrize("k", [1, 6])
def test_graphs_equal_scikit_learns(mode, k):
    ours, theirs = (
        NeighborsTransformer(k, mode=mode),
        KNeighborsTransformer(n_neighbors=k, mode=mode),
    )
    for step in (lambda t: t.fit_transform(X), lambda t: t.transform(NEW)):
        np.testing.assert_array_equal(step(ours).indices, step(theirs).indices)
        np.testing.assert_allclose(step(ours).data, step(theirs).data)


def test_an_estimator_can_use_the_graph():
    pipeline = make_pipeline(NeighborsTransformer(), KNeighborsClassifier(metric="precomputed"))
    expected = KNeighborsClassifier().fit(X, X[:, 0] > 0).predict(NEW)
    assert (pipeline.fit(X, X[:, 0] > 0).predict(NEW) == expected).all()


def test_scikit_learns_checks_pass():
    check_estimator(NeighborsTransformer(), on_skip=None)

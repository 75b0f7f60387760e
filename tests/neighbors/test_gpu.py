"""The GPU's code, on a GPU if there is one and always on PyTorch's CPU device."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from motewatch import InputError
from motewatch.detectors import LOF
from motewatch.neighbors import NeighborIndex, kneighbors
from motewatch.neighbors.gpu import device_candidates
from tests.neighbors import naive

torch = pytest.importorskip("torch", reason="needs the gpu extra")
each_device = pytest.mark.parametrize(
    "device", ["torch:cpu"] + ["cuda"] * torch.cuda.is_available()
)


@each_device
@pytest.mark.parametrize("kind", naive.awkward_tables(20, 2))
@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev", "cosine"])
def test_results_equal_the_cpus(device, kind, metric):
    table = naive.awkward_tables(330, 12)[kind]
    for queries in (None, table[290:]):
        found = kneighbors(table[:300], 5, queries, metric=metric, device=device)
        expected = kneighbors(table[:300], 5, queries, metric=metric)
        assert_array_equal(found[0], expected[0])
        assert_array_equal(found[1], expected[1])


@each_device
def test_half_precision_vouches_for_ordinary_rows_with_few_candidates(device):
    X = np.random.default_rng(0).normal(size=(8500, 128))
    found = device_candidates(device, NeighborIndex(X).table.metric, X, X[:60], 21, precise=False)
    for query, expected in enumerate(naive.kneighbors(X, 21, X[:60])[1]):
        assert set(expected) <= set(found.rows[found.starts[query] : found.starts[query + 1]])
    assert len(found.rows) < 60 * 35


@each_device
def test_detectors_score_the_same(device):
    X = np.random.default_rng(0).normal(size=(400, 3)).round(1)
    assert_array_equal(LOF(device=device).fit(X).outlier_scores_, LOF().fit(X).outlier_scores_)


def test_a_missing_gpu_is_a_clear_error():
    with pytest.raises(InputError, match="'cuda:99' is not there"):
        kneighbors([[0], [1]], 1, device="cuda:99")

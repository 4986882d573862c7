"""The kernels of ICA, random projections and coding, at sizes around the vector widths."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastfeat as ff
from fastfeat.decomposition._score_sums import Scorer

NONLINEARITIES = {
    "logcosh": (np.tanh, lambda y: 1 - np.tanh(y) ** 2),
    "exp": (lambda y: y * np.exp(-y * y / 2), lambda y: (1 - y * y) * np.exp(-y * y / 2)),
    "cube": (lambda y: y**3, lambda y: 3 * y * y),
}


@pytest.mark.parametrize("fun", NONLINEARITIES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float64, 1e-14), (np.float32, 3e-6)])
@pytest.mark.parametrize(("width", "n_moving"), [(1, 1), (9, 9), (33, 33), (33, 1)])
@pytest.mark.parametrize("order", "CF")
def test_score_sums(random, order, fun, dtype, tolerance, width, n_moving):
    block = random.laplace(size=(131, width)).astype(dtype)
    block[0] *= 1000 if fun != "cube" else 1
    sums = Scorer(np.eye(width), None, n_moving, fun, {})(np.asarray(block, order=order))
    (g, slope), y = NONLINEARITIES[fun], block.astype(float)
    close = partial(assert_allclose, rtol=tolerance, atol=tolerance * np.abs(y).sum(axis=0).max())
    close(sums.products, g(y[:, :n_moving]).T @ y, atol=tolerance * (np.abs(g(y)).T @ np.abs(y)).max())
    close(sums.slopes, slope(y[:, :n_moving]).sum(axis=0))


@pytest.mark.parametrize("kind", [ff.SparseRandomProjection, ff.HadamardRandomProjection])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(1, 33), (16, 64), (17, 515)])
def test_projections(random, kind, order, shape):
    X = np.asarray(random.standard_normal(shape), order=order)
    model = kind(33, random_state=0).fit(X)
    assert_allclose(model.transform(X), X @ model.components_.T, atol=1e-12)


@pytest.mark.parametrize("size", [1, 8, 32, 33, 70])
@pytest.mark.parametrize("algorithm", ["omp", "ormp", "lasso_lars"])
def test_full_codes_rebuild_the_signal(random, size, algorithm):
    X, atoms = random.standard_normal((5, size)), random.standard_normal((2 * size, size))
    codes = ff.sparse_encode(X, atoms, algorithm=algorithm, n_nonzero_coefs=size, alpha=0)
    assert_allclose(codes @ atoms, X, atol=1e-9)


def test_dictionary_step_lowers_the_cost(random):
    X, costs = random.standard_normal((50, 33)), []
    options = {"max_iter": 2, "tol": 0, "max_no_improvement": None, "random_state": 0}
    ff.MiniBatchDictionaryLearning(
        9, callback=lambda state: costs.append(state["batch_cost"]), **options
    ).fit(X)
    assert costs[1] < costs[0]

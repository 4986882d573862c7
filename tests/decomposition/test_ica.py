import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning

import fastfeat as ff
from fastfeat.exceptions import RankWarning

FOETAL = [0.58797, 0.74456, -1.91649, -0.01494, 3.35667, -0.26278, 0.78501, 0.18756]
ALGORITHMS = ["parallel", "deflation"]


def mixture(n_rows=5000, width=5):
    random = np.random.default_rng(0)
    sources = random.laplace(size=(n_rows, width))
    sources[:, ::2] = random.uniform(-2, 2, sources[:, ::2].shape)
    mixing = random.standard_normal((width, width))
    return sources @ mixing.T + 3, mixing * sources.std(axis=0)


def amari(product):
    """0 for a scaled permutation, and at most 1."""
    P = np.abs(product)
    return ((P / P.max(axis=0)).sum() + (P.T / P.max(axis=1)).sum() - 2 * len(P)) / (2 * (P.size - len(P)))


def fit(X, **options):
    return ff.FastICA(**{"random_state": 0} | options).fit(X)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("fun", ["logcosh", "exp", "cube"])
@pytest.mark.parametrize(("width", "dtype"), [(5, np.float64), (19, np.float32)])
def test_recovers_known_mixture(algorithm, fun, width, dtype):
    X, mixing = mixture(20_000, width)
    model = fit(X.astype(dtype), algorithm=algorithm, fun=fun)
    assert model.converged_
    assert model.components_.dtype == dtype
    assert amari(model.components_ @ mixing) < 0.02


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"fun": "exp"},
        {"fun": "cube", "whiten": "arbitrary-variance"},
        {"fun_args": {"alpha": 1.7}},
        {
            "fun": lambda x, power: (x**power, (power * x ** (power - 1)).mean(axis=-1)),
            "fun_args": {"power": 3},
        },
    ],
)
def test_takes_scikit_learns_steps(algorithm, options):
    X = mixture()[0]
    ours = fit(X, algorithm=algorithm, **options)
    theirs = decomposition.FastICA(algorithm=algorithm, random_state=0, **options).fit(X)
    # Deflation starts each later source from its guess less the earlier sources, so only the first is equal.
    n_equal = 5 if algorithm == "parallel" else 1
    assert_allclose(np.abs(ours.components_ @ theirs.mixing_).max(axis=0)[:n_equal], 1, rtol=1e-13)
    assert amari(ours.components_ @ theirs.mixing_) < 0.02
    assert_allclose(ours.whitening_, theirs.whitening_, atol=1e-12)
    assert ours.n_iter_ == theirs.n_iter_ or algorithm == "deflation"


@pytest.mark.parametrize("seed", range(10))
def test_finds_the_foetal_heartbeat(shared, seed):
    X = np.loadtxt(shared / "signal" / "foetal_ecg.dat")[:, 1:]
    sources = ff.FastICA(random_state=seed).fit_transform(X)
    assert np.abs(np.corrcoef(X / X.std(axis=0) @ FOETAL, sources.T)[0, 1:]).max() >= 0.97


def test_order_and_sign_do_not_depend_on_the_seed():
    X = mixture()[0]
    first, second = (fit(X, random_state=seed, tol=1e-13).components_ for seed in (1, 2))
    assert_allclose(first, second, atol=1e-5)
    assert_array_equal(first.argmax(axis=1), np.abs(first).argmax(axis=1))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_converges_where_the_fixed_point_oscillates(algorithm):
    n_stuck = 0
    for X in (load_wine().data, load_iris().data, load_digits().data[:300, 17:23]):
        for seed in range(3):
            peer = decomposition.FastICA(algorithm=algorithm, random_state=seed)
            with warnings.catch_warnings(action="ignore"):
                n_stuck += peer.fit(X).n_iter_ == 200
            assert fit(X, algorithm=algorithm, random_state=seed).converged_
    assert n_stuck


def test_descent_ends_at_a_stationary_point():
    X = load_wine().data
    sources = fit(X, tol=1e-14, max_iter=1000).transform(X)
    products = np.tanh(sources).T @ sources / len(X)
    signed = products * np.sign((1 - np.tanh(sources) ** 2).mean(axis=0) - products.diagonal())[:, None]
    assert_allclose(signed, signed.T, atol=1e-6)


@pytest.mark.parametrize("n_components", [None, 3])
def test_sources_are_white_and_mix_back(n_components):
    X = mixture()[0]
    model = fit(X, n_components=n_components)
    sources, pca = model.transform(X, copy=False), ff.PCA(n_components).fit(X)
    assert_allclose(np.cov(sources.T, ddof=0), np.eye(n_components or 5), atol=1e-10)
    assert_allclose(model.mixing_, np.linalg.pinv(model.components_), atol=1e-10)
    assert_allclose(model.inverse_transform(sources), pca.inverse_transform(pca.transform(X)), atol=1e-9)


def test_white_data_needs_no_whitening():
    X = ff.Whitening().fit_transform(mixture()[0])
    ours, theirs = fit(X, whiten=False), decomposition.FastICA(whiten=False, random_state=0).fit(X)
    assert amari(ours.components_ @ theirs.mixing_) < 1e-9
    assert_allclose(ours.inverse_transform(ours.transform(X)), X, atol=1e-10)
    assert not hasattr(ours, "mean_")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_copied_column_gives_two_sources(random, dtype):
    X = random.laplace(size=(2000, 2))[:, [0, 1, 0]].astype(dtype)
    with pytest.warns(RankWarning, match="rank 2"):
        model = fit(X)
    assert model.components_.shape == (2, 3)
    assert np.abs(model.components_).max() < 1


def test_shift_and_units_change_nothing():
    X = mixture()[0]
    expected = fit(X, tol=1e-13).transform(X)
    for changed in (X + 1e8, X * [1e-9, 1, 1e6, 1, 1], X * 1e-100):
        assert_allclose(np.abs(fit(changed, tol=1e-13).transform(changed)), np.abs(expected), atol=1e-4)


def test_any_source_gives_the_same_answer(tmp_path):
    X = mixture()[0]
    np.save(path := tmp_path / "x.npy", X)
    expected = fit(X).components_
    blocks = ff.scan(X, block_rows=777)
    for source in (path, blocks, lambda: iter(blocks), np.asfortranarray(X), scipy.sparse.csr_array(X)):
        assert_allclose(fit(source).components_, expected, atol=1e-9)
    with ff.config_context(n_threads=1):
        serial = fit(blocks).components_
    assert_array_equal(serial, fit(blocks).components_)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_sparse_rows_and_shifted_float32(random, algorithm):
    X = scipy.sparse.random_array((3000, 6), density=0.05, rng=random)
    expected = fit(X.toarray(), algorithm=algorithm).components_
    assert_allclose(fit(X, algorithm=algorithm).components_, expected, atol=1e-8)
    X = (mixture()[0] + 1e4).astype(np.float32)
    expected = fit(X.astype(float), algorithm=algorithm).components_
    assert_allclose(fit(X, algorithm=algorithm).components_, expected, atol=1e-3)


def test_holds_no_scores():
    X = mixture(200_000, 16)[0]
    with ff.config_context(n_threads=2):
        fit(X[:2000])
        tracemalloc.start()
        fit(X)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < X.nbytes / 8


def test_warns_when_it_stops_short():
    with pytest.warns(ConvergenceWarning, match="max_iter=1 "):
        assert not fit(mixture()[0], max_iter=1).converged_


def test_errors_name_the_cause():
    X = mixture(100)[0]
    blocks = iter([X, X])
    for data, options, message in [
        (blocks, {}, "only once"),
        (X, {"w_init": np.eye(2)}, "w_init"),
        (X, {"fun_args": {"alpha": 3}}, "alpha"),
        (X, {"fun": lambda x: (x * np.nan, x.mean(axis=-1))}, "fun returned"),
        (np.ones((9, 2)), {}, "constant"),
        (np.where(X[7, 2] == X, np.nan, X), {"whiten": False}, "column 2, row 7"),
    ]:
        with pytest.raises(ValueError, match=message):
            fit(data, **options)


def test_a_callable_gets_a_matrix_for_a_single_parallel_source(random):
    X = random.laplace(size=(500, 3))
    given = ff.FastICA(1, fun=lambda y: (y**3, 3 * (y**2).mean(axis=1)), random_state=0).fit(X)
    assert_allclose(given.components_, ff.FastICA(1, fun="cube", random_state=0).fit(X).components_)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize("fun", [np.tanh, lambda y: None, lambda y: (y.sum(), y)])
def test_a_callable_that_returns_something_else_is_named(algorithm, fun, random):
    with pytest.raises(ValueError, match="fun must return a pair"):
        ff.FastICA(algorithm=algorithm, fun=fun).fit(random.laplace(size=(50, 3)))

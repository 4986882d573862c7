import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn.decomposition
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.preprocessing import StandardScaler

import fastfeat as ff
from fastfeat.exceptions import MemoryLimitError, RankWarning
from tests import oracles

TOLERANCE = {"f": 1e-6, "d": 1e-10}
# For each solver, a shape and a memory limit that lead to it.
ROUTES = {"covariance": ((3000, 40), None), "gram": ((60, 500), None), "krylov": ((400, 300), 1_500_000)}


@pytest.fixture(params=ROUTES)
def route(request):
    shape, limit = ROUTES[request.param]
    with ff.config_context(memory_limit=limit):
        yield request.param, oracles.decaying(*shape)


@pytest.mark.parametrize(
    ("dtype", "offset"), [("f", 0), ("f", 1e3), ("f", 1e5), ("d", 0), ("d", 1e8), ("d", 1e13)]
)
def test_every_route_equals_the_svd_at_any_offset(route, dtype, offset):
    solver, X = route
    X = (X + offset).astype(dtype)
    variances, axes = oracles.pca(X)
    model, tolerance = ff.PCA(5).fit(X), TOLERANCE[dtype]
    assert (model.solver_, model.converged_) == (solver, True)
    assert_allclose(model.explained_variance_, variances[:5], rtol=0, atol=tolerance * variances[0])
    assert_allclose(model.explained_variance_ratio_, variances[:5] / variances.sum(), atol=tolerance)
    assert_allclose(model.components_, axes[:5], atol=10 * tolerance)
    scores = model.transform(X)
    assert scores.dtype == model.components_.dtype == model.explained_variance_.dtype == dtype
    assert_allclose(scores, oracles.centred(X) @ axes[:5].T, atol=30 * tolerance)


def test_share_weights_and_standardize_on_every_route(route, random):
    solver, X = route
    X = X * random.uniform(0.01, 100, X.shape[1])
    X[:, 2] = 7.31
    counts = random.integers(0, 3, len(X))
    scaled = StandardScaler().fit_transform(X.repeat(counts, axis=0))
    expected = sklearn.decomposition.PCA(0.6, svd_solver="full").fit(scaled)
    model = ff.PCA(0.6, standardize=True).fit(X, sample_weight=counts)
    assert model.solver_ == solver
    assert_allclose(model.explained_variance_, expected.explained_variance_)
    assert_allclose(model.transform(X).repeat(counts, axis=0), expected.transform(scaled), atol=1e-7)


@pytest.mark.parametrize("order", "CF")
def test_file_to_file_on_every_route(route, tmp_path, order):
    solver, X = route
    np.save(tmp_path / "x.npy", np.asarray(X, order=order))
    model = ff.PCA(3)
    scores = model.fit_transform(tmp_path / "x.npy", out=tmp_path / "scores.npy")
    assert model.solver_ == solver
    assert_allclose(scores, oracles.centred(X) @ oracles.pca(X)[1][:3].T, atol=1e-8)


def test_sparse_on_every_route(route, random):
    solver, X = route
    X = X * (random.random(X.shape) < 0.02)
    X[:, 1] = 1e9 + random.random(len(X)) / 4
    variances, axes = oracles.pca(X)
    model = ff.PCA(3).fit(sparse.csc_matrix(X))
    assert model.solver_ == solver
    assert_allclose(model.explained_variance_, variances[:3], rtol=1e-10)
    assert_allclose(model.transform(sparse.csr_array(X)), oracles.centred(X) @ axes[:3].T, atol=1e-8)


@pytest.mark.parametrize("dtype", "fd")
def test_missing_rank_is_announced_and_never_divided_by(route, dtype):
    _, X = route
    X = (X[:, :2] @ X[:2] + 3).astype(dtype)
    with pytest.warns(RankWarning, match="rank 2"):
        model = ff.PCA(4, whiten=True).fit(X)
    assert_allclose(model.transform(X).var(axis=0, ddof=1), [1, 1, 0, 0], atol=1e-4)
    assert_allclose(model.components_ @ model.components_.T, np.eye(4), atol=1e-6)


@pytest.mark.parametrize("unit", [1e-30, 1e-21, 1e25])
@pytest.mark.parametrize("k", [3, 0.5])
def test_float32_whose_squares_leave_its_range(route, unit, k):
    X = (route[1] * unit).astype("f")
    model = ff.PCA(k, whiten=True).fit(X)
    assert_allclose(model.explained_variance_, oracles.pca(X)[0][: model.n_components_], rtol=1e-5)
    assert_allclose(model.transform(X).var(axis=0, ddof=1), 1, rtol=1e-4)


def test_constant_data(route):
    with pytest.warns(RankWarning, match="rank 0"):
        model = ff.PCA(0.9).fit(X := np.full_like(route[1], 0.1))
    assert_array_equal(model.explained_variance_ratio_, [0])
    assert_array_equal(model.transform(X), 0)


@pytest.mark.parametrize(("dtype", "offset"), [("f", 1000), ("d", 1e8)])
def test_tall_shifted_columns(random, dtype, offset):
    X = (random.standard_normal((200_000, 20)) * np.linspace(1, 0.05, 20) + offset).astype(dtype)
    assert_allclose(ff.PCA().fit(X).explained_variance_, oracles.pca(X)[0], rtol=0, atol=TOLERANCE[dtype])


@pytest.mark.parametrize("share", [0.5, 0.3, 0.1, 0.01])
def test_float32_of_two_levels_whose_rounding_errors_all_point_one_way(random, share):
    for low, high in random.random((30, 2)):
        X = np.where(random.random((2000, 1)) < share, high, low).astype("f")
        assert_allclose(ff.PCA(1).fit(X).explained_variance_, oracles.pca(X)[0], rtol=1e-6)


@pytest.mark.parametrize("shape", [(2000, 6), (7, 300)], ids=["tall", "wide"])
@pytest.mark.parametrize(("dtype", "weakest"), [("f", 1e-4), ("d", 1e-9)])
def test_weak_components_are_read_again(random, shape, dtype, weakest):
    factors = random.standard_normal((shape[0], 6)) * np.geomspace(1, weakest, 6)
    X = (factors @ oracles.rotation(shape[1])[:6]).astype(dtype)
    model = ff.PCA(6).fit(X)
    assert_allclose(model.explained_variance_, oracles.pca(X)[0][:6], rtol=1e-4)
    assert_allclose(model.components_ @ model.components_.T, np.eye(6), atol=TOLERANCE[dtype])


def test_fit_transform_is_fit_then_transform_and_exact(random):
    X = random.standard_normal((600, 120))
    assert_array_equal(ff.PCA(3).fit_transform(X), ff.PCA(3).fit(X).transform(X))
    assert_allclose(ff.PCA(3).fit_transform(X), oracles.centred(X) @ oracles.pca(X)[1][:3].T, atol=1e-10)


@pytest.mark.parametrize("load", [load_digits, load_wine, load_breast_cancer])
@pytest.mark.parametrize("wanted", [0, 2, 10, 0.95, "mle"])
@pytest.mark.parametrize("whiten", [False, True])
def test_equals_scikit_learn(load, wanted, whiten):
    X = load().data
    ours, theirs = (
        m.PCA(wanted, whiten=whiten, svd_solver="full").fit(X) for m in (ff, sklearn.decomposition)
    )
    for name in ("n_components_", "n_samples_", "mean_", "explained_variance_", "singular_values_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-7)
    assert ours.noise_variance_ == pytest.approx(theirs.noise_variance_, rel=1e-6)
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-6)
    if wanted:
        assert_allclose(
            *(model.inverse_transform(theirs.transform(X)) for model in (ours, theirs)), atol=1e-6
        )


@pytest.mark.parametrize("k", [3, None])
def test_probabilistic_model_equals_scikit_learn(k):
    X = load_wine().data
    ours, theirs = ff.PCA(k, whiten=True).fit(X), sklearn.decomposition.PCA(k, svd_solver="full").fit(X)
    assert_allclose(ours.get_covariance(), theirs.get_covariance(), atol=1e-8)
    assert_allclose(ours.get_precision(), theirs.get_precision(), atol=1e-6)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X), rtol=1e-7)


def test_gene_expression(shared):
    X = pd.read_csv(shared / "tables" / "khan_xtrain.csv", index_col=0)
    model = ff.PCA().fit(X)
    assert_allclose(model.explained_variance_, oracles.pca(X)[0], atol=1e-10)
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-10)


@pytest.mark.parametrize("options", [{}, {"whiten": True, "standardize": True}])
def test_reconstruction_error(options):
    model = ff.PCA(4, **options).fit(X := load_wine().data)
    expected = ((X - model.inverse_transform(model.transform(X))) ** 2).sum(axis=1)
    assert_allclose(model.reconstruction_error(oracles.chunks(X, 50)), expected)


def test_editing_the_components_takes_effect():
    model = ff.PCA(2).fit(X := load_wine().data)
    before = model.transform(X)
    model.components_[0] *= -1
    assert_array_equal(model.transform(X), before * [-1, 1])


def test_one_pass_is_enough():
    X, passes = oracles.decaying(5000, 30).astype("f"), []
    ff.PCA(0.99).fit(lambda: passes.append(1) or oracles.chunks(X, 999))
    assert len(passes) == 1


def test_short_stream_of_wide_rows_needs_no_covariance(random):
    X = random.random((20, 100_000))
    assert_allclose(ff.PCA(2).fit(oracles.chunks(X, 3)).explained_variance_, oracles.pca(X)[0][:2])


def test_iterator_is_refused_where_one_pass_cannot_do():
    blocks = oracles.chunks(oracles.decaying(400, 300), 100)
    with pytest.raises(ValueError, match="fit_transform reads X more than once"):
        ff.PCA(2).fit_transform(blocks)
    assert len(list(blocks)) == 4
    with ff.config_context(memory_limit=1_000_000), pytest.raises(MemoryLimitError, match="IncrementalPCA"):
        ff.PCA(2).fit(oracles.chunks(oracles.decaying(400, 300), 100))


def test_memory_is_a_few_blocks(tmp_path, random):
    np.save(path := tmp_path / "x.npy", random.random((400_000, 30), "f"))
    with ff.config_context(memory_limit=4_000_000):
        assert oracles.peak_bytes(lambda: ff.PCA(20).fit_transform(path, out=tmp_path / "s.npy")) < 4_000_000


def test_sparse_input_is_not_densified(random):
    X = (
        sparse.random_array((20_000, 5_000), density=1e-3, rng=random, format="csr")
        * np.arange(1, 5001) ** -0.5
    )
    assert oracles.peak_bytes(lambda: ff.PCA(3).fit_transform(X)) < 40_000_000


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ([[1, 2], [3, np.nan], [0, 0]], r"value\) in column 1, row 1"),
        ([[1, 2, 3, 4], [3, 4, -np.inf, 5]], "infinity in column 2, row 1"),
        (np.empty((0, 2)), "0 samples"),
        ([[1, 2]], "1 sample"),
        ([[1], [2]], "n_components=2 must be between"),
    ],
)
def test_failed_fit_changes_nothing(bad, message):
    model = ff.PCA(2).fit(load_wine(as_frame=True).data)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match=message):
        model.fit(bad)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("method", ["transform", "reconstruction_error", "score_samples"])
def test_bad_rows_after_fitting(method):
    X = load_wine(as_frame=True).data
    call = getattr(ff.PCA(2).fit(X), method)
    with pytest.raises(ValueError, match="unseen at fit time:\n- Ash"):
        call(X.rename(columns={"ash": "Ash"}))
    X.loc[[101, 170], "hue"] = np.inf
    with pytest.raises(ValueError, match="infinity in column 'hue', row 101"):
        call(ff.scan(X, block_rows=10))


def test_one_huge_column_does_not_hide_the_others(random):
    X = random.standard_normal((30, 100), "f")
    X[:, 0] = 1.7e9 + 1e6 * X[:, 0]
    assert_allclose(ff.PCA(4, whiten=True).fit(X).explained_variance_, oracles.pca(X)[0][:4], rtol=1e-6)


@pytest.mark.parametrize("k", [3, 40])
def test_wide_sparse_rows_with_weights_and_scaling(random, k):
    X, counts = random.random((90, 2000)) * (random.random((90, 2000)) < 0.02), random.integers(0, 3, 90)
    X[:, 0] += 1e6
    ours, dense = (ff.PCA(k, standardize=True).fit(x, sample_weight=counts) for x in (sparse.csr_array(X), X))
    assert_allclose(ours.components_, dense.components_, atol=1e-8)


def test_memory_limit_holds_for_weights_and_csc_and_refuses_huge_components(random):
    X, weights = random.random((100_000, 50)), np.arange(100_000) % 100
    columns = sparse.csc_array(X * (X < 0.05))
    with ff.config_context(memory_limit=2_000_000):
        assert oracles.peak_bytes(lambda: ff.PCA(5).fit(X, sample_weight=weights)) < 2_000_000
        assert oracles.peak_bytes(lambda: ff.PCA(5).fit(columns)) < 2_000_000
        with pytest.raises(MemoryLimitError, match="50 components of 100,000 columns"):
            ff.PCA().fit(X.T)


def test_assigned_mean_is_used_as_it_is():
    model = ff.PCA(2).fit(oracles.decaying(50, 4).astype("f") + 1e5)
    model.mean_ = np.zeros(4, "f")
    assert_array_equal(model.transform(np.zeros((1, 4), "f")), 0)


def test_scan_of_a_frame_keeps_its_index():
    X = load_wine(as_frame=True).data[::-1]
    scores = ff.PCA(2).set_output(transform="pandas").fit_transform(ff.scan(X, columns=["ash", "hue"]))
    assert scores.index.equals(X.index)

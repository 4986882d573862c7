import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist
from sklearn import random_projection
from sklearn.exceptions import DataDimensionalityWarning
from sklearn.metrics import euclidean_distances

import fastfeat as ff
from fastfeat.exceptions import MemoryLimitError
from fastfeat.io._source import dense

each_kind = pytest.mark.parametrize(
    "kind", [ff.GaussianRandomProjection, ff.SparseRandomProjection, ff.HadamardRandomProjection]
)


@each_kind
@pytest.mark.parametrize(("n_rows", "width", "size"), [(1, 1, 1), (3, 7, 5), (37, 64, 64), (50, 1111, 300)])
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.uint8])
def test_is_the_product_with_its_components(random, kind, n_rows, width, size, dtype):
    X = random.integers(0, 255, (n_rows, width)).astype(dtype)
    model = kind(size, random_state=0).fit(X)
    expected = X.astype(float) @ dense(model.components_).T
    for rows in (X, np.asfortranarray(X)):
        result = model.transform(rows)
        assert result.dtype == (np.float32 if dtype == np.float32 else np.float64)
        assert_allclose(result, expected, atol=1e-2 if dtype == np.float32 else 1e-9)


@each_kind
@pytest.mark.parametrize("density", [0, 0.001, 0.05, 0.5])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_sparse_input(random, kind, density, dtype):
    X = scipy.sparse.random_array((40, 3000), density=density, rng=random, dtype=dtype)
    model = kind(400, random_state=0).fit(X)
    result = model.transform(ff.scan(X, block_rows=17))
    assert scipy.sparse.issparse(result) == (kind is ff.SparseRandomProjection)
    assert result.dtype == dtype
    assert_allclose(dense(result), model.transform(X.toarray()), atol=1e-5)
    assert_allclose(model.transform(X, out=np.empty((40, 400))), dense(result), atol=1e-5)


def test_hadamard_is_sylvesters():
    model = ff.HadamardRandomProjection(25, random_state=0).fit(np.ones((1, 100)))
    assert_allclose(model.components_, scipy.linalg.hadamard(128)[model.indices_, :100] * model.signs_ / 5)


def test_gaussian_and_dimension_equal_scikit_learns(random):
    X = random.standard_normal((30, 3000))
    ours, theirs = (m.GaussianRandomProjection(eps=0.4, random_state=3) for m in (ff, random_projection))
    assert_allclose(ours.fit_transform(X), theirs.fit_transform(X), atol=1e-12)
    counts, eps = [[10], [10**6]], [0.05, 0.5]
    expected = random_projection.johnson_lindenstrauss_min_dim(counts, eps=eps)
    assert_array_equal(ff.johnson_lindenstrauss_min_dim(counts, eps=eps), expected)


@each_kind
@pytest.mark.parametrize("seed", range(3))
def test_keeps_distances_of_genes(shared, kind, seed):
    X = np.loadtxt(shared / "tables" / "khan_xtrain.csv", delimiter=",", skiprows=1, usecols=range(1, 2309))
    short = kind(eps=0.3, random_state=seed).fit_transform(X)
    assert np.abs(pdist(short, "sqeuclidean") / pdist(X, "sqeuclidean") - 1).max() < 0.3


@each_kind
@pytest.mark.parametrize("seed", range(3))
def test_keeps_distances_of_one_hot_rows(kind, seed):
    short = kind(eps=0.4, random_state=seed).fit_transform(scipy.sparse.eye_array(300, 10_000))
    squares = euclidean_distances(short, squared=True)[np.triu_indices(300, 1)]
    assert np.abs(squares / 2 - 1).max() < 0.4


@pytest.mark.parametrize("kind", [ff.SparseRandomProjection, ff.HadamardRandomProjection])
def test_no_column_of_millions_is_lost(kind):
    X = scipy.sparse.eye_array(100, 3_000_001, k=2_999_901)
    assert_allclose(np.linalg.norm(dense(kind(64, random_state=0).fit_transform(X)), axis=1), 1)


@pytest.mark.parametrize("density", [0.1, 1 / 3, 1])
def test_density(density):
    X = scipy.sparse.eye_array(200)
    model = ff.SparseRandomProjection(30, density=density, dense_output=True, random_state=0).fit(X)
    assert model.density_ == pytest.approx(density)
    assert_array_equal(np.count_nonzero(model.transform(X), axis=1), round(30 * density))
    assert_allclose(model.transform(X.toarray()), model.transform(X))


@each_kind
def test_seed_alone_decides(random, kind, tmp_path):
    X = random.standard_normal((100, 300))
    np.save(path := tmp_path / "x.npy", X)
    expected = kind(eps=0.5, random_state=1).fit_transform(X)
    for n_threads, source in [(1, path), (3, ff.scan(X, block_rows=7)), (2, lambda: iter([X[:1], X[1:]]))]:
        with ff.config_context(n_threads=n_threads):
            assert_allclose(kind(eps=0.5, random_state=1).fit_transform(source), expected, atol=1e-13)
    assert_allclose(kind(eps=0.5, random_state=1).fit(iter([X[:9], X[9:]])).transform(X), expected)


@each_kind
@pytest.mark.parametrize("stored", [False, True])
def test_inverse(random, kind, stored):
    model = kind(10, compute_inverse_components=stored, random_state=0)
    short = model.fit_transform(random.standard_normal((20, 50)))
    assert hasattr(model, "inverse_components_") == stored
    assert_allclose(model.transform(model.inverse_transform(short)), short, atol=1e-10)


@each_kind
def test_errors_name_the_cause(kind):
    X = np.eye(40, 100)
    with pytest.raises(ValueError, match=r"eps=0\.1 .* n_features=100"):
        kind().fit(X)
    with pytest.warns(DataDimensionalityWarning, match="n_components=300"):
        assert kind(300).fit_transform(X).shape == (40, 300)
    model = kind(9).fit(X)
    X[33, 99] = np.inf
    for rows in (X, scipy.sparse.csr_array(X)):
        with pytest.raises(ValueError, match="infinity in column 99, row 33"):
            model.transform(rows)


def test_gaussian_matrix_respects_the_memory_limit():
    with ff.config_context(memory_limit=10**7), pytest.raises(MemoryLimitError, match="Hadamard"):
        ff.GaussianRandomProjection(100).fit(scipy.sparse.eye_array(3, 10**5))

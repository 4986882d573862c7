import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing

import fastfeat as ff

ONE_PASS = ["StandardScaler", "MinMaxScaler", "MaxAbsScaler"]
CASES = [
    *((name, {}) for name in [*ONE_PASS, "RobustScaler"]),
    ("StandardScaler", {"with_mean": False}),
    ("StandardScaler", {"with_std": False}),
    ("StandardScaler", {"with_mean": False, "with_std": False}),
    ("MinMaxScaler", {"feature_range": (-3, 5), "clip": True}),
    ("MaxAbsScaler", {"clip": True}),
    ("RobustScaler", {"quantile_range": (10, 80), "unit_variance": True}),
    ("RobustScaler", {"with_scaling": False}),
]


@pytest.mark.parametrize(("name", "options"), CASES)
def test_as_scikit_learn_on_ames(name, options, shared):
    X = pd.read_csv(shared / "tables/ames.csv").select_dtypes("number")
    ours, theirs = (getattr(library, name)(**options).fit(X[:2000]) for library in (ff, preprocessing))
    assert_allclose(ours.transform(X), theirs.transform(X), atol=1e-10)
    for attribute, value in vars(theirs).items():
        if attribute.endswith("_") and attribute != "feature_names_in_":
            found = getattr(ours, attribute)
            assert found is None if value is None else np.allclose(found, value), attribute
    assert_allclose(ours.inverse_transform(ours.transform(X[:2000])), X[:2000], atol=1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("StandardScaler", {"with_mean": False}),
        ("MaxAbsScaler", {}),
        ("RobustScaler", {"with_centering": False}),
        *(("Normalizer", {"norm": norm}) for norm in ("l1", "l2", "max")),
    ],
)
@pytest.mark.parametrize("kind", [scipy.sparse.csr_array, scipy.sparse.csc_matrix])
def test_sparse_stays_sparse(name, options, kind, random):
    X = (random.normal(size=(200, 11)) * (random.random((200, 11)) < np.linspace(0, 1, 11))).astype("f")
    X[5] = 0
    result = getattr(ff, name)(**options).fit_transform(kind(X))
    assert (result.nnz, result.dtype) == (np.count_nonzero(X), X.dtype)
    expected = getattr(preprocessing, name)(**options).fit_transform(X)
    assert_allclose(result.toarray(), expected, rtol=1e-5)
    assert_allclose(getattr(ff, name)(**options).fit_transform(np.asfortranarray(X)), expected, rtol=1e-5)


@pytest.mark.parametrize("name", [*ONE_PASS, "RobustScaler"])
def test_units_do_not_matter(name, random):
    X = random.normal(size=(1000, 3)).astype("f")
    scale = getattr(ff, name)().fit_transform
    assert_allclose(scale(X * np.float32(1e-7)), scale(X), atol=1e-6)
    assert_allclose(scale(X.astype(float) * 1e-120), scale(X), atol=1e-6)
    assert_allclose(scale(X.astype(">f8") * 1e120), scale(X), atol=1e-6)


@pytest.mark.parametrize("name", ["StandardScaler", "MinMaxScaler", "RobustScaler"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_constant_is_zero_and_a_shift_changes_nothing(name, dtype, random):
    scale, X = getattr(ff, name)().fit_transform, random.integers(0, 99, (1001, 2)).astype(dtype)
    assert not scale(np.full((1000, 2), 7.31, dtype)).any()
    assert_allclose(scale(X + (1e7 if dtype == "float32" else 1e15)), scale(X), atol=1e-6)


@pytest.mark.parametrize("name", ONE_PASS)
def test_a_block_of_gaps_changes_nothing(name):
    scaler = getattr(ff, name)().partial_fit([[1, np.nan], [3, np.nan]])
    before = scaler.transform([[2, 5]])
    assert np.isfinite(before[0, 0])
    assert_array_equal(scaler.partial_fit(np.full((3, 2), np.nan)).transform([[2, 5]]), before)
    whole = getattr(ff, name)().fit([[1, 4], [3, 8]])
    assert_allclose(
        scaler.partial_fit([[np.nan, 4], [np.nan, 8]]).transform([[2, 5]]), whole.transform([[2, 5]])
    )


def test_weights_repeat_rows(random):
    X, weights = random.normal(size=(51, 3)), random.integers(0, 4, 51)
    repeated = X.repeat(weights, axis=0)
    for data in (X, np.asfortranarray(X)):
        scaler = ff.StandardScaler().fit(data, sample_weight=weights)
        assert_allclose([scaler.mean_, scaler.var_], [repeated.mean(axis=0), repeated.var(axis=0)])
        assert scaler.n_samples_seen_ == weights.sum()


def test_clipping_gives_the_very_ends(random):
    X = random.normal(size=(50, 200))
    for scaler, ends in [
        (ff.MinMaxScaler((-3, 7), clip=True), (-3, 7)),
        (ff.MaxAbsScaler(clip=True), (-1, 1)),
    ]:
        result = scaler.fit(X).transform(9 * X)
        assert (result.min(), result.max()) == ends


@pytest.mark.parametrize("name", ["MinMaxScaler", "MaxAbsScaler"])
def test_extremes_map_to_the_very_ends(name, random):
    result = getattr(ff, name)().fit_transform(random.random((50, 300)) * 49)
    assert result.max() <= 1
    assert_allclose(result.max(axis=0), 1, rtol=1e-15)


def test_a_result_too_large_for_float32_is_refused():
    scaler = ff.StandardScaler().fit(np.array([[0], [1e-30]], "f"))
    with pytest.raises(ValueError, match="overflows"):
        scaler.transform(np.array([[1e30]], "f"))


@pytest.mark.parametrize(
    ("name", "size"), [("StandardScaler", 1e-170), ("StandardScaler", 1e170), ("MinMaxScaler", 1e308)]
)
def test_a_spread_outside_the_range_of_floats_is_named(name, size):
    with pytest.raises(ValueError, match="column 1 are so"):
        getattr(ff, name)().fit([[0, -size], [1, size]])


@pytest.mark.parametrize("shape", [(1024, 1), (1055, 3), (2001, 32), (40, 1001)])
def test_narrow_and_wide_tables(shape, random):
    X = random.normal(size=shape) + np.arange(shape[1])
    X[-1, 0], X[5, -1] = 99, np.nan
    for name in ONE_PASS:
        assert_allclose(
            *(getattr(library, name)().fit_transform(X) for library in (ff, preprocessing)), atol=1e-11
        )


def test_a_long_iterator_gives_an_announced_estimate(random):
    X = random.normal(size=(30_000, 2))
    with pytest.warns(ff.exceptions.ApproximationWarning, match="RobustScaler estimated"):
        scaler = ff.RobustScaler().fit(iter(np.split(X, 3)))
    assert np.abs((scaler.center_ > X).mean(axis=0) - 0.5).max() <= scaler.quantile_error_ < 0.001


def test_normalizer_takes_any_size_and_no_gaps():
    rows = np.outer([1e-320, 1e-200, 1, 1e300], [3, -4])
    for norm, size in [("l1", 7), ("l2", 5), ("max", 4)]:
        assert_allclose(ff.Normalizer(norm).transform(rows), np.tile([3 / size, -4 / size], (4, 1)))
        with pytest.raises(ValueError, match="column 0, row 1"):
            ff.Normalizer(norm).transform([[1, 2], [np.nan, 3]])


def test_copy_is_accepted_by_the_methods():
    X = np.array([[3.0, 4], [6, 8]])
    scaler = ff.StandardScaler().fit(X)
    assert_allclose(scaler.inverse_transform(scaler.transform(X, copy=False), copy=False), [[3, 4], [6, 8]])
    assert_allclose(ff.Normalizer().transform(X, copy=True), [[0.6, 0.8]] * 2)


@pytest.mark.parametrize("step", [ff.StandardScaler(), ff.PowerTransformer(), ff.SkewTransformer()])
def test_an_inverse_refuses_reordered_columns(step):
    frame = pd.DataFrame({"a": [1.0, 2, 4], "b": [10.0, 30, 90]})
    result = step.set_output(transform="pandas").fit_transform(frame)
    assert_allclose(step.inverse_transform(result), frame)
    with pytest.raises(ValueError, match="same order"):
        step.inverse_transform(result[["b", "a"]])


def test_a_huge_constant_among_gaps():
    assert ff.StandardScaler().fit([[np.nan], [1e160], [np.nan], [1e160], [np.nan]]).var_ == 0


@pytest.mark.parametrize("heavy", [1e3, 1e12, 1e20, 1e200])
def test_sparse_zeros_count_however_light_their_rows(heavy):
    X, weights = np.array([[0.0, 1], [5, 0], [0, 0], [5, 3]]), [1, heavy, 2, heavy]
    scaler = ff.StandardScaler(with_mean=False).fit(scipy.sparse.csr_array(X), sample_weight=weights)
    share = 3 / (2 * heavy + 3)
    np.testing.assert_allclose(scaler.var_[0], 25 * share * (1 - share), rtol=1e-10)


def test_a_sparse_result_has_indices_of_one_dtype():
    X = scipy.sparse.csr_array(np.eye(3))
    X.indices = X.indices.astype(np.int64)
    result = ff.MaxAbsScaler().fit_transform(X)
    assert result.indices.dtype == result.indptr.dtype


@pytest.mark.parametrize("norm", ["l1", "l2", "max"])
@pytest.mark.parametrize("unit", [1e-300, 1, 1e300])
def test_normalizer_on_sparse_rows_of_every_length(norm, unit, random):
    X = np.tril(random.normal(size=(40, 39)), -1)
    found = ff.Normalizer(norm).transform(scipy.sparse.csr_array(X * unit))
    assert_allclose(found.toarray(), preprocessing.normalize(X, norm), rtol=1e-14)
    for column in range(0, 39, 4):
        with pytest.raises(ValueError, match=f"column {column}, row 0"):
            ff.Normalizer(norm).transform(np.where(np.arange(39) == column, np.nan, X[-1:]))


def test_normalizer_reaches_exactly_one(random):
    assert_array_equal(ff.Normalizer("max").transform(random.random((500, 11))).max(axis=1), 1)
    assert ff.Normalizer().transform([[49, 0], [3, 4]]).tolist() == [[1, 0], [0.6, 0.8]]

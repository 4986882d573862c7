import pickle
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastfeat as ff
from fastfeat.exceptions import MemoryLimitError
from tests import oracles


@pytest.mark.parametrize(
    ("name", "tolerance"),
    {
        "Mavro": 1e-12,
        "Michelso": 1e-13,
        "NumAcc1": 1e-15,
        "NumAcc2": 1e-14,
        "NumAcc3": 1e-9,
        "NumAcc4": 1e-8,
    }.items(),
)
@pytest.mark.parametrize("block_rows", [None, 1, 7])
def test_nist_univariate(shared, name, tolerance, block_rows):
    header, _, data = (shared / "nist" / f"{name}.dat").read_text().rpartition("Data:")
    mean, deviation = (
        float(re.search(rf"Sample {name}.*:\s+(\S+)", header)[1]) for name in ("Mean", "Standard")
    )
    values = np.loadtxt(data.splitlines()[2:])[:, None]
    moments = ff.Moments().update(ff.scan(values, block_rows=block_rows))
    assert moments.mean[0] == pytest.approx(mean, rel=1e-15)
    assert np.sqrt(moments.covariance()[0, 0]) == pytest.approx(deviation, rel=tolerance)


@pytest.mark.parametrize("offset", [0, 1e8, 1e14])
@pytest.mark.parametrize("size", [1, 33, 300])
def test_merging_is_exact_at_any_offset(offset, size):
    X = oracles.decaying(300, 5) + offset
    total = sum(ff.Moments().update(chunk) for chunk in oracles.chunks(X, size))
    assert total.n == 300
    assert_allclose(total.covariance(), oracles.covariance(X), atol=1e-14)


@pytest.mark.parametrize("dtype", "fd")
@pytest.mark.parametrize("level", ["drift", "jump", "first row", "sampled rows"])
def test_level_that_moves_along_the_rows(random, dtype, level):
    X, rows = random.standard_normal((50_000, 3)), np.arange(50_000)
    X[:, 0] += (
        1e6
        * {"drift": rows, "jump": rows > 30_001, "first row": rows == 0, "sampled rows": rows % 3125 == 0}[
            level
        ]
    )
    X = X.astype(dtype)
    expected = oracles.covariance(X)
    scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    assert_allclose(ff.Moments().update(X).covariance() / scale, expected / scale, atol=1e-13)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_weights_repeat_rows(random, container):
    X = random.random((200, 60)) * (random.random((200, 60)) < 0.02)
    X[:, 3] += 1e9
    counts = random.integers(0, 4, 200)
    counts[:60] = 0
    X[0, 0] = np.nan  # a row of no weight is not there
    moments = ff.Moments().update(ff.scan(container(X), block_rows=50), counts)
    assert moments.n == counts.sum()
    assert_allclose(moments.covariance(), oracles.covariance(X.repeat(counts, axis=0)), atol=1e-15)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1], "row 1 is -1"),
        ([1, 1, np.nan], "row 2 is nan"),
        ([1, 1], "2 values"),
        (np.ma.array([True] * 3, mask=[0, 1, 0]), "row 1 is nan"),
        ([1] * 4, "4 values"),
    ],
)
@pytest.mark.parametrize("streamed", [False, True])
def test_bad_weights(weights, message, streamed):
    with pytest.raises(ValueError, match=message):
        ff.Moments().update(iter([np.eye(3)]) if streamed else np.eye(3), weights)


def test_weights_that_are_shares_need_ddof_zero():
    X, shares = [[0.0], [2.0]], [0.5, 0.5 + 1e-9]
    assert_allclose(ff.covariance(X, ddof=0, sample_weight=shares), [[1]])
    with pytest.raises(ValueError, match="ddof=0"):
        ff.covariance(X, sample_weight=shares)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_constant_column_has_exactly_no_variance(container):
    X = np.zeros((1000, 50))
    X[:, 0], X[:3, 1] = 7.31, [1, 2, 3]
    assert_array_equal(ff.covariance(container(X))[0], 0)
    assert_array_equal(ff.correlation(container(X)), np.eye(50))


def test_correlation_ignores_shift_and_unit():
    X = oracles.decaying(500, 4)
    assert_allclose(ff.correlation(X * [1e-100, 1, 1e100, 1] + [0, 1e3, 0, 0]), np.corrcoef(X.T), atol=1e-12)


def test_float32_stays_float32_unless_it_cannot():
    X = oracles.decaying(100, 3).astype("f")
    assert ff.covariance(X).dtype == ff.correlation(X).dtype == "f"
    for unit in np.float32([1e30, 1e-30]):
        assert_allclose(ff.covariance(X * unit), oracles.covariance(X * unit))


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (pd.DataFrame({"a": [1, 2], "b": [1, None]}), r"missing value\) in column 'b', row 1"),
        (pd.DataFrame({"b": [1], "a": [1]}), "same order"),
        ([[1, 2], [np.inf, 2]], "infinity in column 0, row 1"),
        ([[1e200, 0], [-1e200, 0]], "overflows"),
        ([[1e200, 0]], "overflows"),
        ([[1, 2, 3]], "3 features"),
        (np.empty((0, 2)), "0 samples"),
    ],
)
def test_failed_update_changes_nothing(bad, message):
    moments = ff.Moments().update(pd.DataFrame({"a": [1, 3], "b": [2, 5]}))
    before = pickle.dumps(moments)
    with pytest.raises(ValueError, match=message):
        moments.update(bad)
    assert pickle.dumps(moments) == before


def test_huge_covariance_is_refused_at_once():
    with pytest.raises(MemoryLimitError, match="2,000,000 x 2,000,000"):
        ff.covariance(sparse.csr_array((5, 2_000_000)))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_error_passes_over_rows_of_no_weight(container):
    X = np.zeros((4, 50))
    X[0, 0] = X[2, 1] = np.nan
    with pytest.raises(ValueError, match="column 1, row 2"):
        ff.covariance(container(X), sample_weight=[0, 1, 1, 1])


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("weighted", [False, True])
def test_few_rows_of_many_columns(offset, weighted, random):
    X, weights = random.normal(size=(9, 1030)) + offset, random.integers(1, 4, 9) if weighted else None
    X[:, 5], X[0, 6] = 0.1, 1e4 + offset
    found = ff.covariance(X, sample_weight=weights)
    expected = np.cov(X - X[1], rowvar=False, fweights=weights)
    scale = np.sqrt(expected.diagonal()) + 1
    assert np.abs((found - expected) / np.outer(scale, scale)).max() < 1e-14
    assert not found[5].any()

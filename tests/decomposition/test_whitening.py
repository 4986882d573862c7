import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.linalg import fractional_matrix_power
from sklearn.datasets import load_breast_cancer, load_wine

import fastfeat as ff
from fastfeat.exceptions import RankWarning
from tests import oracles

pytestmark = pytest.mark.parametrize("method", ["zca", "pca"])


def test_equals_the_textbook(method):
    X = oracles.decaying(500, 6) + 5
    variances, axes = oracles.pca(X)
    expected = {
        "zca": fractional_matrix_power(oracles.covariance(X), -0.5),
        "pca": axes.T / np.sqrt(variances),
    }
    assert_allclose(ff.Whitening(method).fit_transform(X), oracles.centred(X) @ expected[method], atol=1e-11)


@pytest.mark.parametrize(
    "X",
    [
        load_breast_cancer().data,
        load_breast_cancer().data.astype("f"),
        oracles.mixed(1000, [1, 1e-3, 1e-9]),
        oracles.decaying(1000, 5) * [1e-9, 1, 1e16, 1e-20, 1e3],
    ],
    ids=["real", "real float32", "rotated", "units"],
)
def test_white_and_invertible_however_ill_conditioned(method, X):
    model = ff.Whitening(method).fit(X)
    white, tolerance = model.transform(X), 1e-4
    assert_allclose(oracles.covariance(white), np.eye(X.shape[1]), atol=tolerance)
    assert_allclose((model.inverse_transform(white) - X) / X.std(axis=0), 0, atol=tolerance)


@pytest.mark.parametrize("why", ["one pass", "float32"])
def test_direction_that_cannot_be_resolved_is_dropped(method, why):
    X = oracles.mixed(1000, [1, 1e-3, 1e-9]).astype("f" if why == "float32" else "d")
    with pytest.warns(RankWarning, match="rank 2"):
        model = ff.Whitening(method).fit(iter([X]) if why == "one pass" else X)
    assert_allclose(oracles.pca(model.transform(X))[0], [1, 1, 0][: len(model.components_)], atol=1e-3)


def test_constant_and_repeated_columns(method):
    X = load_wine().data
    X = np.column_stack([X, X[:, 0] + X[:, 12], np.full(len(X), 7.31)])
    with pytest.warns(RankWarning, match="rank 13"):
        model = ff.Whitening(method).fit(X)
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-9)


def test_names(method):
    names = ff.Whitening(method).fit(load_wine(as_frame=True).data).get_feature_names_out()
    assert names[0] == {"zca": "alcohol", "pca": "whitening0"}[method]


def test_rounding_of_the_input_is_not_whitened(method, random):
    shares, far = random.random((1000, 5)), random.standard_normal((1000, 2)) + 1e4
    ones = (shares / shares.sum(axis=1, keepdims=True)).sum(axis=1)
    for X in (np.column_stack([ones, far]), np.column_stack([far, far.sum(axis=1)]).astype("f")):
        with pytest.warns(RankWarning, match="rank 2"):
            assert np.abs(ff.Whitening(method).fit(X).components_).max() < 2
    assert ff.PCA(2, standardize=True).fit(np.column_stack([ones, far])).scale_[0] == 1

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.covariance import OAS
from sklearn.datasets import load_breast_cancer, load_digits, load_wine
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis as Peer

import fastfeat as ff
from tests import oracles

LDA = ff.LinearDiscriminantAnalysis
X, Y = load_wine(return_X_y=True)


def assert_same_model(ours, theirs, data):
    assert_allclose(ours.predict_proba(data), theirs.predict_proba(data), atol=1e-6)
    if theirs.solver != "lsqr":
        found, expected = (np.abs(oracles.centred(model.transform(data))) for model in (ours, theirs))
        assert_allclose(found, expected, atol=1e-6)
        assert_allclose(ours.explained_variance_ratio_, theirs.explained_variance_ratio_, atol=1e-8)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"priors": [0.2, 0.2, 0.6], "n_components": 1},
        {"solver": "eigen"},
        {"solver": "eigen", "shrinkage": 0.3},
        {"solver": "eigen", "shrinkage": "auto"},
        {"solver": "eigen", "priors": [0.2, 0.2, 0.6]},
        {"solver": "lsqr", "shrinkage": "auto", "priors": [0.2, 0.2, 0.6]},
        {"solver": "eigen", "covariance_estimator": OAS()},
    ],
)
def test_equals_scikit_learn(options):
    ours, theirs = (
        LDA(**options).fit(ff.scan(X, block_rows=50), Y),
        Peer(store_covariance=True, **options).fit(X, Y),
    )
    assert_same_model(ours, theirs, X)
    if ours.solver != "svd" or ours.priors is None:  # there scikit-learn stores one that it does not use
        assert_allclose(ours.covariance_, theirs.covariance_)
    assert_allclose(ours.within_scatter_ + ours.between_scatter_, oracles.covariance(X) * (len(X) - 1))


@pytest.mark.parametrize("load", [load_digits, load_breast_cancer])
def test_constant_and_collinear_columns_and_two_classes(load):
    data, y = load(return_X_y=True)
    data = np.column_stack([data, data[:, 5] + data[:, 6]])
    ours, theirs = LDA().fit(data, y), Peer().fit(data, y)
    assert_same_model(ours, theirs, data)
    assert_allclose(ours.decision_function(data), data @ ours.coef_.T.squeeze() + ours.intercept_, atol=1e-7)
    assert_array_equal(LDA("eigen").fit(data, y).predict(data), theirs.predict(data))


def test_wide(shared):
    data, y = (
        pd.read_csv(shared / "tables" / f"khan_{part}train.csv", index_col=0).to_numpy() for part in "xy"
    )
    assert_same_model(LDA().fit(data, y[:, 0]), Peer().fit(data, y[:, 0]), data)


def test_wide_with_repeated_rows(random):
    data, y = np.tile(random.normal(size=(12, 60)), (2, 1)), np.arange(24) % 3
    assert_same_model(LDA().fit(data, y), Peer().fit(data, y), data)


def test_offset_changes_nothing():
    data = (X * 100).round()
    assert_allclose(
        LDA().fit(data + 1e12, Y).predict_proba(data + 1e12),
        LDA().fit(data, Y).predict_proba(data),
        atol=1e-9,
    )


def test_a_constant_column_is_ignored(random):
    y = np.arange(90) % 3
    data = random.normal(size=(90, 4)) + y[:, None]
    wider = np.column_stack([data, np.full(90, 7.31)])
    model = LDA().fit(wider, y)
    assert not model.coef_[:, -1].any()
    assert_allclose(model.transform(wider), LDA().fit_transform(data, y), atol=1e-12)


def test_perfect_separator():
    model = LDA().fit([[2], [2], [5], [5]], [0, 0, 1, 1])
    assert model.predict([[2], [3], [4], [5]]).tolist() == [0, 0, 1, 1]
    assert np.diff(model.transform([[2], [5]]).ravel()) > 0


@pytest.mark.parametrize("size", [1, 40])
def test_partial_fit_equals_fit(size):
    model, names = LDA(shrinkage=0.1), np.array(["c", "a", "b"])[Y]
    for rows, labels in zip(oracles.chunks(X, size), oracles.chunks(names, size), strict=True):
        model.partial_fit(rows, labels, classes=["a", "b", "c"])
    assert_allclose(model.transform(X), LDA(shrinkage=0.1).fit(X, names).transform(X))
    with pytest.raises(ValueError, match="not in the classes"):
        model.partial_fit(X[:1], ["d"])


def test_memory_does_not_grow_as_classes_times_columns_squared(random):
    data, y = random.random((6000, 100)), np.arange(6000) % 600
    with ff.config_context(n_threads=2):
        assert oracles.peak_bytes(lambda: LDA().fit(data, y)) < 600 * 100 * 100 * 8 / 2

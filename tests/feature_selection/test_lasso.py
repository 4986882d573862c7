import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import load_diabetes, load_wine, make_regression
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import ElasticNetCV
from sklearn.model_selection import ShuffleSplit

import fastfeat as ff
from tests import oracles

DATA = {
    "tall": load_diabetes(return_X_y=True),
    "wide": make_regression(50, 200, n_informative=5, noise=5, random_state=0),
}


@pytest.mark.parametrize("shape", DATA)
@pytest.mark.parametrize(("l1_ratio", "cv"), [(1, 4), (0.7, ShuffleSplit(3, random_state=0))])
def test_equals_scikit_learn(shape, l1_ratio, cv):
    (X, y), options = DATA[shape], {"alphas": 30, "eps": 1e-2, "l1_ratio": l1_ratio, "cv": cv, "tol": 1e-9}
    ours, theirs = (
        ff.LassoSelector(**options).fit(oracles.chunks(X, 33), y),
        ElasticNetCV(max_iter=10**6, **options).fit(X, y),
    )
    assert_allclose(ours.loss_path_, theirs.mse_path_, rtol=1e-5)
    assert_allclose(
        [ours.alpha_, ours.intercept_, *ours.coef_],
        [theirs.alpha_, theirs.intercept_, *theirs.coef_],
        atol=1e-4,
    )


def test_standardized_choice_ignores_shift_and_unit():
    X, y = DATA["tall"]
    plain, moved = (
        ff.LassoSelector(standardize=True).fit(data, y) for data in (X, X * np.geomspace(1e-3, 1e6, 10) + 1e3)
    )
    assert plain.alpha_ == pytest.approx(moved.alpha_)
    assert_array_equal(plain.support_, moved.support_)


def assert_logistic_optimum(X, y):
    model = ff.LassoSelector(alphas=20, cv=3).fit(X, y)
    errors = (y[:, None] == model.classes_) - expit(X @ model.coef_.T + model.intercept_)
    slopes = errors.T @ X / len(y) / model.alpha_
    assert_allclose(errors.mean(axis=0), 0, atol=1e-6)
    assert_allclose(slopes[model.coef_ != 0], np.sign(model.coef_[model.coef_ != 0]), atol=1e-2)
    assert np.abs(slopes).max() < 1.01


def test_classes_meet_the_optimality_conditions():
    X, y = load_wine(return_X_y=True)
    assert_logistic_optimum(X / X.std(axis=0), y)


def test_gene_expression(shared):
    X, y = (pd.read_csv(shared / "tables" / f"khan_{part}train.csv", index_col=0).to_numpy() for part in "xy")
    assert_logistic_optimum(X, y[:, 0])


def test_stopping_short_warns():
    with pytest.warns(ConvergenceWarning):
        assert not ff.LassoSelector(max_iter=2).fit(*DATA["tall"]).converged_


@pytest.mark.filterwarnings("ignore:The least populated class", "ignore:The number of unique classes")
@pytest.mark.parametrize("y", [np.arange(40) // 2, np.append(np.arange(39) % 3, 7)])
def test_counts_taken_as_classes_suggest_task(y):
    X = DATA["tall"][0][:40]
    with pytest.raises(ValueError, match="task='regression'"):
        ff.LassoSelector().fit(X, y)
    assert ff.LassoSelector(task="regression").fit(X, y).alpha_ == ff.LassoSelector().fit(X, y * 1.0).alpha_

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, learning_curve
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from fastfeat.augment import diagnose_learning_curve


def test_the_curves_are_scikit_learns(random):
    X, y, sizes = random.normal(size=(100, 3)), random.normal(size=100), [20, 40, 75]
    found = diagnose_learning_curve(LinearRegression(), X, y, cv=KFold(4), train_sizes=sizes)
    _, train, validation = learning_curve(LinearRegression(), X, y, cv=KFold(4), train_sizes=sizes)
    assert found.train_sizes.tolist() == sizes
    np.testing.assert_allclose(found.validation_scores[-1], validation[-1])
    assert found.gap == pytest.approx(train[-1].mean() - validation[-1].mean())


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
@pytest.mark.parametrize("unit", [1e-8, 1e8])
def test_regression_verdicts_in_any_unit(random, scoring, unit):
    def diagnose(X, y):
        return diagnose_learning_curve(LinearRegression(), X, y * unit, scoring=scoring)

    wide, long = random.normal(size=(80, 40)), random.normal(size=(2000, 2))
    few = diagnose(wide, wide.sum(axis=1) + random.normal(size=80))
    assert (few.verdict, few.more_data_helps) == ("high variance", True)
    curved = diagnose(long, long[:, 0] + long[:, 1] ** 2)
    assert (curved.verdict, curved.more_data_helps) == ("high bias", False)
    assert "more data will not help. With 1,600 samples" in repr(curved)
    assert diagnose(long, long.sum(axis=1)).verdict == "good fit"


def test_classification_verdicts_on_rows_sorted_by_class(random):
    X = random.normal(size=(600, 4))
    X = X[np.argsort(radius := (X**2).sum(axis=1))]
    y = np.sort(radius) > 3.3
    assert diagnose_learning_curve(LogisticRegression(), X, y).verdict == "high bias"
    assert diagnose_learning_curve(DecisionTreeClassifier(random_state=0), X, y).verdict == "high variance"


def test_groups_keep_copies_out_of_validation(random):
    X, y, groups = (
        np.repeat(a, 8, 0) for a in (random.random((60, 5)), random.integers(0, 2, 60), range(60))
    )
    found = diagnose_learning_curve(KNeighborsClassifier(1), X, y, groups=groups)
    assert found.validation_scores[-1].mean() < 0.7
    assert "check that the features" in found.evidence


def test_errors(random):
    X, y = random.normal(size=(50, 2)), random.normal(size=50)
    for options, message in [
        ({"y": y[1:]}, "X has 50, and y has 49"),
        ({"y": "price"}, "column 'price', but X has no such"),
        ({"y": None}, "requires y"),
        ({"train_sizes": [1.0]}, "at least two"),
        ({"scoring": lambda *_: 7}, "Set best_score"),
        ({"scoring": lambda *_: np.nan}, "not finite"),
    ]:
        with pytest.raises(ValueError, match=message):
            diagnose_learning_curve(LinearRegression(), **{"X": X, "y": y} | options)
    with pytest.raises(TypeError, match="in memory"):
        diagnose_learning_curve(LinearRegression(), "x.npy", y)
    with pytest.raises(TypeError, match="in memory"):
        diagnose_learning_curve(LinearRegression(), pytest.importorskip("dask.array").from_array(X), y)


def test_y_as_a_column_or_a_file(random, tmp_path):
    frame = pd.DataFrame(random.normal(size=(50, 3)), columns=["a", "b", "price"])
    X, y = frame[["a", "b"]], frame["price"]
    np.save(tmp_path / "y.npy", y)
    expected = diagnose_learning_curve(LinearRegression(), X, y).validation_scores
    for data in [(frame, "price"), (X, tmp_path / "y.npy")]:
        np.testing.assert_allclose(
            diagnose_learning_curve(LinearRegression(), *data).validation_scores, expected
        )

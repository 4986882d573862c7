import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.preprocessing import PowerTransformer

import fastfeat as ff


def shapes(n_rows):
    z = np.random.default_rng(0).normal(size=n_rows)
    columns = [z, np.exp(z), -np.exp(z), z**2, np.exp(3 * z), 50 + 5 * z, np.exp(z) - 2, np.floor(np.exp(z))]
    return np.column_stack([*columns, -np.floor(np.exp(z - 1)), 1e6 * z**3])


@pytest.mark.parametrize("n_rows", [101, 9001])
@pytest.mark.parametrize("standardize", [False, True])
@pytest.mark.parametrize("method", ["yeo-johnson", "box-cox"])
def test_as_scikit_learn(n_rows, standardize, method):
    X = shapes(n_rows) if method == "yeo-johnson" else shapes(n_rows)[:, [1, 3, 4, 5]]
    X[3, 1] = np.nan
    ours, theirs = (
        kind(method, standardize=standardize).fit(X) for kind in (ff.PowerTransformer, PowerTransformer)
    )
    assert_allclose(ours.lambdas_, theirs.lambdas_, atol=1e-5)
    assert ours.converged_
    unseen = np.vstack([X, -X[:9] / 100 if method == "yeo-johnson" else X[:9] * 3])
    assert_allclose(ours.transform(unseen), theirs.transform(unseen), atol=1e-5, rtol=1e-4)
    assert_allclose(ours.inverse_transform(ours.transform(unseen)), unseen, rtol=1e-7, atol=1e-9)


def test_wine(shared):
    X = pd.read_csv(shared / "tables/winequality-red.csv", sep=";").drop(columns="density")
    assert_allclose(ff.PowerTransformer().fit_transform(X), PowerTransformer().fit_transform(X), atol=1e-4)


@pytest.mark.parametrize("power", [0, 1e-9, 2, -0.7, 3.5])
def test_the_kernel_keeps_every_digit(power):
    sizes = np.geomspace(1e-30, 1e30, 1003)
    X = np.concatenate([sizes, -sizes, [0]])[:, None]
    transformer = ff.PowerTransformer(standardize=False).fit(np.array([[0.0], [1], [3]]))
    transformer.lambdas_[:] = power
    assert_allclose(transformer.transform(X), stats.yeojohnson(X, power), rtol=1e-13)


@pytest.mark.parametrize("method", ["yeo-johnson", "box-cox"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("standardize", [False, True])
def test_a_narrow_column_far_from_zero(method, dtype, standardize):
    X = np.array([1000, 1001, 1002, 1003, 1005, 1008, 1015, 1040], dtype)[:, None]
    transformer = ff.PowerTransformer(method, standardize=standardize)
    result = transformer.fit_transform(X)
    assert result.dtype == dtype
    assert (np.diff(result[:, 0]) >= 0).all()
    assert len(np.unique(result)) == 8
    assert_allclose(transformer.inverse_transform(result), X, rtol=1e-6 if standardize else 1e-3)
    if standardize:
        assert_allclose([result.mean(), result.var()], [0, 1], atol=1e-6)


def test_degenerate_columns(random):
    X = np.zeros((9000, 5))
    X[:, 0], X[:, 1], X[:5, 2], X[:, 3] = 7.31, np.nan, [1, 2, 3, 50, 100], 1e-100 * random.random(9000)
    X[:, 4] = 1.7e9 + random.exponential(size=9000)
    transformer = ff.PowerTransformer().fit(X)
    result = transformer.transform(X)
    assert transformer.lambdas_[:2].tolist() == [1, 1]
    assert not result[:, 0].any()
    assert_allclose(result[:, 2:].std(axis=0), 1)
    assert_allclose(transformer.inverse_transform(result)[:, :3], X[:, :3], rtol=1e-3, atol=1e-12)
    assert ff.SkewTransformer().fit(X).methods_[:2].tolist() == ["none", "none"]


def test_values_outside_a_domain_are_named():
    frame = pd.DataFrame({"a": [1.0, 2, 3, 4], "b": [1.0, 10, 100, 1000]})
    box_cox, bad = ff.PowerTransformer("box-cox"), frame.assign(b=[1, 1, 0, 1])
    for call in (box_cox.fit(frame).transform, box_cox.fit, ff.SkewTransformer().fit(frame).transform):
        with pytest.raises(ValueError, match="column 'b', row 2 is 0"):
            call(bad)
    with pytest.raises(ValueError, match="inverse, but column 1, row 0"):
        ff.PowerTransformer().fit(frame).inverse_transform([[0, 1e6]])
    with pytest.raises(ValueError, match="overflow, but column 0, row 1"):
        ff.PowerTransformer().fit([[1], [9], [10]]).transform([[1], [1e300]])
    with pytest.raises(ValueError, match="only once"):
        ff.PowerTransformer().fit(iter([frame]))


@pytest.mark.parametrize("data", ["shapes", "ames"])
def test_the_least_skew_is_chosen(data, request):
    if data == "ames":
        X = (
            pd.read_csv(request.getfixturevalue("shared") / "tables/ames.csv")
            .select_dtypes("number")
            .to_numpy()
        )
    else:
        X = shapes(6000)
    transformer = ff.SkewTransformer(tolerance=0).fit(X)
    result = transformer.transform(X)
    assert_allclose(transformer.skew_before_, stats.skew(X, nan_policy="omit"), atol=1e-8)
    assert_allclose(transformer.skew_after_, stats.skew(result, nan_policy="omit"), atol=1e-5)
    assert_allclose(transformer.inverse_transform(result), X, rtol=1e-4, atol=1e-8)
    assert np.nanmax(np.abs(result[:, transformer.methods_ == "yeo-johnson"])) < 100
    for column, power, skew in zip(X.T, transformer.lambdas_, transformer.skew_after_, strict=True):
        x = column[column == column]
        rivals = [
            x,
            stats.boxcox((x + 1) / np.mean(x + 1), power) if x.min() >= 0 else stats.yeojohnson(x, power),
        ]
        rivals += [np.sqrt(x), np.log(x + (x.min() == 0))] if x.min() >= 0 else []
        assert abs(skew) <= min(abs(stats.skew(rival)) for rival in rivals) + 1e-5

import datetime

import dask.array
import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.impute import SimpleImputer

import fastfeat as ff

STRATEGIES = ["mean", "median", "most_frequent", "constant", np.max]


@pytest.mark.filterwarnings("ignore:Skipping features")
@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("marker", [np.nan, -200])
@pytest.mark.parametrize("wrap", [np.asarray, scipy.sparse.csr_array])
def test_as_scikit_learn(strategy, marker, wrap, random):
    X = random.integers(-2, 4, (101, 6)).astype(float)
    X[:, 1:][random.random((101, 5)) < 0.2] = marker
    X[:, 2] = 1 if callable(strategy) else marker
    for keep in (False, True):
        options = {"strategy": strategy, "missing_values": marker, "keep_empty_features": keep}
        ours, theirs = (kind(**options, add_indicator=True) for kind in (ff.SimpleImputer, SimpleImputer))
        result = ours.fit_transform(wrap(X))
        assert scipy.sparse.issparse(result) == (wrap is not np.asarray)
        assert_allclose(scipy.sparse.csr_array(result).toarray(), theirs.fit_transform(X))
        assert_allclose(ours.statistics_, theirs.statistics_.astype(float))
        assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
        assert_array_equal(ours.inverse_transform(result), X)


def test_median_of_two_partitions():
    X = np.array([[3], [3], [np.nan], [np.nan], [8], [8]])
    for source in (dask.array.from_array(X, 3), iter([X[:3], X[3:]])):
        assert ff.SimpleImputer(strategy="median").fit(source).statistics_ == 5.5


@pytest.mark.parametrize("strategy", ["mean", "most_frequent", "constant"])
def test_partial_fit_is_fit(strategy):
    X = np.array([[1, np.nan], [2, np.nan], [2, 5], [np.nan, 7], [9, 7]])
    options = {"strategy": strategy, "add_indicator": True}
    parts = ff.SimpleImputer(**options).partial_fit(X[:2]).partial_fit(X[2:])
    assert_allclose(parts.transform(X), ff.SimpleImputer(**options).fit_transform(X))
    assert not hasattr(ff.SimpleImputer(strategy="median"), "partial_fit")


def test_an_empty_column_is_dropped_by_name():
    with pytest.warns(UserWarning, match=r"without any observed values: \['b'\]"):
        result = ff.SimpleImputer().fit_transform(pd.DataFrame({"a": [1, None], "b": [np.nan] * 2}))
    assert_array_equal(result, [[1], [1]])


def test_penguins_with_text(shared, folder):
    path = shared / "tables/penguins.csv"
    frame = pd.read_csv(path)
    expected = SimpleImputer(strategy="most_frequent").fit_transform(frame)
    for source in (frame, path, pl.from_pandas(frame), frame.astype({"sex": "category"})):
        assert_array_equal(ff.SimpleImputer(strategy="most_frequent").fit_transform(source), expected)
    imputer = ff.SimpleImputer(strategy="most_frequent", add_indicator=True).set_output(transform="pandas")
    lazy = imputer.fit_transform(dask.dataframe.from_pandas(frame, 3))
    assert_array_equal(lazy.compute().iloc[:, :8], expected)
    back = imputer.inverse_transform(imputer.transform(frame))
    assert_array_equal(back.isna(), frame.isna())
    assert pd.read_parquet(imputer.transform(path, out="filled.parquet")).notna().all(axis=None)
    with pytest.raises(ValueError, match="'species' must hold numbers"):
        ff.SimpleImputer().fit(frame)


def test_every_kind_of_column():
    day = datetime.datetime(1960, 1, 2, tzinfo=datetime.UTC)
    frame = pl.DataFrame(
        {
            "text": ["b", "a", None, "?"],
            "flag": [True, None, True, False],
            "count": [2**60 + 1, None, 2**60 + 1, 3],
            "when": [day, day, None, day],
            "date": [None, day.date(), day.date(), None],
        }
    )
    imputer = ff.SimpleImputer(strategy="most_frequent", missing_values="?").set_output(transform="polars")
    result = imputer.fit_transform(frame)
    assert result.schema == frame.schema
    assert result["text"].to_list() == ["b", "a", "a", "a"]
    blank = pl.DataFrame({name: [None] for name in frame.columns})
    assert imputer.transform(blank).row(0)[:3] == ("a", True, 2**60 + 1)


def test_constants():
    frame = pd.DataFrame({"text": ["a", None], "number": [1.5, None]})
    assert ff.SimpleImputer(strategy="constant").fit_transform(frame)[1].tolist() == ["missing_value", 0]
    imputer = ff.SimpleImputer(strategy="constant", fill_value="none")
    assert imputer.fit_transform(frame.fillna({"number": 2}))[1].tolist() == ["none", 2]
    with pytest.raises(ValueError, match=r"fill_value .* column 'number', row 1"):
        imputer.transform(frame)


@pytest.mark.parametrize("strategy", ["constant", "most_frequent"])
def test_an_empty_text_column_stays_text(strategy):
    frame = pd.DataFrame({"text": pd.array([None, None, "a"], "string")})
    imputer = ff.SimpleImputer(strategy=strategy, keep_empty_features=True).fit(frame[:2])
    assert imputer.transform(frame).ravel().tolist() == ["missing_value", "missing_value", "a"]


def test_too_many_values_for_a_mode(random):
    with ff.config_context(memory_limit=1 << 20), pytest.raises(MemoryError, match="values in column 0"):
        ff.SimpleImputer(strategy="most_frequent").fit(random.random((50_000, 1)))


@pytest.mark.parametrize("step", [ff.SimpleImputer(strategy="most_frequent"), ff.Cleaner()])
@pytest.mark.parametrize(("day", "zone"), [("25/08/2019", None), ("2019-08-25 10:30", "Asia/Tokyo")])
def test_dates_are_filled_whether_typed_or_text(step, day, zone):
    text = pd.DataFrame({"day": [day] * 3 + [None]})
    typed = pd.to_datetime(text.day, dayfirst=not zone).to_frame()
    zoned = typed.day.dt.tz_localize(zone).to_frame()
    step.set_output(transform="pandas")
    assert (step.fit(text).transform(zoned).day == zoned.day[0]).all()
    assert pd.Timestamp(step.fit(typed).transform(text).day[3]) == typed.day[0]
    with pytest.raises(ValueError, match=r"reads both ways.*column 'day', row 3"):
        step.fit(pd.DataFrame({"day": ["01/02/2019"]})).transform(typed)


def test_a_constant_time_is_on_its_columns_clock():
    noon = pd.Timestamp("2020-01-01 12:00")
    frame = pd.DataFrame(
        {"at": pd.to_datetime([noon, None]).tz_localize("Asia/Tokyo"), "wait": pd.Timedelta(1, "h")}
    )
    imputer = ff.SimpleImputer(strategy="constant", fill_value=noon).set_output(transform="pandas")
    assert imputer.fit_transform(frame)["at"].dt.hour.tolist() == [12, 12]


@pytest.mark.parametrize("marker", [-9.9, np.float64(-9.9), 1e20])
def test_a_marker_is_found_in_float32(marker):
    frame = pd.DataFrame({"single": np.float32([1, marker, 3]), "double": [1, marker, 3]})
    for X in (frame, frame[["single"]], pl.from_pandas(frame)):
        assert (ff.SimpleImputer(missing_values=marker).fit_transform(X)[1] == 2).all()
    assert ff.SimpleImputer(missing_values=99_999_999).fit([[1e8]]).statistics_ == 1e8


def test_markers_in_indicators_and_unsigned_columns():
    frame = pd.DataFrame({"id": np.uint64([1, 1, 2**63 + 5]), "n": [4, -1, 4], "text": "a"})
    imputer = ff.SimpleImputer(missing_values=-1, strategy="most_frequent", add_indicator=True)
    assert imputer.fit_transform(frame)[:, :2].tolist() == [[1, 4], [1, 4], [2**63 + 5, 4]]
    assert imputer.fit([[1], [-1]]).indicator_.transform([[-1], [1]]).ravel().tolist() == [True, False]


def test_constants_that_are_not_finite():
    imputer = ff.SimpleImputer(missing_values=-1, strategy="constant", fill_value=np.nan)
    assert_array_equal(imputer.fit_transform([[1, -1], [-1, 2]]), [[1, np.nan], [np.nan, 2]])
    with pytest.raises(ValueError, match="fill_value must be finite"):
        imputer.set_params(fill_value=np.inf).fit([[1]])

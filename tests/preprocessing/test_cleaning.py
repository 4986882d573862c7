import dask.dataframe
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

import fastfeat as ff


def whiskers(X, factor=1.5):
    low, high = np.nanquantile(X, [0.25, 0.75], axis=0)
    return low - factor * (high - low), high + factor * (high - low)


@pytest.mark.parametrize("method", ["iqr", "zscore", "log"])
def test_fences(method, random):
    X = np.exp(random.standard_t(4, size=(500, 3)))
    X[::9, 1] = np.nan
    low, high = {
        "iqr": whiskers(X),
        "zscore": np.nanmean(X, axis=0) + np.outer([-3, 3], np.nanstd(X, axis=0)),
        "log": np.exp(whiskers(np.log(X))),
    }[method]
    assert_allclose(ff.OutlierClipper(method).fit_transform(X), X.clip(low, high), rtol=1e-3)
    marked = ff.OutlierClipper(method, action="missing").fit_transform(X)
    assert_array_equal(marked, np.where((low > X) | (high < X), np.nan, X))


def test_log_fences_of_a_column_with_zeros():
    X = np.array([[0], [1], [3], [7], [1e4]])
    clipper = ff.OutlierClipper("log", factor=1).fit(X)
    assert_allclose([clipper.lower_, clipper.upper_], [[-1], [31]])


@pytest.mark.parametrize("method", ["iqr", "log"])
def test_columns_without_a_box_are_left_alone(method):
    X = np.column_stack([[0] * 18 + [5, 900], np.full(20, 7.31), np.full(20, np.nan)])
    assert_array_equal(ff.OutlierClipper(method).fit_transform(X), X)


def test_zscores_in_parts(random):
    X = random.normal(size=(90, 2))
    parts = ff.OutlierClipper("zscore").partial_fit(X[:7]).partial_fit(X[7:])
    assert_allclose(parts.upper_, ff.OutlierClipper("zscore").fit(X).upper_)


@pytest.fixture
def houses():
    return pd.DataFrame(
        {
            "area": [50, 60, None, 70, 80, 900, 65, 55],
            "pool": [None] * 6 + [1.0, 2.0],
            "street": ["a", "b", "b", None, "c", "b", "a", "b"],
            "rooms": [2, 3, 3, 4, 4, 5, 3, 2],
            "price": np.arange(8.0),
        },
        index=list("stuvwxyz"),
    )


def test_cleaner_repairs_and_reports(houses):
    cleaner = ff.Cleaner()
    result = cleaner.fit_transform(houses, "price")
    expected = houses[["area", "street", "rooms"]].fillna({"area": 65, "street": "b"})
    expected["area"] = expected.area.clip(*whiskers(houses.area))
    pd.testing.assert_frame_equal(result, expected, check_dtype=False)
    assert cleaner.report_.action.tolist() == ["repaired", "dropped", "repaired", "kept"]
    assert cleaner.report_.reason["area"] == "12.5% missing and 12.5% outliers: within the limit of 30%"
    assert cleaner.report_.reason["pool"] == "75% missing: over the limit of 30%"
    lazy = cleaner.fit_transform(dask.dataframe.from_pandas(houses, 2), "price")
    assert_array_equal(lazy.compute(), expected)


def test_cleaner_drops_rows_and_keeps_y_aligned(houses, folder):
    expected = houses.drop(index=list("uvx"), columns="pool")
    for arguments in [(houses, "price"), (houses.drop(columns="price"), houses.price)]:
        X, y = ff.Cleaner().fit_resample(*arguments)
        pd.testing.assert_frame_equal(X.assign(price=y), expected)
    houses.to_parquet("houses.parquet", index=False)
    for source in (
        pl.from_pandas(houses),
        pa.Table.from_pandas(houses, preserve_index=False),
        "houses.parquet",
    ):
        X, y = ff.Cleaner().fit_resample(source, "price")
        assert_array_equal(X.to_pandas(), expected.iloc[:, :-1])
        assert_array_equal(y, expected.price)
        written = ff.Cleaner().fit_resample(source, "price", out="clean.parquet")
        assert_array_equal(pd.read_parquet(written), expected)
    X, y = ff.Cleaner().fit_resample(houses[["area", "pool"]].to_numpy())
    assert (X.shape, y) == ((6, 1), None)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        ff.Cleaner().fit_resample(houses, [1, 2])


@pytest.mark.parametrize("name", ["ames", "penguins_raw"])
@pytest.mark.parametrize("outliers", ["iqr", "zscore", "log", None])
def test_cleaner_on_real_tables(name, outliers, shared):
    cleaner = ff.Cleaner(outliers=outliers).set_output(transform="pandas")
    result = cleaner.fit_transform(shared / f"tables/{name}.csv")
    assert len(result) == cleaner.n_samples_seen_
    assert result.notna().all(axis=None)
    assert cleaner.report_.action["Pool QC" if name == "ames" else "Comments"] == "dropped"
    if name == "ames" and outliers == "iqr":
        assert result["Garage Yr Blt"].max() < 2207
        assert result["Pool Area"].max() == 800


def test_cleaner_refuses_to_drop_everything():
    with pytest.raises(ValueError, match=r"the best, column 0, has 0\.5"):
        ff.Cleaner().fit([[1], [None]])


@pytest.mark.parametrize("labels", [["007", "008", "009", "010"], [2**53 + 1, 8, 9, 10]])
def test_a_streamed_target_stays_as_written(labels, folder):
    frame = pd.DataFrame({"x": [1, None, 2, 3], "other": 0, "y": labels})
    frame.to_csv("in.csv", index=False)
    lazy = dask.dataframe.from_pandas(frame, 2)
    for source in ("in.csv", frame, lazy, ff.scan("in.csv", columns=["x"], block_rows=1)):
        written = pd.read_parquet(ff.Cleaner().fit_resample(source, "y", out="out.parquet"))
        assert written.x.tolist() == [1, 2, 3]
        assert written.iloc[:, -1].tolist() == labels[:1] + labels[2:]


def test_other_targets_and_outputs():
    X = [[1], [None], [2], [3]]
    assert_array_equal(ff.Cleaner().fit_resample(X, scipy.sparse.eye(4))[1].toarray(), np.eye(4)[[0, 2, 3]])
    with pytest.raises(ValueError, match="out must be a Parquet"):
        ff.Cleaner().fit_resample(X, out=np.empty((3, 1)))

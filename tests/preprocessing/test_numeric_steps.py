"""What every numeric step must do: give the same result from any source, and name a bad cell."""

import dask.array
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone

import fastfeat as ff

STEPS = [
    ff.RobustScaler(),
    ff.RobustScaler(with_centering=False),
    ff.Normalizer(),
    ff.SimpleImputer(),
    ff.SimpleImputer(strategy="median", add_indicator=True),
    ff.SimpleImputer(strategy="most_frequent"),
    ff.SimpleImputer(strategy="constant"),
    ff.OutlierClipper(),
    ff.OutlierClipper("zscore"),
    ff.Cleaner(),
    ff.SkewTransformer(),
    ff.PowerTransformer(),
]


@pytest.mark.parametrize(
    "step", [*STEPS, ff.StandardScaler(), ff.MinMaxScaler(), ff.MaxAbsScaler()], ids=repr
)
def test_any_source_gives_the_same(step, random, folder):
    X = random.gamma(2, size=(9001, 9)).round(2) - np.arange(9) / 4
    if not isinstance(step, ff.Normalizer):
        X[random.random(X.shape) < 0.03] = np.nan
    X.setflags(write=False)
    expected, frame = clone(step).fit_transform(X), pd.DataFrame(X).add_prefix("c")
    frame.to_parquet("X.parquet")
    sources = [
        np.asfortranarray(X),
        frame,
        pl.from_pandas(frame),
        "X.parquet",
        ff.scan(X, block_rows=1000),
        lambda: iter(np.array_split(X, 4)),
        dask.array.from_array(X, (4000, 9)),
    ]
    for source in sources:
        np.testing.assert_allclose(np.asarray(clone(step).fit_transform(source)), expected, atol=1e-8)
    chain = ff.make_pipeline(ff.MaxAbsScaler(), clone(step)).fit("X.parquet")
    by_hand = clone(step).fit_transform(ff.MaxAbsScaler().fit_transform(X))
    np.testing.assert_allclose(chain.transform("X.parquet", out="Y.npy"), by_hand, atol=1e-8)
    with ff.config_context(n_threads=1):
        np.testing.assert_array_equal(clone(step).fit_transform(X), expected)


@pytest.mark.parametrize("step", STEPS, ids=repr)
def test_bad_input_names_the_column(step, random):
    frame = pd.DataFrame(random.random((30, 2)), columns=["a", "b"])
    fitted, broken = clone(step).fit(frame), frame.assign(b=frame.b.mask(frame.index == 4, np.inf))
    for call in (clone(step).fit, fitted.transform):
        with pytest.raises(ValueError, match="infinity in column 'b', row 4"):
            call(broken)
    with pytest.raises(ValueError, match="now missing:\n- b"):
        fitted.transform(frame[["a"]])

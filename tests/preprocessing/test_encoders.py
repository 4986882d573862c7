import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing as peer

import fastfeat as ff
from fastfeat.io._source import dense
from fastfeat.stats._levels import Levels


@pytest.fixture
def table(random):
    def draw(values):
        weights = 0.5 ** np.arange(len(values))
        return np.array(values, object)[random.choice(len(values), 400, p=weights / weights.sum())]

    return pd.DataFrame(
        {
            "text": draw(["b", "é", "a", np.nan, "", "Z", "<i>"]),
            "pair": draw(["yes", "no"]),
            "whole": draw([7, -1, 30, 2]).astype(int),
            "real": draw([0.5, np.nan, 0.1, 3.0, 8.0]).astype(float),
        }
    )


def as_text(values):
    return [str(value) for value in np.ravel(values)]


POOLS = [{}, {"min_frequency": 30}, {"min_frequency": 0.2}, {"max_categories": 3}, {"max_categories": 1}]


@pytest.mark.parametrize("pool", POOLS, ids=str)
@pytest.mark.parametrize("drop", [None, "first", "if_binary"])
@pytest.mark.parametrize("sparse", [True, False])
def test_one_hot_equals_the_peer(table, pool, drop, sparse):
    ours, theirs = (m.OneHotEncoder(drop=drop, sparse_output=sparse, **pool) for m in (ff, peer))
    result, expected = ours.fit_transform(ff.scan(table, block_rows=97)), theirs.fit_transform(table)
    assert type(result) is type(expected)
    assert_array_equal(dense(result), dense(expected))
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    assert_array_equal(ours.drop_idx_, theirs.drop_idx_)
    assert list(map(as_text, ours.categories_)) == list(map(as_text, theirs.categories_))
    if pool:
        assert list(map(as_text, ours.infrequent_categories_)) == list(
            map(as_text, theirs.infrequent_categories_)
        )
    if result.shape[1]:
        assert as_text(ours.inverse_transform(result)) == as_text(theirs.inverse_transform(expected))


@pytest.mark.parametrize("pool", POOLS, ids=str)
def test_ordinal_equals_the_peer(table, pool):
    options = {"handle_unknown": "use_encoded_value", "unknown_value": -1, "encoded_missing_value": -2}
    ours, theirs = (m.OrdinalEncoder(dtype=np.int16, **options, **pool).fit(table) for m in (ff, peer))
    table.loc[3, ["text", "whole"]] = "new", 99
    assert ours.transform(table).dtype == np.int16
    assert_array_equal(ours.transform(table), theirs.transform(table))


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize("how", ["ignore", "infrequent_if_exist", "warn"])
def test_unknown_values_equal_the_peer(table, how):
    ours, theirs = (m.OneHotEncoder(handle_unknown=how, max_categories=3).fit(table) for m in (ff, peer))
    table.loc[3, ["text", "pair"]] = "new"
    result = ours.transform(table)
    assert_array_equal(result.toarray(), theirs.transform(table).toarray())
    assert as_text(ours.inverse_transform(result)) == as_text(theirs.inverse_transform(result))


def test_ames_equals_the_peer(shared):
    text = pd.read_csv(shared / "tables/ames.csv").select_dtypes("str")
    assert (ff.OneHotEncoder().fit_transform(text) != peer.OneHotEncoder().fit_transform(text)).nnz == 0
    encoder = ff.OrdinalEncoder()
    codes = encoder.fit_transform(text)
    assert_array_equal(codes, peer.OrdinalEncoder().fit_transform(text))
    assert as_text(encoder.inverse_transform(codes)) == as_text(text.to_numpy())


def test_unseen_level_never_passes_for_the_dropped_one():
    encoder = ff.OneHotEncoder(drop="first", handle_unknown="ignore").fit([["a"], ["b"]])
    with pytest.raises(ValueError, match=r"dropped category.*column 0, row 1 is 'c'"):
        encoder.transform([["a"], ["c"]])


def test_given_order_and_start():
    encoder = ff.OrdinalEncoder(categories=[["Mon", "Tue", "Wed"], [30, 10]], start=1)
    rows = [["Wed", 10], ["Mon", 30]]
    assert encoder.fit_transform(rows).tolist() == [[3, 2], [1, 1]]
    assert encoder.inverse_transform([[3, 2], [1, 1]]).tolist() == rows
    with pytest.raises(ValueError, match="column 1, row 0 is 0"):
        encoder.inverse_transform([[1, 0]])


def test_every_missing_value_is_one():
    column = np.array([["a"], [None], [np.nan], [pd.NA]], object)
    assert ff.OneHotEncoder().fit_transform(column).indices.tolist() == [0, 1, 1, 1]
    assert np.isnan(ff.OrdinalEncoder().fit_transform([[None], [None]])).all()


@pytest.mark.parametrize(
    "forms",
    [
        [[1, 2, None], [1.0, 2.0, np.nan], ["1", "2", None], pa.array([1, 2, None]).dictionary_encode()],
        [[0.1, 0.2, None], pa.array([0.1, 0.2, None], pa.float32())],
        [[False, True, None], ["False", "true", None], [0, 1, None]],
        [["a", "b", None], pa.array(["a", "b", None], pa.string_view())],
        [
            ["19/08/2019", "20/08/2019", None],
            *(pa.array(np.array(["2019-08-19", "2019-08-20", "NaT"], f"M8[{u}]")) for u in ("D", "us", "ns")),
        ],
    ],
)
def test_type_may_change_after_fit(forms):
    for fitted in forms:
        encoder = ff.OrdinalEncoder().fit(pa.table({"c": fitted}))
        for later in forms:
            assert_array_equal(encoder.transform(pa.table({"c": later})).ravel(), [0, 1, np.nan])
        assert np.isnan(encoder.transform(pa.table({"c": pa.nulls(2)}))).all()


@pytest.mark.parametrize("encoder", [ff.OrdinalEncoder(), ff.OneHotEncoder(sparse_output=False)], ids=repr)
def test_every_source_gives_the_same(table, encoder, folder):
    expected = encoder.fit_transform(table)
    table.to_parquet("t.parquet")
    for source in (pl.from_pandas(table), "t.parquet", dd.from_pandas(table, 3), table.astype("category")):
        assert_array_equal(np.asarray(encoder.fit_transform(source)), expected)
    encoder.fit(table[:5]).partial_fit(iter([table[5:50], table[50:]]))
    assert_array_equal(pickle.loads(pickle.dumps(encoder)).transform(table, out="t.npy"), expected)


@pytest.mark.parametrize("sparse", [True, False])
def test_streamed_and_chained(table, sparse, folder):
    encoder = ff.OneHotEncoder(sparse_output=sparse, dtype=np.int8)
    expected = peer.OneHotEncoder(sparse_output=False).fit_transform(table)
    assert_array_equal(encoder.fit_transform(table, out="t.npy"), expected)
    assert_array_equal(dense(encoder.transform(dd.from_pandas(table, 3)).compute()), expected)
    model = ff.make_pipeline(encoder, ff.StandardScaler(with_mean=False))
    assert_allclose(dense(model.fit_transform(ff.scan(table))), expected / expected.std(axis=0))


@pytest.mark.parametrize(
    ("encoder", "message"),
    [
        (ff.OrdinalEncoder(dtype=int), "cannot hold the code nan that column 'c'"),
        (ff.OrdinalEncoder(encoded_missing_value=1), "already used .* column 'c'"),
        (ff.OrdinalEncoder(dtype=np.int8, start=127, encoded_missing_value=0), "code 128"),
        (ff.OrdinalEncoder(categories=[["a", None]]), r"unknown categories \['b'\] in column 'c'"),
        (ff.OrdinalEncoder(categories=[["a", "a"]]), "column 'c' contain duplicate"),
        (ff.OrdinalEncoder(categories=["ab"]), "list of values for column 'c'"),
        (ff.OneHotEncoder(drop=["z"]), "not a category of column 'c'"),
    ],
)
def test_errors_name_the_column(encoder, message):
    with pytest.raises(ValueError, match=message):
        encoder.fit(pd.DataFrame({"c": ["a", "b", None]}))
    assert not hasattr(encoder, "categories_")


def test_pandas_extension_types():
    assert ff.OrdinalEncoder().fit_transform(pd.DataFrame({"c": pd.arrays.SparseArray([5, 0])})).tolist() == [
        [1],
        [0],
    ]
    with pytest.raises(TypeError, match="column 'bins' holds"):
        ff.OrdinalEncoder().fit(pd.DataFrame({"bins": pd.cut([1, 5, 9], 2)}))


def test_too_many_categories():
    with pytest.raises(ValueError, match="more than 1,000,000 distinct values in column 'id'"):
        ff.OneHotEncoder().fit(pa.table({"id": np.arange(1_000_001)}))


@pytest.mark.parametrize("cap", [5999, 6000])
def test_levels_merge_up_to_their_cap(random, cap):
    values = random.permutation(np.arange(20_000) % 6000).astype(str)
    first, *rest = (Levels.of_column(pa.array([*part, None]), cap) for part in np.split(values, 20))
    total = sum(rest, first)
    assert (total.overflowed, total.n_missing, total.n_present) == (cap < 6000, 20, 20_000)
    if not total.overflowed:
        expected, counts = np.unique(values, return_counts=True)
        assert_array_equal(total.values, expected)
        assert_array_equal(total.counts, counts)


def test_with_drop_an_unknown_value_that_is_pooled_warns():
    encoder = ff.OneHotEncoder(drop="first", min_frequency=2, handle_unknown="infrequent_if_exist")
    with pytest.warns(UserWarning, match="encoded as the infrequent category"):
        assert encoder.fit([["a"], ["a"], ["b"]]).transform([["z"]]).toarray().tolist() == [[1]]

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
from fastfeat.io._arrow import to_column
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


def assert_coded_like_the_oracle(X, rows):
    """`X` is any source of the array `rows`."""
    found = [np.unique(column, return_inverse=True, return_counts=True) for column in rows.T]
    encoder = ff.OrdinalEncoder(encoded_missing_value=-1)
    codes = encoder.fit_transform(X)
    for j, (values, positions, counts) in enumerate(found):
        assert_array_equal(encoder.categories_[j], values)
        assert_array_equal(encoder._levels.columns[j].counts, counts[values == values])
        assert_array_equal(codes[:, j], np.where(rows[:, j] == rows[:, j], positions, -1))
    ours, theirs = ff.OneHotEncoder(min_frequency=3), peer.OneHotEncoder(min_frequency=3)
    assert (ours.fit_transform(X) != theirs.fit_transform(rows)).nnz == 0
    return encoder


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i4", "i8", "u8", ">i4", "f4", "f8"])
@pytest.mark.parametrize("n_rows", [1, 3000])
def test_matrices_of_codes_in_every_form(random, dtype, n_rows, folder):
    rows = random.integers(-3, [-2, 2, 50, 2000], (n_rows, 4)).astype(dtype)
    native = rows.astype(rows.dtype.newbyteorder("="))
    frame = pd.DataFrame(native).add_prefix("x")
    frame.to_parquet("t.parquet")
    forms = [rows, np.asfortranarray(rows), rows.repeat(2, axis=1)[:, ::2], ff.scan(rows, block_rows=700)]
    for X in [*forms, frame, pl.from_pandas(frame), "t.parquet", lambda: iter([rows[:9], rows[9:]])]:
        assert assert_coded_like_the_oracle(X, native).categories_[0].dtype == native.dtype


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_floats_with_several_spellings(random, dtype):
    rows = random.choice([0.0, -0.0, np.nan, -np.nan, 0.5, -7], (200, 3)).astype(dtype)
    for X in (rows, ff.scan(rows, block_rows=3), pl.DataFrame(rows)):
        assert not np.signbit(assert_coded_like_the_oracle(X, rows).categories_[0][1])


@pytest.mark.parametrize("n_rows", [40, 3000])
@pytest.mark.parametrize("n_values", [5, 10**6])
def test_matrices_of_text_in_every_form(random, n_rows, n_values):
    rows = np.char.add("é", random.integers(0, n_values, (n_rows, 3)).astype(str))
    values, positions = np.unique(rows, return_inverse=True)
    shared = values.astype(object)[positions]
    twice = np.vstack([shared[:20], rows[20:40].astype(object), shared[40:]])  # equal, but not identical
    frames = pd.DataFrame(shared, dtype=object), pd.DataFrame(rows), pl.DataFrame(rows)
    for X in (rows, rows.astype(object), shared, np.asfortranarray(shared), twice, *frames):
        assert_coded_like_the_oracle(X, rows)
        assert_coded_like_the_oracle(ff.scan(X, block_rows=1100), rows)


def test_bytes_beside_text_stay_bytes():
    rows = np.array([["a", None], ["b", b"c"]], object)
    assert ff.OrdinalEncoder().fit(rows).categories_[1][0] == b"c"
    assert ff.OrdinalEncoder().fit([["a"]]).partial_fit([[b"a"]]).categories_[0].tolist() == [b"a"]


def test_texts_of_the_same_letters_stay_apart():
    rows = np.resize(["ab", "ba", "a", "", "\u0161"], (2000, 2))
    assert_coded_like_the_oracle(rows, rows)


@pytest.mark.parametrize("kind", "SU")
@pytest.mark.parametrize("repeats", [1, 600, 2000])
def test_strings_of_a_fixed_width_go_on_after_a_nul(kind, repeats):
    X = np.array([["a\0c"], ["a\0b"], ["a"]] * repeats, kind)
    encoder = ff.OrdinalEncoder().fit(X)
    assert encoder.categories_[0].tolist() == X[2::-1, 0].tolist()
    assert encoder.transform(X).ravel().tolist() == [2, 1, 0] * repeats


@pytest.mark.parametrize("n_rows", [4, 4000])
def test_gaps_in_a_matrix_of_text(n_rows):
    rows = np.resize(np.array([["a", None], [np.nan, None], ["b", None], [None, None]], object), (n_rows, 2))
    assert_array_equal(ff.OrdinalEncoder().fit_transform(rows[:, :1])[:4, 0], [0, np.nan, 1, np.nan])
    assert ff.SimpleImputer(strategy="constant").fit(rows).statistics_[0] == "missing_value"
    imputer = ff.SimpleImputer(strategy="constant", keep_empty_features=True)
    assert imputer.fit_transform(rows)[1].tolist() == ["missing_value", 0]


@pytest.mark.parametrize(
    ("fitted", "later"),
    [
        (np.int8(-1), np.uint8(255)),
        (np.int64(257), np.uint8(1)),
        (np.float64(1.5), np.int64(1)),
        (np.float64(np.nan), np.int64(-(2**63))),
        (np.int64(2**53 + 1), np.int64(2**53)),
        (np.int64(2), np.True_),
    ],
)
def test_a_category_matches_by_value_and_not_by_its_bits(fitted, later):
    encoder = ff.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    codes = encoder.fit(np.array([[0], [fitted]], fitted.dtype)).transform(
        np.array([[0], [later]], later.dtype)
    )
    assert codes[0, 0] >= 0
    assert codes[1, 0] == -1


def test_an_unknown_value_in_a_matrix_is_named():
    rows = np.arange(12).reshape(4, 3)
    encoder = ff.OrdinalEncoder().fit(rows)
    rows[3, 1] = 0  # a category, but of another column
    with pytest.raises(ValueError, match="column 1, row 3 is 0"):
        encoder.transform(ff.scan(rows, block_rows=2))


def test_a_sparse_result_for_a_frame_names_the_parameter(table):
    with pytest.raises(ValueError, match="sparse_output=False"):
        ff.OneHotEncoder().set_output(transform="pandas").fit_transform(table)


@pytest.mark.parametrize("n_values", [7, 9000, 10**6])
def test_long_columns_of_text(random, n_values):
    rows = np.char.add("é", random.integers(0, n_values, (40_000, 2)).astype(str))
    values, positions = np.unique(rows, return_inverse=True)
    for X in (rows.astype(object), values.astype(object)[positions], pl.DataFrame(rows)):
        assert_coded_like_the_oracle(X, rows)


def test_gaps_and_unknown_values_among_many_texts():
    texts = [f"t{i:04}" for i in range(2000)]
    encoder = ff.OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=-1, encoded_missing_value=-2
    )
    later = pa.table({"x": [*texts, None, "new"]})
    assert encoder.fit(later[:-1]).transform(later).ravel().tolist() == [*range(2000), -2, -1]
    with pytest.raises(ValueError, match="column 'x', row 2001 is 'new'"):
        ff.OrdinalEncoder().fit(later[:-1]).transform(later)


def test_a_matrix_of_many_shared_texts_equals_the_peer(random):
    words = np.array([np.nan, *(f"t{i}" for i in range(5000))], object)
    X = words[np.column_stack([random.integers(low, 5001, 40_000) for low in (0, 1, 4990)])]
    ours, theirs = (library.OrdinalEncoder(min_frequency=8).fit(X) for library in (ff, peer))
    assert [own.tolist()[:-1] for own in ours.categories_] == [
        own.tolist()[:-1] for own in theirs.categories_
    ]
    assert_array_equal(ours.transform(X), theirs.transform(X))
    halves = ff.OrdinalEncoder(min_frequency=8).partial_fit(X[:30_000]).partial_fit(X[30_000:])
    assert_array_equal(halves.transform(X), theirs.transform(X))


@pytest.mark.parametrize("odd", ["", "a\0b", "\0", None, np.nan])
def test_an_odd_cell_among_many_separate_strings(odd):
    cells = [f"t{i % 3}" for i in range(70_000)]
    cells[32_767] = cells[-1] = odd
    assert to_column(np.array(cells, object), 0).to_pylist() == [c if c == c else None for c in cells]


@pytest.mark.parametrize("n_rows", [2, 70_000])
@pytest.mark.parametrize("dtype", [object, str])
def test_text_that_is_not_unicode_names_its_column(n_rows, dtype):
    X = np.array([["a", "b"]] * (n_rows - 1) + [["a", "caf\udce9"]], dtype)
    with pytest.raises(ValueError, match="Column 1 holds text that is not valid Unicode"):
        ff.OrdinalEncoder().fit(X)

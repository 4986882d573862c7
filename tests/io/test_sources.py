import os
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastfeat as ff
from fastfeat.io._scan import open_source
from tests import oracles

X = np.random.default_rng(0).integers(0, 100, (150, 4)).astype(float)
DTYPES = ["f2", "f4", "g", ">f4", ">f8", "u1", "i1", ">u2", "i8", "u8", "O"]
NAMED = dict(zip("abcd", X.T, strict=True))


def saved(folder, array, name="x.npy"):
    with open(folder / name, "wb") as file:
        np.save(file, array)
    return folder / name


def refilled():
    buffer = np.empty((10, 4))
    for buffer[:] in oracles.chunks(X, 10):
        yield buffer


def unaligned():
    records = np.zeros(150, [("flag", "u1"), ("values", "f8", 4)])
    records["values"] = X
    return records["values"]


SOURCES = {
    **{dtype: lambda _, dtype=dtype: X.astype(dtype) for dtype in DTYPES},
    "list": lambda _: X.tolist(),
    "column-major": lambda _: np.asfortranarray(X),
    "reversed": lambda _: X[::-1, ::-1].copy()[::-1, ::-1],
    "rows reversed": lambda _: X[::-1].copy()[::-1],
    "strided": lambda _: X.repeat(2, axis=1)[:, ::2],
    "unaligned": lambda _: unaligned(),
    "read-only": lambda _: np.frombuffer(X.tobytes()).reshape(X.shape),
    "masked": lambda _: np.ma.array(X),
    "memmap": lambda folder: np.load(saved(folder, X), mmap_mode="r"),
    "path": lambda folder: str(saved(folder, X)),
    "column-major file": lambda folder: saved(folder, np.asfortranarray(X, ">i4"), "X.NPY"),
    "pandas": lambda _: pd.DataFrame(NAMED),
    "pandas nullable": lambda _: pd.DataFrame(NAMED).astype(
        {"a": "Int64", "b": "f4", "c": "float64[pyarrow]", "d": "O"}
    ),
    "polars": lambda _: pl.DataFrame(NAMED).cast({"a": pl.Int16, "b": pl.Decimal(9, 2)}),
    "arrow": lambda _: pa.concat_tables([pa.table(NAMED)[:70], pa.table(NAMED)[70:]]),
    "pandas sparse": lambda _: pd.DataFrame(NAMED).astype(pd.SparseDtype(float, 0)),
    "scans": lambda _: iter([ff.scan(X[:9]), ff.scan(X[9:])]),
    "csr": lambda _: sparse.csr_matrix(X),
    "coo": lambda _: sparse.coo_array(X),
    "iterator": lambda _: iter([X[:0], X[:1], pd.DataFrame(X[1:99]), sparse.csr_array(X[99:])]),
    "refilled buffer": lambda _: refilled(),
    "callable": lambda _: lambda: oracles.chunks(X, 7),
    "paths": lambda folder: iter([saved(folder, X[:50], "a.npy"), saved(folder, X[50:], "b.npy")]),
}


@pytest.mark.parametrize("make", SOURCES.values(), ids=SOURCES)
def test_every_container_gives_the_same_numbers(tmp_path, make):
    assert_allclose(ff.Moments().update(make(tmp_path)).covariance(), oracles.covariance(X), atol=1e-11)
    scores = (
        ff.LinearProjection(np.eye(4)).fit(make(tmp_path)).transform(ff.scan(make(tmp_path), block_rows=64))
    )
    assert_array_equal(scores, X)
    blocks = list(ff.scan(make(tmp_path), columns=[3, -3], block_rows=64))
    assert [block.shape[0] for block in blocks] == [64, 64, 22]
    assert_array_equal(np.vstack(blocks), X[:, [3, 1]])


@pytest.mark.parametrize(
    "data",
    [
        [[1, 2], [3, None]],
        np.array([[1, 2], [3, pd.NA]]),
        np.ma.masked_equal(np.uint8([[1, 2], [3, 9]]), 9),
        pd.DataFrame({"a": [1, 3], "b": pd.array([True, None])}),
        pd.DataFrame({"a": [1, 3], "b": [Decimal(1), pd.NaT]}),
        pl.DataFrame({"a": [1, 3], "b": [2, None]}),
        pl.DataFrame({"a": [True, False], "b": [True, None]}),
        pa.table({"a": [1, 3], "b": [2, None]}),
        sparse.csr_array(([np.nan], ([1], [1])), shape=(2, 100)),
    ],
)
def test_every_spelling_of_missing_is_located(data):
    with pytest.raises(ValueError, match=r"missing value\) in column (1|'b'), row 1 "):
        ff.covariance(ff.scan(data, block_rows=1))


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame, pa.table])
def test_text_column_is_named_and_can_be_left_out(library):
    frame = library(NAMED | {"note": ["x"] * 150})
    with pytest.raises(ValueError, match="'note' must hold numbers"):
        ff.covariance(frame)
    assert list(ff.PCA().fit(ff.scan(frame, columns=["d", "a"])).feature_names_in_) == ["d", "a"]
    with pytest.raises(ValueError, match="no column 'A'"):
        ff.covariance(ff.scan(frame, columns=["A"]))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.ones(3), "Reshape your data"),
        ([X, X], r"lambda: iter\(X\)"),
        (np.ones((2, 3, 4)), r"shape \(2, 3, 4\)"),
        (np.array([[1, "02"]], object), "Column 1 must hold numbers"),
        (pd.DataFrame({"zip": ["01", "20"]}, dtype=object), "'zip' must hold numbers"),
        (ff.scan(pd.DataFrame(X, columns=[3, 2, 1, 0]), columns=[0]), "a label or a position"),
        (ff.scan(pd.DataFrame(X, columns=list("aabc")), columns=["a"]), "Several columns"),
        (np.ones((3, 0)), "0 feature"),
        (X + 1j, "Complex"),
        (X.astype("M8[s]"), "must hold numbers"),
        (iter([]), "no rows"),
        (iter([X, X[:, :3]]), "Block 1 of the stream, at row 150: X has 3 features"),
        (iter([pd.DataFrame(NAMED), pd.DataFrame(NAMED).iloc[:, ::-1]]), "same order"),
        (__file__, "not known by its ending"),
    ],
)
def test_bad_source(data, message):
    with pytest.raises(ValueError, match=message):
        ff.covariance(data)


@pytest.mark.parametrize("size", [0, 5, 40, 128, 1000, 128 + X.nbytes - 1])
def test_truncated_file(tmp_path, size):
    os.truncate(path := saved(tmp_path, X), size)
    with pytest.raises(ValueError, match=r"x\.npy is truncated"):
        ff.covariance(path)


def test_file_that_shrinks_while_being_read(tmp_path):
    blocks = iter(ff.scan(path := saved(tmp_path, X), block_rows=10))
    next(blocks)
    os.truncate(path, 200)
    with pytest.raises(ValueError, match="while it was being read"):
        next(blocks)


def test_pickled_file_is_never_loaded(tmp_path):
    with pytest.raises(ValueError, match="pickled"):
        ff.covariance(saved(tmp_path, X.astype(object)))


def test_callable_must_start_afresh():
    once = oracles.chunks(X, 50)
    with pytest.raises(ValueError, match="150 rows on one pass and 0 on another"):
        ff.PCA(2).fit_transform(lambda: once)


def test_sparse_duplicates_are_summed_without_touching_the_input():
    matrix = sparse.csr_array(([1.0, 2.0, 5.0], [0, 0, 1], [0, 2, 3]), shape=(2, 100))
    assert_allclose(ff.covariance(matrix)[:2, :2], [[4.5, -7.5], [-7.5, 12.5]])
    assert matrix.data.tolist() == [1, 2, 5]


@pytest.mark.parametrize("width", [2, 100])
def test_a_cell_that_is_stored_twice_as_true_is_one(width):
    words = sparse.csr_array((np.ones(3, bool), [1, 1, 0], [0, 2, 3]), shape=(2, width))
    assert_array_equal(ff.MaxAbsScaler().fit(words).max_abs_[:2], [1, 1])
    assert_allclose(ff.PCA(1).fit(words).mean_[:2], [0.5, 0.5])
    assert words.nnz == 3


@pytest.mark.parametrize("apart", [False, True])
def test_a_large_pandas_frame_is_viewed_only_if_it_is_one_matrix(random, apart):
    X = random.random((150_000, 8))
    frame = (
        pd.concat([pd.DataFrame(half) for half in np.hsplit(X, 2)], axis=1)
        if apart
        else pd.DataFrame(X, copy=False)
    )
    assert open_source(frame).copies == apart
    np.testing.assert_array_equal(ff.VarianceThreshold().fit_transform(frame), X)

"""Parquet, Arrow, HDF5 and Zarr files and polars queries, in and out."""

import errno
import os
import subprocess
import sys

import dask.dataframe as dd
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import feather, parquet

import fastfeat as ff
from tests.tables import FEATURES, labelled

FRAME = labelled()
X = FRAME[FEATURES].to_numpy()


def in_parts(folder, write, ending):
    """Twelve parts, whose names sort otherwise as text and whose columns come in other orders."""
    (folder / "parts").mkdir()
    (folder / "parts" / "_SUCCESS").touch()
    for number in range(12):
        write(
            FRAME[250 * number : 250 * number + 250].iloc[:, :: -1 if number % 2 else 1],
            f"parts/{number}.{ending}",
        )
    return "parts"


def written(write, path):
    write(path)
    return path


def to_hdf5(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("group/x", data=X, chunks=(700, 5), compression="gzip")


TABLES = {
    "parquet": lambda _: written(lambda path: FRAME.to_parquet(path, row_group_size=700), "t.parquet"),
    "stored index": lambda _: written(FRAME.set_axis(np.arange(3000) ** 2).to_parquet, "t.PARQUET"),
    "folder": lambda folder: in_parts(folder, pd.DataFrame.to_parquet, "parquet"),
    "no endings": lambda folder: in_parts(folder, lambda part, path: part.to_parquet(path[:-1]), ""),
    "glob": lambda folder: in_parts(folder, pd.DataFrame.to_parquet, "pq") + "/*.pq",
    "csv folder": lambda folder: in_parts(folder, lambda part, path: part.to_csv(path, index=False), "csv"),
    "arrow": lambda _: written(lambda path: feather.write_feather(FRAME, path, chunksize=900), "t.arrow"),
    "csv with its index": lambda _: written(FRAME.to_csv, "t.csv"),
    "tsv.gz": lambda _: written(lambda path: FRAME.to_csv(path, sep="\t", index=False), "t.tsv.gz"),
    "lazy polars": lambda _: pl.from_pandas(FRAME).lazy(),
    "pandas": lambda _: FRAME,
    "polars": lambda _: pl.from_pandas(FRAME),
    "arrow table": lambda _: pa.table(FRAME),
    "callable": lambda _: lambda: (FRAME[i : i + 700] for i in range(0, 3000, 700)),
}


@pytest.mark.parametrize("block_rows", [None, 333])
@pytest.mark.parametrize("kind", TABLES)
def test_every_table_gives_the_result_of_the_array(kind, block_rows, folder):
    source = ff.scan(TABLES[kind](folder), block_rows=block_rows)
    lda, expected = (
        ff.LinearDiscriminantAnalysis().fit(source, y="kind"),
        ff.LinearDiscriminantAnalysis().fit(X, FRAME.kind),
    )
    assert lda.feature_names_in_.tolist() == FEATURES
    assert_allclose(lda.transform(source), expected.transform(X), atol=1e-8)
    assert lda.score(source, "kind") == expected.score(X, FRAME.kind)
    assert_allclose(ff.f_classif(source, "kind")[0], ff.f_classif(X, FRAME.kind)[0], rtol=1e-9)
    assert ff.PCA(2).fit(source, y="kind").n_features_in_ == 12


@pytest.mark.parametrize(
    "model",
    [
        ff.MRMR(3),
        ff.SelectKBest(ff.chi2, k=3),
        ff.SelectKBest(ff.mutual_info_classif, k=3),
        ff.SelectKBest(ff.information_gain, k=3),
        ff.SequentialFeatureSelector(ff.LinearDiscriminantAnalysis(), n_features_to_select=3),
        ff.RFE(ff.LinearDiscriminantAnalysis(), n_features_to_select=3),
    ],
    ids=repr,
)
def test_every_selector_takes_a_target_column(model, folder):
    frame = FRAME.drop(columns="c5").assign(**FRAME[["c3", "c7", "c11"]].abs())
    frame.to_parquet("t.parquet")
    expected = model.fit(frame.drop(columns="kind"), frame.kind).get_feature_names_out()
    assert_array_equal(
        model.fit(ff.scan("t.parquet", block_rows=700), "kind").get_feature_names_out(), expected
    )


def test_arrays_in_stores(folder):
    to_hdf5("x.h5")
    zarr.create_array("x.zarr", data=X, chunks=(700, 5))
    with h5py.File("x.h5") as file:
        for source in ("x.h5", "x.h5/group/x", file["group/x"], "x.zarr", zarr.open("x.zarr")):
            assert_allclose(ff.covariance(source), np.cov(X.T), atol=1e-6)


def test_folder_names_are_columns(folder):
    FRAME.to_parquet("parts", partition_cols=["kind"])
    assert_allclose(ff.f_classif("parts", "kind")[0], ff.f_classif(X, FRAME.kind)[0], rtol=1e-9)


def test_only_the_chosen_columns_are_read(folder):
    FRAME.to_parquet("t.parquet")
    place = parquet.ParquetFile("t.parquet").metadata.row_group(0).column(0)
    with open("t.parquet", "r+b") as file:
        file.seek(place.dictionary_page_offset)
        file.write(bytes(100))
    assert_allclose(ff.covariance(ff.scan("t.parquet", columns=["c2", "c1"])), np.cov(X[:, [2, 1]].T))
    selector = ff.SelectKBest(k=3).fit(FRAME, "kind")
    assert_array_equal(selector.transform("t.parquet"), selector.transform(FRAME))
    with pytest.raises(ValueError, match=r"t\.parquet is truncated, damaged"):
        ff.PCA().fit("t.parquet", "kind")


READERS = {
    "o.parquet": pd.read_parquet,
    "o.arrow": pd.read_feather,
    "o.csv": lambda path: pd.read_csv(path, dtype={"id": str}),
    "o.tsv.gz": lambda path: pd.read_csv(path, sep="\t", dtype={"id": str}),
}


@pytest.mark.parametrize("source", ["t.csv", "t.parquet", "frame"])
@pytest.mark.parametrize("out", READERS)
def test_tables_are_written_with_names_and_ids(source, out, folder):
    frame = FRAME.assign(id=[f"{i:05}" for i in range(3000)])
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    source = ff.scan(frame if source == "frame" else source, block_rows=700)
    pca = ff.PCA(2)
    result = READERS[out](pca.fit_transform(source, "kind", out=out, keep=["id", "kind"]))
    assert result.columns.tolist() == ["id", "kind", "pca0", "pca1"]
    assert (result.id.tolist(), result.kind.tolist()) == (frame.id.tolist(), frame.kind.tolist())
    assert_allclose(result[["pca0", "pca1"]], ff.PCA(2).fit_transform(X), atol=1e-7)
    assert READERS[out](pca.transform(source, out=out, keep="id")).equals(result.drop(columns="kind"))


def test_stores_are_written(folder):
    pca, source = ff.PCA(2).fit(X), ff.scan(X, block_rows=700)
    expected = pca.transform(X)
    for _ in range(2):
        assert_allclose(zarr.open(pca.transform(source, out="o.zarr"))[:], expected)
        with h5py.File(pca.transform(source, out="o.h5")) as file:
            assert_allclose(file["features"], expected)
    with h5py.File("o.h5", "a") as file:
        assert_allclose(pca.transform(source, out=file.create_dataset("more", (3000, 2), float)), expected)
    assert_allclose(pca.transform(source, out=zarr.zeros((3000, 2), chunks=(1000, 2)))[:], expected)
    with pytest.raises(FileExistsError, match="holds other arrays, such as 'more'"):
        pca.transform(X, out="o.h5")


def test_text_never_becomes_a_formula(folder):
    frame = pd.DataFrame({"=a": [1.0, -2.0, 3.0, 4.0], "id": ["=1+1", "@x", "-5", "+cmd"]})
    result = pd.read_csv(ff.MaxAbsScaler().fit_transform(frame, out="o.csv", keep="id"))
    assert result.to_dict("list") == {"id": ["'=1+1", "'@x", "-5", "'+cmd"], "'=a": [0.25, -0.5, 0.75, 1]}


@pytest.mark.parametrize("out", ["o.npy", "o.parquet", "o.csv", "o.h5", "o.zarr"])
@pytest.mark.parametrize("fault", ["truncated", "column", "interrupt"])
def test_a_failure_leaves_nothing_behind(fault, out, folder):
    source = in_parts(folder, pd.DataFrame.to_parquet, "parquet")
    model = ff.make_pipeline(ff.StandardScaler(), ff.PCA(2)).fit(FRAME[:100], "kind")
    before, n_calls = model.transform(FRAME), []

    def interrupted():
        n_calls.append(1)
        yield from [FRAME] * 40
        if len(n_calls) > 1:  # the fit is over, and the file half written
            raise KeyboardInterrupt

    if fault == "truncated":
        os.truncate("parts/7.parquet", 5000)
    elif fault == "column":
        FRAME.drop(columns="c3").to_parquet("parts/7.parquet")
    message = {
        "truncated": "7.parquet is truncated",
        "column": "7.parquet has no column 'c3'",
        "interrupt": None,
    }
    with pytest.raises(KeyboardInterrupt if fault == "interrupt" else ValueError, match=message[fault]):
        model.fit_transform(interrupted if fault == "interrupt" else source, "kind", out=out)
    assert os.listdir() == ["parts"]
    assert_array_equal(model.transform(FRAME), before)


def test_a_full_disk_leaves_the_old_file(folder):
    code = """
import pathlib, resource, signal, numpy as np, fastfeat as ff
X = np.random.rand(100_000, 4)
pca = ff.PCA().fit(X)
names = ["o.npy", "o.parquet", "o.arrow", "o.csv", "o.h5", "o.zarr"]
for name in names:
    pca.transform(X[:5], out=name)
files = lambda: {path: path.is_file() and path.read_bytes() for path in pathlib.Path().rglob("*")}
before = files()
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
for name in names:
    try:
        pca.transform(X, out=name)
    except OSError as error:
        print(error.errno, files() == before)
"""
    printed = subprocess.run(
        [sys.executable, "-c", code], check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    assert printed.splitlines() == [f"{errno.EFBIG} True"] * 6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ff.PCA().fit("t.parquet"), "Column 'kind' must hold numbers"),
        (lambda: ff.PCA().fit("t.parquet", "knid"), "There is no column 'knid'"),
        (lambda: ff.PCA().fit(X, "kind"), "There is no column 'kind'"),
        (lambda: ff.PCA().fit_transform("t.parquet", "kind", out="t.parquet"), "overwrite the input"),
        (
            lambda: ff.PCA().fit_transform(pl.scan_parquet("t.parquet"), "kind", out="t.parquet"),
            "overwrite the",
        ),
        (
            lambda: ff.PCA().fit_transform(dd.read_parquet("t.parquet"), "kind", out="t.parquet"),
            "overwrite the",
        ),
        (lambda: ff.PCA().fit_transform(X, ff.scan("t.parquet"), out="t.parquet"), "overwrite the input"),
        (lambda: ff.PCA().fit_transform(".", "kind", out="o.parquet"), "part of the input"),
        (lambda: ff.PCA().fit_transform("*.parquet", "kind", out="o.parquet"), "part of the input"),
        (lambda: ff.PCA().fit_transform("t.parquet", "kind", out="o.npy", keep="kind"), "must be a Parquet"),
        (lambda: ff.PCA().fit(ff.scan("t.parquet", decimal=",")), "only for text files"),
        (lambda: ff.f_classif(FRAME.assign(kind=[*FRAME.kind[1:], None]), "kind"), "row 2999"),
    ],
)
def test_errors_name_their_cause(call, message, folder):
    FRAME.to_parquet("t.parquet")
    with pytest.raises(ValueError, match=message):
        call()


def test_a_chunk_may_leave_a_text_column_empty():
    chunks = [pd.DataFrame({"a": [np.nan]}), pd.DataFrame({"a": ["x"]})]
    assert next(ff.scan(iter(chunks)).batches()).to_pydict() == {"a": [None, "x"]}

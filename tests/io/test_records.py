import tracemalloc
from pathlib import Path

import dask.array as da
import h5py
import numpy as np
import pyarrow as pa
import pytest
import scipy.sparse
import zarr
from numpy.testing import assert_array_equal

import fastfeat as ff

CODES = np.random.default_rng(0).integers(0, 4, (50, 3))
ARRAYS = {
    "int64": CODES + 2**60,
    "uint64": CODES.astype("u8") + 2**63,
    "big-endian": CODES.astype(">i2"),
    "bool": CODES > 1,
    "float16": CODES.astype("f2"),
    "float32": np.where(CODES, CODES / 10, np.nan).astype("f4"),
    "text": np.char.add("é", CODES.astype(str)),
    "dates": CODES.astype("M8[s]"),
}


def sources_of(rows):
    Path("parts").mkdir()
    files = {
        "c.npy": rows,
        "f.npy": np.asfortranarray(rows),
        "parts/0.npy": rows[:9],
        "parts/1.npy": rows[9:],
    }
    for name, part in files.items():
        np.save(name, part)
    yield from ("c.npy", "f.npy", "parts/*.npy", lambda: iter(["parts/0.npy", "parts/1.npy"]))
    yield from (np.load("c.npy", mmap_mode="r"), da.from_array(rows, (20, 2)))
    if rows.dtype.kind in "biuf":
        with h5py.File("x.h5", "w") as file:
            file.create_dataset("x", data=rows, chunks=(7, 2))
        zarr.save_array("x.zarr", rows)
        yield from ("x.h5", "x.zarr")
        if rows.dtype.isnative and rows.dtype != "f2":
            yield from (scipy.sparse.csr_array(rows), scipy.sparse.coo_array(rows))


@pytest.mark.parametrize("columns", [None, [2, 0], [1]])
@pytest.mark.parametrize("name", ARRAYS)
def test_a_stored_array_gives_the_records_of_one_in_memory(folder, name, columns):
    rows = ARRAYS[name] if columns is None else ARRAYS[name][:, columns]
    expected = pa.concat_tables(ff.scan(ARRAYS[name], columns=columns).batches())
    found = [np.unique(column, return_inverse=True) for column in rows.T]
    for source in sources_of(ARRAYS[name]):
        X = ff.scan(source, columns=columns, block_rows=16)
        assert pa.concat_tables(X.batches()).equals(expected)
        encoder = ff.OrdinalEncoder(encoded_missing_value=3)
        codes = np.asarray(encoder.fit_transform(X))
        for j, (values, positions) in enumerate(found):
            assert encoder.categories_[j].tolist()[:3] == values.tolist()[:3]
            assert_array_equal(codes[:, j], positions)


def test_stored_text_reaches_steps_that_take_either_kind(folder):
    rows = ARRAYS["text"]
    np.save("x.npy", rows)
    zarr.create_array("x.zarr", shape=rows.shape, dtype=str)[:] = rows
    with h5py.File("x.h5", "w") as file:
        file.create_dataset("x", data=rows.astype(object), dtype=h5py.string_dtype())
    expected = ff.SimpleImputer(strategy="most_frequent").fit(rows).statistics_.tolist()
    for path in ("x.npy", "x.zarr"):
        assert ff.SimpleImputer(strategy="most_frequent").fit(path).statistics_.tolist() == expected
    assert_array_equal(ff.OrdinalEncoder().fit_transform("x.h5"), CODES)


def test_stored_records_are_checked_and_protected(folder):
    for rows, message in [
        (CODES[0], "Expected a 2D"),
        (CODES[None], "Expected a 2D"),
        (CODES * 1j, "Complex"),
    ]:
        np.save("x.npy", rows)
        with pytest.raises(ValueError, match=message):
            ff.OrdinalEncoder().fit("x.npy")
    np.save("x.npy", CODES)
    for X in ("x.npy", np.load("x.npy", mmap_mode="r")):
        with pytest.raises(ValueError, match="overwrite the input"):
            ff.OrdinalEncoder().fit_transform(X, out="x.npy")
    with pytest.raises(ValueError, match="no column 'id'"):
        ff.OrdinalEncoder().fit("x.npy", "id")


def test_stored_long_doubles_are_read_as_doubles(tmp_path):
    np.save(path := tmp_path / "x.npy", np.arange(6, dtype="g").reshape(3, 2))
    assert ff.OrdinalEncoder().fit_transform(path).tolist() == [[0, 0], [1, 1], [2, 2]]


def test_a_wide_array_is_counted_within_the_memory_limit(random):
    X = random.integers(0, 3, (5000, 3000), "i1")
    ff.OrdinalEncoder().fit(X[:9])
    tracemalloc.start()
    with ff.config_context(memory_limit=32 << 20):
        encoder = ff.OrdinalEncoder().fit(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 32 << 20
    assert np.array(encoder.categories_).tolist() == [[0, 1, 2]] * 3000

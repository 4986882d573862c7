"""What holds for every estimator."""

import itertools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import dask.array
import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

import fastfeat as ff
from fastfeat.io._source import dense
from tests.models import MODELS, UNIT_FREE, X, Y

every_model = pytest.mark.parametrize("name", MODELS)
FRAME = pd.DataFrame(X, columns=list("abcdefghi"))


def result(name, source=X):
    model = clone(MODELS[name])
    transformed = model.fit(source, Y).transform(source)
    return dense(transformed) if hasattr(transformed, "nnz") else np.asarray(transformed)


def saved(write, path):
    write(path)
    return path


CONTAINERS = {
    "column-major": lambda: np.asfortranarray(X),
    "strided": lambda: X.repeat(2, axis=1)[:, ::2],
    "big-endian": lambda: X.astype(">f8"),
    "matrix": lambda: X.view(np.matrix),
    "list": X.tolist,
    "pandas": lambda: FRAME,
    "polars": lambda: pl.from_pandas(FRAME),
    "npy": lambda: saved(lambda path: np.save(path, X), "x.npy"),
    "parquet": lambda: saved(lambda path: FRAME.to_parquet(path, row_group_size=70), "x.parquet"),
    "csv": lambda: saved(FRAME.to_csv, "x.csv"),
    "callable": lambda: lambda: iter(np.array_split(X, 7)),
    "dask": lambda: dask.array.from_array(X, (100, 9)),
}


@every_model
@pytest.mark.usefixtures("folder")
def test_the_container_does_not_matter(name):
    expected = result(name)
    for kind, make in CONTAINERS.items():
        assert_allclose(result(name, make()), expected, atol=1e-7, err_msg=kind)


@every_model
def test_out_may_be_any_view_and_nothing_beside_it_is_written(name):
    model = clone(MODELS[name]).fit(X, Y)
    if not isinstance(expected := model.transform(X), np.ndarray):
        expected = expected.toarray() if hasattr(expected, "nnz") else np.asarray(expected, float)
    steps = [(1, 1), (2, 1), (1, 2), (2, 2), (-1, 1), (1, -1), (-1, -1)]
    for layout, order, (down, across) in itertools.product((X, np.asfortranarray(X)), "CF", steps):
        memory = np.full(2 * np.array(expected.shape) + 40, -7.0, order=order)
        out = memory[20:-20, 20:-20][::down, ::across][: len(X), : expected.shape[1]]
        model.transform(layout, out=out)
        assert_allclose(out, expected, atol=1e-9)
        out[:] = -7
        assert (memory == -7).all()


@every_model
def test_read_only_half_floats_give_the_result_of_their_values(name):
    halves = X.astype(np.float16)
    doubles = halves.astype(np.float64)
    halves.flags.writeable = doubles.flags.writeable = False
    assert_allclose(result(name, halves), result(name, doubles), atol=1e-7)


@every_model
def test_blocks_change_rounding_and_threads_nothing(name):
    expected = result(name)
    for block_rows in np.random.default_rng(len(name)).integers(5, 200, 3):
        results = []
        for n_threads in (1, 3):
            with ff.config_context(n_threads=n_threads):
                results.append(result(name, ff.scan(X, block_rows=block_rows)))
        assert_array_equal(*results)
        assert_allclose(results[0], expected, atol=1e-7)


@pytest.mark.parametrize("name", UNIT_FREE)
def test_shifts_and_units_do_not_matter(name, random):
    units = 10.0 ** random.integers(-9, 9, 9)
    moved = (X + 10.0 ** random.integers(0, 6, 9)) * units
    if hasattr(MODELS[name], "get_support"):
        assert_array_equal(*(clone(MODELS[name]).fit(rows, Y).get_support() for rows in (moved, X)))
    else:  # the largest loading, which sets an axis's sign, depends on the units
        assert_allclose(np.abs(result(name, moved)), np.abs(result(name)), atol=1e-6)


@every_model
@pytest.mark.parametrize("order", "CF")
def test_inputs_stay_untouched(name, order):
    rows, y = X.copy(order), Y.copy()
    transformed = clone(MODELS[name]).fit_transform(rows, y)
    assert not (isinstance(transformed, np.ndarray) and np.shares_memory(transformed, rows))
    assert_array_equal(rows, X)
    assert_array_equal(y, Y)


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
@pytest.mark.parametrize("workers", ["threads", "fork", "spawn", "joblib"])
def test_in_workers(workers):
    source, models = ff.scan(X, block_rows=50), [clone(model) for model in MODELS.values()]
    if workers == "joblib":
        fitted = joblib.Parallel(2)(joblib.delayed(model.fit)(source, Y) for model in models)
    else:
        context = workers != "threads" and multiprocessing.get_context(workers)
        with ProcessPoolExecutor(2, context) if context else ThreadPoolExecutor(4) as pool:
            fitted = [job.result(300) for job in [pool.submit(model.fit, source, Y) for model in models]]
    for name, model in zip(MODELS, fitted, strict=True):
        assert abs(model.transform(source) - result(name, source)).max() == 0, name

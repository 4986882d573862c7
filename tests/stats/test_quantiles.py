import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.sparse

import fastfeat as ff
from fastfeat.io._scan import open_source
from fastfeat.io._source import Wanted
from fastfeat.stats import _brackets
from fastfeat.stats._quantiles import quantiles

PROBABILITIES = [0, 0.001, 0.25, 0.5, 0.75, 1]


def awkward(n_rows):
    random, order = np.random.default_rng(0), np.arange(n_rows)
    noise = random.normal(size=n_rows)
    return np.column_stack(
        [
            noise,
            order,
            -order,
            order % 24,
            order % 2,
            np.full(n_rows, 7.31),
            np.where(random.random(n_rows) < 0.74, 0, np.exp(9 * noise)),
            np.where(random.random(n_rows) < 0.3, np.nan, 1e9 + noise),
            np.where(order % 9000 == 1, noise, np.nan),
            np.full(n_rows, np.nan),
        ]
    )


def oracle(X, probabilities=PROBABILITIES):
    with warnings.catch_warnings(action="ignore"):
        return np.nanquantile(X.astype(float), probabilities, axis=0)


def assert_exact(data, X, probabilities=PROBABILITIES):
    found = quantiles(open_source(data, Wanted(sparse=True)), probabilities)
    np.testing.assert_allclose(found.values, oracle(X, probabilities), rtol=1e-14)
    np.testing.assert_array_equal(found.counts, (X == X).sum(axis=0))
    assert found.error == 0


@pytest.mark.parametrize("n_rows", [1, 2, 9, 8193, 40_001])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_exact(n_rows, order, dtype):
    X = awkward(n_rows).astype(dtype, order)
    assert_exact(X, X)


def test_other_sources(random):
    import dask.array

    X = awkward(30_000)
    assert_exact(lambda: iter(np.array_split(X, 7)), X)
    assert_exact(ff.scan(X, block_rows=50), X)
    assert_exact(dask.array.from_array(X, (7000, 4)), X)
    assert_exact(X, X, np.linspace(0, 1, 101))
    pixels = random.integers(0, 256, (20_000, 9), np.uint8)
    assert_exact(pixels, pixels)


@pytest.mark.parametrize("limit", [1 << 30, 1 << 20])
def test_sparse(limit):
    X = awkward(9000)
    with ff.config_context(memory_limit=limit):
        assert_exact(scipy.sparse.csr_array(X), X)


@pytest.mark.parametrize("deviations", [0, 4.2])
def test_narrows_within_the_limit_and_recovers_from_misses(deviations, monkeypatch):
    monkeypatch.setattr(_brackets, "_DEVIATIONS", deviations)
    X = awkward(200_000)
    with ff.config_context(memory_limit=2 << 20):
        assert_exact(X, X)
        tracemalloc.start()
        quantiles(open_source(X), PROBABILITIES)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 2 << 20


@pytest.mark.parametrize("limit", [1 << 30, 1 << 20])
def test_sketch_keeps_its_bound(limit):
    X = awkward(100_000)[:, :-1]
    with ff.config_context(memory_limit=limit):
        found = quantiles(open_source(ff.scan(iter([X]), block_rows=1500)), PROBABILITIES)
    assert 0 < found.error < (0.001 if limit > 1 << 20 else 0.04)
    assert (oracle(X, np.clip(np.subtract(PROBABILITIES, found.error), 0, 1)) <= found.values).all()
    assert (oracle(X, np.clip(np.add(PROBABILITIES, found.error), 0, 1)) >= found.values).all()


def test_short_stream_is_exact():
    X = awkward(5000)
    assert_exact(ff.scan(iter([X]), block_rows=700), X)


@pytest.mark.parametrize("n_rows", [10, 20_000])
@pytest.mark.parametrize("wrap", [np.asarray, lambda X: iter([X]), scipy.sparse.csr_array])
def test_infinity_is_named(n_rows, wrap):
    X = awkward(n_rows)
    X[7, 3] = -np.inf
    with pytest.raises(ValueError, match=r"column 3.*row 7|row 7.*column 3"):
        quantiles(open_source(wrap(X), Wanted(sparse=True)), [0.5])

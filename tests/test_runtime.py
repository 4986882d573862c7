"""Imports, settings, threads and progress."""

import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_array_equal

import fastfeat as ff
from fastfeat import _progress
from fastfeat._threads import map_ordered
from tests import oracles


def test_import_is_lazy():
    loaded = oracles.run_python("import fastfeat, sys; print(*sys.modules)").split()
    assert not {"numpy", "numba", "sklearn"} & set(loaded)


def test_nothing_compiles_or_loads_after_warmup():
    code = """
import fastfeat as ff, numpy as np, numba.core.dispatcher
ff.warmup()
numba.core.dispatcher.Dispatcher.add_overload = None
for dtype in "fdBi?":
    for shape in (900, 700), (20, 50), (50, 20):
        X = (np.random.default_rng(0).random(shape) * 2).astype(int).astype(dtype, order="F")
        for model in ff.PCA(2), ff.PCA(2, standardize=True, whiten=True), ff.IncrementalPCA(2):
            model.inverse_transform(model.fit_transform(X))
        for model in ff.RobustScaler(), ff.SimpleImputer(), ff.make_pipeline(ff.MinMaxScaler(), ff.SelectKBest(k=2)):
            model.fit_transform(X, np.arange(len(X)) % 2)
        ff.covariance(X, sample_weight=np.ones(len(X)))
for dtype in "fdB":
    picture = np.ones((200, 500), dtype)
    ff.image.gaussian_blur(picture, 1)
    for size in range(2, 10):
        ff.image.box_blur(picture, size)
        for pool in ff.image.max_pool2d, ff.image.min_pool2d, ff.image.avg_pool2d:
            pool(picture, size, 2)
print(ff.linalg.power_iteration([[2]])[0])
"""
    assert oracles.run_python(code) == "[2.]"


@pytest.mark.parametrize("shape", [(100_000, 30), (1000, 400), (300, 3000)])
def test_bits_do_not_depend_on_the_thread_count(shape):
    X, results = np.random.default_rng(0).random(shape, "f"), []
    for count in (1, 2, 5):
        with ff.config_context(n_threads=count), threadpoolctl.threadpool_limits(min(count, 2)):
            results.append(ff.PCA(4).fit_transform(X))
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


def test_concurrent_callers_get_their_results_and_blas_its_threads():
    X, before = oracles.decaying(100_000, 20), threadpoolctl.threadpool_info()
    with ThreadPoolExecutor(4) as callers:
        results = list(callers.map(lambda _: ff.PCA(4).fit_transform(X), range(12)))
    assert_array_equal(results, [results[0]] * 12)
    assert all(library in threadpoolctl.threadpool_info() for library in before)


@pytest.mark.filterwarnings("ignore:.*multi-threaded:DeprecationWarning")
@pytest.mark.parametrize("start", sorted({"fork", "spawn"} & set(multiprocessing.get_all_start_methods())))
def test_child_process(start):
    X = oracles.decaying(100_000, 20)
    expected = ff.covariance(X)
    with multiprocessing.get_context(start).Pool(1) as pool:
        assert_array_equal(pool.apply_async(ff.covariance, [X]).get(120), expected)


def test_iterator_is_drawn_on_the_callers_thread():
    seen = set()
    ff.covariance(ff.scan((seen.add(threading.get_ident()) or np.eye(3) for _ in range(50)), block_rows=2))
    assert seen == {threading.get_ident()}


def test_pool_raises_the_first_error_and_stops():
    started = []

    def task(i):
        started.append(i)
        time.sleep(0.02 * (i == 3))
        if i >= 3:
            raise ValueError(i)

    with ff.config_context(n_threads=3), pytest.raises(ValueError, match=r"^3$"):
        list(map_ordered(task, range(1000)))
    assert max(started) < 12


def test_settings(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    with ff.config_context(memory_limit=1e6), ff.config_context(progress=True):
        assert ff.get_config() == {"n_threads": 1, "memory_limit": 1_000_000, "progress": True}
    assert ff.get_config()["progress"] is None
    with pytest.raises(ValueError, match="memory_limit must be a positive number of bytes"):
        ff.set_config(memory_limit="2GB")
    with pytest.raises(TypeError, match="Unknown setting 'threads'"):
        ff.set_config(threads=2)


@pytest.mark.parametrize(
    ("setting", "terminal", "delay", "shown"),
    [
        (None, True, 0, True),
        (None, True, 60, False),
        (None, False, 0, False),
        (True, False, 60, True),
        (False, True, 0, False),
    ],
)
def test_progress(monkeypatch, capsys, setting, terminal, delay, shown):
    monkeypatch.setattr(_progress, "DELAY_SECONDS", delay)
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    with ff.config_context(progress=setting):
        ff.covariance(ff.scan(np.eye(9), block_rows=2))
    assert ("Moments" in capsys.readouterr().err) == shown


def test_a_large_result_is_not_reused_while_any_view_of_it_lives():
    X = np.ones((300_000, 10))
    scaler = ff.MaxAbsScaler().fit(X)
    view = scaler.transform(X)[5:].T
    for factor in (2, 3):
        assert (scaler.transform(factor * X) == factor).all()
    assert (view == 1).all()

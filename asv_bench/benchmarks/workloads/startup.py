"""Importing, and a new process's first result."""

import tempfile
from functools import partial

from .base import Gauge, Seconds, Workload, run_python, seconds_of

FIRST_PCA = "import numpy as np; from {} import PCA; PCA(2).fit_transform(np.random.rand(1000, 20))".format


def timed_import(module, _data):
    code = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    return lambda: Seconds(run_python(code))


def first_result(module, _data):
    return partial(run_python, FIRST_PCA(module))


def cold_seconds(code):
    with tempfile.TemporaryDirectory() as empty:
        return seconds_of(partial(run_python, code, NUMBA_CACHE_DIR=empty))


WORKLOADS = [
    Workload(
        "Start-up",
        "import",
        tuple,
        partial(timed_import, "fastfeat"),
        {"numpy": partial(timed_import, "numpy")},
        target=1 / 0.3,
    ),
    Workload(
        "Start-up",
        "new process to first PCA result, warm cache",
        tuple,
        partial(first_result, "fastfeat"),
        {"scikit-learn": partial(first_result, "sklearn.decomposition")},
        target=1 / 1.6,
    ),
]

GAUGES = [
    Gauge(
        "seconds from a new process to its first PCA result, empty cache",
        partial(cold_seconds, FIRST_PCA("fastfeat")),
        8,
    )
]

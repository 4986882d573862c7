"""Slow, obvious answers, and data to try them on."""

import os
import subprocess
import sys
import tracemalloc

import numpy as np


def centred(X):
    X = np.asarray(X, np.float64)
    X = X - X[0]  # exact far from zero, where a mean would be rounded
    return X - X.mean(axis=0)


def covariance(X):
    return centred(X).T @ centred(X) / (len(X) - 1)


def pca(X):
    """Return the variances and the signed axes."""
    _, singular_values, axes = np.linalg.svd(centred(X), full_matrices=False)
    signs = np.sign(axes[np.arange(len(axes)), np.abs(axes).argmax(axis=1)])
    return singular_values**2 / (len(X) - 1), axes * signs[:, None]


def rotation(size, seed=0):
    return np.linalg.qr(np.random.default_rng(seed).standard_normal((size, size)))[0]


def mixed(n_rows, spreads, seed=0):
    """Rows with the given spreads along random orthogonal directions."""
    return (
        np.random.default_rng(seed + 1).standard_normal((n_rows, len(spreads)))
        * spreads
        @ rotation(len(spreads))
    )


def decaying(n_rows, width, seed=0):
    return mixed(n_rows, np.arange(1, width + 1) ** -0.7, seed)


def chunks(X, size):
    return (X[start : start + size] for start in range(0, X.shape[0], size))


def peak_bytes(call):
    """Return the most that a call allocates, once its kernels are compiled."""
    call()
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run_python(code, cwd=None, **variables):
    result = subprocess.run(
        [sys.executable, "-c", code],
        cwd=cwd,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()

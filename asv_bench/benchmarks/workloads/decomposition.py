"""PCA and its relatives, on data in memory."""

from functools import partial
from importlib import import_module

import numpy as np

from .base import Workload

FLOATS = ("float32", "float64")
OURS = "fastfeat"
PEERS = {"scikit-learn": "sklearn.decomposition", "sklearnex": "sklearnex.decomposition"}


def correlated(n_rows, width, dtype):
    """Rows mixed from up to 100 factors whose variances fall as 1/i, with noise and a mean of 1."""
    random = np.random.default_rng(0)
    rank = min(width, 100)
    mixing = (
        np.linalg.qr(random.standard_normal((width, rank)))[0].T / np.sqrt(np.arange(1, rank + 1))[:, None]
    )
    X = np.empty((n_rows, width), dtype)
    for rows in np.array_split(X, max(1, X.size >> 20)):  # in pieces, to keep the peak memory near X's own
        factors = random.standard_normal((len(rows), rank), np.float32) @ mixing.astype(dtype)
        rows[:] = factors + 0.1 * random.random(rows.shape, np.float32) + 1
    return X


def noise(n_rows, width, dtype):
    """A flat spectrum, the hardest case for an iterative solver."""
    return np.random.default_rng(0).standard_normal((n_rows, width), dtype)


def pixels(n_rows, side):
    from skimage.data import camera

    windows = np.lib.stride_tricks.sliding_window_view(camera(), (side, side))
    corners = np.random.default_rng(0).integers(0, len(windows), (2, n_rows))
    return windows[tuple(corners)].reshape(n_rows, -1)


def digits(dtype):
    from sklearn.datasets import load_digits

    return load_digits().data.astype(dtype)


def sparse_counts(n_rows, width, per_row):
    from scipy.sparse import csr_array

    random = np.random.default_rng(0)
    columns = (width * random.random(n_rows * per_row) ** 3).astype(np.int32)
    rows = np.repeat(np.arange(n_rows, dtype=np.int32), per_row)
    return csr_array((np.ones(len(rows)), (rows, columns)), (n_rows, width))


def frame(library, n_rows, width):
    return import_module(library).DataFrame(
        {f"x{i}": c for i, c in enumerate(correlated(n_rows, width, "d").T)}
    )


def variance_error(X):
    """Score a model by its worst variance, against float64, as a share of the largest."""
    centred = np.array(X, np.float64)
    centred -= centred.mean(axis=0)
    products = centred.T @ centred if X.shape[0] >= X.shape[1] else centred @ centred.T
    exact = np.linalg.eigvalsh(products)[::-1] / (len(X) - 1)
    return lambda model: np.abs(model.explained_variance_ - exact[: model.n_components_]).max() / exact[0]


def fit(module, k, X):
    estimator = import_module(module).PCA
    return lambda: estimator(k).fit(X)


def transform(module, k, X):
    return partial(import_module(module).PCA(k).fit(X).transform, X)


def partial_fit(module, k, X, block_rows=10_000):
    estimator = import_module(module).IncrementalPCA

    def call():
        model = estimator(k)
        for start in range(0, len(X), block_rows):
            model.partial_fit(X[start : start + block_rows])
        return model if model.components_.size else None  # reading them forces a lazy solve

    return call


def workload(job, label, data, target=None, k=10, peers=PEERS, error=variance_error):
    return Workload(
        "PCA",
        f"{job.__name__}, {label}, k={k}",
        data,
        partial(job, OURS, k),
        {name: partial(job, module, k) for name, module in peers.items()},
        target,
        None if job is transform else error,
    )


def shaped(job, n_rows, width, target=None, k=10, make=correlated, note="", **options):
    return [
        workload(
            job,
            f"{n_rows:,} x {width:,} {dtype}{note}",
            partial(make, n_rows, width, dtype),
            target,
            k,
            **options,
        )
        for dtype in FLOATS
    ]


WORKLOADS = [
    *shaped(fit, 2_000_000, 16, 4),
    *shaped(fit, 1_500_000, 21, 4),
    *shaped(fit, 1_000_000, 100, 2),
    *shaped(fit, 700_000, 131, 2),
    *shaped(fit, 100_000, 784, 1.15),
    *shaped(fit, 60_000, 1_000, 1.15),
    workload(fit, "100,000 x 784 uint8 pixels", partial(pixels, 100_000, 28), 2),
    *shaped(fit, 2_000, 10_000, 2, k=20),
    *shaped(fit, 1_500, 13_000, 2, k=20),
    *shaped(fit, 2_000, 10_000, 2, k=20, make=noise, note=" noise"),
    *[workload(fit, f"1,797 x 64 {dtype} digits", partial(digits, dtype), 1.5) for dtype in FLOATS],
    workload(fit, "1,797 x 64 float64 digits", partial(digits, "float64"), k=None),
    workload(fit, "200,000 x 300 float32", partial(correlated, 200_000, 300, "float32"), k=0.99),
    *[
        workload(fit, f"500,000 x 50 {name}", partial(frame, name, 500_000, 50))
        for name in ("pandas", "polars")
    ],
    workload(fit, "100,000 x 20,000 sparse", partial(sparse_counts, 100_000, 20_000, 30), error=None),
    *shaped(partial_fit, 200_000, 100, 20, peers={"scikit-learn": "sklearn.decomposition"}),
    *shaped(
        partial_fit,
        200_000,
        100,
        2,
        note=" (Intel)",
        peers={"sklearnex.preview": "sklearnex.preview.decomposition"},
    ),
    *shaped(transform, 2_000_000, 16, 2),
    *shaped(transform, 1_000_000, 100, 2),
    *shaped(transform, 300_000, 57, 2, k=20),
    *shaped(transform, 100_000, 784, k=100),
    *[workload(transform, f"1,797 x 64 {dtype} digits", partial(digits, dtype), 2) for dtype in FLOATS],
    *[
        workload(transform, f"500,000 x 50 {name}", partial(frame, name, 500_000, 50), 2)
        for name in ("pandas", "polars")
    ],
]

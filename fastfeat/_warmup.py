"""Compiling ahead of the first real call."""

import numpy as np

from fastfeat.decomposition import PCA
from fastfeat.linalg import top_eigenpairs


def warmup() -> None:
    """Compile the kernels now, or load them from the disk cache, so that no later call waits for that.

    Call it while building an image or starting a server.
    """
    rows = np.random.default_rng(0).integers(0, 255, (32, 4))
    for dtype in (np.float32, np.float64, np.uint8):
        X = rows.astype(dtype)
        PCA(2).fit(X)
        PCA(2).fit(X, sample_weight=np.ones(len(X)))._block_transform().apply(X)
        PCA(2).fit(X).transform(X)
    for method in ("power", "krylov"):
        top_eigenpairs(np.eye(2), 1, method)

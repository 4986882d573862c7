"""Compiling ahead of the first real call."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat import image
from fastfeat.decomposition import PCA
from fastfeat.linalg import top_eigenpairs


def warmup() -> None:
    """Compile the kernels now, or load them from the disk cache, so that later calls do not wait.

    It covers every table, and pictures of uint8, float32 and float64 with their default results or uint8 to
    uint8. Call it while building a container or starting a server.
    """
    rows = np.random.default_rng(0).integers(0, 255, (32, 4))
    for dtype in (np.float32, np.float64, np.uint8):
        X = rows.astype(dtype)
        PCA(2).fit(X)
        PCA(2).fit(X, sample_weight=np.ones(len(X)))._block_transform().apply(X)
        PCA(2).fit(X).transform(X)
        _warm_images(np.tile(X, (4, 32)))
    for method in ("power", "krylov"):
        top_eigenpairs(np.eye(2), 1, method)


def _warm_images(picture: NDArray[Any]) -> None:
    for dtype in (None, picture.dtype):
        for size, stride in [(3, 1), (3, 2), (31, 1)]:
            image.correlate2d(picture, np.eye(size), stride=stride, dtype=dtype)
        for size in (3, 31):
            image.box_blur(picture, size, dtype=dtype)
    image.max_pool2d(picture, 2, return_indices=True)
    image.min_pool2d(picture, 2)

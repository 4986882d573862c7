"""Scratch arrays for kernels."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat_kernels.target import LINE_BYTES


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def aligned(shape: tuple[int, ...], dtype: np.dtype[Any], zeroed: bool = True) -> NDArray[Any]:
    """Return an array that starts on a cache line: a vector that straddles two costs two loads."""
    raw = (np.zeros if zeroed else np.empty)(math.prod(shape) * dtype.itemsize + LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % LINE_BYTES)

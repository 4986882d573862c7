"""Memory for kernels: scratch arrays, and results."""

import contextlib
import math
import mmap
import weakref
from collections import deque
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fastfeat_kernels.target import LINE_BYTES

# malloc reuses smaller blocks by itself, and larger ones are too much to hold on to.
_RECYCLED_BYTES = range(16 << 20, 256 << 20) if hasattr(mmap, "MADV_HUGEPAGE") else range(0)
_CACHED_BYTES = 16 << 20
_HUGE_PAGE = 2 << 20
_spare: deque[mmap.mmap] = deque(maxlen=1)


def round_up(count: int, step: int) -> int:
    return -(-count // step) * step


def aligned(shape: tuple[int, ...], dtype: np.dtype[Any], zeroed: bool = True) -> NDArray[Any]:
    """Return an array that starts on a cache line: a vector that straddles two costs two loads."""
    raw = (np.zeros if zeroed else np.empty)(math.prod(shape) * dtype.itemsize + LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, raw, -raw.ctypes.data % LINE_BYTES)


def new_result(shape: tuple[int, ...], dtype: np.dtype[Any], by_column: bool = False) -> NDArray[Any]:
    """Return an empty array, in the pages of the last large one that was let go if they fit.

    The system zeroes each new page on first touch, which takes longer than most transforms do.
    """
    n_bytes = math.prod(shape) * dtype.itemsize
    order: Literal["C", "F"] = "F" if by_column else "C"
    if n_bytes not in _RECYCLED_BYTES:
        return np.empty(shape, dtype, order)
    return np.ndarray(shape, dtype, np.asarray(_Pages(round_up(n_bytes, _HUGE_PAGE))), order=order)


def outlasts_cache(part: NDArray[Any]) -> bool:
    """Return whether `part` belongs to a result whose start has left the cache by the time its end is written."""
    whole = part.base if isinstance(part.base, np.ndarray) else part
    return whole.nbytes >= _CACHED_BYTES and part.flags.aligned


class _Pages:
    """Lives for as long as any view of them does."""

    def __init__(self, n_bytes: int) -> None:
        pages = None
        with contextlib.suppress(IndexError):
            pages = _spare.pop()
        if pages is None or not n_bytes <= len(pages) <= 2 * n_bytes:
            pages = mmap.mmap(-1, n_bytes, mmap.MAP_PRIVATE)
            with contextlib.suppress(OSError):  # a system without them
                pages.madvise(mmap.MADV_HUGEPAGE)
        self.__array_interface__ = np.frombuffer(pages, np.uint8).__array_interface__
        weakref.finalize(self, _keep, pages).atexit = False


def _keep(pages: mmap.mmap) -> None:
    with contextlib.suppress(AttributeError, OSError):
        pages.madvise(mmap.MADV_FREE)  # the system may take them back whenever it is short
        _spare.append(pages)

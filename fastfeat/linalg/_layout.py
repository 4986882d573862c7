"""Changing between row-major and column-major blocks, several times faster than NumPy does."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.io._source import is_by_row
from fastfeat_kernels.columns import copy_transposed


def copy_into(out: NDArray[Any], block: NDArray[Any]) -> None:
    """Copy between two blocks, each contiguous along one axis."""
    if is_by_row(block) == is_by_row(out) or out.dtype.kind != "f" or min(block.shape) < 8:
        out[:] = block
    elif is_by_row(block):
        copy_transposed(block, out.T)
    else:
        copy_transposed(block.T, out)


def by_row(block: NDArray[Any]) -> NDArray[Any]:
    """Return a block that is contiguous along its rows, copying only if this is not."""
    if is_by_row(block):
        return block
    copy_into(rows := np.empty(block.shape, block.dtype), block)
    return rows


def by_column(block: NDArray[Any]) -> NDArray[Any]:
    return by_row(block.T).T

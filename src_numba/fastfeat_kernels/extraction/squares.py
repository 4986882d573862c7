"""Reading a block of either layout, a square of registers at a time."""

from fastfeat_kernels.jit import Strided, subroutine
from fastfeat_kernels.vector import Vector, lanes, load, load_clipped, prefetch_like, transpose

_AHEAD = 8  # squares


@subroutine
def read_square(block: Strided, row: int, column: int, like: Vector) -> Vector:
    """Return a square of a block that is contiguous along either axis, with zeros beyond its ends."""
    if block.strides[1] != block.itemsize:
        prefetch_like(block.T, (column, row + lanes(like)), like)
        return transpose(load_clipped(block.T, (column, row), like))
    if row + lanes(like) > block.shape[0] or column + lanes(like) > block.shape[1]:
        return load_clipped(block, (row, column), like)
    prefetch_like(block, (row, column + _AHEAD * lanes(like)), like)
    return load(block, (row, column), like)

"""Moments of each class."""

from fastfeat_kernels.jit import Array, Strided, kernel
from fastfeat_kernels.vector import add_to, lanes, load, load_clipped, prefetch, store, zeros


@kernel
def add_class_moments(block: Strided, codes: Array, shifts: Array, sums: Array, shifted: Array) -> None:
    """Add each row, minus its class's shift, into `sums`, which is (classes, 2, columns) with the squares second.

    `block` is contiguous along its rows; the other columns are padded with zeros to a whole number of
    vectors. `shifted` receives the shifted rows, unless it is empty.
    """
    like = zeros(shifts, 1, 1)
    whole, ahead = block.shape[1] // lanes(like) * lanes(like), 1 + 4096 // (block.shape[1] * block.itemsize)
    for row in range(len(block)):
        code = codes[row]
        for column in range(0, block.shape[1], lanes(like)):
            prefetch(block, (row + ahead, column))
            values = (
                load(block, (row, column), like)
                if column < whole
                else load_clipped(block, (row, column), like)
            )
            values = values - load(shifts, (code, column), like)
            add_to(sums, (code, 0, column), values)
            add_to(sums, (code, 1, column), values * values)
            if shifted.size:
                store(shifted, (row, column), values)

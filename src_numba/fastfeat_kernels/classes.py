"""Moments of each class."""

from fastfeat_kernels.jit import Array, Strided, kernel
from fastfeat_kernels.vector import add_to, fma, lanes, load, load_clipped, prefetch, splat, store, zeros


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


@kernel
def sum_by_members(columns: Strided, members: Array, shifts: Array, scratch: Array, sums: Array) -> None:
    """Write each class's shifted sums and squares, (2, classes, columns), of a transposed block.

    `members` has a row of zeros and ones for each class. `scratch` is two rows of four vectors.
    """
    like = zeros(sums, 1, 4)
    whole = columns.shape[1] // lanes(like) * lanes(like)
    for column in range(len(columns)):
        for code in range(len(members)):
            shift, total, squares = splat(shifts[code, column], like), like, like
            for row in range(0, whole, lanes(like)):
                values = (load(columns, (column, row), like) - shift) * load(members, (code, row), like)
                total, squares = total + values, fma(values, values, squares)
            store(scratch, (0, 0), total)
            store(scratch, (1, 0), squares)
            first = second = 0.0
            for lane in range(lanes(like)):
                first, second = first + scratch[0, lane], second + scratch[1, lane]
            for row in range(whole, columns.shape[1]):
                value = (columns[column, row] - shifts[code, column]) * members[code, row]
                first, second = first + value, second + value * value
            sums[0, code, column], sums[1, code, column] = first, second

"""Centre rows and multiply them by a matrix, in one read."""

from numba import uint64

from fastfeat_kernels.jit import Array, Strided, kernel, subroutine
from fastfeat_kernels.microkernel import CHAIN, ROWS, WIDTH, multiply, prefetch_share
from fastfeat_kernels.vector import (
    Vector,
    is_finite,
    lanes,
    load,
    load_clipped,
    one_row,
    prefetch_like,
    splat,
    square,
    store,
    store_clipped,
    transpose,
    zeros,
)

SLIM_AXES, SLIM_WIDTH = 2, 4  # outputs, and vectors of rows, that `project_slim` sums at a time


@subroutine
def _centre(lines: Strided, shift: Array, by_line: bool, tile: Strided) -> None:
    like = zeros(tile, 1, 1)
    whole = lines.shape[1] // lanes(like) * lanes(like)
    for line in range(lines.shape[0]):
        if by_line:
            for start in range(0, whole, lanes(like)):
                store(tile, (line, start), load(lines, (line, start), like) - splat(shift[line], like))
        else:
            for start in range(0, whole, lanes(like)):
                store(tile, (line, start), load(lines, (line, start), like) - load(shift, (start,), like))
        if whole < lines.shape[1]:
            centre = splat(shift[line], like) if by_line else load(shift, (whole,), like)
            store(tile, (line, whole), load_clipped(lines, (line, whole), like) - centre)


@subroutine
def _write(
    rows: Strided, row: int, weights: Array, bias: Array, column: int, out: Strided, zero: Vector
) -> bool:
    values = multiply(rows, row, weights, 0, zero) + load(bias, (column,), one_row(zero))
    store_clipped(out, (row, column), values)
    return is_finite(values)


@kernel
def pack_affine(
    axes: Strided, coarse: Array, fine: Array, offset: Array, shift: Array, weights: Array, bias: Array
) -> None:
    """Lay out `(x - coarse - fine) @ axes.T + offset` for `project`, in zeroed buffers."""
    for j in range(coarse.size):
        shift[j] = coarse[j]
    for first in range(0, axes.shape[1], CHAIN):  # a strip of `weights` stays in cache until it is full
        for i in range(axes.shape[0]):
            group, lane = divmod(i, weights.shape[2])
            for j in range(first, min(first + CHAIN, axes.shape[1])):
                weights[group, uint64(j), lane] = axes[i, uint64(j)]
    for i in range(axes.shape[0]):
        rest = 0.0
        for j in range(axes.shape[1]):
            rest += fine[j] * axes[i, j]
        bias[i] = offset[i] - rest


@kernel
def project(block: Strided, shift: Array, weights: Array, bias: Array, tile: Array, out: Strided) -> bool:
    """Write `(block - shift) @ weights + bias` to `out`, and return whether all of it is finite.

    `block` is contiguous along one axis and `out` along its rows. `weights` is cut into groups of WIDTH
    vectors, (groups, n_features, WIDTH vectors); it, `shift` and `bias` are padded with zeros. `tile` is
    zeroed scratch that lies like `block`: (rows, padded features), or (features, rows) if column-major.
    """
    by_column = block.strides[1] != block.itemsize
    rows = (tile.T if by_column else tile[:, :])[:, : block.shape[1]]
    step, finite = lanes(zeros(tile, 1, 1)), True
    for start in range(0, block.shape[0], rows.shape[0]):
        stop = start + rows.shape[0]
        current, ahead, result = block[start:stop], block[stop : stop + rows.shape[0]], out[start:stop]
        _centre(current.T if by_column else current, shift, by_column, tile)
        n_shares = (result.shape[0] + ROWS - 1) // ROWS
        for group in range(weights.shape[0]):
            column, right = group * weights.shape[2], weights[group]
            for row in range(0, result.shape[0], ROWS):
                if group == 0:
                    prefetch_share(ahead.T if by_column else ahead, row // ROWS, n_shares)
                if out.shape[1] - column > 2 * step:
                    finite &= _write(rows, row, right, bias, column, result, zeros(tile, ROWS, WIDTH))
                elif out.shape[1] - column > step:
                    finite &= _write(rows, row, right, bias, column, result, zeros(tile, ROWS, 2))
                else:
                    finite &= _write(rows, row, right, bias, column, result, zeros(tile, ROWS, 1))
    return finite


@subroutine
def _centre_transposed(block: Strided, start: int, first: int, shift: Array, tile: Array) -> None:
    """Fill `tile`, which has a line for each column, from row `start` and column `first` on."""
    like, line = square(zeros(tile, 1, 1)), zeros(tile, 1, SLIM_WIDTH)
    n_rows, n_columns = min(tile.shape[1], len(block) - start), min(len(tile), block.shape[1] - first)
    # Near the end, fetch nothing new: an address in an unmapped page is slow to fail.
    ahead = lanes(line) if start + 2 * lanes(line) <= len(block) else 0
    if block.strides[1] != block.itemsize:
        for i in range(n_columns):
            prefetch_like(block.T, (first + i, start + 2 * ahead), line)
            if n_rows == lanes(line):
                values = load(block.T, (first + i, start), line)
            else:
                values = load_clipped(block.T, (first + i, start), line)
            store(tile, (i, 0), values - splat(shift[first + i], line))
        return
    for row in range(0, n_rows, lanes(like)):
        for column in range(0, n_columns, lanes(like)):
            place = start + row, first + column
            prefetch_like(block, (place[0] + ahead, place[1]), like)
            if row + lanes(like) <= n_rows and column + lanes(like) <= n_columns:
                patch = load(block, place, like)
            else:
                patch = load_clipped(block, place, like)
            store(tile, (column, row), transpose(patch - load(shift, (place[1],), one_row(like))))


@kernel
def project_slim(
    block: Strided, shift: Array, axes: Array, bias: Array, tile: Array, sums: Array, out: Strided
) -> bool:
    """`project` for too few outputs to fill its vectors. Here each row of the data takes a lane.

    `axes` is (outputs padded to SLIM_AXES, n_features). `tile` and `sums` are zeroed scratch, SLIM_WIDTH vectors
    wide, of CHAIN lines and of one for each entry of `bias`.
    """
    like, zero, finite = square(zeros(tile, 1, 1)), zeros(tile, SLIM_AXES, SLIM_WIDTH), True
    for due in range(0, len(block), tile.shape[1]):
        start = max(min(due, len(block) - tile.shape[1]), 0)  # the last tile overlaps, which spares it masks
        for first in range(0, block.shape[1], CHAIN):
            _centre_transposed(block, start, first, shift, tile)
            for axis in range(0, len(axes), SLIM_AXES):
                chain = multiply(axes[:, first : first + CHAIN], axis, tile, 0, zero)
                store(sums, (axis, 0), chain + load(sums, (axis, 0), zero) if first else chain)
        for row in range(0, min(tile.shape[1], len(block) - start), lanes(like)):
            for column in range(0, out.shape[1], lanes(like)):
                values = transpose(load(sums, (column, row), like)) + load(bias, (column,), one_row(like))
                store_clipped(out, (start + row, column), values)
                if not is_finite(values):  # perhaps only in lanes past the last row
                    finite &= is_finite(load_clipped(out, (start + row, column), like))
    return finite

"""Centre rows and multiply them by a matrix, in one read."""

from fastfeat_kernels.jit import Array, Strided, kernel, subroutine
from fastfeat_kernels.microkernel import ROWS, WIDTH, multiply, prefetch_share
from fastfeat_kernels.vector import (
    Vector,
    is_finite,
    lanes,
    load,
    load_clipped,
    one_row,
    splat,
    store,
    store_clipped,
    zeros,
)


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
    for i in range(axes.shape[0]):
        group, lane = divmod(i, weights.shape[2])
        rest = 0.0
        for j in range(axes.shape[1]):
            weights[group, j, lane] = axes[i, j]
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

"""Sums and cross-products of shifted rows.

Rows are shifted into a tile of shape (groups, rows, WIDTH vectors), whose dtype is the precision of the
products; each tile is then added into float64. `shift`, `sums` and `upper` are padded with zeros to a whole
number of vectors.
"""

from fastfeat_kernels.jit import Array, Strided, kernel, subroutine
from fastfeat_kernels.microkernel import CHAIN, ROWS, WIDTH, multiply, prefetch_share
from fastfeat_kernels.vector import (
    add_to,
    fma,
    lanes,
    load,
    load_clipped,
    splat,
    square,
    store,
    transpose,
    zeros,
)

# 256 products of 8-bit differences sum exactly in float32.
TILE_ROWS = 256

Share = tuple[int, int]  # the first strip of columns, and the step to the next


@subroutine
def _pack_rows(block: Strided, start: int, n_rows: int, shift: Array, tile: Array) -> None:
    like = zeros(tile, 1, 1)
    whole = block.shape[1] // lanes(like)
    for row in range(n_rows):
        group = lane = 0
        for vector in range(whole):
            column = vector * lanes(like)
            values = load(block, (start + row, column), like)
            store(tile, (group, row, lane), values - load(shift, (column,), like))
            lane += lanes(like)
            if lane == tile.shape[2]:
                group, lane = group + 1, 0
        column = whole * lanes(like)
        if column < block.shape[1]:
            values = load_clipped(block, (start + row, column), like)
            store(tile, (group, row, lane), values - load(shift, (column,), like))


@subroutine
def _pack_columns(columns: Strided, start: int, n_rows: int, shift: Array, tile: Array, patch: Array) -> None:
    like = zeros(tile, 1, 1)
    for column in range(0, columns.shape[0], lanes(like)):
        group, lane = divmod(column, tile.shape[2])
        for row in range(0, n_rows, lanes(like)):
            if column + lanes(like) <= columns.shape[0] and row + lanes(like) <= n_rows:
                values = load(columns, (column, start + row), square(like))
            else:
                store(patch, (0, 0), square(like))
                # Not one clipped load: a masked access to an unmapped page costs 100 ns.
                for i in range(min(lanes(like), columns.shape[0] - column)):
                    store(patch, (i, 0), load_clipped(columns, (column + i, start + row), like))
                values = load(patch, (0, 0), square(like))
            store(tile, (group, row, lane), transpose(values) - load(shift, (column,), like))


@subroutine
def _weigh_and_sum(tile: Array, n_rows: int, root_weights: Array, sums: Array) -> None:
    like = zeros(tile, 1, 1)
    for column in range(0, sums.shape[1], lanes(like)):
        group, lane = divmod(column, tile.shape[2])
        for start in range(0, n_rows, CHAIN):
            total = squares = like
            for row in range(start, min(start + CHAIN, n_rows)):
                values = load(tile, (group, row, lane), like)
                if root_weights.size:
                    root = splat(root_weights[row], like)
                    values = values * root
                    store(tile, (group, row, lane), values)
                    total = fma(values, root, total)
                else:
                    total = total + values
                squares = fma(values, values, squares)
            add_to(sums, (0, column), total)
            add_to(sums, (1, column), squares)


@subroutine
def _add_products(
    tile: Array, n_rows: int, n_columns: int, share: Share, upper: Array, ahead: Strided
) -> None:
    step, span = lanes(zeros(tile, 1, 1)), tile.shape[2]
    groups = range(share[0], (n_columns + span - 1) // span, share[1])
    n_products = done = 0
    for group in groups:
        n_products += (min((group + 1) * span, n_columns) + ROWS - 1) // ROWS
    for group in groups:
        right = tile[group]
        stop = min((group + 1) * span, n_columns)
        for row in range(0, stop, ROWS):
            prefetch_share(ahead, done, n_products)
            done += 1
            left, top = tile[row // span, :n_rows].T, row % span
            column = max(group * span, row // step * step)  # skip the vectors below the diagonal
            lane = column - group * span
            if stop - column > 2 * step:
                add_to(upper, (row, column), multiply(left, top, right, lane, zeros(tile, ROWS, WIDTH)))
            elif stop - column > step:
                add_to(upper, (row, column), multiply(left, top, right, lane, zeros(tile, ROWS, 2)))
            else:
                add_to(upper, (row, column), multiply(left, top, right, lane, zeros(tile, ROWS, 1)))


@kernel
def add_shifted_moments(
    block: Strided, shift: Array, root_weights: Array, share: Share, tile: Array, sums: Array, upper: Array
) -> None:
    """Add the weighted moments of `block - shift` into `sums` and `upper`, reading `block` once.

    `block` is contiguous along one axis. `sums` receives the sums and the sums of squares. `upper` receives
    the upper triangle of the cross-products in the strips, each as wide as the tile, that are its `share`.
    An empty `root_weights` or `upper` is skipped. `tile` is overwritten; its last group is scratch.
    """
    for start in range(0, block.shape[0], tile.shape[1]):
        n_rows = min(tile.shape[1], block.shape[0] - start)
        ahead = block[start + n_rows : start + 2 * n_rows]
        if block.strides[1] == block.itemsize:
            _pack_rows(block, start, n_rows, shift, tile)
        else:
            _pack_columns(block.T, start, n_rows, shift, tile, tile[-1])
            ahead = ahead.T
        _weigh_and_sum(tile, n_rows, root_weights[start:], sums)
        if upper.size:
            _add_products(tile, n_rows, block.shape[1], share, upper, ahead)


@kernel
def add_outer_product(upper: Array, vector: Array, factor: float) -> None:
    """Add `factor` times the outer product of `vector` with itself to an upper triangle."""
    for i in range(vector.size):
        scaled, row, rest = factor * vector[i], upper[i, i:], vector[i:]
        for j in range(rest.size):
            row[j] += scaled * rest[j]


@kernel
def mirror(
    upper: Array, kept: Array, scale: Array, divisor: float, first: int, step: int, out: Array
) -> None:
    """Write the `kept` rows and columns, ascending, each times its `scale`, over `divisor`, as a full symmetric matrix.

    It does one strip of rows in every `step`, so that threads can share the work.
    """
    like, size = square(zeros(out, 1, 1)), kept.size
    for start in range(32 * first, size, 32 * step):
        stop = min(start + 32, size)
        for i in range(start, stop):
            source, target, own = upper[kept[i]], out[i, i:], scale[i]
            columns, scales = kept[i:], scale[i:]
            if columns[-1] - columns[0] == len(columns) - 1:  # side by side, so nothing needs gathering
                source = source[columns[0] :]
                for j in range(target.size):
                    target[j] = source[j] * own * scales[j] / divisor
            else:
                for j in range(target.size):
                    target[j] = source[columns[j]] * own * scales[j] / divisor
        whole = stop + (size - stop) // lanes(like) * lanes(like)
        for j in range(stop, whole, lanes(like)):  # from cache, and the transposed writes fill whole lines
            for i in range(start, stop, lanes(like)):
                store(out, (j, i), transpose(load(out, (i, j), like)))
        for ends in ((start, stop), (whole, size)):
            for j in range(ends[0], ends[1]):
                for i in range(start, min(stop, j)):
                    out[j, i] = out[i, j]

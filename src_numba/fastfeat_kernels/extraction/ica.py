"""The sums behind one step of ICA, in one read: centre, project, apply the nonlinearity g, and multiply."""

from fastfeat_kernels.extraction.squares import read_square
from fastfeat_kernels.jit import Array, Strided, kernel, subroutine
from fastfeat_kernels.microkernel import ROWS, multiply, prefetch_share
from fastfeat_kernels.vector import (
    Vector,
    add_to,
    exp,
    lanes,
    load,
    one_row,
    splat,
    square,
    store,
    sum_rows,
    transpose,
    zeros,
)

LOGCOSH, EXP, CUBE = range(3)
GROUP = 2  # vectors in a row of a product
DEPTH = 4  # rows whose exponentials are interleaved, since each is one long chain


@subroutine
def _nonlinearity(y: Vector, kind: int, alpha: float) -> tuple[Vector, Vector]:
    """Return g(y) and g'(y)."""
    one = splat(1, y)
    if kind == CUBE:
        return y * y * y, splat(3, y) * y * y
    e = exp(y * (splat(-2 * alpha, y) if kind == LOGCOSH else splat(-0.5, y) * y))
    if kind == EXP:
        return y * e, (one - y * y) * e
    tanh = (one - e) / (one + e)
    return tanh, splat(alpha, y) * (one - tanh * tanh)


@subroutine
def _fill(
    rows: Array,
    start: int,
    stop: int,
    step: int,
    column: int,
    kind: int,
    alpha: float,
    tile: Array,
    slopes: Array,
    zero: Vector,
) -> None:
    total = zero
    for row in range(start, stop, step):
        value, slope = _nonlinearity(load(rows, (row, column), zero), kind, alpha)
        store(tile, (row, column), value)
        total = total + slope
    add_to(slopes, (0, column), total)


@subroutine
def _centre(rows: Strided, shift: Array, tile: Array) -> None:
    zero = square(zeros(tile, 1, 1))
    for row in range(0, len(rows), lanes(zero)):
        for column in range(0, rows.shape[1], lanes(zero)):
            store(
                tile,
                (row, column),
                read_square(rows, row, column, zero) - load(shift, (column,), one_row(zero)),
            )


@kernel
def add_all_axes(
    block: Strided,
    shift: Array,
    weights: Array,
    bias: Array,
    kind: int,
    alpha: float,
    tile: Array,
    scratch: Array,
    products: Array,
    slopes: Array,
) -> None:
    """For y = (block - shift) @ weights + bias, add g(y)' y to `products`, and g'(y) to the rows of `slopes`.

    `weights` is (features, axes), and `slopes` has DEPTH rows. `tile` (rows, features) and `scratch`
    (2, rows, axes) are zeroed. Features and axes are padded to a multiple of GROUP vectors, except in `block`.
    """
    like, zero, scores, values = zeros(tile, 1, 1), zeros(tile, ROWS, GROUP), scratch[0], scratch[1]
    for start in range(0, len(block), len(tile)):
        rows, ahead = block[start : start + len(tile)], block[start + len(tile) : start + 2 * len(tile)]
        n_rows, whole = len(rows), len(rows) // DEPTH * DEPTH
        _centre(rows, shift, tile)
        centred, left = tile[:, : block.shape[1]], values[:n_rows].T
        for column in range(0, len(bias), lanes(zero)):
            for row in range(0, n_rows, ROWS):
                if column == 0 and block.strides[1] == block.itemsize:
                    prefetch_share(ahead, row // ROWS, len(tile) // ROWS)
                store(
                    scores,
                    (row, column),
                    multiply(centred, row, weights, column, zero) + load(bias, (column,), one_row(zero)),
                )
        for column in range(0, len(products), lanes(like)):
            _fill(scores, 0, whole, DEPTH, column, kind, alpha, values, slopes, zeros(tile, DEPTH, 1))
            _fill(scores, whole, n_rows, 1, column, kind, alpha, values, slopes, like)
        for row in range(0, len(products), ROWS):
            for column in range(0, len(bias), lanes(zero)):
                add_to(products, (row, column), multiply(left, row, scores, column, zero))


@kernel
def add_one_axis(
    block: Strided,
    shift: Array,
    axis: Array,
    bias: float,
    kind: int,
    alpha: float,
    tile: Array,
    scratch: Array,
    products: Array,
) -> tuple[float, float]:
    """For y = (block - shift) @ axis + bias, add g(y)' (block - shift) to `products`; return the sums of g and g'.

    `tile` (rows, features) and `scratch` (2, rows) are zeroed. Padding is as in `add_all_axes`.
    """
    zero, strip, wide = square(zeros(tile, 1, 1)), zeros(tile, 1, GROUP), zeros(tile, 1, DEPTH)
    total, slopes = 0.0, 0.0
    for start in range(0, len(block), len(tile)):
        rows = block[start : start + len(tile)]
        _centre(rows, shift, tile)
        for row in range(0, len(rows), lanes(zero)):
            partial = zero
            for column in range(0, block.shape[1], lanes(zero)):
                partial = partial + load(tile, (row, column), zero) * load(axis, (column,), one_row(zero))
            store(scratch, (0, row), sum_rows(transpose(partial)))
        for row in range(0, len(rows), lanes(wide)):
            value, slope = _nonlinearity(load(scratch, (0, row), wide) + splat(bias, wide), kind, alpha)
            store(scratch, (0, row), value)
            store(scratch, (1, row), slope)
        for row in range(len(rows)):
            total += scratch[0, row]
            slopes += scratch[1, row]
        for column in range(0, block.shape[1], lanes(strip)):
            add_to(products, (column,), multiply(scratch[:, : len(rows)], 0, tile, column, strip))
    return total, slopes

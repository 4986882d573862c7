"""The sums behind one step of ICA."""

from fastfeat_kernels.jit import Array, kernel, subroutine
from fastfeat_kernels.microkernel import ROWS, multiply
from fastfeat_kernels.vector import Vector, add_to, exp, lanes, load, splat, store, zeros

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


@kernel
def add_scores(
    scores: Array, n_moving: int, kind: int, alpha: float, tile: Array, products: Array, slopes: Array
) -> None:
    """Add g(y)' y to `products` and g'(y) to the DEPTH rows of `slopes`, for the first `n_moving` columns.

    Every array is padded to the same multiple of GROUP vectors. `tile` is scratch of a few rows.
    """
    like, zero = zeros(tile, 1, 1), zeros(tile, ROWS, GROUP)
    for start in range(0, len(scores), len(tile)):
        rows = scores[start : start + len(tile)]
        whole = len(rows) // DEPTH * DEPTH
        for column in range(0, n_moving, lanes(like)):
            _fill(rows, 0, whole, DEPTH, column, kind, alpha, tile, slopes, zeros(tile, DEPTH, 1))
            _fill(rows, whole, len(rows), 1, column, kind, alpha, tile, slopes, like)
        left = tile[: len(rows)].T
        for row in range(0, n_moving, ROWS):
            for column in range(0, scores.shape[1], lanes(zero)):
                add_to(products, (row, column), multiply(left, row, rows, column, zero))

"""The products that iterative eigen solvers repeat."""

import math

from fastfeat_kernels.jit import Array, kernel, subroutine
from fastfeat_kernels.microkernel import ROWS, multiply
from fastfeat_kernels.vector import (
    add_to,
    is_finite,
    lanes,
    largest,
    load,
    load_clipped,
    magnitude,
    prefetch,
    square,
    store_clipped,
    sum_rows,
    transpose,
    where_less,
    zeros,
)

_STRIP_ROWS = 2 * ROWS

Limits = tuple[float, float]  # of a residual norm that is small enough: a share of the quotient, and a floor


@kernel
def add_symmetric_product(matrix: Array, columns: Array, part: int, n_parts: int, out: Array) -> None:
    """Add one of `n_parts` terms of `matrix @ columns` to `out`, from the symmetric matrix's upper half.

    Its order is a multiple of ROWS, and `columns` is a whole number of vectors wide.
    """
    zero = zeros(out, ROWS, 1)
    for start in range(part * _STRIP_ROWS, len(matrix), n_parts * _STRIP_ROWS):
        stop = min(start + _STRIP_ROWS, len(matrix))
        following = start + n_parts * _STRIP_ROWS
        strip, ahead = matrix[start:stop], matrix[following : following + _STRIP_ROWS, stop:]
        for lane in range(0, out.shape[1], lanes(zero)):
            for row in range(start, stop, ROWS):
                add_to(out, (row, lane), multiply(matrix[:, start:], row, columns[start:], lane, zero))
            for row in range(stop, len(matrix), ROWS):  # the strip again, from cache, as its mirror image
                for line in range(len(ahead)):
                    prefetch(ahead, (line, row - stop))
                add_to(out, (row, lane), multiply(strip.T, row, columns[start:], lane, zero))


@kernel
def measure_symmetry(matrix: Array, part: int, n_parts: int) -> tuple[float, float]:
    """Return the largest magnitude, or NaN unless all are finite, and the most that the transpose differs by.

    It looks at one of `n_parts` shares of the entries.
    """
    like = square(zeros(matrix, 1, 1))
    size, skew, finite = like, like, True
    for row in range(part * lanes(like), len(matrix), n_parts * lanes(like)):
        for column in range(row, len(matrix), lanes(like)):
            own = load_clipped(matrix, (row, column), like)
            difference = magnitude(own - transpose(load_clipped(matrix, (column, row), like)))
            finite &= is_finite(difference)
            size = where_less(size, magnitude(own), magnitude(own), size)
            skew = where_less(skew, difference, difference, skew)
    return largest(size) if finite else math.nan, largest(skew)


@subroutine
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@subroutine
def _add_image(matrix: Array, vector: Array, image: Array) -> None:
    """Add `matrix @ vector`. Each square above the diagonal also serves as its mirror image."""
    one = zeros(matrix, 1, 1)
    like, step = square(one), lanes(one)
    for row in range(0, len(matrix), step):
        own = load_clipped(vector, (row,), one)
        dots, down = load_clipped(matrix, (row, row), like) * own, transpose(like + own)
        for column in range(row + step, len(matrix), step):
            whole = column + step <= len(matrix)
            patch = load(matrix, (row, column), like) if whole else load_clipped(matrix, (row, column), like)
            dots = dots + patch * load_clipped(vector, (column,), one)
            store_clipped(image, (column,), load_clipped(image, (column,), one) + sum_rows(patch * down))
        store_clipped(image, (row,), load_clipped(image, (row,), one) + sum_rows(transpose(dots)))


@subroutine
def _advance(
    found: Array, shift: float, limits: Limits, last: bool, vector: Array, image: Array
) -> tuple[float, float, bool]:
    for _twice in range(2):  # once leaves rounding errors that a tiny remainder would magnify
        for row in range(found.shape[0]):
            overlap = dot(found[row], image)
            for i in range(image.size):
                image[i] -= overlap * found[row, i]
    value, residual = dot(vector, image), 0.0
    for i in range(image.size):
        residual += (image[i] - value * vector[i]) ** 2
    done = last or math.sqrt(residual) <= max(limits[0] * abs(value - shift), limits[1])
    if not done:
        norm = math.sqrt(dot(image, image))
        for i in range(vector.size):
            vector[i] = image[i] / norm
    return value - shift, math.sqrt(residual), done


@kernel
def power_step(
    found: Array, shift: float, limits: Limits, last: bool, vector: Array, image: Array
) -> tuple[float, float, bool]:
    """Deflate by the rows of `found` the `image` of the unit `vector` under a matrix plus `shift`.

    Returns the Rayleigh quotient, the residual norm, and whether the step is the `last` or meets the `limits`.
    If not, `vector` moves on to the direction of `image`.
    """
    return _advance(found, shift, limits, last, vector, image)


@kernel
def power_sweeps(
    matrix: Array, found: Array, shift: float, n_sweeps: int, limits: Limits, vector: Array, image: Array
) -> tuple[float, float]:
    """Take up to `n_sweeps` of `power_step`. Only the upper half of `matrix` is read, and `image` is scratch."""
    value = residual = 0.0
    for sweep in range(n_sweeps):
        for i in range(vector.size):
            image[i] = shift * vector[i]
        _add_image(matrix, vector, image)
        value, residual, done = _advance(found, shift, limits, sweep == n_sweeps - 1, vector, image)
        if done:
            break
    return value, residual

"""The products that iterative eigen solvers repeat."""

import math

from fastfeat_kernels.jit import Array, kernel, subroutine
from fastfeat_kernels.microkernel import ROWS, multiply
from fastfeat_kernels.vector import add_to, lanes, prefetch, zeros

_STRIP_ROWS = 2 * ROWS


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


@subroutine
def dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@kernel
def power_sweeps(
    matrix: Array, found: Array, shift: float, n_sweeps: int, vector: Array, image: Array
) -> tuple[float, float]:
    """Multiply the unit `vector` repeatedly by `matrix + shift`, deflated by the rows of `found`.

    Returns the Rayleigh quotient and the residual norm of the final `vector`. `image` is overwritten.
    """
    value = residual = 0.0
    for sweep in range(n_sweeps):
        for i in range(vector.size):
            image[i] = dot(matrix[i], vector) + shift * vector[i]
        for _twice in range(2):  # once leaves rounding errors that a tiny remainder would magnify
            for row in range(found.shape[0]):
                overlap = dot(found[row], image)
                for i in range(image.size):
                    image[i] -= overlap * found[row, i]
        value, residual = dot(vector, image), 0.0
        for i in range(image.size):
            residual += (image[i] - value * vector[i]) ** 2
        norm = math.sqrt(dot(image, image))
        if sweep == n_sweeps - 1 or norm < 1e-15:  # the caller scales the largest entry to 1
            break
        for i in range(vector.size):
            vector[i] = image[i] / norm
    return value - shift, math.sqrt(residual)

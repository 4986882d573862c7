"""Sweeps of the power method."""

import math

from fastfeat_kernels.jit import Array, kernel, subroutine


@subroutine
def _dot(a: Array, b: Array) -> float:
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
            image[i] = _dot(matrix[i], vector) + shift * vector[i]
        for _twice in range(2):  # once leaves rounding errors that a tiny remainder would magnify
            for row in range(found.shape[0]):
                overlap = _dot(found[row], image)
                for i in range(image.size):
                    image[i] -= overlap * found[row, i]
        value, residual = _dot(vector, image), 0.0
        for i in range(image.size):
            residual += (image[i] - value * vector[i]) ** 2
        norm = math.sqrt(_dot(image, image))
        if sweep == n_sweeps - 1 or norm < 1e-15:  # the caller scales the largest entry to 1
            break
        for i in range(vector.size):
            vector[i] = image[i] / norm
    return value - shift, math.sqrt(residual)

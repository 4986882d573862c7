"""Coordinate descent on a Gram matrix."""

from fastfeat_kernels.jit import Array, kernel


@kernel
def descend(
    gram: Array, l1: float, l2: float, tolerance: float, max_sweeps: int, w: Array, slopes: Array
) -> int:
    """Minimise w'Gw / 2 - b'w + l1 |w|_1 + l2 |w|^2 / 2 in place, and return the sweeps that it took.

    `slopes` is b - Gw, and is kept so. It stops when no step has a squared length, in units of the fit,
    above `tolerance`.
    """
    for sweep in range(max_sweeps):
        largest = 0.0
        for j in range(w.size):
            row = gram[j]
            pull = slopes[j] + row[j] * w[j]
            new = (pull - l1 if pull > 0 else pull + l1) / (row[j] + l2) if abs(pull) > l1 else 0.0
            change = new - w[j]
            if change != 0:
                w[j], largest = new, max(largest, change * change * (row[j] + l2))
                for i in range(slopes.size):
                    slopes[i] -= change * row[i]
        if largest <= tolerance:
            return sweep + 1
    return max_sweeps

"""The lengths of rows, however large or small. A row of up to one vector, as sparse ones often are, costs no branch."""

from math import inf, nan, sqrt

from numpy import empty, uint64

from fastfeat_kernels.jit import Array, kernel, subroutine
from fastfeat_kernels.vector import (
    Vector,
    fma,
    is_finite,
    lanes,
    largest,
    load,
    load_clipped,
    magnitude,
    settled,
    splat,
    store,
    store_clipped,
    sum_lanes,
    where_less,
    zeros,
)

L1, L2, MAX = range(3)
_FLOAT64 = empty(1)


@subroutine
def _with_terms(total: Vector, values: Vector, kind: int) -> Vector:
    if kind == L2:
        return fma(values, values, total)
    size = magnitude(values)
    if kind == L1:
        return total + size
    return where_less(size, total, total, size + total * splat(0, total))  # keeps a NaN of either


@subroutine
def _last_start(row: Array, like: Vector) -> int:
    return max(len(row) - 1, 0) // lanes(like) * lanes(like)


@subroutine
def _scaled_norm(row: Array, kind: int) -> tuple[float, float]:
    """Return the norm of `row * unit`, and that unit: a power of two that keeps the squares within range."""
    like, unit, norm = zeros(_FLOAT64, 1, 1), 1.0, 0.0
    last = _last_start(row, like)
    for again in (False, True):
        total = _with_terms(like, settled(load_clipped(row, (last,), like) * splat(unit, like)), kind)
        for start in range(0, last, lanes(like)):
            total = _with_terms(total, settled(load(row, (start,), like) * splat(unit, like)), kind)
        if kind == MAX:
            norm = largest(total) if is_finite(total) else nan
        else:
            norm = sum_lanes(total) if kind == L1 else sqrt(sum_lanes(total))
        if again or 1e-140 < norm + (len(row) == 0) < 1e140:
            break
        unit = 2.0**600 if norm < 1 else 2.0**-600
    return norm, unit


@kernel
def normalize(values: Array, starts: Array, kind: int, out: Array) -> bool:
    """Divide each run `values[starts[i]:starts[i + 1]]` by its norm, and return whether all are finite."""
    like = zeros(_FLOAT64, 1, 1)
    for run in range(len(starts) - 1):
        first, stop = uint64(starts[run]), uint64(starts[run + 1])
        row, result = values[first:stop], out[first:stop]
        norm, unit = _scaled_norm(row, kind)
        if not norm < inf:
            return False
        # Divided, since a reciprocal would leave the largest of a row a rounding short of 1.
        units, size, last = splat(unit, like), splat(max(norm, 1e-200), like), _last_start(row, like)
        for start in range(0, last, lanes(like)):
            store(result, (start,), settled(load(row, (start,), like) * units) / size)
        store_clipped(result, (last,), settled(load_clipped(row, (last,), like) * units) / size)
    return True


@kernel
def root_mean_squares(rows: Array, out: Array) -> bool:
    """Write the root mean square of each row, and return whether all are finite and none is 0."""
    ordinary, like = True, zeros(_FLOAT64, 1, 1)
    for row in range(len(rows)):
        norm, unit = _scaled_norm(rows[row], L2)
        # Through a vector, so that the two divisors are not multiplied together.
        out[row] = largest(settled(splat(norm / sqrt(rows.shape[1]), like)) / splat(unit, like))
        ordinary &= 0 < out[row] < inf
    return ordinary

"""Scaling rows to unit length."""

from math import inf, sqrt

from numpy import float64, uint64

from fastfeat_kernels.jit import Array, kernel, subroutine

L1, L2, MAX = range(3)


@subroutine
def _norm(row: Array, kind: int) -> float:
    total = float64(0)
    if kind == L1:
        for i in range(len(row)):
            total += abs(float64(row[i]))
    elif kind == L2:
        for i in range(len(row)):
            total += float64(row[i]) ** 2
        total = float64(sqrt(total))
    else:
        check = 0.0
        for i in range(len(row)):
            total, check = max(total, abs(float64(row[i]))), check + row[i] * 0.0
        total += check  # NaN, if a value was
    return total


@kernel
def normalize(values: Array, starts: Array, kind: int, out: Array) -> bool:
    """Divide each run `values[starts[i]:starts[i + 1]]` by its norm, and return whether all are finite."""
    for run in range(len(starts) - 1):
        first, stop = uint64(starts[run]), uint64(starts[run + 1])
        row, result = values[first:stop], out[first:stop]
        norm = _norm(row, kind)
        if len(row) and not 1e-140 < norm < 1e140:  # the squares may have left the range of floats
            largest = _norm(row, MAX)
            if not largest < inf:
                return False
            for i in range(len(row)):
                result[i] = row[i] / (largest or 1.0)
            norm = _norm(result, kind) or 1.0
            for i in range(len(row)):
                result[i] /= norm
        else:
            inverse = 1 / norm
            for i in range(len(row)):
                result[i] = row[i] * inverse
    return True

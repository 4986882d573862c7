"""The power method, with deflation."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import dsymv

from fastfeat.linalg._dense import SERIAL_SIZE, orthonormalise
from fastfeat.linalg._krylov import ROUNDING, TOLERANCE
from fastfeat_kernels.eigen import Limits, power_step, power_sweeps

_SWEEPS = 32  # between tests of the stopping rule


def power_method(
    matrix: NDArray[Any], k: int, tol: float, max_iter: int
) -> tuple[NDArray[Any], NDArray[Any], bool]:
    """Return the `k` largest eigenpairs of a symmetric matrix, and whether all converged."""
    unit, matrix = 1.0, np.ascontiguousarray(matrix, np.float64)
    if not 1e-200 < (squares := np.einsum("ij,ij", matrix, matrix)) < 1e200:
        matrix = matrix / (unit := np.abs(matrix).max() or 1.0)
        squares = np.einsum("ij,ij", matrix, matrix)
    floor = ROUNDING * math.sqrt(squares)
    early = min(float(tol), TOLERANCE), floor  # at a looser tolerance, the random start itself could pass
    random = np.random.default_rng(0)
    values, vectors, image = np.empty(k), np.empty((k, len(matrix))), np.empty(len(matrix))
    converged = True
    multiply = _threaded_sweeps if len(matrix) > SERIAL_SIZE else power_sweeps
    for i in range(k):
        found, vector = vectors[:i], vectors[i]
        vector[:] = start = orthonormalise(random.standard_normal((1, len(matrix))), found)[0]
        shift, sweeps, value, residual = 0.0, 0, 0.0, math.inf
        while residual > max(tol * abs(value), floor) and sweeps < max_iter:
            count, before = min(_SWEEPS, max_iter - sweeps), residual
            value, residual = multiply(matrix, found, shift, count, early, vector, image)
            sweeps += count
            # The plain method finds the largest magnitude. Unless that is positive and clearly ahead, lift the
            # whole spectrum above zero and start again.
            if not (shift or (value >= 0 and residual <= before / 2)):
                shift, sweeps = 1.25 * math.hypot(value, residual), 0
                residual, vector[:] = math.inf, start
        converged &= residual <= max(tol * abs(value), floor)
        values[i] = value
    order = np.argsort(-values, kind="stable")
    return values[order] * unit, vectors[order].T, converged


def _threaded_sweeps(
    matrix: NDArray[Any],
    found: NDArray[Any],
    shift: float,
    n_sweeps: int,
    limits: Limits,
    vector: NDArray[Any],
    _scratch: NDArray[Any],
) -> tuple[float, float]:
    """`power_sweeps` on BLAS, whose spinning threads start sooner than the pool's sleeping ones."""
    for sweep in range(n_sweeps):
        image = dsymv(1.0, matrix.T, vector, shift, vector)
        value, residual, done = power_step(found, shift, limits, sweep == n_sweeps - 1, vector, image)
        if done:
            break
    return value, residual

"""Direct eigen solvers, from LAPACK."""

import contextlib
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from fastfeat._threads import serial_blas

Eigenpairs = tuple[NDArray[Any], NDArray[Any]]  # values, largest first; vectors as columns

# Up to here BLAS threads gain little, and would make the last bits depend on their number.
SERIAL_SIZE = 1024
_UNTHREADED_SIZE = 48  # BLAS starts no threads by itself, and holding it back costs 10 µs


def blas_for(size: int) -> contextlib.AbstractContextManager[None]:
    """Return the context in which to factorise a matrix of this order."""
    return serial_blas() if size <= SERIAL_SIZE else contextlib.nullcontext()


def dense_top(matrix: NDArray[Any], k: int) -> Eigenpairs:
    """Return the `k` largest eigenpairs of a symmetric matrix, in float64."""
    matrix = matrix.T if matrix.flags.c_contiguous else matrix  # the same matrix, in LAPACK's order
    with blas_for(len(matrix)) if len(matrix) > _UNTHREADED_SIZE else contextlib.nullcontext():
        if len(matrix) >= 24 and 4 * k <= len(matrix) and (few := _by_inverse_iteration(matrix, k)):
            return few
        values, vectors, info = lapack.dsyevd(matrix, lower=1)
    if info:
        raise np.linalg.LinAlgError(f"LAPACK's eigen solver failed with code {info}.")
    return values[: -k - 1 : -1], vectors[:, : -k - 1 : -1]


def _by_inverse_iteration(matrix: NDArray[Any], k: int) -> Eigenpairs | None:
    """Follow the steps of dsyevx, but without its bisection where all values are cheaper than a few."""
    size = len(matrix)
    reflectors, diagonal, off_diagonal, tau, _ = lapack.dsytrd(matrix, lower=1, lwork=32 * size)
    norm = max(np.abs(diagonal).max(), np.abs(off_diagonal).max())
    if not norm:
        return None
    diagonal, off_diagonal = diagonal / norm, off_diagonal / norm
    if size <= 25 * k:
        values, info = lapack.dsterf(diagonal, off_diagonal)
        values = values[-k:]
    else:
        found, values, _, _, info = lapack.dstebz(diagonal, off_diagonal, 2, 0, 0, size - k + 1, size, 0, "E")
        values = values[:found]
    # Inverse iteration cannot be trusted to tell repeated values' vectors apart.
    if info or len(values) != k or (values[1:] - values[:-1]).min(initial=1) < 1e-11:
        return None
    one_block = np.ones(size, np.int32)
    vectors, info = lapack.dstein(diagonal, off_diagonal, values, one_block, size * one_block)
    if info:
        return None
    vectors[1:] = lapack.dormqr("L", "N", reflectors[1:, :-1], tau, vectors[1:], k)[0]
    return values[::-1] * norm, vectors[:, ::-1]


def fix_signs(rows: NDArray[Any]) -> NDArray[Any]:
    """Return the rows with their largest-magnitude entry positive; of near ties, the first."""
    magnitudes = np.abs(rows, order="C")
    largest = (magnitudes >= magnitudes.max(axis=1, keepdims=True) * (1 - 1e-9)).argmax(axis=1)
    return np.multiply(rows, np.copysign(1.0, rows[np.arange(len(rows)), largest])[:, None], order="C")


def orthonormalise(rows: NDArray[Any], against: NDArray[Any], rounds: int = 2) -> NDArray[Any]:
    """Return orthonormal rows spanning the part of `rows` that the orthonormal rows `against` do not."""
    for _ in range(rounds):  # one round's rounding errors are not orthogonal to `against`
        rows = np.linalg.qr((rows - rows @ against.T @ against).T)[0].T
    return rows

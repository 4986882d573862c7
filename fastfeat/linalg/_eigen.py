"""The public eigen solvers, and the choice between them."""

import math
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from scipy.sparse.linalg import LinearOperator

from fastfeat._buffers import aligned, round_up
from fastfeat._config import require_memory
from fastfeat._threads import run_all, serial_blas
from fastfeat.exceptions import warn_not_converged
from fastfeat.io._source import FLOAT32, FLOAT64, dense
from fastfeat.linalg._dense import Eigenpairs, dense_top, fix_signs, orthonormalise
from fastfeat.linalg._krylov import NARROW, ROUNDING, TOLERANCE, KrylovResult, Multiply, block_krylov
from fastfeat_kernels.eigen import add_symmetric_product, measure_symmetry, power_sweeps

_METHODS = ("auto", "lapack", "krylov", "power")
_MAX_PRODUCTS = 5000
_SWEEPS = 32  # between tests of the stopping rule


def top_eigenpairs(
    A: Any, k: int, method: str = "auto", *, tol: float = TOLERANCE, max_iter: int | None = None
) -> Eigenpairs:
    """Return the `k` largest eigenvalues of a symmetric matrix, and their eigenvectors.

    Largest means most positive: 1 comes before -5.

    Parameters
    ----------
    A : array, sparse matrix or scipy.sparse.linalg.LinearOperator of shape (n, n)
    k : int
    method : {"auto", "lapack", "krylov", "power"}
        "auto" takes the block Krylov solver where it is cheaper than LAPACK, and always for a sparse
        matrix or an operator.
    tol : float
        Iterations stop when every residual norm is under `tol` times its eigenvalue, or is rounding.
    max_iter : int, optional
        By default 5,000 block products for "krylov" and 100,000 products a vector for "power". Stopping
        short gives a ConvergenceWarning. On an array, "auto" falls back on LAPACK instead.

    Returns
    -------
    values : array of shape (k,), largest first
    vectors : array of shape (n, k), orthonormal columns whose largest-magnitude entries are positive

    Examples
    --------
    >>> import fastfeat as ff
    >>> values, vectors = ff.linalg.top_eigenpairs([[2, 1], [1, 2]], 1)
    >>> values.round(6), vectors.ravel().round(3)
    (array([3.]), array([0.707, 0.707]))
    """
    if method not in _METHODS:
        raise ValueError(f"method must be one of {_METHODS}; got {method!r}.")
    if not (tol >= 0 and (max_iter is None or max_iter >= 1)):
        raise ValueError(f"tol must be at least 0 and max_iter at least 1; got {tol!r} and {max_iter!r}.")
    matrix, dtype = _symmetric(A)
    size = matrix.shape[0]
    if not (isinstance(k, Integral) and 1 <= k <= size):
        raise ValueError(f"k must be an integer from 1 to {size}, the order of A; got {k!r}.")
    if isinstance(matrix, LinearOperator) and method not in ("auto", "krylov"):
        raise ValueError(f"method={method!r} needs the entries of A; use 'krylov' for a LinearOperator.")

    if method in ("power", "lapack") and issparse(matrix):
        require_memory(3 * 8 * size**2, f"method={method!r} on a sparse matrix", "Use method='krylov'")

    if method == "power":
        values, vectors = _power(dense(matrix), k, tol, max_iter or 100_000)
    elif method == "lapack":
        values, vectors = dense_top(dense(matrix), k)
    elif method == "auto" and isinstance(matrix, np.ndarray):
        values, vectors = cheapest_top(matrix, k, tol)
    else:
        values, vectors = iterative_top(_multiplier(matrix), size, k, tol, max_iter or _MAX_PRODUCTS)
    return values.astype(dtype), fix_signs(vectors.T).T.astype(dtype, copy=False)


def power_iteration(
    A: ArrayLike, k: int = 1, *, tol: float = TOLERANCE, max_iter: int = 100_000
) -> Eigenpairs:
    """Return the `k` largest eigenpairs of a symmetric matrix by the power method with deflation.

    The same as `top_eigenpairs(A, k, "power")`. It is slow where eigenvalues are close but not equal.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.linalg.power_iteration([[1, 0], [0, -5]], k=2)[0].round(6)
    array([ 1., -5.])
    """
    return top_eigenpairs(A, k, "power", tol=tol, max_iter=max_iter)


def cheapest_top(matrix: NDArray[Any], k: int, tol: float = TOLERANCE) -> Eigenpairs:
    """Try the Krylov solver for as long as LAPACK would take, where that is long enough to succeed."""
    size = len(matrix)
    if size >= 400 + 25 * k and (result := _krylov(_multiplier(matrix), size, k, tol, size // 16)).converged:
        return result.values, result.vectors
    return dense_top(matrix, k)


def iterative_top(
    multiply: Multiply, size: int, k: int, tol: float = TOLERANCE, max_iter: int = _MAX_PRODUCTS
) -> Eigenpairs:
    result = _krylov(multiply, size, k, tol, max_iter)
    if not result.converged:
        _warn_stopped_short(tol)
    return result.values, result.vectors


def _warn_stopped_short(tol: float) -> None:
    warn_not_converged(f"The iteration stopped short of {tol=}. Raise max_iter, or use method='lapack'.")


def _krylov(multiply: Multiply, size: int, k: int, tol: float, max_iter: int) -> KrylovResult:
    with serial_blas():
        return block_krylov(multiply, size, k, narrow=True, capacity=80 + 3 * k, tol=tol, max_iter=max_iter)


def _multiplier(matrix: Any) -> Multiply:
    if not isinstance(matrix, np.ndarray):
        return partial(_operator_product, matrix)
    padding = -len(matrix) % NARROW
    return partial(_dense_product, np.pad(matrix, (0, padding)) if padding else matrix)


def _dense_product(padded: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    # BLAS would repack the whole matrix for each of these thin products, and takes four times as long.
    n_parts = min(1 << (len(padded) ** 2 >> 21).bit_length(), 16)  # each worth waking a thread for
    columns, *terms = aligned((1 + n_parts, len(padded), round_up(len(rows), NARROW)), FLOAT64)
    columns[: rows.shape[1], : len(rows)] = rows.T
    run_all(lambda part: add_symmetric_product(padded, columns, part, n_parts, terms[part]), range(n_parts))
    return np.ascontiguousarray(np.sum(terms, axis=0)[: rows.shape[1], : len(rows)].T)


def _operator_product(matrix: Any, rows: NDArray[Any]) -> NDArray[Any]:
    product = (matrix @ rows.T).T
    if not np.isfinite(product).all():
        raise ValueError("A product with A contains NaN or infinity.")
    return product


def _symmetric(A: Any) -> tuple[Any, np.dtype[Any]]:
    matrix: Any = A if issparse(A) or isinstance(A, LinearOperator) else np.asarray(A)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1] or not matrix.shape[0]:
        raise ValueError(f"A must be a square matrix; got shape {matrix.shape}.")
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"A must hold real numbers; got dtype {matrix.dtype}.")
    dtype = FLOAT32 if matrix.dtype == FLOAT32 else FLOAT64
    if isinstance(matrix, LinearOperator):
        probes = np.random.default_rng(0).standard_normal((2, matrix.shape[0]))
        seen = probes @ _operator_product(matrix, probes).T
        if abs(seen[0, 1] - seen[1, 0]) > 1e-4 * np.abs(seen).max():
            raise ValueError("A must be symmetric, but x @ A @ y differs from y @ A @ x.")
        return matrix, dtype
    if issparse(matrix):
        matrix = matrix.tocsr().astype(FLOAT64)
        largest, asymmetry = max(matrix.max(), -matrix.min()), (matrix - matrix.T).max()
    else:  # its transpose is as good
        matrix = np.ascontiguousarray(matrix.T if matrix.flags.f_contiguous else matrix, FLOAT64)
        largest, asymmetry = measure_symmetry(matrix)
    if not math.isfinite(largest):
        raise ValueError("A contains NaN or infinity.")
    if asymmetry > largest * np.finfo(dtype).eps ** 0.5:
        raise ValueError(f"A must be symmetric, but differs from its transpose by {asymmetry:.3g}.")
    return (matrix - (matrix - matrix.T) / 2 if asymmetry else matrix), dtype


def _power(matrix: NDArray[Any], k: int, tol: float, max_iter: int) -> Eigenpairs:
    unit, matrix = 1.0, np.ascontiguousarray(matrix)
    if not 1e-200 < (squares := np.einsum("ij,ij", matrix, matrix)) < 1e200:
        matrix = matrix / (unit := np.abs(matrix).max() or 1.0)
        squares = np.einsum("ij,ij", matrix, matrix)
    floor = ROUNDING * math.sqrt(squares)
    early = min(float(tol), TOLERANCE), floor  # at a looser tolerance, the random start itself could pass
    random = np.random.default_rng(0)
    values, vectors, image = np.empty(k), np.empty((k, len(matrix))), np.empty(len(matrix))
    converged = True
    for i in range(k):
        found, vector = vectors[:i], vectors[i]
        vector[:] = start = orthonormalise(random.standard_normal((1, len(matrix))), found)[0]
        shift, sweeps, value, residual = 0.0, 0, 0.0, math.inf
        while residual > max(tol * abs(value), floor) and sweeps < max_iter:
            count, before = min(_SWEEPS, max_iter - sweeps), residual
            value, residual = power_sweeps(matrix, found, shift, count, early, vector, image)
            sweeps += count
            # The plain method finds the largest magnitude. Unless that is positive and clearly ahead, lift the
            # whole spectrum above zero and start again.
            if not (shift or (value >= 0 and residual <= before / 2)):
                shift, sweeps = 1.25 * math.hypot(value, residual), 0
                residual, vector[:] = math.inf, start
        converged &= residual <= max(tol * abs(value), floor)
        values[i] = value
    if not converged:
        _warn_stopped_short(tol)
    order = np.argsort(-values, kind="stable")
    return values[order] * unit, vectors[order].T

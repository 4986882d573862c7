"""The public eigen solvers, and the choice between them."""

import math
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from scipy.sparse.linalg import LinearOperator

from fastfeat._buffers import aligned, new_result, round_up
from fastfeat._config import require_memory
from fastfeat._threads import run_all, serial_blas
from fastfeat.exceptions import warn_not_converged
from fastfeat.io._source import FLOAT32, FLOAT64, dense
from fastfeat.linalg._dense import Eigenpairs, dense_top, fix_signs
from fastfeat.linalg._krylov import NARROW, TOLERANCE, KrylovResult, Multiply, block_krylov
from fastfeat.linalg._power_method import power_method
from fastfeat_kernels.eigen import add_symmetric_product, measure_symmetry

_METHODS = ("auto", "lapack", "krylov", "power")
_MAX_PRODUCTS = 5000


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
        values, vectors = _announced(*power_method(dense(matrix), k, tol, max_iter or 100_000), tol)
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
    return _announced(*_krylov(multiply, size, k, tol, max_iter)[:3], tol)


def _announced(values: NDArray[Any], vectors: NDArray[Any], converged: bool, tol: float) -> Eigenpairs:
    if not converged:
        warn_not_converged(f"The iteration stopped short of {tol=}. Raise max_iter, or use method='lapack'.")
    return values, vectors


def _krylov(multiply: Multiply, size: int, k: int, tol: float, max_iter: int) -> KrylovResult:
    with serial_blas():
        return block_krylov(multiply, size, k, narrow=True, capacity=80 + 3 * k, tol=tol, max_iter=max_iter)


def _multiplier(matrix: Any) -> Multiply:
    if not isinstance(matrix, np.ndarray):
        return partial(_operator_product, matrix)
    size = len(matrix)
    if matrix.dtype == FLOAT64 and not size % NARROW:
        return partial(_dense_product, matrix)
    padded, n_parts = new_result((round_up(size, NARROW),) * 2, FLOAT64), _n_parts(matrix)
    padded[size:], padded[:, size:] = 0, 0
    run_all(lambda part: np.copyto(padded[part:size:n_parts, :size], matrix[part::n_parts]), range(n_parts))
    return partial(_dense_product, padded)


def _n_parts(matrix: NDArray[Any]) -> int:
    return min(1 << (matrix.size >> 21).bit_length(), 16)  # each worth waking a thread for


def _dense_product(padded: NDArray[Any], rows: NDArray[Any]) -> NDArray[Any]:
    # BLAS would repack the whole matrix for each of these thin products, and takes four times as long.
    n_parts = _n_parts(padded)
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
        matrix = np.ascontiguousarray(matrix.T if matrix.flags.f_contiguous else matrix, dtype)
        largest, asymmetry = _largest_and_asymmetry(matrix)
        if not math.isfinite(largest) and np.isfinite(matrix).all():  # only a difference overflowed
            largest, asymmetry = np.abs(matrix).max(), math.inf
    if not math.isfinite(largest):
        raise ValueError("A contains NaN or infinity.")
    if asymmetry > largest * np.finfo(dtype).eps ** 0.5:
        raise ValueError(f"A must be symmetric, but differs from its transpose by {asymmetry:.3g}.")
    if asymmetry:
        matrix = matrix.astype(FLOAT64, copy=False)
        matrix = matrix - (matrix - matrix.T) / 2
    return matrix, dtype


def _largest_and_asymmetry(matrix: NDArray[Any]) -> tuple[float, float]:
    if (n_parts := _n_parts(matrix)) == 1:
        return measure_symmetry(matrix, 0, 1)
    found: list[tuple[float, float]] = []
    run_all(lambda part: found.append(measure_symmetry(matrix, part, n_parts)), range(n_parts))
    return tuple(np.max(found, axis=0))

"""A block Lanczos solver for the largest eigenpairs of a matrix known only by its products."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastfeat.linalg._dense import dense_top, orthonormalise

Multiply = Callable[[NDArray[Any]], NDArray[Any]]  # rows -> rows @ A

TOLERANCE = 1e-10
ROUNDING = 1e-14  # a product is no more accurate than this share of the matrix's norm
NARROW = 8  # vectors: the fewest that keep a product from waiting on memory


class KrylovResult(NamedTuple):
    values: NDArray[Any]
    vectors: NDArray[Any]
    converged: bool
    n_iter: int


def full_width(k: int) -> int:
    """At least `k`, so that every copy of a repeated value is found, and more to widen the gap."""
    return k + max(4, k // 5)


def block_krylov(
    multiply: Multiply, size: int, k: int, *, narrow: bool, capacity: int, tol: float, max_iter: int
) -> KrylovResult:
    """Find the `k` largest eigenpairs with one product an iteration, holding about `capacity` vectors.

    Stops when each residual norm is under `tol` times its value, or is rounding. A `narrow` block takes more
    products than a full one, but much less arithmetic.
    """
    if narrow and k > NARROW:
        result = _lanczos(multiply, size, k, NARROW, capacity, tol, max_iter, test_always=False)
        # A block finds no more copies of a value than it has vectors, so that many may hide others.
        first, last = result.values[: k - NARROW], result.values[NARROW - 1 : -1]
        blur = 100 * (tol * np.abs(first) + ROUNDING * np.abs(result.values).max())
        if not result.converged or (first - last > blur).all():
            return result
    width = NARROW if narrow and k <= NARROW else full_width(k)
    return _lanczos(multiply, size, k, min(width, size), capacity, tol, max_iter, test_always=not narrow)


def _lanczos(
    multiply: Multiply,
    size: int,
    k: int,
    width: int,
    capacity: int,
    tol: float,
    max_iter: int,
    test_always: bool,
) -> KrylovResult:
    capacity = min(max(capacity, full_width(k) + 2 * width), size)
    if capacity + width > size:
        capacity = size  # a restart needs room for a whole block outside the basis
    basis, projected = np.empty((capacity, size)), np.zeros((capacity, capacity))
    random = np.random.default_rng(0)
    block = orthonormalise(random.standard_normal((width, size)), basis[:0])
    used, linked, n_iter, next_test, norm = 0, 0, 0, k, 0.0
    while True:
        new = slice(used, used + len(block))
        basis[new], used, n_iter = block, new.stop, n_iter + 1
        image = multiply(block)
        near = slice(linked, used)  # the image is orthogonal to all earlier vectors, but for rounding
        projected[new, near] = overlaps = image @ basis[near].T
        projected[near, new], linked = overlaps.T, new.start
        norm = max(norm, np.abs(overlaps).max())
        rest = (image - overlaps @ basis[near]) / (norm or 1)  # all that the basis fails to hold

        full = used + min(width, size - used) > capacity
        last = used == size or n_iter >= max_iter
        if used >= k and (used >= next_test or full or last):
            values, rotation = dense_top(
                projected[:used, :used], max(capacity // 3, full_width(k)) if full else k
            )
            residuals = np.linalg.norm(rotation[new, :k].T @ rest, axis=1)
            limits = np.maximum(tol * np.abs(values[:k]) / (norm or 1), ROUNDING)
            converged = used == size or bool((residuals <= limits).all())
            if converged or last:
                return KrylovResult(
                    values[:k], (rotation[:, :k].T.copy() @ basis[:used]).T, converged, n_iter
                )
            # A test costs as much as several narrow products: space them by how far there is to go.
            next_test = (
                0 if test_always else int(used * (1 + min(np.log10((residuals / limits).max()), 8) / 16))
            )

        # Noise at the level of rounding carries the search on where the basis has closed on itself.
        rest = rest[: size - used] + 1e-17 / size**0.5 * (
            random.random((min(width, size - used), size)) - 0.5
        )
        block = orthonormalise(np.linalg.qr(rest.T)[0].T, basis[:used], rounds=1)
        if full:
            basis[: len(values)], used = rotation.T.copy() @ basis[:used], len(values)
            projected[:], linked, next_test = 0, 0, 0
            projected[:used, :used] = np.diag(values)

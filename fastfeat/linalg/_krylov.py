"""A block Krylov solver for the largest eigenpairs of a matrix known only by its products."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastfeat.linalg._dense import dense_top, orthonormalise

TOLERANCE = 1e-10
ROUNDING = 1e-14  # a product is no more accurate than this share of the matrix's norm
BASIS_BLOCKS = 6


class KrylovResult(NamedTuple):
    values: NDArray[Any]
    vectors: NDArray[Any]
    converged: bool
    n_iter: int


def block_width(k: int, size: int) -> int:
    """At least `k`, so that every copy of a repeated value is found, and more to widen the gap."""
    return min(k + max(4, k // 5), size)


def block_krylov(
    multiply: Callable[[NDArray[Any]], NDArray[Any]],
    size: int,
    k: int,
    *,
    tol: float = TOLERANCE,
    max_iter: int = 1000,
    n_blocks: int = BASIS_BLOCKS,
) -> KrylovResult:
    """Find the `k` largest eigenpairs, calling `multiply(rows)` for `rows @ A` once an iteration.

    Stops when each residual norm is under `tol` times its value, or is rounding. The basis grows by the
    residuals of the best vectors so far, and restarts from those vectors when it holds `n_blocks` blocks.
    """
    width = block_width(k, size)
    capacity = min(max(n_blocks, 3) * width, size)
    basis, images = np.empty((capacity, size)), np.empty((capacity, size))
    projected = np.zeros((capacity, capacity))
    block = np.random.default_rng(0).standard_normal((width, size))
    used, norm = 0, 0.0
    for n_iter in range(1, max_iter + 1):  # noqa: B007
        new = slice(used, used + len(block))
        basis[new] = orthonormalise(block, basis[:used])
        images[new], used = multiply(basis[new]), new.stop
        projected[new, :used] = images[new] @ basis[:used].T
        projected[:used, new] = projected[new, :used].T
        all_values, rotation = dense_top(projected[:used, :used], used)
        norm = max(norm, np.abs(all_values).max())

        values, best = all_values[:width], rotation[:, :width].T.copy()
        vectors = best @ basis[:used]
        residuals = (best @ images[:used] - values[:, None] * vectors) / (norm or 1)
        limits = np.maximum(tol * np.abs(values) / (norm or 1), ROUNDING)
        open_ = np.linalg.norm(residuals, axis=1) > limits
        converged = used == size or not open_[:k].any()
        if converged:
            break
        block = residuals[open_][: size - used]
        if used + len(block) > capacity:
            kept = capacity // 2
            best = rotation[:, :kept].T.copy()
            basis[:kept], images[:kept], used = best @ basis[:used], best @ images[:used], kept
            projected[:kept, :kept] = np.diag(all_values[:kept])
    return KrylovResult(values[:k], vectors[:k].T, converged, n_iter)

"""Principal axes by repeated passes, for data whose covariance is too large or too slow to form."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._config import memory_limit, require_memory
from fastfeat._passes import Weights, summarize
from fastfeat._threads import serial_blas
from fastfeat.decomposition._spectrum import Problem, Request, Spectrum
from fastfeat.exceptions import warn_not_converged
from fastfeat.io._source import FLOAT32, Block, Source
from fastfeat.linalg._centre import centre_sparse
from fastfeat.linalg._krylov import ROUNDING, block_krylov, full_width
from fastfeat.stats._scatter import Scatter, matrix_work_bytes

MAX_PASSES = 2000
_FIRST_GUESS = 16  # components, when a share of the variance is wanted
_MAX_BASIS_BLOCKS = 10  # passes are dear, and a longer basis saves some


def by_passes(source: Source, request: Request, weights: Weights) -> Spectrum:
    width, wanted = source.columns.width, request.wanted
    if wanted is None or wanted == "mle":
        _require_basis(min(width, source.n_rows or width), width)
    source.will_reread()
    problem = Problem.pose(request, Scatter.of_source(source, weights, diagonal=True))
    centre = problem.moments.centre
    inverse_scale = 1.0 if problem.scale is None else 1 / problem.scale

    def multiply(rows: NDArray[Any]) -> NDArray[Any]:
        columns = np.ascontiguousarray((rows * inverse_scale).T)

        def of_block(block: Block, block_weights: Weights) -> NDArray[Any]:
            if isinstance(block, np.ndarray):
                shifted, rest = np.subtract(block, centre.coarse, dtype=np.float64), centre.fine
            else:
                shifted, rest = centre_sparse(block, centre)
            scores = shifted @ columns - rest @ columns
            if block_weights is not None:
                scores *= block_weights[:, None]
            return shifted.T @ scores - np.outer(rest, scores.sum(axis=0))

        product = summarize(
            source, of_block, label="Krylov pass", weights=weights, summary_bytes=columns.nbytes, copies=True
        )
        return product.T * inverse_scale

    by_share = not (wanted is None or isinstance(wanted, Integral | str))
    k = min(_FIRST_GUESS, problem.n_needed) if by_share else problem.n_needed
    values, vectors, converged, n_passes = np.empty(0), np.empty((width, 0)), True, 0
    while k > len(values):
        with serial_blas():
            values, vectors, converged, n_iter = block_krylov(
                multiply,
                width,
                k,
                tol=1e-6 if source.dtype == FLOAT32 else 1e-10,
                max_iter=MAX_PASSES,
                narrow=source.in_memory,
                capacity=_require_basis(k, width),
            )
        n_passes += n_iter
        if by_share and values.sum() <= wanted * problem.squares.sum():
            k = min(2 * k, problem.n_needed)
    if not converged:
        warn_not_converged(
            f"PCA stopped short after {MAX_PASSES} passes. Raise memory_limit, or ask for fewer axes."
        )
    rank = problem.n_resolved(values, 10 * ROUNDING)
    return problem.solved(values[:rank], vectors.T[:rank], "krylov", n_passes, converged)


def _require_basis(k: int, width: int) -> int:
    """Return how many basis vectors to hold."""
    block_bytes = 8 * width * full_width(k)
    working_blocks = 6
    require_memory(
        (3 + working_blocks) * block_bytes,
        f"Searching {width:,} columns for {k:,} components",
        f"Ask for fewer, allow the {matrix_work_bytes(width):,} bytes that finding all of them takes",
    )
    return min(memory_limit() // block_bytes - working_blocks, _MAX_BASIS_BLOCKS) * full_width(k)

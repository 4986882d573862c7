"""Principal axes from the n x n products of rows, for data with more columns than rows."""

from collections.abc import Iterator

import numpy as np
import scipy.linalg

from fastfeat._config import require_memory
from fastfeat._passes import Weights
from fastfeat.decomposition._centred_rows import Slabs, SparseRows, fits_as_sparse_rows
from fastfeat.decomposition._spectrum import (
    SINGLE_RANGE,
    WEAK_DOUBLE,
    WEAK_SINGLE,
    Problem,
    Request,
    Spectrum,
)
from fastfeat.io._source import FLOAT32, FLOAT64, Table
from fastfeat.linalg._dense import Eigenpairs, blas_for
from fastfeat.stats._scatter import Scatter, matrix_work_bytes

_QR_FLOOR = 1e-26


def by_gram(table: Table, request: Request, weights: Weights) -> Spectrum:
    problem = Problem.pose(request, Scatter.of_source(table, weights, diagonal=True))
    if not problem.n_needed:
        return problem.solved(np.empty(0), np.empty((0, table.columns.width)), "gram")
    problem.require_room(problem.n_axes if request.wanted is None else request.n_fixed or 1)
    rows, (values, scores), share = next(
        attempt
        for attempt in _attempts(table, problem, weights)
        if not problem.is_weak(attempt[1][0], attempt[2])
    )
    problem.require_room(kept := min(problem.n_kept(values), len(values)))
    axes = rows.combined((scores[:, :kept] / np.sqrt(values[:kept])).T)
    if share == WEAK_SINGLE or values[kept - 1] < WEAK_SINGLE * values[0]:
        with blas_for(kept):  # take out of each axis what rounding let in from the stronger ones
            axes = scipy.linalg.solve_triangular(np.linalg.cholesky(axes @ axes.T), axes, lower=True)
    return problem.solved(values, axes, "gram")


def _attempts(
    table: Table, problem: Problem, weights: Weights
) -> Iterator[tuple[Slabs | SparseRows, Eigenpairs, float]]:
    """Yield ever dearer solutions, each with the share of the largest value down to which it is trusted."""
    k, in_range = problem.n_needed, SINGLE_RANGE < problem.squares.max() < 1 / SINGLE_RANGE
    double = Slabs(table, problem, weights, FLOAT64)
    rows = SparseRows(table, problem, weights) if fits_as_sparse_rows(table, problem.request) else double
    plain = problem.scale is None and weights is None and rows is double
    if table.dtype == FLOAT32 and plain and in_range and 2 * k < table.n_rows:
        single = Slabs(table, problem, weights, FLOAT32)
        yield single, single.top_of_gram(k), WEAK_SINGLE
    yield rows, rows.top_of_gram(k), WEAK_DOUBLE
    require_memory(matrix_work_bytes(table.n_rows), "Resolving the weakest components", "Ask for fewer")
    values, scores = double.without_squaring()
    rank = problem.n_resolved(values, _QR_FLOOR)
    yield double, (values[:rank], scores[:, :rank]), -1.0

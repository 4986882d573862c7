"""Principal axes from the d x d covariance: one pass, for data with more rows than columns."""

from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from fastfeat._passes import Weights, summarize
from fastfeat.decomposition._spectrum import (
    SINGLE_RANGE,
    WEAK_DOUBLE,
    WEAK_SINGLE,
    Problem,
    Request,
    Spectrum,
)
from fastfeat.io._source import FLOAT32, Source
from fastfeat.linalg._affine import Affine
from fastfeat.linalg._dense import Eigenpairs, blas_for, dense_top
from fastfeat.linalg._eigen import cheapest_top
from fastfeat.stats._scatter import Scatter

_REREAD_FLOOR = 1e-22  # what leaks from the strong directions into a weak one, as a share of the largest


def by_covariance(source: Source, request: Request, weights: Weights) -> Spectrum:
    # float32 products are twice as fast, and safe where the rows can be read again if they fall short.
    if (
        source.dtype == FLOAT32
        and not (source.one_pass or source.sparse or request.standardize)
        and weights is None
    ):
        problem = Problem.pose(request, Scatter.of_source(source, single=True))
        values, axes = _plain_eigenpairs(problem)
        if _single_suffices(problem, values, axes):
            return problem.solved(values, axes, "covariance")
    problem = Problem.pose(request, Scatter.of_source(source, weights))
    return from_scatter(problem, None if source.one_pass else source, weights)


def from_scatter(problem: Problem, source: Source | None = None, weights: Weights = None) -> Spectrum:
    """Solve from exact or float64 products, and read `source` again if they fall short."""
    values, axes = _plain_eigenpairs(problem)
    if problem.is_weak(values, WEAK_DOUBLE):
        worth_a_pass = problem.is_weak(values, WEAK_DOUBLE, with_left_out=False)
        with blas_for(axes.shape[1]):
            values, axes = _graded_eigenpairs(problem, source if worth_a_pass else None, weights)
    return problem.solved(values, axes, "covariance")


def _single_suffices(problem: Problem, values: NDArray[Any], axes: NDArray[Any]) -> bool:
    moments, k = problem.moments, problem.n_kept(values)
    # A column that looks constant at zero may be one whose float32 squares all vanished.
    if (
        k > len(values)
        and ((moments.squares == 0) & (np.abs(moments.mean) < 1e-8) & (moments.mean != 0)).any()
    ):
        return False
    rounded_against = np.einsum("ij,ij,j->i", axes[:k], axes[:k], moments.squares)
    floor = np.maximum(WEAK_SINGLE * rounded_against, SINGLE_RANGE * moments.weight)
    return bool(values.size and (values[:k] > floor).all()) and not problem.is_weak(values, WEAK_DOUBLE)


def _with_constants(vectors: NDArray[Any], varying: NDArray[Any], width: int) -> NDArray[Any]:
    axes = np.zeros((vectors.shape[1], width))
    axes[:, varying] = vectors.T
    return axes


def _plain_eigenpairs(problem: Problem) -> Eigenpairs:
    """Return values that are accurate to the rounding of the largest, and their axes as rows."""
    moments = problem.moments
    varying, width = np.flatnonzero(moments.squares), moments.squares.size
    if not problem.n_needed:
        return np.empty(0), np.empty((0, width))
    matrix = moments.matrix(varying, 1.0 if problem.scale is None else 1 / problem.scale[varying])
    values, vectors = cheapest_top(matrix, problem.n_needed)
    return values, _with_constants(vectors, varying, width)


def _graded_eigenpairs(problem: Problem, source: Source | None, weights: Weights) -> Eigenpairs:
    """Return every value that is not zero, accurate to its own size.

    A value is tiny because a column's unit is, or because columns nearly repeat each other. Correlations
    know nothing of units, so they settle the rank; the units return in a factor, where they are not squared.
    """
    moments = problem.moments
    varying, width = np.flatnonzero(moments.squares), moments.squares.size
    inverse_norms = moments.squares[varying] ** -0.5
    strengths, directions = dense_top(moments.matrix(varying, inverse_norms), problem.max_rank)
    weak = strengths <= WEAK_DOUBLE * strengths[0]
    floor = strengths[0] * max(varying.size, 16) * np.finfo(np.float64).eps
    if source is not None and weak.any() and source.dtype != FLOAT32:  # float32 data holds nothing finer
        onto_weak = Affine(
            _with_constants(directions[:, weak] * inverse_norms[:, None], varying, width), moments.centre
        )
        again = summarize(
            source,
            lambda block, block_weights: Scatter.of_block(onto_weak.apply(block), block_weights),
            label="Weak directions",
            weights=weights,
            summary_bytes=8 * onto_weak.width**2,
        )
        strengths[weak], rotation = dense_top(again.matrix(), onto_weak.width)
        directions[:, weak] = directions[:, weak] @ rotation
        floor = strengths[0] * _REREAD_FLOOR
    resolved = strengths > floor
    norms = np.sqrt(problem.squares[varying])
    factor = directions[:, resolved] * np.sqrt(strengths[resolved]) * norms[:, None]
    vectors, singular_values = _left_singular_pairs(factor, norms.max() / norms.min())
    return singular_values**2, _with_constants(vectors, varying, width)


def _left_singular_pairs(factor: NDArray[Any], unit_ratio: float) -> tuple[NDArray[Any], NDArray[Any]]:
    if unit_ratio < 1e4:
        return scipy.linalg.svd(factor, full_matrices=False)[:2]
    # Jacobi rotations with full pivoting are slower, but lose nothing to the scale of rows or columns.
    # They keep the small entries of the right vectors accurate, hence the transpose, made square.
    square = np.zeros((len(factor),) * 2, order="F")
    square[: factor.shape[1]] = factor.T
    values, _, vectors, work, _, info = scipy.linalg.lapack.dgejsv(square, joba=2, jobu=0, jobv=0, jobr=0)
    if info:
        raise np.linalg.LinAlgError(f"LAPACK's Jacobi SVD failed with code {info}.")
    return vectors[:, : factor.shape[1]], values[: factor.shape[1]] * (work[0] / work[1])

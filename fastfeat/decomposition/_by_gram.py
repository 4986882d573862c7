"""Principal axes from the n x n products of rows, for data with more columns than rows."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from fastfeat._config import memory_limit
from fastfeat._passes import Weights
from fastfeat._progress import Progress
from fastfeat._threads import map_ordered, run_all
from fastfeat.decomposition._spectrum import (
    SINGLE_RANGE,
    WEAK_DOUBLE,
    WEAK_SINGLE,
    Problem,
    Spectrum,
)
from fastfeat.io._source import ALL, FLOAT32, FLOAT64, Table, dense
from fastfeat.linalg._dense import Eigenpairs, blas_for
from fastfeat.linalg._eigen import cheapest_top
from fastfeat.stats._products import add_products, symmetric, zero_triangle
from fastfeat.stats._scatter import Scatter

_SLAB_BYTES = 16 << 20
_CACHED_BYTES = 1 << 20


def by_gram(table: Table, wanted: Any, standardize: bool, weights: Weights) -> Spectrum:
    problem = Problem.pose(wanted, Scatter.of_source(table, weights, diagonal=True), standardize)
    if not problem.n_needed:
        return problem.solved(np.empty(0), np.empty((0, table.columns.width)), "gram")
    in_range = SINGLE_RANGE < problem.squares.max() < 1 / SINGLE_RANGE and not standardize and weights is None
    single = table.dtype == FLOAT32 and in_range and 2 * problem.n_needed < table.n_rows
    for dtype, weak in [(FLOAT32, WEAK_SINGLE), (FLOAT64, WEAK_DOUBLE)][0 if single else 1 :]:
        slabs = _Slabs(table, problem, weights, dtype)
        values, scores = cheapest_top(slabs.gram(), problem.n_needed, tol=1e-6 if dtype == FLOAT32 else 1e-10)
        if not problem.is_weak(values, weak):
            break
    else:
        values, scores = _without_squaring(slabs, problem, table.result_dtype)

    kept = min(problem.n_kept(values), len(values))
    combinations = (scores[:, :kept] / np.sqrt(values[:kept])).T.astype(slabs.dtype)
    axes = np.hstack(list(slabs.map(lambda slab: combinations @ slab, "Axes")), dtype=FLOAT64)
    if slabs.dtype == FLOAT32 or values[kept - 1] < WEAK_SINGLE * values[0]:
        with blas_for(kept):  # take out of each axis what rounding let in from the stronger ones
            axes = scipy.linalg.solve_triangular(np.linalg.cholesky(axes @ axes.T), axes, lower=True)
    return problem.solved(values, axes, "gram")


class _Slabs:
    """The centred, scaled and weighted data, some columns at a time."""

    def __init__(self, table: Table, problem: Problem, weights: Weights, dtype: np.dtype[Any]) -> None:
        self._table, self._scale, self.dtype = table, problem.scale, dtype
        self._roots = None if weights is None else np.sqrt(weights.astype(FLOAT64))[:, None]
        self._coarse, fine = problem.moments.centre.split(dtype)
        self._fine = fine.astype(dtype)
        n_columns = min(_SLAB_BYTES, memory_limit() // 8) // (table.n_rows * dtype.itemsize)
        self._width = max(n_columns // 256 * 256, min(table.n_rows, 512))

    def _read(self, start: int) -> NDArray[Any]:
        columns = slice(start, start + self._width)
        raw = dense(self._table.read(ALL, columns))
        slab = np.empty_like(raw, self.dtype)

        def centre(rows: slice) -> None:
            np.subtract(raw[rows], self._coarse[columns], out=slab[rows], dtype=self.dtype)
            slab[rows] -= self._fine[columns]

        step = max(_CACHED_BYTES // slab[0].nbytes, 64)
        run_all(centre, [slice(row, row + step) for row in range(0, len(slab), step)])
        if self._scale is not None:
            slab /= self._scale[columns]
        if self._roots is not None:
            slab[self._roots[:, 0] == 0] = 0  # such a row may hold anything
            slab *= self._roots
        return slab

    def map(
        self, function: Callable[[NDArray[Any]], Any], label: str, parallel: bool = True
    ) -> Iterator[Any]:
        width = self._table.columns.width
        starts = range(0, width, self._width)
        threads = max(1, memory_limit() // (4 * 8 * self._table.n_rows * self._width)) if parallel else 1
        with Progress(label, width, "columns") as progress:
            results = map_ordered(lambda start: function(self._read(start)), starts, threads)
            for start, result in zip(starts, results, strict=True):
                progress.advance(min(self._width, width - start))
                yield result

    def gram(self) -> NDArray[Any]:
        n_rows = self._table.n_rows
        upper, no_shift = zero_triangle(n_rows), np.zeros(n_rows, self.dtype)
        for slab in self.map(lambda slab: slab, "Products", parallel=False):
            add_products(slab.T, no_shift, None, upper)
        return symmetric(upper, np.arange(n_rows), np.ones(n_rows))


def _without_squaring(slabs: _Slabs, problem: Problem, dtype: np.dtype[Any]) -> Eigenpairs:
    """Return every value that is not zero, and its scores, from a QR factorisation built slab by slab."""
    triangle: Any = None
    for slab in slabs.map(lambda slab: slab, "Weak directions", parallel=False):
        with blas_for(len(slab)):
            triangle = np.linalg.qr(slab.T if triangle is None else np.vstack([triangle, slab.T]), mode="r")
    with blas_for(len(slab)):
        scores, singular_values, _ = scipy.linalg.svd(triangle.T, full_matrices=False)
    values = singular_values**2
    rank = problem.rank(values, dtype, solver_floor=1e-26)
    return values[:rank], scores[:, :rank]

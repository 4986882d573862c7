"""The centred, scaled and weighted rows of a wide table, without a dense copy of them."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import NDArray

from fastfeat._config import memory_limit
from fastfeat._passes import Weights
from fastfeat._progress import Progress
from fastfeat._threads import map_ordered, run_all, serial_blas
from fastfeat.decomposition._spectrum import Problem, Request
from fastfeat.io._source import ALL, FLOAT32, FLOAT64, Table, dense
from fastfeat.linalg._centre import Centre, centre_sparse
from fastfeat.linalg._dense import Eigenpairs, blas_for
from fastfeat.linalg._eigen import cheapest_top, iterative_top
from fastfeat.linalg._krylov import TOLERANCE
from fastfeat.stats._products import add_products, symmetric, zero_triangle
from fastfeat.stats._scatter import matrix_work_bytes

_SLAB_BYTES = 16 << 20
_ALWAYS_DIRECT_ROWS = 400  # whose matrix is solved sooner than an iteration converges
_CACHED_BYTES = 1 << 20


class Slabs:
    """The rows as dense slabs, some columns at a time."""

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

    def top_of_gram(self, k: int) -> Eigenpairs:
        n_rows = self._table.n_rows
        upper, no_shift = zero_triangle(n_rows), np.zeros(n_rows, self.dtype)
        for slab in self.map(lambda slab: slab, "Products", parallel=False):
            add_products(slab.T, no_shift, None, upper)
        gram = symmetric(upper, np.arange(n_rows), np.ones(n_rows))
        return cheapest_top(gram, k, 1e-6 if self.dtype == FLOAT32 else TOLERANCE)

    def without_squaring(self) -> Eigenpairs:
        """Return all of the Gram matrix's eigenpairs, from a QR factorisation built slab by slab."""
        triangle = np.empty((0, self._table.n_rows))
        with blas_for(self._table.n_rows):
            for slab in self.map(lambda slab: slab, "Weak directions", parallel=False):
                triangle = scipy.linalg.qr(np.vstack([triangle, slab.T]), mode="raw")[1]
            scores, singular_values, _ = scipy.linalg.svd(triangle.T, full_matrices=False)
        return singular_values**2, scores

    def combined(self, combinations: NDArray[Any]) -> NDArray[Any]:
        """Return `combinations @ rows`."""
        combinations = combinations.astype(self.dtype)
        with serial_blas():  # even for one slab, so that no bit depends on the thread count
            return np.hstack(list(self.map(lambda slab: combinations @ slab, "Axes")), dtype=FLOAT64)


def fits_as_sparse_rows(table: Table, request: Request) -> bool:
    fits = table.sparse and 4 * table.n_rows * table.row_bytes <= memory_limit()
    few = request.n_fixed is not None and _is_few(request.n_fixed, table.n_rows)
    return fits and (few or matrix_work_bytes(table.n_rows) <= memory_limit())


def _is_few(k: int, n_rows: int) -> bool:
    return max(20 * k, _ALWAYS_DIRECT_ROWS) <= n_rows


class SparseRows:
    """The rows as a sparse matrix minus an outer product, over the columns that vary."""

    def __init__(self, table: Table, problem: Problem, weights: Weights) -> None:
        self._width, self._varying = table.columns.width, np.flatnonzero(problem.moments.squares)
        self._roots = np.ones(table.n_rows) if weights is None else np.sqrt(weights.astype(FLOAT64))
        units = np.ones(self._varying.size) if problem.scale is None else 1 / problem.scale[self._varying]
        centre = Centre(*(part[self._varying] for part in problem.moments.centre))
        self._matrix, rest = centre_sparse(table.read()[:, self._varying], centre)
        roots = np.repeat(self._roots, np.diff(self._matrix.indptr))
        values = np.where(roots > 0, self._matrix.data, 0)  # a row of no weight may hold anything
        self._matrix.data, self._rest = values * roots * units[self._matrix.indices], rest * units
        self._by_column = self._matrix.T.tocsr()

    def top_of_gram(self, k: int) -> Eigenpairs:
        roots, overlap = self._roots, self._matrix @ self._rest
        overlap -= roots * np.einsum("i,i", self._rest, self._rest) / 2
        if not _is_few(k, len(roots)):
            gram = (
                (self._matrix @ self._by_column).toarray()
                - np.outer(overlap, roots)
                - np.outer(roots, overlap)
            )
            return cheapest_top(gram, k)

        def multiply(rows: NDArray[Any]) -> NDArray[Any]:
            product = (self._matrix @ (self._by_column @ rows.T)).T
            return product - np.outer(rows @ overlap, roots) - np.outer(rows @ roots, overlap)

        return iterative_top(multiply, len(roots), k)

    def combined(self, combinations: NDArray[Any]) -> NDArray[Any]:
        rows = np.zeros((len(combinations), self._width))
        rest = np.outer(np.einsum("ij,j", combinations, self._roots), self._rest)
        rows[:, self._varying] = (self._by_column @ combinations.T).T - rest
        return rows

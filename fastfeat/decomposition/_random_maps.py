"""The block transforms of the random projections."""

from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from fastfeat._buffers import aligned, round_up
from fastfeat._threads import serial_blas
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._source import Block
from fastfeat.linalg._affine import multiply_sparse
from fastfeat_kernels.extraction.sketches import RADIX, hadamard_of_sparse, project_hadamard, project_sparsely
from fastfeat_kernels.target import VECTOR_BYTES

_DENSE_PRODUCT_DENSITY = 0.25  # above this, a full matrix product is faster
_STRIP_BYTES = 1 << 21
_DENSE_COST = 12  # of one cell in the fast transform, against one stored value for one output


def _require_finite(values: NDArray[Any]) -> None:
    if not np.isfinite(values).all():
        raise NotFiniteError


def _scratch(n_rows: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    lanes = VECTOR_BYTES // dtype.itemsize
    return aligned((round_up(n_rows, lanes), lanes), dtype)


class DenseMap:
    """Maps rows to `rows @ components.T`. Unlike `Affine`, it keeps no packed copy of a matrix that may be huge."""

    def __init__(self, components: NDArray[Any]) -> None:
        self.width, self._weights = len(components), np.ascontiguousarray(components.T)

    def __call__(self, block: Block, out: NDArray[Any]) -> None:
        if isinstance(block, np.ndarray):
            with np.errstate(all="ignore"), serial_blas():
                np.matmul(block, self._weights.astype(out.dtype, copy=False), out=out)
            _require_finite(out)
        elif not multiply_sparse(block, self._weights, np.zeros(self.width), out):
            raise NotFiniteError


class SparseMap:
    """Maps rows to `rows @ components.T`, for sparse components."""

    def __init__(self, components: Any) -> None:
        self.width, self._weights = components.shape[0], components.T.tocsr().astype(np.float64, copy=False)

    def __call__(self, block: Block, out: NDArray[Any]) -> None:
        if not isinstance(block, np.ndarray):
            self.sparse(block).astype(out.dtype, copy=False).toarray(out=out)
        elif self._weights.nnz > _DENSE_PRODUCT_DENSITY * self.width * block.shape[1]:
            DenseMap(self._weights.toarray().T)(block, out)
        else:
            # Unsigned, so that the kernel need not test for negative positions.
            layout = self._weights.indptr.astype(np.uint64), self._weights.indices.astype(np.uint32)
            tile, sums = _scratch(1, out.dtype), _scratch(self.width, out.dtype)
            if not project_sparsely(
                block, *layout, self._weights.data.astype(out.dtype, copy=False), tile, sums, out
            ):
                raise NotFiniteError

    def sparse(self, block: Block) -> Any:
        rows = (scipy.sparse.csr_array(block) if isinstance(block, np.ndarray) else block) @ self._weights
        _require_finite(rows.data)
        return rows


def hadamard_entries(rows: NDArray[Any], columns: NDArray[Any]) -> NDArray[Any]:
    """Return some rows and columns of Sylvester's Hadamard matrix."""
    return 1 - 2 * (np.bitwise_count(rows[:, None] & columns) & 1).astype(np.int8)


class HadamardMap:
    """Maps rows to entries `picks` of the Hadamard transform of `rows * signs`, over the root of their number."""

    def __init__(self, signs: NDArray[Any], picks: NDArray[Any]) -> None:
        self.width, self._signs, self._picks, self._scale = len(picks), signs, picks, len(picks) ** -0.5

    def matrix(self) -> NDArray[Any]:
        entries = hadamard_entries(self._picks, np.arange(len(self._signs)))
        return entries * (self._signs.astype(np.float64) * self._scale)

    def __call__(self, block: Block, out: NDArray[Any]) -> None:
        n_rows, n_columns = block.shape
        if isinstance(block, np.ndarray):
            self._apply_dense(block, out)
        elif 8 * n_columns < block.nnz and 8 * n_columns * self.width < _STRIP_BYTES:  # the matrix is small
            DenseMap(self.matrix())(block, out)
        elif block.nnz * self.width > _DENSE_COST * n_rows * n_columns:
            step = round_up(_STRIP_BYTES // (n_columns * out.itemsize) + 1, VECTOR_BYTES // out.itemsize)
            for start in range(0, n_rows, step):
                self._apply_dense(
                    block[start : start + step].astype(out.dtype).toarray(), out[start : start + step]
                )
        else:
            out[:], values = 0, block.data * self._signs[block.indices] * self._scale
            hadamard_of_sparse(
                block.indptr.astype(np.intp), block.indices.astype(np.intp), values, self._picks, out
            )
            _require_finite(out)

    def _apply_dense(self, block: NDArray[Any], out: NDArray[Any]) -> None:
        run, n_columns = VECTOR_BYTES // out.itemsize, block.shape[1]
        while 2 * run < min(self.width, n_columns):  # a longer run costs a stage, and saves on picking
            run *= RADIX
        signs = aligned((round_up(n_columns, run),), out.dtype)
        signs[:n_columns] = self._signs
        weights = hadamard_entries(np.arange(0, n_columns, run), self._picks) * out.dtype.type(self._scale)
        tile, sums = _scratch(run, out.dtype), _scratch(self.width, out.dtype)
        if not project_hadamard(block, signs, self._picks % run, weights, tile, sums, out):
            raise NotFiniteError

"""The block transform behind every linear method."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._buffers import aligned, round_up
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._source import FLOAT32, FLOAT64, Block
from fastfeat.linalg._centre import Centre, centre_sparse
from fastfeat_kernels.microkernel import WIDTH
from fastfeat_kernels.projection import project
from fastfeat_kernels.target import VECTOR_BYTES

_TILE_ROWS = 64


class Affine:
    """Maps rows to `(rows - centre) @ axes.T + bias`."""

    def __init__(
        self, axes: NDArray[Any], centre: Centre | None = None, bias: NDArray[Any] | float = 0.0
    ) -> None:
        self.width, self.n_inputs = axes.shape
        self._axes, self._bias = axes, bias
        self._centre = centre or Centre(np.zeros(self.n_inputs), np.zeros(self.n_inputs))
        self._packed: dict[Any, tuple[NDArray[Any], ...]] = {}

    def __call__(self, block: Block, out: NDArray[Any]) -> None:
        if not isinstance(block, np.ndarray):
            finite = self._apply_sparse(block, out)
        elif self.n_inputs == 0 or self.width == 0:
            out[:], finite = self._bias, bool(np.isfinite(block).all())
        else:
            finite = self._apply_dense(block, out)
        if not finite:
            raise NotFiniteError

    def apply(self, block: Block) -> NDArray[Any]:
        """Return the mapped block, computed in float64."""
        out = np.empty((block.shape[0], self.width))
        self(block, out)
        return out

    def _apply_dense(self, block: NDArray[Any], out: NDArray[Any]) -> bool:
        dtype = FLOAT32 if block.dtype == out.dtype == FLOAT32 else FLOAT64
        if dtype not in self._packed:
            self._packed[dtype] = self._pack(dtype)
        shift, weights, bias = self._packed[dtype]
        n_rows = min(_TILE_ROWS, round_up(len(block), 16))
        by_column = block.strides[1] != block.itemsize
        tile = aligned((self.n_inputs, n_rows) if by_column else (n_rows, shift.size), dtype)
        return project(block, shift, weights, bias, tile, out)

    def _pack(self, dtype: np.dtype[Any]) -> tuple[NDArray[Any], ...]:
        lanes = VECTOR_BYTES // dtype.itemsize
        span = min(WIDTH * lanes, round_up(self.width, lanes))
        weights = aligned((-(-self.width // span), self.n_inputs, span), dtype)
        for group, start in zip(weights, range(0, self.width, span), strict=True):
            group[:, : self.width - start] = self._axes[start : start + span].T
        shift, bias = np.zeros(round_up(self.n_inputs, lanes), dtype), np.zeros(len(weights) * span, dtype)
        shift[: self.n_inputs], rest = self._centre.split(dtype)
        # Not `@`: a BLAS thread woken here would spin beside the pool.
        bias[: self.width] = self._bias - np.einsum("ij,j", self._axes, rest)
        return shift, weights, bias

    def _apply_sparse(self, block: Block, out: NDArray[Any]) -> bool:
        if "sparse" not in self._packed:
            self._packed["sparse"] = (np.ascontiguousarray(self._axes.T, FLOAT64),)
        (weights,) = self._packed["sparse"]
        shifted, rest = centre_sparse(block, self._centre)
        with np.errstate(all="ignore"):
            np.add(shifted @ weights, self._bias - rest @ weights, out=out)
        return bool(np.isfinite(out).all())

"""The block transform behind every linear method."""

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._buffers import aligned, round_up
from fastfeat._threads import run_all, serial_blas
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._source import FLOAT32, FLOAT64, Block
from fastfeat.linalg._centre import Centre, centre_sparse
from fastfeat_kernels.microkernel import CHAIN, WIDTH
from fastfeat_kernels.projection import SLIM_AXES, SLIM_WIDTH, pack_affine, project, project_slim
from fastfeat_kernels.stored import multiply_stored
from fastfeat_kernels.target import VECTOR_BYTES

_TILE_ROWS = 32  # twice that where columns are read in runs, or the weights outgrow the first-level cache
_FEW_ROWS, _MANY_WEIGHTS = 256, 1 << 15  # which take as long to pack as to multiply
_SHARED_INPUTS = 128
_MOST_SLIM = 3 * VECTOR_BYTES // 16  # outputs: more fill the lanes well enough by themselves


def is_slim(n_outputs: int) -> bool:
    """Return whether `Affine` maps rows to this many outputs about as fast as they can be read."""
    return n_outputs <= _MOST_SLIM


class Affine:
    """Maps rows to `(rows - centre) @ axes.T + bias`."""

    def __init__(
        self, axes: NDArray[Any], centre: Centre | None = None, bias: NDArray[Any] | None = None
    ) -> None:
        self.width, self.n_inputs = axes.shape
        self.light = is_slim(self.width)
        self._given = axes if axes.dtype == FLOAT32 else axes.astype(FLOAT64, copy=False)
        self.bias = np.zeros(self.width) if bias is None else bias
        self.centre = centre or Centre(np.zeros(self.n_inputs), np.zeros(self.n_inputs))
        self._unpacked = False
        self._packed: dict[Any, tuple[NDArray[Any], ...]] = {}

    def for_rows(self, n_rows: int) -> "Affine":
        """Return the map for this many rows in all, which may be too few to repay packing the matrix."""
        if n_rows > min(_FEW_ROWS, 2 * self.width) or self._given.size < _MANY_WEIGHTS:
            return self
        twin = copy.copy(self)
        twin._unpacked = True
        return twin

    @property
    def axes(self) -> NDArray[Any]:
        return self._given.astype(FLOAT64, copy=False)

    def __call__(self, block: Block, out: NDArray[Any]) -> None:
        if not isinstance(block, np.ndarray):
            finite = self._apply_sparse(block, out)
        elif self.n_inputs == 0 or self.width == 0:
            out[:], finite = self.bias, bool(np.isfinite(block).all())
        else:
            finite = self._apply_dense(block, out)
        if not finite:
            raise NotFiniteError

    def apply(self, block: Block) -> NDArray[Any]:
        """Return the mapped block, computed in float64."""
        out = np.empty((block.shape[0], self.width))
        self(block, out)
        return out

    def at(self, point: Centre) -> Centre:
        return Centre(
            self.along(point.minus(self.centre)) + self.bias, np.zeros((*point.fine.shape[:-1], self.width))
        )

    def along(self, directions: NDArray[Any]) -> NDArray[Any]:
        return directions @ self.axes.T

    def _apply_dense(self, block: NDArray[Any], out: NDArray[Any]) -> bool:
        dtype = FLOAT32 if block.dtype == out.dtype == FLOAT32 else FLOAT64
        if self._unpacked:
            return self._apply_unpacked(block, out, dtype)
        if dtype not in self._packed:
            self._packed[dtype] = self._pack(dtype)
        shift, weights, bias = self._packed[dtype]
        if self.light:
            scratch = aligned((CHAIN + len(bias), SLIM_WIDTH * VECTOR_BYTES // dtype.itemsize), dtype)
            return project_slim(block, shift, weights[..., 0], bias, scratch[:CHAIN], scratch[CHAIN:], out)
        by_column = block.strides[1] != block.itemsize
        n_rows = min(_TILE_ROWS * (2 if by_column or len(weights) > 1 else 1), round_up(len(block), 16))
        tile = aligned((self.n_inputs, n_rows) if by_column else (n_rows, shift.size), dtype)
        return project(block, shift, weights, bias, tile, out)

    def _apply_unpacked(self, block: NDArray[Any], out: NDArray[Any], dtype: np.dtype[Any]) -> bool:
        (coarse, fine), axes = self.centre.split(dtype), self._given.astype(dtype, copy=False)

        # Threads that split the inputs, rather than the rows, pack nothing twice.
        n_parts = 2 if self.n_inputs >= _SHARED_INPUTS and len(block) >= _TILE_ROWS else 1
        step, terms = -(-self.n_inputs // n_parts), np.empty((n_parts, len(block) + 1, self.width), dtype)

        def multiply(part: int) -> None:
            own = slice(part * step, (part + 1) * step)
            centred = np.empty_like(block, dtype, shape=(len(block) + 1, len(coarse[own])))
            with np.errstate(all="ignore"):
                np.subtract(block[:, own], coarse[own], out=centred[:-1], dtype=dtype)
                centred[-1] = fine[own]  # one more row costs less than taking it from all
                np.matmul(centred, axes[:, own].T, out=terms[part])

        with serial_blas(), np.errstate(all="ignore"):
            run_all(multiply, range(n_parts))
            total = np.add(terms[0], terms[1], out=terms[0]) if n_parts == 2 else terms[0]
            np.add(total[:-1], (self.bias - total[-1]).astype(dtype), out=out)
        return bool(np.isfinite(out).all())

    def _pack(self, dtype: np.dtype[Any]) -> tuple[NDArray[Any], ...]:
        lanes = VECTOR_BYTES // dtype.itemsize
        if self.light:
            weights = np.zeros((round_up(self.width, SLIM_AXES), self.n_inputs, 1), dtype)
        else:
            span = min(WIDTH * lanes, round_up(self.width, lanes))
            weights = aligned((-(-self.width // span), self.n_inputs, span), dtype)
        shift = np.zeros(round_up(self.n_inputs, lanes), dtype)
        bias = np.zeros(round_up(len(weights) * weights.shape[2], lanes), dtype)
        coarse, fine = self.centre if self.centre.coarse.dtype == dtype else self.centre.split(dtype)
        pack_affine(self._given, coarse, fine, self.bias, shift, weights, bias)
        return shift, weights, bias

    def _apply_sparse(self, block: Block, out: NDArray[Any]) -> bool:
        if "sparse" not in self._packed:
            self._packed["sparse"] = (np.ascontiguousarray(self.axes.T),)
        (weights,) = self._packed["sparse"]
        shifted, rest = centre_sparse(block, self.centre)
        return multiply_sparse(shifted, weights, self.bias - rest @ weights, out)


def multiply_sparse(block: Block, weights: NDArray[Any], bias: NDArray[Any], out: NDArray[Any]) -> bool:
    """Write `block @ weights + bias`, summed in float64, and return whether it is finite."""
    finite = multiply_stored(block.indptr, block.indices, block.data, weights, bias, out)
    return finite and (out.dtype == FLOAT64 or bool(np.isfinite(out).all()))

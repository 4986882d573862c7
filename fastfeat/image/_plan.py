"""A plan: one sliding-window operation, for one shape and dtype, that fills any band of its result."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._buffers import aligned, round_up
from fastfeat._config import require_memory
from fastfeat.image._geometry import Axis
from fastfeat.image._pictures import Layout
from fastfeat.io._source import FLOAT64
from fastfeat_kernels.target import LINE_BYTES, VECTOR_BYTES

_COMPILED = tuple(map(np.dtype, ("uint8", "uint16", "int16", "float32", "float64")))
_KEPT_SCRATCH_BYTES = 2 << 20
_CYCLES_PER_SECOND = 3.5e9


class Plan:
    """Sets the shapes and dtypes that the driver needs. A subclass adds `run`, and its cost."""

    row_step = 1  # bands start at its multiples
    copies = False  # whether `run` wants only the rows of its band, in an array of their own
    inline_seconds = 60e-6  # a shorter job does not repay waking a thread
    seconds: float  # a rough figure for the whole job on one core

    def __init__(
        self, layout: Layout, down: Axis, across: Axis, dtype: Any, planes: tuple[int, int] | None = None
    ) -> None:
        self.layout, self.down, self.across = layout, down, across
        self.dtype = _result_dtype(layout, dtype)
        wide = self.dtype.itemsize > (4 if self.dtype.kind == "f" else 2)
        self.work_dtype = FLOAT64 if wide else layout.float_dtype
        self.lanes = VECTOR_BYTES // self.work_dtype.itemsize
        # What the kernel reads and writes; the driver converts any other dtype a band at a time.
        self.in_dtype = layout.dtype if layout.dtype in _COMPILED else self.work_dtype
        self.out_dtype = self.dtype if self.dtype in _COMPILED else self.work_dtype

        batch, channels = layout.lead[:-1] if planes else layout.lead, layout.channels
        n_in, n_out = planes or (1, 1)
        self.shape = (*batch, *[n_out] * bool(planes), down.n_windows, across.n_windows, *layout.colour)
        self.in_shape = math.prod(batch), n_in, layout.height, layout.width * channels
        self.out_shape = math.prod(batch), n_out, down.n_windows, across.n_windows * channels
        self.n_bytes = math.prod(self.shape) * self.dtype.itemsize
        self.rows = down.sources()

    def run(self, pictures: NDArray[Any], rows: NDArray[Any], out: NDArray[Any], top: int) -> None:
        """Fill `out`, which starts at row `top` of the result. `rows` is that band's part of the row map."""
        raise NotImplementedError

    def estimate(self, cycles_per_vector: float, row_multiple: int = 1, value_multiple: int = 1) -> float:
        """Return the seconds for work on every vector of the result, and for moving the data."""
        n_images, n_planes, n_rows, n_values = self.out_shape
        n_padded = n_images * n_planes * round_up(n_rows, row_multiple) * round_up(n_values, value_multiple)
        traffic = math.prod(self.in_shape) * self.in_dtype.itemsize + self.n_bytes
        return n_padded / self.lanes * cycles_per_vector / _CYCLES_PER_SECOND + traffic / 1e11


def _result_dtype(layout: Layout, asked: Any) -> np.dtype[Any]:
    dtype = layout.float_dtype if asked is None else np.dtype(asked)
    if dtype.kind not in "iuf" and dtype != layout.dtype:
        raise ValueError(f"dtype must be an integer or float type; got {dtype}.")
    return dtype


class Launcher:
    """Calls a kernel with fixed arguments and scratch, which small plans keep between calls."""

    def __init__(
        self, kernel: Any, fixed: tuple[Any, ...], dtype: np.dtype[Any], *scratch: tuple[int, ...]
    ) -> None:
        self._kernel, self._fixed, self._dtype, self._shapes = kernel, fixed, dtype, scratch
        self._entry_point: Callable[..., Any] | None = None
        self._n_bytes = sum(map(math.prod, scratch)) * dtype.itemsize
        self._idle: list[tuple[Any, ...]] = []

    def __call__(self, *leading: Any) -> Any:
        try:
            rest = self._idle.pop()
        except IndexError:
            require_memory(self._n_bytes, "The scratch space of this window", "Use a smaller window")
            rest = (*self._fixed, *(aligned(shape, self._dtype) for shape in self._shapes))
        if self._entry_point is None:
            self._entry_point = self._kernel.specialise(*leading, *rest)
        result = self._entry_point(*leading + rest)
        if self._n_bytes <= _KEPT_SCRATCH_BYTES:
            self._idle.append(rest)
        return result


def odd_pitch(count: int, dtype: np.dtype[Any]) -> int:
    """Round up to an odd number of cache lines, so that successive rows fall into different cache sets."""
    line = LINE_BYTES // dtype.itemsize
    return (-(-count // line) | 1) * line


def converted(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Convert as the kernels do: floats are rounded and saturated into integers, and NaN becomes 0."""
    if dtype.kind not in "iu" or values.dtype.kind != "f":
        return values.astype(dtype, copy=False)
    limits, values = np.iinfo(dtype), np.rint(np.nan_to_num(values, nan=0))
    too_large = values >= float(limits.max)  # the limit itself may round up, out of range
    result = np.where(too_large, 0, np.maximum(values, limits.min)).astype(dtype)
    result[too_large] = limits.max
    return result

"""The plan for the commonest small windows, which need no scratch."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.image._geometry import interleaved
from fastfeat.image._plan import Launcher, Plan
from fastfeat.io._source import FLOAT32, UINT8
from fastfeat_kernels.image.stencil import stencil
from fastfeat_kernels.reductions import Reduction, Sum
from fastfeat_kernels.target import VECTOR_BYTES

# Of pictures and result, by stride. Beyond it, prefetching pays for its instructions.
_CACHED_BYTES = {1: 12 << 20, 2: 1 << 20}
_AHEAD_BYTES = 96 << 10  # of a prefetched band, unless reading its halo again would cost more
_BAND_ROWS = 64


def stencil_or(general: Plan, reduction: Reduction | None, weights: NDArray[Any] | None = None) -> Plan:
    """Return `general`, or a stencil with the same result where that is faster.

    A Sum is the mean of a whole window, and no reduction is the correlation with `weights`.
    """
    down, across, channels = general.down, general.across, general.layout.channels
    sizes = (3,) if reduction is None else (3, 5, 7) if reduction is Sum else (2, 3)
    if not (down.size == across.size in sizes and down.stride == across.stride <= 1 + (channels == 1)):
        return general
    # Edges go value by value, so they must be narrow; and they cannot read a constant.
    if channels * across.dilation > 4 or min(general.rows.min(), across.sources().min()) < 0:
        return general
    plan = StencilPlan(general, reduction, weights)
    return plan if plan.seconds < general.seconds else general


class StencilPlan(Plan):
    inline_seconds = 120e-6  # near the speed of copying, a second core gains less

    def __init__(self, general: Plan, reduction: Reduction | None, weights: NDArray[Any] | None) -> None:
        super().__init__(general.layout, general.down, general.across, general.dtype)
        self.in_dtype, self.out_dtype = general.in_dtype, general.out_dtype
        across, channels = self.across, self.layout.channels
        size, stride, n_values = across.size, across.stride, self.out_shape[3]
        partials = self.work_dtype if reduction in (None, Sum) else self.in_dtype
        if reduction is Sum and self.in_dtype == UINT8 and self.out_dtype in (UINT8, FLOAT32):
            partials = np.dtype(np.uint16)
        self.lanes = VECTOR_BYTES // partials.itemsize

        # Vectors serve the windows that lie inside the picture, with a stride's room after them.
        start = -(-across.before // stride) * channels
        stop = min((across.before + across.length - across.extent + 1) // stride * channels, n_values)
        if stop - start < self.lanes:
            start = stop = 0
        far = math.prod(self.in_shape) * self.in_dtype.itemsize + self.n_bytes > _CACHED_BYTES[stride]
        fitting = _AHEAD_BYTES // (stride * self.in_shape[3] * self.in_dtype.itemsize)
        n_rows = min(max(fitting, 2 * (size - 1)), _BAND_ROWS) if far else _BAND_ROWS
        geometry = start, stop, across.dilation * channels, n_rows, far
        taps = () if weights is None else tuple(weights.ravel().tolist())
        fixed = interleaved(across.sources(), channels), np.empty(0, partials), taps, geometry
        self._launch = Launcher(stencil(reduction, size, stride), fixed, partials)
        n_walks = math.ceil((stop - start) / self.lanes) + n_values - (stop - start)
        self.seconds = self.estimate(1.5 * size * stride * n_walks * self.lanes / n_values)

    def run(self, pictures: NDArray[Any], rows: NDArray[Any], out: NDArray[Any], top: int) -> None:
        self._launch(pictures, rows, out)

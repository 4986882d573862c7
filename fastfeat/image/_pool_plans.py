"""The plans for the mean, maximum and minimum of windows."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._buffers import round_up
from fastfeat.image._geometry import Axis, interleaved
from fastfeat.image._pictures import Layout
from fastfeat.image._plan import Launcher, Plan, odd_pitch
from fastfeat.io._source import FLOAT32, FLOAT64, UINT8
from fastfeat_kernels.image.arg_pooling import best_along_rows
from fastfeat_kernels.image.pooling import LINES, RADIX, WIDTH, pool
from fastfeat_kernels.reductions import Reduction, ScaledSum, Sum
from fastfeat_kernels.target import VECTOR_BYTES

_MAX_TAPS = 8  # in a row or a column, before partial results pay


class _PoolPlan(Plan):
    def _prepare(
        self, op: Reduction, dtype: np.dtype[Any], fills: list[Any], counts: list[NDArray[Any]]
    ) -> None:
        """Set up the kernel, with lines of `dtype`. `counts` are a Sum's divisors, by row and by column."""
        down, across, channels = self.down, self.across, self.layout.channels
        self.lanes = VECTOR_BYTES // dtype.itemsize
        step, n_values = WIDTH * self.lanes, self.in_shape[3]
        columns = interleaved(across.sources(), channels)
        before, after = across.run(channels)
        origin = round_up(before, self.lanes)
        outside = np.r_[:before, after : columns.size]
        level_size = round_up(origin + max(n_values, columns.size - before), step)

        taps, offset, gap, n_left, n_levels = [], origin - before, channels, across.size, 0
        while n_left > _MAX_TAPS:
            taps += [n_levels * level_size + offset + i * gap for i in range(n_left % RADIX)]
            offset, gap, n_left, n_levels = (
                offset + n_left % RADIX * gap,
                gap * RADIX,
                n_left // RADIX,
                n_levels + 1,
            )
        taps += [n_levels * level_size + offset + i * gap for i in range(n_left)]
        regular = across.stride == 1 or (across.stride, channels) == (2, 1)
        picks = interleaved(np.arange(0 if regular else across.n_windows) * across.stride, channels)

        column_counts = np.ones(self.out_shape[3] + step, self.work_dtype)
        column_counts[: self.out_shape[3]] = counts[1].repeat(channels)
        self._row_counts = counts[0].astype(self.work_dtype)
        tall = down.size > _MAX_TAPS * down.stride
        geometry = down.size, down.stride, across.stride, channels, origin, level_size, n_levels
        lines = LINES, odd_pitch((n_levels + 1) * level_size + 2 * step, dtype)
        copied = np.where(columns < 0, lines[1] - 1, columns + origin)[outside]
        pads = np.column_stack([outside + origin - before, copied]).astype(np.uintp)  # no test for wrapping
        fixed = column_counts, op, np.array(fills, dtype), pads, np.array(taps), picks, geometry
        running = not op.sign and self.in_dtype.kind in "iu" and down.stride == 1 and fills[0] in range(256)
        scans = (1 if running else down.size + 1) * tall, odd_pitch(n_values + step, dtype)
        self._launch = Launcher(pool, fixed, dtype, lines, scans)
        self.row_step = math.ceil(down.size / down.stride) * (4 if tall else 1)
        per_line = min(down.size, _MAX_TAPS * down.stride) + (RADIX + 1) * n_levels + len(taps)
        self.seconds = self.estimate(across.stride * per_line + 4 + self.lanes * (not regular), 1, step // 2)

    def run(self, pictures: NDArray[Any], rows: NDArray[Any], out: NDArray[Any], top: int) -> None:
        self._launch(pictures, rows, out, self._row_counts[top:] if top else self._row_counts)


class MeanPlan(_PoolPlan):
    """Sums divided by `counts`, one for each row of windows and one for each column."""

    def __init__(
        self,
        layout: Layout,
        down: Axis,
        across: Axis,
        dtype: Any,
        counts: list[NDArray[Any]],
        fill: float = 0,
    ) -> None:
        super().__init__(layout, down, across, dtype)
        long_sums = down.size > 64 or (self.in_dtype.itemsize == 2 and down.size * across.size > 256)
        self.work_dtype = FLOAT64 if long_sums else self.work_dtype  # float32 would drift
        # 16-bit sums are exact for small windows of bytes, and have twice the lanes.
        of_bytes = self.in_dtype == UINT8 and self.work_dtype == FLOAT32 and fill in range(256)
        area = down.size * across.size
        sums = np.dtype(np.uint16) if of_bytes and area <= 257 else self.work_dtype
        op: Reduction = Sum()
        # Multiplying is faster, and rounds to the same byte where no mean lies nearly half-way between two.
        if of_bytes and area < 4096 and self.out_dtype.kind != "f" and all((c % 2).all() for c in counts):
            op, counts = ScaledSum(), [1 / count for count in counts]
        self._prepare(op, sums, [fill, fill * down.size], counts)


class MeanSkippingNanPlan(Plan):
    copies = True

    def __init__(self, layout: Layout, down: Axis, across: Axis, dtype: Any) -> None:
        super().__init__(layout, down, across, dtype)
        work = self.in_dtype = self.out_dtype = self.work_dtype
        ones = [np.ones(axis.n_windows) for axis in (down, across)]
        self._sums = MeanPlan(layout._replace(dtype=work), down, across, work, ones)
        self.seconds, self.row_step = 4 * self._sums.seconds, self._sums.row_step

    def run(self, pictures: NDArray[Any], rows: NDArray[Any], out: NDArray[Any], top: int) -> None:
        missing, counts = np.isnan(pictures), np.empty(out.shape, out.dtype)
        pictures[missing] = 0
        self._sums.run(pictures, rows, out, top)
        self._sums.run((~missing).astype(out.dtype), rows, counts, top)
        with np.errstate(invalid="ignore"):
            out /= counts


def _ordered_dtype(layout: Layout) -> np.dtype[Any]:
    """Return the dtype in which kernels compare these pixels."""
    kind = layout.dtype.kind
    if layout.dtype.itemsize > 8:
        raise ValueError(f"image cannot be pooled as {layout.dtype}; convert it to float64.")
    return layout.float_dtype if kind == "f" else UINT8 if kind == "b" else layout.dtype.newbyteorder("=")


class ExtremePlan(_PoolPlan):
    def __init__(
        self, layout: Layout, down: Axis, across: Axis, dtype: Any, op: Reduction, skipna: bool
    ) -> None:
        if dtype is not None and not np.can_cast(layout.dtype, dtype):
            raise ValueError(f"out must be able to hold the image's {layout.dtype} values; got {dtype}.")
        super().__init__(layout, down, across, layout.dtype.newbyteorder("=") if dtype is None else dtype)
        values = self.in_dtype = self.out_dtype = _ordered_dtype(layout)
        if values.kind == "f":
            never_wins = np.nan if skipna else -op.sign * np.inf
        else:
            never_wins = np.iinfo(values).min if op.sign > 0 else np.iinfo(values).max
        self._prepare(op, values, [never_wins] * 2, [np.ones(axis.n_windows) for axis in (down, across)])


class IndexPlan(Plan):
    """Where in its picture the extreme of each window lies, as row * width + column."""

    copies = True

    def __init__(self, layout: Layout, down: Axis, across: Axis, largest: bool, skipna: bool) -> None:
        super().__init__(layout, down, across, np.int64)
        self.in_dtype, self.out_dtype, self._order = (
            _ordered_dtype(layout),
            self.dtype,
            (largest, bool(skipna)),
        )
        self.seconds = 3e-9 * math.prod(self.in_shape)
        self.row_step = math.ceil(down.size / down.stride)

    def run(self, pictures: NDArray[Any], rows: NDArray[Any], out: NDArray[Any], top: int) -> None:
        width, channels = self.layout.width, self.layout.channels
        held = self.rows[top * self.down.stride :][: rows.size]
        held = held[held >= 0]
        labels = np.broadcast_to(held[:, None] * width + np.arange(width), (len(out), held.size, width))
        starts, stops = (bound[top : top + out.shape[2]] - held[0] for bound in self.down.bounds())
        queue = np.empty(max(width, held.size), np.intp)
        for channel in range(channels):
            indices = out[:, 0, :, channel::channels]
            shape = len(out), held.size, self.across.n_windows
            by_row = np.empty(shape, pictures.dtype), np.empty(shape, np.int64)
            values = pictures[:, 0, :, channel::channels]
            best_along_rows(values, labels, *self.across.bounds(), *self._order, *by_row, queue)
            best = np.empty(indices.shape, pictures.dtype).mT, indices.mT
            best_along_rows(by_row[0].mT, by_row[1].mT, starts, stops, *self._order, *best, queue)

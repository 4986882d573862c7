"""The ways to correlate with one kernel, and the choice between them."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._buffers import round_up
from fastfeat.image._bank_plan import BankPlan
from fastfeat.image._geometry import Axis, interleaved
from fastfeat.image._pictures import Layout
from fastfeat.image._plan import Launcher, Plan, odd_pitch
from fastfeat.image._stencil_plan import stencil_or
from fastfeat.io._source import FLOAT32, FLOAT64
from fastfeat_kernels.image import direct, fourier

_RING_BYTES = 32 << 10
_TILE_BYTES = 400 << 10
_MIN_FOURIER_TAPS = 120  # under this the gain is too small to give up exact sums of whole numbers
# How much louder than a window its tile may be, by the precision wanted and that of the FFT. 8-bit pictures
# always pass.
_RANGE = {(FLOAT32, FLOAT32): 2.0**8, (FLOAT32, FLOAT64): 2.0**26, (FLOAT64, FLOAT64): 2.0**16}


def cheapest_plan(
    layout: Layout, down: Axis, across: Axis, dtype: Any, kernel: NDArray[Any], fill: float
) -> Plan:
    if (down.stride, across.stride, down.dilation) != (1, 1, 1):
        every_row, every_column = (
            axis._replace(n_windows=(axis.n_windows - 1) * axis.stride + 1, stride=1)
            for axis in (down, across)
        )
        bank = BankPlan(layout, down, across, dtype, kernel[None, None], fill=fill)
        inner = cheapest_plan(layout, every_row._replace(dilation=1), every_column, dtype, kernel, fill)
        return min(bank, ResampledPlan(inner, down, across), key=lambda plan: plan.seconds)
    plain = DirectPlan(layout, down, across, dtype, kernel, fill)
    if kernel.size > 2 * (down.size + across.size) and (factors := _factors(kernel, plain.work_dtype)):
        return DirectPlan(layout, down, across, dtype, factors[0][:, None], fill, factors[1])
    if kernel.size < _MIN_FOURIER_TAPS:
        return stencil_or(plain, None, kernel)
    return min(plain, FourierPlan(plain, kernel, fill), key=lambda plan: plan.seconds)


def _factors(kernel: NDArray[Any], dtype: np.dtype[Any]) -> tuple[NDArray[Any], NDArray[Any]] | None:
    """Return a column and a row whose product is each tap to within its rounding in `dtype`, if there are."""
    i, j = np.unravel_index(np.abs(kernel).argmax(), kernel.shape)
    unit = float(kernel[i, j]) or 1.0
    if abs(unit) < 2**31 and (kernel == kernel.round()).all():  # whole factors keep whole results exact
        unit = np.gcd.reduce(kernel[i].astype(np.int64)) or 1.0
    row = kernel[i] / unit
    column = kernel[:, j] / (row[j] or 1.0)
    error = np.abs(np.outer(column, row) - kernel)
    return (column, row) if (error <= 4 * np.finfo(dtype).eps * np.abs(kernel)).all() else None


class DirectPlan(Plan):
    """Tap by tap: `weights`, and then the row `second` if the kernel is separable."""

    def __init__(
        self,
        layout: Layout,
        down: Axis,
        across: Axis,
        dtype: Any,
        weights: NDArray[Any],
        fill: float,
        second: NDArray[Any] | None = None,
    ) -> None:
        super().__init__(layout, down, across, dtype)
        work, step = self.work_dtype, direct.WIDTH * self.lanes
        self.spacing = across.dilation * layout.channels
        self.halo = (across.size - 1) * self.spacing
        # Beyond the last window, a tile of the FFT reads up to two vectors more.
        self.columns = interleaved(
            across.sources(across.n_windows + across.extent + 2 * self.lanes), layout.channels
        )
        self.columns_run = across.run(layout.channels)

        n_ring = 1 << (direct.ROWS + down.size - 2).bit_length()
        widest = max(_RING_BYTES // (n_ring * work.itemsize), 16 * self.halo, 512)
        strip = _even_strip(self.out_shape[3], widest, step)
        second = np.empty(0) if second is None else second
        fixed = float(fill), np.ascontiguousarray(weights, work), second.astype(work), self.spacing, strip
        scratch = direct.ROWS + n_ring, odd_pitch(strip + self.halo + step, work)
        self.launch = Launcher(direct.correlate, fixed, work, scratch)
        self.row_step = round_up(down.size, direct.ROWS)
        self.seconds = self.estimate(4 + weights.size / 2 + second.size, direct.ROWS, step)

    def run(self, pictures: NDArray[Any], rows: NDArray[Any], out: NDArray[Any], top: int) -> None:
        self.launch(pictures, rows, out, self.columns, self.columns_run)


class ResampledPlan(Plan):
    """A plan without stride or vertical dilation, run on every few rows and then thinned out."""

    def __init__(self, inner: Plan, down: Axis, across: Axis) -> None:
        super().__init__(inner.layout, down, across, inner.dtype)
        self._inner, self.seconds = inner, inner.seconds + 1e-9 * math.prod(self.out_shape) + 5e-6
        self.row_step = -(-inner.row_step * down.dilation // down.stride)

    def run(self, pictures: NDArray[Any], rows: NDArray[Any], out: NDArray[Any], top: int) -> None:
        stride, gap, channels = self.down.stride, self.down.dilation, self.layout.channels
        full = np.empty((len(out), 1, (out.shape[2] - 1) * stride + 1, self._inner.out_shape[3]), out.dtype)
        for first in range(min(gap, full.shape[2])):
            self._inner.run(pictures, np.ascontiguousarray(rows[first::gap]), full[:, :, first::gap], 0)
        for channel in range(channels):
            out[..., channel::channels] = full[:, :, ::stride, channel :: channels * self.across.stride]


def _even_strip(n_values: int, widest: int, step: int) -> int:
    return round_up(math.ceil(n_values / math.ceil(n_values / widest)), step)


class FourierPlan(Plan):
    """By tiles through the FFT. A tile whose range of values would make that show is tried in float64,
    and then goes tap by tap.
    """

    def __init__(self, plain: DirectPlan, kernel: NDArray[Any], fill: float) -> None:
        super().__init__(plain.layout, plain.down, plain.across, plain.dtype)
        self._plain, self._kernel, self._fill = plain, kernel, float(fill)
        self._launchers: dict[np.dtype[Any], Launcher] = {}
        shortest = max(8, 1 << len(kernel).bit_length())
        self.seconds, self._length = min((self._cost(shortest << i), shortest << i) for i in range(4))
        self._n_valid = self._length - len(kernel) + 1
        self.row_step = 2 * self._n_valid
        self._strip = self._strip_for(self._length)

    def _strip_for(self, length: int) -> int:
        halo = self._plain.halo
        widest = max(_TILE_BYTES // (2 * length * self.work_dtype.itemsize) - halo, 3 * halo, 64)
        return _even_strip(self.out_shape[3], widest, fourier.WIDTH * self.lanes)

    def _cost(self, length: int) -> float:
        n_valid, strip = length - len(self._kernel) + 1, self._strip_for(length)
        transform = 1.5 * math.log2(length) * (1 + (2 * length * 64 > _RING_BYTES))
        cycles = transform + (transform + 5) * (1 + self._plain.halo / strip) + 1.1 * self._kernel.shape[1]
        n_tiles = self.out_shape[0] * math.ceil(self.out_shape[2] / (2 * n_valid) * self.out_shape[3] / strip)
        return self.estimate(cycles * length / n_valid, 2 * n_valid, strip) + 3e-6 * n_tiles

    def _launcher(self, work: np.dtype[Any]) -> Launcher:
        if work in self._launchers:
            return self._launchers[work]
        length, bits = self._length, self._length.bit_length() - 1
        reversed_bits = np.arange(length).reshape((2,) * bits).T.ravel()
        spectrum = np.fft.ifft(self._kernel, length, axis=0)[reversed_bits]
        turns = np.exp(2j * np.pi * np.arange(length // 2) / length)
        spectrum, turns = (
            np.stack([z.real, z.imag], axis=-1).astype(work, order="C") for z in (spectrum, turns)
        )
        gain, limits = float(np.abs(self._kernel).sum()), np.finfo(work)
        guard = float(limits.max) / (4 * length) / max(gain, 1), _RANGE[self.work_dtype, work]
        plain = self._plain
        fixed = plain.columns, plain.columns_run, self._fill, spectrum, turns, plain.spacing, self._n_valid
        tile = 2, length, odd_pitch(self._strip + plain.halo + 2 * self.lanes, work)
        noise = 4 * float(limits.eps) * gain
        self._launchers[work] = Launcher(
            fourier.correlate_tile, (*fixed, (*guard, noise)), work, tile, (3, tile[2])
        )
        return self._launchers[work]

    def run(self, pictures: NDArray[Any], rows: NDArray[Any], out: NDArray[Any], top: int) -> None:
        plain, precisions = self._plain, dict.fromkeys([self.work_dtype, FLOAT64])
        for i in range(len(out)):
            for y in range(0, out.shape[2], self.row_step):
                for x in range(0, out.shape[3], self._strip):
                    tile = out[i : i + 1, :, y : y + self.row_step, x : x + self._strip]
                    if not any(
                        self._launcher(work)(pictures[i, 0], rows[y:], tile[0, 0], x) for work in precisions
                    ):
                        run = plain.columns_run[0] - x, plain.columns_run[1] - x
                        plain.launch(pictures[i : i + 1], rows[y:], tile, plain.columns[x:], run)

"""The plan for a filter bank, and for one kernel with a stride or a vertical dilation."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._buffers import round_up
from fastfeat.image._geometry import Axis, interleaved
from fastfeat.image._pictures import Layout
from fastfeat.image._plan import Launcher, Plan, odd_pitch
from fastfeat_kernels.image.bank import SINGLE_WIDTH, filter_bank
from fastfeat_kernels.microkernel import ROWS

_BAND_POSITIONS = 1024  # a block's sums stay in the first-level cache
_BAND_BYTES = 384 << 10  # and the band of all planes in the second


class BankPlan(Plan):
    """`kernels` is (filters, planes of a group, height, width). Without `groups`, a picture is one plane."""

    def __init__(
        self,
        layout: Layout,
        down: Axis,
        across: Axis,
        dtype: Any,
        kernels: NDArray[Any],
        *,
        fill: float = 0.0,
        groups: int | None = None,
        bias: NDArray[Any] | None = None,
        floor: float = -np.inf,
        pool: int = 1,
    ) -> None:
        n_filters, n_planes = kernels.shape[:2]
        planes = (n_planes * groups, n_filters) if groups else None
        super().__init__(layout, _pooled(down, pool), _pooled(across, pool), dtype, planes)
        work, channels = self.work_dtype, layout.channels

        row_shifts, row_phases, row_phase_of = _phases(down)
        column_shifts, column_phases, column_phase_of = _phases(across)
        n_columns = self.across.n_windows * pool + int(column_shifts[-1])
        sources = across.sources(n_columns * across.stride).reshape(n_columns, across.stride)
        columns = interleaved(sources.T[column_phases], channels)
        run = across.run(channels) if across.stride == 1 else (0, 0)
        phases = np.array([(y, x) for y in row_phases for x in range(len(column_phases))])

        pitch, halo, n_slots = columns.shape[1], int(row_shifts[-1]), n_planes * len(phases)
        n_positions = min(_BAND_POSITIONS, _BAND_BYTES // (n_slots * work.itemsize))
        n_bands = math.ceil(self.down.n_windows / max(n_positions // (pitch * pool), -(-2 * halo // pool), 1))
        band = math.ceil(self.down.n_windows / n_bands)
        plane_size = odd_pitch((band * pool + halo) * pitch, work)
        slots = row_phase_of[:, None] * len(column_phases) + column_phase_of
        offsets = slots * plane_size + row_shifts[:, None] * pitch + column_shifts * channels
        taps = (np.arange(n_planes)[:, None, None] * len(phases) * plane_size + offsets).ravel()

        weights = _in_blocks(kernels.reshape(groups or 1, -1, taps.size), work)
        bias = np.zeros(n_filters, work) if bias is None else bias.astype(work)
        geometry = down.stride, pool, band, halo, plane_size
        fixed = columns, run, float(fill), phases, taps, weights, bias, float(floor), geometry
        slack = (SINGLE_WIDTH + 2) * self.lanes
        flat, sums = (
            (n_slots * plane_size + pitch + slack,),
            (ROWS, odd_pitch(band * pool * pitch + slack, work)),
        )
        self._launch = Launcher(filter_bank, fixed, work, flat, sums)
        gathering = self.lanes * len(phases) * (across.stride > 1) / n_filters
        self.seconds = self.estimate(pool * pool * (3 + taps.size / 2 + n_planes * gathering))
        self.row_step = band

    def run(self, pictures: NDArray[Any], rows: NDArray[Any], out: NDArray[Any], top: int) -> None:
        self._launch(pictures, rows, out)


def _pooled(axis: Axis, pool: int) -> Axis:
    """Return the windows of the picture that each pooled result depends on."""
    if axis.n_windows < pool:
        raise ValueError(f"pool={pool} does not fit in the {axis.n_windows} pixels that the kernels leave.")
    size = (pool - 1) * axis.stride + axis.extent
    return axis._replace(size=size, n_windows=axis.n_windows // pool, stride=axis.stride * pool, dilation=1)


def _phases(axis: Axis) -> tuple[NDArray[Any], ...]:
    """Return each tap's shift in whole strides, the remainders that occur, and which one each tap has."""
    shifts, remainders = np.divmod(np.arange(axis.size) * axis.dilation, axis.stride)
    return shifts, *np.unique(remainders, return_inverse=True)


def _in_blocks(kernels: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    n_groups, n_filters, n_taps = kernels.shape
    size = ROWS if 2 * n_filters >= ROWS else 1
    padded = np.zeros((n_groups, round_up(n_filters, size), n_taps), dtype)
    padded[:, :n_filters] = kernels
    return np.ascontiguousarray(padded.reshape(n_groups, -1, size, n_taps).swapaxes(2, 3))

"""Running the warp kernels over a batch: boundaries, dtypes, scratch and threads."""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._buffers import aligned
from fastfeat._config import require_memory
from fastfeat._threads import run_all
from fastfeat.augment._batch import Batch
from fastfeat.augment._draws import Draws
from fastfeat.augment._elastic import Field, padded_width
from fastfeat.image._geometry import Axis, interleaved
from fastfeat.image._plan import converted
from fastfeat.io._source import FLOAT32, UINT8
from fastfeat_kernels.augment.warp import warp_linear, warp_nearest
from fastfeat_kernels.target import LINE_BYTES

_MAX_SIDE = 1 << 22  # positions are float32, and must hold half pixels
_STRIP_PIXELS = 1024  # whose list of sources stays in the first-level cache
_TASK_PIXELS = 1 << 17, 1 << 19  # from what repays a thread, to what keeps converted copies small
_BAND_PIXELS = 1 << 19


def framed_axis(length: int, boundary: str) -> Axis:
    """Return an axis whose sources start one pixel before the picture."""
    return Axis.for_filter(length, 3, "same", boundary)


class Resampler:
    """Warps one batch. Labels, which are `nearest`, are copied bit for bit."""

    def __init__(self, batch: Batch, field: Field, boundary: str, fill: Any, nearest: bool) -> None:
        self._batch, self._field, self._nearest = batch, field, nearest
        layout, (planes, height, width, channels) = batch.layout, batch.sample_shape
        if max(height, width) > _MAX_SIDE or (height + 3) * (width + 3) * min(channels, 4) >= 1 << 31:
            raise ValueError(
                f"A picture of {height:,} x {width:,} pixels is too large to warp. Cut it into tiles."
            )
        if nearest:
            self._dtype = np.dtype(f"u{layout.dtype.itemsize}")
            self._fill = np.array([fill], layout.dtype).view(self._dtype)
        else:
            self._dtype = UINT8 if layout.dtype in (UINT8, bool) else layout.float_dtype
            self._fill = np.array([fill], layout.dtype).astype(self._dtype)
        # Any other number of channels is split into planes.
        self._channels = channels if channels in (3, 4) and not nearest else 1
        down, across = framed_axis(height, boundary), framed_axis(width, boundary)
        self._maps = down.sources(height + 3), interleaved(across.sources(width + 3), self._channels)
        self._folds = np.array([_fold(down), _fold(across)], FLOAT32)
        self._strip = max(_STRIP_PIXELS // width, 1)
        frame_size = len(self._maps[0]) * len(self._maps[1]) + LINE_BYTES
        self._frame_shape = planes * channels // self._channels, frame_size
        require_memory(
            self._frame_shape[0] * frame_size * self._dtype.itemsize,
            "A copy of one image",
            "Cut it into tiles",
        )
        self._idle: list[tuple[Any, ...]] = []

    def __call__(self, matrices: NDArray[Any], draws: Draws) -> NDArray[Any]:
        batch, (planes, height, width, _) = self._batch, self._batch.sample_shape
        out = np.empty((batch.n_samples, *batch.sample_shape), batch.array.dtype)
        if out.size:
            pixels = planes * height * width
            count = max(min(max(len(out) * pixels // 8, _TASK_PIXELS[0]), _TASK_PIXELS[1]) // pixels, 1)
            # Each band copies the whole picture, so bands serve only where images are too few to share out.
            band = -(-height // max(min(pixels // _BAND_PIXELS, 4 // len(out)), 1))
            tasks = itertools.product(_cut(len(out), count), _cut(height, band))
            run_all(lambda task: self._run(matrices, draws, *task, out), tasks)
        return out.reshape(batch.array.shape)

    def _run(
        self, matrices: NDArray[Any], draws: Draws, samples: slice, rows: slice, out: NDArray[Any]
    ) -> None:
        pictures, target = self._batch.read(samples), out[samples]
        if self._nearest:
            pictures, target = pictures.view(self._dtype), target.view(self._dtype)
        if self._channels != pictures.shape[-1]:
            pictures, target = (np.moveaxis(array, -1, 2)[..., None] for array in (pictures, target))
        pictures = np.require(pictures, self._dtype, "CA")
        direct = target.dtype == self._dtype and target.flags.c_contiguous
        result = target if direct else np.empty_like(pictures)
        shape = len(pictures), self._frame_shape[0]
        try:
            frame, scratch = self._idle.pop()
        except IndexError:
            frame, scratch = self._buffers()
        (warp_nearest if self._nearest else warp_linear)(
            pictures.reshape(*shape, pictures.shape[-3], -1),
            matrices[samples],
            self._field.knots(draws, samples),
            frame,
            self._folds,
            self._field.spline,
            scratch,
            self._channels,
            (rows.start, rows.stop, self._strip),
            result.reshape(*shape, -1),
        )
        self._idle.append((frame, scratch))
        if not direct:
            target[..., rows, :, :] = converted(result[..., rows, :, :], target.dtype)

    def _buffers(self) -> tuple[Any, ...]:
        width = self._batch.layout.width
        padded, listed = padded_width(width), padded_width(self._strip * width) + padded_width(1)
        frame = aligned(self._frame_shape, self._dtype, zeroed=False), *self._maps, self._fill
        shifts = aligned((self._field.n_knots[0], 2, padded), FLOAT32)
        corners, weights = aligned((listed,), np.dtype(np.int32)), aligned((2, listed), FLOAT32)
        return frame, (np.arange(padded, dtype=FLOAT32), shifts, corners, weights)


def _fold(axis: Axis) -> tuple[float, ...]:
    """Return the origin, period and phase with which an axis repeats, and its last position, in the frame."""
    n = axis.length
    repeats = {"reflect": (0.5, 2 * n, 0.5), "mirror": (1, 2 * n - 2, 0.5), "wrap": (1, n, 0)}
    return *repeats.get(axis.boundary, (0, 0, 0)), n + 1


def _cut(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]

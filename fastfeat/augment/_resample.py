"""Running the warp kernels over a batch: boundaries, dtypes, scratch and threads."""

import contextlib
import math
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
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
from fastfeat.image._plan import converted, odd_pitch
from fastfeat.io._source import FLOAT32, UINT8
from fastfeat_kernels.augment.warp import Band, Fold, Folds, Frame, Scratch, warper
from fastfeat_kernels.target import LINE_BYTES

_MAX_SIDE = 1 << 22  # positions are float32, and must hold half pixels
_STRIP_PIXELS = 1024  # whose list of sources stays in the first-level cache
_TASK_PIXELS = 1 << 17, 1 << 19  # from what repays a thread, to what keeps converted copies small


def framed_axis(length: int, boundary: str) -> Axis:
    """Return an axis whose sources start one pixel before the picture."""
    return Axis.for_filter(length, 3, "same", boundary)


class Resampler:
    """Warps one batch. Labels, which are `nearest`, are copied bit for bit."""

    def __init__(self, batch: Batch, field: Field, boundary: str, fill: Any, nearest: bool) -> None:
        self._batch, self._field, self._nearest = batch, field, nearest
        layout, (planes, height, width, channels) = batch.layout, batch.sample_shape
        if nearest:
            self._dtype = np.dtype(f"u{layout.dtype.itemsize}")
            self._fill = np.array([fill], layout.dtype).view(self._dtype)
        else:
            self._dtype = UINT8 if layout.dtype in (UINT8, bool) else layout.float_dtype
            self._fill = np.array([fill], layout.dtype).astype(self._dtype)
        # The kernel converts 16-bit integers on its way, which is far faster than doing it around it.
        self._stored = layout.dtype if layout.dtype in (np.uint16, np.int16) and not nearest else self._dtype
        # Any other number of channels is split into planes.
        self._channels = channels if channels in (3, 4) and not nearest else 1
        self._maps, self._folds = _edges(height, width, self._channels, boundary)
        self._strip = max(_STRIP_PIXELS // width, 1)
        self._pitch = odd_pitch(len(self._maps[1]) + LINE_BYTES // self._dtype.itemsize, self._dtype)
        self._frame_shape = planes * channels // self._channels, (height + 3) * self._pitch
        if max(height, width) > _MAX_SIDE or self._frame_shape[1] >= 1 << 31:
            raise ValueError(
                f"A picture of {height:,} x {width:,} pixels is too large to warp. Cut it into tiles."
            )
        require_memory(
            math.prod(self._frame_shape) * self._dtype.itemsize, "A copy of one image", "Cut it into tiles"
        )
        self._frames, self._scratches = _Spares(), _Spares()

    def __call__(self, matrices: NDArray[Any], draws: Draws) -> NDArray[Any]:
        batch, (planes, height, width, _) = self._batch, self._batch.sample_shape
        out = np.empty((batch.n_samples, *batch.sample_shape), batch.array.dtype)
        pixels, (least, most) = planes * height * width, _TASK_PIXELS
        if pixels > most:  # the threads share one image, and so one frame
            for samples in _cut(len(out), 1):
                self._run(matrices, draws, out, min(pixels // least, height), samples)
        elif pixels:
            count = max(min(max(len(out) * pixels // 8, least), most) // pixels, 1)
            run_all(partial(self._run, matrices, draws, out, 1), _cut(len(out), count))
        return out.reshape(batch.array.shape)

    def _run(
        self, matrices: NDArray[Any], draws: Draws, out: NDArray[Any], n_bands: int, samples: slice
    ) -> None:
        pictures, target, height = self._batch.read(samples), out[samples], self._batch.layout.height
        if self._nearest:
            pictures, target = pictures.view(self._dtype), target.view(self._dtype)
        if self._channels != pictures.shape[-1]:
            pictures, target = (np.moveaxis(array, -1, 2)[..., None] for array in (pictures, target))
        pictures = np.require(pictures, self._stored, ["C", "A"])
        direct = target.dtype == self._stored and target.flags.c_contiguous
        result = target if direct else np.empty_like(pictures)
        lead, knots = (len(pictures), self._frame_shape[0]), self._field.knots(draws, samples)
        kernel = warper(self._nearest)

        def warp(band: Band) -> None:
            with self._scratches.borrow(self._new_scratch) as scratch:
                kernel(
                    pictures.reshape(*lead, height, -1),
                    matrices[samples],
                    knots,
                    frame,
                    self._folds,
                    self._field.spline,
                    scratch,
                    self._channels,
                    self._strip,
                    band,
                    result.reshape(*lead, -1),
                )

        with self._frames.borrow(self._new_frame) as frame:
            if n_bands == 1:
                warp((0, height + 3, 0, height))
            else:
                step = -(-height // n_bands)
                run_all(warp, [(rows.start, rows.stop, 0, 0) for rows in _cut(height + 3, 4 * step)])
                run_all(warp, [(0, 0, rows.start, rows.stop) for rows in _cut(height, step)])
        if not direct:
            target[...] = converted(result, target.dtype)

    def _new_frame(self) -> Frame:
        return aligned(self._frame_shape, self._dtype, zeroed=False), *self._maps, self._fill, self._pitch

    def _new_scratch(self) -> Scratch:
        width = self._batch.layout.width
        padded, listed = padded_width(width), padded_width(self._strip * width) + padded_width(1)
        shifts = aligned((self._field.n_knots[0], 2, padded), FLOAT32)
        corners, weights = aligned((listed,), np.dtype(np.int32)), aligned((2, listed), FLOAT32)
        return np.arange(padded, dtype=FLOAT32), shifts, corners, weights


class _Spares:
    """Buffers that tasks take turns with, since fresh pages cost as much as copying into them."""

    def __init__(self) -> None:
        self._idle: list[Any] = []

    @contextlib.contextmanager
    def borrow(self, make: Callable[[], Any]) -> Iterator[Any]:
        try:
            buffers = self._idle.pop()
        except IndexError:
            buffers = make()
        yield buffers
        self._idle.append(buffers)


@lru_cache(maxsize=4)
def _edges(height: int, width: int, channels: int, boundary: str) -> tuple[tuple[Any, Any], Folds]:
    """Return the row and the value of a row behind each of the frame's, and how the two axes repeat."""
    down, across = framed_axis(height, boundary), framed_axis(width, boundary)
    maps = down.sources(height + 3), interleaved(across.sources(width + 3), channels)
    return maps, (_fold(down), _fold(across))


def _fold(axis: Axis) -> Fold:
    n = float(axis.length)
    repeats = {"reflect": (0.5, 2 * n, 0.5), "mirror": (1.0, 2 * n - 2, 0.5), "wrap": (1.0, n, 0.0)}
    return *repeats.get(axis.boundary, (0.0, 0.0, 0.0)), n + 1


def _cut(length: int, step: int) -> list[slice]:
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]

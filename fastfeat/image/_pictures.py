"""The user's pictures, in memory or in a file, as numbered lines of values."""

import itertools
import math
import os
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastfeat.io._npy import NpyFile
from fastfeat.io._paths import npy_path
from fastfeat.io._source import FLOAT32, FLOAT64

Pictures = NDArray[Any] | NpyFile


class Layout(NamedTuple):
    """How an array's axes divide into batch, picture and interleaved colour."""

    lead: tuple[int, ...]
    height: int
    width: int
    colour: tuple[int, ...]
    dtype: np.dtype[Any]

    @classmethod
    def of(cls, shape: tuple[int, ...], dtype: np.dtype[Any], channel_axis: int | None) -> "Layout":
        if dtype.kind not in "biuf":
            raise ValueError(f"image must hold real numbers; got dtype {dtype}.")
        n_needed = 2 if channel_axis is None else 3
        if len(shape) < n_needed:
            raise ValueError(f"image needs at least {n_needed} axes with {channel_axis=}; got shape {shape}.")
        if channel_axis not in (None, -1, len(shape) - 1, *range(-len(shape), -2), *range(len(shape) - 2)):
            raise ValueError(f"channel_axis must be last, or before rows and columns; got {channel_axis!r}.")
        end = len(shape) - (channel_axis in (-1, len(shape) - 1))
        if 0 in shape[end - 2 :]:
            raise ValueError(f"image has no pixels: its shape is {shape}.")
        return cls(shape[: end - 2], shape[end - 2], shape[end - 1], shape[end:], dtype)

    @property
    def channels(self) -> int:
        return math.prod(self.colour)

    @property
    def float_dtype(self) -> np.dtype[Any]:
        """The narrowest float that holds every pixel."""
        return FLOAT32 if self.dtype.itemsize <= (4 if self.dtype.kind == "f" else 2) else FLOAT64


def image_shape_of(row_shape: tuple[int, ...], image_shape: Any) -> tuple[int, ...]:
    """Return the shape of one image, from that of a row and the user's `image_shape`."""
    if image_shape is None:
        return row_shape
    try:
        shape = np.broadcast_to(0, math.prod(row_shape)).reshape(image_shape).shape
    except (TypeError, ValueError):
        shape = None
    if shape is None or (len(row_shape) > 1 and shape != row_shape):
        raise ValueError(
            f"image_shape={image_shape} does not fit rows of shape {row_shape} (n_features={math.prod(row_shape)})."
        )
    return shape


def open_pictures(image: Any) -> Pictures:
    if isinstance(image, str | os.PathLike):
        return NpyFile(npy_path(image)).row_major()
    if np.ma.is_masked(image):
        raise ValueError("image has masked pixels. Fill them first, with NaN if they are missing.")
    return np.asarray(image)


def origin_of(pictures: Pictures) -> Any:
    return pictures.path if isinstance(pictures, NpyFile) else pictures


def as_lines(array: Any, shape: tuple[int, ...], dtype: np.dtype[Any]) -> NDArray[Any] | None:
    """Return a view of this shape that kernels can use as it is, if there is one."""
    if not (isinstance(array, np.ndarray) and array.dtype == dtype and array.flags.aligned):
        return None
    try:
        view = array.reshape(shape, copy=False)
    except ValueError:
        return None
    return view if view.strides[-1] == dtype.itemsize or shape[-1] == 1 else None


def line_numbers(shape: tuple[int, ...], images: slice, rows: NDArray[Any]) -> NDArray[Any]:
    """Number the given rows of every plane of some images, in an array of (images, planes, rows, values)."""
    planes = np.arange(images.start * shape[1], images.stop * shape[1])
    return (planes[:, None] * shape[2] + rows).ravel()


def read_lines(pictures: Pictures, n_line_axes: int, numbers: NDArray[Any]) -> NDArray[Any]:
    """Copy out lines, each of which is the last `n_line_axes` axes."""
    lead, line = pictures.shape[:-n_line_axes], pictures.shape[-n_line_axes:]
    if not isinstance(pictures, NpyFile):
        return pictures[np.unravel_index(numbers, lead)]
    lines = np.empty((len(numbers), *line), pictures.dtype)
    pictures.read_into((numbers[run.start] * math.prod(line), lines[run]) for run in runs(numbers))
    return lines


def runs(numbers: NDArray[Any]) -> list[slice]:
    """Cut a sequence where it does not count up by one."""
    cuts = [0, *(np.flatnonzero(np.diff(numbers) != 1) + 1).tolist(), len(numbers)]
    return [slice(start, stop) for start, stop in itertools.pairwise(cuts) if stop > start]

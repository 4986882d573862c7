"""How the axes of a batch divide into samples, planes, picture and colour."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastfeat.image._pictures import Layout, open_pictures
from fastfeat.io._npy import NpyFile


class Batch(NamedTuple):
    array: NDArray[Any]
    layout: Layout
    batched: bool  # whether the first axis counts samples

    @classmethod
    def of_images(cls, images: Any, channel_axis: int | None) -> "Batch":
        array = _open(images)
        shape, layout = array.shape, Layout.of(array.shape, array.dtype, channel_axis)
        if channel_axis is None and len(shape) > 2 and shape[-1] <= 4 < min(shape[-3:-1]):
            raise ValueError(
                f"Images of shape {shape} look like colour last. Set channel_axis to -1; or, if they are this "
                "narrow, give them a second axis of channels and set it to 1."
            )
        channels_lead = channel_axis in (0, -len(shape))
        if channels_lead and len(shape) > 3:
            raise ValueError(f"The first axis of {shape} counts the images, so it cannot be {channel_axis=}.")
        return cls(array, layout, bool(layout.lead) and not channels_lead)

    def with_masks(self, masks: Any) -> "Batch":
        """Return label masks that go with these images, and may have channels of their own."""
        array, mine = _open(masks), self.layout
        if array.dtype.kind not in "biuf" or array.itemsize > 8:
            raise ValueError(f"masks must hold integers, booleans or floats; got dtype {array.dtype}.")
        colour = bool(mine.colour) and array.ndim == self.array.ndim
        picture = array.shape[: array.ndim - colour][self.batched :][-2:]
        if picture != (mine.height, mine.width) or (self.batched and len(array) != self.n_samples):
            raise ValueError(
                f"masks must match the images in number, height and width; got shapes {array.shape} and "
                f"{self.array.shape}."
            )
        return Batch(array, Layout.of(array.shape, array.dtype, -1 if colour else None), self.batched)

    @property
    def n_samples(self) -> int:
        return len(self.array) if self.batched else 1

    @property
    def sample_shape(self) -> tuple[int, int, int, int]:
        """Planes, height, width and channels."""
        layout = self.layout
        return math.prod(layout.lead[self.batched :]), layout.height, layout.width, layout.channels

    def read(self, samples: slice) -> NDArray[Any]:
        return (self.array[samples] if self.batched else self.array).reshape(-1, *self.sample_shape)


def _open(images: Any) -> NDArray[Any]:
    pictures = open_pictures(images)
    return np.load(pictures.path, mmap_mode="r") if isinstance(pictures, NpyFile) else pictures

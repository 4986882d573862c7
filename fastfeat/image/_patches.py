"""Patches of pictures as a table that is never stored."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.image._geometry import Axis, pair
from fastfeat.image._pictures import Layout, open_pictures, origin_of, read_lines
from fastfeat.io._arrays import as_block
from fastfeat.io._scan import Scan, scan
from fastfeat.io._source import ALL, Block, Table
from fastfeat_kernels.image.patches import cut_patches


def patches(
    images: Any,
    size: int | tuple[int, int],
    stride: int | tuple[int, int] = 1,
    *,
    channel_axis: int | None = None,
) -> Scan:
    """Return a source with one flattened patch a row, cut only as it is read.

    It goes wherever `X` does, and iterates as blocks. Patches come picture by picture, in reading order.

    Parameters
    ----------
    images : array or .npy path
        The last two axes are the picture, and any before them a batch.
    size, stride : int or (rows, columns)
    channel_axis : {None, -1}
        With -1, a patch holds every channel, in (row, column, channel) order.

    Examples
    --------
    >>> import numpy as np, fastfeat as ff
    >>> np.vstack(list(ff.image.patches([[1, 2, 3], [4, 5, 6]], 2)))
    array([[1., 2., 4., 5.],
           [2., 3., 5., 6.]])
    """
    return scan(PatchTable(images, pair(size, "size"), pair(stride, "stride"), channel_axis))


class PatchTable(Table):
    def __init__(
        self, images: Any, size: tuple[int, int], stride: tuple[int, int], channel_axis: int | None
    ) -> None:
        self._pictures, self._size = open_pictures(images), size
        self._layout = layout = Layout.of(self._pictures.shape, self._pictures.dtype, channel_axis)
        if channel_axis is not None and not layout.colour:
            raise ValueError(
                "patches needs channels last. Use np.moveaxis(images, channel_axis, -1) and channel_axis=-1."
            )
        self._down = Axis.for_pool(layout.height, size[0], stride[0], 0, ceil_mode=False)
        self._across = Axis.for_pool(layout.width, size[1], stride[1], 0, ceil_mode=False)
        n_rows = math.prod(layout.lead) * self._down.n_windows * self._across.n_windows
        super().__init__((n_rows, math.prod(size) * layout.channels), layout.dtype)
        self.origin = origin_of(self._pictures)

    def read(self, rows: slice = ALL, columns: slice = ALL) -> Block:
        wanted, per_strip = range(self.n_rows)[rows], self._across.n_windows
        first, skipped = divmod(wanted.start, per_strip)
        lines, strips = self._strips(np.arange(first, -(-wanted.stop // per_strip)))
        (height, width), channels = self._size, self._layout.channels
        out = np.empty((len(wanted), height, width * channels), lines.dtype)
        cut_patches(lines, strips, per_strip, self._across.stride * channels, skipped, out)
        return out.reshape(-1, self.columns.width)[:, columns]

    def _strips(self, numbers: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return some lines of pixels, and which of them lie under each row of patches."""
        images, tops = np.divmod(numbers, self._down.n_windows)
        lines = (images * self._layout.height + tops * self._down.stride)[:, None] + np.arange(self._size[0])
        needed, order = np.unique(lines, return_inverse=True)
        pixels = read_lines(self._pictures, 1 + len(self._layout.colour), needed).reshape(len(needed), -1)
        return np.ascontiguousarray(as_block(pixels, self.dtype)), order.reshape(lines.shape)

"""Pooling, with PyTorch's geometry."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.image._convolution import Pair
from fastfeat.image._driver import slide
from fastfeat.image._geometry import Axis, pair
from fastfeat.image._pictures import Layout
from fastfeat.image._plan import Plan
from fastfeat.image._pool_plans import ExtremePlan, IndexPlan, MeanPlan, MeanSkippingNanPlan
from fastfeat.image._stencil_plan import stencil_or
from fastfeat_kernels.reductions import Max, MaxSkippingNan, Min, MinSkippingNan


def max_pool2d(
    image: Any,
    size: Pair,
    stride: Pair | None = None,
    *,
    padding: Pair = 0,
    ceil_mode: bool = False,
    channel_axis: int | None = None,
    skipna: bool = False,
    return_indices: bool = False,
    out: Any = None,
) -> Any:
    """Return the maximum of each window, in the image's dtype.

    Parameters
    ----------
    image : array or .npy path
        The last two axes are the picture, and any before them a batch.
    size, stride : int or (rows, columns)
        By default the stride is the size.
    padding : int or (rows, columns)
        How far windows may overhang each edge. Padding is never counted as data.
    ceil_mode : bool
        Keep a last window that overhangs further, if it starts inside the picture.
    channel_axis : int, optional
        -1 for interleaved colour.
    skipna : bool
        Ignore NaN, unless a window holds nothing else. By default a window that holds NaN gives NaN.
    return_indices : bool
        Also return where each result lies in its picture, as `row * width + column`; of ties, the first.
    out : array or .npy path, optional
        Where the values go, band by band. A file is returned as a read-only memory map.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.image.max_pool2d([[1, 2, 8, 0], [4, 3, 6, 7]], 2, return_indices=True)
    (array([[4, 8]]), array([[4, 2]]))
    """
    return _extreme(image, channel_axis, out, return_indices, True, skipna, size, stride, padding, ceil_mode)


def min_pool2d(
    image: Any,
    size: Pair,
    stride: Pair | None = None,
    *,
    padding: Pair = 0,
    ceil_mode: bool = False,
    channel_axis: int | None = None,
    skipna: bool = False,
    return_indices: bool = False,
    out: Any = None,
) -> Any:
    """Return the minimum of each window, in the image's dtype. The parameters are those of `max_pool2d`.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.image.min_pool2d([[1, 2, 8, 0], [4, 3, 6, 7]], 2)
    array([[1, 0]])
    """
    return _extreme(image, channel_axis, out, return_indices, False, skipna, size, stride, padding, ceil_mode)


def avg_pool2d(
    image: Any,
    size: Pair,
    stride: Pair | None = None,
    *,
    padding: Pair = 0,
    ceil_mode: bool = False,
    channel_axis: int | None = None,
    skipna: bool = False,
    out: Any = None,
) -> NDArray[Any]:
    """Return the mean of the pixels in each window, as floats. The parameters are those of `max_pool2d`.

    Examples
    --------
    >>> import numpy as np, fastfeat as ff
    >>> ff.image.avg_pool2d(np.full((3, 3), -4), 2, ceil_mode=True)
    array([[-4., -4.],
           [-4., -4.]])
    """
    return slide(image, channel_axis, None, out, _plan_mean, skipna, size, stride, padding, ceil_mode)


def _extreme(image: Any, channel_axis: int | None, out: Any, return_indices: bool, *options: Any) -> Any:
    if not return_indices:
        return slide(image, channel_axis, None, out, _plan_extreme, *options)
    indices = slide(
        image, channel_axis, None, None, _plan_indices, *options
    )  # first, so a failure spares `out`
    return slide(image, channel_axis, None, out, _plan_extreme, *options), indices


def _axes(
    layout: Layout, size: Pair, stride: Pair | None, padding: Pair, ceil_mode: bool
) -> tuple[Axis, Axis]:
    sizes = pair(size, "size")
    strides = sizes if stride is None else pair(stride, "stride")
    options = zip((layout.height, layout.width), sizes, strides, pair(padding, "padding", 0), strict=True)
    down, across = (Axis.for_pool(*each, ceil_mode) for each in options)
    return down, across


def _plan_extreme(layout: Layout, dtype: Any, largest: bool, skipna: bool, *geometry: Any) -> Plan:
    skipna = skipna and layout.dtype.kind == "f"
    op = (MaxSkippingNan if largest else MinSkippingNan) if skipna else (Max if largest else Min)
    return stencil_or(ExtremePlan(layout, *_axes(layout, *geometry), dtype, op(), skipna), op)


def _plan_indices(layout: Layout, _dtype: Any, largest: bool, skipna: bool, *geometry: Any) -> Plan:
    return IndexPlan(layout, *_axes(layout, *geometry), largest, skipna)


def _plan_mean(layout: Layout, dtype: Any, skipna: bool, *geometry: Any) -> Plan:
    axes = _axes(layout, *geometry)
    if skipna and layout.dtype.kind == "f":
        return MeanSkippingNanPlan(layout, *axes, dtype)
    return MeanPlan(layout, *axes, dtype, [np.subtract(*axis.bounds()[::-1]) for axis in axes])

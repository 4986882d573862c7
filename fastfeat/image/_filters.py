"""Named filters, on the plans of correlation and pooling."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.image._convolution import Pair, checked_fill, freeze, plan_kernel
from fastfeat.image._correlation_plans import DirectPlan
from fastfeat.image._driver import slide
from fastfeat.image._geometry import Axis, pair
from fastfeat.image._pictures import Layout
from fastfeat.image._plan import Plan
from fastfeat.image._pool_plans import MeanPlan
from fastfeat.image._stencil_plan import stencil_or
from fastfeat_kernels.reductions import Sum

_LAPLACE = np.array([[0, 1, 0], [1, -4, 1], [0, 1, 0]])
_SOBEL = np.outer([1, 2, 1], [-1, 0, 1])
_FROZEN_LAPLACE = freeze(_LAPLACE)
_FROZEN_SOBELS = {"x": freeze(_SOBEL), "y": freeze(_SOBEL.T)}


def gaussian_blur(
    image: Any,
    sigma: float | tuple[float, float],
    *,
    truncate: float = 4.0,
    boundary: str = "reflect",
    fill_value: float = 0,
    channel_axis: int | None = None,
    dtype: Any = None,
    out: Any = None,
) -> NDArray[Any]:
    """Blur each picture as `scipy.ndimage.gaussian_filter` does. Other options are those of `correlate2d`.

    `sigma` is in pixels, one number or (rows, columns). The kernel ends `truncate` sigmas from its centre.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.image.gaussian_blur([[0, 0, 100, 0, 0]], 1, dtype="uint8")
    array([[ 6, 24, 40, 24,  6]], dtype=uint8)
    """
    return slide(image, channel_axis, dtype, out, _plan_gaussian, sigma, truncate, boundary, fill_value)


def _plan_gaussian(
    layout: Layout, dtype: Any, sigma: Any, truncate: float, boundary: str, fill_value: float
) -> Plan:
    sigmas = tuple(sigma) if np.ndim(sigma) else (np.asarray(sigma).item(),) * 2
    if len(sigmas) != 2 or not all(
        isinstance(value, Real) and 0 <= float(value) < np.inf for value in (*sigmas, truncate)
    ):
        raise ValueError(
            f"sigma (one, or a pair) and truncate must be finite, from 0 up; got {sigma!r} and {truncate!r}."
        )
    radii = [int(truncate * value + 0.5) for value in sigmas]
    down, across = _axes(layout, (2 * radii[0] + 1, 2 * radii[1] + 1), boundary)
    for axis in (down, across):
        axis.require_room()
    column, row = (
        np.exp(-0.5 * (np.arange(-r, r + 1) / (s or 1)) ** 2) for r, s in zip(radii, sigmas, strict=True)
    )
    return DirectPlan(
        layout, down, across, dtype, column[:, None] / column.sum(), checked_fill(fill_value), row / row.sum()
    )


def box_blur(
    image: Any,
    size: Pair,
    *,
    boundary: str = "reflect",
    fill_value: float = 0,
    channel_axis: int | None = None,
    dtype: Any = None,
    out: Any = None,
) -> NDArray[Any]:
    """Average a window around each pixel as `scipy.ndimage.uniform_filter` does, at a cost that barely
    depends on `size`, one number or (rows, columns). Other options are those of `correlate2d`.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.image.box_blur([[0, 0, 9, 0, 0]], 3)
    array([[0., 3., 3., 3., 0.]])
    """
    return slide(image, channel_axis, dtype, out, _plan_box, size, boundary, fill_value)


def _plan_box(layout: Layout, dtype: Any, size: Pair, boundary: str, fill_value: float) -> Plan:
    down, across = _axes(layout, pair(size, "size"), boundary)
    counts = [np.full(axis.n_windows, axis.size) for axis in (down, across)]
    return stencil_or(MeanPlan(layout, down, across, dtype, counts, checked_fill(fill_value)), Sum)


def _axes(layout: Layout, size: tuple[int, int], boundary: str) -> tuple[Axis, Axis]:
    return (
        Axis.for_filter(layout.height, size[0], "same", boundary),
        Axis.for_filter(layout.width, size[1], "same", boundary),
    )


def sobel(
    image: Any,
    axis: int | str = "x",
    *,
    boundary: str = "reflect",
    fill_value: float = 0,
    channel_axis: int | None = None,
    dtype: Any = None,
    out: Any = None,
) -> NDArray[Any]:
    """Return the signed Sobel derivative, as `scipy.ndimage.sobel` does for one picture.

    `axis` is the picture's own, whatever the batch and colour axes: "x", 1 or -1 from left to right, and
    "y", 0 or -2 from top to bottom. Other options are those of `correlate2d`.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.image.sobel([[0, 0, 1, 1]])
    array([[0., 4., 4., 0.]])
    """
    if axis not in ("x", 1, -1, "y", 0, -2):
        raise ValueError(f"axis must be 'x' (1, -1) or 'y' (0, -2); got {axis!r}.")
    kernel = _FROZEN_SOBELS["x" if axis in ("x", 1, -1) else "y"]
    return slide(image, channel_axis, dtype, out, plan_kernel, kernel, False, "same", boundary, fill_value)


def laplace(
    image: Any,
    *,
    boundary: str = "reflect",
    fill_value: float = 0,
    channel_axis: int | None = None,
    dtype: Any = None,
    out: Any = None,
) -> NDArray[Any]:
    """Return the five-point Laplacian, as `scipy.ndimage.laplace` does. Options are those of `correlate2d`.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.image.laplace([[0, 1, 0]])
    array([[ 1., -2.,  1.]])
    """
    return slide(
        image, channel_axis, dtype, out, plan_kernel, _FROZEN_LAPLACE, False, "same", boundary, fill_value
    )


def sharpen(
    image: Any,
    amount: float = 1.0,
    *,
    boundary: str = "reflect",
    fill_value: float = 0,
    channel_axis: int | None = None,
    dtype: Any = None,
    out: Any = None,
) -> NDArray[Any]:
    """Return `image - amount * laplace(image)`, in one pass. Other options are those of `correlate2d`.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.image.sharpen([[1, 1, 2, 2]])
    array([[1., 0., 3., 2.]])
    """
    if not (isinstance(amount, Real) and np.isfinite(amount)):
        raise ValueError(f"amount must be a finite number; got {amount!r}.")
    kernel = -float(amount) * _LAPLACE
    kernel[1, 1] += 1
    return slide(
        image, channel_axis, dtype, out, plan_kernel, freeze(kernel), False, "same", boundary, fill_value
    )

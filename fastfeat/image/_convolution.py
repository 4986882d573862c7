"""Convolution and correlation with one kernel, and with a bank."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastfeat.image._bank_plan import BankPlan
from fastfeat.image._correlation_plans import cheapest_plan
from fastfeat.image._driver import slide
from fastfeat.image._geometry import Axis, pair
from fastfeat.image._pictures import Layout
from fastfeat.image._plan import Plan

Pair = int | tuple[int, int]
Frozen = tuple[bytes, tuple[int, ...], np.dtype[Any]]

_MOST_REMEMBERED = 1 << 12  # weights of a bank


def correlate2d(
    image: Any,
    kernel: ArrayLike,
    *,
    mode: str = "same",
    boundary: str = "reflect",
    fill_value: float = 0,
    stride: Pair = 1,
    dilation: Pair = 1,
    channel_axis: int | None = None,
    dtype: Any = None,
    out: Any = None,
) -> NDArray[Any]:
    """Slide a kernel over each picture, and sum the products under it.

    NaN, infinity and huge values affect only the windows that hold them, however large the kernel.

    Parameters
    ----------
    image : array or .npy path
        The last two axes are the picture, and any before them a batch.
    kernel : array of shape (height, width)
    mode : {"same", "valid", "full"}
        The result has the picture's size, anchored as in `scipy.ndimage`; only the windows that fit inside
        the picture; or every window that touches it.
    boundary : {"reflect", "mirror", "nearest", "wrap", "constant"}
        What lies beyond the edge, by the names of `scipy.ndimage`.
    fill_value : float
        The "constant".
    stride, dilation : int or (rows, columns)
        The step between windows, and between the kernel's taps.
    channel_axis : int, optional
        -1 for interleaved colour, whose channels are filtered apart.
    dtype : dtype, optional
        By default that of an `out` array; else float32 for float32 and for types of up to 16 bits, and
        float64 for the rest. An integer dtype rounds and saturates.
    out : array or .npy path, optional
        Where the result goes, band by band. A file is returned as a read-only memory map.

    Examples
    --------
    >>> import numpy as np, fastfeat as ff
    >>> ff.image.correlate2d(np.uint8([[200, 200, 200, 0]]), [[1, 1, 1]], mode="valid")
    array([[600., 400.]], dtype=float32)
    """
    return slide(
        image,
        channel_axis,
        dtype,
        out,
        plan_kernel,
        freeze(kernel),
        False,
        mode,
        boundary,
        fill_value,
        stride,
        dilation,
    )


def convolve2d(
    image: Any,
    kernel: ArrayLike,
    *,
    mode: str = "same",
    boundary: str = "reflect",
    fill_value: float = 0,
    stride: Pair = 1,
    dilation: Pair = 1,
    channel_axis: int | None = None,
    dtype: Any = None,
    out: Any = None,
) -> NDArray[Any]:
    """Convolve each picture: `correlate2d`, whose parameters this shares, with the kernel flipped.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.image.convolve2d([[0, 1, 0]], [[1, 2, 3]])
    array([[1., 2., 3.]])
    """
    return slide(
        image,
        channel_axis,
        dtype,
        out,
        plan_kernel,
        freeze(kernel),
        True,
        mode,
        boundary,
        fill_value,
        stride,
        dilation,
    )


def freeze(kernel: ArrayLike) -> Frozen:
    """Return a kernel as a key by which its plan is remembered."""
    if type(kernel) is not np.ndarray or kernel.dtype.hasobject:
        kernel = _checked(kernel, "kernel", 2)
    return kernel.tobytes(), kernel.shape, kernel.dtype


def plan_kernel(
    layout: Layout,
    dtype: Any,
    frozen: Frozen,
    flipped: bool,
    mode: str,
    boundary: str,
    fill_value: float,
    stride: Pair = 1,
    dilation: Pair = 1,
) -> Plan:
    kernel = _checked(_thawed(frozen), "kernel", 2).astype(np.float64)
    down, across = (
        Axis.for_filter(length, size, mode, boundary, step, gap, flipped)
        for length, size, step, gap in zip(
            (layout.height, layout.width),
            kernel.shape,
            pair(stride, "stride"),
            pair(dilation, "dilation"),
            strict=True,
        )
    )
    return cheapest_plan(
        layout, down, across, dtype, kernel[::-1, ::-1] if flipped else kernel, checked_fill(fill_value)
    )


def checked_fill(fill_value: Any) -> float:
    if not isinstance(fill_value, Real):
        raise ValueError(f"fill_value must be one real number; got {fill_value!r}.")
    return float(fill_value)


def _checked(values: ArrayLike, name: str, ndim: int) -> NDArray[Any]:
    masked, values = np.ma.is_masked(values), np.asarray(values)
    if values.ndim != ndim or not values.size:
        raise ValueError(f"{name} must have {ndim} axes, none of them empty; got shape {values.shape}.")
    if masked or values.dtype.kind not in "biuf" or not np.isfinite(values).all():
        raise ValueError(f"{name} must hold finite real numbers.")
    return values


def conv2d(
    images: Any,
    kernels: ArrayLike,
    bias: ArrayLike | None = None,
    *,
    stride: Pair = 1,
    padding: Pair | str = 0,
    dilation: Pair = 1,
    groups: int = 1,
    activation: str | None = None,
    pool: int | None = None,
    out: Any = None,
) -> NDArray[Any]:
    """Apply a filter bank, with the shapes and results of `torch.nn.functional.conv2d`.

    The activation and the pooling are fused in, so that the full-size responses never exist.

    Parameters
    ----------
    images : array or .npy path, of shape (..., channels, height, width)
    kernels : array of shape (filters, channels / groups, height, width)
    bias : array of shape (filters,), optional
    stride, dilation : int or (rows, columns)
    padding : int, (rows, columns), "valid" or "same"
        Zeros around each picture.
    groups : int
        Channels and filters are split into this many independent banks.
    activation : {None, "relu"}
    pool : int, optional
        Keep the maximum of each `pool` x `pool` square, as `max_pool2d(result, pool)` would.
    out : array or .npy path, optional

    Examples
    --------
    >>> import numpy as np, fastfeat as ff
    >>> ff.image.conv2d(np.ones((5, 1, 28, 28)), np.ones((8, 1, 3, 3)), activation="relu", pool=2).shape
    (5, 8, 13, 13)
    """
    options = stride, padding, dilation, groups, activation, pool
    return slide(images, None, None, out, plan_bank, as_key(kernels), as_key(bias), *options)


def as_key(values: Any) -> Frozen | NDArray[Any] | None:
    """Freeze a small array of numbers. Any other is copied, and its plan is not remembered."""
    if values is None:
        return None
    values = np.array(values, subok=True)
    small = type(values) is np.ndarray and values.size <= _MOST_REMEMBERED and not values.dtype.hasobject
    return freeze(values) if small else values


def _thawed(values: Any) -> Any:
    return np.ndarray(values[1], values[2], values[0]) if isinstance(values, tuple) else values


def plan_bank(
    layout: Layout,
    dtype: Any,
    kernels: Any,
    bias: Any,
    stride: Pair,
    padding: Pair | str,
    dilation: Pair,
    groups: int,
    activation: str | None,
    pool: int | None,
) -> Plan:
    kernels = _checked(_thawed(kernels), "kernels", 4)
    if not (isinstance(groups, Integral) and groups >= 1 and len(kernels) % groups == 0):
        raise ValueError(
            f"groups must be a positive integer that divides the {len(kernels)} filters; got {groups!r}."
        )
    if layout.lead[-1:] != (groups * kernels.shape[1],):
        raise ValueError(
            f"images must be (..., {groups * kernels.shape[1]}, height, width) for kernels of shape "
            f"{kernels.shape} and {groups=}; got {(*layout.lead, layout.height, layout.width)}."
        )
    if bias is not None and len(bias := _checked(_thawed(bias), "bias", 1)) != len(kernels):
        raise ValueError(f"bias must have one value for each of the {len(kernels)} filters; got {len(bias)}.")
    if activation not in (None, "relu"):
        raise ValueError(f"activation must be None or 'relu'; got {activation!r}.")
    if not (pool is None or (isinstance(pool, Integral) and pool >= 1)):
        raise ValueError(f"pool must be None or a positive integer; got {pool!r}.")

    named = padding if isinstance(padding, str) else None
    if named not in (None, "same", "valid"):
        raise ValueError(f"padding must be 'same', 'valid', an integer or a pair; got {padding!r}.")
    same, margins = named == "same", (0, 0) if named else pair(padding, "padding", 0)
    lengths, steps, gaps = (layout.height, layout.width), pair(stride, "stride"), pair(dilation, "dilation")
    axes = []
    for length, size, margin, step, gap in zip(lengths, kernels.shape[2:], margins, steps, gaps, strict=True):
        reach = (size - 1) * gap
        before, added = (reach // 2, reach) if same else (margin, 2 * margin)
        if length + added <= reach:
            raise ValueError(
                f"kernels span {reach + 1} pixels, more than the {length + added} of a padded picture."
            )
        axes.append(Axis(length, size, before, (length + added - reach - 1) // step + 1, step, gap))
    floor = 0 if activation else -np.inf
    return BankPlan(
        layout,
        axes[0],
        axes[1],
        dtype,
        kernels,
        groups=int(groups),
        bias=bias,
        floor=floor,
        pool=int(pool or 1),
    )

"""Resampling pictures through an affine map plus a smooth displacement.

A picture is copied into a frame of boundary pixels, one wide before it and two after. Every position folds
into that frame, so no sample needs a test. Then, a strip of rows at a time, `_locate` lists where each
result comes from, and the pixels are read from the list.
"""

import functools
from typing import Any

import numpy as np

from fastfeat_kernels.augment.sampling import addresses, floor, interpolate
from fastfeat_kernels.image.padding import read_row
from fastfeat_kernels.jit import Array, kernel, subroutine
from fastfeat_kernels.vector import (
    Vector,
    fma,
    lanes,
    load,
    magnitude,
    splat,
    store,
    store_clipped,
    where_less,
    zeros,
)

# The frame, (planes, values); the row and the value of a row that each of its own copies, or -1; the fill;
# and the values from one row to the next, which leave room for a vector after each.
Frame = tuple[Array, Array, Array, Array, int]
# The origin, period and phase with which an axis repeats, and the last position in the frame.
Fold = tuple[float, float, float, float]
Folds = tuple[Fold, Fold]
# The first knot of each row and its four weights; likewise for columns, but as a dense (knots, columns).
Spline = tuple[Array, Array, Array, Array]
# The numbers of the columns; each knot row's displacements; and a strip's corners and weights.
Scratch = tuple[Array, Array, Array, Array]
# The rows of the frame to copy, and then of the result to fill, each as a start and a stop.
Band = tuple[int, int, int, int]


@subroutine
def _fill_frame(picture: Array, frame: Frame, channels: int, band: Band) -> None:
    framed, rows, values, fill, pitch = frame
    run = channels, channels + picture.shape[2]
    for plane in range(len(picture)):
        source = picture[plane]
        for row in range(band[0], band[1]):
            read_row(source, rows[row], values, run, 0, len(values), fill[0], framed[plane, row * pitch :])


@subroutine
def _spread_knots(knots: Array, image: int, spline: Spline, shifts: Array) -> None:
    """Evaluate each row of knots at every column, into `shifts`: (knot rows, 2, columns)."""
    _, _, first, basis = spline
    like = zeros(shifts, 1, 1)
    for row in range(knots.shape[1]):
        for axis in range(2):
            for column in range(0, shifts.shape[2], lanes(like)):
                total = like
                for knot in range(first[column], first[column + lanes(like) - 1] + 4):
                    total = fma(
                        splat(knots[image, row, axis, knot], like), load(basis, (knot, column), like), total
                    )
                store(shifts, (row, axis, column), total)


@subroutine
def _fold(position: Vector, fold: Fold) -> Vector:
    """Move positions to ones in the frame that see the same pixels."""
    origin, period, phase, last = fold
    zero, end = splat(0, position), splat(last, position)
    if period > 0:
        start = splat(origin, position)
        position = position - start
        turns = floor(fma(position, splat(1 / period, position), splat(phase, position)))
        position = magnitude(fma(turns, splat(-period, position), position)) + start
    position = where_less(zero, position, position, zero)  # NaN too, so that no address can stray
    return where_less(position, end, position, end)


@subroutine
def _locate(
    matrix: Array,
    folds: Folds,
    spline: Spline,
    scratch: Scratch,
    top: int,
    bottom: int,
    width: int,
    steps: tuple[int, int],
    nearest: bool,
) -> None:
    """List the corners and weights, or the `nearest` pixels, of some rows of the result, end to end.

    `steps` are the values from one row, and from one pixel, of the frame to the next.
    """
    columns, shifts, corners, weights = scratch
    first, taps, _, _ = spline
    like, elastic = zeros(weights, 1, 1), len(shifts) > 0
    y_slope, x_slope = splat(matrix[0, 1], like), splat(matrix[1, 1], like)
    for row in range(top, bottom):
        y_start = splat(matrix[0, 0] * row + matrix[0, 2] + 1, like)
        x_start = splat(matrix[1, 0] * row + matrix[1, 2] + 1, like)
        for column in range(0, width, lanes(like)):
            numbers = load(columns, (column,), like)
            y, x = fma(numbers, y_slope, y_start), fma(numbers, x_slope, x_start)
            if elastic:
                for tap in range(4):
                    weight = splat(taps[row, tap], like)
                    y = fma(weight, load(shifts, (first[row] + tap, 0, column), like), y)
                    x = fma(weight, load(shifts, (first[row] + tap, 1, column), like), x)
            y, x = _fold(y, folds[0]), _fold(x, folds[1])
            if nearest:
                y, x = y + splat(0.5, like), x + splat(0.5, like)
            above, left, at = floor(y), floor(x), (row - top) * width + column
            store(corners, (at,), addresses(above, left, steps[0], steps[1]))
            if not nearest:
                store(weights, (0, at), y - above)
                store(weights, (1, at), x - left)


@subroutine
def _blend(framed: Array, pitch: int, scratch: Scratch, like: Vector, channels: int, out: Array) -> None:
    _, _, corners, weights = scratch
    pair = zeros(weights, 2, 1)
    for at in range(0, len(out) // channels, lanes(pair)):
        pixels = interpolate(framed, (0,), corners, (at,), pitch, load(weights, (0, at), pair), like)
        store_clipped(out, (at * channels,), pixels)


@subroutine
def _copy(framed: Array, corners: Array, out: Array) -> None:
    for at in range(len(out)):
        out[at] = framed[np.uint32(corners[at])]  # unsigned, which spares a test for wrapping


@functools.cache
def warper(nearest: bool) -> Any:
    """Return the kernel that blends pixels of 1, 3 or 4 channels, or copies the `nearest` of one channel."""

    def warp(
        pictures: Array,
        matrices: Array,
        knots: Array,
        frame: Frame,
        folds: Folds,
        spline: Spline,
        scratch: Scratch,
        channels: int,
        strip: int,
        band: Band,
        out: Array,
    ) -> None:
        """Overwrite a band of `out` with samples of `pictures`.

        `pictures` is (images, planes, rows, values), and `out` has the last two axes flattened. Each 2 x 3
        matrix maps the (row, column, 1) of a result to its source. `knots` is (images, knot rows, 2, knot
        columns).
        """
        first, stop = band[2:]
        framed, length, pitch = frame[0], pictures.shape[3], frame[4]
        width = length // channels
        for image in range(len(pictures)):
            _fill_frame(pictures[image], frame, channels, band)
            _spread_knots(knots, image, spline, scratch[1])
            for top in range(first, stop, strip):
                bottom = min(top + strip, stop)
                _locate(
                    matrices[image], folds, spline, scratch, top, bottom, width, (pitch, channels), nearest
                )
                for plane in range(len(framed)):
                    result = out[image, plane, top * length : bottom * length]
                    if nearest:
                        _copy(framed[plane], scratch[2], result)
                    elif channels == 1:
                        _blend(framed[plane], pitch, scratch, zeros(framed, 1, 1), 1, result)
                    elif channels == 3:
                        _blend(framed[plane], pitch, scratch, zeros(framed, 3, 1), 3, result)
                    else:
                        _blend(framed[plane], pitch, scratch, zeros(framed, 4, 1), 4, result)

    warp.__qualname__ = "nearest" if nearest else "linear"  # keeps their compiled code apart on disk
    return kernel(warp)

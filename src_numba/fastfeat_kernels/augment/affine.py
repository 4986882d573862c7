"""The matrices of random affine maps."""

import numpy as np

from fastfeat_kernels.jit import Array, kernel, subroutine


@subroutine
def _within(spans: Array, numbers: Array, which: int) -> float:
    return spans[which, 0] + (spans[which, 1] - spans[which, 0]) * numbers[which]


@kernel
def fill_matrices(numbers: Array, spans: Array, flips: Array, height: int, width: int, out: Array) -> None:
    """Overwrite `out`, (images, 2, 3), with the inverse of this order: flip, shear, scale, rotate, translate.

    `spans` holds the low and high rotation, factor, shear, move down and move right. Each row of `numbers` has
    a uniform draw for each of them, and then one for each of the two `flips`.
    """
    centre = (height - 1) / 2, (width - 1) / 2
    for image in range(len(out)):
        drawn = numbers[image]
        degrees, factor = _within(spans, drawn, 0), _within(spans, drawn, 1)
        slope = np.tan(np.radians(_within(spans, drawn, 2)))
        down, right = centre[0] + _within(spans, drawn, 3), centre[1] + _within(spans, drawn, 4)
        cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        if degrees % 90 == 0:  # quarter turns are exact only if their cosines are
            cos, sin = np.rint(cos), np.rint(sin)
        cos, sin = cos / factor, sin / factor
        rows = (cos, sin), (slope * cos - sin, slope * sin + cos)
        for axis in range(2):
            sign = -1 if flips[axis] and drawn[5 + axis] < 0.5 else 1
            of_row, of_column = sign * rows[axis][0], sign * rows[axis][1]
            out[image, axis, 0], out[image, axis, 1] = of_row, of_column
            out[image, axis, 2] = centre[axis] - of_row * down - of_column * right

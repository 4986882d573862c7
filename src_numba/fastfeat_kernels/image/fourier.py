"""Correlation with a large kernel: by FFT down the columns, and tap by tap along the rows.

Each lane is a column, so the transform needs no shuffle, no transposition and no bit reversal, which makes
it several times faster than a library's two-dimensional one. Two tiles, one above the other, go through it
together as the real and imaginary parts of `tile`, shaped (2, length, values).
"""

import numpy as np

from fastfeat_kernels.image.padding import Run, read_row
from fastfeat_kernels.jit import Array, Strided, kernel, subroutine
from fastfeat_kernels.reductions import Max, combine
from fastfeat_kernels.target import VECTOR_BYTES
from fastfeat_kernels.vector import (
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

WIDTH = 4 if VECTOR_BYTES == 64 else 2


@subroutine
def _levels(
    tile: Array, width: int, n_out: int, size: tuple[int, int], spacing: int, spare: Array
) -> tuple[float, float, bool]:
    """Return the largest magnitude, a lower bound on that of any window that is not all zeros, and whether
    a window may be.

    Every window holds one whole cell of half its height. If no cell is all zeros, the quietest cell is the
    bound; otherwise it is the smallest pixel that is not zero.
    """
    zero, cell = zeros(tile, 1, 1), (size[0] + 1) // 2
    loudest, quietest_cell, quietest_pixel = zero, splat(np.inf, zero), splat(np.inf, zero)
    for half in range(2):
        for top in range(0, tile.shape[1], cell):
            for x in range(0, width, lanes(zero)):
                peak, lowest = zero, quietest_pixel
                for row in range(top, min(top + cell, tile.shape[1])):
                    pixel = magnitude(load(tile, (half, row, x), zero))
                    peak, pixel = combine(Max(1), peak, pixel), where_less(zero, pixel, pixel, lowest)
                    lowest = where_less(pixel, lowest, pixel, lowest)
                loudest, quietest_pixel = combine(Max(1), loudest, peak), lowest
                store(spare, (0, x), peak)
            for x in range(0, n_out * (top + cell <= tile.shape[1]), lanes(zero)):
                peak = zero
                for j in range(size[1]):
                    other = load(spare, (0, x + j * spacing), zero)
                    peak = where_less(peak, other, other, peak)
                quietest_cell = where_less(peak, quietest_cell, peak, quietest_cell)
    store(spare, (0, 0), loudest)
    store(spare, (1, 0), quietest_cell)
    store(spare, (2, 0), quietest_pixel)
    high, low_cell, low_pixel = 0.0, np.inf, np.inf
    for lane in range(lanes(zero)):
        high = np.inf if np.isnan(spare[0, lane]) else max(high, spare[0, lane])
        low_cell, low_pixel = min(low_cell, spare[1, lane]), min(low_pixel, spare[2, lane])
    return high, low_cell if low_cell else low_pixel, low_cell == 0


@subroutine
def _transform(tile: Array, x: int, twiddles: Array, inverse: bool) -> None:
    """Transform one vector of columns in place: forward into bit-reversed order, or back from it."""
    like, length = zeros(tile, 1, 1), tile.shape[1]
    gap = 1 if inverse else length // 2
    while 0 < gap < length:
        turn = length // (2 * gap)
        for k in range(gap):
            cos, sin = splat(twiddles[k * turn, 0], like), splat(twiddles[k * turn, 1], like)
            a = k
            while a < length:
                b = a + gap
                ar, ai = load(tile, (0, a, x), like), load(tile, (1, a, x), like)
                br, bi = load(tile, (0, b, x), like), load(tile, (1, b, x), like)
                if inverse:
                    br, bi = br * cos - bi * sin, bi * cos + br * sin
                dr, di = ar - br, ai - bi
                if not inverse:
                    dr, di = dr * cos + di * sin, di * cos - dr * sin
                store(tile, (0, a, x), ar + br)
                store(tile, (1, a, x), ai + bi)
                store(tile, (0, b, x), dr)
                store(tile, (1, b, x), di)
                a = b + gap
        gap = 2 * gap if inverse else gap // 2


@subroutine
def _correlate_rows(tile: Array, width: int, spectrum: Array, spacing: int) -> None:
    zero = zeros(tile, 1, WIDTH)
    for row in range(tile.shape[1]):
        for x in range(0, width, lanes(zero)):  # in place: each window starts at its own output
            rr = ii = ri = ir = zero
            for j in range(spectrum.shape[1]):
                real, imag = (
                    load(tile, (0, row, x + j * spacing), zero),
                    load(tile, (1, row, x + j * spacing), zero),
                )
                cos, sin = splat(spectrum[row, j, 0], zero), splat(spectrum[row, j, 1], zero)
                rr, ii = fma(real, cos, rr), fma(imag, sin, ii)
                ri, ir = fma(real, sin, ri), fma(imag, cos, ir)
            store(tile, (0, row, x), rr - ii)
            store(tile, (1, row, x), ri + ir)


@kernel
def correlate_tile(
    picture: Strided,
    rows: Array,
    out: Strided,
    left: int,
    columns: Array,
    run: Run,
    fill: float,
    spectrum: Array,
    twiddles: Array,
    spacing: int,
    n_valid: int,
    limits: tuple[float, float, float],
    tile: Array,
    spare: Array,
) -> bool:
    """Fill `out`, at most 2 * `n_valid` rows from column `left` on, or return False and leave it.

    Rounding spreads from the loudest pixel to the whole tile, so a tile is refused if that exceeds
    `limits[0]`, or `limits[1]` times the quietest window that is not zero. Beside an area of zeros, a result
    under `limits[2]` times the loudest is rounding, and becomes zero.
    `spectrum` is (length, kernel width, 2), in bit-reversed order; `twiddles` holds cosines and sines.
    """
    like = zeros(tile, 1, 1)
    step, length = lanes(like), tile.shape[1]
    width = (
        (out.shape[1] + step - 1) // step + ((spectrum.shape[1] - 1) * spacing + step - 1) // step
    ) * step
    last = len(out) + length - n_valid - 1
    for half in range(2):
        for row in range(length):
            source = rows[min(half * n_valid + row, last)]
            read_row(picture, source, columns, run, left, width, fill, tile[half, row])
    loudest, quietest, silent = _levels(
        tile, width, out.shape[1], (length - n_valid + 1, spectrum.shape[1]), spacing, spare
    )
    if not loudest <= min(limits[0], limits[1] * quietest):
        return False

    for x in range(0, width, step):
        _transform(tile, x, twiddles, False)
    _correlate_rows(tile, out.shape[1], spectrum, spacing)
    for x in range(0, out.shape[1], step):
        _transform(tile, x, twiddles, True)

    noise = splat(limits[2] * loudest if silent else 0.0, like)
    for y in range(len(out)):
        half, row = divmod(y, n_valid)
        for x in range(0, out.shape[1], step):
            values = load(tile, (half, row, x), like)
            store_clipped(out, (y, x), where_less(magnitude(values), noise, like, values))
    return True

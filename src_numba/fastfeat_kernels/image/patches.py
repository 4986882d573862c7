"""Cutting patches out of lines of pixels."""

from numba import uint64

from fastfeat_kernels.jit import Array, kernel


@kernel
def cut_patches(lines: Array, strips: Array, per_strip: int, step: int, skipped: int, out: Array) -> None:
    """Fill `out`, (patches, height, values), but for the first `skipped` patches.

    Each row of `strips` lists the `lines` under `per_strip` patches, which start `step` values apart.
    """
    strip, place = 0, skipped
    for patch in range(len(out)):
        for y in range(out.shape[1]):
            line, first = uint64(strips[strip, y]), uint64(place * step)
            for x in range(uint64(out.shape[2])):
                out[patch, y, x] = lines[line, first + x]
        strip, place = (strip + 1, 0) if place + 1 == per_strip else (strip, place + 1)

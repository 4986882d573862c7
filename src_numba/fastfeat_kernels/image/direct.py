"""Correlation at stride 1, tap by tap: in one stage, or in two for a separable kernel."""

from fastfeat_kernels.image.padding import Run, outgrows_cache, read_row
from fastfeat_kernels.jit import Array, Strided, kernel, subroutine
from fastfeat_kernels.target import VECTOR_BYTES
from fastfeat_kernels.vector import (
    Vector,
    fma,
    lanes,
    load,
    one_row,
    prefetch_like,
    push,
    splat,
    store,
    store_clipped,
    zeros,
)

# Both the sums and the window of pixels stay in registers.
ROWS, WIDTH = 6 if VECTOR_BYTES == 64 else 3, 2


@subroutine
def _weighted_sum(
    ring: Array, top: int, x: int, weights: Array, n_rows: int, n_columns: int, spacing: int, zero: Vector
) -> Vector:
    """Slide a window down each column of taps, so that one load serves every output row."""
    wrap, row, total = len(ring) - 1, one_row(zero), zero
    for j in range(n_columns):
        window = zero
        for i in range(ROWS - 1):
            window = push(window, load(ring, ((top + i) & wrap, x), row))
        for i in range(n_rows):
            window = push(window, load(ring, ((top + i + ROWS - 1) & wrap, x), row))
            total = fma(window, splat(weights[i, j], zero), total)
        x += spacing
    return total


@kernel
def correlate(
    pictures: Strided,
    rows: Array,
    out: Strided,
    columns: Array,
    run: Run,
    fill: float,
    weights: Array,
    across: Array,
    spacing: int,
    strip: int,
    scratch: Array,
) -> None:
    """Correlate with `weights`, and then with the row `across` unless it is empty, `strip` values at a time.

    `scratch` holds ROWS rows for the first stage's result, then a ring of input rows whose length is a power
    of two; each is as wide as a strip with its halo and a vector to spare.
    """
    zero = zeros(scratch, ROWS, WIDTH)
    middle, ring, far = scratch[:ROWS], scratch[ROWS:], outgrows_cache(pictures)
    tall, halo = len(weights) - 1, (max(weights.shape[1], across.size) - 1) * spacing
    for image in range(len(out)):
        picture, result = pictures[image, 0], out[image, 0]
        for left in range(0, result.shape[1], strip):
            width, n_read = min(strip, result.shape[1] - left), 0
            for y in range(0, len(result), ROWS):
                while n_read < min(y + ROWS, len(result)) + tall:
                    line = ring[n_read & (len(ring) - 1)]
                    read_row(picture, rows[n_read], columns, run, left, width + halo, fill, line)
                    n_read += 1
                # Memory fetches the next rows, to read and to write, while the core multiplies these.
                ahead, behind = rows[n_read - 1] + 1, left - run[0]
                if across.size:
                    for x in range(0, width + halo, lanes(zero)):
                        store(middle, (0, x), _weighted_sum(ring, y, x, weights, tall + 1, 1, spacing, zero))
                for x in range(0, width, lanes(zero)):
                    if far:
                        prefetch_like(picture, (ahead, behind + x), zero)
                        prefetch_like(result, (y + ROWS, left + x), zero)
                    if across.size:
                        total = zero
                        for j in range(across.size):
                            total = fma(
                                load(middle, (0, x + j * spacing), zero), splat(across[j], zero), total
                            )
                    elif tall == 2 and weights.shape[1] == 3:  # unrolled: these loops are too short to pay
                        total = _weighted_sum(ring, y, x, weights, 3, 3, spacing, zero)
                    else:
                        total = _weighted_sum(ring, y, x, weights, tall + 1, weights.shape[1], spacing, zero)
                    store_clipped(result, (y, left + x), total)

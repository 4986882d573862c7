"""A bank of filters over many planes, at any stride and dilation, with activation and pooling fused.

A band of each input plane is laid out flat, once for each phase of the stride. A tap is then one offset
into that buffer, the same for every output position, and the work is a matrix product without an im2col
copy. Positions in the padding between rows are computed too, and dropped.
"""

from typing import Any

from fastfeat_kernels.image.padding import Run, read_row
from fastfeat_kernels.jit import Array, Strided, kernel, subroutine
from fastfeat_kernels.microkernel import ROWS, WIDTH
from fastfeat_kernels.reductions import Max, combine
from fastfeat_kernels.vector import (
    Vector,
    add_outer,
    evens,
    lanes,
    load,
    odds,
    one_row,
    prefetch_like,
    splat,
    store,
    store_clipped,
    where_less,
    zeros,
)

SINGLE_WIDTH = 8  # vectors at a time, where filters are too few to fill the rows of a product


@subroutine
def _responses(
    flat: Array, taps: Array, weights: Strided, n_positions: int, sums: Array, ahead: Any, zero: Vector
) -> None:
    """Meanwhile, fetch `ahead`: the planes to read next from a row on, and those to write from a row on."""
    sources, source_row, results, result_row, shrink = ahead
    for position in range(0, n_positions, lanes(zero)):
        for plane in range(len(sources)):
            prefetch_like(sources, (plane, source_row, position), one_row(zero))
        for plane in range(len(results)):
            prefetch_like(results, (plane, result_row, int(position * shrink)), one_row(zero))
        total = zero
        for tap in range(taps.size):
            total = add_outer(total, weights, (0, tap), flat, (position + taps[tap],))
        store(sums, (0, position), total)


@subroutine
def _finish(
    sums: Array, pitch: int, bias: float, floor: float, pool: int, out: Strided, top: int, n_rows: int
) -> None:
    """Pool one filter's sums, then add its bias and rectify: the same result, for less work."""
    like, pair = zeros(sums, 1, 1), zeros(sums, 1, 2)
    offset, lowest = splat(bias, like), splat(floor, like)
    for y in range(n_rows):
        start = y * pool * pitch
        if pool > 2:
            for x in range(out.shape[1]):
                best = sums[start + x * pool]
                for i in range(pool):
                    for j in range(pool):
                        value = sums[start + i * pitch + x * pool + j]
                        best = value if value > best or value != value else best
                sums[start + x] = best
        x = 0
        while x < out.shape[1]:
            if pool == 2:
                at = start + 2 * x
                even = combine(Max(1), load(sums, (at,), pair), load(sums, (at + pitch,), pair))
                values = combine(Max(1), evens(even), odds(even))
            else:
                values = load(sums, (start + x,), like)
            values = values + offset
            store_clipped(out, (top + y, x), where_less(values, lowest, lowest, values))
            x += lanes(like)


@kernel
def filter_bank(
    pictures: Strided,
    rows: Array,
    out: Strided,
    columns: Array,
    run: Run,
    fill: float,
    phases: Array,
    taps: Array,
    weights: Array,
    bias: Array,
    floor: float,
    geometry: tuple[int, int, int, int, int],
    flat: Array,
    sums: Array,
) -> None:
    """Write every filter's pooled response, raised to at least `floor`.

    `phases` lists (row phase, index into `columns`), which holds one map for each column phase. `weights` is
    (groups, blocks, taps, filters of a block), with ROWS filters a block or one. `geometry` is the row
    stride, the pool size, the output rows of a band, the extra rows that a band reads, and the size of its
    plane in `flat`. `sums` holds one block's band.
    """
    stride, pool, band, halo, plane_size = geometry
    n_groups, n_blocks, _, block_size = weights.shape
    n_planes, n_filters, pitch = pictures.shape[1] // n_groups, out.shape[1] // n_groups, columns.shape[1]
    for image in range(len(out)):
        for top in range(0, out.shape[2], band):
            n_rows = min(band, out.shape[2] - top)
            is_last = top + band >= out.shape[2]
            upcoming = pictures[min(image + is_last, len(out) - 1)]
            upcoming_row = 0 if is_last else rows[(top + band) * pool * stride]
            for group in range(n_groups):
                for slot in range(n_planes * len(phases)):
                    plane, phase = divmod(slot, len(phases))
                    picture, mapped = pictures[image, group * n_planes + plane], columns[phases[phase, 1]]
                    for y in range(n_rows * pool + halo):
                        # The last rows of a late phase lie past every window, and past `rows`.
                        row = rows[min((top * pool + y) * stride + phases[phase, 0], rows.size - 1)]
                        read_row(
                            picture, row, mapped, run, 0, pitch, fill, flat[slot * plane_size + y * pitch :]
                        )
                for block in range(n_blocks):
                    first = group * n_filters + block * block_size
                    results = out[image, first : min(first + block_size, (group + 1) * n_filters)]
                    sources = upcoming[group * n_planes + block : (group + 1) * n_planes : n_blocks]
                    ahead = sources, upcoming_row, results, top, 1 / pool**2
                    left, n_positions = weights[group, block].T, n_rows * pool * pitch
                    if block_size == 1:
                        _responses(flat, taps, left, n_positions, sums, ahead, zeros(flat, 1, SINGLE_WIDTH))
                    else:
                        _responses(flat, taps, left, n_positions, sums, ahead, zeros(flat, ROWS, WIDTH))
                    for i in range(len(results)):
                        _finish(sums[i], pitch, bias[first + i], floor, pool, results[i], top, n_rows)

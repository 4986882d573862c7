"""A bank of filters over many planes, at any stride and dilation, with activation and pooling fused.

A band of each input plane is laid out flat, once for each phase of the stride. A tap is then one offset
into that buffer, the same for every output position, and the work is a matrix product without an im2col
copy. Positions in the padding between rows are computed too, and dropped.

Kernels three rows tall may be paired, by Winograd's F(2, 3) down the columns: four products, of sums and
differences of rows, then give two rows of results that would take six.
"""

from typing import Any

from numpy import float32

from fastfeat_kernels.image.padding import Run, read_row
from fastfeat_kernels.jit import Array, Strided, kernel, subroutine
from fastfeat_kernels.microkernel import ROWS, WIDTH
from fastfeat_kernels.reductions import Max, combine
from fastfeat_kernels.vector import (
    Vector,
    add_outer,
    add_to,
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

# Products summed before they join the total, which keeps rounding from piling up. Paired rows round more.
_CHAIN, _PAIRED_CHAIN = 144, 48
SINGLE_WIDTH = 8  # vectors at a time, where filters are too few to fill the rows of a product


@subroutine
def _any_extreme(values: Array) -> bool:
    found = False
    for i in range(len(values)):
        found |= abs(values[i]) > float32(1e30)
    return found


@subroutine
def _pair_rows(flat: Array, start: int, size: int, pitch: int) -> None:
    """Turn a plane's even and odd rows, each `size` values in all, into the operands of the four products."""
    like = zeros(flat, 1, 1)
    for x in range(start, start + size, lanes(like)):
        a, b = load(flat, (x,), like), load(flat, (x + size,), like)
        c, d = load(flat, (x + pitch,), like), load(flat, (x + size + pitch,), like)
        store(flat, (x,), b + c)
        store(flat, (x + size,), c - b)
        store(flat, (x + 2 * size,), a - c)
        store(flat, (x + 3 * size,), d - b)


@subroutine
def _responses(
    flat: Array,
    taps: Array,
    weights: Strided,
    n_positions: int,
    sums: Array,
    odd: int,
    ahead: Any,
    zero: Vector,
) -> None:
    """Meanwhile, fetch `ahead`: the planes to read next from a row on, and those to write from a row on."""
    sources, source_row, results, result_row, shrink = ahead
    length = _PAIRED_CHAIN if odd else _CHAIN
    for position in range(0, n_positions, lanes(zero)):
        for part in range(len(taps)):
            if part % 2 == 0:  # paired rows cover twice the ground
                reached = 2 * position + part // 2 * lanes(zero) if odd else position
                for plane in range(len(sources)):
                    prefetch_like(sources, (plane, source_row, reached), one_row(zero))
                for plane in range(len(results)):
                    prefetch_like(results, (plane, result_row, int(reached * shrink)), one_row(zero))
            total, first = zero, part * taps.shape[1]
            for start in range(0, taps.shape[1], length):
                chain = zero
                for tap in range(start, min(start + length, taps.shape[1])):
                    chain = add_outer(chain, weights, (0, first + tap), flat, (position + taps[part, tap],))
                total = total + chain
            # The four products add to the even rows as +, +, +, 0 and to the odd rows as +, -, 0, +.
            if part == 0:
                store(sums, (0, position), total)
                if odd:
                    store(sums, (0, odd + position), total)
            else:
                add_to(sums, (0, position + odd * (part == 3)), total)
                if part == 1:
                    add_to(sums, (0, odd + position), zero - total)


@subroutine
def _row_start(y: int, pitch: int, odd: int) -> int:
    return (y >> 1) * pitch + (y & 1) * odd if odd else y * pitch


@subroutine
def _finish(
    sums: Array,
    pitch: int,
    odd: int,
    bias: float,
    floor: float,
    pool: int,
    out: Strided,
    top: int,
    n_rows: int,
) -> None:
    """Pool one filter's sums, then add its bias and rectify: the same result, for less work."""
    like, pair = zeros(sums, 1, 1), zeros(sums, 1, 2)
    offset, lowest = splat(bias, like), splat(floor, like)
    for y in range(n_rows):
        start, below = _row_start(y * pool, pitch, odd), odd or pitch
        if pool > 2:
            for x in range(out.shape[1]):
                best = sums[start + x * pool]
                for i in range(pool):
                    for j in range(pool):
                        value = sums[_row_start(y * pool + i, pitch, odd) + x * pool + j]
                        best = value if value > best or value != value else best
                sums[start + x] = best
        x = 0
        while x < out.shape[1]:
            if pool == 2:
                at = start + 2 * x
                even = combine(Max(1), load(sums, (at,), pair), load(sums, (at + below,), pair))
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
    geometry: tuple[int, int, int, int, int, int],
    flat: Array,
    sums: Array,
) -> bool:
    """Write every filter's pooled response, raised to at least `floor`. Return whether paired rows were extreme.

    `phases` lists (row phase, index into `columns`), which holds one map for each column phase. `weights` is
    (groups, blocks, taps, filters of a block), with ROWS filters a block or one. `geometry` is the row
    stride, the pool size, the output rows of a band, the extra rows that a band reads, the size of its
    plane in `flat`, and where the odd rows start in `sums` if rows are paired, or 0. `taps` has a row for
    each product. `sums` holds one block's band.
    """
    stride, pool, band, halo, plane_size, odd = geometry
    together, all_phases = 2 if odd else 1, len(phases) * plane_size
    n_groups, n_blocks, _, block_size = weights.shape
    n_planes, n_filters, pitch = pictures.shape[1] // n_groups, out.shape[1] // n_groups, columns.shape[1]
    extreme = False
    for image in range(len(out)):
        for top in range(0, out.shape[2], band):
            n_rows = min(band, out.shape[2] - top)
            n_lines = -(-n_rows * pool // together)
            is_last = top + band >= out.shape[2]
            upcoming = pictures[min(image + is_last, len(out) - 1)]
            upcoming_row = 0 if is_last else rows[(top + band) * pool * stride]
            for group in range(n_groups):
                for plane in range(n_planes):
                    picture, origin = pictures[image, group * n_planes + plane], plane * together * all_phases
                    for phase in range(len(phases)):
                        mapped, lines = columns[phases[phase, 1]], flat[origin + phase * plane_size :]
                        for y in range(n_lines + halo):
                            # The last rows of a late phase lie past every window, and past `rows`.
                            at = min((top * pool + y * together) * stride + phases[phase, 0], rows.size - 1)
                            read_row(picture, rows[at], mapped, run, 0, pitch, fill, lines[y * pitch :])
                        extreme |= odd != 0 and _any_extreme(lines[: (n_lines + halo) * pitch])
                    if odd:
                        _pair_rows(flat, origin, all_phases // 2, pitch)
                for block in range(n_blocks):
                    first = group * n_filters + block * block_size
                    results = out[image, first : min(first + block_size, (group + 1) * n_filters)]
                    sources = upcoming[group * n_planes + block : (group + 1) * n_planes : n_blocks]
                    ahead = sources, upcoming_row, results, top, 1 / pool**2
                    left, n_positions = weights[group, block].T, n_lines * pitch
                    if block_size == 1:
                        _responses(
                            flat, taps, left, n_positions, sums, odd, ahead, zeros(flat, 1, SINGLE_WIDTH)
                        )
                    else:
                        _responses(flat, taps, left, n_positions, sums, odd, ahead, zeros(flat, ROWS, WIDTH))
                    for i in range(len(results)):
                        _finish(sums[i], pitch, odd, bias[first + i], floor, pool, results[i], top, n_rows)
    return extreme

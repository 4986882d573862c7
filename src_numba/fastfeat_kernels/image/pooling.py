"""Sums, maxima and minima of windows: down the columns into a few lines, then along each line.

Only whole numbers are ever subtracted, so a NaN or a huge value reaches only the windows that hold it. Any
other tall window is a suffix of one block of rows joined to a prefix of the next (van Herk), and a wide one
is a few entries from levels that each cover RADIX times more than the last.
"""

from typing import Any

from numba.extending import intrinsic

from fastfeat_kernels.emit import Emitter, VectorType, operation
from fastfeat_kernels.image.padding import outgrows_cache
from fastfeat_kernels.jit import Array, Strided, kernel, subroutine
from fastfeat_kernels.reductions import Reduction, combine, finish
from fastfeat_kernels.target import VECTOR_BYTES
from fastfeat_kernels.vector import (
    Registers,
    Vector,
    evens,
    lanes,
    load,
    load_clipped,
    prefetch_like,
    splat,
    store,
    store_clipped,
    zeros,
)

WIDTH = 4
RADIX = 4
_AHEAD_BYTES = 4096
LINES = 4  # written before any is read, so that no load waits for a store


@intrinsic(prefer_literal=True)
def _shifted(_: Any, vector: VectorType, following: VectorType, distance: Any) -> Any:
    """Return what a load further on by a constant `distance` would, from this load and the next."""
    skipped, first = divmod(distance.literal_value, vector.lanes)

    def body(emit: Emitter, these: Registers, those: Registers, _distance: Any) -> Registers:
        both, picked = (these + those)[skipped:], list(range(first, first + vector.lanes))
        return [emit.shuffle(both[i], both[i + 1], picked) for i in range(vector.width)]

    return operation(vector, (vector, following, distance), body)


@subroutine
def _pixels(picture: Strided, row: int, x: int, fill: Vector) -> Vector:
    if row < 0:
        return fill
    if x + lanes(fill) <= picture.shape[1]:
        return load(picture, (row, x), fill)
    return load_clipped(picture, (row, x), fill)


@subroutine
def _short_column(
    op: Reduction, picture: Strided, rows: Array, upcoming: range, fill: Vector, line: Array, at: int
) -> None:
    for x in range(0, picture.shape[1], lanes(fill)):
        for row in upcoming:
            prefetch_like(picture, (row, x), fill)
        total = _pixels(picture, rows[0], x, fill)
        for i in range(1, rows.size):
            total = combine(op, total, _pixels(picture, rows[i], x, fill))
        store(line, (at + x,), total)


@subroutine
def _tall_column(
    op: Reduction,
    picture: Strided,
    rows: Array,
    top: int,
    previous: int,
    fill: Vector,
    scans: Array,
    line: Array,
    at: int,
) -> None:
    """Reduce the window at `top`, carrying on from the one at `previous`. The last scan is the prefix."""
    size = len(scans) - 1
    block, done = top // size * size, previous + size
    if previous < block:
        done = block + size
        for i in range(size - 1, top - block - 1, -1):
            for x in range(0, picture.shape[1], lanes(fill)):
                total = _pixels(picture, rows[block + i], x, fill)
                if i < size - 1:
                    total = combine(op, total, load(scans, (i + 1, x), fill))
                store(scans, (i, x), total)
    for x in range(0, picture.shape[1], lanes(fill)):
        total = load(scans, (top - block, x), fill)
        if top > block:
            prefix = _pixels(picture, rows[done], x, fill)
            if done > block + size:
                prefix = combine(op, load(scans, (size, x), fill), prefix)
            for i in range(done + 1, top + size):
                prefix = combine(op, prefix, _pixels(picture, rows[i], x, fill))
            store(scans, (size, x), prefix)
            total = combine(op, total, prefix)
        store(line, (at + x,), total)


@subroutine
def _running_column(
    op: Reduction, picture: Strided, rows: Array, top: int, fill: Vector, sums: Array, line: Array, at: int
) -> None:
    """Sum the window that ends with `rows`. Unless its `top` is 0, `sums` hold the one a row higher."""
    for x in range(0, picture.shape[1], lanes(fill)):
        total = _pixels(picture, rows[-1], x, fill)
        if top:
            leaving = _pixels(picture, rows[top - 1], x, fill)
            total = combine(op, total - leaving, load(sums, (x,), fill))
        else:
            for i in range(rows.size - 1):
                total = combine(op, total, _pixels(picture, rows[i], x, fill))
        store(sums, (x,), total)
        store(line, (at + x,), total)


@subroutine
def _next_level(op: Reduction, line: Array, x: int, gap: int, like: Vector) -> Vector:
    """Combine the RADIX entries that lie `gap` apart from `x` on."""
    total = load(line, (x,), like)
    if VECTOR_BYTES == 64 and gap in (1, 4):  # each unaligned load would straddle two cache lines
        after = load(line, (x + lanes(like),), like)
        if gap == 1:
            a, b, c = _shifted(total, after, 1), _shifted(total, after, 2), _shifted(total, after, 3)
        else:
            a, b, c = _shifted(total, after, 4), _shifted(total, after, 8), _shifted(total, after, 12)
        return combine(op, combine(op, total, a), combine(op, b, c))
    for j in range(1, RADIX):
        total = combine(op, total, load(line, (x + j * gap,), like))
    return total


@subroutine
def _across(op: Reduction, line: Array, x: int, taps: Array, like: Vector) -> Vector:
    total = load(line, (x + taps[0],), like)
    for i in range(1, taps.size):
        total = combine(op, total, load(line, (x + taps[i],), like))
    return total


@subroutine
def _write(
    op: Reduction, total: Vector, out: Strided, y: int, x: int, n_rows: float, n_columns: Array
) -> None:
    values = finish(op, total, n_rows, n_columns, (x,))
    prefetch_like(out, (y + LINES, x), values)
    store_clipped(out, (y, x), values)


@kernel
def pool(
    pictures: Strided,
    rows: Array,
    out: Strided,
    row_counts: Array,
    column_counts: Array,
    op: Reduction,
    fills: Array,
    pads: Array,
    taps: Array,
    picks: Array,
    geometry: tuple[int, int, int, int, int, int, int],
    lines: Array,
    scans: Array,
) -> None:
    """Reduce every window; a Sum is then divided by its row count times its column count.

    `fills` stands for a row outside the picture, and for a reduced column outside it. A line holds the
    picture's row from `origin` on, and `pads` lists (position, source) for the rest; its last holds the fill.
    `taps` are the offsets, into a line and its levels, that make up one window. `picks` are the windows
    kept, unless the column stride is 1, or 2 with one channel.
    `scans` is empty for a short window, and one row for a running sum at stride 1.
    """
    size, stride, column_stride, spacing, origin, level_size, n_levels = geometry
    like = zeros(lines, 1, WIDTH)
    fill, step = splat(fills[0], like), lanes(like)
    # In rows: a few kilobytes, which runs on into the next of a batch of small pictures.
    ahead = stride * (1 + _AHEAD_BYTES // (stride * pictures.shape[3] * pictures.itemsize))
    n_new = min(size, stride) * outgrows_cache(pictures)
    for i in range(LINES):
        lines[i, -1] = fills[1]
    for image in range(len(out)):
        picture, result = pictures[image, 0], out[image, 0]
        for first in range(0, len(result), LINES):
            n_lines = min(LINES, len(result) - first)
            for i in range(n_lines):
                top, line = (first + i) * stride, lines[i]
                if len(scans) == 1:
                    _running_column(op, picture, rows[: top + size], top, fill, scans[0], line, origin)
                elif scans.size:
                    _tall_column(op, picture, rows, top, top - stride, fill, scans, line, origin)
                else:
                    last = rows[top] + size + ahead
                    upcoming = range(last - n_new, last)
                    _short_column(op, picture, rows[top : top + size], upcoming, fill, line, origin)
                for pad in range(len(pads)):
                    line[pads[pad, 0]] = line[pads[pad, 1]]
            gap = spacing
            for level in range(n_levels):
                for i in range(n_lines):
                    line = lines[i]
                    for x in range(level * level_size, (level + 1) * level_size - (RADIX - 1) * gap, step):
                        store(line, (x + level_size,), _next_level(op, line, x, gap, like))
                gap *= RADIX
            for i in range(n_lines):
                y, line = first + i, lines[i]
                if picks.size:  # reduce at stride 1, then move the kept windows to the front
                    for x in range(0, picks[-1] + 1, step):
                        store(line, (x,), _across(op, line, x, taps, like))
                    for x in range(picks.size):
                        line[x] = line[picks[x]]
                    for x in range(0, picks.size, step):
                        _write(op, load(line, (x,), like), result, y, x, row_counts[y], column_counts)
                elif column_stride == 2:
                    for x in range(0, result.shape[1], step // 2):
                        total = _across(op, line, 2 * x, taps, like)
                        _write(op, evens(total), result, y, x, row_counts[y], column_counts)
                else:
                    for x in range(0, result.shape[1], step):
                        _write(
                            op, _across(op, line, x, taps, like), result, y, x, row_counts[y], column_counts
                        )

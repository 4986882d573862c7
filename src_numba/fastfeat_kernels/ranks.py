"""Order statistics: counting about a bracket, selecting, and thinning sorted values. NaN is skipped."""

import sys
from math import inf
from typing import Any

from fastfeat_kernels.jit import Array, Strided, kernel, subroutine
from fastfeat_kernels.masks import count_less, load_until, store_between
from fastfeat_kernels.vector import lanes, magnitude, prefetch, splat, zeros

_LARGEST = sys.float_info.max
_AHEAD = 256  # values


@kernel
def count_values(columns: Strided, like_float64: Array, counts: Array) -> bool:
    """Count the values in each line of `columns`, and return whether none is infinite."""
    like, n_infinite = zeros(like_float64, 1, 1), 0
    for column in range(len(columns)):
        count = 0
        for start in range(0, columns.shape[1], lanes(like)):
            prefetch(columns, (column, start + _AHEAD))
            size = magnitude(load_until(columns, column, start, columns.shape[1], like))
            count += count_less(size, splat(inf, like))
            n_infinite += count_less(splat(_LARGEST, like), size)
        counts[column] = count
    return n_infinite == 0


@subroutine
def _split(lines: Strided, line: int, first: int, stop: int, ends: Any, out: Array, size: int) -> Any:
    """Append what lies strictly between `ends`. Return the new size, and the counts < low, > low and > high."""
    like = zeros(out, 1, 1)
    low, high = splat(ends[0], like), splat(ends[1], like)
    under_low = over_low = over_high = 0
    for start in range(first, stop, lanes(like)):
        values = load_until(lines, line, start, stop, like)
        under_low += count_less(values, low)
        over_low += count_less(low, values)
        over_high += count_less(high, values)
        size += store_between(out, (size,), values, low, high)
    return size, under_low, over_low, over_high


@kernel
def collect(
    columns: Strided,
    owners: Array,
    ends: Array,
    strides: Array,
    salt: int,
    first: int,
    counts: Array,
    out: Array,
) -> tuple[int, int]:
    """Count about each bracket from `first` on, and copy every stride-th value inside it, until `out` is full.

    Bracket i lies between `ends[:, i]` in line `owners[i]`. `counts[:, i]` receives how many values are under its
    low end, over it, over its high end, inside, and copied. Return the next bracket and the number copied.
    """
    size, n_rows = 0, columns.shape[1]
    for i in range(first, len(owners)):
        if size + n_rows + lanes(zeros(out, 1, 1)) > len(out):
            return i, size
        stop, counts[0, i], counts[1, i], counts[2, i] = _split(
            columns, owners[i], 0, n_rows, (ends[0, i], ends[1, i]), out, size
        )
        counts[3, i] = stop - size
        if strides[i] > 1:
            position, kept, salt = size, size, _next_draw(salt + counts[0, i])
            while position < stop:  # one from each stretch, at random: a fixed step could follow a period
                salt = _next_draw(salt)
                if position + (salt >> 8) % strides[i] < stop:
                    out[kept] = out[position + (salt >> 8) % strides[i]]
                    kept += 1
                position += strides[i]
            stop = kept
        counts[4, i], size = stop - size, stop
    return len(owners), size


@subroutine
def _next_draw(state: int) -> int:
    return (state * 25214903917 + 11) & (2**48 - 1)


@kernel
def append_runs(values: Array, sizes: Array, cursors: Array, out: Array) -> None:
    """Copy consecutive runs of `values`, each to its cursor in `out`, and advance the cursors."""
    start = 0
    for run in range(len(sizes)):
        source, target = values[start : start + sizes[run]], out[cursors[run] :]
        for i in range(len(source)):
            target[i] = source[i]
        start += sizes[run]
        cursors[run] += sizes[run]


@kernel
def select_pairs(values: Array, starts: Array, ranks: Array, work: Array, out: Array) -> None:
    """Find the value of each rank in its run, and the next, which is infinite if there is none.

    Run i is `values[0, starts[i]:starts[i + 1]]`; a rank outside it is skipped. `work` is (1, longest + a vector).
    """
    draw = 1
    for run in range(len(ranks)):
        lines, first, stop, rank, above = values, starts[run], starts[run + 1], ranks[run], inf
        while 0 <= rank < stop - first:
            draw = _next_draw(draw)
            pivot = lines[0, first + (draw >> 8) % (stop - first)]
            like, n_under, n_over = zeros(work, 1, 1), 0, 0
            for start in range(first, stop, lanes(like)):
                some = load_until(lines, 0, start, stop, like)
                n_under += count_less(some, splat(pivot, like))
                n_over += count_less(splat(pivot, like), some)
            n_up_to = stop - first - n_over
            if n_under <= rank < n_up_to:
                if rank + 1 < n_up_to:
                    above = pivot
                else:
                    for i in range(first, stop):
                        above = min(above, lines[0, i] if lines[0, i] > pivot else inf)
                out[run, 0], out[run, 1] = pivot, above
                break
            if rank < n_under:
                ends, above = (-inf, pivot), pivot
            else:
                ends, rank = (pivot, inf), rank - n_up_to
            lines, first, stop = work, 0, _split(lines, 0, first, stop, ends, work[0], 0)[0]


@kernel
def merge_evenly(a: Array, a_counts: Array, b: Array, b_counts: Array, out: Array) -> None:
    """Merge two sets of sorted lines, keeping in each line of `out` values that are evenly spaced in rank.

    A line stands for `counts` values. If it is shorter than that, each of its own stands for an equal share.
    """
    for line in range(len(out)):
        a_size, b_size = min(a_counts[line], a.shape[1]), min(b_counts[line], b.shape[1])
        total = a_counts[line] + b_counts[line]
        size = min(total, out.shape[1])
        a_weight, b_weight = a_counts[line] / max(a_size, 1), b_counts[line] / max(b_size, 1)
        i, j, value, step = 0, 0, 0.0, total / max(size, 1)
        for position in range(size):
            while i * a_weight + j * b_weight < (position + 0.5) * step:
                left, right = a[line, i] if i < a_size else inf, b[line, j] if j < b_size else inf
                value, i, j = min(left, right), i + (left <= right), j + (left > right)
            out[line, position] = value

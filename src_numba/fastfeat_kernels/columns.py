"""Maps of each column alone, in float64. A block is contiguous along one axis, and vectors run along it.

A kernel that `streams` writes past the caches, into an `out` whose items are aligned. Its first two vectors
of a line overlap, so `out` is not the input.
"""

import sys
from math import inf

from numba import uint64

from fastfeat_kernels.jit import Array, Strided, kernel, subroutine
from fastfeat_kernels.vector import (
    Vector,
    fma,
    is_finite,
    lanes,
    lanes_to_boundary,
    load,
    load_clipped,
    magnitude,
    prefetch,
    splat,
    square,
    store,
    store_clipped,
    stream,
    transpose,
    where_less,
    zeros,
)

_LARGEST = sys.float_info.max
_AHEAD = 256  # values
_LINES_AHEAD, _SHORT_LINE = 24, 256


@subroutine
def _rule(rules: Array, index: int, column: int, by_line: bool, like: Vector) -> Vector:
    return splat(rules[index, column], like) if by_line else load(rules, (index, column), like)


@subroutine
def _write(out: Strided, line: int, start: int, streams: bool, values: Vector) -> int:
    """Store one of the vectors that cover a line, and return where the next begins."""
    if start + lanes(values) > out.shape[1]:
        store_clipped(out, (line, start), values)
    elif streams and start:
        stream(out, (line, start), values)
    else:
        store(out, (line, start), values)
        if streams:
            return lanes_to_boundary(out, (line, 0), values)
    return start + lanes(values)


@subroutine
def _map_lines(
    lines: Strided, rules: Array, by_line: bool, edits: bool, most: float, streams: bool, out: Strided
) -> bool:
    like = zeros(rules, 1, 1)
    largest, limit = like, splat(inf, like)
    for line in range(len(lines)):
        start = 0
        while start < out.shape[1]:
            whole, column = start + lanes(like) <= out.shape[1], line if by_line else start
            prefetch(lines, (line, start + _AHEAD))
            values = load(lines, (line, start), like) if whole else load_clipped(lines, (line, start), like)
            if edits:
                size = magnitude(values)
                largest = where_less(splat(_LARGEST, like), size, size, largest)
                values = where_less(size, limit, values, _rule(rules, 3, column, by_line, like))
                low, high = _rule(rules, 4, column, by_line, like), _rule(rules, 5, column, by_line, like)
                values = where_less(values, low, _rule(rules, 6, column, by_line, like), values)
                values = where_less(high, values, _rule(rules, 7, column, by_line, like), values)
            values = values - _rule(rules, 0, column, by_line, like)
            values = fma(
                values, _rule(rules, 1, column, by_line, like), _rule(rules, 2, column, by_line, like)
            )
            size = magnitude(values)
            largest = where_less(largest, size, size, largest)
            start = _write(out, line, start, streams, values)
    return is_finite(where_less(splat(most, like), largest, limit, like))


@kernel
def map_columns(
    lines: Strided, rules: Array, by_line: bool, edits: bool, most: float, streams: bool, out: Strided
) -> bool:
    """Write `(x - shift) * scale + bias`, and return whether no input is infinite and no result larger than `most`.

    `lines` and `out` are a block, or with `by_line` its transpose. The rows of `rules`, padded by a vector,
    are shift, scale and bias; then, for `edits`, what replaces NaN, two bounds, and what replaces a value past each.
    """
    if by_line:
        return (
            _map_lines(lines, rules, True, True, most, streams, out)
            if edits
            else _map_lines(lines, rules, True, False, most, streams, out)
        )
    return (
        _map_lines(lines, rules, False, True, most, streams, out)
        if edits
        else _map_lines(lines, rules, False, False, most, streams, out)
    )


@kernel
def take_columns(
    lines: Strided, kept: Array, by_line: bool, checked: bool, streams: bool, out: Strided
) -> bool:
    """Copy the `kept` columns, and return whether the whole block is finite, if that is to be `checked`.

    `lines` and `out` are a block, or with `by_line` its transpose.
    """
    like = zeros(out, 1, 1)
    whole, product, done = lines.shape[1] // lanes(like) * lanes(like), like, 0
    # The CPU does not fetch ahead by itself for a few values from each of many short lines.
    sparing = not checked and 2 * len(kept) < lines.shape[1] < _SHORT_LINE
    for line in range(len(lines)):
        if checked:  # zero times anything else is zero
            for start in range(0, whole, lanes(like)):
                prefetch(lines, (line, start + _AHEAD))
                product = product + load(lines, (line, start), like) * like
            product = product + load_clipped(lines, (line, whole), like) * like
        if not by_line:
            for column in range(len(kept)):
                if sparing:
                    prefetch(lines, (line + _LINES_AHEAD, kept[column]))
                out[line, column] = lines[line, uint64(kept[column])]
        elif done < len(kept) and kept[done] == line:
            start = 0
            while start < out.shape[1]:
                prefetch(lines, (line, start + _AHEAD))
                inside = start + lanes(like) <= out.shape[1]
                values = (
                    load(lines, (line, start), like) if inside else load_clipped(lines, (line, start), like)
                )
                start = _write(out, done, start, streams, values)
            done += 1
    return is_finite(product)


@kernel
def copy_transposed(lines: Strided, out: Strided) -> None:
    """Write the transpose of `lines`. Both are contiguous along their rows."""
    like = square(zeros(out, 1, 1))
    step = lanes(like)
    n_lines, length = len(lines) // step * step, lines.shape[1] // step * step
    for first in range(0, length, 16 * step):  # a strip of `out` stays in cache until its lines are full
        for line in range(0, n_lines, step):
            for start in range(first, min(first + 16 * step, length), step):
                store(out, (start, line), transpose(load(lines, (line, start), like)))
        for line in range(n_lines, len(lines)):
            for start in range(first, min(first + 16 * step, length)):
                out[start, line] = lines[line, start]
    for start in range(length, lines.shape[1]):
        for line in range(len(lines)):
            out[start, line] = lines[line, start]

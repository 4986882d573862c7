"""Work on each column alone, in float64. A block is contiguous along one axis, and vectors run along it."""

import sys
from math import inf
from typing import Any

from fastfeat_kernels.jit import Array, Strided, kernel, subroutine
from fastfeat_kernels.vector import (
    Vector,
    fma,
    is_finite,
    lanes,
    load,
    load_clipped,
    magnitude,
    one_row,
    prefetch,
    splat,
    square,
    store,
    store_clipped,
    transpose,
    where_less,
    zeros,
)

_LARGEST = sys.float_info.max
_TILE_ROWS = 16
_AHEAD = 256  # values


@subroutine
def _absorb(state: Any, values: Vector, shift: Vector, weight: Vector) -> Any:
    count, total, squares, low, high = state
    size, limit, zero = magnitude(values), splat(inf, values), one_row(values)
    weight, shifted = where_less(size, limit, weight, zero), where_less(size, limit, values - shift, zero)
    weighted = weight * shifted
    low, high = where_less(values, low, values, low), where_less(high, values, values, high)
    return count + weight, total + weighted, fma(weighted, shifted, squares), low, high


@subroutine
def _load_state(sums: Array, column: int, like: Vector) -> Any:
    first = load(sums, (0, column), like), load(sums, (1, column), like), load(sums, (2, column), like)
    return (*first, load(sums, (3, column), like), load(sums, (4, column), like))


@subroutine
def _store_state(sums: Array, column: int, state: Any) -> None:
    for index in range(5):
        store(sums, (index, column), state[index])


@kernel
def add_moments_of_rows(block: Strided, shift: Array, weights: Array, sums: Array) -> None:
    """Update `sums`: each column's weight, shifted sum and squares over its finite values, and its extremes.

    `sums` is (5, columns); it and `shift` are padded to whole vectors. Empty `weights` are ones.
    """
    like = zeros(sums, 1, 1)
    for start in range(0, len(block), _TILE_ROWS):
        for column in range(0, block.shape[1], lanes(like)):
            state, centre = _load_state(sums, column, like), load(shift, (column,), like)
            whole = column + lanes(like) <= block.shape[1]
            for row in range(start, min(start + _TILE_ROWS, len(block))):
                prefetch(block, (row + 2 * _TILE_ROWS, column))
                values = (
                    load(block, (row, column), like) if whole else load_clipped(block, (row, column), like)
                )
                state = _absorb(state, values, centre, splat(weights[row] if weights.size else 1.0, like))
            _store_state(sums, column, state)


@kernel
def add_moments_of_columns(columns: Strided, shift: Array, weights: Array, sums: Array) -> None:
    """The same for a transposed block. Each column has a vector of `sums` to itself, for the caller to reduce."""
    like = zeros(sums, 1, 1)
    whole = columns.shape[1] // lanes(like) * lanes(like)
    for column in range(len(columns)):
        state, centre = _load_state(sums, column * lanes(like), like), splat(shift[column], like)
        for row in range(0, whole, lanes(like)):
            prefetch(columns, (column, row + _AHEAD))
            weight = load(weights, (row,), like) if weights.size else splat(1.0, like)
            state = _absorb(state, load(columns, (column, row), like), centre, weight)
        for row in range(whole, columns.shape[1]):  # a share of the value in every lane
            weight = splat((weights[row] if weights.size else 1.0) / lanes(like), like)
            state = _absorb(state, splat(columns[column, row], like), centre, weight)
        _store_state(sums, column * lanes(like), state)


@subroutine
def _rule(rules: Array, index: int, column: int, by_line: bool, like: Vector) -> Vector:
    return splat(rules[index, column], like) if by_line else load(rules, (index, column), like)


@subroutine
def _map_lines(lines: Strided, rules: Array, by_line: bool, edits: bool, most: float, out: Strided) -> bool:
    like = zeros(rules, 1, 1)
    largest, limit = like, splat(inf, like)
    for line in range(len(lines)):
        for start in range(0, lines.shape[1], lanes(like)):
            whole, column = start + lanes(like) <= lines.shape[1], line if by_line else start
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
            if whole:
                store(out, (line, start), values)
            else:
                store_clipped(out, (line, start), values)
    return is_finite(where_less(splat(most, like), largest, limit, like))


@kernel
def map_columns(lines: Strided, rules: Array, by_line: bool, edits: bool, most: float, out: Strided) -> bool:
    """Write `(x - shift) * scale + bias`, and return whether no input is infinite and no result larger than `most`.

    `lines` and `out` are a block, or with `by_line` its transpose. The rows of `rules`, padded to whole vectors,
    are shift, scale and bias; then, for `edits`, what replaces NaN, two bounds, and what replaces a value past each.
    """
    if by_line:
        return (
            _map_lines(lines, rules, True, True, most, out)
            if edits
            else _map_lines(lines, rules, True, False, most, out)
        )
    return (
        _map_lines(lines, rules, False, True, most, out)
        if edits
        else _map_lines(lines, rules, False, False, most, out)
    )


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

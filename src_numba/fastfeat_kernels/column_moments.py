"""The moments of each column alone, in float64.

A block is contiguous along one axis, and vectors run along it. The rows of `sums` are the weight of the finite
values; their shifted sum, squares and products with `targets`; and the least and greatest value. Empty `weights` are
ones, and empty `targets` zeros.
"""

from math import inf, nan
from typing import Any

from numba import uint64

from fastfeat_kernels.jit import Array, Strided, kernel, subroutine
from fastfeat_kernels.masks import load_until
from fastfeat_kernels.vector import (
    Vector,
    fma,
    lanes,
    load,
    load_clipped,
    magnitude,
    one_row,
    prefetch,
    splat,
    store,
    where_less,
    zeros,
)

DONE, AGAIN, INFINITE = range(3)
_TILE_ROWS = 16
_AHEAD = 256  # values


@subroutine
def _absorb(state: Any, values: Vector, shift: Vector, weight: Vector, target: Vector) -> Any:
    count, total, squares, products, low, high = state
    size, limit, zero = magnitude(values), splat(inf, values), one_row(values)
    weight, shifted = where_less(size, limit, weight, zero), where_less(size, limit, values - shift, zero)
    weighted = weight * shifted
    low, high = where_less(values, low, values, low), where_less(high, values, values, high)
    return (
        count + weight,
        total + weighted,
        fma(weighted, shifted, squares),
        fma(weighted, target, products),
        low,
        high,
    )


@subroutine
def _load_state(sums: Array, column: int, like: Vector) -> Any:
    first = load(sums, (0, column), like), load(sums, (1, column), like), load(sums, (2, column), like)
    return (
        *first,
        load(sums, (3, column), like),
        load(sums, (4, column), like),
        load(sums, (5, column), like),
    )


@subroutine
def _store_state(sums: Array, column: int, state: Any) -> None:
    for index in range(6):
        store(sums, (index, column), state[index])


@subroutine
def _no_values(like: Vector) -> Any:
    return like, like, like, like, splat(inf, like), splat(-inf, like)


@kernel
def choose_shift(block: Strided, shift: Array) -> None:
    """Write the median of three rows, or one of them that is finite, over and over until `shift` is full."""
    width = block.shape[1]
    for column in range(width):
        a, b, c = float(block[0, column]), float(block[len(block) // 2, column]), float(block[-1, column])
        middle = max(min(a, b), min(max(a, b), c)) if a == a and b == b and c == c else a
        shift[column] = middle if abs(middle) < inf else b if abs(b) < inf else c if abs(c) < inf else 0.0
    for column in range(width, len(shift)):
        shift[column] = shift[column - width]


@kernel
def sum_rows(block: Strided, shift: Array, weights: Array, targets: Array, first: int, sums: Array) -> None:
    """Fill `sums` from column `first` on. It and `shift` are padded to whole vectors."""
    like = zeros(sums, 1, 1)
    for column in range(0, block.shape[1], lanes(like)):
        _store_state(sums, first + column, _no_values(like))
    for start in range(0, len(block), _TILE_ROWS):
        for column in range(0, block.shape[1], lanes(like)):
            state, centre = _load_state(sums, first + column, like), load(shift, (column,), like)
            whole = column + lanes(like) <= block.shape[1]
            for row in range(start, min(start + _TILE_ROWS, len(block))):
                prefetch(block, (row + 2 * _TILE_ROWS, column))
                values = (
                    load(block, (row, column), like) if whole else load_clipped(block, (row, column), like)
                )
                weight, target = weights[row] if weights.size else 1.0, targets[row] if targets.size else 0.0
                state = _absorb(state, values, centre, splat(weight, like), splat(target, like))
            _store_state(sums, first + column, state)


@kernel
def sum_columns(columns: Strided, shift: Array, weights: Array, targets: Array, sums: Array) -> None:
    """The same for a transposed block. Each column has a whole vector of `sums`, for `finish_sums` to reduce."""
    like = zeros(sums, 1, 1)
    length = columns.shape[1]
    whole = length // lanes(like) * lanes(like)
    for column in range(len(columns)):
        state, centre, one = _no_values(like), splat(shift[column], like), splat(1.0, like)
        for row in range(0, whole, lanes(like)):
            prefetch(columns, (column, row + _AHEAD))
            weight, target = (
                load(weights, (row,), like) if weights.size else one,
                load(targets, (row,), like) if targets.size else like,
            )
            state = _absorb(state, load(columns, (column, row), like), centre, weight, target)
        if whole < length:
            weight = load_clipped(weights, (whole,), like) if weights.size else one
            target = load_clipped(targets, (whole,), like) if targets.size else like
            state = _absorb(state, load_until(columns, column, whole, length, like), centre, weight, target)
        _store_state(sums, column * lanes(like), state)


@kernel
def sum_stored(
    starts: Array, columns: Array, values: Array, shift: Array, weights: Array, targets: Array, sums: Array
) -> None:
    """The same for CSR rows. `sums` is zeroed, transposed, and has three more entries for each column."""
    n_rows, all_weights, all_targets = len(starts) - 1, 0.0, 0.0
    for own in sums:
        own[4], own[5] = inf, -inf
    for row in range(n_rows):
        weight, target = weights[row] if weights.size else 1.0, targets[row] if targets.size else 0.0
        all_weights, all_targets = all_weights + weight, all_targets + weight * target
        for place in range(uint64(starts[row]), uint64(starts[row + 1])):
            column, value = uint64(columns[place]), values[place]
            own = sums[column]
            own[6], own[7], own[8] = own[6] + 1, own[7] + weight, own[8] + weight * target
            if value == value:
                _add(own, value, value - shift[column], weight, weight * target)
    for column, own in enumerate(sums):
        if own[6] < n_rows:
            _add(own, 0.0, -shift[column], all_weights - own[7], all_targets - own[8])


@subroutine
def _add(own: Array, value: float, shifted: float, weight: float, weighted_target: float) -> None:
    own[0] += weight
    own[1] += weight * shifted
    own[2] += weight * shifted * shifted
    own[3] += weighted_target * shifted
    own[4], own[5] = min(own[4], value), max(own[5], value)


@kernel
def finish_sums(sums: Strided, shift: Array, out: Array) -> int:
    """Reduce `sums`, (6, columns, parts), into `out`, with the mean's offset for the sum and the squares centred.

    The last row of `out` receives the shift. Where that missed the mean by far more than the spread, which costs
    digits, `shift` is moved and AGAIN is returned.
    """
    outcome, width = DONE, sums.shape[1]
    for column in range(width):
        count = total = squares = products = 0.0
        low, high = inf, -inf
        for part in range(sums.shape[2]):
            own = sums[:, column, part]
            count, total, squares, products = (
                count + own[0],
                total + own[1],
                squares + own[2],
                products + own[3],
            )
            low, high = min(low, own[4]), max(high, own[5])
        if low > high:
            low = high = nan
        elif low == -inf or high == inf:
            return INFINITE
        fine = total / count if count > 0 else 0.0
        squares = max(squares - total * fine, 0.0) if squares < inf else inf  # only a variance is harmed
        out[0, column], out[1, column], out[2, column], out[3, column] = count, fine, squares, products
        out[4, column], out[5, column], out[6, column] = low, high, shift[column]
        if total * fine > 100 * squares or squares == inf:
            outcome, better = AGAIN, min(max(shift[column] + fine, low), high)
            for copy in range(column, len(shift), width):
                shift[copy] = better
    return outcome

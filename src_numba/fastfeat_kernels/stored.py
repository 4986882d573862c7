"""Transforms of the stored values of CSR rows."""

from math import inf

from numba import uint64

from fastfeat_kernels.jit import Array, Strided, kernel
from fastfeat_kernels.vector import fma, is_finite, lanes, load_clipped, splat, store_clipped, zeros


@kernel
def map_stored(columns: Array, values: Array, rules: Array, edits: bool, out: Array) -> bool:
    """Apply the `rules` of `map_columns`, and return whether no input and no result is infinite."""
    infinite = False
    for place in range(len(values)):
        column, value = uint64(columns[place]), values[place]
        if edits:
            infinite |= abs(value) == inf
            value = value if value == value else rules[3, column]
            value = rules[6, column] if value < rules[4, column] else value
            value = rules[7, column] if value > rules[5, column] else value
        out[place] = (value - rules[0, column]) * rules[1, column] + rules[2, column]
        infinite |= abs(out[place]) == inf
    return not infinite


@kernel
def multiply_stored(
    starts: Array, columns: Array, values: Array, weights: Array, bias: Array, out: Strided
) -> bool:
    """Write `rows @ weights + bias`, summed in the dtype of `bias`, and return whether it is all finite."""
    like, finite = zeros(bias, 1, 1), True
    for row in range(len(out)):
        for first in range(0, out.shape[1], lanes(like)):
            total = load_clipped(bias, (first,), like)
            for place in range(uint64(starts[row]), uint64(starts[row + 1])):
                total = fma(
                    splat(values[place], like), load_clipped(weights, (columns[place], first), like), total
                )
            store_clipped(out, (row, first), total)
            finite &= is_finite(total)
    return finite


@kernel
def take_stored(starts: Array, columns: Array, values: Array, renumbered: Array, taken: Array) -> int:
    """Move to the front the values whose column is `renumbered` to 0 or more, in place, and count them.

    `taken` is scratch, one longer than `values`. Rows are ignored until the end, since their ends cost branches.
    """
    taken[0] = count = 0
    for place in range(len(values)):
        column = renumbered[uint64(columns[place])]
        columns[uint64(count)], values[uint64(count)] = column, values[place]
        count += column >= 0
        taken[place + 1] = count
    for row in range(len(starts)):
        starts[row] = taken[uint64(starts[row])]
    return count

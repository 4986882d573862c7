"""Least squares on a changing set of unit atoms, from their Gram matrix and with no triangular solve.

A *line* describes one vector in the signals' space: first its inner products with every atom, and then, in
one slot for each active atom, the coefficients that build its part within their span. `basis` holds the
lines of an orthonormal basis of that span, so that every update is a sum of multiples of lines.
Atoms and slots are each padded to a multiple of GROUP vectors.
"""

import math

from fastfeat_kernels.jit import Array, subroutine
from fastfeat_kernels.vector import Vector, fma, lanes, largest, load, splat, store, where_less, zeros

GROUP = 4

# An atom whose squared distance from the span is below this is lost in the rounding of the Gram matrix.
DEPENDENT = 1e-14


@subroutine
def add_multiple(
    target: Array, row: int, factor: float, source: Array, line: int, stop: int, first: int = 0
) -> None:
    """Add `factor * source[line, first:stop]` to `target[row]`."""
    like = splat(factor, zeros(target, 1, GROUP))
    for start in range(first, stop, lanes(like)):
        total = fma(like, load(source, (line, start), like), load(target, (row, start), like))
        store(target, (row, start), total)


@subroutine
def subtract_rows(total: Vector, weights: Array, count: int, rows: Array, start: int) -> Vector:
    """Return `total - weights[:count] @ rows[:count, start:]`."""
    for i in range(count):
        total = total - splat(weights[i], total) * load(rows, (i, start), total)
    return total


@subroutine
def enter(gram: Array, atom: int, size: int, basis: Array, lines: Array) -> float:
    """Fill the slots of line `size` for a new atom; return 1 / its distance from the span, or 0 if it has none.

    `extend` fills the rest of the line.
    """
    n_atoms, zero, overlaps = len(gram), zeros(basis, 1, GROUP), basis[:, atom]
    left = 1.0
    for i in range(size):
        left -= overlaps[i] * overlaps[i]
    if left <= DEPENDENT:
        return 0.0
    if size % lanes(zero) == 0:  # these slots still hold an earlier signal's numbers
        for i in range(size):
            store(basis, (i, n_atoms + size), zero)
        for i in range(len(lines)):
            store(lines, (i, n_atoms + size), zero)
    inverse = 1 / math.sqrt(left)
    for start in range(n_atoms, n_atoms + size + 1, lanes(zero)):
        store(basis, (size, start), subtract_rows(zero, overlaps, size, basis, start) * splat(inverse, zero))
    basis[size, n_atoms + size] = inverse
    # The rounding in `left` grows with the coefficients that build the atom from the others.
    coefficients, growth = basis[size, n_atoms:], 0.0
    for i in range(size + 1):
        growth += coefficients[i] * coefficients[i]
    return inverse if growth * DEPENDENT < 1 else 0.0


@subroutine
def extend(gram: Array, atom: int, size: int, inverse: float, basis: Array, start: int) -> Vector:
    """Store and return the inner products, from `start`, of the line that `enter` began."""
    part = load(gram, (atom, start), zeros(basis, 1, GROUP))
    part = subtract_rows(part, basis[:, atom], size, basis, start) * splat(inverse, part)
    store(basis, (size, start), part)
    return part


@subroutine
def leave(n_atoms: int, slot: int, size: int, basis: Array, lines: Array) -> None:
    """Take the atom in `slot` out of the basis and of `lines`, and move the last atom into its slot.

    `basis[size]` is scratch.
    """
    zero, column, last = zeros(basis, 1, GROUP), n_atoms + slot, size - 1
    stop, shares, norm = n_atoms + size, basis[:, column], 0.0
    for i in range(size):
        norm += shares[i] * shares[i]
    norm = math.copysign(math.sqrt(norm), shares[last])
    # The unit vector that only this atom reaches.
    for start in range(0, stop, lanes(zero)):
        store(basis, (size, start), subtract_rows(zero, shares, size, basis, start) * splat(-1 / norm, zero))
    for i in range(len(lines)):
        add_multiple(lines, i, -lines[i, column] / norm, basis, size, stop)
        lines[i, column], lines[i, stop - 1] = lines[i, stop - 1], 0.0
    # A Householder reflection turns the last line into that vector, so that the others do without the atom.
    add_multiple(basis, size, 1.0, basis, last, stop)
    scale = -1 / (norm + shares[last])
    for i in range(last):
        add_multiple(basis, i, scale * shares[i], basis, size, stop)
        basis[i, column] = basis[i, stop - 1]
        basis[i, stop - 1] = 0.0


@subroutine
def keep_best(scores: Vector, start: int, best: Vector, starts: Vector) -> tuple[Vector, Vector]:
    """Track the largest score in each lane, and the `start` at which it was seen."""
    return where_less(best, scores, scores, best), where_less(best, scores, splat(start, starts), starts)


@subroutine
def first_best(best: Vector, starts: Vector, order: Array) -> tuple[float, int]:
    """Return the largest score that `keep_best` saw and its first position. `order` is 0, 1, 2, ..."""
    top, zero = largest(best), splat(0, best)
    backwards = where_less(
        best, splat(top, best), splat(-math.inf, best), zero - starts - load(order, (0,), best)
    )
    return top, int(-largest(backwards))

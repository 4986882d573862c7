"""Sparse codes of signals, from their inner products with unit atoms.

Both solvers write the arrays of a CSR matrix, `(values, atoms, starts)`, whose rows are not sorted.
`units` is 1 / the length that each atom had, or infinity for padding and atoms of no length. `basis`,
`lines` and `limits` are scratch, laid out as `active_set` describes; `basis` has a spare line.
"""

import math

from fastfeat_kernels.extraction.active_set import (
    DEPENDENT,
    GROUP,
    add_multiple,
    enter,
    extend,
    first_best,
    keep_best,
    leave,
)
from fastfeat_kernels.jit import Array, kernel, subroutine
from fastfeat_kernels.vector import (
    lanes,
    largest,
    load,
    magnitude,
    prefetch_like,
    splat,
    store,
    where_less,
    zeros,
)

# The least-squares residual, whose slots hold minus the coefficients, and how the lasso's residual grows
# with the penalty.
_RESIDUAL, _SLOPE = 0, 1
_ROUNDING = 1e-14
_NEGLIGIBLE = 1e-9  # a coefficient, against the largest inner product


@subroutine
def _peak(products: Array, row: int) -> float:
    best = zeros(products, 1, GROUP)
    for start in range(0, products.shape[1], lanes(best)):
        size = magnitude(load(products, (row, start), best))
        best = where_less(best, size, size, best)
    return largest(best)


@kernel
def pursue(
    products: Array,
    excess: Array,
    gram: Array,
    units: Array,
    order: Array,
    floor: float,
    recursive: bool,
    basis: Array,
    lines: Array,
    limits: Array,
    values: Array,
    atoms: Array,
    starts: Array,
) -> None:
    """Run matching pursuit until a signal's squared residual has fallen by its `excess`, or `basis` is full.

    An inner product under `floor` of the signal's largest is rounding. With `recursive`, an atom is scored
    by how far it would lower the residual, for which `limits` tracks its squared distance from the span.
    """
    n_atoms, zero = len(gram), zeros(gram, 1, GROUP)
    least, noise = splat(DEPENDENT, zero), splat(floor * floor, zero)
    for row in range(len(products)):
        first, size, peak = starts[row], 0, max(_peak(products, row), 1e-300)
        for start in range(0, n_atoms, lanes(zero)):  # scaled, so that no square overflows or vanishes
            store(lines, (_RESIDUAL, start), load(products, (row, start), zero) * splat(1 / peak, zero))
            store(limits, (start,), splat(1, zero))
        due, atom, inverse, gain = excess[row], 0, 0.0, 0.0
        while due > 0 and size < len(basis) - 1:
            # The last atom's update is made while the next is sought, so the final one is never paid for.
            best, where = zero, zero
            for start in range(0, n_atoms, lanes(zero)):
                pull, room = load(lines, (_RESIDUAL, start), zero), load(limits, (start,), zero)
                if inverse != 0:
                    overlap = extend(gram, atom, size - 1, inverse, basis, start)
                    pull = pull - splat(gain, zero) * overlap
                    store(lines, (_RESIDUAL, start), pull)
                    if recursive:
                        room = room - overlap * overlap
                        room = where_less(least, room, room, least)
                        store(limits, (start,), room)
                score = where_less(noise, pull * pull, pull * pull, zero)
                best, where = keep_best(score / room if recursive else score, start, best, where)
            top, atom = first_best(best, where, order)
            if top == 0:
                break
            for start in range(0, n_atoms, lanes(zero)):
                prefetch_like(gram, (atom, start), zero)
            limits[atom] = math.inf
            inverse = enter(gram, atom, size, basis, lines)
            if inverse == 0:
                continue
            gain = lines[_RESIDUAL, atom] * inverse
            add_multiple(lines, _RESIDUAL, -gain, basis, size, n_atoms + size + 1, n_atoms)
            atoms[first + size] = atom
            size += 1
            if due < math.inf:
                due -= (gain * peak) ** 2
        for i in range(size):
            values[first + i] = -lines[_RESIDUAL, n_atoms + i] * peak * units[atoms[first + i]]
        starts[row + 1] = first + size


@subroutine
def _next_to_enter(
    lines: Array, limits: Array, order: Array, floor: float, positive: bool
) -> tuple[float, int]:
    """Return the largest penalty at which an atom's inner product with the residual meets its limit."""
    zero = zeros(lines, 1, GROUP)
    best, where, noise, tiny = zero, zero, splat(floor, zero), splat(1e-300, zero)
    for start in range(0, len(limits), lanes(zero)):
        pull, slope = load(lines, (_RESIDUAL, start), zero), load(lines, (_SLOPE, start), zero)
        gap = load(limits, (start,), zero) - where_less(pull, zero, zero - slope, slope)
        pull = pull if positive else magnitude(pull)
        penalty = where_less(noise, pull, pull, zero) / where_less(gap, tiny, tiny, gap)
        best, where = keep_best(penalty, start, best, where)
    return first_best(best, where, order)


@subroutine
def _next_to_leave(lines: Array, n_atoms: int, signs: Array, size: int) -> tuple[float, int]:
    """Return the largest penalty at which a coefficient passes through zero, and its slot."""
    best, slot = 0.0, 0
    for i in range(size):
        overshoot = signs[i] * lines[_RESIDUAL, n_atoms + i]
        if overshoot > 0:
            penalty = overshoot / max(-signs[i] * lines[_SLOPE, n_atoms + i], 1e-300)
            if penalty > best:
                best, slot = penalty, i
    return best, slot


@kernel
def follow_path(
    products: Array,
    gram: Array,
    units: Array,
    order: Array,
    alpha: float,
    max_steps: int,
    lasso: bool,
    positive: bool,
    basis: Array,
    lines: Array,
    limits: Array,
    values: Array,
    atoms: Array,
    starts: Array,
) -> int:
    """Lower each signal's penalty to `alpha` by least angle regression; count those that ran out of steps.

    With `lasso`, an atom leaves when its coefficient reaches zero, which makes the path the lasso's.
    """
    n_atoms, zero, n_unfinished = len(gram), zeros(gram, 1, GROUP), 0
    for row in range(len(products)):
        first, peak = starts[row], _peak(products, row)
        active, signs = atoms[first:], values[first:]
        for start in range(0, n_atoms, lanes(zero)):
            store(lines, (_RESIDUAL, start), load(products, (row, start), zero))
            store(lines, (_SLOPE, start), zero)
            store(limits, (start,), load(units, (start,), zero))
        penalty, size, n_steps, any_barred = math.inf, 0, 0, False
        while True:
            entering, atom = _next_to_enter(lines, limits, order, _ROUNDING * peak, positive)
            leaving, slot = _next_to_leave(lines, n_atoms, signs, size if lasso else 0)
            if size == len(basis) - 1:
                entering = 0.0
            penalty = max(min(penalty, max(entering, leaving)), alpha)
            if penalty == alpha:
                break
            if n_steps == max_steps:
                n_unfinished += 1
                break
            if leaving >= entering:
                leave(n_atoms, slot, size, basis, lines)
                size, n_steps = size - 1, n_steps + 1
                limits[active[slot]] = units[active[slot]]
                active[slot], signs[slot] = active[size], signs[size]
                if any_barred:  # they may lie outside the smaller span
                    for i in range(n_atoms):
                        limits[i] = units[i]
                    for i in range(size):
                        limits[active[i]] = math.inf
                continue
            limits[atom] = math.inf
            inverse = enter(gram, atom, size, basis, lines)
            if inverse == 0:
                any_barred = True
                continue
            pull, stop = lines[_RESIDUAL, atom], n_atoms + size + 1
            active[size], signs[size] = atom, math.copysign(1.0, pull)
            turn = (signs[size] * units[atom] - lines[_SLOPE, atom]) * inverse
            for start in range(0, n_atoms, lanes(zero)):
                extend(gram, atom, size, inverse, basis, start)
            add_multiple(lines, _RESIDUAL, -pull * inverse, basis, size, stop)
            add_multiple(lines, _SLOPE, turn, basis, size, stop)
            size, n_steps = size + 1, n_steps + 1
        kept = 0
        for i in range(size):
            value = -lines[_RESIDUAL, n_atoms + i] - penalty * lines[_SLOPE, n_atoms + i]
            # Among nearly dependent atoms, rounding can flip a large coefficient that others cancel: it stays.
            flipped = abs(value) > _NEGLIGIBLE * peak and not positive
            if value * signs[i] > 0 or flipped or (value != 0 and not lasso):
                values[first + kept], active[kept] = value * units[active[i]], active[i]
                kept += 1
        starts[row + 1] = first + kept
    return n_unfinished


@kernel
def sort_rows(values: Array, atoms: Array, starts: Array, new_values: Array, new_atoms: Array) -> None:
    """Copy a CSR matrix with its rows sorted. Rows are short, so counting beats a sort that branches."""
    for row in range(len(starts) - 1):
        first = starts[row]
        used = atoms[first : starts[row + 1]]
        for i in range(len(used)):
            place = first
            for other in used:
                place += other < used[i]
            new_values[place], new_atoms[place] = values[first + i], used[i]


@kernel
def spread(values: Array, atoms: Array, starts: Array, out: Array) -> None:
    """Write a CSR matrix out in full."""
    for row in range(len(out)):
        for column in range(out.shape[1]):
            out[row, column] = 0
        for entry in range(starts[row], starts[row + 1]):
            out[row, atoms[entry]] = values[entry]

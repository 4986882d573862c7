"""The two halves of a step of online dictionary learning. Features are padded to a multiple of GROUP vectors."""

import math

from fastfeat_kernels.extraction.active_set import GROUP, add_multiple
from fastfeat_kernels.jit import Array, kernel
from fastfeat_kernels.vector import add_outer, lanes, load, splat, store, zeros


@kernel
def add_codes(
    values: Array,
    atoms: Array,
    starts: Array,
    dictionary: Array,
    signals: Array,
    usage: Array,
    targets: Array,
) -> None:
    """Add codes' codes to `usage` and codes' signals to `targets`, and turn `signals` into residuals."""
    for row in range(len(signals)):
        used, weights = atoms[starts[row] : starts[row + 1]], values[starts[row] : starts[row + 1]]
        for i in range(len(used)):
            add_multiple(targets, used[i], weights[i], signals, row, signals.shape[1])
            for j in range(len(used)):
                usage[used[i], used[j]] += weights[i] * weights[j]
        for i in range(len(used)):
            add_multiple(signals, row, -weights[i], dictionary, used[i], signals.shape[1])


@kernel
def update_atoms(usage: Array, targets: Array, positive: bool, dictionary: Array) -> None:
    """Move each used atom in turn to its best place in the unit ball, given the others."""
    zero = zeros(dictionary, 1, GROUP)
    for atom in range(len(dictionary)):
        if usage[atom, atom] == 0:
            continue
        for start in range(0, dictionary.shape[1], lanes(zero)):
            fitted = zero
            for other in range(len(dictionary)):
                fitted = add_outer(fitted, usage, (atom, other), dictionary, (other, start))
            step = (load(targets, (atom, start), zero) - fitted) / splat(usage[atom, atom], zero)
            store(dictionary, (atom, start), load(dictionary, (atom, start), zero) + step)
        row, squares = dictionary[atom], 0.0
        for i in range(len(row)):
            row[i] = max(row[i], 0.0) if positive else row[i]
            squares += row[i] * row[i]
        shrink = 1 / math.sqrt(max(squares, 1.0))
        for i in range(len(row)):
            row[i] *= shrink

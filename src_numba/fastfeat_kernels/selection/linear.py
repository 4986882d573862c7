"""Linear models one column away from a base subset, and their held-out results.

A candidate model is a row of `index`, its columns, with the matching `weights`, (columns, outputs). Every
step starts again from the Gram matrix, so rounding does not build up over a long search.
"""

import numpy as np

from fastfeat_kernels.jit import Array, Strided, kernel, subroutine
from fastfeat_kernels.vector import fma, lanes, load, splat, store, where_less, zeros

WIDTH = 4  # rows are padded to this many vectors
_WEAK_PIVOT = 1e-9


@subroutine
def _invert(gram: Array, base: Array, inverse: Array) -> bool:
    """Sweep each column in, skipping constant ones, and return whether every pivot was sound."""
    for i in range(base.size):
        for j in range(base.size):
            inverse[i, j] = gram[base[i], base[j]]
    for p in range(base.size):
        pivot, pivot_row = inverse[p, p], inverse[p]
        if gram[base[p], base[p]] == 0:
            continue
        if not pivot > _WEAK_PIVOT * gram[base[p], base[p]]:
            return False
        pivot_row[p] = 1
        for j in range(pivot_row.size):
            pivot_row[j] /= pivot
        for i in range(base.size):
            if i != p:
                row, factor = inverse[i], inverse[i, p]
                row[p] = 0
                for j in range(row.size):
                    row[j] -= factor * pivot_row[j]
    return True


@kernel
def solve_moves(
    grams: Array,
    sides: Array,
    base: Array,
    moved: Array,
    adding: bool,
    cutoffs: tuple[float, float],
    scratch: Array,
    weights: Array,
    sound: Array,
) -> None:
    """Solve `gram @ weights = side` in each fold, for the base plus or minus each `moved` column.

    An added column's weight comes last. `sound` is set where the smallest eigenvalue certainly exceeds
    `cutoffs[0]` times the largest, plus `cutoffs[1]`. `scratch` is (base + outputs + 1, base).
    """
    size, n_outputs = base.size, sides.shape[2]
    inverse, solution, direction = scratch[:size], scratch[size:-1], scratch[-1]
    for fold in range(len(grams)):
        gram, side = grams[fold], sides[fold]
        if not _invert(gram, base, inverse):
            continue
        trace = inverse_trace = 0.0
        for i in range(size):
            trace, inverse_trace = trace + gram[base[i], base[i]], inverse_trace + inverse[i, i]
            for output in range(n_outputs):
                total = 0.0
                for j in range(size):
                    total += inverse[i, j] * side[base[j], output]
                solution[output, i] = total
        for candidate in range(moved.size):
            column, place, own, growth, pivot = moved[candidate], size, 0.0, 0.0, 0.0
            if adding:
                own = pivot = gram[column, column]
                growth = 1.0
                for i in range(size):
                    total = 0.0
                    for j in range(size):
                        total += inverse[i, j] * gram[base[j], column]
                    direction[i], pivot, growth = (
                        total,
                        pivot - total * gram[base[i], column],
                        growth + total**2,
                    )
                if own and not pivot > _WEAK_PIVOT * own:
                    continue
                growth = growth / pivot if own else 0.0
            else:
                for i in range(size):
                    place = i if base[i] == column else place
                pivot = inverse[place, place]
                for i in range(size):
                    direction[i] = inverse[place, i]
            sound[fold, candidate] = (inverse_trace + growth) * (cutoffs[0] * (trace + own) + cutoffs[1]) < 1
            for output in range(n_outputs):
                change = side[column, output] if adding else solution[output, place]
                for i in range(size * adding):
                    change -= direction[i] * side[base[i], output]
                change = change / pivot if pivot > 0 else 0.0
                for i in range(size):
                    weights[fold, candidate, i, output] = solution[output, i] - change * direction[i]
                weights[fold, candidate, place, output] = change if adding else 0.0


@kernel
def squared_errors(held_out: Array, index: Array, weights: Array, errors: Array) -> None:
    """Sum each model's squared errors from each fold's cross-products, whose last column is the target."""
    for fold in range(len(held_out)):
        products = held_out[fold]
        for candidate in range(len(index)):
            columns, own, total = index[candidate], weights[fold, candidate], products[-1, -1]
            for i in range(columns.size):
                row = products[columns[i]]
                half = row[columns[i]] * own[i, 0] / 2 - row[-1]
                for j in range(i):
                    half += row[np.uintp(columns[j])] * own[j, 0]
                total += 2 * half * own[i, 0]
            errors[candidate, fold] = max(total, 0.0)


@kernel
def predict(columns: Array, index: Array, weights: Strided, means: Array, bias: Strided, out: Array) -> None:
    """Write each model's outputs, (candidates, outputs, rows); or, if `out` has one for several, the best.

    With `means`, (features, outputs), a weight multiplies the squared distance from its mean.
    """
    zero, n_outputs = zeros(columns, 1, WIDTH), weights.shape[2]
    for candidate in range(len(index)):
        for row in range(0, columns.shape[1], lanes(zero)):
            highest, best = splat(-np.inf, zero), zero
            for output in range(n_outputs):
                total = splat(bias[candidate, output], zero)
                for i in range(index.shape[1]):
                    values = load(columns, (index[candidate, i], row), zero)
                    if means.size:
                        values = values - splat(means[index[candidate, i], output], zero)
                        values = values * values
                    total = fma(values, splat(weights[candidate, i, output], zero), total)
                if out.shape[1] == n_outputs:
                    store(out, (candidate, output, row), total)
                else:
                    best = where_less(highest, total, splat(output, zero), best)
                    highest = where_less(highest, total, total, highest)
            if out.shape[1] != n_outputs:
                store(out, (candidate, 0, row), best)


@kernel
def count_labels(labels: Array, truth: Array, counts: Array) -> None:
    """Count each candidate's hits and predictions of each class into `counts`, (candidates, 2, classes)."""
    for candidate in range(len(labels)):
        own = labels[candidate, 0]
        if counts.shape[2] > 8:
            for row in range(truth.size):
                counts[candidate, 0, int(own[row])] += own[row] == truth[row]
                counts[candidate, 1, int(own[row])] += 1
            continue
        for label in range(counts.shape[2]):  # several passes, but in vectors
            hits = guesses = 0
            for row in range(truth.size):
                guesses += own[row] == label
                hits += (own[row] == label) & (truth[row] == label)
            counts[candidate, 0, label], counts[candidate, 1, label] = hits, guesses

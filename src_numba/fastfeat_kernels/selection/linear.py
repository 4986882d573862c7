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
def predict(
    columns: Array, index: Array, weights: Strided, means: Array, bias: Strided, out: Array, labels: Array
) -> None:
    """Write each model's outputs, (candidates, outputs, rows); or, if `out` is empty, the best one's number.

    If `weights` has an output fewer than `bias`, the first output is its bias alone. With `means`,
    (features, outputs), a weight multiplies the squared distance from its mean.
    """
    zero, n_weighted = zeros(columns, 1, WIDTH), weights.shape[2]
    skip = bias.shape[1] - n_weighted
    for row in range(0, columns.shape[1], lanes(zero)):  # outermost, so that all candidates find it in cache
        for candidate in range(len(index)):
            highest, best = splat(bias[candidate, 0] if skip else -np.inf, zero), zero
            if out.size:
                store(out, (candidate, 0, row), highest)
            for one in range(0, n_weighted, 2):  # two outputs for each load
                two = min(one + 1, n_weighted - 1)
                first, second = (
                    splat(bias[candidate, skip + one], zero),
                    splat(bias[candidate, skip + two], zero),
                )
                for i in range(index.shape[1]):
                    column = np.uintp(index[candidate, i])
                    a = b = load(columns, (column, row), zero)
                    if means.size:
                        a, b = a - splat(means[column, one], zero), b - splat(means[column, two], zero)
                        a, b = a * a, b * b
                    first = fma(a, splat(weights[candidate, i, one], zero), first)
                    second = fma(b, splat(weights[candidate, i, two], zero), second)
                if out.size:
                    store(out, (candidate, skip + one, row), first)
                    store(out, (candidate, skip + two, row), second)
                else:
                    best = where_less(highest, first, splat(skip + one, zero), best)
                    highest = where_less(highest, first, first, highest)
                    best = where_less(highest, second, splat(skip + two, zero), best)
                    highest = where_less(highest, second, second, highest)
            if not out.size:
                store(labels, (candidate, row), best)


@kernel
def finish_discriminants(midpoints: Array, units: Array, index: Array, weights: Array, bias: Array) -> None:
    """Move each fold's boundaries to the `midpoints`, and bring the weights from `units` to the original ones."""
    for fold in range(len(weights)):
        for candidate in range(len(index)):
            for i in range(index.shape[1]):
                column = index[candidate, i]
                for output in range(weights.shape[3]):
                    weight = weights[fold, candidate, i, output] / units[fold, column]
                    weights[fold, candidate, i, output] = weight
                    bias[fold, candidate, output + 1] -= weight * midpoints[fold, output, column]


@kernel
def count_hits(labels: Array, truth: Array, hits: Array) -> None:
    for candidate in range(len(labels)):
        own, total = labels[candidate], np.int32(0)
        for row in range(truth.size):
            total = np.int32(total + (own[row] == truth[row]))
        hits[candidate] = total


@kernel
def count_labels(labels: Array, truth: Array, counts: Array) -> None:
    """Count each candidate's hits and predictions of each class into `counts`, (candidates, 2, classes)."""
    for candidate in range(len(labels)):
        own = labels[candidate]
        for row in range(truth.size):
            counts[candidate, 0, int(own[row])] += own[row] == truth[row]
            counts[candidate, 1, int(own[row])] += 1


@kernel
def transpose_centred(rows: Strided, coarse: Strided, fine: Strided, columns: Array) -> None:
    for start in range(0, len(rows), 32):
        for j in range(rows.shape[1]):
            for i in range(start, min(start + 32, len(rows))):
                columns[j, np.uintp(i)] = (rows[np.uintp(i), j] - coarse[j]) - fine[j]

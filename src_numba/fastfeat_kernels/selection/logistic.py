"""Newton's method for ridge-penalised logistic regression on a few columns."""

import math

from fastfeat_kernels.eigen import dot
from fastfeat_kernels.jit import Array, kernel, subroutine

_MAX_STEPS = 60


@subroutine
def _exp_negative(x: float) -> float:
    """exp(x) for x <= 0, to 1e-11, in arithmetic that vectorises."""
    y = max(x, -40.0) / 256
    p = 1 + y * (
        1
        + y
        * (1 / 2 + y * (1 / 6 + y * (1 / 24 + y * (1 / 120 + y * (1 / 720 + y * (1 / 5040 + y / 40320))))))
    )
    for _ in range(8):
        p *= p
    return p


@subroutine
def _gradient(
    columns: Array, index: Array, truth: Array, penalty: Array, w: Array, work: Array, gradient: Array
) -> None:
    """Leave the probabilities in the first rows of `work`. One output stands for two classes."""
    n_outputs, size = w.shape
    highest, total = work[-2], work[-1]
    highest[:] = 0.0 if n_outputs == 1 else -math.inf
    for output in range(n_outputs):
        logits = work[output]
        logits[:] = 0.0
        for i in range(size):
            column, weight = columns[index[i]], w[output, i]
            for row in range(logits.size):
                logits[row] += weight * column[row]
        for row in range(logits.size):
            highest[row] = logits[row] if logits[row] > highest[row] else highest[row]
    for row in range(total.size):
        total[row] = _exp_negative(-highest[row]) if n_outputs == 1 else 0.0
    for output in range(n_outputs):
        p = work[output]
        for row in range(p.size):
            p[row] = _exp_negative(p[row] - highest[row])
            total[row] += p[row]
    for output in range(n_outputs):
        p, wanted, errors = work[output], truth[output], highest
        for row in range(p.size):
            p[row] /= total[row]
            errors[row] = p[row] - wanted[row]
        for i in range(size):
            gradient[output * size + i] = dot(errors, columns[index[i]]) + penalty[index[i]] * w[output, i]


@subroutine
def _factor_hessian(
    columns: Array, index: Array, penalty: Array, n_outputs: int, work: Array, lower: Array, curvature: Array
) -> None:
    size, weighted = index.size, work[-1]
    for a in range(n_outputs):
        for b in range(a + 1):
            pa, pb, same = work[a], work[b], 1.0 * (a == b)
            for i in range(size):
                column = columns[index[i]]
                for row in range(weighted.size):
                    weighted[row] = pa[row] * (same - pb[row]) * column[row]
                for j in range(i + 1):
                    entry = dot(weighted, columns[index[j]])
                    lower[a * size + i, b * size + j] = lower[a * size + j, b * size + i] = entry
    for a in range(n_outputs):
        for i in range(size):
            for j in range(size):
                curvature[a, i, j] = lower[a * size + i, a * size + j] + penalty[index[i]] * (i == j)
    for i in range(n_outputs * size):  # Cholesky. The classes' intercepts can all move together; damp that.
        lower[i, i] += 1e-9 * lower[i, i] + penalty[index[i % size]]
        for j in range(i + 1):
            rest = lower[i, j] - dot(lower[i, :j], lower[j, :j])
            lower[i, j] = math.sqrt(rest) if i == j else rest / lower[j, j]


@kernel
def fit_logistic(
    columns: Array,
    index: Array,
    truth: Array,
    penalty: Array,
    w: Array,
    work: Array,
    square: Array,
    curvature: Array,
) -> bool:
    """Improve `w`, (outputs, columns of `index`), in place, and return whether it converged.

    `truth` is (outputs, rows) of 0 and 1. `work` is scratch of (outputs + 2, rows), and `square` of
    (w.size + 2, w.size). The top left of `curvature[output]` receives that output's block of the Hessian.
    """
    lower, gradient, step = square[:-2], square[-2], square[-1]
    _gradient(columns, index, truth, penalty, w, work, gradient)
    for _ in range(_MAX_STEPS):
        _factor_hessian(columns, index, penalty, len(w), work, lower, curvature)
        for i in range(step.size):
            step[i] = (gradient[i] - dot(lower[i, :i], step[:i])) / lower[i, i]
        decrement = dot(step, step)
        for i in range(step.size - 1, -1, -1):
            for j in range(i + 1, step.size):
                step[i] -= lower[j, i] * step[j]
            step[i] /= lower[i, i]
        length, taken = 1.0, 0.0
        while True:  # halve the step for as long as it lands well up the other side
            for i in range(step.size):
                w[i // index.size, i % index.size] -= (length - taken) * step[i]
            if not decrement > 1e-4:  # the error is squared by a last step that needs no check
                return decrement >= 0
            _gradient(columns, index, truth, penalty, w, work, gradient)
            if not dot(gradient, step) < -0.3 * decrement:
                break
            length, taken = length / 2, length
    return False

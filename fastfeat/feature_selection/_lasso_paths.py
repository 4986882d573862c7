"""Elastic-net paths, from a Gram matrix or from rows. The loss is a mean over the rows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from fastfeat_kernels.selection.lasso import descend

Array = NDArray[Any]

_MAX_ROUNDS = 100  # of growing the working set or reweighting, for one alpha


class Penalty(NamedTuple):
    alphas: Array
    l1_ratio: float
    tol: float
    max_iter: int

    def each(self) -> list[tuple[float, float]]:
        return [(alpha * self.l1_ratio, alpha * (1 - self.l1_ratio)) for alpha in self.alphas.tolist()]


class Path(NamedTuple):
    weights: Array  # (alphas, features)
    intercepts: Array  # for centred columns
    n_iter: int  # the most sweeps that one solve took


def gram_path(covariance: Array, penalty: Penalty) -> Path:
    """`covariance` has the target as its last row and column."""
    gram, slopes = np.ascontiguousarray(covariance[:-1, :-1]), covariance[-1, :-1].copy()
    weights, w, tolerance = (
        np.empty((len(penalty.alphas), len(gram))),
        np.zeros(len(gram)),
        penalty.tol**2 * covariance[-1, -1],
    )
    n_iter = 0
    for row, (l1, l2) in enumerate(penalty.each()):
        n_iter = max(n_iter, descend(gram, l1, l2, tolerance, penalty.max_iter, w, slopes))
        weights[row] = w
    return Path(weights, np.zeros(len(weights)), n_iter)


def rows_path(columns: Array, y: Array, penalty: Penalty, logistic: bool) -> Path:
    """Solve on a small working set of the centred `columns`, (features, rows), and grow it until it is optimal.

    A logistic loss is replaced by its quadratic model each round, which is proximal Newton.
    """
    n_rows, w = len(y), np.zeros(len(columns))
    intercept = float(logit(y.mean()) if logistic else y.mean())
    weights, intercepts, n_iter = np.empty((len(penalty.alphas), len(w))), np.empty(len(penalty.alphas)), 0
    tolerance, fitted, curvature = penalty.tol**2 * y.var(), np.full(n_rows, intercept), np.ones(n_rows)
    residuals = y - y.mean()
    slopes = columns @ residuals / n_rows
    for row, (l1, l2) in enumerate(penalty.each()):
        for _ in range(_MAX_ROUNDS):
            active = np.flatnonzero(w)
            excess = np.where(w == 0, np.abs(slopes) - 0.9 * l1, 0)
            new = np.flatnonzero(excess > 0)
            working = np.concatenate([active, new[np.argsort(-excess[new])[: max(20, len(active))]]])
            own, part = columns[working], w[working]
            if logistic:
                curvature = np.maximum(expit(fitted) * expit(-fitted), 1e-6)
            means = own @ curvature / curvature.sum()
            scaled = (own - means[:, None]) * np.sqrt(curvature / n_rows)
            own_slopes = slopes[working] - means * residuals.mean()
            n_iter = max(
                n_iter, descend(scaled @ scaled.T, l1, l2, tolerance, penalty.max_iter, part, own_slopes)
            )
            change = part - w[working]
            shift = residuals.sum() / curvature.sum() - means @ change
            moved = change @ own + shift
            length = min(1, 4 / (np.abs(moved).max() or 1)) if logistic else 1  # where the model still holds
            w[working] += length * change
            intercept, fitted = intercept + length * shift, fitted + length * moved
            residuals = y - (expit(fitted) if logistic else fitted)
            slopes = columns @ residuals / n_rows
            outside = np.abs(slopes) > l1
            outside[working] = False
            if not outside.any() and (not logistic or np.mean(curvature * moved**2) <= 1e4 * tolerance):
                break
        else:
            n_iter = penalty.max_iter
        weights[row], intercepts[row] = w, intercept
    return Path(weights, intercepts, n_iter)

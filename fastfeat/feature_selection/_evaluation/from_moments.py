"""Models that each fold's moments determine: least squares, ridge, LDA and naive Bayes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.feature_selection._evaluation.task import Candidates, Model, Task
from fastfeat.io._source import FLOAT64
from fastfeat.linalg._centre import Centre
from fastfeat.stats._classes import ClassMoments
from fastfeat.stats._scatter import Scatter
from fastfeat_kernels.selection.linear import finish_discriminants, predict, solve_moves, squared_errors

# (fold, held-out columns, whether the best class is enough) ->
# (candidates, outputs, padded rows), or class codes of (candidates, padded rows)
Predict = Callable[[int, NDArray[Any], bool], NDArray[Any]]

_NO_MEANS = np.empty((0, 0))


def outputs_of(
    columns: NDArray[Any],
    index: NDArray[Any],
    weights: NDArray[Any],
    bias: NDArray[Any],
    best_only: bool,
    means: NDArray[Any] = _NO_MEANS,
) -> NDArray[Any]:
    out = np.empty((len(index) * (not best_only), bias.shape[1], columns.shape[1]))
    labels = np.empty((len(index) * best_only, columns.shape[1]), np.float32)
    predict(columns, index, weights, means, bias, out, labels)
    return labels if best_only else out


class _System:
    """Normal equations for every fold, in `units`. Directions under the cutoffs get the shortest solution."""

    def __init__(
        self, grams: NDArray[Any], sides: NDArray[Any], units: NDArray[Any], cutoffs: tuple[float, float]
    ) -> None:
        self.grams = np.ascontiguousarray(grams / units[:, :, None] / units[:, None])
        self.sides, self.units, self._cutoffs = (
            np.ascontiguousarray(sides / units[:, :, None]),
            units,
            cutoffs,
        )

    def solve(self, candidates: Candidates) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the candidates' columns, and their weights in `units`: (folds, candidates, columns, outputs)."""
        (index, used), moved = candidates.matrix(), candidates.single_columns()
        n_folds, _, n_outputs = self.sides.shape
        weights, sound = np.zeros((n_folds, *index.shape, n_outputs)), np.zeros((n_folds, len(index)), bool)
        if moved is not None:
            base = np.array(candidates.base, np.intp)
            scratch = np.empty((base.size + n_outputs + 1, base.size))
            solve_moves(
                self.grams, self.sides, base, moved, candidates.adding, self._cutoffs, scratch, weights, sound
            )
        for number in np.flatnonzero(~sound.all(axis=0)):
            weights[:, number] = 0
            weights[:, number, used[number]] = self.solve_subset(index[number, used[number]])
        return index, weights

    def solve_subset(self, subset: NDArray[Any]) -> NDArray[Any]:
        grams, sides = self.grams[:, subset[:, None], subset], self.sides[:, subset]
        values, vectors = np.linalg.eigh(grams)
        kept = values > self._cutoffs[0] * values[:, -1:] + self._cutoffs[1]
        if kept.all():  # eigenvectors lose digits when columns differ in scale, and elimination does not
            return np.linalg.solve(grams, sides)
        return vectors @ (vectors.mT @ sides / np.where(kept, values, np.inf)[:, :, None])


def _spreads(variances: NDArray[Any]) -> NDArray[Any]:
    return np.sqrt(np.where(variances > 0, variances, 1))


def joint_moments(y: NDArray[Any]) -> Callable[[NDArray[Any], Any], Scatter]:
    """Return the summary of some rows with their target as a last column."""
    return lambda values, rows: Scatter.of_block(
        np.concatenate([values, y[rows, None]], axis=1, dtype=FLOAT64)
    )


def products_about(centre: Centre, scatter: Scatter) -> NDArray[Any]:
    step = scatter.centre.minus(centre)
    return scatter.matrix() + scatter.weight * step[:, None] * step


class LeastSquares:
    ranks_by_probability = False

    def __init__(self, model: Model, trains: list[Scatter], tests: list[Scatter]) -> None:
        matrices = np.array([train.matrix() for train in trains])
        variances = np.array([train.squares[:-1] / train.weight for train in trains])
        units = _spreads(variances) if model.scaled else np.ones(variances.shape)
        if model.kind == "ridge":
            # With the penalty added, the solution is the same in any units: take those of a unit diagonal.
            diagonals = np.einsum("fii->fi", matrices)[:, :-1]
            diagonals += model.settings["alpha"] * units**2
            units, cutoff = _spreads(diagonals), 1e-14
        else:  # LinearRegression drops singular values under `tol` of the largest
            cutoff = max(model.settings["tol"] ** 2, 1e-14)
        self.system = _System(matrices[:, :-1, :-1], matrices[:, :-1, -1:], units, (cutoff, 0.0))
        self.centres = [Centre(train.centre.coarse[:-1], train.centre.fine[:-1]) for train in trains]
        self._means = [train.mean[-1] for train in trains]
        self._held_out = np.array(
            [products_about(train.centre, test) for train, test in zip(trains, tests, strict=True)]
        )
        scale = np.append(units, np.ones((len(units), 1)), axis=1)
        self._held_out /= scale[:, :, None] * scale[:, None]

    @classmethod
    def of_task(cls, model: Model, task: Task) -> "LeastSquares":
        return cls(
            model,
            *task.folds.summaries(task.source, joint_moments(task.target), 8 * task.source.columns.width**2),
        )

    def squared_errors(self, candidates: Candidates) -> NDArray[Any]:
        errors = np.empty((len(candidates.moves), len(self.centres)))
        squared_errors(self._held_out, *self.system.solve(candidates), errors)
        return errors

    def fit(self, candidates: Candidates) -> Predict:
        index, weights = self.system.solve(candidates)
        weights /= self.system.units[:, index, None]
        return lambda fold, columns, _: outputs_of(
            columns, index, weights[fold], np.full((len(index), 1), self._means[fold]), False
        )


def _class_moments(task: Task, pooled: bool) -> list[ClassMoments]:
    assert task.labels
    (classes, codes), width = task.labels, task.source.columns.width
    n_bytes = 8 * width * (width * pooled + 3 * len(classes))
    return task.folds.summaries(
        task.source,
        lambda values, rows: ClassMoments.of_block(values, codes[rows], len(classes), pooled),
        n_bytes,
    )[0]


def _log_priors(trains: list[ClassMoments]) -> NDArray[Any]:
    counts = np.array([train.counts for train in trains])
    with np.errstate(divide="ignore"):  # a class that a fold lacks is never predicted
        return np.log(counts / counts.sum(axis=1, keepdims=True))


class Discriminant:
    ranks_by_probability = False

    def __init__(self, model: Model, task: Task) -> None:
        trains = _class_moments(task, pooled=True)
        self.centres, offsets = zip(*(train.offsets() for train in trains), strict=True)
        covariances = np.array([train.within() / train.counts.sum() for train in trains])
        means, variances = np.array(offsets), np.einsum("fii->fi", covariances)
        # Each class is set against the first, which saves one output.
        sides, self._midpoints = (means[:, 1:] - means[:, :1]).mT, (means[:, 1:] + means[:, :1]) / 2
        self.has_separator = bool(((variances <= 0) & sides.any(axis=2)).any())
        self._system = _System(
            covariances, sides, _spreads(variances), (1e-14, float(model.settings["tol"]) ** 2)
        )
        self._log_priors = _log_priors(trains)

    def fit(self, candidates: Candidates) -> Predict:
        index, weights = self._system.solve(candidates)
        bias = self._log_priors[:, None].repeat(len(index), axis=1)
        finish_discriminants(self._midpoints, self._system.units, index, weights, bias)
        return lambda fold, columns, best_only: outputs_of(
            columns, index, weights[fold], bias[fold], best_only
        )


class NaiveBayes:
    ranks_by_probability = True

    def __init__(self, model: Model, task: Task) -> None:
        trains = _class_moments(task, pooled=False)
        self.centres, offsets = zip(*(train.offsets() for train in trains), strict=True)
        counts, squares = (
            np.array([train.counts for train in trains]),
            np.array([train.squares.T for train in trains]),
        )
        self._means = np.ascontiguousarray(np.array(offsets).mT)
        self._variances = np.where(counts[:, None] > 0, squares / np.maximum(counts, 1)[:, None], 1)
        totals = (squares + counts[:, None] * self._means**2).sum(axis=2) / counts.sum(axis=1, keepdims=True)
        self._units = _spreads(totals) ** 2 if model.scaled else np.ones(totals.shape)
        self._smoothing, self._log_priors = (
            model.settings["var_smoothing"] * totals / self._units,
            _log_priors(trains),
        )

    def fit(self, candidates: Candidates) -> Predict:
        index, used = candidates.matrix()
        # GaussianNB adds a share of the subset's largest variance to all of them.
        smoothing = (self._smoothing[:, index] * used).max(axis=2, keepdims=True) * self._units[:, index]
        variances = np.maximum(self._variances[:, index] + smoothing[..., None], 1e-290)
        weights = -0.5 * used[..., None] / variances
        bias = self._log_priors[:, None] - np.einsum("fcko,ck->fco", np.log(variances), used) / 2
        return lambda fold, columns, best_only: outputs_of(
            columns, index, weights[fold], bias[fold], best_only, self._means[fold]
        )

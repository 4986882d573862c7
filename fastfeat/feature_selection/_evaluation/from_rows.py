"""Models that need each fold's training rows in memory: nearest neighbours and logistic regression."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._buffers import aligned, round_up
from fastfeat._threads import run_all
from fastfeat.feature_selection._evaluation.from_moments import Predict, outputs_of
from fastfeat.feature_selection._evaluation.task import PADDING, Candidates, Model, Task, as_columns
from fastfeat.io._source import FLOAT64, dense
from fastfeat.stats._scatter import Scatter
from fastfeat_kernels.selection.logistic import fit_logistic
from fastfeat_kernels.selection.nearest import average_neighbours

_QUERIES_A_TASK = 128
# Condition numbers of the Hessian up to which 100 steps of L-BFGS came near the optimum, on wine, iris,
# digits, breast cancer, diabetes and synthetic data: with two classes, and with more.
_SOUND_CONDITION_BINARY, _SOUND_CONDITION_MULTICLASS = 1e5, 3e3
_STALLING_CONDITION = 1e8  # beyond this, it may stall however many steps it is allowed


class _FromRows:
    def __init__(self, model: Model, task: Task) -> None:
        rows, self._settings = dense(task.rows("This model")), model.settings
        self.centres, self._units, self._columns, self._targets = [], [], [], []
        for train, _ in task.folds.splits:
            moments = Scatter.of_block(own := rows[train], diagonal=True)
            spreads = np.sqrt(moments.squares / len(train))
            units = np.where(spreads > 0, spreads, 1) if model.scaled else np.ones(len(spreads))
            columns = as_columns(own, moments.centre, n_spare=1)
            columns[:-1] /= units[:, None]
            columns[-1, : len(train)] = 1  # the intercept
            target = task.target[train, None]
            self.centres.append(moments.centre)
            self._units.append(units[:, None])
            self._columns.append(columns)
            self._targets.append(
                (target == np.arange(len(task.labels.classes))) * 1.0 if task.labels else target
            )


class Neighbours(_FromRows):
    """Its outputs are the classes' shares of the votes, and NaN where a tie leaves them open."""

    ranks_by_probability = True

    def fit(self, candidates: Candidates) -> Predict:
        moved, k = candidates.single_columns(), self._settings["n_neighbors"]
        if moved is None:
            searches = [
                (candidates.subset(i), np.zeros(1, np.intp), 0.0) for i in range(len(candidates.moves))
            ]
        else:
            searches = [(list(candidates.base), moved, 1.0 if candidates.adding else -1.0)]

        def predict(fold: int, columns: NDArray[Any], _best_only: bool) -> NDArray[Any]:
            train, targets, queries = self._columns[fold], self._targets[fold], columns / self._units[fold]
            out = np.empty((len(candidates.moves), targets.shape[1], columns.shape[1]))

            def search(job: tuple[int, slice]) -> None:
                (base, columns_moved, sign), part = searches[job[0]], job[1]
                own = np.ascontiguousarray(queries[:, part])
                found = np.empty((len(columns_moved), targets.shape[1], own.shape[1]))
                n_listed = round_up(int(2 * (len(targets) * (k + 1)) ** 0.5), PADDING)
                n_listed *= sign > 0 and len(base) > 0 and 4 * n_listed < len(targets)
                scratch = (
                    aligned((2, train.shape[1]), FLOAT64, zeroed=False),
                    np.zeros(n_listed, np.int32),
                    aligned((2, n_listed), FLOAT64),
                    np.empty(k + 1),
                    np.zeros(k + 1, np.intp),
                )
                average_neighbours(
                    train, targets, own, np.array(base, np.intp), columns_moved, sign, *scratch, found
                )
                out[job[0] : job[0] + len(found), :, part] = found

            starts = range(0, columns.shape[1], _QUERIES_A_TASK)
            run_all(
                search, [(i, slice(s, s + _QUERIES_A_TASK)) for i in range(len(searches)) for s in starts]
            )
            return out

        return predict


class Logistic(_FromRows):
    """Its outputs are NaN where Newton's method fails, or scikit-learn's L-BFGS may stop far from the optimum."""

    ranks_by_probability = False

    def __init__(self, model: Model, task: Task) -> None:
        super().__init__(model, task)
        self._means = [np.add(*centre) * (not model.scaled) for centre in self.centres]
        limit = _SOUND_CONDITION_BINARY if self._targets[0].shape[1] == 2 else _SOUND_CONDITION_MULTICLASS
        # The steps that L-BFGS needs grow as the square root of the condition number.
        self._max_condition = min(limit * (self._settings["max_iter"] / 100) ** 2, _STALLING_CONDITION)

    def _ill_conditioned(self, curvatures: NDArray[Any], means: NDArray[Any]) -> NDArray[Any]:
        """Judge each output's Hessian, the intercept last, as scikit-learn meets it: uncentred."""
        curvatures[..., :-1, :] += means[:, None, :, None] * curvatures[..., -1:, :]
        curvatures[..., :-1] += means[:, None, None] * curvatures[..., -1:]
        values = np.linalg.eigvalsh(np.nan_to_num(curvatures, posinf=0, neginf=0))
        return ~(values.max(axis=(1, 2)) < self._max_condition * values.min(axis=(1, 2)))

    def fit(self, candidates: Candidates) -> Predict:
        index, used = candidates.matrix()
        sizes, n_base = used.sum(axis=1), len(candidates.base)

        def predict(fold: int, columns: NDArray[Any], _best_only: bool) -> NDArray[Any]:
            train, targets = self._columns[fold], self._targets[fold]
            n_rows, n_classes = targets.shape
            train = np.ascontiguousarray(train[:, :n_rows])
            truth = np.ascontiguousarray(targets.T[1:] if n_classes == 2 else targets.T)
            penalty = np.append(np.full(len(train) - 1, float(self._settings["alpha"])), 0)

            def solve(subset: Any, start: NDArray[Any], curvature: NDArray[Any]) -> NDArray[Any]:
                subset = np.append(subset, len(train) - 1).astype(np.intp)
                w = np.ascontiguousarray(start[:, subset])
                scratch = np.empty((len(truth) + 2, n_rows)), np.empty((w.size + 2, w.size))
                return (
                    w if fit_logistic(train, subset, truth, penalty, w, *scratch, curvature) else w * np.nan
                )

            start = np.zeros((len(truth), len(train)))
            curvatures = np.zeros((len(index), len(truth), index.shape[1] + 1, index.shape[1] + 1))
            of_base = solve(candidates.base, start, np.empty((len(truth), n_base + 1, n_base + 1)))
            start[:, [*candidates.base, -1]] = np.nan_to_num(of_base)
            weights, bias = np.zeros((*index.shape, n_classes)), np.zeros((len(index), n_classes))

            def solve_candidate(number: int) -> None:
                w = solve(index[number, used[number]], start, curvatures[number])
                weights[number, used[number], -len(w) :], bias[number, -len(w) :] = w[:, :-1].T, w[:, -1]

            run_all(solve_candidate, range(len(index)))
            for size in np.unique(sizes):
                alike = np.flatnonzero(sizes == size)
                means = self._means[fold][index[alike][used[alike]]].reshape(-1, size)
                bias[alike[self._ill_conditioned(curvatures[alike, :, : size + 1, : size + 1], means)]] = (
                    np.nan
                )
            return outputs_of(columns / self._units[fold], index, weights, bias, best_only=False)

        return predict

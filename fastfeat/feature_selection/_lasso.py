"""Selection by an L1 penalty."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils._param_validation import Interval, StrOptions

from fastfeat._config import memory_limit, require_memory
from fastfeat._passes import check_same_length, load_columns, require_rows
from fastfeat._threads import map_ordered, serial_blas
from fastfeat.exceptions import warn_not_converged
from fastfeat.feature_selection._evaluation.folds import Folds
from fastfeat.feature_selection._evaluation.from_moments import joint_moments, products_about
from fastfeat.feature_selection._lasso_paths import Path, Penalty, gram_path, rows_path
from fastfeat.feature_selection._selector import Selector
from fastfeat.io._source import Source, dense
from fastfeat.io._targets import Labels, holds_classes, open_labels, open_numbers, open_target
from fastfeat.stats._scatter import Scatter, matrix_work_bytes


class LassoSelector(Selector):
    """Keep the columns to which a cross-validated lasso or elastic net gives a weight.

    A quantity is fitted as by scikit-learn's `LassoCV` and `ElasticNetCV`, from one pass over any source.
    Wide data, and classes, are fitted in memory; classes by logistic regression, each against the rest.

    Parameters
    ----------
    alphas : int or array, default=100
        The penalties to try, or how many, from the smallest that keeps nothing down to `eps` times that.
    l1_ratio : float, default=1
    eps : float, optional
        By default 1e-3; or 1e-2 for classes and wide data, which smaller penalties would only memorise.
    cv : int, splitter or splits, default=5
    task : {"auto", "classification", "regression"}
        "auto" takes floats, and integers of more than 20 distinct values, as regression.
    standardize : bool, default=False
        Penalise weights in units of each column's standard deviation, so that units do not matter.
    tol : float, default=1e-6
        Stop when no step moves the fit by this share of the target's standard deviation.
    max_iter : int, default=100_000

    Attributes
    ----------
    alpha_ : float
    coef_, intercept_ : in the original units; with a row or entry for each class, if there are more than two
    alphas_ : array, falling
    coef_path_ : `coef_` for each of `alphas_`
    loss_path_ : array of shape (n_alphas, n_folds), the held-out mean squared error or log loss
    n_iter_, converged_ : the most sweeps that one solve took, and whether all stayed under `max_iter`

    Examples
    --------
    >>> import numpy as np, fastfeat as ff
    >>> X = np.random.default_rng(0).normal(size=(200, 6))
    >>> ff.LassoSelector().fit(X, 3 * X[:, 1] - X[:, 4]).get_support(indices=True)
    array([1, 4])
    """

    _parameter_constraints: ClassVar = {
        "alphas": [Interval(Integral, 1, None, closed="left"), "array-like"],
        "l1_ratio": [Interval(Real, 0, 1, closed="right")],
        "eps": [Interval(Real, 0, 1, closed="neither"), None],
        "cv": ["cv_object"],
        "task": [StrOptions({"auto", "classification", "regression"})],
        "standardize": ["boolean"],
        "tol": [Interval(Real, 0, None, closed="neither")],
        "max_iter": [Interval(Integral, 1, None, closed="left")],
    }

    def __init__(
        self,
        *,
        alphas: Any = 100,
        l1_ratio: float = 1.0,
        eps: float | None = None,
        cv: Any = 5,
        task: str = "auto",
        standardize: bool = False,
        tol: float = 1e-6,
        max_iter: int = 100_000,
    ) -> None:
        self.alphas = alphas
        self.l1_ratio = l1_ratio
        self.eps = eps
        self.cv = cv
        self.task = task
        self.standardize = standardize
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Fit on any source. With `groups`, one a row, a number of folds never splits a group."""
        with self._fitting(X, y) as (source, y), serial_blas():
            require_rows(source)
            y, width = open_target(y), self.n_features_in_
            check_same_length(len(y), source.n_rows)
            labels = (
                open_labels(y)
                if (holds_classes(y) if self.task == "auto" else self.task == "classification")
                else None
            )
            folds = self._folds(y, labels, groups)
            self.n_iter_ = 0
            if labels:
                self.classes_, n_classes = labels.classes, len(labels.classes)
                targets = (labels.codes == np.arange(n_classes == 2, n_classes)[:, None]) * 1.0
                self._fit_rows(source, targets, folds, logistic=True)
            elif width > len(y) or len(folds) * matrix_work_bytes(width) > memory_limit():
                self._fit_rows(source, open_numbers(y)[None], folds, logistic=False)
            else:
                self._fit_moments(source, open_numbers(y), folds)
            self.converged_ = self.n_iter_ < self.max_iter
            if not self.converged_:
                warn_not_converged(
                    "The lasso stopped short of tol. Raise max_iter or eps, or set standardize=True."
                )
        return self

    def _folds(self, y: NDArray[Any], labels: Labels | None, groups: Any) -> Folds:
        try:
            folds = Folds.draw(self.cv, y, labels and labels.codes, groups)
            if labels and not all(
                np.bincount(labels.codes[train], minlength=len(labels.classes)).all()
                for train, _ in folds.splits
            ):
                raise ValueError(
                    "A class is absent from the training rows of a fold. Merge or drop rare classes."
                )
        except ValueError as error:
            if labels and self.task == "auto" and y.dtype.kind in "iu":
                raise ValueError(
                    f"{error} The integers in y were taken as {len(labels.classes)} classes; "
                    "if they are a quantity, pass task='regression'."
                ) from None
            raise
        return folds

    def _units(self, moments: Scatter) -> NDArray[Any]:
        spreads = np.sqrt(moments.squares[: self.n_features_in_] / moments.weight)
        return np.where(spreads > 0, spreads, 1) if self.standardize else np.ones(len(spreads))

    def _penalty(self, steepest_slope: float, eps: float) -> Penalty:
        if isinstance(self.alphas, Integral):
            top = (steepest_slope or 1.0) / self.l1_ratio * (1 + 1e-12)
            self.alphas_ = np.geomspace(top, top * (self.eps or eps), int(self.alphas))
        else:
            self.alphas_ = np.sort(np.asarray(self.alphas, np.float64).ravel())[::-1]
            if not (self.alphas_.size and self.alphas_[-1] > 0 and np.isfinite(self.alphas_[0])):
                raise ValueError(f"alphas must be positive and finite; got {self.alphas!r}.")
        return Penalty(self.alphas_, self.l1_ratio, float(self.tol), int(self.max_iter))

    def _fit_moments(self, source: Source, y: NDArray[Any], folds: Folds) -> None:
        (*trains, whole), tests = folds.summaries(
            source, joint_moments(y), 8 * self.n_features_in_**2, with_total=True
        )
        units = [np.append(self._units(moments), 1) for moments in (whole, *trains)]
        covariances = [
            m.matrix(scale=1 / unit) / m.weight for m, unit in zip((whole, *trains), units, strict=True)
        ]
        penalty = self._penalty(np.abs(covariances[0][-1, :-1]).max(), 1e-3)
        final, *paths = (gram_path(covariance, penalty) for covariance in covariances)
        losses = []
        for path, unit, train, test in zip(paths, units[1:], trains, tests, strict=True):
            w = np.column_stack([path.weights / unit[:-1], -np.ones(len(path.weights))])
            losses.append(np.einsum("ij,ij->i", w @ products_about(train.centre, test), w) / test.weight)
        self.n_iter_ = max(path.n_iter for path in (final, *paths))
        self._choose(
            np.array(losses),
            [final._replace(intercepts=final.intercepts + whole.mean[-1])],
            units[0][:-1],
            whole.mean[:-1],
        )

    def _fit_rows(self, source: Source, targets: NDArray[Any], folds: Folds, logistic: bool) -> None:
        n_bytes = 8 * folds.n_rows * self.n_features_in_
        require_memory(
            4 * n_bytes, "A lasso of classes or of wide data", "Use a sample, or filter the columns first"
        )
        rows = dense(load_columns(source, why="A lasso of classes or of wide data"))
        check_same_length(folds.n_rows, len(rows))

        def prepared(chosen: Any) -> tuple[NDArray[Any], Scatter, NDArray[Any]]:
            moments = Scatter.of_block(own := rows[chosen], diagonal=True)
            units = self._units(moments)
            return np.divide(moments.centre.subtract_from(own).T, units[:, None], order="C"), moments, units

        columns, whole, units = prepared(slice(None))
        slopes = columns @ (targets - targets.mean(axis=1, keepdims=True)).T / len(rows)
        penalty = self._penalty(np.abs(slopes).max(), 1e-2)

        def solve(split: Any) -> tuple[list[Path], Any]:
            if split is None:
                return [rows_path(columns, target, penalty, logistic) for target in targets], None
            (own, moments, own_units), test = prepared(split[0]), split[1]
            paths = [rows_path(own, target[split[0]], penalty, logistic) for target in targets]
            held_out = (moments.centre.subtract_from(rows[test]) / own_units).T
            fitted = np.array([path.weights @ held_out + path.intercepts[:, None] for path in paths])
            truth = targets[:, None, test]
            losses = np.logaddexp(0, fitted) - truth * fitted if logistic else (fitted - truth) ** 2
            return [path._replace(weights=np.empty(0)) for path in paths], losses.mean(axis=(0, 2))

        (final, _), *others = results = list(
            map_ordered(solve, [None, *folds.splits], max(1, memory_limit() // (4 * n_bytes)))
        )
        self.n_iter_ = max(path.n_iter for paths, _ in results for path in paths)
        self._choose(np.array([losses for _, losses in others]), final, units, whole.mean)

    def _choose(
        self, losses: NDArray[Any], paths: list[Path], units: NDArray[Any], mean: NDArray[Any]
    ) -> None:
        best = int(losses.mean(axis=0).argmin())
        weights = np.stack([path.weights / units for path in paths], axis=1)
        intercepts = np.array([path.intercepts[best] for path in paths]) - weights[best] @ mean
        self.alpha_, self.loss_path_, self.support_ = (
            float(self.alphas_[best]),
            losses.T,
            weights[best].any(axis=0),
        )
        self.coef_path_ = weights if len(paths) > 1 else weights[:, 0]
        self.intercept_ = intercepts if len(paths) > 1 else float(intercepts[0])
        self.coef_ = self.coef_path_[best]

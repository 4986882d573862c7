"""Recursive feature elimination."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import sklearn.feature_selection
from numpy.typing import NDArray
from scipy.linalg import cho_factor, cho_solve
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import check_X_y, get_tags
from sklearn.utils.metaestimators import available_if

from fastfeat._config import memory_limit
from fastfeat._passes import load_columns
from fastfeat._threads import serial_blas
from fastfeat.feature_selection._evaluation.from_moments import LeastSquares
from fastfeat.feature_selection._evaluation.scorers import training_moments
from fastfeat.feature_selection._evaluation.task import Model, recognise
from fastfeat.feature_selection._selector import Selector
from fastfeat.io._source import FLOAT64, Source
from fastfeat.io._targets import has_several_columns, open_target
from fastfeat.linalg._dense import blas_for
from fastfeat.stats._scatter import matrix_work_bytes

Weigh = Callable[[NDArray[Any]], NDArray[Any]]  # the coefficients of a model of these columns
_LEAST_PENALTY = 1e-12  # of the sum of squares: under it, rounding could make the system singular


def _weigher(model: Model, source: Source, y: Any) -> Weigh | None:
    """Return what stands in for refitting, if anything does."""
    if model.kind not in ("least squares", "ridge") or model.scaled:
        return None
    source.will_reread()  # for estimator_
    n_rows, width = source.n_rows or np.inf, source.columns.width
    if n_rows < width:  # the rows are smaller than their covariance
        return _by_rows(model.settings["alpha"], source, y) if model.kind == "ridge" else None
    if matrix_work_bytes(width) > memory_limit():
        return None
    moments = training_moments(source, y)
    system = LeastSquares(model, [moments], [moments]).system
    return lambda kept: system.solve_subset(kept)[0, :, 0] / system.units[0, kept]


def _by_rows(alpha: float, source: Source, y: Any) -> Weigh | None:
    """Solve ridge regression with one unknown for each row, until the columns are fewer."""
    if 32 * len(y) * source.columns.width > memory_limit():
        return None
    rows, target = check_X_y(load_columns(source, why="RFE of wide data"), y, dtype=FLOAT64, y_numeric=True)
    lines, target = (
        np.subtract(rows.T, rows.mean(axis=0)[:, None], order="C"),
        target - target.mean(dtype=FLOAT64),
    )
    if not alpha > _LEAST_PENALTY * np.vdot(lines, lines):
        return None

    def solve(gram: NDArray[Any], right: NDArray[Any]) -> NDArray[Any]:
        return cho_solve(cho_factor(gram + alpha * np.eye(len(gram))), right)

    def weigh(kept: NDArray[Any]) -> NDArray[Any]:
        chosen = lines[kept]
        if len(kept) > len(target):
            return chosen @ solve(chosen.T @ chosen, target)
        return solve(chosen @ chosen.T, chosen @ target)

    return weigh


def _if_estimator_has(name: str) -> Any:
    return available_if(lambda self: bool(getattr(getattr(self, "estimator_", self.estimator), name)))


def _delegated(name: str) -> Any:
    def method(self: "RFE", X: Any, **options: Any) -> Any:
        kept = self._kept(X)
        return getattr(self.estimator_, name)(kept, **options)

    method.__name__, method.__doc__ = name, f"Call the fitted estimator's `{name}` on the selected columns."
    return _if_estimator_has(name)(method)


class RFE(MetaEstimatorMixin, Selector):
    """Drop the columns of smallest weight, refit, and repeat. Parameters are those of scikit-learn's RFE.

    `LinearRegression` and `Ridge` are solved from one pass; other estimators, a plain iterator, sparse input
    and wide data with little or no penalty are refitted in memory.
    Either way `estimator_` is then fitted on the selected columns, in memory.

    Attributes
    ----------
    support_, ranking_, n_features_, estimator_ : as in scikit-learn
    path_ : "least squares", "ridge" or "refit"

    Examples
    --------
    >>> import fastfeat as ff
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import Ridge
    >>> ff.RFE(Ridge(), n_features_to_select=2).fit(*load_diabetes(return_X_y=True)).get_support(indices=True)
    array([2, 8])
    """

    _parameter_constraints: ClassVar = sklearn.feature_selection.RFE._parameter_constraints

    def __init__(
        self,
        estimator: Any,
        *,
        n_features_to_select: Any = None,
        step: float = 1,
        verbose: int = 0,
        importance_getter: Any = "auto",
    ) -> None:
        self.estimator = estimator
        self.n_features_to_select = n_features_to_select
        self.step = step
        self.verbose = verbose
        self.importance_getter = importance_getter

    def fit(self, X: Any, y: Any = None, **fit_params: Any) -> Self:
        """Fit on any source. `fit_params`, such as `sample_weight`, go to the estimator, which is refitted."""
        with self._fitting(X, y) as (source, y):
            self._fit_to(source, y, **{name: v for name, v in fit_params.items() if v is not None})
        return self

    def _fit_to(self, source: Source, y: Any, **fit_params: Any) -> None:
        model, width = None if fit_params else recognise(self.estimator), self.n_features_in_
        y = y if has_several_columns(y) else open_target(y)
        plain = (
            self.importance_getter == "auto" and y.ndim == 1 and not (source.stored_sparse or source.one_pass)
        )
        weigh = _weigher(model, source, y) if model and plain and width > 1 else None
        if model and weigh:
            self.path_, self.ranking_ = model.kind, self._rank(weigh)
            self.support_ = self.ranking_ == 1
            rows = load_columns(source, self.support_, why="estimator_")
            with blas_for(max(rows.shape)):  # on small data, the threads of two BLAS libraries only collide
                self.estimator_ = clone(self.estimator).fit(rows, y)
        else:
            rows = load_columns(source, why="A model that has to be refitted", finite=False)
            done = sklearn.feature_selection.RFE(**self.get_params(deep=False)).fit(rows, y, **fit_params)
            self.path_, self.ranking_, self.support_, self.estimator_ = (
                "refit",
                done.ranking_,
                done.support_,
                done.estimator_,
            )
        self.n_features_ = int(self.support_.sum())

    def _rank(self, weigh: Weigh) -> NDArray[Any]:
        width, wanted = self.n_features_in_, self.n_features_to_select
        wanted = (
            width // 2
            if wanted is None
            else max(1, int(width * wanted))
            if isinstance(wanted, float)
            else wanted
        )
        step = int(max(1, self.step * width) if self.step < 1 else self.step)
        kept, ranking = np.arange(width), np.ones(width, int)
        with serial_blas():
            while len(kept) > wanted:
                order = np.argsort(np.abs(weigh(kept)), kind="stable")
                kept = np.sort(kept[order[min(step, len(kept) - wanted) :]])
                ranking += 1
                ranking[kept] = 1
        return ranking

    predict, predict_proba, predict_log_proba = map(
        _delegated, ("predict", "predict_proba", "predict_log_proba")
    )
    decision_function = _delegated("decision_function")

    @_if_estimator_has("score")
    def score(self, X: Any, y: Any, **options: Any) -> float:
        """Return the fitted estimator's score on the selected columns."""
        kept = self._kept(X)
        return self.estimator_.score(kept, y, **options)

    def _kept(self, X: Any) -> Any:
        source, finite = self._open_fitted(X), not get_tags(self).input_tags.allow_nan
        return load_columns(source, self.support_, why="The fitted estimator", finite=finite)

    @property
    def classes_(self) -> NDArray[Any]:
        return self.estimator_.classes_

    def __sklearn_tags__(self) -> Any:
        tags, inner = (
            super().__sklearn_tags__(),
            sklearn.feature_selection.RFE(self.estimator).__sklearn_tags__(),
        )
        tags.estimator_type, tags.input_tags = inner.estimator_type, inner.input_tags
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        return tags

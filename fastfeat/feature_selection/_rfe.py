"""Recursive feature elimination."""

from typing import Any, ClassVar, Self

import numpy as np
import sklearn.feature_selection
from numpy.typing import NDArray
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from fastfeat._config import memory_limit
from fastfeat._passes import load_columns
from fastfeat._threads import serial_blas
from fastfeat.feature_selection._evaluation.from_moments import LeastSquares
from fastfeat.feature_selection._evaluation.scorers import training_moments
from fastfeat.feature_selection._evaluation.task import recognise
from fastfeat.feature_selection._selector import Selector
from fastfeat.io._source import Source
from fastfeat.io._targets import has_several_columns, open_target
from fastfeat.stats._scatter import matrix_work_bytes


def _if_estimator_has(name: str) -> Any:
    return available_if(lambda self: hasattr(getattr(self, "estimator_", self.estimator), name))


def _delegated(name: str) -> Any:
    def method(self: "RFE", X: Any, **options: Any) -> Any:
        kept = self._kept(X)
        return getattr(self.estimator_, name)(kept, **options)

    method.__name__, method.__doc__ = name, f"Call the fitted estimator's `{name}` on the selected columns."
    return _if_estimator_has(name)(method)


class RFE(MetaEstimatorMixin, Selector):
    """Drop the columns of smallest weight, refit, and repeat. Parameters are those of scikit-learn's RFE.

    `LinearRegression` and `Ridge` are solved from one pass; other estimators, a plain iterator and sparse
    input are refitted in memory. Either way `estimator_` is then fitted on the selected columns, in memory.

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
        fits = width > 1 and matrix_work_bytes(width) <= memory_limit()
        if model and model.kind in ("least squares", "ridge") and not model.scaled and plain and fits:
            moments = training_moments(source, y)
            self.path_, self.ranking_ = model.kind, self._rank(LeastSquares(model, [moments], [moments]))
            self.support_ = self.ranking_ == 1
            self.estimator_ = clone(self.estimator).fit(
                load_columns(source, self.support_, why="estimator_"), y
            )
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

    def _rank(self, model: LeastSquares) -> NDArray[Any]:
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
                weights = model.system.solve_subset(kept)[0, :, 0] / model.system.units[0, kept]
                order = np.argsort(np.abs(weights), kind="stable")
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

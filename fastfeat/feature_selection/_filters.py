"""Selectors that judge each column alone."""

import functools
import math
from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils._param_validation import Interval, StrOptions

from fastfeat._passes import load_columns
from fastfeat.exceptions import warn
from fastfeat.feature_selection._information_gain import information_gain
from fastfeat.feature_selection._scores import f_classif, f_regression, r_regression
from fastfeat.feature_selection._selector import Selector
from fastfeat.io._source import Source, Wanted
from fastfeat.io._targets import has_several_columns, open_target
from fastfeat.stats._columns import ColumnMoments, finite_squares


class VarianceThreshold(Selector):
    """Drop the columns whose variance is at most `threshold`; by default, the constant ones.

    Missing values are skipped, and `y` is ignored.

    Attributes
    ----------
    variances_ : array of shape (n_features,)
        NaN for a column with no values.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.VarianceThreshold().fit_transform([[7.31, 1], [7.31, 2]])
    array([[1.],
           [2.]])
    """

    _parameter_constraints: ClassVar = {"threshold": [Interval(Real, 0, None, closed="left")]}

    def __init__(self, threshold: float = 0.0) -> None:
        self.threshold = threshold

    def _needs(self) -> set[str]:
        return {"columns"}

    def _fit_to(self, source: Source, y: Any) -> None:
        self.variances_ = finite_squares(ColumnMoments.of_source(source), source).variances
        if not self._get_support_mask().any():
            why = " (X contains only one sample)" * (source.n_rows == 1)
            raise ValueError(f"No feature in X meets the variance threshold {self.threshold:.5f}{why}")

    def _get_support_mask(self) -> NDArray[Any]:
        self._require_fitted()
        return self.variances_ > self.threshold

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.target_tags.required = True, False
        return tags


class _ByScore(Selector):
    score_func: Callable[..., Any]

    def _needs(self) -> set[str]:
        if self.score_func is f_classif:
            return {"classes"}
        return {"target"} if self.score_func in (f_regression, r_regression) else set()

    def _wanted(self, fitted: bool) -> Wanted:
        function = getattr(self.score_func, "func", self.score_func)
        return super()._wanted(fitted)._replace(either=function is information_gain)

    def _fit_to(self, source: Source, y: Any) -> None:
        function = self.score_func
        if _module_of(function).startswith("fastfeat."):
            result = function(source, y)
        else:
            rows = load_columns(source, why="A score function from outside fastfeat")
            result = function(rows, y if y is None or has_several_columns(y) else open_target(y))
        scores, p_values = (
            result
            if isinstance(result, tuple | list) and len(result) == 2 and np.ndim(result[0])
            else (result, None)
        )
        self.scores_, self.pvalues_ = np.asarray(scores), None if p_values is None else np.asarray(p_values)
        if self.scores_.shape != (self.n_features_in_,):
            raise ValueError(f"score_func must return one score a column; got shape {self.scores_.shape}.")

    def _ranked_scores(self) -> NDArray[Any]:
        self._require_fitted()
        return np.fmax(self.scores_, -np.inf, dtype=np.float64)  # NaN ranks lowest

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags


def _module_of(function: Any) -> str:
    return (
        _module_of(function.func)
        if isinstance(function, functools.partial)
        else getattr(function, "__module__", "") or ""
    )


class SelectKBest(_ByScore):
    """Keep the `k` columns of highest score. Of equal scores, the later column wins, as in scikit-learn.

    Parameters
    ----------
    score_func : callable, default=f_classif
        Takes (X, y), and returns scores or (scores, p-values). fastfeat's own stream over any source; any
        other is handed the data in memory.
    k : int or "all", default=10

    Attributes
    ----------
    scores_, pvalues_ : arrays of shape (n_features,)

    Examples
    --------
    >>> import fastfeat as ff
    >>> from sklearn.datasets import load_iris
    >>> ff.SelectKBest(k=2).fit(*load_iris(return_X_y=True)).get_support(indices=True)
    array([2, 3])
    """

    _parameter_constraints: ClassVar = {
        "score_func": [callable],
        "k": [StrOptions({"all"}), Interval(Integral, 0, None, closed="left")],
    }

    def __init__(self, score_func: Callable[..., Any] = f_classif, *, k: Any = 10) -> None:
        self.score_func = score_func
        self.k = k

    def _fit_to(self, source: Source, y: Any) -> None:
        if self.k != "all" and self.k > self.n_features_in_:
            warn(
                f"k={self.k} is greater than n_features={self.n_features_in_}. All the features will be returned.",
                UserWarning,
            )
        super()._fit_to(source, y)

    def _get_support_mask(self) -> NDArray[Any]:
        order = self._ranked_scores().argsort(kind="stable")[::-1]
        mask = np.zeros(len(order), bool)
        mask[order[: None if self.k == "all" else self.k]] = True
        return mask


class SelectPercentile(_ByScore):
    """Keep the highest-scoring `percentile` percent of the columns. Otherwise as `SelectKBest`.

    Examples
    --------
    >>> import fastfeat as ff
    >>> from sklearn.datasets import load_iris
    >>> ff.SelectPercentile(percentile=25).fit(*load_iris(return_X_y=True)).get_support(indices=True)
    array([2])
    """

    _parameter_constraints: ClassVar = {
        "score_func": [callable],
        "percentile": [Interval(Real, 0, 100, closed="both")],
    }

    def __init__(self, score_func: Callable[..., Any] = f_classif, *, percentile: float = 10) -> None:
        self.score_func = score_func
        self.percentile = percentile

    def _get_support_mask(self) -> NDArray[Any]:
        scores = self._ranked_scores()
        place = (
            (len(scores) - 1) * (100 - self.percentile) / 100
        )  # as np.percentile cuts, but safe from infinities
        below, above = np.sort(scores)[[math.floor(place), math.ceil(place)]]
        mask, n_wanted = scores > below, int(len(scores) * self.percentile / 100)
        if below == above:
            mask[np.flatnonzero(scores == below)[: max(n_wanted - mask.sum(), 0)]] = True
        return mask

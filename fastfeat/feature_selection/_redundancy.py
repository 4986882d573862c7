"""Selectors that weigh columns against each other."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils._param_validation import Interval, StrOptions

from fastfeat._config import memory_limit, require_memory
from fastfeat._passes import summarize
from fastfeat.feature_selection._scores import anova, f_of_correlations
from fastfeat.feature_selection._selector import Selector
from fastfeat.io._source import Source, dense
from fastfeat.io._targets import holds_classes, open_target
from fastfeat.stats._columns import TargetProducts
from fastfeat.stats._known import Known
from fastfeat.stats._scatter import Scatter, matrix_work_bytes

_LEAST_REDUNDANCY = 1e-3  # keeps the quotient finite


class CorrelationFilter(Selector):
    """Drop columns until no two of the rest have an absolute correlation above `threshold`.

    The columns least correlated with all others are kept first, then those of larger variance, so the
    survivors do not depend on the columns' names or order. `y` is ignored.

    Attributes
    ----------
    support_ : mask of shape (n_features,)
    duplicate_of_ : array of shape (n_features,)
        The kept column that each column is closest to; a kept column's own position.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.CorrelationFilter(0.6).fit([[1, 0, 1], [0, 1, 1], [-1, 0, -1], [0, -1, -1]]).get_support()
    array([ True,  True, False])
    """

    _parameter_constraints: ClassVar = {"threshold": [Interval(Real, 0, 1, closed="both")]}

    def __init__(self, threshold: float = 0.95) -> None:
        self.threshold = threshold

    def _needs(self) -> set[str]:
        return {"scatter"}

    def _fit_to(self, source: Source, y: Any) -> None:
        scatter = Scatter.of_source(source)
        np.abs(strengths := scatter.correlation(), out=strengths)
        # Rounded, so that the order of summation cannot settle a tie.
        keys = np.array([scatter.mean, -np.sqrt(scatter.squares), strengths.mean(axis=0).round(9)], "f4")
        too_close, order = strengths > min(self.threshold, 1 - 1e-12), np.lexsort(keys)
        np.fill_diagonal(too_close, False)
        dropped = np.zeros(len(order), bool)
        for column in order[too_close.sum(axis=1, dtype=bool)[order]]:
            if not dropped[column]:
                dropped |= too_close[column]
        self.support_, self.duplicate_of_ = ~dropped, np.arange(len(order))
        self.duplicate_of_[dropped] = np.where(dropped, -1, strengths[dropped]).argmax(axis=1)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = False
        return tags


class MRMR(Selector):
    """Choose `k` columns one by one for maximum relevance and minimum redundancy.

    Each step takes the largest F statistic divided by the mean absolute correlation with those already chosen.

    Parameters
    ----------
    k : int, default=10
    task : {"auto", "classification", "regression"}
        "auto" takes floats, and integers of more than 20 distinct values, as regression.

    Attributes
    ----------
    order_ : the chosen columns, in the order of choosing
    relevance_ : every column's F statistic

    Examples
    --------
    >>> import fastfeat as ff
    >>> from sklearn.datasets import load_wine
    >>> ff.MRMR(3).fit(*load_wine(return_X_y=True)).order_
    array([ 6,  9, 12])
    """

    _parameter_constraints: ClassVar = {
        "k": [Interval(Integral, 1, None, closed="left")],
        "task": [StrOptions({"auto", "classification", "regression"})],
    }

    def __init__(self, k: int = 10, *, task: str = "auto") -> None:
        self.k = k
        self.task = task

    def _fit_to(self, source: Source, y: Any) -> None:
        width = source.columns.width
        if source.one_pass:
            require_memory(
                matrix_work_bytes(width), "One-pass MRMR", "Pass a function that returns a new iterator"
            )
        # One pass for all correlations, unless a pass for each chosen column is the cheaper.
        at_once = source.one_pass or (matrix_work_bytes(width) <= memory_limit() and width <= 200 * self.k)
        if not at_once:
            source.will_reread()
        self.relevance_, scatter = self._relevance(source, open_target(y), at_once)
        correlations_with = scatter.correlation().__getitem__ if scatter else _correlations_by_passes(source)
        relevance, redundancy = np.minimum(self.relevance_, 1e300), np.zeros(width)
        order = [int(relevance.argmax())]
        while len(order) < min(self.k, width):
            redundancy += np.maximum(np.abs(correlations_with(order[-1])), _LEAST_REDUNDANCY)
            quotients = relevance / redundancy
            quotients[order] = -1
            order.append(int(quotients.argmax()))
        self.order_, self.support_ = np.array(order), np.isin(np.arange(width), order)

    def _relevance(self, source: Source, y: NDArray[Any], with_scatter: bool) -> tuple[NDArray[Any], Any]:
        classifies = holds_classes(y) if self.task == "auto" else self.task == "classification"
        needs = {"classes" if classifies else "target"} | ({"scatter"} if with_scatter else set())
        known = Known.of_source(source, y, needs)
        if known.classes:
            return anova(known.classes)[0], known.scatter
        assert known.target
        return f_of_correlations(np.nan_to_num(known.target.correlations()), len(y) - 2), known.scatter


def _correlations_by_passes(source: Source) -> Callable[[int], NDArray[Any]]:
    def with_column(column: int) -> NDArray[Any]:
        summary = summarize(
            source,
            lambda block, _: TargetProducts.of_block(block, dense(block[:, [column]])[:, 0]),
            label="Redundancy",
            light=True,
        )
        return np.nan_to_num(summary.correlations())

    return with_column

"""Bounding each column's outliers."""

from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.metaestimators import available_if

from fastfeat.io._source import Source
from fastfeat.linalg._column_map import ColumnMap
from fastfeat.preprocessing._columnwise import ColumnStep
from fastfeat.preprocessing._fences import BOX, METHODS, box_fences, zscore_fences
from fastfeat.stats._columns import ColumnMoments, finite_squares
from fastfeat.stats._quantiles import quantiles


class OutlierClipper(ColumnStep):
    """Move each value that lies beyond its column's fences onto the fence, or mark it as missing.

    A column whose quartiles coincide, such as one that is mostly zeros, has no box and gets no fences.

    Parameters
    ----------
    method : {"iqr", "zscore", "log"}, default="iqr"
        Box-whisker fences; standard deviations from the mean; or, for skewed columns, box-whisker fences of the
        logarithm, which is sign(x) log(1 + |x|) unless the column is positive.
    factor : float, optional
        How many boxes or deviations: by default 1.5 and 3.
    action : {"clip", "missing"}, default="clip"

    Attributes
    ----------
    lower_, upper_ : arrays of shape (n_features,)
    quantile_error_ : float
        The most by which the probability of a quartile is off: 0 unless `X` was a long iterator.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.OutlierClipper().fit_transform([[1], [2], [3], [4], [100]]).ravel()
    array([1., 2., 3., 4., 7.])
    """

    _parameter_constraints: ClassVar = {
        "method": [StrOptions(METHODS)],
        "factor": [Interval(Real, 0, None, closed="neither"), None],
        "action": [StrOptions({"clip", "missing"})],
    }

    def __init__(self, method: str = "iqr", *, factor: float | None = None, action: str = "clip") -> None:
        self.method = method
        self.factor = factor
        self.action = action

    def _fit(self, source: Source, before: ColumnMoments | None = None) -> None:
        self._moments, self.quantile_error_ = None, 0.0
        if self.method == "zscore":
            moments = ColumnMoments.of_source(source)
            self._moments = finite_squares(before + moments if before else moments, source)
            self.lower_, self.upper_ = zscore_fences(self._moments, self.factor)
        else:
            found = quantiles(source, BOX[self.method]).announced(self)
            self.lower_, self.upper_ = box_fences(found.values, self.method, self.factor)
            self.quantile_error_ = found.error

    @available_if(lambda self: self.method == "zscore")
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add the rows of any source. Only z-scores can be fitted this way."""
        before = vars(self).get("_moments")
        with self._fitting(X, y, reset=before is None) as (source, _):
            self._fit(source, before)
        return self

    def _block_transform(self) -> ColumnMap:
        outside = np.nan if self.action == "missing" else None
        return ColumnMap(self.n_features_in_, bounds=(self.lower_, self.upper_), outside=outside)

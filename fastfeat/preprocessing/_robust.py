"""Scaling by the median and a range of quantiles."""

from statistics import NormalDist
from typing import ClassVar

import numpy as np

from fastfeat.io._source import FLOAT64, Source
from fastfeat.linalg._centre import Centre
from fastfeat.linalg._column_map import ColumnMap
from fastfeat.preprocessing._scaler import Scaler, distance, usable_spread
from fastfeat.stats._quantiles import quantiles


class RobustScaler(Scaler):
    """Subtract each column's median and divide by its interquartile range, which outliers do not move.

    The quantiles are exact, except that those of a long iterator are estimated, with a warning.

    Parameters
    ----------
    with_centering, with_scaling : bool, default=True
        Sparse input needs `with_centering=False`.
    quantile_range : tuple (low, high), default=(25.0, 75.0)
        In percent.
    copy : bool
        Without effect: the input is never modified.
    unit_variance : bool, default=False
        Scale so that a normal column gets a variance of 1.

    Attributes
    ----------
    center_, scale_ : arrays of shape (n_features,), or None, as in scikit-learn
    quantile_error_ : float
        The most by which the probability of a quantile is off: 0 if they are exact.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.RobustScaler().fit_transform([[1], [2], [3], [4], [103]]).ravel()
    array([-1. , -0.5,  0. ,  0.5, 50. ])
    """

    _parameter_constraints: ClassVar = {
        "quantile_range": [tuple],
        **{name: ["boolean"] for name in ("with_centering", "with_scaling", "copy", "unit_variance")},
    }

    def __init__(
        self,
        *,
        with_centering: bool = True,
        with_scaling: bool = True,
        quantile_range: tuple[float, float] = (25.0, 75.0),
        copy: bool = True,
        unit_variance: bool = False,
    ) -> None:
        self.with_centering = with_centering
        self.with_scaling = with_scaling
        self.quantile_range = quantile_range
        self.copy = copy
        self.unit_variance = unit_variance

    def _why_dense(self) -> str | None:
        return "pass with_centering=False" if self.with_centering else None

    def _fit(self, source: Source) -> None:
        ends = [percent / 100 for percent in self.quantile_range]
        if len(ends) != 2 or not 0 <= ends[0] <= ends[1] <= 1:
            raise ValueError(f"Invalid quantile range: {self.quantile_range}. Use 0 <= low <= high <= 100.")
        if self.unit_variance and not 0 < ends[0] < ends[1] < 1:
            raise ValueError(
                f"unit_variance needs 0 < low < high < 100 as the range; got {self.quantile_range}."
            )
        self._refuse_sparse(source)
        wanted = [0.5] * bool(self.with_centering) + ends * bool(self.with_scaling)
        found = quantiles(source, wanted or [0.5]).announced(self)
        self.center_ = found.values[0] if self.with_centering else None
        self.scale_, self.quantile_error_ = None, found.error
        if self.with_scaling:
            low, high = found.values[-2:]
            normal = np.diff([NormalDist().inv_cdf(end) for end in ends]) if self.unit_variance else 1
            self.scale_ = usable_spread(distance(low, high, source), low) / normal

    def _block_transform(self) -> ColumnMap:
        width = self.n_features_in_
        centre = Centre(np.asarray(self.center_, FLOAT64), np.zeros(width)) if self.with_centering else None
        return ColumnMap(width, centre, 1 / np.asarray(self.scale_, FLOAT64) if self.with_scaling else 1.0)

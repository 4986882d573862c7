"""The scalers that one pass of moments and extremes is enough for."""

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from fastfeat._passes import open_weights
from fastfeat.io._source import FLOAT64, Block, Source
from fastfeat.linalg._centre import Centre
from fastfeat.linalg._column_map import ColumnMap
from fastfeat.preprocessing._scaler import Scaler, distance, usable_spread
from fastfeat.stats._columns import ColumnMoments, finite_squares


class _ByMoments(Scaler):
    _moments: ColumnMoments

    def _solve(self, source: Source) -> None:
        raise NotImplementedError

    def _needs(self) -> set[str]:
        return {"range"}

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit on any source, in one pass."""
        return self._add(X, y, None, reset=True)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add the rows of any source."""
        return self._add(X, y, None, reset=not self.__sklearn_is_fitted__())

    def _add(self, X: Any, y: Any, sample_weight: Any, reset: bool) -> Self:
        with self._fitting(X, y, reset) as (source, _):
            self._refuse_sparse(source)
            weights = open_weights(sample_weight)
            moments = ColumnMoments.of_source(source, weights)
            if reset and weights is not None and not moments.counts.any():
                raise ValueError("sample_weight is all zero, so there are no rows to fit on.")
            self._moments = moments if reset else self._moments + moments
            self.n_samples_seen_: Any = (0 if reset else self.n_samples_seen_) + (source.n_rows or 0)
            self._solve(source)
        return self


class StandardScaler(_ByMoments):
    """Give each column a mean of 0 and a variance of 1. A constant column becomes 0.

    Parameters
    ----------
    with_mean, with_std : bool, default=True
        Sparse input needs `with_mean=False`.
    copy : bool
        Without effect: the input is never modified.

    Attributes
    ----------
    mean_, var_, scale_ : arrays of shape (n_features,), or None, as in scikit-learn
    n_samples_seen_ : number, or one for each column if they differ

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.StandardScaler().fit_transform([[1e9 + 1, 7.31], [1e9 + 3, 7.31]])
    array([[-1.,  0.],
           [ 1.,  0.]])
    """

    _parameter_constraints: ClassVar = {name: ["boolean"] for name in ("copy", "with_mean", "with_std")}

    def __init__(self, *, copy: bool = True, with_mean: bool = True, with_std: bool = True) -> None:
        self.copy = copy
        self.with_mean = with_mean
        self.with_std = with_std

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit on any source, in one pass. A `sample_weight` of 2 counts a row twice."""
        return self._add(X, y, sample_weight, reset=True)

    def partial_fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Add the rows of any source."""
        return self._add(X, y, sample_weight, reset=not self.__sklearn_is_fitted__())

    def transform(self, X: Any, out: Any = None, keep: Any = None, *, copy: bool | None = None) -> Any:
        """Scale any source, into the file or array `out` if it is given. `copy` has no effect."""
        return super().transform(X, out, keep)

    def inverse_transform(self, X: Any, out: Any = None, *, copy: bool | None = None) -> Any:
        """Undo the scaling of any source. `copy` has no effect."""
        return super().inverse_transform(X, out)

    def _needs(self) -> set[str]:
        return {"columns"}

    def _why_dense(self) -> str | None:
        return "pass with_mean=False" if self.with_mean else None

    def _solve(self, source: Source) -> None:
        moments = finite_squares(self._moments, source)
        if self.with_std and moments.low is not None:
            spread = distance(moments.low, moments.high, source)
            if (tiny := (spread > 0) & (spread < 1e-150)).any():
                label = source.columns.label(int(tiny.argmax()))
                raise ValueError(
                    f"The values of {label} are so small that their variance underflows. Rescale them."
                )
        counts, (coarse, fine) = moments.counts, moments.centre.split(FLOAT64)
        self._exact_mean = Centre(np.where(counts > 0, coarse, np.nan), fine)
        self.mean_ = self._exact_mean.coarse.copy() if self.with_mean or self.with_std else None
        self.var_ = moments.variances if self.with_std else None
        self.scale_ = usable_spread(np.sqrt(moments.variances), coarse) if self.with_std else None
        if (counts == counts.round()).all() and counts.max() < 2**63:
            counts = counts.astype(np.int64)
        self.n_samples_seen_ = counts[0] if np.ptp(counts) == 0 else counts

    def _block_transform(self) -> ColumnMap:
        centre = self._exact_mean.unless_changed(self.mean_) if self.with_mean else None
        return ColumnMap(
            self.n_features_in_, centre, 1 / np.asarray(self.scale_, FLOAT64) if self.with_std else 1.0
        )


class _ClippedMap(ColumnMap):
    """Bounds the result, since a bound on the input could be rounded past the end of the range."""

    def __init__(self, ends: tuple[float, float], *rules: Any) -> None:
        super().__init__(*rules)
        self._ends = ends

    def __call__(self, block: Block, out: NDArray[Any]) -> None:
        super().__call__(block, out)
        out.clip(*self._ends, out=out)


class MinMaxScaler(_ByMoments):
    """Map each column's least and greatest value to the ends of a range, whatever its unit.

    Parameters
    ----------
    feature_range : tuple (low, high), default=(0, 1)
    clip : bool, default=False
        Keep values that `fit` did not see within the range.
    copy : bool
        Without effect: the input is never modified.

    Attributes
    ----------
    min_, scale_, data_min_, data_max_, data_range_, n_samples_seen_
        As in scikit-learn.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.MinMaxScaler().fit_transform([[2], [3], [6]]).ravel()
    array([0.  , 0.25, 1.  ])
    """

    _parameter_constraints: ClassVar = {"feature_range": [tuple], "copy": ["boolean"], "clip": ["boolean"]}
    _affine = property(lambda self: None if self.clip else "columns")

    def __init__(
        self, feature_range: tuple[float, float] = (0, 1), *, copy: bool = True, clip: bool = False
    ) -> None:
        self.feature_range = feature_range
        self.copy = copy
        self.clip = clip

    def _why_dense(self) -> str:
        return "use MaxAbsScaler"

    def _solve(self, source: Source) -> None:
        if (
            len(self.feature_range) != 2
            or not -np.inf < self.feature_range[0] < self.feature_range[1] < np.inf
        ):
            raise ValueError(
                f"Minimum of desired feature range must be smaller than maximum. Got {self.feature_range}."
            )
        (low, high), self.data_min_, self.data_max_ = (
            self.feature_range,
            self._moments.low,
            self._moments.high,
        )
        self.data_range_ = distance(self.data_min_, self.data_max_, source)
        self.scale_ = (high - low) / usable_spread(self.data_range_, self.data_min_)
        self.min_ = low - self.data_min_ * self.scale_

    def _block_transform(self) -> ColumnMap:
        start, (low, high) = self.data_min_, self.feature_range
        rules = len(start), Centre(start, np.zeros_like(start)), self.scale_, low
        return _ClippedMap((low, high), *rules) if self.clip else ColumnMap(*rules)


class MaxAbsScaler(_ByMoments):
    """Divide each column by its largest magnitude, which keeps sparse data sparse.

    Parameters
    ----------
    clip : bool, default=False
        Keep values that `fit` did not see between -1 and 1.
    copy : bool
        Without effect: the input is never modified.

    Attributes
    ----------
    scale_, max_abs_, n_samples_seen_
        As in scikit-learn.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.MaxAbsScaler().fit_transform([[-4], [1]]).ravel()
    array([-1.  ,  0.25])
    """

    _parameter_constraints: ClassVar = {"copy": ["boolean"], "clip": ["boolean"]}
    _affine = property(lambda self: None if self.clip else "columns")

    def __init__(self, *, copy: bool = True, clip: bool = False) -> None:
        self.copy = copy
        self.clip = clip

    def _solve(self, source: Source) -> None:
        self.max_abs_ = np.maximum(-self._moments.low, self._moments.high)
        self.scale_ = usable_spread(self.max_abs_, self.max_abs_)

    def _block_transform(self) -> ColumnMap:
        bounds = (-self.scale_, self.scale_) if self.clip else None
        return ColumnMap(self.n_features_in_, scale=1 / self.scale_, bounds=bounds)

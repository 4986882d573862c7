"""Choosing for each column the transform that leaves it least skewed."""

from collections.abc import Callable
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils._param_validation import Interval

from fastfeat._passes import require_many_passes
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._source import Block, Source, dense, is_by_row
from fastfeat.linalg._layout import by_column, copy_into
from fastfeat.linalg._power_map import Curves, PowerMap, refuse_cells
from fastfeat.preprocessing._columnwise import ColumnStep
from fastfeat.preprocessing._power import INVERSE_BYTES, checked
from fastfeat.stats._columns import ColumnMoments
from fastfeat.stats._power import fit_powers, power_means, skewness


class _Function(NamedTuple):
    forward: Callable[..., Any]
    backward: Callable[..., Any]
    domain: str


def _square(values: NDArray[Any], **options: Any) -> Any:
    return np.square(np.where(values < 0, np.inf, values), **options)  # no root is negative


_FUNCTIONS = {
    "none": _Function(np.positive, np.positive, ""),
    "sqrt": _Function(np.sqrt, _square, "A square root needs values of at least 0"),
    "log": _Function(np.log, np.exp, "A logarithm needs values above 0"),
    "log1p": _Function(np.log1p, np.expm1, "log(1 + x) needs values above -1"),
}


class _SkewMap:
    any_layout = True

    def __init__(self, methods: NDArray[Any], rules: NDArray[Any], inverse: bool = False) -> None:
        self.width, self._inverse = len(methods), inverse
        self._powers = PowerMap(rules, np.flatnonzero(methods == "yeo-johnson"))
        self._others = [(column, name) for column, name in enumerate(methods) if name in _FUNCTIONS]

    def __call__(self, block: Block, out: NDArray[Any]) -> None:
        block = by_column(dense(block))
        result = out if is_by_row(out.T) else np.empty(out.shape, out.dtype, "F")
        (self._powers.invert if self._inverse else self._powers)(block, result)
        with np.errstate(all="ignore"):
            for column, name in self._others:
                values, mapped, (forward, backward, rule) = (
                    block[:, column],
                    result[:, column],
                    _FUNCTIONS[name],
                )
                (backward if self._inverse else forward)(values, out=mapped, dtype=out.dtype)
                if not np.isfinite(mapped).all():
                    if np.isinf(values).any():
                        raise NotFiniteError(missing_allowed=True)
                    rule = f"Only a value that {name} can give has an inverse" if self._inverse else rule
                    refuse_cells(rule, (np.isfinite(values) & ~np.isfinite(mapped))[:, None], block, [column])
        if result is not out:
            copy_into(out, result)


class SkewTransformer(ColumnStep):
    """Apply to each column whichever leaves the least skew: nothing, a square root, a logarithm or Yeo-Johnson.

    A root or a logarithm is tried only on a column without negative values, and the logarithm of one that has
    zeros is log(1 + x). Only Yeo-Johnson is standardised, since its power of a year can reach 1e150.

    Parameters
    ----------
    tolerance : float, default=0.05
        A simpler transform, in the order above, is preferred if its skew is within this of the least.

    Attributes
    ----------
    methods_ : array of shape (n_features,)
        "none", "sqrt", "log", "log1p" or "yeo-johnson".
    lambdas_ : array of shape (n_features,)
        The Yeo-Johnson power, whether or not it was chosen.
    skew_before_, skew_after_ : arrays of shape (n_features,)
        As `scipy.stats.skew`; NaN for a constant column.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.SkewTransformer().fit([[1, 1, 1], [2, 4, 10], [3, 9, 100], [4, 16, 1000]]).methods_.tolist()
    ['none', 'sqrt', 'log']
    """

    _parameter_constraints: ClassVar = {"tolerance": [Interval(Real, 0, None, closed="left")]}

    def __init__(self, *, tolerance: float = 0.05) -> None:
        self.tolerance = tolerance

    def _fit(self, source: Source) -> None:
        require_many_passes(source, "SkewTransformer")
        moments = ColumnMoments.of_source(source)
        curves, self._mean, self._deviation, *_ = checked(
            fit_powers(source, moments, 1.0, textbook=False), source
        )
        varies, has_zeros = moments.low < moments.high, moments.low <= 0
        rootable, ones = varies & (moments.low >= 0), np.ones(len(varies))
        origins = np.where(rootable, np.where(curves.origins > 0, curves.origins, moments.high), 1)
        jobs = [
            (np.flatnonzero(varies), curves.at(1)),
            (np.flatnonzero(rootable), Curves(0 * ones, origins, ones, ones / 2)),
            (np.flatnonzero(rootable), Curves(has_zeros * ones, origins, ones, 0 * ones)),
            (np.flatnonzero(varies), curves),
        ]
        skews = np.full((len(jobs), len(varies)), np.nan)
        for row, (chosen, _), means in zip(skews, jobs, power_means(source, jobs), strict=True):
            row[chosen] = skewness(means)
        sizes = np.nan_to_num(np.abs(skews), nan=np.inf, posinf=np.inf)
        best = (sizes <= sizes.min(axis=0) * (1 + 1e-9) + self.tolerance + 1e-9).argmax(axis=0)
        self.methods_ = np.array(["none", "sqrt", "log", "yeo-johnson"], object)[best]
        self.methods_[(self.methods_ == "log") & has_zeros] = "log1p"
        self._curves, self.lambdas_ = curves, curves.lambdas.copy()
        self.skew_before_, self.skew_after_ = skews[0], skews[best, np.arange(len(best))]

    def _block_transform(self, inverse: bool = False) -> _SkewMap:
        rules = self._curves.at(self.lambdas_).rules(self._mean, self._deviation)
        return _SkewMap(self.methods_, rules, inverse)

    def inverse_transform(self, X: Any, out: Any = None) -> Any:
        """Undo the transform of any source. A value that it cannot give is refused."""
        source = self._open_result(X)
        step = self._block_transform(inverse=True)
        return self._undo(source, step, out, INVERSE_BYTES * step.width)

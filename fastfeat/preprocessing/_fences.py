"""The limits past which a value is an outlier."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.stats._columns import ColumnMoments

METHODS = {"iqr", "zscore", "log"}
# The probabilities that `box_fences` takes: the quartiles, and for the log form the least value.
BOX = {"iqr": [0.25, 0.75], "log": [0.25, 0.75, 0.0]}
_SIDES = np.array([[-1.0], [1.0]])


def box_fences(found: NDArray[Any], method: str, factor: float | None) -> NDArray[Any]:
    """Return the lower and upper fences, `factor` boxes beyond the quartiles."""
    box = found[:2]
    with np.errstate(all="ignore"):
        if method == "iqr":
            return _where_spread(_whiskers(box, factor), box)
        signed = _whiskers(np.sign(box) * np.log1p(np.abs(box)), factor)
        fences = np.exp(_whiskers(np.log(box), factor)), np.sign(signed) * np.expm1(np.abs(signed))
        return _where_spread(np.where(found[2] > 0, *fences), box)


def zscore_fences(moments: ColumnMoments, factor: float | None) -> NDArray[Any]:
    """Return the lower and upper fences, `factor` standard deviations from the mean."""
    reach = _SIDES * np.sqrt(moments.variances) * (3.0 if factor is None else factor)
    fences = moments.centre.coarse + (moments.centre.fine + reach)
    return _where_spread(fences, np.array([moments.low, moments.high]))


def _whiskers(box: NDArray[Any], factor: float | None) -> NDArray[Any]:
    return box + _SIDES * ((box[1] - box[0]) * (1.5 if factor is None else factor))


def _where_spread(fences: NDArray[Any], ends: NDArray[Any]) -> NDArray[Any]:
    """Fences that coincide would flatten a column, so it gets none. Ends a rounding apart coincide."""
    apart = ends[1] - ends[0] > 4 * np.finfo(np.float64).eps * np.abs(ends[0])
    return np.where(apart, fences, _SIDES * np.inf)

"""Reading `y`. It is held in memory: one value a row."""

import os
import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastfeat.exceptions import warn
from fastfeat.io._scan import npy_path


class Labels(NamedTuple):
    classes: NDArray[Any]
    codes: NDArray[Any]  # each row's position in `classes`


def open_target(y: Any) -> NDArray[Any]:
    """Return `y` as a vector without missing values."""
    if y is None:
        raise ValueError("This method requires y to be passed, but the target y is None.")
    if isinstance(y, str | os.PathLike):
        y = np.load(npy_path(y), mmap_mode="r")
    elif isinstance(y, Iterator) or callable(y):
        y = np.concatenate([np.asarray(piece) for piece in (y() if callable(y) else y)])
    values = np.asarray(y)
    if values.ndim == 2 and values.shape[1] == 1:
        from sklearn.exceptions import DataConversionWarning

        warn("A column-vector y was passed when a 1d array was expected.", DataConversionWarning)
        values = values[:, 0]
    if values.ndim != 1:
        raise ValueError(f"y should be a 1d array, one value a row; got shape {values.shape}.")
    missing = np.ma.getmaskarray(y).ravel() if np.ma.is_masked(y) else _missing(values)
    if missing is not None and missing.any():
        raise ValueError(
            f"y contains a missing value (NaN) or infinity at row {missing.argmax()}. Drop that row first."
        )
    return values


def _missing(values: NDArray[Any]) -> NDArray[Any] | None:
    if values.dtype.kind != "O":
        return ~np.isfinite(values) if values.dtype.kind in "fmM" else None
    if pandas := sys.modules.get("pandas"):
        return pandas.isna(values)
    return np.array([value is None or value != value for value in values])


def open_numbers(y: Any) -> NDArray[Any]:
    values = open_target(y)
    try:
        if values.dtype.kind not in "biufO":
            raise ValueError(f"its dtype is {values.dtype}")
        return values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers for regression ({error}).") from None


def open_labels(y: Any, at_least: int = 2) -> Labels:
    values = open_target(y)
    if values.dtype.kind == "f" and (values != values.round()).any():
        raise ValueError(
            "Unknown label type: y is continuous, but classes are needed. Use a regression method."
        )
    if values.dtype.kind == "O" and not all(isinstance(value, str) for value in set(values)):
        raise ValueError("Unknown label type: y holds objects that are not all text. Convert it with astype.")
    if values.dtype.kind in "iu" and values.size and 0 <= values.min() <= values.max() < 1 << 16:
        present = np.bincount(values.astype(np.intp, copy=False)) > 0  # ten times faster than sorting
        labels = Labels(np.flatnonzero(present).astype(values.dtype), (present.cumsum() - 1)[values])
    else:
        labels = Labels(*np.unique(values, return_inverse=True))
    if 0 < len(labels.classes) < at_least:
        raise ValueError(f"y has only one class, {labels.classes[0]!r}; at least 2 are needed.")
    return labels


def holds_classes(values: NDArray[Any]) -> bool:
    """Guess the task: floats are a quantity, and so are integers with more than 20 distinct values."""
    return values.dtype.kind != "f" and (values.dtype.kind not in "iu" or len(np.unique(values)) <= 20)


def has_several_columns(y: Any) -> bool:
    return getattr(y, "ndim", 1) == 2 and y.shape[1] > 1

"""Reading `y`: a vector in memory, or a column that travels with the rows."""

import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastfeat.exceptions import warn
from fastfeat.io._paths import format_of, split_store
from fastfeat.io._scan import NUMBERS, Scan, is_dask, is_streamed, open_source, unwrapped
from fastfeat.io._source import COLUMN_RUN, Part, Source, Wanted
from fastfeat.io._stores import open_array


class Labels(NamedTuple):
    classes: NDArray[Any]
    codes: NDArray[Any]  # each row's position in `classes`


@dataclass(frozen=True)
class Beside:
    """Stands for a `y` that the parts of this source carry."""

    source: Source


def column_name(y: Any) -> str | None:
    """Return `y` if it names a column rather than a file."""
    return y if isinstance(y, str) and not (format_of(Path(y)) or split_store(Path(y))) else None


def open_with_target(X: Any, y: Any, wanted: Wanted = NUMBERS) -> tuple[Source, Any]:
    """Open `X` without its target column, and return `y` as it was given, as a vector, or as `Beside`."""
    if name := column_name(y):
        data = unwrapped(X)
        in_memory = not is_streamed(data) and hasattr(data, "columns")
        if in_memory and name in list(getattr(data, "column_names", data.columns)):
            source, y = open_source(X, wanted._replace(without=(*wanted.without, name))), data[name]
        else:
            source = open_source(X, wanted._replace(side=(name, *wanted.side)))
            if isinstance(data, Source) and source.side[:1] != (name,):
                raise ValueError(f"y names the column {name!r}, but X has no such column.")
            source.has_target, y = True, Beside(source)
        source.target_name = name
        return source, y
    source = open_source(X, wanted)
    if source.distributed and is_dask(y):
        source = source.with_target(y)  # type: ignore[attr-defined]
    elif not (source.has_target and y is None):
        return source, y
    return source, Beside(source)


def travels_with(source: Source, y: Any) -> bool:
    return isinstance(y, Beside) and source.has_target


def _whole_target(source: Any) -> NDArray[Any]:
    if source.distributed:
        return np.concatenate(source.reduce(lambda local: [_whole_target(local)], numbered=False))
    return np.concatenate([np.array(target_of(part)) for part in source.parts(4 * COLUMN_RUN)])


def target_of(part: Part) -> NDArray[Any]:
    assert part.side
    return _checked(part.side()[0], part.start)


def open_target(y: Any) -> NDArray[Any]:
    """Return `y` as a vector without missing values."""
    if y is None:
        raise ValueError("This method requires y to be passed, but the target y is None.")
    if isinstance(y, Beside):
        if y.source.one_pass:
            raise ValueError(
                "This method reads y before X, but an iterator can be read only once. "
                "Pass y as an array, or a function that returns a new iterator."
            )
        y.source.will_reread()
        return _whole_target(y.source)
    if isinstance(y, str | os.PathLike | Scan):
        y = _read_column(y)
    elif isinstance(y, Iterator) or callable(y):
        y = np.concatenate([np.array(piece) for piece in (y() if callable(y) else y)])
    return _checked(y, 0)


def _read_column(y: Any) -> Any:
    if not isinstance(y, Scan):
        if store := split_store(Path(y)):
            return open_array(*store)[...]
        if format_of(Path(y)) == "npy":
            return np.load(Path(y).expanduser(), mmap_mode="r")
    source = open_source(y, Wanted(records=True))
    if source.columns.width != 1:
        raise ValueError(
            f"y must be one column, but has {source.columns.width}. Choose it with scan(columns=...)."
        )
    return np.concatenate([np.asarray(part.load()[0]) for part in source.parts(4 * COLUMN_RUN)])


def _checked(y: Any, first_row: int) -> NDArray[Any]:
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
            f"y contains a missing value (NaN) or infinity at row {first_row + missing.argmax()}. Drop that row first."
        )
    return values


def _missing(values: NDArray[Any]) -> NDArray[Any] | None:
    if values.dtype.kind != "O":
        return ~np.isfinite(values) if values.dtype.kind in "fmM" else None
    if pandas := sys.modules.get("pandas"):
        return pandas.isna(values)
    return np.array([value is None or value != value for value in values])


def open_numbers(y: Any) -> NDArray[Any]:
    return as_quantity(open_target(y))


def as_quantity(values: NDArray[Any]) -> NDArray[Any]:
    try:
        if values.dtype.kind not in "biufO":
            raise ValueError(f"its dtype is {values.dtype}")
        return values.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold numbers for regression ({error}).") from None


def open_labels(y: Any) -> Labels:
    labels = as_labels(open_target(y))
    require_two_classes(labels.classes)
    return labels


def require_two_classes(classes: NDArray[Any]) -> None:
    if len(classes) == 1:
        raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; at least 2 are needed.")


def as_labels(values: NDArray[Any]) -> Labels:
    if values.dtype.kind == "f" and (values != values.round()).any():
        raise ValueError(
            "Unknown label type: y is continuous, but classes are needed. Use a regression method."
        )
    if values.dtype.kind == "O" and not all(isinstance(value, str) for value in set(values)):
        raise ValueError("Unknown label type: y holds objects that are not all text. Convert it with astype.")
    if values.dtype.kind in "iu" and values.size and 0 <= values.min() <= values.max() < 1 << 16:
        present = np.bincount(values.astype(np.intp, copy=False)) > 0  # ten times faster than sorting
        return Labels(np.flatnonzero(present).astype(values.dtype), (present.cumsum() - 1)[values])
    if values.dtype.kind == "O":  # hashing is far faster than sorting objects
        classes = sorted(set(values))
        codes = np.fromiter(
            map({name: i for i, name in enumerate(classes)}.get, values), np.intp, len(values)
        )
        return Labels(np.array(classes, object), codes)
    return Labels(*np.unique(values, return_inverse=True))


def holds_classes(values: NDArray[Any]) -> bool:
    """Guess the task: floats are a quantity, and so are integers with more than 20 distinct values."""
    return values.dtype.kind != "f" and (values.dtype.kind not in "iu" or len(np.unique(values)) <= 20)


def has_several_columns(y: Any) -> bool:
    return getattr(y, "ndim", 1) == 2 and y.shape[1] > 1

"""Finding and filling the missing cells of Arrow columns, and the most frequent value to fill them with."""

from datetime import date, datetime, time, timedelta
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._config import memory_limit
from fastfeat.exceptions import MemoryLimitError, NotFiniteError
from fastfeat.io._arrow import is_date, is_number, is_text, pa, pc, plain, value_type
from fastfeat.io._dates import Dates
from fastfeat.io._source import Source
from fastfeat.io._typed import Times, is_present
from fastfeat.stats._levels import EachColumn, Levels, count_levels

_LEVEL_BYTES = 64
# Python's and NumPy's types, and the columns that hold them. A timedelta64 is also a Number, so it comes first.
_HOLDERS: list[tuple[Any, Any]] = [
    (str, is_text),
    (timedelta | np.timedelta64, pa.types.is_duration),
    (date | np.datetime64, is_date),
    (time, pa.types.is_time),
    (Number | np.bool_, is_number),
]


def gaps(column: Any) -> NDArray[Any]:
    """Return which cells are missing."""
    return ~is_present(column)


def count_present(table: Any, _weights: Any = None) -> NDArray[Any]:
    return np.array([len(table) - gaps(column).sum() for column in table.columns])


def suits(value: Any, kind: Any) -> bool:
    """Return whether a column of this type can hold the value."""
    kind = value_type(kind)
    for types, holds in _HOLDERS:
        if isinstance(value, types):
            return holds(kind)
    return not any(holds(kind) for _, holds in _HOLDERS)


def without_marker(marker: Any, table: Any) -> Any:
    """Turn the cells that equal `marker` into nulls."""
    columns = [plain(column) for column in table.columns]
    for position, column in enumerate(columns):
        if suits(marker, column.type) and column.type not in (pa.null(), pa.bool_()):
            exact = pa.scalar(float(marker), column.type) if pa.types.is_floating(column.type) else marker
            if pa.types.is_integer(column.type):
                try:
                    exact = _scalar(marker).cast(column.type)
                except pa.ArrowInvalid:  # no cell can equal it
                    continue
            columns[position] = pc.if_else(pc.equal(column, exact), None, column)
    return pa.table(columns, table.column_names)


def filled_type(kind: Any, fill: Any) -> Any:
    """Return the type of a column once it is filled. An empty one may have come with any type."""
    kind = pa.large_string() if value_type(kind) == pa.string_view() else value_type(kind)
    if fill is None:
        return kind
    if kind == pa.null() or not suits(fill, kind):
        return _scalar(fill).type
    if is_number(kind) and not pa.types.is_floating(kind):
        try:
            if _scalar(fill).cast(kind).as_py() != fill:
                return pa.float64()
        except pa.ArrowException:
            return pa.float64()
    return kind


def _scalar(value: Any) -> Any:
    return pa.array(np.array([value]) if isinstance(value, np.generic) else [value])[0]


def respelled(fill: Any, kind: Any) -> Any:
    """Return a date in the form of its column, since one reader types what another leaves as text.

    Text that could be either of two dates gives None. NumPy's times are in UTC, and Python's on the column's clock.
    """
    kind = value_type(kind)
    zone = getattr(kind, "tz", None)
    if isinstance(fill, np.datetime64) and is_text(kind):
        return str(np.datetime_as_string(fill, "D" if fill == fill.astype("M8[D]") else "s"))
    if isinstance(fill, str) and is_date(kind) and (dates := Dates(pa.array([fill]))).readable()[0]:
        (local,), (instant,) = Times.of_text(dates, None)
        fill = instant if zone and dates.offsets is not None else local.item()
    if zone and isinstance(fill, datetime) and not fill.tzinfo:
        return pc.assume_timezone(_scalar(fill), zone, ambiguous="earliest", nonexistent="latest").as_py()
    return fill


def filled(column: Any, missing: NDArray[Any], fill: Any, name: str) -> Any:
    column = plain(column)
    kind = filled_type(column.type, fill)
    if pa.types.is_floating(column.type) and pc.any(pc.is_inf(column)).as_py():
        raise NotFiniteError(missing_allowed=True)
    if fill is None:
        return column
    if missing.all():
        return pa.repeat(_scalar(fill).cast(kind), len(column))
    if not suits(fill, column.type):
        raise ValueError(f"Column {name!r} holds {column.type}, but in fit it held values such as {fill!r}.")
    column = column.cast(kind, safe=False)
    return pc.if_else(missing, _scalar(fill).cast(kind), column) if missing.any() else column


def count_values(source: Source) -> EachColumn:
    """Return the `Levels` of each column of any source, as many as the memory limit has room for."""
    return count_levels(source, max(memory_limit() // (_LEVEL_BYTES * source.columns.width), 256), "Modes")


def mode_of(levels: Levels) -> Any:
    """Return the least of the most frequent values, or NaN if there are none."""
    if levels.overflowed:
        raise MemoryLimitError(
            f"There are more than {levels.cap:,} distinct values in {levels.label}, too many to find the most "
            "frequent. Leave the column out, fill it another way, or raise memory_limit."
        )
    return levels.values[levels.counts.argmax()] if levels.n_present else np.nan

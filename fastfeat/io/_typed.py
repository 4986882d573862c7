"""An Arrow column as numbers or as times, whichever type it arrived in.

A cell that is neither raises `RefusedCellError` for column 0; `in_column` says which column that is.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastfeat.exceptions import RefusedCellError
from fastfeat.io import _cells
from fastfeat.io._arrow import factorized, floats, is_date, is_number, is_text, pa, pc, plain, value_type
from fastfeat.io._dates import NOT_A_TIME, Dates, as_iso

_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_LAST_RULE = np.datetime64("2038-01-01", "us").view(np.int64)
_LAST_DAY = np.datetime64("9999-12-30", "us")  # that Python can hold in any zone


@contextlib.contextmanager
def in_column(position: int) -> Iterator[None]:
    try:
        yield
    except RefusedCellError as cell:
        cell.column = position
        raise


def refuse(rule: str, column: Any, bad: NDArray[Any]) -> None:
    """Raise for the first of the rows that `bad` marks."""
    if bad.any():
        row = int(bad.argmax())
        raise RefusedCellError(rule, row, 0, column[row].as_py())


def is_present(values: Any) -> NDArray[Any]:
    return plain(values).is_null(nan_is_null=True).to_numpy(zero_copy_only=False) ^ True


def is_quantity(kind: Any) -> bool:
    return is_number(kind) or pa.types.is_duration(kind) or pa.types.is_time(kind)


def tidied(texts: Any, text: bool = True) -> Any:
    """Trim text and take its missing markers as the CSV reader does."""
    return _cells.tidy(texts, (), text)


def numbers_in(texts: Any) -> NDArray[Any]:
    """Return NaN for the texts that are not numbers."""
    texts = pc.utf8_trim_whitespace(texts)
    fits = pc.match_substring_regex(texts, _cells.number_pattern(None))
    return floats(_cells.to_numbers(pc.if_else(fits, texts, None), None))


def flags_in(texts: Any) -> NDArray[Any]:
    """Return 1 for "true", 0 for "false" and NaN for any other text."""
    words = pc.ascii_lower(pc.utf8_trim_whitespace(texts))
    return floats(pc.index_in(words, pa.array(["false", "true"], words.type)))


def read_numbers(column: Any) -> NDArray[Any]:
    """Return float64, with NaN for what is missing. Durations and times of day are in seconds."""
    kind, rule = value_type(column.type), "A column of numbers is expected"
    if is_number(kind):
        return floats(column)
    if is_quantity(kind):
        ticks = plain(column).view(pa.int32() if kind.bit_width == 32 else pa.int64())
        return floats(ticks) / _PER_SECOND[kind.unit]
    if not is_text(kind):
        refuse(rule, column, is_present(column))
        return np.full(len(column), np.nan)
    texts, codes = factorized(column)
    numbers = np.fmin(numbers_in(texts), flags_in(texts))
    refuse(rule, column, (np.isnan(numbers) & is_present(tidied(texts, text=False)))[codes])
    return numbers[codes]


def number_lines(table: Any, positions: Sequence[int]) -> NDArray[Any]:
    """Return a new matrix with a line of `read_numbers` for each of some columns."""
    lines = np.empty((len(positions), len(table)))
    for line, position in zip(lines, positions, strict=True):
        with in_column(position):
            line[:] = read_numbers(table.column(position))
    return lines


class Times(NamedTuple):
    """In microseconds, with NaT for what is missing."""

    local: NDArray[Any]  # on the clock
    instants: NDArray[Any]  # in UTC where the zone is known, and otherwise `local`

    @classmethod
    def of_text(cls, dates: Dates, dayfirst: bool | None) -> "Times":
        local = dates.local(dayfirst)
        return cls(local, local if dates.offsets is None else local - dates.offsets)

    @classmethod
    def of_dates(cls, column: Any) -> "Times":
        column = plain(column)
        instants = _microseconds(column)
        if getattr(column.type, "tz", None) in (None, "UTC"):
            return cls(instants, instants)
        local = _microseconds(pc.local_timestamp(column))
        if (late := instants.view(np.int64) > _LAST_RULE).any():
            local = local.copy()
            local[late] = instants[late] + _offsets(instants[late], column.type.tz)
        return cls(local, instants)


def _offsets(instants: NDArray[Any], zone: str) -> NDArray[Any]:
    """Ask Python, since Arrow stops changing the clocks where a zone's table of changes ends."""
    quarters, codes = np.unique(np.minimum(instants, _LAST_DAY).astype("M8[15m]"), return_inverse=True)
    times = pa.array(quarters.astype("M8[s]"), pa.timestamp("s", zone)).to_pylist()
    return np.array([time.utcoffset() for time in times], "m8[us]")[codes]


def _microseconds(column: Any) -> NDArray[Any]:
    if getattr(column.type, "unit", None) != "ns":
        return column.to_numpy(zero_copy_only=False).astype(NOT_A_TIME.dtype, copy=False)
    times = column.to_numpy(zero_copy_only=False)
    micros = (times.view(np.int64) // 1000).view(NOT_A_TIME.dtype)  # several times faster than astype
    return np.where(np.isnat(times), NOT_A_TIME, micros) if column.null_count else micros


def ready_times(column: Any, date_format: str | None) -> Times | None:
    """Return the times of a column of dates, or of ISO text, which need no search for a spelling."""
    if is_date(value_type(column.type)):
        return Times.of_dates(column)
    if is_text(column.type) and not date_format and (times := as_iso(plain(column))) is not None:
        return Times(times, times)
    return None


def read_times(column: Any, dayfirst: bool | None, date_format: str | None = None) -> Times:
    if times := ready_times(column, date_format):
        return times
    rule = "A column of dates is expected"
    if not is_text(value_type(column.type)):
        refuse(rule, column, is_present(column))
        return Times(*np.full((2, len(column)), NOT_A_TIME))
    texts, codes = factorized(column)
    texts = tidied(texts, text=False)
    dates = Dates(texts, date_format)
    local, instants = Times.of_text(dates, dayfirst)
    if (unread := np.isnat(local) & is_present(texts)).any():
        refuse(rule, column, (unread & ~dates.readable())[codes])
        order = {None: "Without dayfirst= a date must read one way only", True: "Dates have the day first"}
        refuse(order.get(dayfirst, "Dates have the month first"), column, unread[codes])
    by_row = local[codes]
    return Times(by_row, by_row if instants is local else instants[codes])

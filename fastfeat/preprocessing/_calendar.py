"""The parts of a date. Each is worked out once for a day or a minute, and looked up for the rows."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.preprocessing._vocabulary import write_values
from fastfeat_kernels.codes import split_times

Part = Callable[[NDArray[Any]], Any]


def _count(days: NDArray[Any], unit: str) -> NDArray[Any]:
    """Return the days, months or years since 1970."""
    return days.astype(f"M8[{unit}]").view(np.int64)


def _day_of(days: NDArray[Any], unit: str) -> NDArray[Any]:
    return _count(days, "D") - _count(days.astype(f"M8[{unit}]"), "D") + 1


def _length(days: NDArray[Any], unit: str) -> NDArray[Any]:
    start = days.astype(f"M8[{unit}]")
    return _count(start + 1, "D") - _count(start, "D")


def _day_of_week(days: NDArray[Any]) -> NDArray[Any]:
    return (_count(days, "D") + 3) % 7 + 1


def _week(days: NDArray[Any]) -> NDArray[Any]:
    thursdays = days + (4 - _day_of_week(days))  # an ISO week belongs to the year of its Thursday
    return (_day_of(thursdays, "Y") + 6) // 7


_OF_DAY: dict[str, Part] = {
    "year": lambda days: _count(days, "Y") + 1970,
    "quarter": lambda days: _count(days, "M") % 12 // 3 + 1,
    "month": lambda days: _count(days, "M") % 12 + 1,
    "week": _week,
    "day": lambda days: _day_of(days, "M"),
    "day_of_week": _day_of_week,
    "day_of_year": lambda days: _day_of(days, "Y"),
    "weekend": lambda days: _day_of_week(days) > 5,
}
_OF_MINUTE: dict[str, Part] = {"hour": lambda minutes: minutes // 60, "minute": lambda minutes: minutes % 60}
# The calendar's period, never the range that the data happens to have.
_PERIODS: dict[str, Part] = {
    "quarter": lambda _: 4,
    "month": lambda _: 12,
    "day": lambda days: _length(days, "M"),
    "day_of_week": lambda _: 7,
    "day_of_year": lambda days: _length(days, "Y"),
    "hour": lambda _: 24,
    "minute": lambda _: 60,
}
_WAVES = {"sin": np.sin, "cos": np.cos}

PARTS, CYCLES = (*_OF_DAY, *_OF_MINUTE, "elapsed"), tuple(_PERIODS)


def write_parts(local: NDArray[Any], parts: Sequence[str], columns: Sequence[NDArray[Any]]) -> None:
    """Fill a column for each of `parts`, such as "hour" or "hour_sin". NaT gives NaN."""
    day_codes, minute_codes = np.empty((2, len(local)), np.int32)
    first, last = split_times(np.ascontiguousarray(local).view(np.int64), day_codes, minute_codes)
    day_codes, days = _table_for(day_codes, last - first + 1)
    minute_codes, minutes = _table_for(minute_codes, 1440)
    by_day, by_minute = (
        (day_codes, days < 0, (days + first).view("M8[D]")),
        (minute_codes, minutes < 0, minutes),
    )
    for name, out in zip(parts, columns, strict=True):
        part, wave = name.rsplit("_", 1) if name.endswith(("_sin", "_cos")) else (name, "")
        codes, missing, entries = by_day if part in _OF_DAY else by_minute
        table = (_OF_DAY.get(part) or _OF_MINUTE[part])(entries)
        if wave:
            table = _WAVES[wave](2 * np.pi * (table - (part in _OF_DAY)) / _PERIODS[part](entries))
        write_values(codes, np.where(missing, np.nan, table), out)


def _table_for(codes: NDArray[Any], n_values: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return codes, and the values from 0 up that they index, with -1 for NaT: at most one for each row."""
    if n_values < len(codes):
        return codes, np.arange(-1, n_values, dtype=np.int64)
    return np.arange(len(codes), dtype=np.int32), codes.astype(np.int64) - 1

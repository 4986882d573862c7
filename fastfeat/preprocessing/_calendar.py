"""The parts of a date. Each is worked out once for a day or a minute, and looked up for the rows."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.io._arrow import factorized, pa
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
    return _count(start + np.array(1, f"m8[{unit}]"), "D") - _count(start, "D")


def _day_of_week(days: NDArray[Any]) -> NDArray[Any]:
    return (_count(days, "D") + 3) % 7 + 1


def _week(days: NDArray[Any]) -> NDArray[Any]:
    # An ISO week belongs to the year of its Thursday.
    thursdays = days + (4 - _day_of_week(days)).astype("m8[D]")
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
_USUAL_DAYS = range(-25_567, 47_482)  # 1900 to 2099

PARTS, CYCLES = (*_OF_DAY, *_OF_MINUTE, "elapsed"), tuple(_PERIODS)


def write_parts(local: NDArray[Any], names: Sequence[str], columns: Sequence[NDArray[Any]]) -> None:
    """Fill a column for each of `names`, such as "hour" or "hour_sin". NaT gives NaN."""
    day_codes, minute_codes = np.empty((2, len(local)), np.int32)
    first, last = split_times(np.ascontiguousarray(local).view(np.int64), day_codes, minute_codes)
    if not (usual := first in _USUAL_DAYS and last in _USUAL_DAYS):
        distinct, day_codes = factorized(pa.array(day_codes))
        offsets = distinct.to_numpy().astype(np.int64) - 1
    for name, out in zip(names, columns, strict=True):
        if name.startswith(tuple(_OF_MINUTE)):
            write_values(minute_codes, np.append(np.nan, _usual_table(name)), out)
        elif usual:
            table = _usual_table(name)[first - _USUAL_DAYS.start : last - _USUAL_DAYS.start + 1]
            write_values(day_codes, np.append(np.nan, table), out)
        else:
            write_values(day_codes, np.where(offsets < 0, np.nan, _table(name, offsets + first)), out)


def _table(name: str, entries: NDArray[Any]) -> NDArray[Any]:
    """Return a part of some minutes of the day, or of some days since 1970."""
    part, wave = name.rsplit("_", 1) if name.endswith(("_sin", "_cos")) else (name, "")
    entries = entries.view("M8[D]") if part in _OF_DAY else entries
    values = (_OF_DAY.get(part) or _OF_MINUTE[part])(entries)
    return (
        _WAVES[wave](2 * np.pi * (values - (part in _OF_DAY)) / _PERIODS[part](entries)) if wave else values
    )


@functools.cache
def _usual_table(name: str) -> NDArray[Any]:
    entries = range(1440) if name.startswith(tuple(_OF_MINUTE)) else _USUAL_DAYS
    return _table(name, np.arange(entries.start, entries.stop, dtype=np.int64))

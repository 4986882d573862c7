"""Dates from text, in the spellings that people use."""

import contextlib
import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.io._arrow import matching, pa, pc, plain

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH = "|".join([*_MONTHS, "sept", *(month[:3] for month in _MONTHS)])
_PATTERN = (
    r"^\s*(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[., ]+)?"
    rf"(?P<a>\d{{4}}|\d\d?|{_MONTH})(?:st|nd|rd|th)?[-/. ]+"
    rf"(?P<b>\d\d?|{_MONTH})(?:st|nd|rd|th)?[-/., ]+(?P<c>\d{{4}}|\d\d?)"
    r"(?:[t, ]+(?P<hour>\d\d?)[:.](?P<minute>\d\d)(?:[:.](?P<second>\d\d)(?:[.,](?P<fraction>\d+))?)?"
    r" *(?P<half>[ap]m)? *(?P<zone>z|utc|gmt|)(?:(?P<sign>[-+])(?P<east>\d\d):?(?P<east_minutes>\d\d)?)?)?\s*$"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d{1,6})?)?Z?)?")
_PROBED = 16  # texts
NOT_A_TIME = np.datetime64("NaT", "us")


@dataclass(frozen=True)
class DayOrder:
    """What some dates show about whether the day or the month comes first."""

    only_day_first: bool = False
    only_month_first: bool = False
    example: str | None = None  # of one that reads both ways

    def __add__(self, other: "DayOrder") -> "DayOrder":
        return DayOrder(
            self.only_day_first or other.only_day_first,
            self.only_month_first or other.only_month_first,
            self.example or other.example,
        )

    @property
    def dayfirst(self) -> bool | None:
        return self.only_day_first if self.only_day_first or self.only_month_first else None


class Dates:
    """A column of text, taken apart. Each distinct text is read once."""

    def __init__(self, texts: Any, date_format: str | None = None) -> None:
        texts = plain(texts)
        self.offsets: NDArray[Any] | None = None  # from UTC, if any is given
        self._readings: dict[bool, NDArray[Any]] = {}
        self._fixed = None if date_format else as_iso(texts)
        if self._fixed is not None:
            self.offsets = np.zeros(len(texts), "m8[m]") if _in_utc(texts) else None
            return
        encoded = texts.dictionary_encode(null_encoding="encode")
        self._texts, self._codes = encoded.dictionary, encoded.indices.to_numpy()
        if date_format:
            found = [_by_format(text, date_format) for text in self._texts.to_pylist()]
            self._fixed = np.array([t and t.replace(tzinfo=None) for t in found], NOT_A_TIME.dtype)[
                self._codes
            ]
            if any(t and t.tzinfo for t in found):
                self.offsets = np.array([(t and t.utcoffset()) or 0 for t in found], "m8[us]")[self._codes]
            return
        fields = pc.extract_regex(pc.utf8_lower(self._texts), _PATTERN)
        self._matched = fields.is_valid().to_numpy(zero_copy_only=False)
        self._fields = {
            f.name: values.fill_null("") for f, values in zip(fields.type, fields.flatten(), strict=True)
        }
        if (self._lengths("zone") + self._lengths("sign")).any():
            minutes = 60 * self._numbers("east") + self._numbers("east_minutes")
            self.offsets = np.where(self._is("sign", "-"), -minutes, minutes).astype("m8[m]")[self._codes]

    def _lengths(self, name: str) -> NDArray[Any]:
        return pc.binary_length(self._fields[name]).to_numpy()

    def _is(self, name: str, text: str) -> NDArray[Any]:
        return pc.equal(self._fields[name], text).to_numpy(zero_copy_only=False)

    def _numbers(self, name: str) -> NDArray[Any]:
        field = self._fields[name]
        return pc.if_else(pc.ascii_is_decimal(field), field, "0").cast(pa.int64()).to_numpy()

    def _months(self, name: str) -> NDArray[Any]:
        """Return the number of a month's name, or 0."""
        starts = pc.utf8_slice_codeunits(self._fields[name], 0, 3)
        return (
            pc.index_in(starts, pa.array([m[:3] for m in _MONTHS], starts.type)).fill_null(-1).to_numpy() + 1
        )

    def _distinct(self, dayfirst: bool) -> NDArray[Any]:
        if dayfirst not in self._readings:
            self._readings[dayfirst] = self._read(dayfirst)
        return self._readings[dayfirst]

    def _read(self, dayfirst: bool) -> NDArray[Any]:
        named_a, named_b = self._months("a"), self._months("b")
        a, b, c = self._numbers("a") + named_a, self._numbers("b") + named_b, self._numbers("c")
        year_first, year_digits = (named_a == 0) & (self._lengths("a") == 4), self._lengths("c")
        month_first = (named_a > 0) | (~year_first & (named_b == 0) & (not dayfirst))
        year = np.where(year_first, a, c + (year_digits == 2) * np.where(c < 69, 2000, 1900))
        month, day = np.where(month_first, a, b), np.where(year_first, c, np.where(month_first, b, a))
        start = ((year - 1970) * 12 + month - 1).astype("M8[M]")
        date = start.astype("M8[D]") + (day - 1)
        hour, minute, second = map(self._numbers, ("hour", "minute", "second"))
        halved = self._lengths("half") > 0
        valid = self._matched & (year_first | (year_digits > 1)) & (named_a * named_b == 0)
        valid &= (month >= 1) & (month <= 12) & (date.astype("M8[M]") == start)
        valid &= (hour <= np.where(halved, 12, 23)) & (minute < 60) & (second < 60)
        hour = np.where(halved, hour % 12 + 12 * self._is("half", "pm"), hour)
        digits = pc.utf8_rpad(pc.utf8_slice_codeunits(self._fields["fraction"], 0, 6), 6, "0")
        time = ((hour * 60 + minute) * 60 + second) * 10**6 + digits.cast(pa.int64()).to_numpy()
        return np.where(valid, date + time.astype("m8[us]"), NOT_A_TIME)

    def local(self, dayfirst: bool | None) -> NDArray[Any]:
        """Return the times on the clock, and NaT for what is missing, no date, or open without `dayfirst`."""
        if self._fixed is not None:
            return self._fixed
        times = self._distinct(bool(dayfirst))
        if dayfirst is None:
            other = self._distinct(True)
            only_one = np.isnat(times) | np.isnat(other) | (times == other)
            times = np.where(only_one, np.fmin(times, other), NOT_A_TIME)
        return times[self._codes]

    def readable(self) -> NDArray[Any]:
        """Mark the texts that are a date in either order."""
        return ~(np.isnat(self.local(True)) & np.isnat(self.local(False)))

    def order(self) -> DayOrder:
        if self._fixed is not None:
            return DayOrder()
        by_day, by_month = self._distinct(True), self._distinct(False)
        day_fits, month_fits = ~np.isnat(by_day), ~np.isnat(by_month)
        both = day_fits & month_fits & (by_day != by_month)
        example = self._texts[both.argmax()].as_py() if both.any() else None
        return DayOrder(bool((day_fits > month_fits).any()), bool((month_fits > day_fits).any()), example)


def may_be_dates(texts: Any) -> NDArray[Any]:
    """Rule out most other text for a fraction of the cost of `Dates`."""
    marks = matching(texts, r"\d\D+\d")
    if marks.any():
        marks[marks.nonzero()] = matching(texts.filter(marks), _PATTERN, ignore_case=True)
    return marks


def as_iso(texts: Any) -> NDArray[Any] | None:
    """Try Arrow's own parser, which is ten times faster, if the first texts suggest that it will do."""
    if all(_ISO.fullmatch(text) for text in texts[:_PROBED].to_pylist() if text is not None):
        with contextlib.suppress(pa.ArrowInvalid):
            kind = pa.timestamp("us", "UTC" if _in_utc(texts) else None)
            return texts.cast(kind).to_numpy(zero_copy_only=False)
    return None


def _in_utc(texts: Any) -> bool:
    """Return whether all end in Z. Arrow would apply any other offset, and lose the time on the clock."""
    ends = (pc.ends_with(some, "Z") for some in (texts[:_PROBED], texts))
    return all(marks.true_count and not marks.false_count for marks in ends)


def _by_format(text: str | None, date_format: str) -> datetime | None:
    try:
        return datetime.strptime((text or "").strip(), date_format)
    except ValueError:
        return None

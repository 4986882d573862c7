"""What a column of a messy table holds: numbers, dates or other text, each summarised in its own way."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._passes import summarize
from fastfeat.io._arrow import factorized, is_date, is_text, pa, pc, value_type
from fastfeat.io._dates import NOT_A_TIME, Dates, DayOrder, may_hold_dates
from fastfeat.io._source import Block, Source
from fastfeat.io._typed import (
    Times,
    in_column,
    is_present,
    is_quantity,
    numbers_in,
    read_numbers,
    read_times,
    ready_times,
    tidied,
)
from fastfeat.stats._columns import ColumnMoments
from fastfeat.stats._levels import EachColumn, Levels, tally

_DAY = 86_400_000_000
_PADDED = r"^0\d"
_FEW_LEVELS = 20  # are never taken for IDs
_LIKE_A_NUMBER = r"^[-+]?\p{Sc}? ?(0|[1-9]\d*)([ ,.']\d{3})*([.,]\d+)? ?[\p{Sc}%]?$"


@dataclass(frozen=True, eq=False)
class DateSurvey:
    n_dates: int
    earliest: NDArray[Any]  # if the month comes first, and if the day does
    latest: NDArray[Any]
    has_clock: bool  # whether any time is not midnight
    order: DayOrder

    def __add__(self, other: "DateSurvey") -> "DateSurvey":
        return DateSurvey(
            self.n_dates + other.n_dates,
            np.fmin(self.earliest, other.earliest),
            np.fmax(self.latest, other.latest),
            self.has_clock or other.has_clock,
            self.order + other.order,
        )

    @classmethod
    def of_times(cls, times: Times) -> "DateSurvey | None":
        local, instants = (part.view(np.int64) for part in times)
        if (low := instants.min()) == NOT_A_TIME.view(np.int64):
            known = instants != low
            if not known.any():
                return None
            local, instants = local[known], instants[known]
            low = instants.min()
        ends = (np.full(2, end).view(NOT_A_TIME.dtype) for end in (low, instants.max()))
        has_clock = any((part // _DAY * _DAY != part).any() for part in (local[:64], local))
        return cls(len(local), next(ends), next(ends), has_clock, DayOrder())

    @classmethod
    def of_text(cls, dates: Dates, counts: NDArray[Any]) -> "DateSurvey | None":
        readings = [cls.of_times(Times.of_text(dates, dayfirst)) for dayfirst in (False, True)]
        if not any(readings):
            return None
        return cls(
            int(counts[dates.readable()].sum()),
            np.array([reading.earliest[0] if reading else NOT_A_TIME for reading in readings]),
            np.array([reading.latest[0] if reading else NOT_A_TIME for reading in readings]),
            any(reading.has_clock for reading in readings if reading),
            dates.order(),
        )


@dataclass(frozen=True, eq=False)
class Survey:
    """A part is None if no cell belongs in it, so blocks may differ in type."""

    n_rows: int
    types: frozenset[str] = frozenset()  # of the blocks with values: number, date, text, category or other
    numbers: ColumnMoments | None = None
    dates: DateSurvey | None = None
    levels: Levels | None = None
    not_a_number: str | None = None  # the first text that is none, missing markers aside
    not_a_date: str | None = None
    n_like_numbers: int = 0  # cells of text such as 12.5, 12,5, $12 or 12%

    def __add__(self, other: "Survey") -> "Survey":
        return Survey(
            self.n_rows + other.n_rows,
            self.types | other.types,
            _sum(self.numbers, other.numbers),
            _sum(self.dates, other.dates),
            _sum(self.levels, other.levels),
            self.not_a_number or other.not_a_number,
            self.not_a_date or other.not_a_date,
            self.n_like_numbers + other.n_like_numbers,
        )

    @property
    def n_numbers(self) -> int:
        return int(self.numbers.counts[0]) if self.numbers else 0

    @property
    def spoilt_by(self) -> str | None:
        """A cell that keeps text of mostly numbers from being read as such. An ID like 007 is none."""
        mostly = (
            self.levels and len(self.levels.values) != 1 and 2 * self.n_like_numbers > self.levels.n_present
        )
        return self.not_a_number if mostly and not re.match(_PADDED, self.not_a_number or "") else None

    def with_spellings_merged(self) -> "Survey":
        return replace(self, levels=self.levels.with_spellings_merged()) if self.levels else self

    def kind(self, max_categories: int) -> str:
        """Return "empty", "number", "date", "category", "text" (IDs and prose) or "other"."""
        if not self.types or "other" in self.types:
            return "other" if self.types else "empty"
        if self.types in ({"number"}, {"date"}):
            return min(self.types)
        levels = self.levels
        if self.dates and (not levels or 2 * self.dates.n_dates > levels.n_present or not self.not_a_date):
            return "date"
        assert levels
        many = levels.overflowed or len(levels.values) > max_categories
        # A few whole numbers that are held as text are codes.
        numeric = self.numbers and not self.not_a_number and "category" not in self.types
        if "number" in self.types or (numeric and (many or not all(map(str.isdecimal, levels.values)))):
            return "number"
        unique = levels.overflowed or len(levels.values) > max(levels.n_present / 2, _FEW_LEVELS)
        return "text" if unique else "category"


def _sum(a: Any, b: Any) -> Any:
    return a + b if a and b else a or b


def _first(texts: Any, marked: NDArray[Any]) -> str | None:
    return texts[int(marked.argmax())].as_py()[:80] if marked.any() else None


def _moments(numbers: NDArray[Any]) -> ColumnMoments | None:
    moments = ColumnMoments.of_block(numbers[None].T)
    return moments if moments.counts[0] else None


@dataclass(frozen=True)
class Surveyor:
    """Surveys the blocks of one column."""

    label: str
    cap: int  # on distinct values; with 0, text is surveyed only as dates
    read_as: str | None = None  # "number", "date", "levels" or "nothing", whatever the column's type
    date_format: str | None = None

    def __call__(self, column: Any) -> Survey:
        n_rows, kind = len(column), value_type(column.type)
        if self.read_as == "nothing" or column.null_count == n_rows:
            return Survey(n_rows)
        is_coded = pa.types.is_dictionary(column.type)
        if self.read_as == "number" or (not self.read_as and is_quantity(kind) and not is_coded):
            numbers = _moments(read_numbers(column))
            return Survey(n_rows, frozenset(["number"] if numbers else []), numbers)
        if self.read_as == "date" or (
            not self.read_as and (is_date(kind) or (is_text(kind) and not self.cap))
        ):
            return self._dates(column)
        if not (is_text(kind) or is_quantity(kind) or is_date(kind)):
            return Survey(n_rows, frozenset(["other"]))
        values, codes = factorized(column)
        counts = tally(codes, len(values))
        if is_coded:
            values = values.filter(counts > 0)
            codes, counts = ((counts > 0).cumsum() - 1)[codes], counts[counts > 0]
        levels = Levels.of_counts(tidied(values) if is_text(kind) else values, counts, self.cap, self.label)
        if not levels.n_present:
            return Survey(n_rows)
        types = frozenset(["category" if is_coded or not is_text(kind) else "text"])
        if self.read_as or not is_text(kind):
            return Survey(n_rows, types, levels=levels)
        texts = tidied(values, text=False)
        numbers, not_a_number = _as_numbers(texts, codes)
        dates, not_a_date = self._text_dates(texts, counts)
        return Survey(
            n_rows,
            types,
            numbers,
            dates,
            levels,
            not_a_number,
            not_a_date,
            _count_like_numbers(texts, counts),
        )

    def _dates(self, column: Any) -> Survey:
        if not is_text(value_type(column.type)):
            dates = DateSurvey.of_times(read_times(column, None))
            return Survey(len(column), frozenset(["date"]), dates=dates)
        if times := ready_times(column, self.date_format):
            return Survey(len(column), frozenset(["text"]), dates=DateSurvey.of_times(times))
        texts, codes = factorized(column)
        dates, stray = self._text_dates(tidied(texts, text=False), tally(codes, len(texts)))
        return Survey(
            len(column), frozenset(["text"] if dates or stray else []), dates=dates, not_a_date=stray
        )

    def _text_dates(self, texts: Any, counts: NDArray[Any]) -> tuple[DateSurvey | None, str | None]:
        present = is_present(texts) & (counts > 0)
        texts, counts = texts.filter(present), counts[present]
        if not len(texts) or not (self.date_format or may_hold_dates(texts)):
            return None, _first(texts, counts > 0)
        dates = Dates(texts, self.date_format)
        return DateSurvey.of_text(dates, counts), _first(texts, ~dates.readable())


def _as_numbers(texts: Any, codes: NDArray[Any]) -> tuple[ColumnMoments | None, str | None]:
    """Return the moments of text that is all numbers, or else a text that is none. 007 is an ID."""
    first = texts[:2].drop_null().to_pylist()
    if word := next((text for text in first if text[0].isalpha()), None):  # which spares the patterns
        return None, word[:80]
    numbers = numbers_in(texts)
    padded = pc.match_substring_regex(texts, _PADDED).fill_null(False).to_numpy(zero_copy_only=False)
    if stray := _first(texts, (~np.isfinite(numbers) & is_present(texts)) | padded):
        return None, stray
    return _moments(numbers[codes]), None


def _count_like_numbers(texts: Any, counts: NDArray[Any]) -> int:
    fits = pc.match_substring_regex(texts, _LIKE_A_NUMBER).fill_null(False)
    return int(counts[fits.to_numpy(zero_copy_only=False)].sum())


def survey(source: Source, surveyors: Sequence[Surveyor]) -> EachColumn:
    """Return the `Survey` of every column of a source of records, in one pass."""

    def of_block(block: Block, _: Any) -> EachColumn:
        surveys = []
        for position, (surveyor, column) in enumerate(zip(surveyors, block.columns, strict=True)):
            with in_column(position):
                surveys.append(surveyor(column))
        return EachColumn(tuple(surveys))

    return summarize(source, of_block, label="Columns")

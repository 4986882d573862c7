"""What a column of a messy table holds: numbers, dates or other text, each summarised in its own way."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastfeat._passes import summarize
from fastfeat.io._arrow import factorized, is_date, is_text, matching, pa, value_type
from fastfeat.io._dates import NOT_A_TIME, Dates, DayOrder, may_be_dates
from fastfeat.io._source import Block, Source
from fastfeat.io._typed import (
    Times,
    in_column,
    is_present,
    is_quantity,
    number_lines,
    numbers_in,
    read_times,
    ready_times,
    tidied,
)
from fastfeat.linalg._centre import Centre
from fastfeat.stats._columns import ColumnMoments
from fastfeat.stats._levels import EachColumn, Levels, tally

_BATCH_CELLS = 1 << 17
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
        if not self.levels or (self.dates and not self.not_a_date):  # dates are never categories
            return self
        return replace(self, levels=self.levels.with_spellings_merged())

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


def _moments(numbers: NDArray[Any], counts: NDArray[Any] | None = None) -> Iterator[ColumnMoments | None]:
    """Yield the moments of each line, or None for one without values."""
    whole = ColumnMoments.of_block(numbers.T, counts)
    fields = np.array([whole.counts, *whole.centre, whole.squares, whole.low, whole.high]).T[:, :, None]
    for count, coarse, fine, squares, low, high in fields:
        yield ColumnMoments(count, Centre(coarse, fine), squares, low, high) if count[0] else None


class _Texts(NamedTuple):
    """The values of a column of text, each with its count and what can be told from it alone."""

    counts: NDArray[Any]
    names: Any  # as categories
    cells: Any  # as numbers or dates, for which more markers mean a missing value
    present: NDArray[Any]  # among `cells`
    like_numbers: NDArray[Any]
    like_dates: NDArray[Any]

    @classmethod
    def of_columns(cls, columns: Sequence[Any]) -> Iterator["_Texts"]:
        """Take them all at once, since compiling a pattern takes as long as matching a thousand values."""
        values, counts = zip(*map(_counted, columns), strict=True)
        joined = pa.concat_arrays([own.cast(pa.large_string()) for own in values])
        cells = tidied(joined, text=False)
        facts = (
            tidied(joined),
            cells,
            is_present(cells),
            matching(cells, _LIKE_A_NUMBER),
            may_be_dates(cells),
        )
        for own, stop in zip(counts, accumulate(map(len, counts)), strict=True):
            yield cls(own, *(fact[stop - len(own) : stop] for fact in facts))

    def numbers(self) -> tuple[ColumnMoments | None, str | None]:
        """Return the moments of text that is all numbers, or else a text that is none. 007 is an ID."""
        if (first := _first(self.cells, self.present)) and first[0].isalpha():  # which spares the patterns
            return None, first
        numbers = numbers_in(self.cells)
        if stray := _first(
            self.cells, (~np.isfinite(numbers) & self.present) | matching(self.cells, _PADDED)
        ):
            return None, stray
        return next(_moments(numbers[None], self.counts.astype(float))), None


def _text_dates(
    texts: Any, counts: NDArray[Any], present: NDArray[Any], likely: bool, date_format: str | None
) -> tuple[DateSurvey | None, str | None]:
    """Return a survey of the dates, unless none are `likely`, and a text that is no date."""
    if not (likely and present.any()):
        return None, _first(texts, present)
    texts = texts.filter(present)
    dates = Dates(texts, date_format)
    return DateSurvey.of_text(dates, counts[present]), _first(texts, ~dates.readable())


def _counted(column: Any) -> tuple[Any, NDArray[Any]]:
    """Return the values that occur, some perhaps twice, and their counts."""
    values, codes = factorized(column)
    counts = tally(codes, len(values))
    return (values, counts) if counts.all() else (values.filter(counts > 0), counts[counts > 0])


@dataclass(frozen=True)
class Surveyor:
    """Surveys the blocks of one column."""

    label: str
    cap: int  # on distinct values; with 0, text is surveyed only as dates
    read_as: str | None = None  # "number", "date", "levels" or "nothing", whatever the column's type
    date_format: str | None = None

    def route(self, column: Any) -> str:
        """Return how a block is surveyed: as "nothing", "number", "date", "text", "levels" or "other"."""
        kind = value_type(column.type)
        if self.read_as == "nothing" or column.null_count == len(column):
            return "nothing"
        if self.read_as in ("number", "date"):
            return self.read_as
        if is_quantity(kind):
            return "levels" if self.read_as or pa.types.is_dictionary(column.type) else "number"
        if is_date(kind):
            return self.read_as or "date"
        if is_text(kind):
            return self.read_as or ("text" if self.cap else "date")
        return "other"

    def of_column(self, route: str, column: Any) -> Survey:
        """Take any route but those of numbers and text, whose columns are taken together."""
        if route == "date":
            return self._dates(column)
        if route == "levels":
            values, counts = _counted(column)
            return self._levels(column, tidied(values) if is_text(values.type) else values, counts)
        return Survey(len(column), frozenset(["other"] if route == "other" else []))

    def of_texts(self, column: Any, texts: _Texts) -> Survey:
        found = self._levels(column, texts.names, texts.counts)
        if not found.levels:
            return found
        numbers, not_a_number = texts.numbers()
        likely = bool(self.date_format or texts.like_dates.any())
        dates, not_a_date = _text_dates(texts.cells, texts.counts, texts.present, likely, self.date_format)
        n_like_numbers = int(texts.counts @ texts.like_numbers)
        return Survey(
            len(column), found.types, numbers, dates, found.levels, not_a_number, not_a_date, n_like_numbers
        )

    def _levels(self, column: Any, values: Any, counts: NDArray[Any]) -> Survey:
        levels = Levels.of_counts(values, counts, self.cap, self.label)
        if not levels.n_present:
            return Survey(len(column))
        return Survey(len(column), frozenset(["text" if is_text(column.type) else "category"]), levels=levels)

    def _dates(self, column: Any) -> Survey:
        if not is_text(value_type(column.type)):
            dates = DateSurvey.of_times(read_times(column, None))
            return Survey(len(column), frozenset(["date"]), dates=dates)
        if times := ready_times(column, self.date_format):
            return Survey(len(column), frozenset(["text"]), dates=DateSurvey.of_times(times))
        values, counts = _counted(column)
        cells = tidied(values, text=False)
        likely = bool(self.date_format or may_be_dates(cells).any())
        dates, stray = _text_dates(cells, counts, is_present(cells), likely, self.date_format)
        return Survey(
            len(column), frozenset(["text"] if dates or stray else []), dates=dates, not_a_date=stray
        )


def _survey_block(surveyors: Sequence[Surveyor], block: Block, _weights: Any) -> EachColumn:
    columns, surveys = block.columns, {}
    together: dict[str, list[int]] = {"number": [], "text": []}
    for position, (surveyor, column) in enumerate(zip(surveyors, columns, strict=True)):
        if (route := surveyor.route(column)) in together:
            together[route].append(position)
        else:
            with in_column(position):
                surveys[position] = surveyor.of_column(route, column)
    for some in in_batches(together["number"], len(block)):
        for position, numbers in zip(some, _moments(number_lines(block, some)), strict=True):
            surveys[position] = Survey(len(block), frozenset(["number"] if numbers else []), numbers)
    for some in in_batches(together["text"], len(block)):
        for position, texts in zip(some, _Texts.of_columns([columns[i] for i in some]), strict=True):
            surveys[position] = surveyors[position].of_texts(columns[position], texts)
    return EachColumn(tuple(surveys[position] for position in range(len(columns))))


def in_batches(positions: list[int], n_rows: int) -> list[list[int]]:
    """Cut some columns into batches that stay in the cache."""
    step = max(_BATCH_CELLS // max(n_rows, 1), 1)
    return [positions[start : start + step] for start in range(0, len(positions), step)]


def survey(source: Source, surveyors: Sequence[Surveyor]) -> EachColumn:
    """Return the `Survey` of every column of a source of records, in one pass."""
    return summarize(source, partial(_survey_block, surveyors), label="Columns")

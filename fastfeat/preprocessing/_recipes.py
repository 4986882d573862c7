"""Ways to turn one column into numbers. Each is fitted state: it has `suffixes`, and makes a `writer`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.io._arrow import factorized, is_text
from fastfeat.io._dates import NOT_A_TIME
from fastfeat.io._typed import Times, read_numbers, read_times, refuse, tidied
from fastfeat.preprocessing._calendar import write_parts
from fastfeat.preprocessing._vocabulary import Vocabulary, write_ones, write_values
from fastfeat.stats._survey import Survey

Writer = Callable[[Any, NDArray[Any]], None]  # takes an Arrow column, and fills its columns of the result
_DAY = 86_400e6


@dataclass(frozen=True, eq=False)
class AsNumber:
    fill: float = np.nan
    flags_missing: bool = False

    @property
    def suffixes(self) -> list[str]:
        return ["", "_missing"][: 1 + self.flags_missing]

    def writer(self) -> Writer:
        return self._write

    def _write(self, column: Any, out: NDArray[Any]) -> None:
        out[:, 0] = numbers = read_numbers(column)
        missing: Any = False
        if not np.isfinite(numbers).all():
            refuse("Numbers must be finite or missing", column, np.isinf(numbers))
            np.copyto(out[:, 0], self.fill, where=(missing := np.isnan(numbers)))
        if self.flags_missing:
            out[:, 1] = missing


@dataclass(frozen=True, eq=False)
class AsCategory:
    """A column of 0 and 1 for each category, or with `shares` one column of its share of the rows."""

    categories: NDArray[Any]
    has_missing: bool
    shares: NDArray[Any] | None = None
    any_spelling: bool = False

    @property
    def suffixes(self) -> list[str]:
        if self.shares is not None:
            return ["_frequency"]
        # A whole number is named alike whether it came as an integer or, from a text file, as a float.
        names = (int(c) if isinstance(c, np.floating) and c.is_integer() else c for c in self.categories)
        return [f"_{name!s}" for name in names] + ["_missing"] * self.has_missing

    @property
    def keys(self) -> NDArray[Any]:
        """The categories, and after those of text the missing value, if it has a place."""
        with_missing = self.has_missing and self.categories.dtype == object
        return np.append(self.categories, np.array([None])) if with_missing else self.categories

    def writer(self) -> Writer:
        return partial(self._write, Vocabulary(self.categories, self.any_spelling))

    def _write(self, vocabulary: Vocabulary, column: Any, out: NDArray[Any]) -> None:
        values, codes = factorized(column)
        values = tidied(values) if is_text(values.type) else values
        vocabulary.refuse_open_dates(column, values, codes)
        found = vocabulary.locate(values)
        if self.has_missing:
            found[values.is_null().to_numpy(zero_copy_only=False)] = len(self.categories)
        self.write_codes(codes, found, out)

    def write_codes(self, codes: NDArray[Any], found: NDArray[Any] | None, out: NDArray[Any]) -> None:
        """`found[codes]`, or else `codes`, are positions among `keys`, and negative for an unknown value."""
        found = np.arange(len(self.categories) + self.has_missing) if found is None else found
        if self.shares is None:
            out[:] = 0
            write_ones(codes, found, out)
        else:
            write_values(codes, np.where(found < 0, 0, self.shares[found]), out[:, 0])


@dataclass(frozen=True, eq=False)
class AsDate:
    parts: tuple[str, ...]
    origin: np.datetime64  # of "elapsed"
    dayfirst: bool | None
    from_text: bool  # whether `fit` saw the spelling, and so could settle `dayfirst`
    date_format: str | None = None
    fill: np.datetime64 = NOT_A_TIME
    flags_missing: bool = False

    @property
    def suffixes(self) -> list[str]:
        return [f"_{part}" for part in self.parts] + ["_missing"] * self.flags_missing

    def writer(self) -> Writer:
        return self._write

    def _write(self, column: Any, out: NDArray[Any]) -> None:
        times = read_times(column, self.dayfirst, self.date_format)
        missing = times.local.view(np.int64) == NOT_A_TIME.view(np.int64)
        if self.flags_missing:
            out[:, -1] = missing
        if not np.isnat(self.fill) and missing.any():
            times, missing = Times(*(np.where(missing, self.fill, part) for part in times)), missing[:0]
        columns = dict(zip(self.parts, out.T, strict=False))
        if (elapsed := columns.pop("elapsed", None)) is not None:
            np.divide((times.instants.view(np.int64) - self.origin.view(np.int64)), _DAY, out=elapsed)
            elapsed[np.flatnonzero(missing)] = np.nan
        write_parts(times.local, list(columns), list(columns.values()))


Recipe = AsNumber | AsCategory | AsDate


def day_order(survey: Survey, dayfirst: bool | None, label: str) -> bool | None:
    """Return whether the day comes first, or None if that changes no date. Raise unless all cells then read."""
    if survey.not_a_date:
        raise ValueError(
            f"Dates are expected in {label}, but it holds {survey.not_a_date!r}. "
            "Mend that cell or make it missing, or leave the column out."
        )
    if not survey.dates:
        return dayfirst
    order = survey.dates.order
    if order.only_day_first and order.only_month_first:
        raise ValueError(
            f"Some dates in {label} have the day first and others the month. Write them one way."
        )
    if dayfirst is not None and order.dayfirst not in (None, dayfirst):
        raise ValueError(f"Some dates in {label} cannot be read with dayfirst={dayfirst}.")
    if dayfirst is None and order.dayfirst is None and order.example:
        raise ValueError(
            f"The dates in {label}, such as {order.example!r}, could have the day or the month first. "
            "Set dayfirst=True or dayfirst=False."
        )
    return order.dayfirst if dayfirst is None else dayfirst

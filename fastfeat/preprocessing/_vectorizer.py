"""A messy table as finite, named numbers."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import Interval

from fastfeat.exceptions import warn
from fastfeat.io._arrow import default_names
from fastfeat.io._source import Columns, Wanted
from fastfeat.preprocessing._by_column import ByColumn
from fastfeat.preprocessing._date_features import USUAL_PARTS
from fastfeat.preprocessing._recipes import AsCategory, AsDate, AsNumber, Recipe, day_order
from fastfeat.stats._survey import Survey, Surveyor

MAX_DISTINCT, MAX_CATEGORIES = 100_000, 40
# How a column is surveyed under each override.
_READ_AS = {"number": "number", "date": "date", "one_hot": "levels", "frequency": "levels", "drop": "nothing"}


class TableVectorizer(ByColumn):
    """Turn a table of numbers, categories, dates and text into finite, named numbers.

    Numbers are kept, dates become calendar parts, and categories become a column each or, if they are many,
    their share of the rows. IDs, free text and empty columns are dropped. `report_` shows each decision.

    Parameters
    ----------
    overrides : dict, optional
        From a column's name or position to "number", "date", "one_hot", "frequency" or "drop".
    max_categories : int, default=40
        The most categories that get a column each.
    dayfirst : bool, optional
        How to read the text 09/08/2019. By default each column's own dates settle it.
    fill_missing : bool, default=True
        Replace a missing number by its column's mean, and a missing date by the middle of its column's range.
        A column that had any in `fit` also gets a `_missing` column. False leaves NaN.
    merge_spellings : bool, default=True
        Take texts that differ only in letter case, Unicode form or runs of spaces for one category.

    Attributes
    ----------
    decisions_ : dict
        What is done with each column, in the terms of `overrides`.
    report_ : pandas.DataFrame
        For each column the decision, its reason and the number of columns that it gives.

    Examples
    --------
    >>> import fastfeat as ff, pandas as pd
    >>> table = pd.DataFrame({"size": [1, None, 3], "colour": ["red", "blue", "red"]})
    >>> ff.TableVectorizer().set_output(transform="pandas").fit_transform(table)
       size  size_missing  colour_blue  colour_red
    0   1.0           0.0          0.0         1.0
    1   2.0           1.0          1.0         0.0
    2   3.0           0.0          0.0         1.0
    """

    _parameter_constraints: ClassVar = {
        "overrides": [dict, None],
        "max_categories": [Interval(Integral, 1, None, closed="left")],
        "dayfirst": ["boolean", None],
        "fill_missing": ["boolean"],
        "merge_spellings": ["boolean"],
    }

    def __init__(
        self,
        overrides: dict[str | int, str] | None = None,
        *,
        max_categories: int = MAX_CATEGORIES,
        dayfirst: bool | None = None,
        fill_missing: bool = True,
        merge_spellings: bool = True,
    ) -> None:
        self.overrides = overrides
        self.max_categories = max_categories
        self.dayfirst = dayfirst
        self.fill_missing = fill_missing
        self.merge_spellings = merge_spellings

    def _wanted(self, fitted: bool) -> Wanted:
        ignored: list[int | str] = []
        if fitted:
            ignored = [i for i, row in enumerate(self._report) if row[1:3] == ("drop", "override")]
        elif isinstance(self.overrides, dict):  # which has not been checked yet
            ignored = [column for column, decision in self.overrides.items() if decision == "drop"]
        return super()._wanted(fitted)._replace(ignored=ignored)

    def _overridden(self, columns: Columns) -> dict[int, str]:
        overrides = self.overrides or {}
        for column, decision in overrides.items():
            if not isinstance(decision, str) or decision not in _READ_AS:
                raise ValueError(
                    f"The override of {column!r} must be one of {', '.join(_READ_AS)}; got {decision!r}."
                )
        return dict(zip(columns.positions(list(overrides)), overrides.values(), strict=True))

    def _surveyors(self, columns: Columns) -> list[Surveyor]:
        read_as = {position: _READ_AS[decision] for position, decision in self._overridden(columns).items()}
        return [Surveyor(columns.label(i), MAX_DISTINCT, read_as.get(i)) for i in range(columns.width)]

    def _solve(self, columns: Columns, surveys: Sequence[Survey]) -> None:
        overridden = self._overridden(columns)
        self._recipes, self._report = [], []
        for i, (name, as_written) in enumerate(zip(default_names(columns), surveys, strict=True)):
            survey = as_written.with_spellings_merged() if self.merge_spellings else as_written
            decision, reason = (overridden[i], "override") if i in overridden else self._decide(survey)
            if i not in overridden and decision in ("drop", "frequency") and survey.spoilt_by:
                reason = f"mostly numbers, but {survey.spoilt_by!r} is not read as one"
                warn(
                    f"The text of {columns.label(i)} is {reason}, so its decision is {decision!r}. "
                    "Convert it to numbers, or confirm the decision with overrides=.",
                    UserWarning,
                )
            if as_written.levels and survey.levels is not as_written.levels:
                reason += f" (from {len(as_written.levels.values):,} spellings)"
            self._recipes.append(recipe := self._recipe(decision, survey, columns.label(i)))
            self._report.append((name, decision, reason, len(recipe.suffixes) if recipe else 0))
        if not any(self._recipes):
            reasons = "; ".join(f"{name!r}: {reason}" for name, _, reason, _ in self._report[:5])
            raise ValueError(f"Every column would be dropped ({reasons}). Keep some with overrides=.")
        self.decisions_ = {name: decision for name, decision, *_ in self._report}

    def _decide(self, survey: Survey) -> tuple[str, str]:
        kind = survey.kind(self.max_categories)
        if kind in ("number", "date"):
            return kind, f"{kind}s" if survey.types == {kind} else f"{kind}s written as text"
        if kind in ("empty", "other"):
            return "drop", "no values" if kind == "empty" else "neither numbers, dates nor text"
        assert survey.levels
        count = len(survey.levels.values)
        if kind == "text":
            return (
                "drop",
                f"IDs or free text: {f'{count:,}' if count else f'over {MAX_DISTINCT:,}'} distinct values",
            )
        if count == 1 and survey.levels.n_present == survey.n_rows:
            return "drop", "one value"
        return "one_hot" if count <= self.max_categories else "frequency", f"{count:,} categories"

    def _recipe(self, decision: str, survey: Survey, label: str) -> Recipe | None:
        if decision == "drop":
            return None
        if decision == "date":
            return self._date_recipe(survey, label)
        if decision == "number" and survey.not_a_number:
            raise ValueError(f"Numbers are expected in {label}, but it holds {survey.not_a_number!r}.")
        if decision == "number" and survey.numbers:
            if not self.fill_missing:
                return AsNumber()
            mean = float(survey.numbers.centre.coarse[0] + survey.numbers.centre.fine[0])
            return AsNumber(mean, survey.n_numbers < survey.n_rows)
        if not (levels := survey.levels):
            raise ValueError(
                f"There are no values in {label} to use as {decision!r}. Override it with 'drop'."
            )
        if levels.overflowed:
            raise ValueError(
                f"There are more than {levels.cap:,} distinct values in {label}. Override it with 'drop'."
            )
        n_missing = survey.n_rows - levels.n_present
        shares = np.append(levels.counts, n_missing) / survey.n_rows if decision == "frequency" else None
        return AsCategory(levels.values, n_missing > 0, shares, self.merge_spellings)

    def _date_recipe(self, survey: Survey, label: str) -> AsDate:
        dayfirst, dates = day_order(survey, self.dayfirst, label), survey.dates
        if not dates:
            raise ValueError(f"There are no dates in {label}. Override it with 'drop'.")
        parts = tuple(part for part in USUAL_PARTS if part != "hour" or dates.has_clock)
        first, last = (ends[int(bool(dayfirst))] for ends in (dates.earliest, dates.latest))
        from_text = survey.types != {"date"}
        if not self.fill_missing:
            return AsDate(parts, first, dayfirst, from_text)
        ticks = sum(np.array([first, last], first.dtype).view(np.int64).tolist())  # a span could overflow
        middle = np.int64(ticks // 2).view(first.dtype)
        return AsDate(
            parts, first, dayfirst, from_text, fill=middle, flags_missing=dates.n_dates < survey.n_rows
        )

    @property
    def report_(self) -> Any:
        from fastfeat.preprocessing._listing import Listing  # only the report needs pandas

        self._require_fitted()
        names, *fields = zip(*self._report, strict=True)
        return Listing(dict(zip(("decision", "reason", "outputs"), fields, strict=True)), list(names))

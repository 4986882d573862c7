"""Dates as numbers."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from fastfeat.exceptions import warn
from fastfeat.io._source import Columns
from fastfeat.preprocessing._by_column import ByColumn
from fastfeat.preprocessing._calendar import CYCLES, PARTS
from fastfeat.preprocessing._recipes import AsDate, AsNumber, day_order
from fastfeat.stats._survey import Survey, Surveyor

USUAL_PARTS = ("year", "month", "day", "day_of_week", "day_of_year", "hour", "weekend", "elapsed")


class DateFeatures(ByColumn):
    """Replace each column of dates, typed or text, by its calendar parts. Numeric columns pass through.

    Zoned times give their local parts. A missing date gives NaN.

    Parameters
    ----------
    features : sequence of str
        Any of "year", "quarter", "month", "week" (ISO), "day", "day_of_week" (Monday is 1), "day_of_year",
        "weekend", "hour", "minute" and "elapsed" (days since `origin_`). By default all but quarter, week and
        minute.
    cyclic : sequence of str, default=()
        Parts to add as a sine and a cosine over the calendar's period: "quarter", "month", "day",
        "day_of_week", "day_of_year", "hour" or "minute".
    dayfirst : bool, optional
        How to read 09/08/2019. By default each column's own dates settle it, and `fit` raises if they do not.
    date_format : str, optional
        As for `datetime.strptime`, for text in a spelling that is not recognised.

    Attributes
    ----------
    dayfirst_ : list
        For each column True, False, or None where the order changes nothing.
    origin_ : array of datetime64
        The earliest time of each column, and NaT for a column of numbers.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.DateFeatures(["month", "day_of_week"]).fit_transform([["09/08/2019"], ["25/12/2019"]])
    array([[ 8.,  5.],
           [12.,  3.]])
    """

    _parameter_constraints: ClassVar = {
        "features": [list, tuple],
        "cyclic": [list, tuple],
        "dayfirst": ["boolean", None],
        "date_format": [str, None],
    }

    def __init__(
        self,
        features: Sequence[str] = USUAL_PARTS,
        *,
        cyclic: Sequence[str] = (),
        dayfirst: bool | None = None,
        date_format: str | None = None,
    ) -> None:
        self.features = features
        self.cyclic = cyclic
        self.dayfirst = dayfirst
        self.date_format = date_format

    def _check_parameters(self) -> None:
        super()._check_parameters()
        for name, chosen, known in (("features", self.features, PARTS), ("cyclic", self.cyclic, CYCLES)):
            if any(part not in known for part in chosen) or len(set(chosen)) < len(chosen):
                raise ValueError(f"{name} must be distinct names among {', '.join(known)}; got {chosen!r}.")
        if not (self.features or self.cyclic):
            raise ValueError("features and cyclic are both empty, so a date would give no column.")

    def _surveyors(self, columns: Columns) -> list[Surveyor]:
        return [Surveyor(columns.label(i), 0, date_format=self.date_format) for i in range(columns.width)]

    def _solve(self, columns: Columns, surveys: Sequence[Survey]) -> None:
        recipes = [self._recipe(survey, columns.label(i)) for i, survey in enumerate(surveys)]
        if self.date_format and not any("text" in survey.types for survey in surveys):
            warn(
                "date_format has no effect, since no column is text. A text file gets its types as it is read, "
                f"so pass fastfeat.scan(X, date_format={self.date_format!r}); convert numbers to text first.",
                UserWarning,
            )
        self._recipes = [*recipes]
        self.dayfirst_ = [getattr(recipe, "dayfirst", None) for recipe in recipes]
        self.origin_ = np.array([getattr(recipe, "origin", "NaT") for recipe in recipes], "M8[us]")

    def _recipe(self, survey: Survey, label: str) -> Any:
        if survey.types == {"number"}:
            return AsNumber()
        dayfirst = day_order(survey, self.dayfirst, label)
        if not survey.dates or survey.types & {"number", "other"}:
            found = "other values" if survey.types else "no values"
            raise ValueError(
                f"Either dates or numbers are expected in {label}, but it holds {found}. Leave it out."
            )
        parts = (*self.features, *(f"{part}_{wave}" for part in self.cyclic for wave in ("sin", "cos")))
        origin = survey.dates.earliest[int(bool(dayfirst))]
        return AsDate(parts, origin, dayfirst, survey.types != {"date"}, self.date_format)

"""What the steps share that survey a table, and then follow a recipe for each of its columns."""

import copy
import dataclasses
import itertools
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils.validation import _check_feature_names_in

from fastfeat._base import BlockTransform, Transformer
from fastfeat.io._arrow import is_text, pa, value_type
from fastfeat.io._source import FLOAT32, FLOAT64, Block, Columns, Source, Wanted
from fastfeat.io._typed import in_column
from fastfeat.preprocessing._recipes import AsCategory, AsDate, Recipe, day_order
from fastfeat.preprocessing._vocabulary import exact_codes
from fastfeat.stats._levels import EachColumn
from fastfeat.stats._survey import Survey, Surveyor, survey


class ByColumn(Transformer):
    """A subclass supplies `_surveyors` and `_solve`, which sets `_recipes`. A recipe of None drops its column."""

    _surveys: EachColumn
    _recipes: list[Recipe | None]

    def _surveyors(self, columns: Columns) -> list[Surveyor]:
        raise NotImplementedError

    def _solve(self, columns: Columns, surveys: Sequence[Survey]) -> None:
        raise NotImplementedError

    def _wanted(self, fitted: bool) -> Wanted:
        return Wanted(records=True, text_dates=True)

    def _result_dtype(self, source: Source) -> np.dtype[Any]:
        return FLOAT32 if set(source.schema.types) == {pa.float32()} else FLOAT64

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit on any source, in one pass. `y` is ignored, except that a column that it names is not a feature."""
        return self._add(X, y, reset=True)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add the rows of any source. This may change the columns of the result."""
        return self._add(X, y, reset=not self.__sklearn_is_fitted__())

    def _add(self, X: Any, y: Any, reset: bool) -> Self:
        with self._fitting(X, y, reset) as (source, _):
            surveys = survey(source, self._surveyors(source.columns))
            self._surveys = surveys if reset else self._surveys + surveys
            self._solve(source.columns, self._surveys.columns)
        return self

    def _block_transform(self) -> BlockTransform:
        return _Recipes(self._recipes)

    def _transform(self, source: Source, original: Any, out: Any, step: BlockTransform | None = None) -> Any:
        return Transformer._transform(self._settled_for(source), source, original, out, step)

    def _transformed(self, source: Source, step: BlockTransform | None = None) -> Source:
        return Transformer._transformed(self._settled_for(source), source, step)

    def _settled_for(self, source: Source) -> Self:
        """Settle the day order of dates that are text now but were typed in `fit`, on a copy."""
        unsettled = {
            position: recipe
            for position, (recipe, kind) in enumerate(zip(self._recipes, source.schema.types, strict=True))
            if isinstance(recipe, AsDate)
            and recipe.dayfirst is None
            and not (recipe.from_text or recipe.date_format)
            and is_text(value_type(kind))
        }
        if not unsettled or source.one_pass:
            return self
        source.will_reread()
        labels = [source.columns.label(i) for i in range(len(self._recipes))]
        surveyors = [
            Surveyor(label, 0, "date" if i in unsettled else "nothing") for i, label in enumerate(labels)
        ]
        surveys, twin = survey(source, surveyors).columns, copy.copy(self)
        twin._recipes = list(self._recipes)
        for i, recipe in unsettled.items():
            twin._recipes[i] = dataclasses.replace(recipe, dayfirst=day_order(surveys[i], None, labels[i]))
        return twin

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Return a name for each column of the result. One that is already taken gets `_2`, `_3` and so on."""
        self._require_fitted()
        names: dict[str, None] = {}
        for feature, recipe in zip(_check_feature_names_in(self, input_features), self._recipes, strict=True):
            for suffix in recipe.suffixes if recipe else ():
                name = f"{feature}{suffix}"
                numbered = itertools.chain(
                    [name], map("{}_{}".format, itertools.repeat(name), itertools.count(2))
                )
                names[next(candidate for candidate in numbered if candidate not in names)] = None
        return np.array(list(names), object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class _Recipes:
    any_layout = True

    def __init__(self, recipes: Sequence[Recipe | None]) -> None:
        self._writers, self.width = [], 0
        for position, recipe in enumerate(recipes):
            if recipe:
                start, self.width = self.width, self.width + len(recipe.suffixes)
                self._writers.append((position, recipe.writer(), slice(start, self.width)))
        self._categorical = {i: recipe for i, recipe in enumerate(recipes) if isinstance(recipe, AsCategory)}
        self._keys = [recipe.keys for recipe in self._categorical.values()]

    def __call__(self, block: Block, out: NDArray[Any]) -> None:
        # A text that equals a category needs no tidying.
        found = exact_codes(block.select(list(self._categorical)), self._keys)
        exact = dict(zip(self._categorical, found, strict=True))
        for position, write, columns in self._writers:
            if (codes := exact.get(position)) is not None:
                self._categorical[position].write_codes(codes, None, out[:, columns])
                continue
            with in_column(position):
                write(block.column(position), out[:, columns])

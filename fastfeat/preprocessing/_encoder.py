"""What the two encoders share: finding the categories, pooling the rare ones, and coding a block."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils._param_validation import Interval, RealNotInt, StrOptions

from fastfeat._base import BlockTransform, Transformer
from fastfeat._passes import transform_rows
from fastfeat.exceptions import warn
from fastfeat.io._arrow import pa, to_column
from fastfeat.io._records import unconverted
from fastfeat.io._scan import is_dask, open_source
from fastfeat.io._source import FLOAT32, FLOAT64, Block, Blocks, Columns, Source, Wanted
from fastfeat.io._typed import in_column, refuse
from fastfeat.preprocessing._vocabulary import UNKNOWN, Vocabulary, exact_codes, write_values
from fastfeat.stats._levels import EachColumn, Levels, count_levels

INFREQUENT = "infrequent_sklearn"
UNKNOWN_RULE = "Found unknown categories: with handle_unknown='error' a value must be one of categories_"


class Coding(NamedTuple):
    """How one column is encoded."""

    vocabulary: Vocabulary
    table: NDArray[Any]  # a result for each category, and last for an unknown value
    refusal: str | None = None  # the rule that an unknown value breaks
    warning: str | None = None


def coded(codings: Sequence[Coding], block: Block) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """Yield each column as codes, and a table of results that they index."""
    exact = exact_codes(block, [coding.vocabulary.categories for coding in codings])
    for position, (coding, codes) in enumerate(zip(codings, exact, strict=True)):
        if codes is not None:
            yield codes, coding.table
            continue
        column = block.column(position)
        values, codes = coding.vocabulary.factorized(column)
        with in_column(position):
            coding.vocabulary.refuse_open_dates(column, values, codes)
        found = coding.vocabulary.locate(values)
        if (coding.refusal or coding.warning) and (unknown := found == UNKNOWN).any():
            if coding.refusal:
                with in_column(position):
                    refuse(coding.refusal, column, unknown[codes])
            elif coding.warning and unknown[codes].any():
                warn(coding.warning, UserWarning)
        yield codes, coding.table[found]


class LookUp:
    """The block transform that writes one result for each column."""

    any_layout = True

    def __init__(self, codings: Sequence[Coding]) -> None:
        self._codings, self.width = codings, len(codings)

    def __call__(self, block: Block, out: NDArray[Any]) -> None:
        for position, (codes, table) in enumerate(coded(self._codings, block)):
            write_values(codes, table, out[:, position])


class Encoder(Transformer):
    """A subclass supplies `_solve`, which is called once `categories_` is set."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "categories": [StrOptions({"auto"}), list],
        "dtype": "no_validation",  # type: ignore[dict-item]
        "max_categories": [Interval(Integral, 1, None, closed="left"), None],
        "min_frequency": [
            Interval(Integral, 1, None, closed="left"),
            Interval(RealNotInt, 0, 1, closed="neither"),
            None,
        ],
    }
    _pools_missing: ClassVar[bool]  # whether the missing value can be an infrequent category
    _levels: EachColumn
    categories: Any
    dtype: Any
    handle_unknown: str
    min_frequency: float | None
    max_categories: int | None

    def _solve(self) -> None:
        raise NotImplementedError

    def _wanted(self, fitted: bool) -> Wanted:
        return Wanted(records=True)

    def _result_dtype(self, source: Source) -> np.dtype[Any]:
        return np.dtype(self.dtype)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the categories of any source, in one pass."""
        return self._add(X, y, reset=True)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add the rows of any source. A new category may change the codes of the others."""
        return self._add(X, y, reset=not self.__sklearn_is_fitted__())

    def _add(self, X: Any, y: Any, reset: bool) -> Self:
        with self._fitting(X, y, reset) as (source, _):
            if (dtype := np.dtype(self.dtype)).kind not in "biuf" or dtype.itemsize > 8:
                raise ValueError(f"dtype must be a number type of at most 64 bits; got {dtype}.")
            if self.categories != "auto" and len(self.categories) != source.columns.width:
                raise ValueError(
                    f"Shape mismatch: categories must hold one list for each of the {source.columns.width} "
                    f"columns, but holds {len(self.categories)}."
                )
            levels = count_levels(source)
            self._levels = levels if reset else self._levels + levels
            self.categories_: list[NDArray[Any]] = []
            self._has_missing: list[bool] = []
            self._infrequent: list[NDArray[Any]] = []
            for position, column in enumerate(self._levels.columns):
                self._add_column(position, column)
            self._solve()
        return self

    def _add_column(self, position: int, levels: Levels) -> None:
        if levels.overflowed:
            raise ValueError(
                f"There are more than {levels.cap:,} distinct values in {levels.label}, which is too many for "
                "categories. Leave it out with fastfeat.scan(X, columns=...)."
            )
        has_missing = levels.n_missing > 0
        categories = _with_missing(levels.values) if has_missing else levels.values
        counts = np.append(levels.counts, levels.n_missing) if has_missing else levels.counts
        if (
            categories.dtype.kind == "f"
            and levels.n_present
            and math.inf in (-levels.values[0], levels.values[-1])
        ):
            raise ValueError(f"X contains infinity in {levels.label}, which cannot be a category.")
        if self.categories != "auto":
            seen, categories = categories, _given(self.categories[position], levels)
            vocabulary = Vocabulary(categories)
            found, has_missing = vocabulary.locate(pa.array(seen, from_pandas=True)), vocabulary.has_missing
            known = found != UNKNOWN
            if self.handle_unknown == "error" and not known.all():
                raise ValueError(
                    f"Found unknown categories {seen[~known][:5].tolist()} in {levels.label} during fit."
                )
            counts = np.bincount(found[known], counts[known], len(categories))
        infrequent = np.zeros(len(categories), bool)
        if self.min_frequency or self.max_categories:
            n_pooled = len(categories) - (has_missing and not self._pools_missing)
            infrequent[:n_pooled] = self._rare(counts[:n_pooled], levels.n_present + levels.n_missing)
        self.categories_.append(categories)
        self._has_missing.append(has_missing)
        self._infrequent.append(infrequent)

    def _rare(self, counts: NDArray[Any], n_rows: int) -> NDArray[Any]:
        least = self.min_frequency or 0
        rare = counts < (least if isinstance(least, Integral) else least * n_rows)
        if self.max_categories and self.max_categories <= len(counts) - rare.sum():
            rare[np.argsort(counts, kind="stable")[: len(counts) - self.max_categories + 1]] = True
        return rare

    @property
    def infrequent_categories_(self) -> list[NDArray[Any] | None]:
        if self.min_frequency is None and self.max_categories is None:
            raise AttributeError("infrequent_categories_ needs min_frequency or max_categories.")
        pairs = zip(self.categories_, self._infrequent, strict=True)
        return [categories[rare] if rare.any() else None for categories, rare in pairs]

    def _grouped(self, position: int) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the number of each category's group, and the groups: the frequent ones, then the pool."""
        categories, rare = self.categories_[position], self._infrequent[position]
        if self._has_missing[position] and not self._pools_missing:
            categories, rare = categories[:-1], rare[:-1]
        if not np.count_nonzero(rare):
            return np.arange(len(categories)), categories
        groups = np.array([*categories[~rare], INFREQUENT], object)
        return np.where(rare, len(groups) - 1, (~rare).cumsum() - 1), groups

    def _label(self, position: int) -> str:
        return self._levels.columns[position].label

    def _for_coding(self, source: Source) -> Source:
        """Every block hashes the categories, so many of them call for long blocks."""
        source, rows = unconverted(source), 4 * max(map(len, self.categories_))
        if source.in_memory and rows > source.min_block_rows:
            source = copy.copy(source)
            source.min_block_rows = rows
        return source

    def _transform(self, source: Source, original: Any, out: Any, step: BlockTransform | None = None) -> Any:
        return super()._transform(self._for_coding(source), original, out, step)

    def _transformed(self, source: Source, step: BlockTransform | None = None) -> Source:
        result = super()._transformed(self._for_coding(source), step)
        if result.dtype in (FLOAT32, FLOAT64):
            return result
        return result.mapped(partial(np.asarray, dtype=FLOAT64), Blocks(result.columns))  # as kernels need

    def _decoded(
        self,
        X: Any,
        width: int,
        positions_of: Callable[[Block, NDArray[Any]], None],
        values: list[NDArray[Any]],
    ) -> Any:
        """Return `values` at the positions that each block of X gives. `UNKNOWN` becomes None."""
        source = open_source(X, Wanted(sparse=True))
        Columns(width).check(source.columns, type(self).__name__)
        positions = transform_rows(
            source, positions_of, len(values), None, label="Inverse transform", dtype=np.dtype(np.int32)
        )
        if is_dask(positions):
            return positions.map_blocks(partial(_values_at, values, object), meta=np.empty((0, 0), object))
        families = {"f" if column.dtype.kind in "biu" else column.dtype.kind for column in values}
        mixed = len(families) > 1 or (positions == UNKNOWN).any()
        return _values_at(values, object if mixed else np.result_type(*values), positions)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags


def _values_at(values: list[NDArray[Any]], dtype: Any, positions: NDArray[Any]) -> NDArray[Any]:
    result = np.empty(positions.shape, dtype)
    for j, column in enumerate(values):
        # Through a list, since astype would turn a time in nanoseconds into an integer.
        table = np.array([*column, None], object) if dtype is object else column
        result[:, j] = table[positions[:, j]]
    return result


def _with_missing(values: NDArray[Any]) -> NDArray[Any]:
    kind = values.dtype.kind
    if kind == "b" or (kind in "iu" and np.abs(values.astype(FLOAT64)).max() >= 2**53):
        values = values.astype(object)
    elif kind in "iu":
        values = values.astype(FLOAT64)
    return np.append(values, np.array(["NaT" if kind in "mM" else np.nan], values.dtype))


def _given(categories: Any, levels: Levels) -> NDArray[Any]:
    """Check the user's list for one column, and return it in the dtype of the data if that loses nothing."""
    if isinstance(categories, str) or not np.iterable(categories) or not len(categories := list(categories)):
        raise ValueError(f"categories must hold a list of values for {levels.label}; got {categories!r}.")
    column = to_column(categories, f"categories for {levels.label}")
    if column[:-1].null_count:
        raise ValueError(f"Nan should be the last element in the categories given for {levels.label}.")
    if len(column.unique()) < len(column):
        raise ValueError(f"The categories given for {levels.label} contain duplicate elements.")
    values = column.drop_null().to_numpy(zero_copy_only=False).copy()
    if values.dtype.kind in "iu" and levels.values.dtype.kind in "iuf":
        converted = values.astype(levels.values.dtype)
        values = converted if (converted == values).all() else values
    return _with_missing(values) if column.null_count else values

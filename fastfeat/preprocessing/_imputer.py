"""Filling missing values with one value for each column."""

from functools import partial
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils._param_validation import MissingValues, StrOptions
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import _check_feature_names_in

from fastfeat._base import Transformer
from fastfeat._passes import load_rows, require_finite, summarize, transform_rows, write_rows
from fastfeat._results import BlockMap, in_container, sparse_map
from fastfeat.exceptions import warn
from fastfeat.io._scan import open_source, unwrapped
from fastfeat.io._source import Block, Blocks, Columns, Source, Wanted, dense
from fastfeat.preprocessing._repairs import NO_COLUMNS, NumberRepair, RecordRepair, blanked
from fastfeat.stats._columns import ColumnMoments
from fastfeat.stats._quantiles import quantiles

_FOR_ANY_TYPE = ("most_frequent", "constant")


class SimpleImputer(Transformer):
    """Replace each missing value with a statistic of its column. None, NaN, NaT and null are always missing.

    Parameters
    ----------
    missing_values : number or str, default=np.nan
        A further value that stands for a missing one.
    strategy : {"mean", "median", "most_frequent", "constant"} or callable, default="mean"
        Text and dates need "most_frequent" or "constant". A callable gets a column's values, all in memory.
    fill_value : number, str or date, optional
        For "constant". By default 0 for numbers and "missing_value" for text.
    copy : bool
        Without effect: the input is never modified.
    add_indicator : bool, default=False
        Append, for each column that had gaps in `fit`, one that is 1 at its gaps.
    keep_empty_features : bool, default=False
        Fill a column that had no values in `fit` with 0 or the constant, rather than drop it with a warning.

    Attributes
    ----------
    statistics_ : array of shape (n_features,)
    indicator_ : sklearn.impute.MissingIndicator or None
    quantile_error_ : float
        The most by which the probability of a median is off: 0 unless `X` was a long iterator.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.SimpleImputer(strategy="median").fit_transform([[3], [3], [None], [8], [8]]).ravel()
    array([3. , 3. , 5.5, 8. , 8. ])
    >>> ff.SimpleImputer(strategy="most_frequent").fit_transform([["a", 1], ["a", None], [None, 1]])
    array([['a', 1],
           ['a', 1],
           ['a', 1]], dtype=object)
    """

    _parameter_constraints: ClassVar = {
        "missing_values": [MissingValues()],
        "strategy": [StrOptions({"mean", "median", *_FOR_ANY_TYPE}), callable],
        **{name: ["boolean"] for name in ("copy", "add_indicator", "keep_empty_features")},
    }

    def __init__(
        self,
        *,
        missing_values: Any = np.nan,
        strategy: Any = "mean",
        fill_value: Any = None,
        copy: bool = True,
        add_indicator: bool = False,
        keep_empty_features: bool = False,
    ) -> None:
        self.missing_values = missing_values
        self.strategy = strategy
        self.fill_value = fill_value
        self.copy = copy
        self.add_indicator = add_indicator
        self.keep_empty_features = keep_empty_features

    @property
    def _marker(self) -> Any:
        marker = self.missing_values
        return marker if isinstance(marker, Real | str) and marker == marker else None

    def _wanted(self, fitted: bool) -> Wanted:
        if fitted:
            return Wanted(records=self.statistics_.dtype == object, sparse=True)
        if self.strategy == "constant" and not isinstance(self.fill_value, Real | None):
            return Wanted(records=True)
        return Wanted(either=self.strategy in _FOR_ANY_TYPE, sparse=True)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if (
            self.strategy == "constant"
            and isinstance(self.fill_value, Real)
            and abs(self.fill_value) == np.inf
        ):
            raise ValueError(f"fill_value must be finite; got {self.fill_value}.")

    def _refuse_zero_marker(self, source: Source) -> None:
        if source.stored_sparse and self._marker == 0:
            raise ValueError(
                "Imputation not possible when missing_values == 0 and input is sparse. Make it dense."
            )

    def _fit(self, source: Source, before: tuple[Any, int] | None = None) -> None:
        self._refuse_zero_marker(source)
        like = Blocks(source.columns, source.result_dtype, source.schema, source.sparse)
        rows = source if self._marker is None else source.mapped(partial(blanked, self._marker), like)
        self.quantile_error_, summary = 0.0, None
        if self.strategy == "median":
            found = quantiles(rows, [0.5]).announced(self)
            values, counts, self.quantile_error_ = found.values[0], found.counts, found.error
        elif callable(self.strategy):
            values, counts = self._call_strategy(rows)
        else:
            summary = self._summarize(rows) if before is None else before[0] + self._summarize(rows)
            values, counts = self._solve(summary, source)
        n_rows = (rows.n_rows or 0) + (before[1] if before else 0)
        self._seen = None if summary is None else (summary, n_rows)
        if not self.keep_empty_features:
            values[counts == 0] = np.nan
        elif self.strategy != "constant" or self.fill_value is None:
            values[counts == 0] = _default_fills(source)[counts == 0]
        self.statistics_, self.indicator_ = values, None
        self._always_kept = (counts > 0) & (self.strategy == "constant")  # even if the constant is NaN
        if self.add_indicator:
            from sklearn.impute import MissingIndicator  # slow to import

            example = np.where(counts < n_rows, np.nan, 0)[None]
            self.indicator_ = MissingIndicator(error_on_new=False).fit(example)
            self.indicator_.set_params(missing_values=self.missing_values)

    @available_if(lambda self: self.strategy in ("mean", *_FOR_ANY_TYPE))
    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add the rows of any source. A median or a callable cannot be fitted this way."""
        before = vars(self).get("_seen")
        with self._fitting(X, y, reset=before is None) as (source, _):
            self._fit(source, before)
        return self

    def _summarize(self, source: Source) -> Any:
        if self.strategy != "most_frequent" and source.schema is None:
            moments = ColumnMoments.of_source(source)
            return moments if self.strategy == "mean" else moments.counts.round().astype(np.int64)
        from fastfeat.preprocessing._gaps import count_present, count_values

        if self.strategy == "constant":
            return summarize(source, count_present, label="Gaps")
        return count_values(source)

    def _solve(self, summary: Any, source: Source) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return each column's statistic, and how many values it has."""
        if self.strategy == "mean":
            return summary.centre.coarse + summary.centre.fine, summary.counts
        if source.schema is None and self.strategy == "constant":
            return np.full(len(summary), self.fill_value or 0, np.float64), summary
        from fastfeat.preprocessing._gaps import mode_of, suits

        if self.strategy == "most_frequent":
            modes = np.array(list(map(mode_of, summary.columns)), object if source.schema else np.float64)
            return modes, np.array([levels.n_present for levels in summary.columns])
        fills = (
            _default_fills(source)
            if self.fill_value is None
            else np.full(len(summary), self.fill_value, object)
        )
        fills[(summary > 0) & ~np.array(list(map(suits, fills, source.schema.types)))] = None
        return fills, summary

    def _call_strategy(self, source: Source) -> tuple[NDArray[Any], NDArray[Any]]:
        rows = load_rows(source, why="A callable strategy", way_out="Name a strategy instead")
        require_finite(rows, source, missing_allowed=True)
        rows = rows if isinstance(rows, np.ndarray) else rows.tocsc()
        values, counts = np.full(rows.shape[1], np.nan), np.zeros(rows.shape[1], np.int64)
        for position in range(rows.shape[1]):
            column = dense(rows[:, [position]])
            column = column[column == column]
            values[position], counts[position] = self.strategy(column) if column.size else np.nan, column.size
        return values, counts

    def _layout(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the columns that are kept, and those that get an indicator."""
        kept = np.flatnonzero(
            (self.statistics_ == self.statistics_) | self._always_kept | self.keep_empty_features
        )
        return kept, NO_COLUMNS if self.indicator_ is None else self.indicator_.features_

    def _block_transform(self) -> NumberRepair:
        return NumberRepair(self.statistics_, *self._layout(), self._marker)

    def _block_map(self, source: Source) -> BlockMap | None:
        self._refuse_zero_marker(source)
        kept, flagged = self._layout()
        if len(kept) < self.n_features_in_:
            dropped = np.delete(vars(self).get("feature_names_in_", np.arange(self.n_features_in_)), kept)
            warn(f"Skipping features without any observed values: {dropped}.", UserWarning)
        if source.schema is not None:
            repair = RecordRepair(self.statistics_, kept, flagged, self._marker)
            return repair.block_map(source, list(self.get_feature_names_out()))
        step = self._block_transform()
        return sparse_map(step.of_stored, step.width, source) if source.stored_sparse else None

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Return the names of the kept columns, then of the indicators."""
        self._require_fitted()
        names, (kept, flagged) = _check_feature_names_in(self, input_features), self._layout()
        return np.array([*names[kept], *(f"missingindicator_{name}" for name in names[flagged])], object)

    def inverse_transform(self, X: Any, out: Any = None) -> Any:
        """Make the cells that the indicators mark missing again, and bring back dropped columns, empty."""
        self._require_fitted()
        if self.indicator_ is None:
            raise ValueError("'inverse_transform' works only when 'SimpleImputer' has 'add_indicator=True'.")
        source, (kept, flagged) = open_source(X, self._wanted(True)), self._layout()
        Columns(len(kept) + len(flagged)).check(source.columns, type(self).__name__)
        names = list(_check_feature_names_in(self, None))
        if source.schema is None:
            blank = float(self._marker) if isinstance(self._marker, Real) else np.nan
            step = partial(_reopen_numbers, kept, flagged, blank)
            return transform_rows(
                source, step, len(names), out, label="Inverse transform", names=lambda: names
            )
        reopen = partial(_reopen_records, kept.tolist(), flagged.tolist(), names)
        like = Blocks(
            Columns(len(names), tuple(names)), source.dtype, reopen(source.schema.empty_table()).schema
        )
        result = write_rows(source.mapped(reopen, like), out, lambda: names)
        return result if out is not None else in_container(self, result, unwrapped(X))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


def _default_fills(source: Source) -> NDArray[Any]:
    if source.schema is None:
        return np.zeros(source.columns.width)
    from fastfeat.preprocessing._gaps import suits

    return np.array(["missing_value" if suits("", kind) else 0 for kind in source.schema.types], object)


def _reopen_numbers(kept: Any, flagged: Any, blank: float, block: Block, out: NDArray[Any]) -> None:
    block = dense(block)
    out[:] = blank
    out[:, kept] = block[:, : len(kept)]
    out[:, flagged] = np.where(block[:, len(kept) :] != 0, blank, out[:, flagged])


def _reopen_records(kept: list[int], flagged: list[int], names: list[str], table: Any) -> Any:
    from fastfeat.io._arrow import pa, pc, plain

    columns = [pa.nulls(len(table), pa.float64())] * len(names)
    for position, column in zip(kept, table.columns, strict=False):
        columns[position] = plain(column)
    for position, flags in zip(flagged, table.columns[len(kept) :], strict=True):
        columns[position] = pc.if_else(plain(flags).cast(pa.bool_()), None, columns[position])
    return pa.table(columns, names)

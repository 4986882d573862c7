"""The usual rule for bad cells: drop a column that has many, and drop or repair the rows of one that has few."""

import os
from functools import partial
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import _check_feature_names_in

from fastfeat._base import Transformer, unchanged_on_error
from fastfeat._passes import check_same_length, load_rows, require_many_passes, summarize, write_rows
from fastfeat._results import BlockMap, in_container
from fastfeat.io._arrays import is_sparse
from fastfeat.io._paths import TABLE_FORMATS, format_of
from fastfeat.io._scan import as_tuple, is_streamed, open_source, unwrapped
from fastfeat.io._sinks import check_out
from fastfeat.io._source import Source, Wanted
from fastfeat.io._targets import Beside, column_name, open_target, open_with_target
from fastfeat.preprocessing._bad_rows import (
    GoodRows,
    count_bad,
    good_rows,
    numeric_columns,
    some_columns,
    without_bad_rows,
)
from fastfeat.preprocessing._fences import BOX, METHODS, box_fences, zscore_fences
from fastfeat.preprocessing._repairs import NumberRepair, RecordRepair
from fastfeat.stats._columns import ColumnMoments, finite_squares
from fastfeat.stats._quantiles import quantiles
from fastfeat.stats._spread_sample import dense_block_rows


class Cleaner(Transformer):
    """Drop the columns in which many cells are missing or outliers, and mend the rest.

    `transform` never drops a row: it fills gaps with the median, or for text and dates the most frequent value,
    and moves outliers onto their fence. `fit_resample` drops the rows that have a bad cell instead.
    A frame with text or dates comes back as a frame of the same kind.

    Parameters
    ----------
    max_bad : float, default=0.3
        The largest share of bad cells that a kept column may have. A column without values is always dropped.
    outliers : {"iqr", "zscore", "log"} or None, default="iqr"
    factor : float, optional
        The fences, as for `OutlierClipper`. With None, only missing cells are bad.

    Attributes
    ----------
    report_ : pandas.DataFrame
        For each column: what is done to it, why, its bad cells, its fences and its fill.
    support_ : boolean array of shape (n_features,)
    n_missing_, n_outliers_, lower_, upper_, statistics_ : arrays of shape (n_features,)
    n_samples_seen_ : int

    Examples
    --------
    >>> import fastfeat as ff
    >>> X = [[1, None], [2, None], [None, 1], [3, None], [4, 2], [100, 3], [2, None]]
    >>> ff.Cleaner().fit_transform(X).ravel()
    array([1.   , 2.   , 2.5  , 3.   , 4.   , 6.375, 2.   ])
    >>> ff.Cleaner().fit_resample(X, list("abcdefg"))[1].tolist()
    ['a', 'b', 'd', 'e', 'g']
    """

    _parameter_constraints: ClassVar = {
        "max_bad": [Interval(Real, 0, 1, closed="both")],
        "outliers": [StrOptions(METHODS), None],
        "factor": [Interval(Real, 0, None, closed="neither"), None],
    }
    _keeps_container = True

    def __init__(
        self, max_bad: float = 0.3, *, outliers: str | None = "iqr", factor: float | None = None
    ) -> None:
        self.max_bad = max_bad
        self.outliers = outliers
        self.factor = factor

    def _wanted(self, fitted: bool) -> Wanted:
        return Wanted(records=self.statistics_.dtype == object) if fitted else Wanted(either=True)

    def _fit(self, source: Source) -> None:
        require_many_passes(source, "Cleaner")
        width, numeric = source.columns.width, numeric_columns(source)
        self.statistics_: NDArray[Any] = np.full(width, np.nan, object if source.schema else np.float64)
        self.lower_, self.upper_ = fences = np.full((2, width), np.nan)
        if numeric.any():
            self.statistics_[numeric], fences[:, numeric] = self._fit_numbers(
                some_columns(source, numeric, as_numbers=True)
            )
        counted = partial(count_bad, fences)
        self.n_missing_, self.n_outliers_ = summarize(
            source, counted, label="Bad cells", block_rows=dense_block_rows(source)
        )
        self.n_samples_seen_ = n_rows = source.n_rows or 0
        shares = (self.n_missing_ + self.n_outliers_) / n_rows
        self.support_ = (shares <= self.max_bad) & (self.n_missing_ < n_rows)
        if not self.support_.any():
            raise ValueError(
                f"Every column is empty or has more than max_bad={self.max_bad} of its cells bad; the best, "
                f"{source.columns.label(int(shares.argmin()))}, has {shares.min():.3g}. Raise max_bad."
            )
        if (others := self.support_ & ~numeric).any():
            from fastfeat.preprocessing._gaps import count_values, mode_of

            found = count_values(some_columns(source, others, as_numbers=False)).columns
            for position, levels in zip(np.flatnonzero(others), found, strict=True):
                needless = levels.overflowed and not levels.n_missing  # an ID, say
                self.statistics_[position] = None if needless else mode_of(levels)

    def _fit_numbers(self, source: Source) -> tuple[NDArray[Any], Any]:
        """Return the medians and the fences."""
        found = quantiles(source, [0.5, *BOX.get(self.outliers or "", ())]).values
        if self.outliers == "zscore":
            return found[0], zscore_fences(
                finite_squares(ColumnMoments.of_source(source), source), self.factor
            )
        unbounded = [[-np.inf], [np.inf]]
        return found[0], box_fences(found[1:], self.outliers, self.factor) if self.outliers else unbounded

    def _block_transform(self) -> NumberRepair:
        return NumberRepair(
            self.statistics_, np.flatnonzero(self.support_), bounds=(self.lower_, self.upper_)
        )

    def _block_map(self, source: Source) -> BlockMap | None:
        if source.schema is None:
            return None
        repair = RecordRepair(
            self.statistics_, np.flatnonzero(self.support_), bounds=(self.lower_, self.upper_)
        )
        return repair.block_map(source, list(self.get_feature_names_out()))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        """Return the names of the kept columns."""
        self._require_fitted()
        return _check_feature_names_in(self, input_features)[self.support_]

    def fit_resample(self, X: Any, y: Any = None, *, out: Any = None) -> Any:
        """Fit, then return the kept columns of the rows that have no bad cell in them, with their values unchanged.

        Parameters
        ----------
        X : any source that can be read again
            A frame comes back as a frame, with its index and types.
        y : array, Series, or the name of a column of `X`, optional
        out : path, optional
            A Parquet, Arrow or CSV file to stream the rows to. `y` must then be a column, and is written last.

        Returns
        -------
        The rows and their `y`, which is None if none was given; or the path `out`.
        """
        name = column_name(y)
        is_table = isinstance(out, str | os.PathLike) and format_of(Path(out)) in TABLE_FORMATS
        if out is not None and not (is_table and (name or y is None)):
            raise ValueError(
                "out must be a Parquet, Arrow or CSV path, and y then None or the name of a column."
            )
        with unchanged_on_error(self):
            source, target = open_with_target(X, y if name else None, self._wanted(False))
            check_out(out, source)
            self.fit(source)
            rule = self.support_, np.array([self.lower_, self.upper_])
            if out is not None:
                rows = GoodRows(open_source(X, Wanted(records=True, side=as_tuple(name))), *rule)
                return write_rows(rows, out, lambda: rows.columns.names)
            good = load_rows(source, lambda _, block: good_rows(*rule, block), why="The choice of rows")
            y = target if name else y
            y = open_target(y) if isinstance(y, Beside) or is_streamed(y) else y
            if y is not None:
                y = y if hasattr(y, "shape") or hasattr(y, "filter") else np.asarray(y)
                check_same_length(y.shape[0] if is_sparse(y) else len(y), len(good))
                y = y.tocsr() if is_sparse(y) else y
                y = y.filter(good) if hasattr(y, "to_arrow") or hasattr(y, "to_pylist") else y[good]
            return self._good_part(X, source, good, rule), y

    def _good_part(self, X: Any, source: Source, good: NDArray[Any], rule: tuple[Any, Any]) -> Any:
        frame, named = None if is_streamed(X) else nw.from_native(X, pass_through=True), source.columns.names
        if isinstance(frame, nw.DataFrame):
            columns = list(self.get_feature_names_out()) if named else np.flatnonzero(self.support_)
            return frame[np.flatnonzero(good), columns].to_native()
        if is_sparse(X):
            return X.tocsr()[good][:, self.support_]
        rows = load_rows(
            source,
            lambda _, block: without_bad_rows(*rule, block),
            why="The result",
            way_out="Stream it to a file with out=",
        )
        return in_container(self, rows, unwrapped(X))

    @property
    def report_(self) -> Any:
        from fastfeat.preprocessing._listing import Listing  # only the report needs pandas

        self._require_fitted()
        bad = self.n_missing_ + self.n_outliers_
        actions = np.select([~self.support_, bad > 0], ["dropped", "repaired"], "kept")
        columns = {"action": actions, "reason": list(map(self._reason, range(len(bad))))}
        columns |= {"missing": self.n_missing_, "outliers": self.n_outliers_}
        columns |= {"lower": self.lower_, "upper": self.upper_, "fill": self.statistics_}
        return Listing(columns, _check_feature_names_in(self, None))

    def _reason(self, column: int) -> str:
        counts = {"missing": self.n_missing_[column], "outliers": self.n_outliers_[column]}
        found = " and ".join(
            f"{100 * n / self.n_samples_seen_:.3g}% {kind}" for kind, n in counts.items() if n
        )
        if not found or counts["missing"] == self.n_samples_seen_:
            return "no values" if found else "no bad cells"
        return (
            f"{found}: {'within' if self.support_[column] else 'over'} the limit of {100 * self.max_bad:g}%"
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

"""Information gain of categories and binned numbers, streamed."""

import hashlib
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from fastfeat._config import require_memory
from fastfeat._passes import require_many_passes, summarize_rows
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._source import FLOAT64, Block, Blocks, Source, Wanted, dense
from fastfeat.io._targets import open_labels, open_with_target
from fastfeat.stats._subsets import Several


def information_gain(X: Any, y: Any, *, bins: int = 10, categorical: Any = ()) -> NDArray[Any]:
    """Return the bits of entropy in the classes `y` that knowing each column removes.

    Text columns, the `categorical` ones and those of at most `bins` distinct values are taken as
    they are, in one pass. Any other is cut into `bins` of equal width, which takes a second pass. Missing is
    a category of its own.

    Parameters
    ----------
    X : any source
    y : array of shape (n_samples,)
    bins : int
    categorical : sequence of names or positions

    Examples
    --------
    >>> import pandas as pd, fastfeat as ff
    >>> X = pd.DataFrame({"sky": ["sun", "sun", "rain", "rain"], "wind": [1, 9, 1, 9]})
    >>> ff.information_gain(X, ["play", "play", "stay", "stay"])
    array([1., 0.])
    """
    if not (isinstance(bins, Integral) and bins >= 2):
        raise ValueError(f"bins must be an integer of at least 2; got {bins!r}.")
    source, y = open_with_target(X, y, Wanted(either=True))
    classes, codes = open_labels(y)
    source, text = _with_numbers_for_text(source)
    width = source.columns.width
    chosen = text | set(source.columns.positions(categorical))

    def count(block: Block, rows: slice, ranges: dict[int, _Counts] | None) -> Several:
        columns = dense(block).T.astype(FLOAT64, order="C")
        if np.isinf(columns).any():
            raise NotFiniteError(missing_allowed=True)
        if ranges is None:
            limits = (np.inf if j in chosen else bins for j in range(width))
            return Several(
                _Counts.of(*each, codes[rows], len(classes)) for each in zip(columns, limits, strict=True)
            )
        return Several(seen.binned(columns[j], bins, codes[rows], len(classes)) for j, seen in ranges.items())

    seen = summarize_rows(
        source, len(codes), lambda *part: count(*part, None), label="Categories", copies=True
    )
    tables = [counts.table for counts in seen]
    if ranges := {j: counts for j, counts in enumerate(seen) if counts.table is None}:
        require_many_passes(source, f"Binning {source.columns.label(min(ranges))}")
        binned = summarize_rows(
            source, len(codes), lambda *part: count(*part, ranges), label="Bins", copies=True
        )
        for j, table in zip(ranges, binned, strict=True):
            tables[j] = table
    return np.array([_gain(table / len(codes)) for table in tables])


def _gain(shares: NDArray[Any]) -> float:
    nats = entr(shares.sum(axis=0)).sum() + entr(shares.sum(axis=1)).sum() - entr(shares).sum()
    return max(nats / np.log(2), 0.0)


def _tabulate(groups: NDArray[Any], n_groups: int, codes: NDArray[Any], n_classes: int) -> NDArray[Any]:
    require_memory(32 * n_groups * n_classes, f"Counting {n_groups:,} categories", "Leave that column out")
    return np.bincount(groups * n_classes + codes, minlength=n_groups * n_classes).reshape(
        n_groups, n_classes
    )


@dataclass(frozen=True, eq=False)
class _Counts:
    """One column's range, and its rows by value and class for as long as it has at most `limit` values."""

    limit: float
    low: float
    high: float
    values: Any = None
    table: Any = None

    @classmethod
    def of(cls, column: NDArray[Any], limit: float, codes: NDArray[Any], n_classes: int) -> "_Counts":
        low, high = np.fmin.reduce(column), np.fmax.reduce(column)
        for part in (column[:256], column):  # a glance usually spares the sort
            values, groups = np.unique(part, return_inverse=True)
            if np.isfinite(values).sum() > limit:
                return cls(limit, low, high)
        return cls(limit, low, high, values, _tabulate(groups, len(values), codes, n_classes))

    def __add__(self, other: "_Counts") -> "_Counts":
        bounds = self.limit, np.fmin(self.low, other.low), np.fmax(self.high, other.high)
        if self.table is None or other.table is None:
            return _Counts(*bounds)
        values, groups = np.unique(np.append(self.values, other.values), return_inverse=True)
        if np.isfinite(values).sum() > self.limit:
            return _Counts(*bounds)
        table = np.zeros((len(values), self.table.shape[1]), np.intp)
        np.add.at(table, groups, np.vstack([self.table, other.table]))
        return _Counts(*bounds, values, table)

    def binned(self, column: NDArray[Any], bins: int, codes: NDArray[Any], n_classes: int) -> NDArray[Any]:
        places = np.minimum((column - self.low) * bins / (self.high - self.low), bins - 1)
        return _tabulate(np.nan_to_num(places, nan=bins).astype(np.intp), bins + 1, codes, n_classes)


def _with_numbers_for_text(source: Source) -> tuple[Source, set[int]]:
    """Return a source in which a 53-bit hash stands for each text, which needs no shared table, and those columns."""
    if source.schema is None:
        return source, set()
    from fastfeat.io._arrow import floats, is_number, plain, value_type

    def as_numbers(column: Any) -> NDArray[Any]:
        if is_number(value_type(column.type)):
            return floats(column)
        words = plain(column).dictionary_encode()
        digests = (
            hashlib.blake2b(str(word).encode(), digest_size=7).digest()
            for word in words.dictionary.to_pylist()
        )
        hashes = np.array([*(int.from_bytes(digest) >> 3 for digest in digests), np.nan])
        return hashes[words.indices.fill_null(-1).to_numpy()]

    text = {j for j, kind in enumerate(source.schema.types) if not is_number(value_type(kind))}
    return source.mapped(
        lambda table: np.array(list(map(as_numbers, table.columns))).T, Blocks(source.columns)
    ), text

"""A first look at a table."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._passes import require_many_passes, summarize
from fastfeat.io._arrow import default_names, pa
from fastfeat.io._scan import open_source
from fastfeat.io._source import Block, Blocks, Columns, Source, Wanted
from fastfeat.io._typed import in_column, read_numbers
from fastfeat.preprocessing._listing import Listing
from fastfeat.preprocessing._vectorizer import MAX_CATEGORIES, MAX_DISTINCT
from fastfeat.stats._columns import ColumnMoments
from fastfeat.stats._levels import EachColumn, Levels
from fastfeat.stats._quantiles import quantiles
from fastfeat.stats._survey import Survey, Surveyor, survey

_NUMERIC = ("q1", "median", "q3", "skew", "outliers")
_WHISKER = 1.5


def profile(X: Any) -> Any:
    """Describe each column of any source that can be read more than once, exactly and in bounded memory.

    Returns
    -------
    pandas.DataFrame
        A row for each column, with its `kind` as `TableVectorizer` sees it ("number", "date", "category",
        "text", "empty" or "other"), its `missing` share and its number of `distinct` values, which is NA past
        100,000. Numbers also have `q1`, `median`, `q3`, `skew`, and a count of `outliers`: values more than 1.5
        interquartile ranges beyond a quartile.

    Examples
    --------
    >>> import fastfeat as ff, pandas as pd
    >>> table = pd.DataFrame({"size": [1, 2, 3, 4, 90], "colour": ["red", "red", "blue", None, "red"]})
    >>> ff.profile(table)  # doctest: +NORMALIZE_WHITESPACE
                kind missing distinct q1 median q3   skew outliers
    size      number       0        5  2      3  4  1.497        1
    colour  category     0.2        2
    """
    source = open_source(X, Wanted(records=True))
    require_many_passes(source, "profile")
    labels = [source.columns.label(i) for i in range(source.columns.width)]
    surveys = survey(source, [Surveyor(label, MAX_DISTINCT) for label in labels]).columns
    kinds = [column.with_spellings_merged().kind(MAX_CATEGORIES) for column in surveys]
    numeric = [i for i, kind in enumerate(kinds) if kind == "number"]
    counted = {i: column.levels for i, column in enumerate(surveys) if column.levels and i not in numeric}
    if rest := [i for i, kind in enumerate(kinds) if i not in counted and kind != "empty"]:
        count = partial(_count, [(i, labels[i], kinds[i]) for i in rest])
        counted |= zip(rest, summarize(source, count, label="Distinct values").columns, strict=True)
    missing, distinct = np.ones(len(kinds)), np.zeros(len(kinds))
    for i, levels in counted.items():
        missing[i] = (surveys[i].n_rows - levels.n_present) / surveys[i].n_rows
        distinct[i] = np.nan if levels.overflowed else len(levels.values)
    shape = np.full((len(_NUMERIC), len(kinds)), np.nan)
    if numeric:
        shape[:, numeric] = _shape(source, numeric, [surveys[i] for i in numeric])
    columns = {
        "kind": kinds,
        "missing": missing,
        "distinct": distinct,
        **dict(zip(_NUMERIC, shape, strict=True)),
    }
    listing = Listing(columns, default_names(source.columns))
    return Listing(listing.astype({"distinct": "Int64", "outliers": "Int64"}))


def _count(columns: list[tuple[int, str, str]], block: Block, _: Any) -> EachColumn:
    counted = []
    for position, label, kind in columns:
        column = block.column(position)
        if kind == "other":  # lists and records cannot be counted
            counted.append(Levels(label, 0, len(column) - column.null_count, column.null_count, ()))
            continue
        if kind == "number" and not pa.types.is_integer(column.type):
            with in_column(position):
                column = pa.array(read_numbers(column))
        counted.append(Levels.of_column(column, MAX_DISTINCT, label))
    return EachColumn(tuple(counted))


def _numbers(positions: list[int], block: Block) -> NDArray[Any]:
    return np.array([read_numbers(block.column(position)) for position in positions]).T


def _shape(source: Source, positions: list[int], surveys: list[Survey]) -> list[Any]:
    """Return the rows of `_NUMERIC`."""
    numbers = source.mapped(partial(_numbers, positions), Blocks(Columns(len(positions))))
    q1, median, q3 = quantiles(numbers, [0.25, 0.5, 0.75]).values
    reach, moments = _WHISKER * (q3 - q1), [column.numbers for column in surveys if column.numbers]
    squares, cubes, outliers = summarize(
        numbers, partial(_tails, moments, q1 - reach, q3 + reach), label="Tails", copies=True
    )
    counts = np.array([column.n_numbers for column in surveys])
    return [q1, median, q3, cubes * np.sqrt(counts) / np.where(squares > 0, squares, 1) ** 1.5, outliers]


def _tails(
    moments: list[ColumnMoments], low: NDArray[Any], high: NDArray[Any], block: Block, _: Any
) -> NDArray[Any]:
    """Return each column's sums of squared and cubed deviations, and its count beyond the fences."""
    sums = []
    for values, column in zip(block.T, moments, strict=True):
        unit = (column.high[0] / 2 - column.low[0] / 2) or np.inf  # in which no power overflows
        scores = ((values - column.centre.coarse) - column.centre.fine) / unit
        sums.append([np.nansum(squares := scores * scores), np.nansum(squares * scores)])
    return np.array([*np.transpose(sums), ((block < low) | (block > high)).sum(axis=0)])

"""A first look at a table."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._config import memory_limit
from fastfeat._passes import require_many_passes, summarize
from fastfeat._threads import map_ordered
from fastfeat.io._arrow import default_names, pa
from fastfeat.io._scan import open_source
from fastfeat.io._source import Block, Blocks, Columns, Source, Wanted
from fastfeat.io._typed import in_column, number_lines, read_numbers
from fastfeat.preprocessing._listing import Listing, as_whole
from fastfeat.preprocessing._vectorizer import MAX_CATEGORIES, MAX_DISTINCT
from fastfeat.stats._columns import ColumnMoments
from fastfeat.stats._levels import EachColumn, Levels
from fastfeat.stats._quantiles import quantiles
from fastfeat.stats._sorted import Ranks
from fastfeat.stats._survey import Surveyor, in_batches, survey

_NUMERIC = ("q1", "median", "q3", "skew", "outliers")
_QUARTILES, _WHISKER = (0.25, 0.5, 0.75), 1.5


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
    counted = {i: column.levels for i, column in enumerate(surveys) if column.levels and kinds[i] != "number"}
    missing, distinct = np.ones(len(kinds)), np.zeros(len(kinds))
    shape = np.full((len(_NUMERIC), len(kinds)), np.nan)
    n_rows, moments = surveys[0].n_rows, {i: own for i in numeric if (own := surveys[i].numbers)}
    fit_in_memory = not source.distributed and 8 * n_rows * source.row_bytes <= memory_limit()
    # The moments of a column whose type changes between blocks may lack some of its cells.
    if moments and fit_in_memory and all(len(surveys[i].types) == 1 for i in moments):
        found = _by_sorting(source, moments)
        shape[:, list(moments)] = found[:-1]
        for (i, column), n_values in zip(moments.items(), found[-1], strict=True):
            if max(-column.low[0], column.high[0]) < 2**53:  # beyond which integers merge as floats
                missing[i], distinct[i] = (n_rows - column.counts[0]) / n_rows, n_values
    elif moments:
        shape[:, list(moments)] = _by_passes(source, moments)
    if rest := [i for i, kind in enumerate(kinds) if not (i in counted or distinct[i] or kind == "empty")]:
        count = partial(_count, [(i, labels[i], kinds[i]) for i in rest])
        counted |= zip(rest, summarize(source, count, label="Distinct values").columns, strict=True)
    for i, levels in counted.items():
        missing[i] = (n_rows - levels.n_present) / n_rows
        distinct[i] = np.nan if levels.overflowed else len(levels.values)
    distinct[distinct > MAX_DISTINCT] = np.nan
    columns = {"missing": missing, "distinct": distinct, **dict(zip(_NUMERIC, shape, strict=True))}
    whole = {name: as_whole(columns[name]) for name in ("distinct", "outliers")}
    return Listing({"kind": kinds, **columns, **whole}, default_names(source.columns))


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


def _by_sorting(source: Source, moments: dict[int, ColumnMoments]) -> NDArray[Any]:
    """Return the rows of `_NUMERIC` and the numbers of distinct values, for columns that fit in memory."""
    blocks = summarize(source, lambda block, _: [block.select(list(moments))], label="Numbers")
    own = list(moments.values())

    def describe(some: list[int]) -> NDArray[Any]:
        lines = np.concatenate([number_lines(block, some) for block in blocks], axis=1)
        lines.sort()
        chosen = [own[i] for i in some]
        counts = np.array([column.counts[0] for column in chosen], np.int64)
        quartiles = Ranks.of(np.array(_QUARTILES), counts).in_sorted(lines)
        n_distinct = 1 + np.array([np.count_nonzero(line[1:] > line[:-1]) for line in lines])
        return np.array([*_shape(chosen, quartiles, _tails(chosen, quartiles, lines.T)), n_distinct])

    batches = in_batches(list(range(len(own))), sum(map(len, blocks)))
    return np.concatenate(list(map_ordered(describe, batches)), axis=1)


def _by_passes(source: Source, moments: dict[int, ColumnMoments]) -> list[Any]:
    """Return the rows of `_NUMERIC`."""
    positions, own = list(moments), list(moments.values())
    numbers = source.mapped(lambda block: number_lines(block, positions).T, Blocks(Columns(len(own))))
    quartiles = quantiles(numbers, _QUARTILES).values
    return _shape(
        own, quartiles, summarize(numbers, partial(_tails, own, quartiles), label="Tails", copies=True)
    )


def _shape(moments: list[ColumnMoments], quartiles: NDArray[Any], tails: NDArray[Any]) -> list[Any]:
    (squares, cubes, outliers), counts = tails, np.array([column.counts[0] for column in moments])
    return [*quartiles, cubes * np.sqrt(counts) / np.where(squares > 0, squares, 1) ** 1.5, outliers]


def _tails(
    moments: list[ColumnMoments], quartiles: NDArray[Any], block: Block, _: Any = None
) -> NDArray[Any]:
    """Return each column's sums of squared and cubed deviations, and its count beyond the fences."""
    coarse, fine, low, high = np.array([[*own.centre, own.low, own.high] for own in moments])[:, :, 0].T
    scores = block - coarse
    scores -= fine
    scores /= np.where(high / 2 > low / 2, high / 2 - low / 2, np.inf)  # a unit in which no power overflows
    scores[np.isnan(scores)] = 0
    q1, _, q3 = quartiles
    outside = (block < q1 - _WHISKER * (q3 - q1)) | (block > q3 + _WHISKER * (q3 - q1))
    squares = scores * scores
    return np.array(
        [squares.sum(axis=0), np.einsum("ij,ij->j", squares, scores), list(map(np.count_nonzero, outside.T))]
    )

"""Finding and filling the missing cells of Arrow columns, and the most frequent value to fill them with."""

from functools import partial
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._config import memory_limit
from fastfeat._passes import summarize
from fastfeat.exceptions import MemoryLimitError, NotFiniteError
from fastfeat.io._arrays import is_records, is_sparse
from fastfeat.io._arrow import is_number, is_text, pa, pc, plain, value_type
from fastfeat.io._source import Block, Source
from fastfeat.stats._levels import EachColumn, Levels

_LEVEL_BYTES = 64


def gaps(column: Any) -> NDArray[Any]:
    """Return which cells are missing."""
    return pc.is_null(plain(column), nan_is_null=True).to_numpy(zero_copy_only=False)


def count_present(table: Any, _weights: Any = None) -> NDArray[Any]:
    return np.array([len(table) - gaps(column).sum() for column in table.columns])


def suits(value: Any, kind: Any) -> bool:
    """Return whether a column of this type can hold the value."""
    kind = value_type(kind)
    if is_text(kind) or isinstance(value, str):
        return is_text(kind) and isinstance(value, str)
    return is_number(kind) == (isinstance(value, Number | np.bool_) and not isinstance(value, np.timedelta64))


def without_marker(marker: Any, table: Any) -> Any:
    """Turn the cells that equal `marker` into nulls."""
    columns = [plain(column) for column in table.columns]
    for position, column in enumerate(columns):
        if suits(marker, column.type) and column.type not in (pa.null(), pa.bool_()):
            exact = pa.scalar(marker, column.type) if pa.types.is_floating(column.type) else marker
            columns[position] = pc.if_else(pc.equal(column, exact), None, column)
    return pa.table(columns, table.column_names)


def filled_type(kind: Any, fill: Any) -> Any:
    """Return the type of a column once it is filled. An empty one may have come with any type."""
    kind = pa.large_string() if value_type(kind) == pa.string_view() else value_type(kind)
    if fill is None:
        return kind
    if kind == pa.null() or not suits(fill, kind):
        return _scalar(fill).type
    if is_number(kind) and not pa.types.is_floating(kind):
        try:
            if _scalar(fill).cast(kind).as_py() != fill:
                return pa.float64()
        except pa.ArrowException:
            return pa.float64()
    return kind


def _scalar(value: Any) -> Any:
    return pa.array(np.array([value]) if isinstance(value, np.generic) else [value])[0]


def filled(column: Any, missing: NDArray[Any], fill: Any, name: str) -> Any:
    column = plain(column)
    kind = filled_type(column.type, fill)
    if pa.types.is_floating(column.type) and pc.any(pc.is_inf(column)).as_py():
        raise NotFiniteError(missing_allowed=True)
    if fill is None:
        return column
    if missing.all():
        return pa.repeat(_scalar(fill).cast(kind), len(column))
    if not suits(fill, column.type):
        raise ValueError(f"Column {name!r} holds {column.type}, but in fit it held values such as {fill!r}.")
    column = column.cast(kind, safe=False)
    return pc.if_else(missing, _scalar(fill).cast(kind), column) if missing.any() else column


def count_values(source: Source) -> EachColumn:
    """Return the `Levels` of each column of any source, as many as the memory limit has room for."""
    width = source.columns.width
    cap = max(memory_limit() // (_LEVEL_BYTES * width), 256)
    labels = [source.columns.label(column) for column in range(width)]
    return summarize(
        source, partial(_levels_of_block, cap, labels), label="Modes", summary_bytes=width << 14, copies=True
    )


def _levels_of_block(cap: int, labels: list[str], block: Block, _weights: Any) -> EachColumn:
    if not is_records(block) and np.isinf(block.data if is_sparse(block) else block).any():
        raise NotFiniteError(missing_allowed=True)
    if not is_sparse(block):
        columns = (
            block.columns if is_records(block) else [pa.array(line, from_pandas=True) for line in block.T]
        )
        return EachColumn(tuple(map(Levels.of_column, columns, [cap] * len(labels), labels)))
    by_column, found = block.tocsc(), []
    for stored, label in zip(np.split(by_column.data, by_column.indptr[1:-1]), labels, strict=True):
        counts = np.append(np.ones(len(stored), np.int64), block.shape[0] - len(stored))
        found.append(
            Levels.of_counts(pa.array(np.append(stored, 0) + 0.0, from_pandas=True), counts, cap, label)
        )
    return EachColumn(tuple(found))


def mode_of(levels: Levels) -> Any:
    """Return the least of the most frequent values, or NaN if there are none."""
    if levels.overflowed:
        raise MemoryLimitError(
            f"There are more than {levels.cap:,} distinct values in {levels.label}, too many to find the most "
            "frequent. Leave the column out, fill it another way, or raise memory_limit."
        )
    return levels.values[levels.counts.argmax()] if levels.n_present else np.nan

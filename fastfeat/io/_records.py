"""Frames, arrays and Arrow tables as sources of records."""

import copy
from functools import cache, partial
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from fastfeat.io._arrays import ArrayTable, SparseTable, is_sparse
from fastfeat.io._arrow import all_numbers, default_names, from_block, numeric_dtype, pa, to_block, to_column
from fastfeat.io._column_groups import ColumnGroup, as_group, is_plain
from fastfeat.io._frames import pandas_names
from fastfeat.io._npy import NpyFile
from fastfeat.io._source import (
    ALL,
    COLUMN_RUN,
    FLOAT64,
    RECORD_RUN,
    Block,
    Blocks,
    Columns,
    Source,
    Table,
    Wanted,
)

_COPIED_CELLS = 1 << 22  # of a frame, which may have to copy its columns to give one matrix


def as_records(source: Source) -> Source:
    names = default_names(source.columns)
    schema = pa.schema(dict.fromkeys(names, pa.from_numpy_dtype(source.dtype)))
    return source.mapped(partial(from_block, names), Blocks(source.columns, source.dtype, schema))


def as_numbers(source: Source) -> Source:
    dtype = numeric_dtype(source.schema)
    return source.mapped(partial(to_block, dtype), Blocks(source.columns, dtype))


def open_in_memory(data: Any, wanted: Wanted) -> Table:
    """Open a frame, an array or a list of rows through Arrow."""
    names: tuple[str, ...] | None
    array = None
    if nw.dependencies.is_pandas_dataframe(data):
        names, width, items = pandas_names(data), data.shape[1], cache(lambda: list(data.items()))
        column_at = lambda i: to_column(items()[i][1], items()[i][0])  # noqa: E731
        dtype, *others = set(data.dtypes.tolist()) or [None]
        if isinstance(dtype, np.dtype) and not others and (dtype.kind == "O" or data.size <= _COPIED_CELLS):
            array = data.to_numpy()
    elif nw.dependencies.is_into_dataframe(data):
        whole = nw.from_native(data).to_arrow()
        names, width, column_at = tuple(whole.column_names), whole.num_columns, whole.column
    else:
        array = np.asanyarray(data, None if hasattr(data, "dtype") else object)
        array = array.A if isinstance(array, np.matrix) else array  # whose columns have two axes
        Columns(array.shape[-1] if array.ndim else 0).positions(wanted.side)  # an array has no names
        names, width = None, _columns_of(array).width
        column_at = lambda i: to_column(array[:, i], i)  # noqa: E731
    found = Columns(width, names)
    labels, positions = default_names(found), wanted.positions(found)
    as_it_is = not wanted.side and positions == list(range(width))
    if as_it_is and (group := as_group(array)) and (wanted.records or group.texts is not None):
        matrix = MatrixRecords(group.matrix, Wanted(), names, group.texts)
        matrix.origin = array
        return matrix
    kept = [labels[i] for i in positions]

    def feature_at(place: int) -> Any:
        try:
            return column_at(positions[place])
        except TypeError:
            chosen = Columns(len(kept), names and tuple(kept))
            if wanted.fitted:  # other columns than the fitted ones are the likelier cause
                Columns(len(wanted.fitted), wanted.fitted).check(chosen, "the fitted step")
            if place not in chosen.positions(wanted.ignored):
                raise
            return pa.nulls(len(data))

    features = pa.table(list(map(feature_at, range(len(kept)))), kept)
    side = pa.table(list(map(column_at, found.positions(wanted.side))), list(wanted.side))
    records = wanted.records or (wanted.either and not all_numbers(features.schema))
    return ArrowTable(features, side, records, named=names is not None)


class ArrowTable(Table):
    in_memory = column_major = True

    def __init__(self, features: Any, side: Any = None, records: bool = True, named: bool = True) -> None:
        dtype = FLOAT64 if records else numeric_dtype(features.schema)
        super().__init__(features.shape, dtype, tuple(features.column_names) if named else None)
        self._features, self._side = features, side
        self.schema, self.side = (
            features.schema if records else None,
            () if side is None else tuple(side.column_names),
        )
        self.copies, self.min_block_rows = not records, RECORD_RUN if records else COLUMN_RUN

    def read(self, rows: slice = ALL, columns: slice = ALL) -> Block:
        part = self._features[rows]
        part = part if columns == ALL else part.select(range(self.columns.width)[columns])
        return to_block(self.dtype, part) if self.schema is None else part

    def read_side(self, rows: slice) -> Any:
        return self._side[rows]


class MatrixRecords(Table):
    """A matrix, wherever it is stored, as records that keep its dtype. It is converted a block at a time.

    With `texts`, it holds positions among them.
    """

    column_major = converts = True

    def __init__(
        self, matrix: Any, wanted: Wanted, names: tuple[str, ...] | None = None, texts: Any = None
    ) -> None:
        found = _columns_of(matrix)
        self._positions = np.array(wanted.positions(found), np.intp)
        super().__init__((matrix.shape[0], len(self._positions)), FLOAT64, names)
        self._matrix, self._texts = matrix, texts
        self._sparse = SparseTable(matrix) if is_sparse(matrix) else None
        self.origin = matrix.path if isinstance(matrix, NpyFile) else matrix
        self.in_memory = type(matrix) is np.ndarray or bool(self._sparse)
        self.viewed = type(matrix) is np.ndarray and wanted.columns is None and is_plain(matrix.dtype)
        self.min_block_rows = max(
            COLUMN_RUN, (getattr(matrix, "chunks", None) or (1,))[0], 16 * len(texts or ())
        )
        self._names = list(names or (f"x{i}" for i in self._positions.tolist()))
        if matrix.dtype.kind in "OT":  # only its values show their type
            self.schema = self.read(slice(COLUMN_RUN)).schema
        else:
            kind = to_column(_for_arrow(np.empty(0, matrix.dtype)), 0).type if texts is None else texts.type
            self.schema = pa.schema([(name, kind) for name in self._names])

    @property
    def row_bytes(self) -> int:
        return self._matrix.shape[1] * max(self._matrix.dtype.itemsize, FLOAT64.itemsize)

    @property
    def coded(self) -> ColumnGroup | None:
        """The whole matrix, if it holds positions among texts."""
        return None if self._texts is None else ColumnGroup(self._matrix, self._texts)

    def read(self, rows: slice = ALL, columns: slice = ALL) -> Block:
        positions = self._positions[columns]
        span = slice(int(positions.min()), int(positions.max()) + 1)
        if self._sparse:
            values = self._sparse.cut(rows, span, self._matrix.dtype).toarray()
        else:
            values = np.asanyarray(self._matrix[rows, span])
        values = values.view(np.ndarray) if isinstance(values, np.memmap) else values
        if (positions[1:] - positions[:-1] != 1).any():
            values = values[:, positions - span.start]
        values = _for_arrow(values)
        group = as_group(values) if self._texts is None else ColumnGroup(values, self._texts)
        if group and not self.converts:
            return group
        converted = [
            group.column(i) if group else to_column(values[:, i], position)
            for i, position in enumerate(positions.tolist())
        ]
        return pa.table(converted, self._names[columns])


def _for_arrow(values: Any) -> Any:
    return values.astype(FLOAT64) if values.dtype.kind == "f" and values.itemsize > 8 else values


def _columns_of(array: Any) -> Columns:
    """Raise unless an array of any dtype has the shape of a table, and is not complex."""
    return ArrayTable(np.broadcast_to(0j if array.dtype.kind == "c" else 0.0, tuple(array.shape))).columns


def unconverted(source: Source) -> Source:
    """Return the same records, but with a `ColumnGroup` for each block that is cut from a plain matrix."""
    if isinstance(source, MatrixRecords):
        source = copy.copy(source)
        source.converts = False
    return source

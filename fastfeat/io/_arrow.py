"""Arrow tables as records, and as numbers."""

import contextlib
import copy
import itertools
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from fastfeat.exceptions import needs_extra
from fastfeat.io._arrays import ArrayTable
from fastfeat.io._frames import not_numbers, pandas_names
from fastfeat.io._source import (
    ALL,
    COLUMN_RUN,
    FLOAT32,
    FLOAT64,
    Block,
    Blocks,
    Columns,
    Source,
    Table,
    Wanted,
    dense,
)
from fastfeat_kernels.codes import count_keys, find_keys

with needs_extra("tables"):
    import pyarrow as pa
    import pyarrow.compute as pc

__all__ = ["pa", "pc"]

_PROBED = 2048  # strings, to see whether they repeat
_HASH_BASE = 0x100000001B3  # any large odd number
_COPIED_CELLS = 1 << 22  # of a frame, which may have to copy its columns to give one matrix
_SHORT_ROWS = 1024  # below this, a call for each column costs more than its cells
_FLOATS = {pa.float32().id, pa.float64().id}
_WHOLE = {pa.from_numpy_dtype(code).id for code in "?bhiqBHIQ"}
_TEXTS = {pa.string().id, pa.large_string().id, pa.string_view().id}


def is_number(kind: Any) -> bool:
    tests = (
        pa.types.is_integer,
        pa.types.is_floating,
        pa.types.is_boolean,
        pa.types.is_decimal,
        pa.types.is_null,
    )
    return any(test(kind) for test in tests)


def is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.string_view())


def is_date(kind: Any) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def value_type(kind: Any) -> Any:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


def plain(column: Any) -> Any:
    """Return a column in one piece, without a dictionary or views."""
    column = _in_one_piece(column)
    if value_type(column.type) == pa.string_view():
        return plain(column.cast(pa.large_string())) if column.type == pa.string_view() else decoded(column)
    return decoded(column) if pa.types.is_dictionary(column.type) else column


def decoded(column: Any) -> Any:
    return plain(column.dictionary).take(column.indices)


def factorized(column: Any) -> tuple[Any, NDArray[Any]]:
    """Return some values, and each row's int32 position among them, so that slow work is done once a value.

    Every missing cell, NaN included, points at a null. The values of a dictionary may repeat or be unused.
    """
    column = _in_one_piece(column)
    if column.type == pa.null():
        return pa.nulls(1), np.zeros(len(column), np.int32)
    if not pa.types.is_dictionary(column.type):
        column = column.cast(pa.float32()) if column.type == pa.float16() else plain(column)
        column = column.dictionary_encode(null_encoding="encode")
    values, codes = plain(column.dictionary), column.indices.cast(pa.int32())
    if codes.null_count:
        values, codes = pa.concat_arrays([values, pa.nulls(1, values.type)]), codes.fill_null(len(values))
    if pa.types.is_decimal(values.type):
        values = values.cast(pa.float64())
    if pa.types.is_floating(values.type):  # adding 0 turns -0 into 0
        values = pa.array(values.to_numpy(zero_copy_only=False) + 0, from_pandas=True)
    return values, codes.to_numpy()


def _in_one_piece(column: Any) -> Any:
    if not isinstance(column, pa.ChunkedArray):
        return column
    try:
        return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    except pa.ArrowException:  # dictionaries that hold nulls or views cannot be unified
        return pa.chunked_array(map(plain, column.chunks)).combine_chunks()


def floats(column: Any) -> NDArray[Any]:
    """Return a numeric column as float64, with NaN for null."""
    return plain(column).cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def floats_only(table: Any) -> NDArray[Any]:
    """Return the table with zeros in place of the columns that are not floats."""
    blank = np.zeros(len(table))
    return np.column_stack([floats(c) if pa.types.is_floating(c.type) else blank for c in table.columns])


def kinds_of(schema: Any) -> set[Any]:
    """Return the distinct types. Neighbours are compared first, since hashing a type formats its name."""
    return {kind for kind, _ in itertools.groupby(schema.types)}


def all_numbers(schema: Any) -> bool:
    return all(is_number(value_type(kind)) for kind in kinds_of(schema))


def numeric_dtype(schema: Any) -> np.dtype[Any]:
    """Return the dtype of a table's blocks, or raise unless it holds only numbers."""
    kinds = kinds_of(schema)
    for kind in kinds:
        if not is_number(value_type(kind)):
            raise not_numbers(schema.names[schema.types.index(kind)], f"its type is {kind}")
    return FLOAT32 if pa.float32() in kinds and kinds <= {pa.float32(), pa.uint8(), pa.bool_()} else FLOAT64


def to_block(dtype: np.dtype[Any], table: Any) -> NDArray[Any]:
    if not len(table):
        return np.empty(table.shape, dtype)
    kind = pa.from_numpy_dtype(dtype)
    if kinds_of(table.schema) != {kind}:
        table = pa.table([plain(c).cast(kind, safe=False) for c in table.columns], table.column_names)
    batches = table.to_batches() if isinstance(table, pa.Table) else [table]
    batch = batches[0] if len(batches) == 1 else pa.concat_batches(batches)
    return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()


def from_block(names: Sequence[str], block: Block) -> Any:
    return pa.table(list(np.array(dense(block).T, order="C")), names)


def default_names(columns: Columns) -> list[str]:
    return list(columns.names or (f"x{i}" for i in range(columns.width)))


class Cells(NamedTuple):
    """Columns of one type as a matrix, so that one kernel call serves them all. It can stand in for a table."""

    matrix: NDArray[Any]
    texts: Any = None  # distinct Arrow values, if the matrix holds positions among them

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape

    def column(self, position: int) -> Any:
        line = pa.array(self.matrix[:, position].copy(), from_pandas=True)  # a stream may refill the matrix
        return line if self.texts is None else self.texts.take(line)

    def distinct(self) -> tuple[NDArray[Any], ...]:
        """Return the cells that differ in their bits, column after column, their counts, and the columns' starts."""
        keys, counts = np.empty(self.matrix.size, self.matrix.dtype), np.empty(self.matrix.size, np.int64)
        starts = np.zeros(self.shape[1] + 1, np.int64)
        count_keys(bits(self.matrix), _hash_table(self.shape[0]), bits(keys), counts, starts)
        return keys[: starts[-1]], counts[: starts[-1]], starts

    def find(self, keys: NDArray[Any], sizes: Sequence[int]) -> list[NDArray[Any] | None]:
        """Return each cell's position among the `sizes[column]` keys of its column, or None unless all have one."""
        codes, complete = np.empty(self.shape[::-1], np.int32), np.ones(len(sizes), bool)
        starts = np.array([0, *itertools.accumulate(sizes)])
        find_keys(bits(self.matrix), _hash_table(max(sizes)), bits(keys), starts, codes, complete)
        return [line if found else None for line, found in zip(codes, complete, strict=True)]


def bits(array: NDArray[Any]) -> NDArray[Any]:
    """For kernels that only copy or match values, so that one specialisation serves every dtype of a size."""
    return array.view(f"u{array.itemsize}")


def _hash_table(n_keys: int) -> NDArray[Any]:
    """Return one so empty, unless it is large, that few keys collide."""
    return np.full(1 << max(2 * n_keys, min(32 * n_keys, 8191)).bit_length(), -1)


def alike_columns(block: Any) -> Iterator[tuple[Sequence[int], Cells]]:
    """Yield the columns of plain numbers or text in a table or in `Cells`, type by type, with their positions."""
    if isinstance(block, Cells):
        yield range(block.shape[1]), block
        return
    groups: dict[int, dict[int, Any]] = {}
    for position, column in enumerate(block.columns if len(block) else ()):
        kind = column.type.id
        if kind in _FLOATS or (kind in _WHOLE and not column.null_count) or (kind in _TEXTS and _few(column)):
            groups.setdefault(kind, {})[position] = column
    for columns in groups.values():
        joined, texts = pa.chunked_array([c for column in columns.values() for c in column.chunks]), None
        if is_text(joined.type):
            joined = joined.cast(pa.large_string()) if joined.type == pa.string_view() else joined
            if joined.nbytes >= 2**31:  # more than one dictionary may hold
                continue
            encoded = joined.dictionary_encode(null_encoding="encode")
            texts = plain(encoded.chunks[-1].dictionary)
            joined = pa.chunked_array([chunk.indices for chunk in encoded.chunks])
        yield list(columns), Cells(joined.to_numpy().reshape(len(columns), -1).T, texts)


def _few(texts: Any) -> bool:
    """Guess whether a column has so few values that it gains from sharing a dictionary with others."""
    return len(texts) < _SHORT_ROWS or len(texts[:256].unique()) <= 128


def _as_table(names: Sequence[str], cells: Cells) -> Any:
    return pa.table(list(map(cells.column, range(len(names)))), names)


class _MatrixRecords(Table):
    """An array as records, converted a block at a time."""

    in_memory = column_major = True
    min_block_rows = COLUMN_RUN

    def __init__(self, cells: Cells, names: tuple[str, ...] | None, origin: Any) -> None:
        super().__init__(cells.shape, FLOAT64, names)
        self._cells, self.origin = cells, origin
        kind = pa.from_numpy_dtype(cells.matrix.dtype) if cells.texts is None else cells.texts.type
        self.schema, self.converts = pa.schema([(name, kind) for name in default_names(self.columns)]), True

    def read(self, rows: slice = ALL, columns: slice = ALL) -> Block:
        cells = Cells(self._cells.matrix[rows, columns], self._cells.texts)
        return _as_table(self.schema.names[columns], cells) if self.converts else cells


def as_records(source: Source) -> Source:
    names = default_names(source.columns)
    schema = pa.schema(dict.fromkeys(names, pa.from_numpy_dtype(source.dtype)))
    return source.mapped(partial(from_block, names), Blocks(source.columns, source.dtype, schema))


def unconverted(source: Source) -> Source:
    """Return the same records, but as blocks of `Cells` if they are made from a matrix."""
    if isinstance(source, _MatrixRecords):
        source = copy.copy(source)
        source.converts = False
    return source


def as_numbers(source: Source) -> Source:
    dtype = numeric_dtype(source.schema)
    return source.mapped(partial(to_block, dtype), Blocks(source.columns, dtype))


def to_column(values: Any, name: Any) -> Any:
    """Convert one column of a frame or an array. NaN, NaT and None become null."""
    mask = None
    if isinstance(values, np.ndarray):  # numbers are copied, since a stream may refill them
        mask = np.ma.getmask(values) if np.ma.is_masked(values) else None
        values = np.array(values, values.dtype.newbyteorder("="), copy=values.dtype != object or None)
    elif hasattr(getattr(values, "dtype", None), "fill_value"):  # sparse, in pandas
        values = values.to_numpy()
    objects = getattr(values, "dtype", None) == np.dtype(object)
    if objects and len(values) and isinstance(next(iter(values)), str):
        with contextlib.suppress(pa.ArrowException):  # inferring the type takes as long as converting
            return pa.array(values, pa.string(), from_pandas=True, mask=mask)
    try:
        column = pa.array(values, from_pandas=True, mask=mask)
    except (pa.ArrowException, OverflowError) as error:
        raise TypeError(
            f"Column {name!r} must hold values of one kind: each argument must be a string or a number ({error})."
        ) from None
    if getattr(column.type, "tz", None) and objects:
        return _with_own_offsets(column, values)
    return column


def _with_own_offsets(column: Any, times: Any) -> Any:
    """Return times of several zones as text, since Arrow has moved them all to the zone of the first."""
    known = [
        time if present else None for time, present in zip(times, column.is_valid().to_pylist(), strict=True)
    ]
    if len({str(time.tzinfo) for time in known if time}) == 1:
        return column
    return pa.array([time and time.isoformat() for time in known])


def _cells_of(array: Any) -> Cells | None:
    """Return a plain matrix of numbers or of strings as `Cells`."""
    if type(array) is not np.ndarray or not (array.size and array.dtype.isnative and array.flags.aligned):
        return None
    if array.dtype.kind in "biu" or array.dtype in (FLOAT32, FLOAT64):
        return Cells(array)
    if array.dtype.kind not in "OU":
        return None
    order: Any = "F" if array.flags.f_contiguous else "C"
    try:
        if not is_text(pa.array(array[0], from_pandas=True).type):
            return None
        strings, copies = _without_copies(array.ravel(order))
        if copies is None and len(array) >= _SHORT_ROWS:
            return None
        texts, codes = factorized(pa.array(strings, from_pandas=True))
    except (pa.ArrowException, OverflowError):  # a column at a time, they may convert, or else be named
        return None
    if copies is not None:
        codes = copies if len(texts) == len(strings) else codes.take(copies)
    matrix = codes.reshape(array.shape, order=order)
    empty = texts.null_count and (matrix == texts.is_null().index(True).as_py()).all(axis=0).any()
    return Cells(matrix, texts) if is_text(texts.type) and not empty else None  # an empty column has no type


def _without_copies(strings: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """Return fewer strings to convert and each one's position among them, if that is quickly done."""
    if not _PROBED <= len(strings) < 2**31:
        return strings, None
    if strings.dtype == object:
        keys = np.frombuffer(strings.data, np.uintp)  # their addresses
    else:
        letters = strings.view(np.uint32).reshape(len(strings), -1)
        keys = np.einsum("ij,j", letters, np.full(letters.shape[1], _HASH_BASE, np.uint64).cumprod())
    probe = keys[:: len(keys) // _PROBED]
    if 10 * len(np.unique(probe)) > 9 * len(probe):
        return strings, None
    distinct, copies = factorized(pa.array(keys))
    rows = np.empty(len(distinct), np.int32)
    rows[copies] = np.arange(len(copies), dtype=np.int32)
    if strings.dtype != object and (letters[rows].take(copies, 0) != letters).any():  # two share a hash
        return strings, None
    return strings[rows], copies


class Ignoring(Wanted):
    """The `ignored` features will not be looked at, so one that cannot be converted is opened as nulls."""

    ignored: Sequence[int | str] = ()

    def _replace(self, **changes: Any) -> "Ignoring":
        twin = super()._replace(**changes)
        twin.ignored = self.ignored
        return twin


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
        Columns(array.shape[-1] if array.ndim else 0).positions(wanted.side)  # an array has no names
        stand_in = np.broadcast_to(0j if array.dtype.kind == "c" else 0.0, array.shape)
        names, width = None, ArrayTable(stand_in).columns.width  # which checks the shape
        column_at = lambda i: to_column(array[:, i], i)  # noqa: E731
    found = Columns(width, names)
    labels, positions = default_names(found), wanted.positions(found)
    as_it_is = not wanted.side and positions == list(range(width))
    if as_it_is and (cells := _cells_of(array)) and (wanted.records or cells.texts is not None):
        return _MatrixRecords(cells, names, array)
    kept = [labels[i] for i in positions]

    def feature_at(place: int) -> Any:
        try:
            return column_at(positions[place])
        except TypeError:
            chosen = Columns(len(kept), names and tuple(kept))
            if place not in chosen.positions(getattr(wanted, "ignored", ())):
                raise
            return pa.nulls(len(data))

    features = pa.table(list(map(feature_at, range(len(kept)))), kept)
    side = pa.table(list(map(column_at, found.positions(wanted.side))), list(wanted.side))
    records = wanted.records or (wanted.either and not all_numbers(features.schema))
    return ArrowTable(features, side, records, named=names is not None)


class ArrowTable(Table):
    in_memory = column_major = True
    min_block_rows = COLUMN_RUN

    def __init__(self, features: Any, side: Any = None, records: bool = True, named: bool = True) -> None:
        dtype = FLOAT64 if records else numeric_dtype(features.schema)
        super().__init__(features.shape, dtype, tuple(features.column_names) if named else None)
        self._features, self._side = features, side
        self.schema, self.side = (
            features.schema if records else None,
            () if side is None else tuple(side.column_names),
        )
        self.copies = not records

    def read(self, rows: slice = ALL, columns: slice = ALL) -> Block:
        part = self._features[rows]
        part = part if columns == ALL else part.select(range(self.columns.width)[columns])
        return to_block(self.dtype, part) if self.schema is None else part

    def read_side(self, rows: slice) -> Any:
        return self._side[rows]


def to_container(table: Any, kind: str | None, original: Any) -> Any:
    """Return records as a "pandas" or "polars" frame, an "arrow" table, or else an array."""
    if kind == "arrow":
        return table
    if kind == "polars":
        return nw.from_native(table).to_polars()
    if kind == "pandas":
        frame = table.to_pandas(ignore_metadata=True)
        return frame.set_axis(original.index) if nw.dependencies.is_pandas_dataframe(original) else frame
    if all_numbers(table.schema):
        return to_block(numeric_dtype(table.schema), table)
    array = np.empty(table.shape, object, "F")
    for position, column in enumerate(table.columns):
        array[:, position] = (
            plain(column).to_pylist()
            if is_date(column.type)
            else plain(column).to_numpy(zero_copy_only=False)
        )
    return array

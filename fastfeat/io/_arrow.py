"""Arrow's types and columns, and their conversion from and to NumPy."""

import contextlib
import itertools
from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from fastfeat._threads import map_ordered
from fastfeat.exceptions import needs_extra
from fastfeat.io._frames import not_numbers
from fastfeat.io._source import FLOAT32, FLOAT64, Block, Columns, dense

with needs_extra("tables"):
    import pyarrow as pa
    import pyarrow.compute as pc

__all__ = ["pa", "pc"]

_JOINED = 1 << 15  # strings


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
    column = column if column.type == pa.float64() else plain(column).cast(pa.float64(), safe=False)
    return column.to_numpy(zero_copy_only=False)


def matching(texts: Any, pattern: str, ignore_case: bool = False) -> NDArray[Any]:
    """Mark the texts in which the pattern is found, which it never is in a null."""
    found = pc.match_substring_regex(texts, pattern, ignore_case=ignore_case)
    return found.fill_null(False).to_numpy(zero_copy_only=False)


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


def to_column(values: Any, name: Any) -> Any:
    """Convert one column of a frame or an array. NaN, NaT and None become null."""
    mask = None
    if isinstance(values, np.ndarray):  # numbers are copied, since a stream may refill them
        mask = np.ma.getmask(values) if np.ma.is_masked(values) else None
        dtype = values.dtype if values.dtype.isnative else values.dtype.newbyteorder("=")
        values = np.array(values, object if dtype.kind == "T" else dtype, copy=values.dtype != object or None)
        values = uncut(values)
    elif hasattr(getattr(values, "dtype", None), "fill_value"):  # sparse, in pandas
        values = values.to_numpy()
    objects = getattr(values, "dtype", None) == np.dtype(object)
    if objects and len(values) and isinstance(next(iter(values)), str):
        if mask is None and len(values) >= _JOINED and (texts := _split_texts(np.asarray(values))):
            return texts
        with contextlib.suppress(pa.ArrowException, UnicodeError):  # inferring takes as long as converting
            return pa.array(values, pa.string(), from_pandas=True, mask=mask)
    try:
        column = pa.array(values, from_pandas=True, mask=mask)
    except UnicodeError as error:
        raise ValueError(
            f"Column {name!r} holds text that is not valid Unicode ({error}). Read it again in its own encoding."
        ) from None
    except (pa.ArrowException, OverflowError) as error:
        raise TypeError(
            f"Column {name!r} must hold values of one kind: each argument must be a string or a number ({error})."
        ) from None
    if getattr(column.type, "tz", None) and objects:
        return _with_own_offsets(column, values)
    return column


def uncut(values: NDArray[Any]) -> NDArray[Any]:
    """Return contiguous strings of a fixed width as objects if one holds a NUL, at which Arrow would end it."""
    if values.dtype.kind not in "SU":
        return values
    characters = values.view(np.uint8 if values.dtype.kind == "S" else np.uint32)
    return values if np.count_nonzero(characters) == np.char.str_len(values).sum() else values.astype(object)


def _split_texts(strings: NDArray[Any]) -> Any:
    """Return None unless all are strings. Joining them holds the GIL half as long as Arrow's conversion."""

    def convert(start: int) -> Any:
        joined = "\0".join(strings[start : start + _JOINED].tolist())
        return pc.split_pattern(pa.array([joined], pa.string()), "\0").values

    with contextlib.suppress(TypeError, UnicodeError, pa.ArrowException):
        texts = pa.chunked_array(list(map_ordered(convert, range(0, len(strings), _JOINED))))
        return texts if len(texts) == len(strings) else None  # or one holds the separator
    return None


def _with_own_offsets(column: Any, times: Any) -> Any:
    """Return times of several zones as text, since Arrow has moved them all to the zone of the first."""
    known = [
        time if present else None for time, present in zip(times, column.is_valid().to_pylist(), strict=True)
    ]
    if len({str(time.tzinfo) for time in known if time}) == 1:
        return column
    return pa.array([time and time.isoformat() for time in known])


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

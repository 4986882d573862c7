"""Turning whatever the user passed into a source."""

import copy
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np

from fastfeat._config import memory_limit
from fastfeat.io._arrays import ArrayTable, ColumnSubset, SparseTable, is_sparse, table_of
from fastfeat.io._npy import NpyFile, NpyTable
from fastfeat.io._paths import TABLE_FORMATS, as_path, find_files, format_of, split_store, unknown_format
from fastfeat.io._source import Block, Source, Table, Wanted
from fastfeat.io._stores import open_array
from fastfeat.io._streams import Stream

_BLOCK_BYTES = 4 << 20
NUMBERS = Wanted()


@dataclass(frozen=True, eq=False)
class Scan:
    """A source with reading options, made by `scan`. Iterating over it yields its blocks."""

    source: Any
    columns: tuple[int | str, ...] | None = None
    block_rows: int | None = None
    text_options: dict[str, Any] = field(default_factory=dict)

    def __iter__(self) -> Iterator[Block]:
        source = open_source(self)
        for part in source.parts(self.block_rows or max(1, _BLOCK_BYTES // source.row_bytes)):
            yield part.load()

    def batches(self) -> Iterator[Any]:
        """Yield the rows as Arrow tables, with their text and dates."""
        source = open_source(self, Wanted(records=True))
        for part in source.parts(self.block_rows or max(1, _BLOCK_BYTES // source.row_bytes)):
            yield part.load()


def scan(
    source: Any,
    *,
    columns: Sequence[int | str] | None = None,
    block_rows: int | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    na_values: Any = None,
    date_format: str | None = None,
    skip_rows: int | None = None,
    header: bool | None = None,
    text: Sequence[str] | None = None,
    encoding: str | None = None,
) -> Scan:
    """Choose which columns of a source are read, how many rows at a time, and how text files are parsed.

    The result goes wherever `X` does, and also iterates as blocks of numbers.

    Parameters
    ----------
    source : any source
    columns : sequence of str or int, optional
        Names or positions, in the order wanted.
    block_rows : int, optional
        Rows in each block but the last. By default chosen for speed within the memory limit.
    delimiter : str, optional
    decimal : {".", ","}, optional
    skip_rows : int, optional
        Lines above the header, or above the data if there is none.
    header : bool, optional
        These four are found from the file where that is unambiguous.
    na_values : str, number or sequence of them, optional
        What stands for a missing value, besides the usual markers.
    date_format : str, optional
        As for `datetime.strptime`. It applies to the columns that it fits.
    text : sequence of str, optional
        Columns to read as text, in which only an empty cell is missing.
    encoding : str, default="utf-8"

    Examples
    --------
    >>> import numpy as np, fastfeat as ff
    >>> [block.shape for block in ff.scan(np.ones((5, 4)), columns=[0, 2], block_rows=3)]
    [(3, 2), (2, 2)]
    """
    rules = [
        ("block_rows", block_rows, "a positive integer", lambda n: isinstance(n, Integral) and int(n) > 0),
        ("skip_rows", skip_rows, "a number of lines", lambda n: isinstance(n, Integral) and int(n) >= 0),
        ("delimiter", delimiter, "one character", lambda d: isinstance(d, str) and len(d.encode()) == 1),
        ("decimal", decimal, "'.' or ','", lambda mark: mark in (".", ",")),
        ("header", header, "True, False", lambda flag: isinstance(flag, bool)),
    ]
    for name, value, rule, holds in rules:
        if value is not None and not holds(value):
            raise ValueError(f"{name} must be {rule} or None; got {value!r}.")
    if isinstance(columns, str | int):
        raise TypeError(f"columns must be a list of names or positions; write columns=[{columns!r}].")
    given = {"delimiter": delimiter, "decimal": decimal, "date_format": date_format, "skip_rows": skip_rows}
    given |= {"header": header, "encoding": encoding}
    options: dict[str, Any] = {name: value for name, value in given.items() if value is not None}
    options |= {n: as_tuple(v) for n, v in [("na_values", na_values), ("text", text)] if v is not None}
    if isinstance(source, Scan):
        if columns is not None and source.columns is not None:
            raise ValueError("This scan already selects columns; select them once.")
        columns, options = source.columns if columns is None else columns, source.text_options | options
        source, block_rows = source.source, block_rows or source.block_rows
    return Scan(source, None if columns is None else tuple(columns), block_rows, options)


def as_tuple(values: Any) -> tuple[Any, ...]:
    return () if values is None else (values,) if np.isscalar(values) else tuple(values)


def is_dask(data: Any) -> bool:
    return hasattr(data, "__dask_graph__")


def is_streamed(data: Any) -> bool:
    """Return whether `data` is something that only a source can read, rather than an object in memory."""
    if isinstance(data, np.ndarray):
        return isinstance(data, np.memmap) and 2 * data.nbytes > memory_limit()
    lazy = (
        callable(data)
        or is_dask(data)
        or hasattr(type(data), "collect_batches")
        or (hasattr(type(data), "attrs") and hasattr(type(data), "chunks"))
    )
    return lazy or isinstance(data, str | os.PathLike | Scan | Source | Iterator)


def unwrapped(data: Any) -> Any:
    return data.source if isinstance(data, Scan) else data


def open_source(data: Any, wanted: Wanted = NUMBERS) -> Source:
    """Return `data` as a source of numbers, or of records if those are wanted."""
    if (
        type(data) is np.ndarray
        and wanted.columns is None
        and not (wanted.records or wanted.side)
        and (not wanted.either or data.dtype.kind in "biufc")
    ):
        return ArrayTable(data, wanted.flatten)
    if isinstance(data, Scan):
        data = scan(data, columns=wanted.columns)
        source = copy.copy(_open(data.source, wanted._replace(columns=data.columns), data.text_options))
        source.block_rows = data.block_rows
    else:
        source = _open(data, wanted, {})
    fresh_stream = isinstance(source, Stream) and not isinstance(
        unwrapped(data), Source
    )  # asking would read it
    if fresh_stream or wanted.records == (source.schema is not None):
        return source
    from fastfeat.io import _arrow, _records

    if wanted.either and not (wanted.records or _arrow.all_numbers(source.schema)):
        return source
    return _records.as_records(source) if wanted.records else _records.as_numbers(source)


def _open(data: Any, wanted: Wanted, text_options: dict[str, Any]) -> Source:
    if isinstance(data, Source) and wanted.columns is None:
        return data
    if isinstance(data, str | os.PathLike):
        return _open_path(data, wanted, text_options)
    if isinstance(data, Iterator) or callable(data):
        return Stream(data, partial(_tables_of, wanted, text_options))
    if text_options:
        raise ValueError(f"{', '.join(text_options)} can be set only for text files.")
    if is_dask(data):
        from fastfeat.io._dask import DaskSource

        return DaskSource(data, partial(open_source, wanted=wanted))
    if "polars" in sys.modules and isinstance(data, sys.modules["polars"].LazyFrame):
        from fastfeat.io._batches import Batches
        from fastfeat.io._columnar import PolarsReader

        return Batches([PolarsReader(data)], wanted)
    return _open_table(data, wanted)


def _tables_of(wanted: Wanted, text_options: dict[str, Any], chunk: Any) -> Iterator[Table]:
    """Open one chunk of a stream, which may itself be a file of many blocks."""
    source = open_source(scan(chunk, **text_options) if text_options else chunk, wanted)
    if isinstance(source, Table):
        yield source
        return
    for part in source.parts(max(1, _BLOCK_BYTES // source.row_bytes)):
        if source.schema is None and not source.side:
            table = table_of(part.load())
        else:
            from fastfeat.io._arrow import default_names, from_block
            from fastfeat.io._records import ArrowTable

            block = part.load() if source.schema else from_block(default_names(source.columns), part.load())
            table = ArrowTable(
                block, part.side() if part.side and source.side else None, source.schema is not None
            )
        table.columns = source.columns
        yield table


def _open_path(name: str | os.PathLike[str], wanted: Wanted, text_options: dict[str, Any]) -> Source:
    pattern = as_path(name)
    store = split_store(pattern)
    root, files = (store[0], [store[0]]) if store else find_files(pattern)
    kind = format_of(files[0])
    if kind is None:
        raise unknown_format(files[0])
    if text_options and kind != "text":
        raise ValueError(f"{', '.join(text_options)} can be set only for text files.")
    if kind in TABLE_FORMATS:
        from fastfeat.io import _batches, _columnar, _csv, _csv_layout

        if kind == "text":
            options = _csv_layout.TextOptions(**text_options, text_dates=wanted.text_dates)
            return _batches.Batches([_csv.CsvReader(file, options) for file in files], wanted, pattern)
        reader: Any = _columnar.ArrowReader
        if kind == "parquet":
            reader = partial(_columnar.ParquetReader, alone=len(files) == 1)
        return _batches.Batches(
            list(map(reader, files, _columnar.partition_keys(root, files))), wanted, pattern
        )
    if len(files) > 1:
        return Stream(partial(iter, files), partial(_tables_of, wanted, {}))
    data = open_array(*store) if store else NpyFile(files[0])
    table = _open_table(
        data.row_major() if isinstance(data, NpyFile) and len(data.shape) > 2 else data, wanted
    )
    table.stored_in = files[0]
    return table


def _frames() -> Any:
    from fastfeat.io import _frames  # only frames need narwhals

    return _frames


def _open_table(data: Any, wanted: Wanted) -> Table:
    table: Table
    first = data[0] if isinstance(data, list | tuple) and data else None
    if isinstance(first, str | os.PathLike) or (getattr(first, "ndim", 0) == 2 and not wanted.flatten):
        way_out = "Reshape your data into rows; for blocks or paths, pass lambda: iter(X)."
        raise ValueError(f"A list is read as one array, and expected to be a 2D one. {way_out}")
    if "pyarrow" in sys.modules and isinstance(data, sys.modules["pyarrow"].RecordBatch):
        data = sys.modules["pyarrow"].table(data)
    sliceable = isinstance(getattr(data, "dtype", None), np.dtype) and hasattr(data, "__getitem__")
    stored = (
        isinstance(data, Table | NpyFile | np.memmap)
        or is_sparse(data)
        or (sliceable and not isinstance(data, np.ndarray))
    )
    if not stored and (
        wanted.records or wanted.side or (wanted.either and not _frames().is_all_numbers(data))
    ):
        from fastfeat.io._records import open_in_memory

        return open_in_memory(data, wanted)
    if (
        stored
        and not isinstance(data, Table)
        and (wanted.records or (wanted.either and data.dtype.kind not in "biufc"))
    ):
        from fastfeat.io._records import MatrixRecords

        return MatrixRecords(data, wanted)

    if isinstance(data, Table):
        table = data
    elif isinstance(data, NpyFile):
        table = NpyTable(data, wanted.flatten)
    elif is_sparse(data):
        table = SparseTable(data, wanted.sparse)
    elif sliceable:
        table = ArrayTable(data, wanted.flatten)
    else:
        if frame := _frames().open_frame(data, wanted):
            return frame
        table = ArrayTable(np.asarray(data), wanted.flatten)
    table.columns.positions(wanted.side)
    return table if wanted.columns is None else ColumnSubset(table, wanted.columns)

"""Turning whatever the user passed into a source."""

import copy
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from fastfeat.io._arrays import ArrayTable, ColumnSubset, SparseTable, is_sparse
from fastfeat.io._npy import NpyFile, NpyTable
from fastfeat.io._source import Block, Source, Table
from fastfeat.io._streams import Stream

_BLOCK_BYTES = 4 << 20


@dataclass(frozen=True, eq=False)
class Scan:
    """A source with reading options, made by `scan`. Iterating over it yields its blocks."""

    source: Any
    columns: tuple[int | str, ...] | None
    block_rows: int | None

    def __iter__(self) -> Iterator[Block]:
        source = open_source(self)
        for part in source.parts(self.block_rows or max(1, _BLOCK_BYTES // source.row_bytes)):
            yield part.load()


def scan(source: Any, *, columns: Sequence[int | str] | None = None, block_rows: int | None = None) -> Scan:
    """Choose which columns of a source are read, and how many rows at a time.

    The result goes wherever `X` does, and also iterates as blocks of numbers.

    Parameters
    ----------
    source : array, frame, sparse matrix, path, iterator of blocks, or callable returning one
    columns : sequence of str or int, optional
        Names or positions, in the order wanted.
    block_rows : int, optional
        Rows in each block but the last. By default chosen for speed within the memory limit.

    Examples
    --------
    >>> import numpy as np, fastfeat as ff
    >>> [block.shape for block in ff.scan(np.ones((5, 4)), columns=[0, 2], block_rows=3)]
    [(3, 2), (2, 2)]
    """
    if block_rows is not None and not (isinstance(block_rows, Integral) and block_rows > 0):
        raise ValueError(f"block_rows must be a positive integer or None; got {block_rows!r}.")
    if isinstance(columns, str | int):
        raise TypeError(f"columns must be a list of names or positions; write columns=[{columns!r}].")
    if isinstance(source, Scan):
        if columns is not None and source.columns is not None:
            raise ValueError("This scan already selects columns; select them once.")
        columns = source.columns if columns is None else columns
        source, block_rows = source.source, block_rows or source.block_rows
    return Scan(source, None if columns is None else tuple(columns), block_rows)


def open_source(data: Any, columns: Sequence[int | str] | None = None, flatten: bool = False) -> Source:
    """Return `data` as a source. With `flatten`, a row may have any shape."""
    if type(data) is np.ndarray and columns is None:
        return ArrayTable(data, flatten)
    if isinstance(data, Source) and columns is None:
        return data
    if isinstance(data, Scan):
        source = copy.copy(open_source(data.source, data.columns, flatten))
        source.block_rows = data.block_rows
        return source
    if isinstance(data, Iterator) or callable(data):
        return Stream(data, partial(_open_table, columns=columns, flatten=flatten))
    return _open_table(data, columns, flatten)


def _open_table(data: Any, columns: Sequence[int | str] | None, flatten: bool) -> Table:
    table: Table
    if isinstance(data, Scan):
        data = scan(data, columns=columns)
        return _open_table(data.source, data.columns, flatten)
    first = data[0] if isinstance(data, list | tuple) and data else None
    if isinstance(first, str | os.PathLike) or (getattr(first, "ndim", 0) == 2 and not flatten):
        raise ValueError("A list is read as one array. For blocks or paths, pass lambda: iter(X).")
    if isinstance(data, str | os.PathLike):
        data = NpyFile(npy_path(data))
        data = data.row_major() if len(data.shape) > 2 else data

    if isinstance(data, Table):
        table = data
    elif isinstance(data, np.ndarray):
        table = ArrayTable(data, flatten)
    elif isinstance(data, NpyFile):
        table = NpyTable(data, flatten)
    elif is_sparse(data):
        table = SparseTable(data)
    else:
        from fastfeat.io._frames import open_frame  # only frames need narwhals

        if frame := open_frame(data, columns):
            return frame
        sliceable = isinstance(getattr(data, "dtype", None), np.dtype) and hasattr(data, "__getitem__")
        table = ArrayTable(data if sliceable else np.asarray(data), flatten)
    return table if columns is None else ColumnSubset(table, columns)


def npy_path(name: str | os.PathLike[str]) -> Path:
    path = Path(name).expanduser()
    if path.suffix.lower() != ".npy":
        raise ValueError(f"Only .npy files are read and written by path; got {str(path)!r}.")
    return path

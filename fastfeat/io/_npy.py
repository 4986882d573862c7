"""Reading and writing `.npy` files in pieces.

Blocks are read rather than mapped: it is as fast, keeps the resident size flat, and turns a file that
shrinks under the reader into an error instead of a bus fault.
"""

import functools
import io
import math
import os
import threading
from collections.abc import Iterable
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, Self

import numpy as np
from numpy.lib import format as npy_format
from numpy.typing import NDArray

from fastfeat.io._arrays import as_block
from fastfeat.io._source import ALL, COLUMN_RUN, Block, Table

_SHORT_HEADER, _LONG_HEADER = 128, 1 << 16  # the usual length, and more than NumPy accepts


def _identity(descriptor: int) -> tuple[int, int, int]:
    status = os.fstat(descriptor)
    return status.st_size, status.st_mtime_ns, status.st_ino


def _read_header(file: IO[bytes]) -> bytes:
    start = file.read(_SHORT_HEADER)
    length = int.from_bytes(start[8 : 10 if start[6:8] == b"\1\0" else 12], "little")
    return start if length + 10 == len(start) else start + file.read(min(length, _LONG_HEADER))


@functools.lru_cache(maxsize=32)
def _parse_header(start: bytes) -> tuple[tuple[int, ...], bool, np.dtype[Any], int]:
    """Return the shape, whether it is column-major, the dtype, and where the values begin."""
    file = io.BytesIO(start)
    first = npy_format.read_magic(file) == (1, 0)
    read = npy_format.read_array_header_1_0 if first else npy_format.read_array_header_2_0
    shape, column_major, dtype = read(file)
    if min(shape, default=0) < 0:
        raise ValueError(f"its shape is {shape}")
    return shape, column_major, dtype, file.tell()


class NpyFile:
    def __init__(self, path: Path) -> None:
        self.path = path.absolute()
        with open(path, "rb", buffering=0) as file:
            try:
                shape, self.column_major, self.dtype, self._offset = _parse_header(_read_header(file))
            except (ValueError, SyntaxError, TypeError, TokenError) as error:
                raise ValueError(f"{path} is truncated or not a .npy file: {error}") from error
            self._identity = _identity(file.fileno())
        if self.dtype.hasobject:
            raise ValueError(f"{path} holds pickled objects, which are never loaded. Save it as numbers.")
        expected = self._offset + math.prod(shape) * self.dtype.itemsize
        if self._identity[0] < expected:
            raise ValueError(
                f"{path} is truncated: it has {self._identity[0]:,} bytes, but {shape} needs {expected:,}."
            )
        self.shape: tuple[int, ...] = shape

    def read_into(self, pieces: Iterable[tuple[int, NDArray[Any]]]) -> None:
        """Fill each contiguous array with the values stored from its position on."""
        with self.path.open("rb") as file:
            complete = True
            for position, piece in pieces:
                file.seek(self._offset + int(position) * self.dtype.itemsize)
                complete &= file.readinto(piece.view(np.uint8).data) == piece.nbytes
            if not complete or _identity(file.fileno()) != self._identity:
                raise ValueError(f"{self.path} was changed or truncated while it was being read.")

    def read(self) -> NDArray[Any]:
        values = np.empty(math.prod(self.shape), self.dtype)
        self.read_into([(0, values)])
        return values.reshape(self.shape, order="F" if self.column_major else "C")

    def __getitem__(self, index: tuple[slice, slice]) -> NDArray[Any]:
        """Read some adjacent rows and columns of a matrix."""
        shape = self.shape[0], math.prod(self.shape[1:])  # pictures are flattened
        axes = [(range(length), part) for length, part in zip(shape, index, strict=True)]
        (all_lines, lines), (whole_line, span) = axes[::-1] if self.column_major else axes
        wanted_lines, wanted_span = all_lines[lines], whole_line[span]
        values = np.empty((len(wanted_lines), len(wanted_span)), self.dtype)
        positions = (line * len(whole_line) + wanted_span.start for line in wanted_lines)
        pieces = values.reshape(1, -1) if wanted_span == whole_line else values
        self.read_into(zip(positions, pieces, strict=False))
        return values.T if self.column_major else values

    def row_major(self) -> Self | NDArray[Any]:
        """Return this file, or a map of it if its pictures' rows are not stored in one piece."""
        return np.load(self.path, mmap_mode="r") if self.column_major else self


class NpyTable(Table):
    def __init__(self, file: NpyFile, flatten: bool = False) -> None:
        super().__init__(file.shape, file.dtype, flatten=flatten)
        self._file, self.origin = file, file.path
        self.min_block_rows = COLUMN_RUN if file.column_major else 1

    @property
    def row_bytes(self) -> int:
        return self.columns.width * max(self.dtype.itemsize, self._file.dtype.itemsize)

    def read(self, rows: slice = ALL, columns: slice = ALL) -> Block:
        return as_block(self._file[rows, columns], self.dtype)


class NpyWriter:
    """Takes pieces in any order and from any thread."""

    def __init__(self, file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype[Any]) -> None:
        self._file, self._shape, self._dtype, self._lock = file, shape, dtype, threading.Lock()
        self.set_length(shape[0])
        self._offset = file.tell()

    def set_length(self, n_rows: int) -> None:
        """Write the header, which NumPy pads so that any length fits in the same place."""
        header = {"descr": self._dtype.str, "fortran_order": False, "shape": (n_rows, *self._shape[1:])}
        self._file.seek(0)
        npy_format.write_array_header_1_0(self._file, header)

    def write(self, position: int, values: NDArray[Any]) -> None:
        with self._lock:
            self._file.seek(self._offset + position * self._dtype.itemsize)
            self._file.write(values.view(np.uint8).data)

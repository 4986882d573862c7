"""Reading `.npy` files.

Blocks are read rather than mapped: it is as fast, keeps the resident size flat, and turns a file that
shrinks under the reader into an error instead of a bus fault.
"""

import math
import os
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy_format

from fastfeat.io._arrays import as_block
from fastfeat.io._source import ALL, COLUMN_RUN, Block, Table


def _identity(descriptor: int) -> tuple[int, int, int]:
    status = os.fstat(descriptor)
    return status.st_size, status.st_mtime_ns, status.st_ino


class NpyTable(Table):
    def __init__(self, path: Path) -> None:
        self.origin = path.absolute()
        with path.open("rb") as file:
            try:
                version = npy_format.read_magic(file)
                read = (
                    npy_format.read_array_header_1_0
                    if version == (1, 0)
                    else npy_format.read_array_header_2_0
                )
                shape, self._column_major, self._stored = read(file)
                if min(shape, default=0) < 0:
                    raise ValueError(f"its shape is {shape}")
            except (ValueError, SyntaxError, TypeError, TokenError) as error:
                raise ValueError(f"{path} is truncated or not a .npy file: {error}") from error
            self._offset, self._identity = file.tell(), _identity(file.fileno())
        if self._stored.hasobject:
            raise ValueError(f"{path} holds pickled objects, which are never loaded. Save it as numbers.")
        expected = self._offset + math.prod(shape) * self._stored.itemsize
        if self._identity[0] < expected:
            raise ValueError(
                f"{path} is truncated: it has {self._identity[0]:,} bytes, but {shape} needs {expected:,}."
            )
        super().__init__(shape, self._stored)
        self.min_block_rows = COLUMN_RUN if self._column_major else 1

    @property
    def row_bytes(self) -> int:
        return self.columns.width * max(self.dtype.itemsize, self._stored.itemsize)

    def read(self, rows: slice = ALL, columns: slice = ALL) -> Block:
        axes = [(range(self.n_rows), rows), (range(self.columns.width), columns)]
        (all_lines, lines), (whole_line, span) = axes[::-1] if self._column_major else axes
        wanted_lines, wanted_span = all_lines[lines], whole_line[span]
        values = np.empty((len(wanted_lines), len(wanted_span)), self._stored)
        pieces = values.reshape(1, -1) if wanted_span == whole_line else values
        with self.origin.open("rb") as file:
            complete = True
            for line, piece in zip(wanted_lines, pieces.view(np.uint8), strict=False):
                file.seek(self._offset + (line * len(whole_line) + wanted_span.start) * values.itemsize)
                complete &= file.readinto(piece) == piece.size
            if not complete or _identity(file.fileno()) != self._identity:
                raise ValueError(f"{self.origin} was changed or truncated while it was being read.")
        return as_block(values.T if self._column_major else values, self.dtype)

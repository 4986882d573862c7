"""Where transformed blocks go: a new array, the user's array, or a file."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._config import require_memory
from fastfeat.io._npy import NpyWriter
from fastfeat.io._scan import npy_path
from fastfeat.io._source import Source

Fill = Callable[[NDArray[Any]], None]


class Sink:
    """Takes blocks in any order and from any thread. This one keeps them until their number is known."""

    def __init__(self, width: int, dtype: np.dtype[Any]) -> None:
        self.width, self.dtype = width, dtype
        self._blocks: dict[int, NDArray[Any]] = {}

    def write(self, start: int, stop: int, fill: Fill) -> None:
        """Have `fill` write rows `start` to `stop` into a C-contiguous array, and store them."""
        block = np.empty((stop - start, self.width), self.dtype)
        fill(block)
        self._store(start, block)

    def _store(self, start: int, block: NDArray[Any]) -> None:
        self._blocks[start] = block

    def reserve(self, n_rows: int) -> None:
        """Refuse, on the caller's thread, a result that has grown too long."""
        require_memory(
            n_rows * self.width * self.dtype.itemsize, "The result", "Stream it to a file with out="
        )

    def finish(self, n_rows: int) -> NDArray[Any]:
        return np.concatenate([self._blocks[start] for start in sorted(self._blocks)])


class _ArraySink(Sink):
    def __init__(self, array: NDArray[Any], width: int, dtype: np.dtype[Any]) -> None:
        super().__init__(width, dtype)
        self._array = array

    def write(self, start: int, stop: int, fill: Fill) -> None:
        if self._array.dtype == self.dtype and self._array.flags.carray:
            fill(self._array[start:stop])
        else:
            super().write(start, stop, fill)

    def _store(self, start: int, block: NDArray[Any]) -> None:
        self._array[start : start + len(block)] = block

    def reserve(self, n_rows: int) -> None:
        if n_rows > len(self._array):
            raise ValueError(f"out has {len(self._array)} rows, but X has more.")

    def finish(self, n_rows: int) -> NDArray[Any]:
        if n_rows != len(self._array):
            raise ValueError(f"out has {len(self._array)} rows, but X has {n_rows}.")
        return self._array


class _NpySink(Sink):
    def __init__(self, file: IO[bytes], width: int, dtype: np.dtype[Any]) -> None:
        super().__init__(width, dtype)
        self.writer = NpyWriter(file, (0, width), dtype)

    def _store(self, start: int, block: NDArray[Any]) -> None:
        self.writer.write(start * self.width, block)

    def reserve(self, n_rows: int) -> None:
        pass


@contextlib.contextmanager
def atomic_file(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file that takes the place of `path` only if the block ends without an error."""
    path = path.resolve()  # through a link, as an ordinary write would go
    draft = path.with_name(f".{path.name[:100]}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                shutil.copymode(path, draft)  # before any data, so that a private file stays private
            yield file
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def out_path(out: str | os.PathLike[str]) -> Path:
    path = npy_path(out)
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The folder of out, {str(path.parent)!r}, does not exist.")
    if path.is_dir():
        raise IsADirectoryError(f"out, {str(path)!r}, is a folder.")
    return path


def check_out(out: Any, source: Source) -> None:
    """Refuse an `out` that could never be written, or that would overwrite the input."""
    if out is None:
        return
    if isinstance(out, str | os.PathLike):
        out = out_path(out)
    elif not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a .npy path or a NumPy array; got {type(out).__name__}.")
    elif out.dtype.kind != "f" or not out.flags.writeable:
        raise ValueError(f"out must be a writable array of floats; got {out.dtype}, {out.flags.writeable=}.")
    source.protect_from(out)


def write_to(
    out: Any, source: Source, width: int, dtype: np.dtype[Any], produce: Callable[[Sink], int]
) -> Any:
    """Open the sink for `out`, let `produce` fill it and count the rows, and return the result."""
    check_out(out, source)
    if isinstance(out, str | os.PathLike):
        path = npy_path(out)
        with atomic_file(path) as file:
            npy = _NpySink(file, width, dtype)
            npy.writer.set_length(produce(npy))
        return np.load(path, mmap_mode="r")
    sink = Sink(width, dtype)
    if out is None and source.n_rows is not None:
        sink.reserve(source.n_rows)
        out = np.empty((source.n_rows, width), dtype)
    if out is not None:
        if out.ndim != 2 or out.shape[1] != width or source.n_rows not in (None, len(out)):
            raise ValueError(f"out must have shape ({source.n_rows or 'n_rows'}, {width}); got {out.shape}.")
        sink = _ArraySink(out, width, dtype)
    return sink.finish(produce(sink))

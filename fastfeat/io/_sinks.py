"""Where transformed blocks go: a new array, the user's array, or a file."""

import os
import threading
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastfeat._buffers import new_result
from fastfeat._config import require_memory
from fastfeat.io._atomic import atomic_file, writable_path
from fastfeat.io._npy import NpyWriter
from fastfeat.io._paths import TABLE_FORMATS, format_of, split_store, unknown_format
from fastfeat.io._scan import unwrapped
from fastfeat.io._source import Source, refuse_overlap

Fill = Callable[[NDArray[Any]], None]


class Output(NamedTuple):
    width: int
    dtype: np.dtype[Any]
    any_layout: bool = False  # whether the transform can fill columns as well as rows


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
    def __init__(self, array: Any, output: Output) -> None:
        super().__init__(output.width, output.dtype)
        self._array, self._lock = array, threading.Lock()
        self._direct = (
            isinstance(array, np.ndarray)
            and array.dtype == output.dtype
            and array.flags.aligned
            and (array.flags.c_contiguous or (output.any_layout and array.flags.f_contiguous))
        )

    def write(self, start: int, stop: int, fill: Fill) -> None:
        if self._direct:
            fill(self._array[start:stop])
        else:
            super().write(start, stop, fill)

    def _store(self, start: int, block: NDArray[Any]) -> None:
        with self._lock:  # two writers to one Zarr chunk would lose rows
            self._array[start : start + len(block)] = block

    def reserve(self, n_rows: int) -> None:
        if n_rows > self._array.shape[0]:
            raise ValueError(f"out has {self._array.shape[0]} rows, but X has more.")

    def finish(self, n_rows: int) -> NDArray[Any]:
        if n_rows != self._array.shape[0]:
            raise ValueError(f"out has {self._array.shape[0]} rows, but X has {n_rows}.")
        return self._array


class _NpySink(Sink):
    def __init__(self, file: IO[bytes], width: int, dtype: np.dtype[Any]) -> None:
        super().__init__(width, dtype)
        self.writer = NpyWriter(file, (0, width), dtype)

    def _store(self, start: int, block: NDArray[Any]) -> None:
        self.writer.write(start * self.width, block)

    def reserve(self, n_rows: int) -> None:
        pass


def out_path(out: str | os.PathLike[str]) -> Path:
    if (store := split_store(Path(out))) and store[1]:
        raise ValueError(f"To write within {store[0]}, create an array there and pass it as out.")
    path = writable_path(out, may_be_folder=format_of(Path(out)) == "zarr")
    if not format_of(path):
        raise unknown_format(path)
    return path


def check_out(out: Any, source: Source, y: Any = None) -> None:
    """Refuse an `out` that could never be written, or that would overwrite the input."""
    if out is None:
        return
    if isinstance(out, str | os.PathLike):
        out = out_path(out)
    elif not (isinstance(getattr(out, "dtype", None), np.dtype) and hasattr(out, "__setitem__")):
        raise TypeError(f"out must be a path, or a NumPy, HDF5 or Zarr array; got {type(out).__name__}.")
    elif out.dtype.kind != "f" or (isinstance(out, np.ndarray) and not out.flags.writeable):
        raise ValueError(f"out must be a writable array of floats; got one of {out.dtype}.")
    source.protect_from(out)
    refuse_overlap(out, Path(y) if isinstance(y := unwrapped(y), str | os.PathLike) else y)


def kept_columns(keep: Any, out: Any) -> tuple[str, ...]:
    if keep is None:
        return ()
    if not (isinstance(out, str | os.PathLike) and format_of(Path(out)) in TABLE_FORMATS):
        raise ValueError("keep copies columns into a table, so out must be a Parquet, Arrow or CSV path.")
    return (keep,) if isinstance(keep, str) else tuple(keep)


def is_written_in_order(out: Any) -> bool:
    """Return whether `out` is a file to which blocks are appended."""
    return isinstance(out, str | os.PathLike) and format_of(Path(out)) != "npy"


def write_to(out: Any, source: Source, output: Output, produce: Callable[[Sink], int]) -> Any:
    """Open the sink for `out`, let `produce` fill it and count the rows, and return the result."""
    check_out(out, source)
    width, dtype = output.width, output.dtype
    if isinstance(out, str | os.PathLike):
        path = out_path(out)
        with atomic_file(path) as file:
            npy = _NpySink(file, width, dtype)
            npy.writer.set_length(produce(npy))
        return np.load(path, mmap_mode="r")
    sink = Sink(width, dtype)
    if out is None and source.n_rows is not None:
        sink.reserve(source.n_rows)
        out = new_result((source.n_rows, width), dtype, output.any_layout and source.column_major)
    if out is not None:
        if out.shape[1:] != (width,) or source.n_rows not in (None, out.shape[0]):
            raise ValueError(f"out must have shape ({source.n_rows or 'n_rows'}, {width}); got {out.shape}.")
        sink = _ArraySink(out, output)
    return sink.finish(produce(sink))

"""pandas and polars frames and Arrow tables as sources."""

import contextlib
import sys
from abc import abstractmethod
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from fastfeat.io._arrays import as_block
from fastfeat.io._source import (
    ALL,
    COLUMN_RUN,
    FLOAT32,
    FLOAT64,
    UINT8,
    Block,
    Columns,
    Table,
    Wanted,
    block_dtype,
    refuse_overlap,
)

_MANY_CELLS = 1 << 20
_PLAIN = {"Float64", "Float32", "Int64", "Int32"}


def _is_frame_of(library: str, data: Any) -> bool:
    return library in sys.modules and isinstance(data, sys.modules[library].DataFrame)


def open_frame(data: Any, wanted: Wanted) -> Table | None:
    """Return `data` as a source, or None if it is not a frame."""
    is_pandas = _is_frame_of("pandas", data)
    frame = data if is_pandas else _other_frame(data)
    if frame is None:
        return None
    columns = wanted.columns
    if any(name in frame.columns for name in wanted.without):
        columns = wanted.positions(Columns(frame.shape[1], tuple(frame.columns)))
    return (_PandasTable if is_pandas else _OtherTable)(frame, columns)


def not_numbers(name: Any, reason: object) -> ValueError:
    return ValueError(
        f"Column {name!r} must hold numbers ({reason}). "
        "Encode it, or leave it out with fastfeat.scan(X, columns=...)."
    )


def pandas_names(frame: Any) -> tuple[str, ...] | None:
    names = tuple(frame.columns.tolist())
    kinds = {issubclass(kind, str) for kind in set(map(type, names))}
    if len(kinds) == 2:
        raise TypeError(
            "Column names must be all strings or none, so that they can be checked later. "
            "Convert them with X.columns = X.columns.astype(str)."
        )
    return names if kinds == {True} else None


def _common(dtypes: set[np.dtype[Any]]) -> np.dtype[Any]:
    return np.result_type(*dtypes) if dtypes else FLOAT64


class _FrameTable(Table):
    in_memory = column_major = True
    min_block_rows = COLUMN_RUN
    _view: NDArray[Any] | None = None  # the matrix that the frame wraps, which NumPy cuts sooner

    def _use_view(self, view: NDArray[Any]) -> None:
        self._view, self.copies = view, view.dtype != self.dtype

    def read(self, rows: slice = ALL, columns: slice = ALL) -> Block:
        if self._view is None:
            return self._from_frame(rows, columns)
        return as_block(self._view[rows, columns], self.dtype)

    @abstractmethod
    def _from_frame(self, rows: slice, columns: slice) -> Block: ...


class _PandasTable(_FrameTable):
    """Not through narwhals, which visits every column where pandas hands over whole blocks without a copy."""

    def __init__(self, frame: Any, wanted: Sequence[int | str] | None) -> None:
        if wanted is not None:
            for position, label in enumerate(frame.columns):
                if isinstance(label, Integral) and label != position and label in wanted:
                    raise ValueError(f"Column {label} could be a label or a position. Select it in pandas.")
            frame = frame.iloc[:, Columns(frame.shape[1], pandas_names(frame)).positions(wanted)]
        column_dtypes = frame.dtypes.tolist()
        stored = set(column_dtypes)
        nullable = not all(isinstance(dtype, np.dtype) and dtype.kind != "O" for dtype in stored)
        for dtype in stored:
            if dtype.kind not in "biufc" and dtype != np.dtype(object):
                raise not_numbers(frame.columns[column_dtypes.index(dtype)], f"its dtype is {dtype}")
        dtype = _common({block_dtype(getattr(d, "numpy_dtype", getattr(d, "subtype", d))) for d in stored})
        super().__init__(frame.shape, FLOAT64 if nullable and dtype == UINT8 else dtype, pandas_names(frame))
        self._frame = frame
        self._arrays = [(name, column.array) for name, column in frame.items()] if nullable else []
        if (
            stored == {self.dtype}
            and frame.size > _MANY_CELLS
            and np.may_share_memory(*map(self.read, [slice(1)] * 2))
        ):
            self._use_view(self.read())

    def protect_from(self, out: Any) -> None:
        refuse_overlap(out, self.read(slice(1)))  # a view, if the frame wraps an array

    def _from_frame(self, rows: slice, columns: slice) -> Block:
        if not self._arrays:
            part = self._frame if columns == ALL else self._frame.iloc[:, columns]
            part = part if len(range(self.n_rows)[rows]) == self.n_rows else part.iloc[rows]
            return as_block(part.to_numpy(self.dtype), self.dtype)
        block = np.empty((len(range(self.n_rows)[rows]), len(self._arrays[columns])), self.dtype, order="F")
        for position, (name, column) in enumerate(self._arrays[columns]):
            try:
                if column.dtype.kind == "O" and any(isinstance(value, str) for value in column[rows]):
                    raise ValueError("it holds text")
                block[:, position] = column[rows].to_numpy(self.dtype, na_value=np.nan)
            except (TypeError, ValueError) as error:
                raise not_numbers(name, error) from error
        return block


def _other_frame(data: Any) -> Any:
    """Return a frame with polars' interface, or None. Wrapping polars' own takes longer than a small fit."""
    if _is_frame_of("polars", data):
        return data
    frame = nw.from_native(data, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def _kinds(frame: Any) -> dict[str, Any]:
    """Return one dtype of each kind, by the name that polars and narwhals share."""
    dtypes = frame.schema.dtypes() if isinstance(frame, nw.DataFrame) else frame.dtypes
    return {kind.__name__: dtype for kind, dtype in dict(zip(map(type, dtypes), dtypes, strict=True)).items()}


def _view_of(frame: Any) -> NDArray[Any] | None:
    """Return the matrix of floats or integers that a polars frame wraps, if it does."""
    if (
        isinstance(frame, nw.DataFrame)
        or not frame.width
        or type(frame.to_series().dtype).__name__ not in _PLAIN
    ):
        return None
    try:
        return frame.to_numpy(allow_copy=False)
    except RuntimeError:  # it has nulls or several dtypes, or its columns lie apart
        return None


def _is_number(dtype: Any) -> bool:
    return dtype.is_numeric() or type(dtype).__name__ == "Boolean"


class _OtherTable(_FrameTable):
    def __init__(self, frame: Any, wanted: Sequence[int | str] | None) -> None:
        if wanted is not None:
            frame = frame[:, Columns(frame.shape[1], tuple(frame.columns)).positions(wanted)]
        view = _view_of(frame)
        kinds = _kinds(frame) if view is None else {}  # a view holds plain numbers
        if not all(map(_is_number, kinds.values())):
            name, dtype = next(column for column in frame.schema.items() if not _is_number(column[1]))
            raise not_numbers(name, f"its dtype is {dtype}")
        stored = set(kinds)
        single = "Float32" in stored and stored <= {"Float32", "UInt8", "Boolean"}
        single = single if view is None else view.dtype == FLOAT32
        super().__init__(frame.shape, FLOAT32 if single else FLOAT64, tuple(frame.columns))
        self._frame, self._buffers = frame, None
        self._cast = nw.all().cast(nw.Float64) if stored & {"Boolean", "Decimal", "Int128"} else None
        if view is not None:
            self._use_view(view)
        elif self.n_rows >= COLUMN_RUN and stored <= _PLAIN:
            with contextlib.suppress(ModuleNotFoundError):  # pyarrow is optional
                from fastfeat.io._column_buffers import ColumnBuffers

                self._buffers = ColumnBuffers.of_table(frame.to_arrow(), self.dtype)

    def protect_from(self, out: Any) -> None:
        refuse_overlap(out, self._view)

    def _from_frame(self, rows: slice, columns: slice) -> Block:
        if self._buffers and columns == ALL:
            return self._buffers.read(rows)
        part = self._frame[rows] if columns == ALL else self._frame[rows, columns]
        return as_block(
            (part if self._cast is None else nw.from_native(part).select(self._cast)).to_numpy(), self.dtype
        )


def is_all_numbers(data: Any) -> bool:
    """Return whether the types of a frame or array in memory rule out text and dates."""
    if _is_frame_of("pandas", data):
        return all(dtype.kind in "biufc" for dtype in set(data.dtypes))
    if (frame := _other_frame(data)) is not None:
        return all(map(_is_number, _kinds(frame).values()))
    return np.asarray(data, None if hasattr(data, "__array__") else object).dtype.kind in "biufc"

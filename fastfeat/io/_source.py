"""What every source offers: its columns, and its rows as blocks that kernels can read."""

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastfeat.io._bad_cells import attempt

# A float32, float64 or uint8 matrix that is contiguous along one axis, or a float64 CSR array; or, from a
# source of records, an Arrow table.
Block = Any

FLOAT32: np.dtype[Any] = np.dtype(np.float32)
FLOAT64: np.dtype[Any] = np.dtype(np.float64)
UINT8: np.dtype[Any] = np.dtype(np.uint8)
ALL = slice(None)
COLUMN_RUN = 4096  # rows that make fetching one column's part worth its overhead
RECORD_RUN = 4 * COLUMN_RUN  # the same for records, which take several calls for each column


class Columns(NamedTuple):
    width: int
    names: tuple[str, ...] | None = None
    aliases: tuple[str, ...] | None = None  # for messages about a step's result, which has no names

    def label(self, index: int) -> str:
        names = self.names or self.aliases
        return f"column {names[index]!r}" if names else f"column {index}"

    def check(self, found: "Columns", owner: str) -> None:
        """Raise unless `found` are these columns, as far as both sides have names."""
        # scikit-learn's checks, and its users' tests, match these phrases.
        if self.names and found.names and self.names != found.names:
            unseen, missing = set(found.names) - set(self.names), set(self.names) - set(found.names)
            raise ValueError(
                "The feature names should match those that were passed during fit.\n"
                + _listing("Feature names unseen at fit time", unseen)
                + _listing("Feature names seen at fit time, yet now missing", missing)
                + (
                    ""
                    if unseen or missing
                    else "Feature names must be in the same order as they were in fit.\n"
                )
            )
        if found.width != self.width:
            raise ValueError(
                f"X has {found.width} features, but {owner} is expecting {self.width} features as input."
            )

    def positions(self, wanted: Sequence[int | str]) -> list[int]:
        """Resolve the `columns` argument of `scan`."""
        if not len(wanted):
            return []
        by_name = {name: position for position, name in enumerate(self.names or ())}
        repeated = {name for position, name in enumerate(self.names or ()) if by_name[name] != position}
        positions = []
        for column in wanted:
            if isinstance(column, str) and column in by_name:
                if column in repeated:
                    raise ValueError(f"Several columns are named {column!r}; choose by position.")
                positions.append(by_name[column])
            elif np.asarray(column).dtype.kind in "iu" and -self.width <= int(column) < self.width:
                positions.append(int(column) % self.width)
            else:
                known = f"the columns {', '.join(self.names[:20])}" if self.names else "no column names"
                raise ValueError(
                    f"There is no column {column!r}: the data is {self.width} wide and has {known}."
                )
        return positions


def _listing(title: str, names: set[str]) -> str:
    shown = sorted(names)[:5] + ["..."] * (len(names) > 5)
    return f"{title}:\n" + "".join(f"- {name}\n" for name in shown) if names else ""


class Wanted(NamedTuple):
    """How some data is to be opened."""

    columns: Sequence[int | str] | None = None  # the user's choice
    side: tuple[str, ...] = ()  # a target or IDs, which travel beside the blocks
    without: tuple[str, ...] = ()  # left out, if present
    fitted: tuple[str, ...] | None = None  # the features of an earlier fit
    records: bool = False  # Arrow tables in place of numbers
    either: bool = False  # records if a column holds anything but numbers
    text_dates: bool = False  # dates in a text file stay text, for a step that reads them by its own rules
    sparse: bool = False  # sparse data stays sparse, however full
    flatten: bool = False  # a row may have any shape
    ignored: Sequence[int | str] = ()  # features that are never looked at, and so may be opened as nulls

    def positions(self, found: Columns, hidden: Collection[str] = (), by_name: bool = False) -> list[int]:
        """Return the features. `hidden` columns need asking for; `by_name` picks those that were fitted."""
        found.positions(self.side)
        chosen = self.fitted if by_name and self.columns is None else self.columns
        left_out = {*self.side, *self.without, *(hidden if chosen is None else ())} - {*(self.fitted or ())}
        positions = range(found.width) if chosen is None else found.positions(chosen)
        return [i for i in positions if not (found.names and found.names[i] in left_out)]


class Part(NamedTuple):
    """Some rows of a source. `load` and `side` may run on any thread."""

    start: int
    stop: int
    load: Callable[[], Block]
    side: Callable[[], Any] | None = None  # gives a sequence of columns


class Source(ABC):
    columns: Columns
    dtype: np.dtype[Any]  # of its blocks
    row_shape: tuple[int, ...]  # of one row before it was flattened
    n_rows: int | None = None
    block_rows: int | None = None  # the user's choice
    min_block_rows = 1  # more, where each column of a block is fetched apart
    origin: Any = None  # the array or path behind it, which no output may overwrite
    stored_in: Path | None = None  # the HDF5 file or Zarr folder around `origin`
    one_pass = False
    sparse = False  # whether its blocks are
    stored_sparse = False
    in_memory = False  # whether another pass costs only arithmetic
    copies = True  # whether a block takes memory of its own
    column_major = False
    schema: Any = None  # Arrow's, if the blocks are records
    side: tuple[str, ...] = ()  # the columns that its parts carry beside their blocks
    has_target = False  # whether the first of them is y
    target_name: str | None = None  # the column that was left out of its features
    distributed = False
    known: Any = None  # summaries that an earlier pass has already settled
    first_row = 0  # the number of its first row, if it is a partition
    resume_at = 0  # parts that end by this row will not be loaded

    @property
    def row_bytes(self) -> int:
        return self.columns.width * self.dtype.itemsize

    @property
    def result_dtype(self) -> np.dtype[Any]:
        return FLOAT32 if self.dtype == FLOAT32 else FLOAT64

    @abstractmethod
    def parts(self, block_rows: int) -> Iterator[Part]:
        """Make one pass over the rows."""

    def will_reread(self) -> None:  # noqa: B027
        """Announce that there will be several passes, which lets a slow source keep what it parses."""

    def narrowed(self, positions: Sequence[int]) -> "Source | None":
        """Return the source of some columns, if that spares decoding the others."""
        return None

    def mapped(self, function: Callable[[Block], Block], like: "Blocks") -> "Source":
        """Return the source whose blocks are `function` of these."""
        return Mapped(self, function, like)

    def protect_from(self, out: Any) -> None:
        """Raise if writing to the array or path `out` would change this source."""
        refuse_overlap(out, self.origin)
        refuse_overlap(out, self.stored_in)


class Blocks(NamedTuple):
    """What the blocks of a derived source are like."""

    columns: Columns
    dtype: np.dtype[Any] = FLOAT64
    schema: Any = None
    sparse: bool = False


class Mapped(Source):
    def __init__(self, upstream: Source, function: Callable[[Block], Block], like: Blocks) -> None:
        self._upstream, self._function = upstream, function
        self.columns, self.dtype, self.schema, self.sparse = like
        self.row_shape, self.stored_sparse = (self.columns.width,), self.sparse
        for name in (
            "block_rows",
            "min_block_rows",
            "origin",
            "one_pass",
            "in_memory",
            "column_major",
            "side",
            "has_target",
        ):
            setattr(self, name, getattr(upstream, name))

    n_rows = property(
        lambda self: self._upstream.n_rows, lambda self, n: setattr(self._upstream, "n_rows", n)
    )

    @property
    def row_bytes(self) -> int:
        return self._upstream.row_bytes + (0 if self.sparse else super().row_bytes)

    def parts(self, block_rows: int) -> Iterator[Part]:
        self._upstream.resume_at = self.resume_at
        for part in self._upstream.parts(block_rows):
            yield part._replace(load=partial(attempt, self._upstream, lambda _, b: self._function(b), part))

    def will_reread(self) -> None:
        self._upstream.will_reread()

    def protect_from(self, out: Any) -> None:
        self._upstream.protect_from(out)


class Table(Source):
    """A source of known size that can be read anywhere."""

    n_rows: int

    def __init__(
        self,
        shape: tuple[int, ...],
        dtype: np.dtype[Any],
        names: tuple[str, ...] | None = None,
        flatten: bool = False,
    ) -> None:
        self.row_shape = shape[1:]
        if flatten and len(shape) > 2:
            shape = shape[0], math.prod(shape[1:])
        if len(shape) != 2:
            way_out = (
                "array.reshape(-1, 1) makes one column"
                if len(shape) < 2
                else "reshape(len(X), -1) flattens rows"
            )
            raise ValueError(f"Expected a 2D table, got shape {shape}. Reshape your data: {way_out}.")
        if not shape[1]:
            raise ValueError(f"X has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
        self.n_rows, self.columns, self.dtype = shape[0], Columns(shape[1], names), block_dtype(dtype)

    @abstractmethod
    def read(self, rows: slice = ALL, columns: slice = ALL) -> Block: ...

    def read_side(self, rows: slice) -> Any:
        raise NotImplementedError

    def parts(self, block_rows: int) -> Iterator[Part]:
        for start in range(0, self.n_rows, block_rows):
            rows = slice(start, min(start + block_rows, self.n_rows))
            yield Part(start, rows.stop, partial(self.read, rows), partial(self.read_side, rows))


def refuse_overlap(a: Any, b: Any) -> None:
    """Raise if two arrays or paths may hold the same bytes."""
    in_memory = np.shares_memory(a, b) if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) else a is b
    first, second = _file_behind(a), _file_behind(b)
    if (in_memory and a is not None) or (first and second and first.samefile(second)):
        raise ValueError("out would overwrite the input. Write to another file or array.")


def refuse_mention(out: Any, describe_query: Callable[[], str]) -> None:
    """Raise if a lazy query names the file `out`, which is all that can be seen of what it reads."""
    if isinstance(out, Path) and out.exists():
        for word in re.split(r"[\s\[\],]*[\[\],\n][\s\[\],]*", describe_query()):
            if word.endswith(out.name):
                refuse_overlap(out, Path(word))


def _file_behind(data: Any) -> Path | None:
    while isinstance(data, np.ndarray):
        data = Path(data.filename) if isinstance(data, np.memmap) and data.filename else data.base
    return data if isinstance(data, Path) and data.exists() else None


def block_dtype(stored: np.dtype[Any]) -> np.dtype[Any]:
    """Return which of the three dtypes that kernels are compiled for stands in for `stored`."""
    if stored.kind == "c":
        raise ValueError("Complex data not supported. Pass the real and imaginary parts as separate columns.")
    if stored.kind not in "biufO":
        raise ValueError(f"X must hold numbers, but its dtype is {stored}.")
    if stored.kind in "bu" and stored.itemsize == 1:
        return UINT8
    return FLOAT32 if stored.kind == "f" and stored.itemsize == 4 else FLOAT64


def is_by_row(block: NDArray[Any]) -> bool:
    return block.strides[1] == block.itemsize or (block.shape[1] == 1 and block.strides[0] != block.itemsize)


def with_stored(rows: Block, values: NDArray[Any], columns: Any = None, starts: Any = None) -> Block:
    """Return CSR rows of the same shape from other arrays, without the checks of SciPy's constructor."""
    twin = object.__new__(type(rows))
    twin.__dict__ = vars(rows) | {"data": values}
    if columns is not None:
        twin.indices, twin.indptr = columns, starts
    return twin


def dense(block: Block) -> NDArray[Any]:
    return block if isinstance(block, np.ndarray) else block.toarray()


def narrowed(values: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return float64 results in `dtype`, unless they lie outside its range, as squares of float32 may."""
    if dtype == FLOAT64:
        return values
    telling = np.abs(values.diagonal() if values.ndim == 2 else values)
    fits = ((telling < 1e38) & ((telling > 1e-37) | (telling == 0))).all()
    return values.astype(dtype) if fits else values

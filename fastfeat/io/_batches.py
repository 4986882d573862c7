"""Files and queries that are read in order, as Arrow batches."""

import contextlib
import functools
import operator
import shutil
import tempfile
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from fastfeat._config import memory_limit
from fastfeat.io._arrow import all_numbers, kinds_of, numeric_dtype, pa, to_block
from fastfeat.io._paths import would_join
from fastfeat.io._source import COLUMN_RUN, FLOAT64, Block, Columns, Part, Source, Wanted, refuse_overlap

_MAX_KEPT_BYTES = 64 << 20  # of decoded numbers, between passes


class Piece(NamedTuple):
    n_rows: int
    load: Callable[[], Any]  # an Arrow table; it may run on any thread


class Reader:
    """One file, or one query."""

    names: Sequence[str]
    hidden: Collection[str] = ()  # a stored row index, which is read only if asked for
    n_rows: int | None = None
    slow = False  # whether reading it is parsing text

    def __init__(self, path: Path | None) -> None:
        """Call this before anything is read that will be remembered."""
        self.path, self._stamp = path, _stamp(path)

    def require_unchanged(self) -> None:
        if _stamp(self.path) != self._stamp:
            raise ValueError(f"{self.path} was changed while it was being read.")

    def protect_from(self, out: Any) -> None:
        refuse_overlap(out, self.path)

    def schema(self, names: Sequence[str], side: Collection[str]) -> Any:
        raise NotImplementedError

    def pieces(self, schema: Any, side: Collection[str], block_rows: int, n_unwanted: int) -> Iterator[Piece]:
        """Yield the columns of `schema`. Pieces within the first `n_unwanted` rows will not be loaded."""
        raise NotImplementedError


@contextlib.contextmanager
def naming(path: Path | None) -> Iterator[None]:
    """Add the file's name to Arrow's complaints about it."""
    try:
        yield
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, FileNotFoundError | PermissionError | MemoryError):
            raise
        raise ValueError(f"{path or 'X'} is truncated, damaged or not of its format: {error}") from error


def _stamp(path: Path | None) -> tuple[int, int] | None:
    return ((status := path.stat()).st_size, status.st_mtime_ns) if path else None


class Batches(Source):
    """Several readers one after another, their columns matched by name."""

    column_major = True
    min_block_rows = 3 * COLUMN_RUN  # Arrow spends several microseconds on each column of each batch

    def __init__(self, readers: list[Reader], wanted: Wanted, pattern: Path | None = None) -> None:
        self._pattern = pattern  # the folder or glob in which the files were found
        self._readers = readers
        found = tuple(dict.fromkeys(name for reader in readers for name in reader.names))
        hidden = {name for reader in readers for name in reader.hidden}
        names = [found[i] for i in wanted.positions(Columns(len(found), found), hidden, by_name=True)]
        if not names:
            raise ValueError("X has 0 feature(s) while a minimum of 1 is required.")
        self.columns, self.row_shape, self.side = (
            Columns(len(names), tuple(names)),
            (len(names),),
            wanted.side,
        )
        self._schema = self._joint_schema(list(dict.fromkeys([*names, *self.side])))
        self._features = pa.schema(map(self._schema.field, names)) if self._only_side else self._schema
        records = wanted.records or (wanted.either and not all_numbers(self._features))
        self.schema = self._features if records else None
        self.dtype = FLOAT64 if records else numeric_dtype(self._features)
        counts = [reader.n_rows for reader in readers if reader.n_rows is not None]
        self.n_rows = sum(counts) if len(counts) == len(readers) else None
        self._spill: _Spill | None = None
        self._keeps = False
        self._kept: list[tuple[int, Block, Any]] = []  # first rows, blocks and side columns

    def _joint_schema(self, names: list[str]) -> Any:
        self._only_side = set(self.side).difference(self.columns.names or ())
        for reader in self._readers:
            counts = Counter(reader.names)
            if twice := [name for name in names if counts[name] > 1]:
                raise ValueError(f"{reader.path} has several columns named {twice[0]!r}.")
            if missing := set(names).difference(reader.names):
                raise ValueError(f"{reader.path} has no column {min(missing)!r}, which other parts have.")
        schemas = [reader.schema(names, self._only_side) for reader in self._readers]
        try:
            joint = pa.unify_schemas(schemas, promote_options="permissive") if schemas[1:] else schemas[0]
        except pa.ArrowException as error:
            raise ValueError(f"The parts of X disagree on a column's type: {error}") from None
        if not any(map(pa.types.is_null, kinds_of(joint))):
            return joint
        return pa.schema(
            [field.with_type(pa.float64()) if field.type == pa.null() else field for field in joint]
        )

    def narrowed(self, positions: Sequence[int]) -> Source | None:
        if self.schema is not None or self._kept or self._spill or not len(positions):
            return None
        names = tuple(self._features.field(int(position)).name for position in positions)
        part = Batches(self._readers, Wanted(names, self.side, fitted=names), self._pattern)
        part.dtype, part.block_rows, part.has_target = self.dtype, self.block_rows, self.has_target
        return part

    def protect_from(self, out: Any) -> None:
        for reader in self._readers:
            reader.protect_from(out)
        if isinstance(out, Path) and self._pattern and would_join(out, self._pattern, self._readers[0].path):
            raise ValueError(
                f"out would become part of the input, {str(self._pattern)!r}. Write it elsewhere."
            )

    def will_reread(self) -> None:
        if self.schema is None and self.n_rows and not self._readers[0].slow:
            n_bytes = self.n_rows * (self.row_bytes + 8 * len(self.side))
            self._keeps = n_bytes <= min(_MAX_KEPT_BYTES, memory_limit() // 8)
        if self._spill is None and self._readers[0].slow:
            with contextlib.suppress(OSError):  # without a temporary folder, it is parsed each time
                self._spill = _Spill()

    def _parsed(self, block_rows: int) -> Iterator[Piece]:
        n_rows = 0
        for reader in self._readers:
            reader.require_unchanged()  # its metadata may be remembered
            with naming(reader.path):
                n_unwanted = 0 if self.block_rows else self.resume_at - n_rows  # recutting loads every piece
                for piece in reader.pieces(self._schema, self._only_side, block_rows, n_unwanted):
                    n_rows += piece.n_rows
                    yield piece
            reader.require_unchanged()
        if not n_rows:
            raise ValueError("X has 0 samples while a minimum of 1 is required.")
        self.n_rows = n_rows

    def parts(self, block_rows: int) -> Iterator[Part]:
        return (self._kept_parts if self._keeps and not self.resume_at else self._fresh_parts)(block_rows)

    def _kept_parts(self, block_rows: int) -> Iterator[Part]:
        self._kept = self._kept or [
            (part.start, part.load(), part.side and part.side()) for part in self._fresh_parts(block_rows)
        ]
        for start, block, side in self._kept:
            for first in range(0, len(block), block_rows):
                rows = slice(first, min(first + block_rows, len(block)))
                loads = (partial(operator.getitem, whole, rows) for whole in (block, side))
                yield Part(start + first, start + rows.stop, *loads)
        for reader in self._readers:
            reader.require_unchanged()

    def _fresh_parts(self, block_rows: int) -> Iterator[Part]:
        pieces = self._parsed(block_rows)
        if self._spill:
            pieces = self._spill.replay(pieces)
        start = 0
        for n_rows, load in _recut(pieces, block_rows) if self.block_rows else pieces:
            whole = once(load)
            for first in range(0, n_rows, block_rows):  # text is cut by bytes, perhaps into too many rows
                stop = min(first + block_rows, n_rows)
                rows = partial(lambda table, span: table()[span], whole, slice(first, stop))
                side = partial(lambda table: table().select(self.side), rows)
                yield Part(start + first, start + stop, partial(self._block, rows), side)
            start += n_rows

    def _block(self, load: Callable[[], Any]) -> Any:
        table = load()
        if (names := self.columns.names) != tuple(table.schema.names):
            table = table.select(names)
        if self.schema is None:
            return to_block(self.dtype, table)
        return table if table.schema == self.schema else table.cast(self.schema)


def once(load: Callable[[], Any]) -> Callable[[], Any]:
    """Return a call that loads on the first thread to ask, and then remembers."""
    lock, cached = threading.Lock(), functools.cache(load)

    def call() -> Any:
        with lock:
            return cached()

    return call


def _recut(pieces: Iterator[Piece], n_rows: int) -> Iterator[Piece]:
    rest = None
    for piece in pieces:
        table = piece.load()
        rest = table if rest is None else pa.concat_tables([rest, table], promote_options="permissive")
        while len(rest) >= n_rows:
            yield Piece(n_rows, partial(rest.slice, 0, n_rows))
            rest = rest[n_rows:]
    if rest is not None:
        yield Piece(len(rest), rest.slice)


class _Spill:
    """Parsed pieces in a file without a name, which takes at most half of the free space."""

    def __init__(self) -> None:
        self._file, self._lock = tempfile.TemporaryFile(buffering=0), threading.Lock()  # noqa: SIM115
        self._room, self._size = shutil.disk_usage(tempfile.gettempdir()).free // 2, 0
        self._places: dict[int, tuple[int, int, int]] = {}  # rows, offset and bytes, by piece
        self._n_pieces: int | None = None

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

    def replay(self, pieces: Iterator[Piece]) -> Iterator[Piece]:
        """Yield the stored pieces if all are there; else `pieces`, which are stored as they are loaded."""
        if len(self._places) == self._n_pieces:
            for _, (n_rows, *place) in sorted(self._places.items()):
                yield Piece(n_rows, partial(self._read, *place))
            return
        self._places, self._size, count = {}, 0, 0
        for count, piece in enumerate((piece for piece in pieces if piece.n_rows), 1):
            yield Piece(piece.n_rows, partial(self._store, count, piece))
        self._n_pieces = count

    def _store(self, number: int, piece: Piece) -> Any:
        table, stream = piece.load(), pa.BufferOutputStream()
        if self._room:
            with pa.ipc.new_stream(stream, table.schema) as writer:
                writer.write_table(table)
            content = stream.getvalue()
            with self._lock:
                with contextlib.suppress(OSError):
                    self._file.seek(self._size)
                    if self._size + content.size <= self._room and self._file.write(content) == content.size:
                        self._places[number] = piece.n_rows, self._size, content.size
                        self._size += content.size
                if number not in self._places:  # out of room: give the space back, and parse again
                    self._room = self._file.truncate(0)
        return table

    def _read(self, offset: int, size: int) -> Any:
        with self._lock:
            self._file.seek(offset)
            content = self._file.read(size)
        return pa.ipc.open_stream(content).read_all()

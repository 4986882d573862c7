"""Iterators of blocks, and callables that return them, as sources."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastfeat.io._arrays import stack, table_of
from fastfeat.io._source import Block, Columns, Part, Source, Table


class Stream(Source):
    """Cuts and joins the user's chunks into blocks, so that their sizes change neither speed nor result.

    Nothing is drawn from the iterator until the columns or the rows are asked for.
    """

    def __init__(
        self, chunks: Iterator[Any] | Callable[[], Iterable[Any]], open_chunk: Callable[[Any], Table]
    ) -> None:
        self._chunks, self._open_chunk = chunks, open_chunk
        self.one_pass = isinstance(chunks, Iterator)
        self._begun: Iterator[Table] | None = None  # a pass that was started in order to look ahead
        self._out: Any = None

    def protect_from(self, out: Any) -> None:
        self._out = out  # each chunk is checked as it comes

    @cached_property
    def _first(self) -> tuple[Columns, np.dtype[Any], bool, int, tuple[int, ...]]:
        tables = self._tables()
        first = next(tables, None)
        if first is None:
            raise ValueError("X has 0 samples: it yielded no rows. An iterator can be read only once.")
        self._begun = _resume(deque([first]), tables)
        return first.columns, first.dtype, first.sparse, first.row_bytes, first.row_shape

    columns = property(lambda self: self._first[0])
    dtype = property(lambda self: self._first[1])
    sparse = property(lambda self: self._first[2])
    row_bytes = property(lambda self: self._first[3])
    row_shape = property(lambda self: self._first[4])

    def _tables(self) -> Iterator[Table]:
        chunks = self._chunks if isinstance(self._chunks, Iterator) else self._chunks()
        if hasattr(chunks, "shape") or not isinstance(chunks, Iterable):
            raise TypeError(
                f"A callable source must return an iterator of blocks; got {type(chunks).__name__}."
            )
        columns, row_shape, n_rows = None, None, 0
        for number, chunk in enumerate(chunks):
            try:
                table = self._open_chunk(chunk)
                if columns:
                    columns.check(table.columns, "the stream")
                if table.row_shape != (row_shape := row_shape or table.row_shape):
                    raise ValueError(f"its images are {table.row_shape}, not {row_shape}.")
            except ValueError as error:
                raise ValueError(f"Block {number} of the stream, at row {n_rows}: {error}") from error
            if table.n_rows:
                columns = columns if columns and columns.names else table.columns
                n_rows += table.n_rows
                yield table
        if self.n_rows not in (None, n_rows):
            raise ValueError(
                f"The callable gave {self.n_rows} rows on one pass and {n_rows} on another. "
                "It must return a new iterator over the same rows each time."
            )
        self.n_rows = n_rows

    def _take_pass(self) -> Iterator[Table]:
        _ = self._first
        tables, self._begun = self._begun or self._tables(), None
        return tables

    def parts(self, block_rows: int) -> Iterator[Part]:
        pieces: list[Block] = []
        start = stop = 0
        for table in self._take_pass():
            table.protect_from(self._out)
            taken = 0
            while taken < table.n_rows:
                count = min(table.n_rows - taken, start + block_rows - stop)
                # A copy, because the iterator may refill the same buffer while a thread still reads this.
                pieces.append(_copy(table.read(slice(taken, taken + count))))
                taken, stop = taken + count, stop + count
                if stop - start == block_rows:
                    yield Part(start, stop, partial(_join, pieces))
                    pieces, start = [], stop
        if pieces:
            yield Part(start, stop, partial(_join, pieces))

    def gathered(self, max_rows: int) -> Source:
        tables, n_rows = self._take_pass(), 0
        blocks: list[Block] = []
        for table in tables:
            n_rows += table.n_rows
            if n_rows > max_rows:
                self._begun = _resume(deque([*map(table_of, blocks), table]), tables)
                return self
            blocks.append(_copy(table.read()))
        whole = table_of(_join(blocks))
        whole.columns, whole.dtype = self.columns, np.result_type(self.dtype, *(b.dtype for b in blocks))
        return whole


def _resume(seen: deque[Table], rest: Iterator[Table]) -> Iterator[Table]:
    return itertools.chain((seen.popleft() for _ in range(len(seen))), rest)


def _copy(block: Block) -> Block:
    return block.copy(order="K") if isinstance(block, np.ndarray) else block  # sparse reads are copies


def _join(pieces: list[Block]) -> Block:
    return pieces[0] if len(pieces) == 1 else stack(pieces)

"""Iterators of blocks, and callables that return them, as sources."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from fastfeat.io._arrays import stack, table_of
from fastfeat.io._source import Block, Part, Source, Table

_AS_THE_FIRST = "columns", "dtype", "sparse", "row_bytes", "row_shape", "schema", "side"


def _as_the_first(name: str) -> Any:
    return property(lambda stream: stream._first[name])


class Stream(Source):
    """Cuts and joins the user's chunks into blocks, so that their sizes change neither speed nor result.

    Nothing is drawn from the iterator until the columns or the rows are asked for.
    """

    def __init__(
        self,
        chunks: Iterator[Any] | Callable[[], Iterable[Any]],
        open_chunk: Callable[[Any], Iterator[Table]],
    ) -> None:
        self._chunks, self._open_chunk = chunks, open_chunk
        self.one_pass = isinstance(chunks, Iterator)
        self._begun: Iterator[Table] | None = None  # a pass that was started in order to look ahead
        self._out: Any = None

    def protect_from(self, out: Any) -> None:
        self._out = out  # each chunk is checked as it comes

    @cached_property
    def _first(self) -> dict[str, Any]:
        tables = self._tables()
        first = next(tables, None)
        if first is None:
            raise ValueError("X has 0 samples: it yielded no rows. An iterator can be read only once.")
        self._begun = _resume(deque([first]), tables)
        return {name: getattr(first, name) for name in _AS_THE_FIRST}

    columns, dtype, sparse, row_bytes, row_shape, schema, side = map(_as_the_first, _AS_THE_FIRST)

    def _tables(self) -> Iterator[Table]:
        chunks = self._chunks if isinstance(self._chunks, Iterator) else self._chunks()
        if hasattr(chunks, "shape") or not isinstance(chunks, Iterable):
            raise TypeError(
                f"A callable source must return an iterator of blocks; got {type(chunks).__name__}."
            )
        columns, row_shape, numeric, n_rows = None, None, None, 0
        for number, chunk in enumerate(chunks):
            try:
                for table in self._open_chunk(chunk):
                    if columns:
                        columns.check(table.columns, "the stream")
                    if (table.schema is None) != (
                        numeric := table.schema is None if numeric is None else numeric
                    ):
                        raise ValueError("its columns' types are not those of the first block.")
                    if table.row_shape != (row_shape := row_shape or table.row_shape):
                        raise ValueError(f"its images are {table.row_shape}, not {row_shape}.")
                    if table.n_rows:
                        columns = columns if columns and columns.names else table.columns
                        n_rows += table.n_rows
                        yield table
            except ValueError as error:
                raise ValueError(f"Block {number} of the stream, at row {n_rows}: {error}") from error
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
        sides: list[Block] = []
        start = stop = 0
        for table in self._take_pass():
            table.protect_from(self._out)
            taken = 0
            while taken < table.n_rows:
                count = min(table.n_rows - taken, start + block_rows - stop)
                # A copy, because the iterator may refill the same buffer while a thread still reads this.
                pieces.append(_copy(table.read(slice(taken, taken + count))))
                sides += [table.read_side(slice(taken, taken + count))] if self.side else []
                taken, stop = taken + count, stop + count
                if stop - start == block_rows:
                    yield Part(start, stop, partial(_join, pieces), partial(_join, sides))
                    pieces, sides, start = [], [], stop
        if pieces:
            yield Part(start, stop, partial(_join, pieces), partial(_join, sides))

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


def gathered(source: Source, max_rows: int) -> Source:
    """Return the same rows as a `Table` if they are one already or number at most `max_rows`."""
    if isinstance(source, Table) or source.known or source.distributed:
        return source
    if isinstance(source, Stream) and not source.side:
        return source.gathered(max_rows)
    narrow = source.columns.width <= 256  # its covariance is cheaper than a look at its length
    if narrow or source.one_pass or (source.n_rows or 0) > max_rows:
        return source
    blocks = []
    for part in source.parts(max(max_rows, 0) + 1):
        if part.stop > max_rows:
            return source
        blocks.append(part.load())
    whole = table_of(stack(blocks))
    whole.columns = source.columns
    return whole


def _resume(seen: deque[Table], rest: Iterator[Table]) -> Iterator[Table]:
    return itertools.chain((seen.popleft() for _ in range(len(seen))), rest)


def _copy(block: Block) -> Block:
    return block.copy(order="K") if isinstance(block, np.ndarray) else block  # other reads are copies


def _join(pieces: list[Block]) -> Block:
    return pieces[0] if len(pieces) == 1 else stack(pieces)

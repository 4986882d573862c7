"""Rows in memory, for the methods that cannot work on blocks."""

import contextlib
import itertools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastfeat._config import config_context, memory_limit, require_memory
from fastfeat._passes.running import MIN_BLOCK_BYTES, choose_block_rows, require_rows, run
from fastfeat.io._arrays import bytes_of, stack
from fastfeat.io._bad_cells import require_finite
from fastfeat.io._source import ALL, Block, Part, Source, Table


@dataclass(frozen=True)
class _Fetched:
    """The rows of some Dask partitions, which are refused on the workers once they are too many together."""

    blocks: list[Block]
    limit: int
    why: str
    way_out: str

    def __add__(self, other: "_Fetched") -> "_Fetched":
        blocks = self.blocks + other.blocks
        with config_context(memory_limit=self.limit):
            require_memory(2 * sum(map(bytes_of, blocks)), self.why, self.way_out)
        return replace(self, blocks=blocks)


def check_first_rows(source: Source) -> None:
    """Look at the data for a `fit` that needs none of it; `transform` finds later faults at no cost."""
    require_rows(source)
    if source.distributed:
        return
    # An iterator is read to its end: half-read, it would pass for the whole data in a later call.
    parts = source.parts(max(1, MIN_BLOCK_BYTES // 8 // source.row_bytes))
    for part in itertools.islice(parts, None if source.one_pass else 1):
        require_finite(part.load(), source, part.start)


def load_columns(source: Source, columns: Any = ALL, *, why: str, finite: bool = True) -> Block:
    """Return some columns of numbers whole, in one pass."""

    def task(part: Part, block: Block) -> Block:
        if finite:
            require_finite(block, source, part.start)
        return block[:, columns]

    if isinstance(source, Table) and not source.copies:
        require_rows(source)
        return task(Part(0, source.n_rows, source.read), source.read())
    if source.n_rows and not source.sparse:
        width = np.arange(source.columns.width)[columns].size
        require_memory(2 * source.n_rows * width * source.dtype.itemsize, why, "Use a sample of the rows")
    return load_rows(source, task, why=why)


def load_rows(
    source: Any, task: Any = lambda _, block: block, *, why: str, way_out: str = "Use a sample of the rows"
) -> Block:
    """Return the blocks of any kind, or `task(part, block)` of each, one under the other."""
    if source.distributed:
        limit = memory_limit()

        def fetch(local: Source) -> _Fetched:
            return _Fetched([load_rows(local, task, why=why, way_out=way_out)], limit, why, way_out)

        return stack(source.reduce(fetch, numbered=False).blocks)
    block_rows = choose_block_rows(source, source.row_bytes, 0, copies=True)
    kept, n_bytes = [], 0
    results = run(source, source.parts(block_rows), task, "Rows", block_rows * source.row_bytes)
    with contextlib.closing(results):
        for _, block in results:
            require_memory(2 * (n_bytes := n_bytes + bytes_of(block)), why, way_out)
            kept.append(block)
    return kept[0] if len(kept) == 1 else stack(kept)

"""Cutting a source into blocks, and running a task on each."""

import contextlib
from collections.abc import Callable, Generator, Iterator
from typing import Any

from fastfeat._buffers import round_up
from fastfeat._config import memory_limit
from fastfeat._progress import Progress
from fastfeat._threads import map_ordered
from fastfeat.io._bad_cells import attempt
from fastfeat.io._source import Block, Part, Source, Table

MIN_BLOCK_BYTES = 2 << 20  # less is not worth waking a thread for
_LIGHT_BYTES = 8 << 20  # the same, for all of the work, if that is as quick as copying
_COPY_BLOCK_BYTES = 4 << 20  # stays in cache between being read and being used
_VIEW_BLOCK_BYTES = 16 << 20
_MAX_COPY_BYTES = 32 << 20


def choose_block_rows(
    source: Source, row_bytes: int, summary_bytes: int, copies: bool = False, light: bool = False
) -> int:
    """Choose the block size from the data's shape alone, so that no result depends on the thread count."""
    if source.block_rows:
        return source.block_rows
    if (
        light
        and isinstance(source, Table)
        and 0 < source.n_rows * row_bytes <= min(_LIGHT_BYTES, memory_limit() // 8)
    ):
        return source.n_rows
    n_rows = source.n_rows if source.in_memory or isinstance(source, Table) else None  # known before any pass
    copies = copies or source.copies
    size = _COPY_BLOCK_BYTES if copies else _VIEW_BLOCK_BYTES
    if n_rows is not None:  # handing over a block costs as much as copying a megabyte
        n_blocks = 2 if light and not copies else 8
        size = min(size, max(-(-n_rows // n_blocks) * row_bytes, MIN_BLOCK_BYTES))
    size = max(size, 4 * summary_bytes, source.min_block_rows * row_bytes)
    if copies:
        size = min(size, max(_MAX_COPY_BYTES, summary_bytes), memory_limit() // 8)
    rows = max(size // row_bytes, 1)
    if n_rows is None or n_rows <= rows:
        return rows
    return -(-n_rows // round_up(-(-n_rows // rows), 2))  # equal blocks, so that threads finish together


def only_part(source: Source, block_rows: int) -> Part | None:
    """Return the part of a source that has just one, which a small call is quicker to handle without `run`."""
    return (
        next(source.parts(block_rows))
        if isinstance(source, Table) and 0 < source.n_rows <= block_rows
        else None
    )


def run(
    source: Source,
    parts: Iterator[Part],
    task: Callable[[Part, Block], Any],
    label: str,
    task_bytes: int | None,
) -> Generator[tuple[range, Any], None, None]:
    """Yield the rows of each part with its result, on as many threads as `task_bytes` leaves room for, or on one."""
    require_rows(source)

    max_threads = 1 if task_bytes is None else max(1, memory_limit() // max(2 * task_bytes, 1))
    # Not the part itself, which may hold on to much more than its own rows.
    results = map_ordered(lambda part: (range(*part[:2]), attempt(source, task, part)), parts, max_threads)
    with contextlib.closing(results), Progress(label, source.n_rows) as progress:
        for rows, result in results:
            progress.advance(len(rows))
            yield rows, result


def require_rows(source: Source) -> None:
    if source.n_rows == 0:
        raise ValueError(
            f"X has 0 samples (shape=(0, {source.columns.width})) while a minimum of 1 is required."
        )


def require_many_passes(source: Source, what: str) -> None:
    """Announce that `what` reads the source again, and refuse one that cannot be before it is read at all."""
    if source.one_pass:
        raise ValueError(
            f"{what} reads X more than once, but an iterator can be read only once. "
            "Pass a function that returns a new iterator."
        )
    source.will_reread()

"""Shuffled mini-batches from any source, in bounded memory."""

import itertools
from collections.abc import Generator, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastfeat._buffers import round_up
from fastfeat._config import memory_limit
from fastfeat._passes import require_finite, require_rows
from fastfeat.io._arrays import stack
from fastfeat.io._source import Block, Part, Source, Table, dense

_WINDOW_BYTES = 32 << 20
_RUNS = 256  # places in a table from which a window is drawn


class Batch(NamedTuple):
    rows: NDArray[Any]
    window: Block  # the rows among which it was shuffled
    epoch: int  # counting from 1
    n_samples: int  # in the source, or so far if it does not say


def batches(
    source: Source, size: int, n_epochs: int, random: np.random.RandomState | None
) -> Generator[Batch, None, None]:
    """Yield batches of `size` rows, in order or shuffled within windows of many batches.

    A window of a table gathers runs of rows from all over it, so that sorted data is mixed too.
    """
    require_rows(source)
    window_rows = round_up(min(_WINDOW_BYTES, memory_limit() // 8) // source.row_bytes + 1, size)
    held, n_samples = None, source.n_rows or 0
    for epoch in range(1, n_epochs + 1):
        n_seen = 0
        for window in _windows(source, window_rows, random) if held is None else [held]:
            n_rows = window.shape[0]
            n_seen += n_rows
            n_samples = max(n_samples, n_seen)
            order = np.arange(n_rows) if random is None else random.permutation(n_rows)
            for start in range(0, n_rows, size):
                yield Batch(dense(window[order[start : start + size]]), window, epoch, n_samples)
        held = window if n_seen == n_rows else None


def _windows(source: Source, n_rows: int, random: np.random.RandomState | None) -> Iterator[Block]:
    def load(part: Part) -> Block:
        block = part.load()
        require_finite(block, source, part.start)
        return block

    if random is None or not isinstance(source, Table) or source.n_rows <= n_rows:
        yield from _recut(map(load, source.parts(n_rows)), n_rows)
        return
    run = min(max(n_rows // _RUNS, source.min_block_rows), n_rows)
    starts = iter(random.permutation(-(-source.n_rows // run)) * run)
    while chosen := sorted(map(int, itertools.islice(starts, n_rows // run))):
        stops = (min(start + run, source.n_rows) for start in chosen)
        yield stack(
            [load(Part(a, b, partial(source.read, slice(a, b)))) for a, b in zip(chosen, stops, strict=True)]
        )


def _recut(blocks: Iterator[Block], n_rows: int) -> Iterator[Block]:
    """Join and cut blocks to one length, so that a file's row groups or partitions do not change the result."""
    held: list[Block] = []
    for block in blocks:
        held.append(block)
        while sum(piece.shape[0] for piece in held) >= n_rows:
            joined = held[0] if len(held) == 1 else stack(held)
            yield joined[:n_rows]
            held = [joined[n_rows:]] if joined.shape[0] > n_rows else []
    if held:
        yield held[0] if len(held) == 1 else stack(held)

"""Rows from all over a source, as a first guess for a method that then reads them all."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._config import memory_limit
from fastfeat._passes import summarize
from fastfeat.io._source import Block, Source, dense
from fastfeat.stats._sample import RowSample

_DENSE_BYTES = 4 << 20


def dense_block_rows(source: Source) -> int | None:
    """Return the length of blocks that can be made dense, where the driver's own choice could not."""
    if not source.sparse:
        return None
    return max(1, min(_DENSE_BYTES, memory_limit() // 16) // (8 * source.columns.width))


def sample_rows(source: Source, size: int) -> NDArray[Any]:
    """Return about `size` rows, or all if there are no more than that."""
    block_rows = dense_block_rows(source)
    if source.n_rows is None or size < 64 * (source.n_rows // (source.block_rows or source.n_rows or 1)):
        return summarize(source, partial(_uniform, size), label="Sample", block_rows=block_rows).rows
    spread = partial(_spread, size / max(source.n_rows, 1))
    pieces = summarize(source, spread, label="Sample", block_rows=block_rows)
    return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)


def _uniform(size: int, block: Block, _weights: Any) -> RowSample:
    return RowSample.of_block(block, size)


def _spread(share: float, block: Block, _weights: Any) -> list[NDArray[Any]]:
    """Draw one row from each of equal stretches, which takes no sorting and follows no period of the data."""
    if share >= 1:
        return [dense(block)]
    count = int(np.ceil(share * block.shape[0]))
    positions = (np.arange(count) + np.random.default_rng(count).random(count)) * (block.shape[0] / count)
    rows = np.minimum(positions.astype(np.intp), block.shape[0] - 1)
    by_column = isinstance(block, np.ndarray) and block.flags.f_contiguous
    return [block.T.take(rows, axis=1).T if by_column else dense(block[rows])]

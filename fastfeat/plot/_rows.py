"""A bounded sample of any source, taken in one pass."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._config import memory_limit
from fastfeat._passes import Weights, summarize, summarize_rows
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._source import FLOAT64, Block, Source, dense
from fastfeat.stats._sample import RowSample

_LIVE_SAMPLES = 16  # those being merged, those waiting their turn, and the copies that drawing makes


@dataclass(frozen=True, eq=False)
class Sample:
    """Some rows, with the number and the range of all of them."""

    kept: RowSample
    n_rows: int
    lowest: NDArray[Any]
    highest: NDArray[Any]

    def __add__(self, other: "Sample") -> "Sample":
        extremes = np.fmin(self.lowest, other.lowest), np.fmax(self.highest, other.highest)
        return Sample(self.kept + other.kept, self.n_rows + other.n_rows, *extremes)

    def shuffled(self) -> NDArray[Any]:
        return self.kept.rows[self.kept.priorities.argsort()].astype(FLOAT64)


def require_count(count: Any, name: str) -> int:
    if not (isinstance(count, Integral) and int(count) > 0):
        raise ValueError(f"{name} must be a positive integer; got {count!r}.")
    return int(count)


def sample_of(source: Source, max_rows: int, n_labels: int | None = None) -> Sample:
    """With `n_labels`, each kept row ends in its own number, by which to look up its label."""
    row_bytes = 8 * (source.columns.width + 2)
    size = min(require_count(max_rows, "max_rows"), max(memory_limit() // (_LIVE_SAMPLES * row_bytes), 1))
    options: dict[str, Any] = {"label": "Sample", "summary_bytes": size * row_bytes, "copies": True}
    if n_labels is None:
        return summarize(source, partial(_of_block, size), **options)
    return summarize_rows(source, n_labels, partial(_of_numbered_block, size), **options)


def _of_block(size: int, block: Block, _weights: Weights) -> Sample:
    return Sample(RowSample.of_block(block, size), block.shape[0], *_extremes(block))


def _of_numbered_block(size: int, block: Block, rows: slice) -> Sample:
    numbers = RowSample.of_block(np.arange(rows.start, rows.stop)[:, None], size)
    kept = np.hstack([dense(block[numbers.rows[:, 0] - rows.start]), numbers.rows], dtype=FLOAT64)
    return Sample(replace(numbers, rows=kept), block.shape[0], *_extremes(block))


def _extremes(block: Block) -> NDArray[Any]:
    if isinstance(block, np.ndarray):
        block = np.asfortranarray(block) if block.shape[1] < 32 else block  # short rows reduce slowly
        extremes = np.array([np.fmin.reduce(block), np.fmax.reduce(block)], FLOAT64)
    else:
        extremes = np.vstack([dense(block.nanmin(axis=0)), dense(block.nanmax(axis=0))])
    if np.isinf(extremes).any():
        raise NotFiniteError(missing_allowed=True)
    return extremes

"""A bounded sample of any source, taken in one pass."""

from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from fastfeat._config import memory_limit
from fastfeat._passes import Weights, summarize, summarize_with_target
from fastfeat.io._source import FLOAT64, Block, Source
from fastfeat.stats._columns import ColumnMoments
from fastfeat.stats._sample import RowSample

_LIVE_SAMPLES = 16  # those being merged, those waiting their turn, and the copies that drawing makes


@dataclass(frozen=True, eq=False)
class Sample:
    """Some rows and their labels, with the number and the range of all rows."""

    rows: RowSample
    columns: ColumnMoments
    labels: RowSample | None = None  # with the priorities of `rows`, and so merged alike

    def __add__(self, other: "Sample") -> "Sample":
        labels = self.labels + other.labels if self.labels and other.labels else None
        return Sample(self.rows + other.rows, self.columns + other.columns, labels)

    @property
    def n_rows(self) -> int:
        return self.rows.n_rows

    def shuffled(self) -> tuple[NDArray[Any], NDArray[Any] | None]:
        order = self.rows.priorities.argsort()
        return self.rows.rows[order].astype(FLOAT64), self.labels.rows[order] if self.labels else None


def require_count(count: Any, name: str) -> int:
    if not (isinstance(count, Integral) and int(count) > 0):
        raise ValueError(f"{name} must be a positive integer; got {count!r}.")
    return int(count)


def sample_of(source: Source, max_rows: int, y: Any = None) -> Sample:
    row_bytes = 8 * (source.columns.width + 2)
    size = min(require_count(max_rows, "max_rows"), max(memory_limit() // (_LIVE_SAMPLES * row_bytes), 1))
    options: dict[str, Any] = {"label": "Sample", "summary_bytes": size * row_bytes, "copies": True}
    if y is None:
        return summarize(source, partial(_of_block, size), **options)
    return summarize_with_target(source, y, partial(_of_labelled_block, size), **options)


def _of_block(size: int, block: Block, _weights: Weights) -> Sample:
    return Sample(RowSample.of_block(block, size), ColumnMoments.of_block(block))


def _of_labelled_block(size: int, block: Block, y: NDArray[Any]) -> Sample:
    join = np.hstack if isinstance(block, np.ndarray) else partial(sparse.hstack, format="csr")
    numbered = RowSample.of_block(join([block, np.arange(len(y))[:, None]]), size)
    rows, labels = numbered.rows[:, :-1], y[numbered.rows[:, -1].astype(np.intp)]
    return Sample(replace(numbered, rows=rows), ColumnMoments.of_block(block), replace(numbered, rows=labels))

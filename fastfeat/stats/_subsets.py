"""The moments of several sets of rows, such as folds, from one pass."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._passes import summarize_rows
from fastfeat.io._source import Block, Source, dense


class Several(tuple[Any, ...]):
    """Summaries that merge side by side."""

    def __add__(self, other: Any) -> "Several":
        return Several(a + b for a, b in zip(self, other, strict=True))


def summarize_sets(
    source: Source,
    n_rows: int,
    row_sets: Sequence[NDArray[Any]],
    of_rows: Callable[[NDArray[Any], Any], Any],
    summary_bytes: int,
) -> Several:
    """Summarise each sorted set of row numbers with `of_rows(values, their row numbers or slice)`."""

    def of_block(block: Block, rows: slice) -> Several:
        block, summaries = dense(block), []
        for row_set in row_sets:
            first, last = row_set.searchsorted([rows.start, rows.stop])
            chosen: Any = row_set[first:last]
            local: Any = chosen - rows.start
            if chosen.size and (np.diff(chosen) == 1).all():  # a view will do
                chosen, local = slice(chosen[0], chosen[-1] + 1), slice(local[0], local[-1] + 1)
            summaries.append(of_rows(block[local], chosen))
        return Several(summaries)

    n_bytes = len(row_sets) * summary_bytes
    return summarize_rows(source, n_rows, of_block, label="Moments", summary_bytes=n_bytes)

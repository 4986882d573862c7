"""Sorted columns, and the ranks that a quantile lies between."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastfeat._threads import run_all
from fastfeat.io._source import FLOAT64
from fastfeat.linalg._layout import copy_into

_TASK_VALUES = 1 << 17


def sorted_columns(block: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return a float64 line for each column, sorted with NaN last, and the number of values before those."""
    lines, counts = np.empty(block.shape[::-1], FLOAT64), np.empty(block.shape[1], np.int64)
    step = max(_TASK_VALUES // len(block), 8)

    def sort(start: int) -> None:
        some = lines[start : start + step]
        copy_into(some.T, block[:, start : start + step])
        some.sort()
        has_gaps = np.isnan(some[:, -1]).any()
        counts[start : start + step] = np.count_nonzero(some == some, axis=1) if has_gaps else len(block)

    run_all(sort, range(0, len(lines), step))
    return lines, counts


class Ranks(NamedTuple):
    pairs: NDArray[Any]  # (2, probabilities, columns), counting from 0
    shares: NDArray[Any]  # of the way from the first to the second; NaN for a column without values

    @classmethod
    def of(cls, probabilities: NDArray[Any], counts: NDArray[Any]) -> "Ranks":
        positions = probabilities[:, None] * np.maximum(counts - 1, 0)
        pairs = np.array([np.floor(positions), np.ceil(positions)], np.int64)
        return cls(pairs, np.where(counts > 0, positions - pairs[0], np.nan))

    def between(self, values: NDArray[Any]) -> NDArray[Any]:
        """Interpolate between the values of the pairs, with NumPy's rounding."""
        (low, high), shares = values, self.shares
        half = high / 2 - low / 2  # the whole could overflow
        with np.errstate(over="ignore"):
            return np.where(shares < 0.5, low + half * (2 * shares), high - half * (2 - 2 * shares))

    def in_sorted(self, lines: NDArray[Any]) -> NDArray[Any]:
        return self.between(lines[np.arange(len(lines)), self.pairs])

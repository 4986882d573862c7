"""Quantiles from one pass, with a bound that holds for any order of the rows."""

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._config import memory_limit
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._source import Block, dense
from fastfeat.stats._sorted import Ranks, sorted_columns
from fastfeat_kernels.ranks import merge_evenly

_SIZE, _LEAST_SIZE = 8192, 64
_LEVELS = 16  # that memory is allowed for; one more is needed each time the rows double


def sketch_size(width: int) -> int:
    return max(_LEAST_SIZE, min(_SIZE, memory_limit() // (32 * _LEVELS * width)))


@dataclass(frozen=True, eq=False)
class SketchLevel:
    """For each column, sorted values that stand for equal shares of `counts` values."""

    height: int
    lines: NDArray[Any]
    counts: NDArray[Any]
    errors: NDArray[Any]  # the most by which the number of values under any threshold is misjudged

    def merged(self, other: "SketchLevel", size: int) -> "SketchLevel":
        counts = self.counts + other.counts
        lines = np.full((len(counts), np.clip(counts.max(), 1, size)), np.nan)
        merge_evenly(self.lines, self.counts, other.lines, other.counts, lines)
        errors = self.errors + other.errors + np.where(counts > size, counts / (2 * size), 0)
        return SketchLevel(max(self.height, other.height) + 1, lines, counts, errors)


@dataclass(frozen=True, eq=False)
class QuantileSketch:
    """Levels merge in pairs of equal height, so a value is thinned once each time the rows double.

    Each thinning moves a rank by at most 1 / (2 size) of the values. Up to `size` values are kept exactly.
    """

    size: int
    levels: tuple[SketchLevel, ...]
    low: NDArray[Any]
    high: NDArray[Any]

    @property
    def counts(self) -> NDArray[Any]:
        return np.sum([level.counts for level in self.levels], axis=0)

    @classmethod
    def of_block(cls, block: Block, _weights: Any = None, size: int = _SIZE) -> "QuantileSketch":
        lines, counts = sorted_columns(dense(block))
        low, high = lines[:, 0].copy(), lines[np.arange(len(lines)), counts - 1]
        if np.isinf([low, high]).any():
            raise NotFiniteError(missing_allowed=True)
        level = SketchLevel(0, lines, counts, np.zeros(len(lines)))
        if lines.shape[1] > size:
            level = level.merged(SketchLevel(0, lines, 0 * counts, level.errors), size)
        return cls(size, (level,), low, high)

    def __add__(self, other: "QuantileSketch") -> "QuantileSketch":
        by_height = {level.height: level for level in self.levels}
        for level in other.levels:
            while level.height in by_height:
                level = by_height.pop(level.height).merged(level, self.size)
            by_height[level.height] = level
        levels = tuple(by_height[height] for height in sorted(by_height))
        return QuantileSketch(self.size, levels, np.fmin(self.low, other.low), np.fmax(self.high, other.high))

    def at(self, probabilities: NDArray[Any]) -> tuple[NDArray[Any], float]:
        """Return the quantiles, and the most by which the probability of any is off."""
        whole = functools.reduce(lambda a, b: a.merged(b, self.size), self.levels)
        values = Ranks.of(probabilities, np.minimum(whole.counts, self.size)).in_sorted(whole.lines)
        values[probabilities == 0], values[probabilities == 1] = self.low, self.high
        errors = np.where(whole.errors > 0, whole.errors / np.maximum(whole.counts, 1) + 2 / self.size, 0)
        return values, float(errors.max())

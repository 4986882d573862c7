"""A low-rank stand-in for a covariance that does not fit in memory."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._config import memory_limit, require_memory
from fastfeat._passes import Weights, summarize
from fastfeat.decomposition._spectrum import Problem, Request, Spectrum
from fastfeat.io._source import Block, Source
from fastfeat.linalg._dense import blas_for, dense_top
from fastfeat.stats._scatter import Scatter

_FLOOR = 1e-14  # shrinking goes through products of rows, which round to this share of the largest


@dataclass(frozen=True, eq=False)
class Sketch:
    """Rows whose cross-products fall short of the data's by at most `lost` in any direction."""

    moments: Scatter  # the diagonal alone, which stays exact
    rows: NDArray[Any]
    capacity: int
    lost: float = 0.0

    def __add__(self, other: "Sketch") -> "Sketch":
        first, second = self.moments, other.moments
        moments, capacity = first + second, min(self.capacity, other.capacity)
        step = second.centre.minus(first.centre) * np.sqrt(first.weight * second.weight / moments.weight)
        rows, lost = np.vstack([self.rows, other.rows, step]), self.lost + other.lost
        if len(rows) > capacity:
            with blas_for(len(rows)):
                values, scores = dense_top(rows @ rows.T, len(rows))
                rows, lost = scores[:, :capacity].T.copy() @ rows, lost + max(values[capacity], 0)
        return Sketch(moments, rows, capacity, lost)

    @classmethod
    def of_block(cls, block: Block, _weights: Weights, capacity: int) -> "Sketch":
        moments = Scatter.of_block(block, diagonal=True)
        return cls(moments, moments.centre.subtract_from(block), capacity)

    @classmethod
    def of_source(cls, source: Source, k: int, start: "Sketch | None") -> "Sketch":
        """Return `start` with the rows of `source` added, in one pass."""
        width = source.columns.width
        require_memory(
            8 * width * (2 * k + 10), f"A sketch of {k} components", "Ask for fewer with n_components"
        )
        room = memory_limit() // (3 * 8 * width)  # the rows are held, stacked and rotated
        capacity = start.capacity if start else max(2 * k + 10, min(3 * room // 4, max(4 * k, 128)))
        return summarize(
            source,
            partial(cls.of_block, capacity=capacity),
            label="Sketch",
            block_rows=max(min(room - capacity, 4 * capacity), capacity // 2),
            parallel=False,
            start=start,
        )

    def solve(self, request: Request) -> tuple[Spectrum, float]:
        """Return the spectrum, and the most by which any of its values falls short."""
        problem = Problem.pose(request, self.moments)
        with blas_for(len(self.rows)):
            _, singular_values, axes = np.linalg.svd(self.rows, full_matrices=False)
        values = singular_values**2
        rank = problem.n_resolved(values, _FLOOR)
        return problem.solved(values[:rank], axes[:rank], "sketch"), self.lost + _FLOOR * values[0]

"""The summary behind `Moments` and every linear method: a count, a mean and centred cross-products."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._config import require_memory
from fastfeat._passes import Weights, summarize
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._source import FLOAT32, FLOAT64, UINT8, Block, Source
from fastfeat.linalg._centre import Centre
from fastfeat.stats._products import add_products, symmetric, zero_triangle
from fastfeat_kernels.moments import add_outer_product

_SAMPLE_ROWS = 16
_MAX_SHIFTS = 6
_NEGLIGIBLE = 1e-24  # a correction, against the squares
_SHARED_TRIANGLE_WIDTH = 1024  # above this, threads share one block's triangle instead of each holding one


@dataclass(frozen=True, eq=False)
class Scatter:
    """Never modified, so a failed update cannot harm the summary it started from."""

    n_rows: int  # of positive weight
    weight: float
    centre: Centre
    squares: NDArray[Any]  # the diagonal
    upper: NDArray[Any] | None  # the padded upper triangle, unless only the diagonal was asked for

    @property
    def mean(self) -> NDArray[Any]:
        return self.centre.coarse + self.centre.fine

    def matrix(
        self,
        kept: NDArray[Any] | None = None,
        scale: NDArray[Any] | float = 1.0,
        divisor: float = 1.0,
        dtype: np.dtype[Any] = FLOAT64,
    ) -> NDArray[Any]:
        """Return the cross-products of the `kept` columns, each multiplied by its `scale`."""
        assert self.upper is not None
        kept = np.arange(self.squares.size) if kept is None else kept
        return symmetric(self.upper, kept, np.full(kept.size, scale), divisor, dtype)

    def correlation(self, dtype: np.dtype[Any] = FLOAT64) -> NDArray[Any]:
        matrix = self.matrix(scale=np.where(self.squares > 0, self.squares, np.inf) ** -0.5, dtype=dtype)
        np.fill_diagonal(matrix, 1)
        return np.clip(matrix, -1, 1, out=matrix)

    def __add__(self, other: "Scatter") -> "Scatter":
        if not (self.weight and other.weight):
            return self if self.weight else other
        if other.weight > self.weight:  # moving the heavier mean a short way rounds least
            self, other = other, self
        weight = self.weight + other.weight
        factor = other.weight * (self.weight / weight)
        with np.errstate(over="ignore", invalid="ignore"):
            step = other.centre.minus(self.centre)
            squares = self.squares + other.squares + factor * step**2
            if not np.isfinite(squares).all():
                raise ValueError("X holds values so large that their variance overflows. Rescale the data.")
        centre = Centre(self.centre.coarse, self.centre.fine + step * (other.weight / weight))
        upper = None
        if self.upper is not None and other.upper is not None:
            upper = self.upper + other.upper
            add_outer_product(upper, step, factor)
        return Scatter(self.n_rows + other.n_rows, weight, centre, squares, upper)

    @classmethod
    def of_source(
        cls, source: Source, weights: Weights = None, *, single: bool = False, diagonal: bool = False
    ) -> "Scatter":
        """Summarise a source in one pass. `single` lets float32 data be multiplied in float32."""
        if source.known and source.known.scatter:
            return source.known.scatter
        width = source.columns.width
        if not diagonal:
            require_memory(
                matrix_work_bytes(width), f"A {width:,} x {width:,} covariance", "Use fewer columns"
            )
        return summarize(
            source,
            partial(cls.of_block, single=single, diagonal=diagonal),
            label="Moments",
            weights=weights,
            summary_bytes=8 * width * (3 if diagonal else width),
            light=diagonal,
            parallel=diagonal or width <= _SHARED_TRIANGLE_WIDTH,
        )

    @classmethod
    def of_block(
        cls, block: Block, weights: Weights = None, *, single: bool = False, diagonal: bool = False
    ) -> "Scatter":
        n_rows, width = block.shape
        weight = n_rows if weights is None else float(weights.sum())
        if not n_rows:
            return cls(0, 0, Centre(np.zeros(width), np.zeros(width)), np.zeros(width), None)

        if isinstance(block, np.ndarray):
            # 8-bit data around a whole-number shift multiplies exactly in float32.
            narrow = weights is None and (block.dtype == UINT8 or (single and block.dtype == FLOAT32))
            dtype = FLOAT32 if narrow else FLOAT64
            short = n_rows < width > _SHARED_TRIANGLE_WIDTH and not (diagonal or narrow)
            shift = _mean_row(block, weights, weight) if short else _typical_row(block)
        else:
            dtype = FLOAT64
            shift = np.zeros(width) if diagonal else cls.of_block(block, weights, diagonal=True).centre.coarse

        for _ in range(_MAX_SHIFTS):
            shift = (shift.round() if block.dtype == UINT8 and weights is None else shift).astype(dtype)
            upper = None if diagonal else zero_triangle(width)
            sums, squares = add_products(block, shift, weights, upper)
            if not np.isfinite(squares).all():
                if dtype == FLOAT64:
                    raise NotFiniteError
                return cls.of_block(block, weights, diagonal=diagonal)  # perhaps only float32 overflowed
            centre = Centre(shift.astype(FLOAT64), sums / weight)
            # A shift that missed the mean by more than the spread would cost digits: read the block again.
            missed = sums * centre.fine > 0.75 * squares
            if not missed.any():
                break
            shift = centre.coarse + centre.fine * missed
        if upper is None:
            squares = squares - sums * centre.fine
        else:
            if (sums * centre.fine > _NEGLIGIBLE * squares).any():
                add_outer_product(upper, centre.fine, -float(weight))
            squares = upper.diagonal()[:width]  # rounded alike, so that the eigenvalues add up to them
        return cls(n_rows, weight, centre, np.maximum(squares, 0), upper)


def matrix_work_bytes(size: int) -> int:
    """Summing and then solving holds up to four float64 copies of a square matrix."""
    return 4 * 8 * size * size


def _mean_row(block: NDArray[Any], weights: Weights, weight: float) -> NDArray[Any]:
    """Reading a short block twice is quicker than correcting its triangle. Exact for a constant column."""
    first = block[0].astype(FLOAT64)
    with np.errstate(all="ignore"):  # the sums show any NaN or infinity
        return first + add_products(block, first, weights, None)[0] / weight


def _typical_row(block: NDArray[Any]) -> NDArray[Any]:
    """Guess the mean from a few rows: unmoved by a rare outlier, and exact for a constant column."""
    sample = block[:: -(-len(block) // _SAMPLE_ROWS) | 1].astype(FLOAT64)
    sample.sort(axis=0)
    trimmed = sample[len(sample) // 6 : len(sample) - len(sample) // 6]
    with np.errstate(all="ignore"):  # the sums show any NaN or infinity
        typical = trimmed[0] + (trimmed - trimmed[0]).sum(axis=0) / len(trimmed)
    return typical.round() if (sample == sample.round()).all() else typical  # small counts then sum exactly

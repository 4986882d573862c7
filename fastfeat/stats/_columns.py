"""Summaries of each column alone: with missing values skipped, and against a target."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._buffers import aligned, round_up
from fastfeat._passes import Weights, summarize, summarize_with_target
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._arrays import is_sparse
from fastfeat.io._source import FLOAT64, Block, Source, is_by_row
from fastfeat.io._targets import as_quantity
from fastfeat.linalg._centre import Centre
from fastfeat.linalg._column_map import folded
from fastfeat_kernels.column_moments import (
    DONE,
    INFINITE,
    choose_shift,
    finish_sums,
    sum_columns,
    sum_rows,
    sum_stored,
)
from fastfeat_kernels.target import VECTOR_BYTES

_WEIGHT_RANGE = 1e4
_NONE, _LANES = np.empty(0), VECTOR_BYTES // 8


@dataclass(frozen=True, eq=False)
class ColumnMoments:
    """The count or weight, mean, centred squares and extremes of each column's values that are not missing."""

    counts: NDArray[Any]
    centre: Centre
    squares: NDArray[Any]
    low: Any = None  # NaN for a column without values
    high: Any = None

    @property
    def variances(self) -> NDArray[Any]:
        return self.squares / np.where(self.counts > 0, self.counts, np.nan)

    def __add__(self, other: "ColumnMoments") -> "ColumnMoments":
        counts = self.counts + other.counts
        mine = Centre(
            *(np.where(self.counts > 0, *pair) for pair in zip(self.centre, other.centre, strict=True))
        )
        share = other.counts / np.where(counts > 0, counts, 1)
        with np.errstate(over="ignore"):
            step = np.where(share > 0, other.centre.minus(mine), 0)
            squares = self.squares + other.squares + self.counts * share * step**2
        ranged = self.low is not None and other.low is not None
        extremes = (np.fmin(self.low, other.low), np.fmax(self.high, other.high)) if ranged else ()
        return ColumnMoments(counts, Centre(mine.coarse, mine.fine + step * share), squares, *extremes)

    @classmethod
    def of_source(cls, source: Source, weights: Weights = None) -> "ColumnMoments":
        if source.known and source.known.columns:
            return source.known.columns
        return summarize(
            source,
            cls.of_block,
            label="Columns",
            weights=weights,
            summary_bytes=48 * source.columns.width,
            light=True,
        )

    @classmethod
    def of_block(cls, block: Block, weights: Weights = None) -> "ColumnMoments":
        if (
            is_sparse(block)
            and weights is not None
            and weights.size
            and weights.max() > _WEIGHT_RANGE * weights.min()
        ):
            # The weight of a column's zeros is found by subtraction, in which far lighter rows would vanish.
            heavy = weights > np.sqrt(weights.max()) * np.sqrt(weights.min())
            return cls.of_block(block[heavy], weights[heavy]) + cls.of_block(block[~heavy], weights[~heavy])
        return _moments_and_products(block, weights, _NONE)[0]


def _moments_and_products(
    block: Block, weights: Weights, targets: NDArray[Any]
) -> tuple[ColumnMoments, NDArray[Any]]:
    """The products are those of `targets` with the block minus the coarse part of its centre."""
    n_rows, width = block.shape
    weights = _NONE if weights is None else np.ascontiguousarray(weights)
    long = folded(block) if isinstance(block, np.ndarray) and not (weights.size or targets.size) else None
    shift, result = np.zeros((width if long is None else long.shape[1]) + _LANES), np.empty((7, width))
    if n_rows and isinstance(block, np.ndarray):
        choose_shift(block, shift)
    for _ in range(2):
        outcome = finish_sums(_sums(block, long, (shift, weights, targets)), shift, result)
        if outcome == INFINITE:
            raise NotFiniteError(missing_allowed=True)
        if outcome == DONE:
            break
    counts, fine, squares, products, low, high, coarse = result
    return ColumnMoments(counts, Centre(coarse, fine), squares, low, high), products


def _sums(block: Block, long: Any, given: tuple[NDArray[Any], NDArray[Any], NDArray[Any]]) -> NDArray[Any]:
    """Return the kernels' sums as (kind, column, part).

    `long` is the block with several rows in each, or None; `given` are the shift, weights and targets.
    """
    width = block.shape[1]
    if not isinstance(block, np.ndarray):
        sum_stored(block.indptr, block.indices, block.data, *given, sums := np.zeros((width, 9)))
        return sums.T[:, :, None]
    if not is_by_row(block):
        sum_columns(block.T, *given, sums := np.empty((6, width * _LANES)))
        return sums.reshape(6, width, _LANES)
    first = 0 if long is None else long.shape[1]
    sums = aligned((6, round_up(first + width, _LANES) + _LANES), FLOAT64, zeroed=False)
    if long is not None:
        sum_rows(long, *given, 0, sums)
    sum_rows(block if long is None else block[long.size // width :], *given, first, sums)
    return sums[:, : first + width].reshape(6, -1, width).mT


def finite_squares(moments: ColumnMoments, source: Source) -> ColumnMoments:
    if not (finite := np.isfinite(moments.squares)).all():
        label = source.columns.label(int(finite.argmin()))
        raise ValueError(f"The values of {label} are so large that their variance overflows. Rescale them.")
    return moments


@dataclass(frozen=True, eq=False)
class TargetProducts:
    """Each column's centred products with one target."""

    columns: ColumnMoments
    target: ColumnMoments
    products: NDArray[Any]

    @property
    def n_rows(self) -> int:
        return int(self.target.counts[0])

    def __add__(self, other: "TargetProducts") -> "TargetProducts":
        factor = self.n_rows * other.n_rows / (self.n_rows + other.n_rows)
        steps = other.columns.centre.minus(self.columns.centre) * other.target.centre.minus(
            self.target.centre
        )
        products = self.products + other.products + factor * steps
        return TargetProducts(self.columns + other.columns, self.target + other.target, products)

    @classmethod
    def of_source(cls, source: Source, y: Any) -> "TargetProducts":
        if source.known and source.known.target:
            return source.known.target
        return summarize_with_target(source, y, cls.of_block, label="Correlations", light=True)

    @classmethod
    def of_block(cls, block: Block, y: NDArray[Any]) -> "TargetProducts":
        y = np.ascontiguousarray(as_quantity(y))
        target = ColumnMoments.of_block(y[None].T)
        centred = y - target.centre.coarse - target.centre.fine
        columns, products = _moments_and_products(block, None, centred)
        if columns.counts.min() < len(y) or max(columns.squares.max(), target.squares[0]) == np.inf:
            raise NotFiniteError
        return cls(columns, target, products - columns.centre.fine * centred.sum())

    def correlations(self) -> NDArray[Any]:
        """Return Pearson's r, which is NaN for a constant."""
        with np.errstate(invalid="ignore", divide="ignore"):
            norms = np.sqrt(self.columns.squares) * np.sqrt(self.target.squares)
            correlations = np.where(norms > 0, self.products / norms, np.nan)
        return np.where(np.abs(correlations) > 1 - 1e-15, np.sign(correlations), correlations)

"""Summaries of each column alone: with missing values skipped, and against a target."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._buffers import aligned, round_up
from fastfeat._passes import Weights, summarize, summarize_with_target
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._source import FLOAT64, Block, Source
from fastfeat.io._targets import as_quantity
from fastfeat.linalg._centre import Centre, centre_sparse
from fastfeat.linalg._column_map import FOLD, folded
from fastfeat.linalg._layout import is_by_row
from fastfeat_kernels.columns import add_moments_of_columns, add_moments_of_rows
from fastfeat_kernels.target import VECTOR_BYTES

_NO_WEIGHTS = np.empty(0)
_SAMPLE_ROWS = 16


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
            source, cls.of_block, label="Columns", weights=weights, summary_bytes=48 * source.columns.width
        )

    @classmethod
    def of_block(cls, block: Block, weights: Weights = None) -> "ColumnMoments":
        is_dense = isinstance(block, np.ndarray)
        shift = _middle_row(block) if is_dense and len(block) else np.zeros(block.shape[1])
        for _ in range(2):
            counts, sums, squares, low, high = (shifted_sums if is_dense else _sparse_sums)(
                block, shift, weights
            )
            low, high = np.where(low <= high, [low, high], np.nan)
            if np.isinf(low).any() or np.isinf(high).any():
                raise NotFiniteError(missing_allowed=True)
            centre = Centre(shift, sums / np.where(counts > 0, counts, 1))
            with np.errstate(over="ignore", invalid="ignore"):  # only a variance is harmed by overflow
                excess = sums * centre.fine
                squares = np.where(np.isfinite(squares), np.maximum(squares - excess, 0), np.inf)
            # A shift that missed the mean by far more than the spread has cost digits: read the block again.
            if not (missed := excess / 100 > squares).any():
                break
            shift = np.where(missed, np.clip(shift + centre.fine, low, high), shift)
        return cls(counts, centre, squares, low, high)


def _middle_row(block: NDArray[Any]) -> NDArray[Any]:
    """Return the median of a few rows, skipping what is missing."""
    n_rows = min(_SAMPLE_ROWS, len(block) // 128 + 3)  # or sorting would take longer than the sums
    sample = block[:: -(-len(block) // n_rows) | 1].astype(FLOAT64)
    sample.sort(axis=0)
    middle = sample[(sample == sample).sum(axis=0) // 2, np.arange(block.shape[1])]
    return np.where(np.isfinite(middle), middle, 0)


def shifted_sums(block: NDArray[Any], shift: NDArray[Any], weights: Weights) -> NDArray[Any]:
    """Return the weight, sum and squares of each column's finite values minus `shift`, and its two extremes."""
    width, lanes = block.shape[1], VECTOR_BYTES // 8
    if weights is None and (long := folded(block)) is not None:
        most = shifted_sums(long, np.tile(shift, FOLD), _NO_WEIGHTS).reshape(5, FOLD, width)
        rest = shifted_sums(block[long.size // width :], shift, None)
        return _reduced(np.concatenate([most, rest[:, None]], axis=1).mT)
    weights = _NO_WEIGHTS if weights is None else np.ascontiguousarray(weights)
    by_row = is_by_row(block)
    sums, padded = (
        aligned((5, round_up(width, lanes) if by_row else width * lanes), FLOAT64),
        np.zeros(width + lanes),
    )
    sums[3], sums[4], padded[:width] = np.inf, -np.inf, shift
    if by_row:
        add_moments_of_rows(block, padded, weights, sums)
        return sums[:, :width]
    add_moments_of_columns(block.T, padded, weights, sums)
    return _reduced(sums.reshape(5, width, lanes))


def _reduced(sums: NDArray[Any]) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        return np.array([*sums[:3].sum(axis=2), sums[3].min(axis=1), sums[4].max(axis=1)])


def _sparse_sums(block: Block, shift: NDArray[Any], weights: Weights) -> list[NDArray[Any]]:
    (n_rows, width), columns, present = block.shape, block.indices, ~np.isnan(block.data)
    each = np.ones(block.nnz) if weights is None else np.repeat(weights, np.diff(block.indptr))
    has_zeros = np.bincount(columns, minlength=width) < n_rows
    of_zeros = has_zeros * (
        (n_rows if weights is None else weights.sum()) - np.bincount(columns, each, width)
    )
    low, high = np.where(has_zeros, 0, np.inf), np.where(has_zeros, 0, -np.inf)
    columns, values, each = columns[present], block.data[present], each[present]
    np.minimum.at(low, columns, values)
    np.maximum.at(high, columns, values)
    with np.errstate(all="ignore"):
        values = values - shift[columns]
        sums = [np.bincount(columns, each * values**p, width) + of_zeros * (-shift) ** p for p in range(3)]
    return [*sums, low, high]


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
        return summarize_with_target(source, y, cls.of_block, label="Correlations", copies=True)

    @classmethod
    def of_block(cls, block: Block, y: NDArray[Any]) -> "TargetProducts":
        y = np.ascontiguousarray(as_quantity(y))[None].T
        columns, target = ColumnMoments.of_block(block), ColumnMoments.of_block(y)
        if (columns.counts < len(y)).any() or not np.isfinite(columns.squares.sum() + target.squares).all():
            raise NotFiniteError
        centred = target.centre.subtract_from(y)[:, 0]
        if isinstance(block, np.ndarray):
            products, rest = shifted_sums(block, columns.centre.coarse, centred)[1], columns.centre.fine
        else:
            shifted, rest = centre_sparse(block, columns.centre)
            products = centred @ shifted
        return cls(columns, target, products - rest * centred.sum())

    def correlations(self) -> NDArray[Any]:
        """Return Pearson's r, which is NaN for a constant."""
        with np.errstate(invalid="ignore", divide="ignore"):
            norms = np.sqrt(self.columns.squares) * np.sqrt(self.target.squares)
            correlations = np.where(norms > 0, self.products / norms, np.nan)
        return np.where(np.abs(correlations) > 1 - 1e-15, np.sign(correlations), correlations)

"""Summaries of each column alone: with missing values skipped, and against a target."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._passes import Weights
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._source import FLOAT64, Block, dense
from fastfeat.linalg._centre import Centre, centre_sparse
from fastfeat.stats._scatter import Scatter


@dataclass(frozen=True, eq=False)
class PresentMoments:
    """The count, mean and centred squares of each column's values that are not missing."""

    counts: NDArray[Any]
    centre: Centre
    squares: NDArray[Any]

    def __add__(self, other: "PresentMoments") -> "PresentMoments":
        counts = self.counts + other.counts
        mine = Centre(
            *(np.where(self.counts > 0, *pair) for pair in zip(self.centre, other.centre, strict=True))
        )
        share = other.counts / np.maximum(counts, 1)
        step = np.where(share > 0, other.centre.minus(mine), 0)
        squares = self.squares + other.squares + self.counts * share * step**2
        return PresentMoments(counts, Centre(mine.coarse, mine.fine + step * share), squares)

    @classmethod
    def of_block(cls, block: Block, _weights: Weights = None) -> "PresentMoments":
        try:
            whole = Scatter.of_block(block, diagonal=True)
            return cls(np.full(block.shape[1], whole.n_rows), whole.centre, whole.squares)
        except NotFiniteError:
            values = dense(block).astype(FLOAT64)
        present = ~np.isnan(values)
        counts, shift = (
            present.sum(axis=0),
            np.nan_to_num(values[present.argmax(axis=0), np.arange(block.shape[1])]),
        )
        with np.errstate(all="ignore"):
            values = np.where(present, values - shift, 0)
            fine = values.sum(axis=0) / np.maximum(counts, 1)
            squares = (np.where(present, values - fine, 0) ** 2).sum(axis=0)
        if not np.isfinite(squares).all():
            raise NotFiniteError(missing_allowed=True)
        return cls(counts, Centre(shift, fine), squares)


@dataclass(frozen=True, eq=False)
class TargetProducts:
    """Each column's centred products with one target."""

    columns: Scatter
    target: Scatter
    products: NDArray[Any]

    def __add__(self, other: "TargetProducts") -> "TargetProducts":
        columns = self.columns + other.columns
        factor = self.columns.weight * other.columns.weight / columns.weight
        steps = other.columns.centre.minus(self.columns.centre) * other.target.centre.minus(
            self.target.centre
        )
        return TargetProducts(
            columns, self.target + other.target, self.products + other.products + factor * steps
        )

    @classmethod
    def of_block(cls, block: Block, y: NDArray[Any]) -> "TargetProducts":
        y = np.ascontiguousarray(y, FLOAT64)[:, None]
        columns, target = (Scatter.of_block(values, diagonal=True) for values in (block, y))
        centred = target.centre.subtract_from(y)[:, 0]
        if isinstance(block, np.ndarray):
            shifted, rest = np.subtract(block, columns.centre.coarse, dtype=FLOAT64), columns.centre.fine
        else:
            shifted, rest = centre_sparse(block, columns.centre)
        return cls(columns, target, centred @ shifted - rest * centred.sum())

    def correlations(self) -> NDArray[Any]:
        """Return Pearson's r, which is NaN for a constant."""
        with np.errstate(invalid="ignore", divide="ignore"):
            norms = np.sqrt(self.columns.squares) * np.sqrt(self.target.squares)
            return np.clip(np.where(norms > 0, self.products / norms, np.nan), -1, 1)

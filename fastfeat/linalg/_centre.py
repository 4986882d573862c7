"""Subtracting a mean without losing digits or sparsity."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastfeat.io._source import FLOAT64, Block, dense
from fastfeat_kernels.codes import add_counts


class Centre(NamedTuple):
    """A point held as the sum of two vectors: far from zero, one float is too coarse for a mean."""

    coarse: NDArray[Any]
    fine: NDArray[Any]

    def split(self, dtype: np.dtype[Any]) -> "Centre":
        """Return the same point, with as much of it as `dtype` can hold in `coarse`."""
        coarse = (self.coarse + self.fine).astype(dtype, copy=False)
        return Centre(coarse, np.subtract(self.coarse, coarse, dtype=FLOAT64) + self.fine)

    def unless_changed(self, public: Any) -> "Centre":
        """Return the attribute `public`, with the digits that it has no room for unless the user has changed it."""
        if np.asarray(public).tobytes() == self.coarse.tobytes():
            return self
        return Centre(np.full(self.fine.shape, public, FLOAT64), np.zeros_like(self.fine))

    def minus(self, other: "Centre") -> NDArray[Any]:
        return np.subtract(self.coarse, other.coarse, dtype=FLOAT64) + (self.fine - other.fine)

    def subtract_from(self, block: Block) -> NDArray[Any]:
        """Return the centred block as a new float64 array."""
        centred = np.subtract(dense(block), self.coarse, dtype=FLOAT64)
        centred -= self.fine
        return centred


def shift_sparse(block: Block, shift: NDArray[Any]) -> Block:
    """Return `block - shift` as a sparse array. Only the columns whose shift is not zero fill up."""
    columns, n_rows = np.flatnonzero(shift), block.shape[0]
    if not columns.size:
        return block
    entries = np.tile(shift[columns], n_rows), np.tile(columns, n_rows), np.arange(n_rows + 1) * columns.size
    return block - type(block)(entries, shape=block.shape)


def centre_sparse(block: Block, centre: Centre) -> tuple[Block, NDArray[Any]]:
    """Return a sparse array and a vector whose difference is the centred block.

    A column that is at least half zeros has a spread as large as its mean, so its mean can be taken off
    after a product without cancellation. The other columns are shifted first.
    """
    if not centre.coarse.any():
        return block, centre.fine
    add_counts(block.indices, counts := np.zeros(block.shape[1], np.int64))
    full = 2 * counts > block.shape[0]
    shift = np.where(full, centre.coarse, 0.0).astype(FLOAT64, copy=False)
    return shift_sparse(block, shift), (centre.coarse - shift) + centre.fine

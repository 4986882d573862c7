"""What every scaler shares: a shift and a factor for each column, and the way back."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._results import BlockMap, mapped_result, sparse_map
from fastfeat.io._scan import unwrapped
from fastfeat.io._source import Source, Wanted
from fastfeat.linalg._centre import Centre
from fastfeat.linalg._column_map import ColumnMap
from fastfeat.preprocessing._columnwise import ColumnStep


class Scaler(ColumnStep):
    """A subclass supplies `_block_transform`, a `ColumnMap`."""

    _affine: str | None = "columns"

    def _block_transform(self) -> ColumnMap:
        raise NotImplementedError

    def _why_dense(self) -> str | None:
        """Return the setting, if any, under which zero does not stay zero, and the way out."""
        return None

    def _wanted(self, fitted: bool) -> Wanted:
        return Wanted(sparse=True)

    def _refuse_sparse(self, source: Source) -> None:
        if source.stored_sparse and (reason := self._why_dense()):
            raise ValueError(f"Cannot center sparse matrices, which would fill them: {reason}.")

    def _block_map(self, source: Source) -> BlockMap | None:
        self._refuse_sparse(source)
        return (
            sparse_map(self._block_transform().of_stored, self.n_features_in_, source)
            if source.stored_sparse
            else None
        )

    def inverse_transform(self, X: Any, out: Any = None) -> Any:
        """Undo the scaling of any source. `out` is as in `transform`."""
        source, forward = self._open_result(X), self._block_transform()
        self._refuse_sparse(source)
        centre = Centre(forward.bias, -forward.centre.fine * forward.scale)
        step = ColumnMap(forward.width, centre, 1 / forward.scale, forward.centre.coarse)
        if source.stored_sparse:
            return mapped_result(
                self, source.mapped(*sparse_map(step.of_stored, step.width, source)), unwrapped(X), out
            )
        return self._undo(source, step, out)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = not self._why_dense()
        return tags


def distance(low: NDArray[Any], high: NDArray[Any], source: Source) -> NDArray[Any]:
    with np.errstate(over="ignore"):
        spread = high - low
    if np.isinf(spread).any():
        label = source.columns.label(int(np.isinf(spread).argmax()))
        raise ValueError(f"The values of {label} are so large that their range overflows. Rescale them.")
    return spread


def usable_spread(spread: NDArray[Any], level: NDArray[Any]) -> NDArray[Any]:
    """Return 1 in place of a spread that is no more than the rounding of its column's level."""
    return np.where(spread > np.maximum(np.finfo(np.float64).eps * np.abs(level), 1e-307), spread, 1.0)

"""What every selector shares: keeping some columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_selection import SelectorMixin

from fastfeat._base import SupervisedTransformer
from fastfeat._passes import require_finite
from fastfeat.exceptions import NotFiniteError, warn
from fastfeat.io._arrays import is_sparse
from fastfeat.io._source import Block, Source, dense


class Selector(SupervisedTransformer, SelectorMixin):
    """A subclass sets `support_`, or overrides `_get_support_mask`."""

    support_: NDArray[Any]

    def _get_support_mask(self) -> NDArray[Any]:
        self._require_fitted()
        return self.support_

    def _block_transform(self) -> "_Take":
        return _Take(np.flatnonzero(self._get_support_mask()), self.__sklearn_tags__().input_tags.allow_nan)

    def _transform(self, source: Source, original: Any, out: Any) -> Any:
        if not self._get_support_mask().any():
            warn(
                "No features were selected: either the data is too noisy or the selection test too strict.",
                UserWarning,
            )
        if out is None and is_sparse(original):
            rows, step = original.tocsr(), self._block_transform()
            if not step.allow_nan:
                require_finite(rows, source)
            return rows[:, step.columns]
        return super()._transform(source, original, out)


class _Take:
    def __init__(self, columns: NDArray[Any], allow_nan: bool) -> None:
        self.columns, self.width, self.allow_nan = columns, len(columns), allow_nan

    def __call__(self, block: Block, out: NDArray[Any]) -> None:
        if not (self.allow_nan or np.isfinite(block if isinstance(block, np.ndarray) else block.data).all()):
            raise NotFiniteError
        out[:] = dense(block[:, self.columns])

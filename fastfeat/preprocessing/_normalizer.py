"""Scaling each row to unit length."""

from copy import copy as shallow_copy
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils._param_validation import StrOptions

from fastfeat._base import Transformer
from fastfeat._passes import check_first_rows
from fastfeat._results import BlockMap, sparse_map
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._scan import open_source
from fastfeat.io._sinks import kept_columns
from fastfeat.io._source import Block, Source, Wanted, dense, with_stored
from fastfeat.linalg._layout import by_row
from fastfeat_kernels.norms import L1, L2, MAX, normalize

_KINDS = {"l1": L1, "l2": L2, "max": MAX}


class _UnitRows:
    light = True

    def __init__(self, width: int, norm: str) -> None:
        self.width, self._kind = width, _KINDS[norm]

    def __call__(self, block: Block, out: NDArray[Any]) -> None:
        values = np.ascontiguousarray(by_row(dense(block))).ravel()
        if not normalize(values, np.arange(len(out) + 1) * self.width, self._kind, out.reshape(-1)):
            raise NotFiniteError

    def of_stored(self, block: Block) -> Block:
        values = np.empty(block.nnz)
        if not normalize(block.data, block.indptr.astype(np.intp), self._kind, values):
            raise NotFiniteError
        return with_stored(block, values)


class Normalizer(OneToOneFeatureMixin, Transformer):
    """Divide each row by its norm, however large or small. A row of zeros stays as it is.

    Nothing is learnt, so `transform` works without `fit`. Missing values are refused.

    Parameters
    ----------
    norm : {"l1", "l2", "max"}, default="l2"
    copy : bool
        Without effect: the input is never modified.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.Normalizer().transform([[3, 4], [3e-200, 4e-200], [0, 0]])
    array([[0.6, 0.8],
           [0.6, 0.8],
           [0. , 0. ]])
    """

    _parameter_constraints: ClassVar = {"norm": [StrOptions(set(_KINDS))], "copy": ["boolean"]}

    def __init__(self, norm: str = "l2", *, copy: bool = True) -> None:
        self.norm = norm
        self.copy = copy

    def _wanted(self, fitted: bool) -> Wanted:
        return Wanted(sparse=True)

    def _fit(self, source: Source) -> None:
        check_first_rows(source)

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Record the columns, or check that they are those seen before."""
        with self._fitting(X, y, reset=not self.__sklearn_is_fitted__()) as (source, _):
            self._fit(source)
        return self

    def transform(self, X: Any, out: Any = None, keep: Any = None, *, copy: bool | None = None) -> Any:
        """Scale the rows of any source, into the file or array `out` if it is given. `copy` has no effect."""
        if self.__sklearn_is_fitted__():
            return super().transform(X, out, keep)
        source = open_source(X, self._wanted(False)._replace(side=kept_columns(keep, out)))
        twin = shallow_copy(self)
        with twin._fitting(source):
            return twin._transform(source, X, out)

    def _block_transform(self) -> _UnitRows:
        return _UnitRows(self.n_features_in_, self.norm)

    def _block_map(self, source: Source) -> BlockMap | None:
        step = self._block_transform()
        return sparse_map(step.of_stored, step.width, source) if source.stored_sparse else None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

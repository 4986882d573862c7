"""Transforms whose result is a sparse matrix."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import get_config
from sklearn.utils._set_output import _wrap_data_with_container

from fastfeat._base import Transformer
from fastfeat._config import require_memory
from fastfeat._passes import Weights, summarize
from fastfeat.io._source import Block, Source


@dataclass(frozen=True)
class _Pieces:
    blocks: tuple[Any, ...]
    n_bytes: int

    def __add__(self, other: "_Pieces") -> "_Pieces":
        n_bytes = self.n_bytes + other.n_bytes
        require_memory(2 * n_bytes, "The sparse result", "Transform fewer rows at a time")
        return _Pieces(self.blocks + other.blocks, n_bytes)

    @classmethod
    def of_block(
        cls, apply: Callable[[Block], Any], dtype: np.dtype[Any], block: Block, _: Weights
    ) -> "_Pieces":
        rows = apply(block).astype(dtype, copy=False)
        return cls((rows,), rows.data.nbytes + rows.indices.nbytes + rows.indptr.nbytes)


def transform_to_sparse(source: Source, apply: Callable[[Block], Any], dtype: np.dtype[Any]) -> Any:
    """Stack the CSR arrays `apply(block)`, as the sparse type that scikit-learn is set to return."""
    pieces = summarize(source, partial(_Pieces.of_block, apply, dtype), label="Transform")
    return as_configured(scipy.sparse.vstack(pieces.blocks, format="csr"))


class SparseResults(Transformer):
    """A transformer whose block transform also has a method `sparse(block)`, which returns CSR rows."""

    def _gives_sparse(self, source: Source, out: Any) -> bool:
        raise NotImplementedError

    def _transform(self, source: Source, original: Any, out: Any) -> Any:
        if not self._gives_sparse(source, out):
            return super()._transform(source, original, out)
        step: Any = self._block_transform()
        result = transform_to_sparse(source, step.sparse, self._result_dtype(source))
        return _wrap_data_with_container("transform", result, original, self)  # refuses to make a frame


def as_configured(matrix: Any) -> Any:
    as_array = get_config().get("sparse_interface") == "sparray"
    return (scipy.sparse.csr_array if as_array else scipy.sparse.csr_matrix)(matrix)

"""What every selector shares: keeping some columns."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.feature_selection import SelectorMixin

from fastfeat._base import SupervisedTransformer
from fastfeat._passes import transform_rows
from fastfeat._results import BlockMap, in_container, sparse_map
from fastfeat.exceptions import warn
from fastfeat.io._arrays import ArrayTable
from fastfeat.io._source import Blocks, Columns, Source, Wanted
from fastfeat.linalg._column_map import Take

_FEW_CELLS = 1 << 15


def _integers_at(array: NDArray[Any], take: Take) -> NDArray[Any]:
    """Nothing needs checking or rounding, so many integers are copied as floats of the same bits."""
    if array.itemsize < 4 or len(array) * take.width < _FEW_CELLS:
        return array[:, take.columns]
    bits, take.allow_nan = ArrayTable(array.view(f"f{array.itemsize}")), True
    return transform_rows(bits, take, take.width, None, label="Transform").view(array.dtype)


class Selector(SupervisedTransformer, SelectorMixin):
    """A subclass sets `support_`, or overrides `_get_support_mask`."""

    _affine = "columns"
    support_: NDArray[Any]

    def _get_support_mask(self) -> NDArray[Any]:
        self._require_fitted()
        return self.support_

    def _wanted(self, fitted: bool) -> Wanted:
        return Wanted(sparse=fitted)

    def _block_transform(self) -> Take:
        step = Take(self._get_support_mask(), self.__sklearn_tags__().input_tags.allow_nan)
        if not step.width:
            warn(
                "No features were selected: either the data is too noisy or the selection test too strict.",
                UserWarning,
            )
        return step

    def _transform(self, source: Source, original: Any, out: Any, step: Any = None) -> Any:
        whole = type(original) is np.ndarray and source.origin is original and isinstance(source, ArrayTable)
        if whole and original.dtype.kind in "iub" and out is None and step is None:
            return in_container(self, _integers_at(original, self._block_transform()), original)
        if (
            step is None
            and not source.in_memory
            and (part := source.narrowed(self.get_support(indices=True)))
        ):
            source, step = (
                part,
                Take(np.ones(part.columns.width, bool), self.__sklearn_tags__().input_tags.allow_nan),
            )
        return super()._transform(source, original, out, step)

    def _block_map(self, source: Source) -> BlockMap | None:
        if source.schema is not None:
            kept, names = self.get_support(indices=True).tolist(), tuple(self.get_feature_names_out())
            schema = source.schema.empty_table().select(kept).schema
            return BlockMap(
                lambda table: table.select(kept), Blocks(Columns(len(kept), names), schema=schema)
            )
        if not source.stored_sparse:
            return None
        take = self._block_transform()
        return sparse_map(take.of_stored, take.width, source)

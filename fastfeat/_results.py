"""The container in which a result is handed back: an array, a sparse matrix or a frame, lazy or not."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from sklearn.utils._set_output import _get_output_config, _wrap_data_with_container
from sklearn.utils._sparse import _align_api_if_sparse

from fastfeat._passes import write_rows
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._arrays import is_records, is_sparse
from fastfeat.io._scan import is_dask
from fastfeat.io._source import Block, Blocks, Columns, Source, dense


class BlockMap(NamedTuple):
    """A block transform that makes its own result: a float64 CSR array, an Arrow table or a dense block."""

    function: Callable[[Block], Block]
    like: Blocks


def sparse_map(function: Callable[[Block], Block], width: int, source: Source) -> BlockMap:
    """Return the map of a sparse source, whose fuller blocks may come dense, by a function of CSR blocks."""

    def of_block(block: Block) -> Block:
        return function(block if is_sparse(block) else scipy.sparse.csr_array(block, dtype=np.float64))

    return to_sparse(of_block, width, source)


def to_sparse(function: Callable[[Block], Block], width: int, source: Source) -> BlockMap:
    """Return the map by a function that makes CSR rows, of any float dtype, from any block."""
    largest = np.finfo(source.result_dtype).max

    def of_block(block: Block) -> Block:
        rows = function(block).astype(np.float64, copy=False)
        if np.fmax.reduce(rows.data, initial=0) > largest or np.fmin.reduce(rows.data, initial=0) < -largest:
            raise NotFiniteError(missing_allowed=True)
        return rows

    return BlockMap(of_block, Blocks(Columns(width), source.result_dtype, sparse=True))


def output_container(estimator: Any) -> str | None:
    """Return the kind of frame that `set_output` has chosen, if any."""
    chosen = _get_output_config("transform", estimator)["dense"]
    return None if chosen == "default" else chosen


def in_container(estimator: Any, result: Any, original: Any) -> Any:
    if is_dask(result):
        return result
    if is_records(result):
        from fastfeat.io._arrow import to_container

        kept = _container_of(original) if estimator._keeps_container else None
        return to_container(result, output_container(estimator) or kept, original)
    if is_sparse(result):
        container = (
            scipy.sparse.csr_matrix if isinstance(original, scipy.sparse.spmatrix) else scipy.sparse.csr_array
        )
        if not is_sparse(original):
            result = as_configured(result)
        elif type(result) is not container:
            result = container(result)
    return _wrap_data_with_container("transform", result, original, estimator)


def as_configured(matrix: Any) -> Any:
    """Return a CSR matrix or array, whichever scikit-learn is set to."""
    return _align_api_if_sparse(matrix.tocsr())


def _container_of(original: Any) -> str | None:
    library = type(original).__module__.partition(".")[0]
    if library in ("pandas", "polars"):
        return library
    return None if isinstance(original, np.ndarray | list | tuple) else "arrow"


def mapped_result(estimator: Any, source: Any, original: Any, out: Any) -> Any:
    """Return the blocks of `source`, which are the estimator's result, as `transform` does."""
    if out is not None:
        return write_rows(source, out, estimator.get_feature_names_out)
    if not source.distributed:
        return in_container(estimator, whole_result(source), original)
    if source.schema is None and not output_container(estimator):
        return source.lazy_array(whole_result, source.columns.width, source.dtype)
    as_frame = functools.partial(as_pandas, list(estimator.get_feature_names_out()))
    empty = (
        source.schema.empty_table() if source.schema else np.empty((0, source.columns.width), source.dtype)
    )
    return source.lazy_frame(lambda local: as_frame(whole_result(local)), as_frame(empty))


def whole_result(source: Source) -> Block:
    rows = write_rows(source, None)
    return rows.astype(source.dtype, copy=False) if is_sparse(rows) else rows


def as_pandas(names: list[str], block: Block) -> Any:
    import pandas

    return (
        block.to_pandas(ignore_metadata=True)
        if is_records(block)
        else pandas.DataFrame(dense(block), columns=names)
    )

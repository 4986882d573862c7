"""Arrays, dense and sparse, as sources."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._config import memory_limit, require_memory
from fastfeat.io._source import ALL, FLOAT64, Block, Table, dense, with_stored

# Above this share of stored values, dense kernels beat sparse products.
_SPARSE_DENSITY = 0.06
_SPARSE_BLOCK_BYTES = 16 << 20


def as_block(values: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Return some rows in a layout that kernels read, copying only if they are not."""
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        values, dtype = np.ma.filled(values.astype(FLOAT64), np.nan), np.result_type(dtype, np.float32)
    values = np.asarray(values)
    if values.dtype.kind == "O" and (pandas := sys.modules.get("pandas")):
        values = np.where(pandas.isna(values), np.nan, values)
    if values.dtype.kind == "O" and any(issubclass(kind, str) for kind in set(map(type, values.flat))):
        column, text = next((j, value) for (_, j), value in np.ndenumerate(values) if isinstance(value, str))
        raise ValueError(f"Column {column} must hold numbers, but holds the text {text!r}.")
    if values.dtype == dtype and values.flags.aligned and dtype.itemsize in values.strides:
        return values
    return values.astype(dtype)


class ArrayTable(Table):
    """Anything that has a NumPy dtype and slices like an array."""

    def __init__(self, array: Any, flatten: bool = False) -> None:
        super().__init__(tuple(array.shape), array.dtype, flatten=flatten)
        self.origin, self.in_memory = array, type(array) is np.ndarray
        self.column_major = (
            isinstance(array, np.ndarray) and array.strides[0] == array.itemsize < array.strides[-1]
        )
        self.min_block_rows = (getattr(array, "chunks", None) or (1,))[0]  # HDF5 and Zarr decode whole chunks
        self.copies = not (
            isinstance(array, np.ndarray)
            and array.dtype == self.dtype
            and (array.itemsize in array.strides if array.ndim == 2 else array.flags.c_contiguous)
        )

    def read(self, rows: slice = ALL, columns: slice = ALL) -> Block:
        if len(self.row_shape) > 1:
            return as_block(np.reshape(self.origin[rows], (-1, self.columns.width))[:, columns], self.dtype)
        return as_block(self.origin[rows, columns], self.dtype)


class SparseTable(Table):
    in_memory = stored_sparse = True

    def __init__(self, matrix: Any, stays_sparse: bool = False) -> None:
        from scipy.sparse import csc_array, csr_array

        super().__init__(matrix.shape, matrix.dtype)
        copy_bytes = 16 * matrix.nnz
        if matrix.format == "csc" and copy_bytes > memory_limit():
            self._matrix = csc_array(matrix)  # slower to cut into rows, but without a copy
        else:
            require_memory(copy_bytes * (matrix.format != "csr"), "Converting X to CSR", "Pass it as CSR")
            self._matrix = matrix if type(matrix) is csr_array else csr_array(matrix)
        self._canonical = matrix.format == "csr" and matrix.has_canonical_format
        self.sparse = stays_sparse or self._matrix.nnz <= _SPARSE_DENSITY * self.n_rows * self.columns.width
        if stays_sparse:  # stacking the results of short blocks takes longer than making them
            self.min_block_rows = _SPARSE_BLOCK_BYTES // self.row_bytes

    @property
    def row_bytes(self) -> int:
        return 16 * (self._matrix.nnz // max(self.n_rows, 1) + 1) if self.sparse else super().row_bytes

    def cut(self, rows: slice, columns: slice, dtype: np.dtype[Any]) -> Block:
        """Return a copy of a part, as CSR that may store a cell twice."""
        matrix = self._matrix
        if matrix.format == "csr" and columns == ALL:  # SciPy's slicing takes ten times as long
            first, stop, _ = rows.indices(self.n_rows)
            starts = matrix.indptr[first : max(stop, first) + 1]
            stored = slice(starts[0], starts[-1])
            arrays = matrix.data[stored].astype(dtype), matrix.indices[stored].copy(), starts - starts[0]
            shape = len(starts) - 1, self.columns.width
            as_it_is = shape == matrix.shape and matrix.indices.dtype == starts.dtype
            block = with_stored(matrix, *arrays) if as_it_is else type(matrix)(arrays, shape)
            _require_well_formed(block)
            return block
        return matrix[rows, columns].tocsr().astype(dtype, copy=True)

    def read(self, rows: slice = ALL, columns: slice = ALL) -> Block:
        block = self.cut(rows, columns, FLOAT64)
        if self._matrix.dtype == bool and not self._canonical:
            block.sum_duplicates()
            block.data.clip(max=1, out=block.data)  # True twice in one cell is True
        if not self.sparse:
            return as_block(block.toarray(), self.dtype)
        if not self._canonical:
            block.sum_duplicates()
        return block


def _require_well_formed(rows: Block) -> None:
    """SciPy builds such a matrix without complaint, and kernels follow its positions unchecked."""
    columns = rows.indices.view(f"u{rows.indices.itemsize}")  # a negative one is then huge
    if columns.max(initial=0) >= rows.shape[1] or (rows.indptr[1:] < rows.indptr[:-1]).any():
        raise ValueError("X is a malformed sparse matrix: its indices or indptr are out of range.")


class ColumnSubset(Table):
    def __init__(self, table: Table, wanted: Sequence[int | str]) -> None:
        self._table, self._positions = table, np.array(table.columns.positions(wanted), np.intp)
        super().__init__((table.n_rows, len(self._positions)), table.dtype)
        self.origin, self.sparse, self.in_memory = table.origin, table.sparse, table.in_memory
        self.side, self.has_target = table.side, table.has_target

    def read_side(self, rows: slice) -> Any:
        return self._table.read_side(rows)

    @property
    def row_bytes(self) -> int:
        return self._table.row_bytes

    def read(self, rows: slice = ALL, columns: slice = ALL) -> Block:
        positions = self._positions[columns]
        first = positions.min()
        return self._table.read(rows, slice(first, positions.max() + 1))[:, positions - first]


def is_sparse(data: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


def is_records(data: Any) -> bool:
    return "pyarrow" in sys.modules and isinstance(data, sys.modules["pyarrow"].Table)


def stack(blocks: Sequence[Block]) -> Block:
    """Return the blocks, one under the other, in memory of their own."""
    if is_records(blocks[0]):
        return _stack_records(blocks)
    if all(map(is_sparse, blocks)):
        return sys.modules["scipy.sparse"].vstack(blocks, format="csr")
    return np.concatenate([dense(block) for block in blocks])


def _stack_records(tables: Sequence[Any]) -> Any:
    pa = sys.modules["pyarrow"]
    if any(table.schema != tables[0].schema for table in tables):  # a column without values has any type
        tables = [
            pa.table(
                [pa.nulls(len(c)) if c.null_count == len(c) else c for c in table.columns], table.column_names
            )
            for table in tables
        ]
    return pa.concat_tables(tables, promote_options="permissive")


def table_of(block: Block) -> Table:
    return SparseTable(block) if is_sparse(block) else ArrayTable(block)


def bytes_of(block: Block) -> int:
    return block.data.nbytes + block.indices.nbytes if is_sparse(block) else block.nbytes

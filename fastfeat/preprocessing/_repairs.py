"""The block transforms that fill gaps, in some columns, and may add columns that say where the gaps were."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from fastfeat._results import BlockMap
from fastfeat.exceptions import NotFiniteError, RefusedCellError
from fastfeat.io._arrays import is_records, is_sparse
from fastfeat.io._source import Block, Blocks, Columns, Source, dense, with_stored
from fastfeat.linalg._column_map import ColumnMap

NO_COLUMNS = np.empty(0, np.intp)
_NO_FILL = (
    "A column must have no gaps if there is nothing to fill them with (fill_value is of another type, or its most "
    "frequent value is one of too many to count or a date that reads both ways)"
)


def blanked(marker: Any, block: Block) -> Block:
    """Return a block of any kind in which the cells that equal `marker` are missing."""
    if marker is None:
        return block
    if is_records(block):
        from fastfeat.preprocessing._gaps import without_marker

        return without_marker(marker, block)
    if is_sparse(block):
        return with_stored(block, blanked(marker, block.data))
    return np.where(_is_marker(block, marker), np.nan, block)


def _is_marker(values: NDArray[Any], marker: Any) -> NDArray[Any]:
    """A float32 column holds the marker rounded, even once its frame has widened it."""
    if isinstance(marker, str):
        return np.zeros(values.shape, bool)
    with np.errstate(over="ignore"):
        found, single = values == float(marker), float(np.float32(marker))
    # A whole number that a marker rounds to, as 99999999 does to 1e8, may well be data.
    telling = single != float(marker) and (not single.is_integer() or abs(single) > 2**53)
    return found | (values == single) if telling and np.isfinite(single) else found


class NumberRepair:
    """`fills` and `bounds` have an entry for each input; `kept` and `flagged` are positions among those."""

    any_layout = True

    def __init__(
        self,
        fills: NDArray[Any],
        kept: NDArray[Any],
        flagged: NDArray[Any] = NO_COLUMNS,
        marker: Any = None,
        bounds: Any = None,
    ) -> None:
        self.width, self._flagged, self._marker = len(kept) + len(flagged), flagged, marker
        self._kept = None if len(kept) == len(fills) else kept
        bounds = None if bounds is None else (bounds[0][kept], bounds[1][kept])
        self._map = ColumnMap(len(kept), fill=np.asarray(fills[kept], np.float64), bounds=bounds)

    def __call__(self, block: Block, out: NDArray[Any]) -> None:
        block, n_kept = blanked(self._marker, dense(block)), self._map.width
        if n_kept:
            self._map(block if self._kept is None else block[:, self._kept], out[:, :n_kept])
        if self._flagged.size:
            out[:, n_kept:] = np.isnan(block)[:, self._flagged]

    def of_stored(self, block: Block) -> Block:
        block = blanked(self._marker, block)
        result = self._map.of_stored(block if self._kept is None else block[:, self._kept])
        if not self._flagged.size:
            return result
        flags = block[:, self._flagged]
        flags.data = np.isnan(flags.data).astype(np.float64)
        flags.eliminate_zeros()
        return scipy.sparse.hstack([result, flags], format="csr")


class RecordRepair:
    """The same for Arrow tables. A fill of None refuses gaps, and bounds of NaN leave a column as it is."""

    def __init__(
        self,
        fills: NDArray[Any],
        kept: NDArray[Any],
        flagged: NDArray[Any] = NO_COLUMNS,
        marker: Any = None,
        bounds: Any = None,
    ) -> None:
        self._fills, self._kept, self._flagged, self._marker = fills, kept.tolist(), flagged.tolist(), marker
        self._bounds = np.full((2, len(fills)), np.nan) if bounds is None else np.asarray(bounds)

    def block_map(self, source: Source, names: Sequence[str]) -> BlockMap:
        function = partial(self._repaired, list(names))
        schema = function(source.schema.empty_table()).schema
        return BlockMap(function, Blocks(Columns(len(names), tuple(names)), source.dtype, schema))

    def _repaired(self, names: list[str], table: Any) -> Any:
        from fastfeat.io._arrow import floats, is_number, pa, value_type
        from fastfeat.preprocessing._gaps import filled, gaps, respelled

        table, columns = blanked(self._marker, table), []
        for position in self._kept:
            column, fill, (low, high) = table[position], self._fills[position], self._bounds[:, position]
            missing, fill = gaps(column), respelled(fill, column.type)
            if fill is None and missing.any():
                rule = _NO_FILL
                raise RefusedCellError(rule, int(missing.argmax()), position, None)
            if low == low and is_number(value_type(column.type)):
                if np.isinf(values := floats(column)).any():
                    raise NotFiniteError(missing_allowed=True)
                column = pa.array(values.clip(low, high))
            columns.append(filled(column, missing, fill, table.column_names[position]))
        return pa.table([*columns, *(gaps(table[position]) for position in self._flagged)], names)

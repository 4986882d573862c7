"""Reading blocks straight from the memory of an Arrow table, nulls and all, without the GIL."""

import bisect
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat_kernels.gather import gather_columns

_STORED = {"double": "f8", "float": "f4", "int64": "i8", "int32": "i4"}  # each costs a compilation
_LEAST_BATCH_ROWS = 1024  # on average: finding a buffer takes as long as copying this many values


class ColumnBuffers:
    """The places of a table's columns, for each of its batches and each dtype."""

    def __init__(self, batches: list[Any], dtype: np.dtype[Any]) -> None:
        self._batches, self._dtype = batches, dtype  # which keeps the memory alive
        self._starts = np.cumsum([0, *map(len, batches)]).tolist()
        self._places = list(map(_places_of, batches))

    def __reduce__(self) -> tuple[Any, ...]:
        return ColumnBuffers, (self._batches, self._dtype)  # addresses mean nothing in a copy

    @classmethod
    def of_table(cls, table: Any, dtype: np.dtype[Any]) -> "ColumnBuffers | None":
        """Return None for a table of other types, or in too many pieces."""
        if not all(str(kind) in _STORED for kind in set(table.schema.types)):
            return None
        batches = [batch for batch in table.to_batches() if len(batch)]
        return cls(batches, dtype) if 0 < len(batches) * _LEAST_BATCH_ROWS <= len(table) else None

    def read(self, rows: slice) -> NDArray[Any]:
        first, stop, _ = rows.indices(self._starts[-1])
        lines = np.empty((self._batches[0].num_columns, max(stop - first, 0)), self._dtype)
        row, batch = first, bisect.bisect_right(self._starts, first) - 1
        while row < stop:
            count = min(stop, self._starts[batch + 1]) - row
            for stored, places in self._places[batch]:
                gather_columns(places, stored, row - self._starts[batch], count, row - first, lines)
            row, batch = row + count, batch + 1
        return lines.T


def _places_of(batch: Any) -> list[tuple[NDArray[Any], NDArray[Any]]]:
    by_type: dict[Any, list[tuple[int, ...]]] = {}
    for line, column in enumerate(batch.columns):
        bits, values = column.buffers()
        place = line, values.address, bits.address if bits else 0, column.offset
        by_type.setdefault(column.type, []).append(place)
    return [(np.empty(0, _STORED[str(kind)]), np.array(places, np.int64)) for kind, places in by_type.items()]

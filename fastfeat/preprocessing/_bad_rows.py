"""Finding the cells that are missing or beyond their fences, in blocks of numbers or of records."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.io._arrays import is_records
from fastfeat.io._source import Block, Blocks, Columns, Mapped, Part, Source, dense


def numeric_columns(source: Source) -> NDArray[Any]:
    """Return which columns are quantities. Among records, a column of True and False is not."""
    if source.schema is None:
        return np.ones(source.columns.width, bool)
    from fastfeat.io._arrow import is_number, pa

    return np.array([is_number(kind) and kind != pa.bool_() for kind in source.schema.types])


def some_columns(source: Source, mask: NDArray[Any], as_numbers: bool) -> Source:
    """Return some columns of a source of records. A source of numbers is returned whole."""
    if source.schema is None:
        return source
    from fastfeat.io import _arrow, _records

    schema = _arrow.pa.schema([field for field, chosen in zip(source.schema, mask, strict=True) if chosen])
    like = Blocks(Columns(len(schema), tuple(schema.names)), source.dtype, schema)
    chosen = source.mapped(partial(_select, np.flatnonzero(mask).tolist()), like)
    return _records.as_numbers(chosen) if as_numbers else chosen


def _select(positions: list[int], table: Any) -> Any:
    return table.select(positions)


def _bad_cells(fences: NDArray[Any], block: Block) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the masks of the gaps and of the outliers. A column of records with NaN fences need not be numbers."""
    if is_records(block):
        from fastfeat.io._arrow import floats
        from fastfeat.preprocessing._gaps import gaps

        pairs = zip(block.columns, fences[0], strict=True)
        block = np.array([floats(c) if low == low else np.where(gaps(c), np.nan, 0) for c, low in pairs]).T
    block = dense(block)
    return np.isnan(block), (block < fences[0]) | (block > fences[1])


def count_bad(fences: NDArray[Any], block: Block, _weights: Any) -> NDArray[Any]:
    return np.array(
        [mask.view(np.uint8).sum(axis=0, dtype=np.uint32) for mask in _bad_cells(fences, block)], int
    )


def good_rows(support: NDArray[Any], fences: NDArray[Any], block: Block) -> NDArray[Any]:
    missing, outliers = _bad_cells(fences, block)
    return ~((missing | outliers) & support).any(axis=1)


def without_bad_rows(support: NDArray[Any], fences: NDArray[Any], block: Block) -> Block:
    good, kept = good_rows(support, fences, block), np.flatnonzero(support)
    return block.select(kept.tolist()).filter(good) if is_records(block) else dense(block)[np.ix_(good, kept)]


class GoodRows(Mapped):
    """The kept columns of the good rows of some records, and after them the side columns, as they were written."""

    def __init__(self, records: Source, support: NDArray[Any], fences: NDArray[Any]) -> None:
        self._support, self._fences = support, fences
        names = (*np.array(records.schema.names, object)[support], *records.side)
        # The schema only marks these as records: the type of a side column is known once it is read.
        like = Blocks(Columns(len(names), names), records.dtype, records.schema)
        super().__init__(records, lambda block: block, like)
        self.side = ()

    def parts(self, block_rows: int) -> Iterator[Part]:
        for part in super().parts(block_rows):
            yield part._replace(load=partial(self._load, part), side=None)

    def _load(self, part: Part) -> Block:
        block = part.load()
        table = block.select(np.flatnonzero(self._support).tolist())
        for name in self._upstream.side:
            assert part.side
            table = table.append_column(name, part.side()[name])
        return table.filter(good_rows(self._support, self._fences, block))

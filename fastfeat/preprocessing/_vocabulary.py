"""Finding a column's values among known categories, whichever Arrow type each side has."""

import contextlib
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.io._arrow import factorized, floats, is_date, is_number, is_text, pa, pc, plain
from fastfeat.io._column_groups import ColumnGroup, bits, column_groups
from fastfeat.io._dates import Dates
from fastfeat.io._source import Block
from fastfeat.io._typed import Times, flags_in, is_present, numbers_in, refuse
from fastfeat.stats._levels import spelling_key
from fastfeat_kernels.codes import look_up, mark

UNKNOWN = -1


class Vocabulary:
    """Categories, of which the last may be a missing value."""

    def __init__(self, categories: NDArray[Any], any_spelling: bool = False) -> None:
        self.categories, self._any_spelling = categories, any_spelling

    @cached_property
    def _known(self) -> Any:
        known = pa.array(self.categories, from_pandas=True)
        return known.cast(pa.float32()) if known.type == pa.float16() else known

    @property
    def has_missing(self) -> bool:
        return self._known.null_count > 0

    @cached_property
    def _by_key(self) -> dict[str, int]:
        return {spelling_key(text): i for i, text in enumerate(self._known.drop_null().to_pylist())}

    def factorized(self, column: Any) -> tuple[Any, NDArray[Any]]:
        """Return values to locate, and each row's position among them. Text that seldom repeats is hashed once."""
        if is_text(column.type) and 16 * len(self.categories) > len(column) and is_text(self._known.type):
            return plain(column), np.arange(len(column), dtype=np.int32)
        return factorized(column)

    def refuse_open_dates(self, column: Any, values: Any, codes: NDArray[Any]) -> None:
        """Raise for text that could be either of two dates, which would pass for an unknown category."""
        if is_date(self._known.type) and is_text(values.type):
            dates = Dates(values)
            rule = (
                "The categories are dates, so text must not read both with the day and with the month first"
            )
            refuse(rule, column, (np.isnat(dates.local(None)) & dates.readable())[codes])

    def locate(self, values: Any) -> NDArray[Any]:
        """Return the position of each of some Arrow values, or `UNKNOWN`."""
        positions = np.full(len(values), UNKNOWN)
        if pair := _comparable(values, self._known):
            positions[:] = pc.index_in(*pair, skip_nulls=True).fill_null(UNKNOWN).to_numpy()
        if self._any_spelling and is_text(values.type) and is_text(self._known.type):
            rest = (positions == UNKNOWN) & is_present(values)
            keys = map(spelling_key, values.filter(rest).to_pylist())
            positions[rest] = [self._by_key.get(key, UNKNOWN) for key in keys]
        if self.has_missing and values.null_count:
            positions[~is_present(values)] = len(self._known) - 1
        return positions


def exact_codes(block: Block, categories: Sequence[NDArray[Any]]) -> list[NDArray[Any] | None]:
    """Return each cell's position among its column's categories, or None for a column that needs a `Vocabulary`."""
    found: dict[int, NDArray[Any] | None] = {}
    for positions, group in column_groups(block):
        found.update(zip(positions, _codes_of_group(group, [categories[i] for i in positions]), strict=True))
    return list(map(found.get, range(len(categories))))


def _codes_of_group(group: ColumnGroup, categories: Sequence[NDArray[Any]]) -> list[NDArray[Any] | None]:
    dtypes, keys = {known.dtype for known in categories}, None
    if group.texts is not None and dtypes == {np.dtype(object)}:
        with contextlib.suppress(pa.ArrowException):
            known = pa.array(np.concatenate(categories), from_pandas=True)
            if is_text(known.type):
                keys = pc.index_in(known.cast(group.texts.type), group.texts).fill_null(UNKNOWN).to_numpy()
    elif group.texts is None and all(dtype.kind in "biuf" for dtype in dtypes):
        known = np.concatenate(categories)
        keys = known if dtypes == {group.matrix.dtype} else _without_loss(known, group.matrix.dtype)
    return [None] * len(categories) if keys is None else group.find(keys, list(map(len, categories)))


def _without_loss(numbers: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any] | None:
    with np.errstate(invalid="ignore", over="ignore"):
        converted = numbers.astype(dtype)
    rounded = (
        np.abs(numbers.astype(np.float64)) >= 2**53
    ).any()  # perhaps, when they were joined or compared
    return None if rounded or not np.array_equal(converted, numbers, equal_nan=True) else converted


def _comparable(values: Any, known: Any) -> tuple[Any, Any] | None:
    """Return both sides in one type, with null for what has no equal in it."""
    kinds = values.type, known.type
    if pa.null() in kinds:
        return None
    if kinds[0] == kinds[1] or all(map(is_text, kinds)):
        return values, known.cast(values.type)
    if not all(is_number(kind) or is_text(kind) for kind in kinds):
        if all(is_date(kind) or is_text(kind) for kind in kinds):
            return _as_instants(values, whole_column=False), _as_instants(known, whole_column=True)
        with contextlib.suppress(pa.ArrowException):  # durations in another unit, or bytes
            return values.cast(known.type), known
        return None
    values, spelled, known = _as_numbers(values), is_text(known.type), _as_numbers(known)
    if spelled:  # 7 could be "7" or "007", so it is neither
        _, groups, sizes = np.unique(floats(known), return_inverse=True, return_counts=True)
        known = pc.if_else(sizes[groups] == 1, known, None)
    if values.type == pa.float32() and pa.types.is_floating(known.type):
        return values, known.cast(values.type)
    with contextlib.suppress(pa.ArrowInvalid):
        return values.cast(known.type), known
    return values.cast(pa.float64(), safe=False), known.cast(pa.float64(), safe=False)


def _as_numbers(values: Any) -> Any:
    if not is_text(values.type):
        return values.cast(pa.int8()) if values.type == pa.bool_() else values
    return pa.array(np.fmin(numbers_in(values), flags_in(values)), from_pandas=True)


def _as_instants(values: Any, whole_column: bool) -> Any:
    """A block's own day order is not used, since it would make the result depend on the blocks."""
    if is_date(values.type):
        return pa.array(Times.of_dates(values).instants, from_pandas=True)
    dates = Dates(values)
    dayfirst = dates.order().dayfirst if whole_column else None
    return pa.array(Times.of_text(dates, dayfirst).instants, from_pandas=True)


def write_values(codes: NDArray[Any], table: NDArray[Any], out: NDArray[Any]) -> None:
    """Fill one column with `table[codes]`."""
    look_up(codes, bits(table.astype(out.dtype)), bits(out))


def write_ones(codes: NDArray[Any], slots: NDArray[Any], out: NDArray[Any]) -> None:
    """Write a 1 into each row, in the column `slots[codes]` where that is not negative."""
    mark(codes, slots.astype(np.int32), bits(np.ones(1, out.dtype)), bits(out))

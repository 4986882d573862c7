"""Columns of one type as a matrix, in which one kernel call counts or finds the values of them all."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastfeat.io._arrow import factorized, is_text, pa, plain, uncut
from fastfeat.io._source import FLOAT32, FLOAT64, RECORD_RUN
from fastfeat_kernels.codes import count_keys, find_keys

_PROBED = 2048  # strings, to see whether they repeat
_STEP = 2_654_435_761  # between those: a prime, so that they come from every column
_FEW_TEXTS = 1 << 16  # since every block goes through them all
_SHORT_ROWS = 1024  # below this, a call for each column costs more than its cells
_FLOATS = {pa.float32().id, pa.float64().id}
_WHOLE = {pa.from_numpy_dtype(code).id for code in "?bhiqBHIQ"}
_TEXTS = {pa.string().id, pa.large_string().id, pa.string_view().id}


class ColumnGroup(NamedTuple):
    """It can stand in for a table, as far as `shape` and `column` go."""

    matrix: NDArray[Any]
    texts: Any = None  # distinct Arrow values, if the matrix holds positions among them

    @property
    def shape(self) -> tuple[int, ...]:
        return self.matrix.shape

    def column(self, position: int) -> Any:
        line = pa.array(self.matrix[:, position].copy(), from_pandas=True)  # a stream may refill the matrix
        return line if self.texts is None else self.texts.take(line)

    def distinct(self) -> tuple[NDArray[Any], ...]:
        """Return the cells that differ in their bits, column after column, their counts, and the columns' starts."""
        keys, counts = np.empty(self.matrix.size, self.matrix.dtype), np.empty(self.matrix.size, np.int64)
        starts = np.zeros(self.shape[1] + 1, np.int64)
        most = min(self.shape[0], len(self.texts or self.matrix))
        count_keys(bits(self.matrix), _hash_table(most), bits(keys), counts, starts)
        return keys[: starts[-1]], counts[: starts[-1]], starts

    def find(self, keys: NDArray[Any], sizes: Sequence[int]) -> list[NDArray[Any] | None]:
        """Return each cell's position among the `sizes[column]` keys of its column, or None unless all have one."""
        codes, complete = np.empty(self.shape[::-1], np.int32), np.ones(len(sizes), bool)
        starts = np.array([0, *itertools.accumulate(sizes)])
        find_keys(bits(self.matrix), _hash_table(max(sizes)), bits(keys), starts, codes, complete)
        return [line if found else None for line, found in zip(codes, complete, strict=True)]


def bits(array: NDArray[Any]) -> NDArray[Any]:
    """For kernels that only copy or match values, so that one specialisation serves every dtype of a size."""
    return array.view(f"u{array.itemsize}")


def _hash_table(n_keys: int) -> NDArray[Any]:
    """Return one so empty, unless it is large, that few keys collide."""
    return np.full(1 << max(2 * n_keys, min(32 * n_keys, 8191)).bit_length(), -1)


def column_groups(block: Any) -> Iterator[tuple[Sequence[int], ColumnGroup]]:
    """Yield the columns of plain numbers or text in a block of records, type by type, with their positions."""
    if isinstance(block, ColumnGroup):
        yield range(block.shape[1]), block
        return
    groups: dict[int, dict[int, Any]] = {}
    for position, column in enumerate(block.columns if len(block) else ()):
        kind = column.type.id
        if kind in _FLOATS or (kind in _WHOLE and not column.null_count) or (kind in _TEXTS and _few(column)):
            groups.setdefault(kind, {})[position] = column
    for columns in groups.values():
        joined, texts = pa.chunked_array([c for column in columns.values() for c in column.chunks]), None
        if is_text(joined.type):
            joined = joined.cast(pa.large_string()) if joined.type == pa.string_view() else joined
            if joined.nbytes >= 2**31:  # more than one dictionary may hold
                continue
            encoded = joined.dictionary_encode(null_encoding="encode")
            texts = plain(encoded.chunks[-1].dictionary)
            joined = pa.chunked_array([chunk.indices for chunk in encoded.chunks])
        yield list(columns), ColumnGroup(joined.to_numpy().reshape(len(columns), -1).T, texts)


def _few(texts: Any) -> bool:
    """Guess whether a column has so few values that it gains from sharing a dictionary with others."""
    return len(texts) < _SHORT_ROWS or (len(texts) <= RECORD_RUN and len(texts[:256].unique()) <= 128)


def is_plain(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "biu" or dtype in (FLOAT32, FLOAT64)


def as_group(array: Any) -> ColumnGroup | None:
    """Return a plain matrix of numbers or of strings as one group, if that pays."""
    if type(array) is not np.ndarray or not (array.size and array.dtype.isnative and array.flags.aligned):
        return None
    if is_plain(array.dtype):
        return ColumnGroup(array)
    if array.dtype.kind not in "OU":
        return None
    order: Any = "F" if array.flags.f_contiguous else "C"
    try:
        if not is_text(pa.array(array[0], from_pandas=True).type):
            return None
        strings, copies = _without_copies(array.ravel(order))
        if copies is None and len(array) >= _SHORT_ROWS:
            return None
        texts, codes = factorized(pa.array(uncut(strings), from_pandas=True))
    except (pa.ArrowException, OverflowError, UnicodeError):  # column by column, they convert or are named
        return None
    if copies is not None:
        codes = copies if len(texts) == len(strings) else codes.take(copies)
    matrix = codes.reshape(array.shape, order=order)
    # An empty column has no type.
    empty = texts.null_count and (matrix == texts.is_null().index(True).as_py()).all(axis=0).any()
    return ColumnGroup(matrix, texts) if is_text(texts.type) and not empty else None


def _without_copies(strings: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any] | None]:
    """Return fewer strings to convert and each one's position among them, if most cells repeat another's bytes."""
    if not _PROBED <= len(strings) < 2**31:
        return strings, None
    are_objects = strings.dtype == object  # whose bytes are their addresses
    keys = np.frombuffer(strings.data, np.uintp if are_objects else f"S{strings.itemsize}")
    _, counts = np.unique(keys[np.arange(_PROBED) * _STEP % len(keys)], return_counts=True)
    n_distinct = len(counts) + (counts == 1).sum() ** 2 / (2 * (counts == 2).sum() + 1)  # Chao's estimate
    if n_distinct > min(len(keys) / 4, _FEW_TEXTS):
        return strings, None
    distinct, copies = factorized(pa.array(keys, None if are_objects else pa.binary(keys.itemsize)))
    rows = np.empty(len(distinct), np.int32)
    rows[copies] = np.arange(len(copies), dtype=np.int32)
    return strings[rows], copies

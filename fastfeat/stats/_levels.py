"""The distinct values of a column of any type, and how often each occurs."""

import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._passes import summarize
from fastfeat._threads import map_ordered, run_all
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._arrays import is_sparse
from fastfeat.io._arrow import factorized, is_text, kinds_of, pa, pc, value_type
from fastfeat.io._column_groups import ColumnGroup, column_groups
from fastfeat.io._records import ArrowTable, MatrixRecords, unconverted
from fastfeat.io._source import COLUMN_RUN, RECORD_RUN, Block, Source
from fastfeat_kernels.codes import add_counts

MAX_LEVELS = 1_000_000
_GROUP_CELLS = 1 << 20  # counted at once, in 16 bytes each
_RUN_VALUES = 256  # what a run counts as, at least, for the arrays that hold it
_FEW_OBJECTS = 128  # which Python sorts sooner than Arrow converts them
_TEXT_BYTES = 8 << 20  # of the levels of a block with text, perhaps
_NO_COUNTS = np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Levels:
    """Counts that merge with `+`. Past `cap` distinct values it is `overflowed`, and holds none of them."""

    label: str  # of the column, for messages
    cap: int
    n_present: int
    n_missing: int
    # Runs of distinct values with their counts. They are joined only when the later ones outgrow the first,
    # so that a column of many values costs no more a row than one of few.
    runs: tuple[tuple[NDArray[Any], NDArray[Any]], ...]

    @classmethod
    def of_column(cls, column: Any, cap: int = MAX_LEVELS, label: str = "a column") -> "Levels":
        """Count an Arrow column."""
        kind = value_type(column.type)
        if pa.types.is_nested(kind) or isinstance(kind, pa.BaseExtensionType):
            raise TypeError(
                f"Each argument must be a string or a number, but {label} holds {kind}. Convert it."
            )
        values, codes = factorized(column)
        distinct = pa.types.is_integer(column.type) or column.type in (pa.string(), pa.large_string())
        return cls.of_counts(values, tally(codes, len(values)), cap, label, distinct)

    @classmethod
    def of_counts(
        cls, values: Any, counts: NDArray[Any], cap: int, label: str, distinct: bool = False
    ) -> "Levels":
        """Take Arrow values, which may be null and unless `distinct` may repeat, with a count for each."""
        present = values.is_valid().to_numpy(zero_copy_only=False) & (counts > 0)
        n_present = int(counts[present].sum())
        runs: tuple[Any, ...] = ()
        if n_present:
            own = values.filter(present), counts[present]
            values, distinct_counts = own if distinct else _added_up(*own)
            runs = ((values.to_numpy(zero_copy_only=False), distinct_counts),) if len(values) <= cap else ()
        return cls(label, cap, n_present, int(counts.sum()) - n_present, runs)

    def __add__(self, other: "Levels") -> "Levels":
        runs = self.runs + other.runs
        if any(part.n_present and not part.runs for part in (self, other)):
            runs = ()
        elif len({_family(values) for values, _ in runs}) > 1:
            first, second = (part.runs[0][0][:1].tolist()[0] for part in (self, other))
            raise TypeError(
                f"The values of {self.label} must be of one kind, but it has {first!r} and {second!r}."
            )
        elif len(runs) > 1 and sum(max(len(counts), _RUN_VALUES) for _, counts in runs) > max(
            2 * len(runs[0][1]), 4096
        ):
            values, counts = map(np.concatenate, zip(*runs, strict=True))
            values, counts = _added_up(pa.array(values), counts)
            runs = ((values.to_numpy(zero_copy_only=False), counts),) if len(values) <= self.cap else ()
        return Levels(
            self.label, self.cap, self.n_present + other.n_present, self.n_missing + other.n_missing, runs
        )

    @property
    def _sorted(self) -> tuple[NDArray[Any], NDArray[Any]]:
        # Not a cached_property, which before Python 3.12 lets only one thread sort at a time.
        if "_sorted" not in vars(self):
            vars(self)["_sorted"] = self._sort()
        return vars(self)["_sorted"]

    def _sort(self) -> tuple[NDArray[Any], NDArray[Any]]:
        if not self.runs:
            return np.empty(0), _NO_COUNTS
        values, counts = (
            self.runs[0] if len(self.runs) == 1 else map(np.concatenate, zip(*self.runs, strict=True))
        )
        if values.dtype == object and (self.runs[1:] or len(values) > _FEW_OBJECTS):
            column, counts = (
                _added_up(pa.array(values), counts) if self.runs[1:] else (pa.array(values), counts)
            )
            order = pc.sort_indices(column)
            values, counts = column.take(order).to_numpy(zero_copy_only=False), counts[order.to_numpy()]
        else:
            order = values.argsort()
            values, counts = values[order], counts[order]
            if self.runs[1:]:
                firsts = np.concatenate([[True], values[1:] != values[:-1]]).nonzero()[0]
                values, counts = values[firsts], np.add.reduceat(counts, firsts)
        return (values, counts) if len(values) <= self.cap else (np.empty(0), _NO_COUNTS)

    @property
    def values(self) -> NDArray[Any]:
        """In ascending order. Text is held as objects, and zoned times as UTC."""
        return self._sorted[0]

    @property
    def counts(self) -> NDArray[Any]:
        return self._sorted[1]

    @property
    def overflowed(self) -> bool:
        return self.n_present > 0 and not len(self.values)

    def with_spellings_merged(self) -> "Levels":
        """Count the texts that share a `spelling_key` as the most frequent of them, or the least in a tie."""
        if self.values.dtype != object or not isinstance(self.values[0], str):
            return self
        order = np.argsort(-self.counts, kind="stable")
        chosen: dict[str, str] = {}
        texts = [chosen.setdefault(spelling_key(text), text) for text in self.values[order]]
        if len(chosen) == len(texts):
            return self
        values, counts = _added_up(pa.array(texts), self.counts[order])
        return replace(self, runs=((values.to_numpy(zero_copy_only=False), counts),))


def spelling_key(text: str) -> str:
    """Return what is left of a text without its letter case, its Unicode form and the width of its spaces."""
    return " ".join(unicodedata.normalize("NFD", unicodedata.normalize("NFD", text).casefold()).split())


def tally(codes: NDArray[Any], n_values: int) -> NDArray[Any]:
    counts = np.zeros(n_values, np.int64)
    add_counts(codes, counts)
    return counts


def _family(values: NDArray[Any]) -> str:
    return "f" if values.dtype.kind in "biu" else values.dtype.kind


def _added_up(values: Any, counts: NDArray[Any]) -> tuple[Any, NDArray[Any]]:
    encoded = values.dictionary_encode()
    if len(encoded.dictionary) == len(values):
        return values, counts
    return encoded.dictionary, np.bincount(encoded.indices.to_numpy(), counts).astype(np.int64)


@dataclass(frozen=True, eq=False)
class EachColumn:
    """One summary of any class for each column."""

    columns: tuple[Any, ...]

    def __add__(self, other: "EachColumn") -> "EachColumn":
        return EachColumn(tuple(a + b for a, b in zip(self.columns, other.columns, strict=True)))


def count_levels(source: Source, cap: int = MAX_LEVELS, label: str = "Categories") -> EachColumn:
    """Return the `Levels` of every column of any source, in one pass."""
    labels = [source.columns.label(i) for i in range(source.columns.width)]
    group = source.coded if isinstance(source, MatrixRecords) else None
    if group and COLUMN_RUN < len(group.texts) <= group.shape[0]:
        levels = _levels_of_many_texts(cap, labels, group)
    else:
        levels = _count_by_blocks(source, partial(_levels_of_block, cap, labels), label)
    # Long runs are sorted now, while threads can share the columns.
    run_all(lambda c: c.values, (c for c in levels.columns if c.runs and len(c.runs[0][0]) > COLUMN_RUN))
    return levels


def _levels_of_many_texts(cap: int, labels: list[str], group: ColumnGroup) -> EachColumn:
    """Count whole columns by position. Blocks would each convert the texts, only to match them up again."""

    def of_column(position: int) -> Levels:
        counts = tally(np.ascontiguousarray(group.matrix[:, position]), len(group.texts))
        return Levels.of_counts(group.texts, counts, cap, labels[position], distinct=True)

    return EachColumn(tuple(map_ordered(of_column, range(len(labels)))))


def _count_by_blocks(source: Source, of_block: Callable[[Block, Any], EachColumn], label: str) -> EachColumn:
    has_text = source.schema is not None and any(map(is_text, kinds_of(source.schema)))
    # Each block makes objects of its distinct texts, which only long blocks repay.
    summary_bytes = max(
        source.columns.width << 16, _TEXT_BYTES * (has_text and isinstance(source, ArrowTable))
    )
    copies, source = source.in_memory or not has_text, unconverted(source)
    if isinstance(source, MatrixRecords) and source.viewed:  # and counted a few columns at a time
        copies = source.copies = False
    return summarize(source, of_block, label=label, summary_bytes=summary_bytes, copies=copies)


def _levels_of_block(cap: int, labels: list[str], block: Block, _weights: Any) -> EachColumn:
    if isinstance(block, np.ndarray) or is_sparse(block):
        if np.isinf(block.data if is_sparse(block) else block).any():
            raise NotFiniteError(missing_allowed=True)
        if is_sparse(block):
            return _levels_of_sparse(cap, labels, block)
        block = ColumnGroup(block)
    found: dict[int, Levels] = {}
    for positions, group in column_groups(block):
        found.update(
            zip(positions, _levels_of_group(cap, [labels[i] for i in positions], group), strict=True)
        )
    rest = [i for i in range(len(labels)) if i not in found]
    each = map_ordered if block.shape[0] > RECORD_RUN else map
    found.update(
        zip(rest, each(lambda i: Levels.of_column(block.column(i), cap, labels[i]), rest), strict=True)
    )
    return EachColumn(tuple(found[i] for i in range(len(labels))))


def _levels_of_group(cap: int, labels: list[str], group: ColumnGroup) -> Iterator[Levels]:
    if len(labels) > (step := max(_GROUP_CELLS // max(group.shape[0], 1), 1)):
        for first in range(0, len(labels), step):
            some = slice(first, first + step)
            yield from _levels_of_group(cap, labels[some], group._replace(matrix=group.matrix[:, some]))
        return
    values, counts, starts = group.distinct()
    if values.dtype.kind == "f" and np.signbit(values[values == 0]).any():
        values, counts, starts = ColumnGroup(group.matrix + 0).distinct()  # which turns -0 into 0
    if group.texts is None:
        present = values == values
    else:
        present = group.texts.is_valid().to_numpy(zero_copy_only=False)[values]
        values = group.texts.to_numpy(zero_copy_only=False)[values]
    if not present.all():
        values, counts, starts = values[present], counts[present], np.append(0, present.cumsum())[starts]
    totals = np.append(0, counts.cumsum())[starts].tolist()
    for label, (start, stop), (before, after) in zip(
        labels, pairwise(starts.tolist()), pairwise(totals), strict=True
    ):
        # Copies, so that a column of few values does not keep those of the others alive.
        runs = ((values[start:stop].copy(), counts[start:stop].copy()),) if 0 < stop - start <= cap else ()
        yield Levels(label, cap, after - before, group.shape[0] - (after - before), runs)


def _levels_of_sparse(cap: int, labels: list[str], block: Block) -> EachColumn:
    by_column, found = block.tocsc(), []
    for stored, label in zip(np.split(by_column.data, by_column.indptr[1:-1]), labels, strict=True):
        counts = np.append(np.ones(len(stored), np.int64), block.shape[0] - len(stored))
        found.append(
            Levels.of_counts(pa.array(np.append(stored, 0) + 0.0, from_pandas=True), counts, cap, label)
        )
    return EachColumn(tuple(found))

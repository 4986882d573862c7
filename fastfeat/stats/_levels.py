"""The distinct values of a column of any type, and how often each occurs."""

import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._passes import summarize
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._arrays import is_records, is_sparse
from fastfeat.io._arrow import factorized, pa, pc, value_type
from fastfeat.io._source import Block, Source
from fastfeat_kernels.codes import add_counts

MAX_LEVELS = 1_000_000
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
        elif len(runs) > 1 and sum(len(counts) for _, counts in runs) > max(2 * len(runs[0][1]), 4096):
            values, counts = _joined(runs)
            runs = ((values.to_numpy(zero_copy_only=False), counts),) if len(values) <= self.cap else ()
        return Levels(
            self.label, self.cap, self.n_present + other.n_present, self.n_missing + other.n_missing, runs
        )

    @cached_property
    def _sorted(self) -> tuple[NDArray[Any], NDArray[Any]]:
        if self.runs:
            values, counts = _joined(self.runs)
            if len(values) <= self.cap:
                order = pc.sort_indices(values)
                return values.take(order).to_numpy(zero_copy_only=False).copy(), counts[order.to_numpy()]
        return np.empty(0), _NO_COUNTS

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


def _joined(runs: tuple[Any, ...]) -> tuple[Any, NDArray[Any]]:
    values, counts = map(np.concatenate, zip(*runs, strict=True))
    return _added_up(pa.array(values), counts) if len(runs) > 1 else (pa.array(values), counts)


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
    of_block = partial(_levels_of_block, cap, labels)
    return summarize(source, of_block, label=label, summary_bytes=len(labels) << 14, copies=True)


def _levels_of_block(cap: int, labels: list[str], block: Block, _weights: Any) -> EachColumn:
    if not is_records(block) and np.isinf(block.data if is_sparse(block) else block).any():
        raise NotFiniteError(missing_allowed=True)
    if not is_sparse(block):
        columns = (
            block.columns if is_records(block) else [pa.array(line, from_pandas=True) for line in block.T]
        )
        return EachColumn(tuple(map(Levels.of_column, columns, [cap] * len(labels), labels)))
    by_column, found = block.tocsc(), []
    for stored, label in zip(np.split(by_column.data, by_column.indptr[1:-1]), labels, strict=True):
        counts = np.append(np.ones(len(stored), np.int64), block.shape[0] - len(stored))
        found.append(
            Levels.of_counts(pa.array(np.append(stored, 0) + 0.0, from_pandas=True), counts, cap, label)
        )
    return EachColumn(tuple(found))

"""Dask arrays and frames. Work goes to their partitions, and only summaries come back."""

import copy
import functools
import operator
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dask
import dask.array
import numpy as np

from fastfeat._config import config_context, setting
from fastfeat.io._source import Block, Blocks, Part, Source, refuse_mention

_FAN_IN = 4
_MIRRORED = "columns", "dtype", "row_shape", "schema", "sparse", "stored_sparse", "side"


class DaskSource(Source):
    distributed = True

    def __init__(self, collection: Any, open_partition: Callable[[Any], Source]) -> None:
        self._open, self.origin = open_partition, collection
        self._lengths: list[int] | None = None
        if isinstance(collection, dask.array.Array):
            if np.isnan(collection.shape[1:]).any():
                raise ValueError("The Dask array's width is unknown. Call X.compute_chunk_sizes() first.")
            if max(collection.numblocks[1:], default=1) > 1:  # whole rows, in chunks no larger than before
                rows = {} if np.isnan(collection.shape[0]) else {0: "auto"}
                collection = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1) | rows)
            like = open_partition(np.empty((0, *collection.shape[1:]), collection.dtype))
            if not np.isnan(collection.shape[0]):
                self._lengths, self.n_rows = list(collection.chunks[0]), collection.shape[0]
        else:
            like = open_partition(collection._meta)
        self._partitions = list(np.ravel(collection.to_delayed()))
        self._targets = [None] * len(self._partitions)
        for name in _MIRRORED:
            setattr(self, name, getattr(like, name))

    def __getstate__(self) -> dict[str, Any]:
        """A task that mentions its source needs the columns, not the graph."""
        return {name: getattr(self, name) for name in (*_MIRRORED, "n_rows", "has_target")}

    def __copy__(self) -> "DaskSource":
        twin = object.__new__(DaskSource)
        twin.__dict__.update(self.__dict__)
        return twin

    def protect_from(self, out: Any) -> None:
        steps = self.origin.expr.walk() if hasattr(self.origin, "expr") else ()
        operands = (o if isinstance(o, list) else [o] for step in steps for o in step.operands)
        refuse_mention(
            out, lambda: "\n".join(str(o) for each in operands for o in each if isinstance(o, str | Path))
        )

    def with_target(self, y: Any) -> "DaskSource":
        """Return this source with the Dask vector `y` beside its rows."""
        twin = copy.copy(self)
        both_series = not any(isinstance(data, dask.array.Array) for data in (y, self.origin))
        if not (both_series and y.npartitions == len(self._partitions)):
            y = y.compute_chunk_sizes() if isinstance(y, dask.array.Array) and np.isnan(y.size) else y
            y = y if isinstance(y, dask.array.Array) else y.to_dask_array(lengths=True)
            if y.size != sum(self.lengths()):
                raise ValueError(
                    f"X and y have inconsistent numbers of samples: X has {self.n_rows}, and y has {y.size}."
                )
            y = y.ravel().rechunk((tuple(self.lengths()),))
        twin._targets, twin.side, twin.has_target = list(np.ravel(y.to_delayed())), ("y",), True
        twin._lengths, twin.n_rows = self._lengths, self.n_rows
        return twin

    def lengths(self) -> list[int]:
        if self._lengths is None:
            self._lengths = list(dask.compute(*map(dask.delayed(len), self._partitions)))
            self.n_rows = sum(self._lengths)
        return self._lengths

    def mapped(self, function: Callable[[Block], Block], like: Blocks) -> Source:
        twin, open_partition = copy.copy(self), self._open
        twin._open = lambda partition: open_partition(partition).mapped(function, like)
        twin.columns, twin.dtype, twin.schema, twin.sparse = like
        twin.row_shape, twin.known, twin.target_name = (like.columns.width,), None, None
        return twin

    def _each(self, work: Callable[[Source], Any], numbered: bool) -> list[Any]:
        """Return a task for each partition. Unless `numbered`, rows may count from its own start."""
        known = numbered or self._lengths is not None
        starts = np.cumsum([0, *self.lengths()]).tolist() if known else [None] * len(self._partitions)
        job = dask.delayed(_Job(work, self._open, self.block_rows, setting("memory_limit")), traverse=False)
        return [
            dask.delayed(_run)(job, partition, target, number, starts[number])
            for number, (partition, target) in enumerate(zip(self._partitions, self._targets, strict=True))
        ]

    def reduce(self, summarize: Callable[[Source], Any], numbered: bool) -> Any:
        """Summarise each partition where it lies, and add the summaries up in a tree, in row order."""
        level = self._each(lambda local: (local.n_rows, summarize(local) if local.n_rows else None), numbered)
        while len(level) > 1:
            level = [dask.delayed(_merge)(*level[i : i + _FAN_IN]) for i in range(0, len(level), _FAN_IN)]
        self.n_rows, summary = level[0].compute()
        if not self.n_rows:
            raise ValueError("X has 0 samples while a minimum of 1 is required.")
        return summary

    def lazy_array(self, transform: Callable[[Source], Any], width: int, dtype: np.dtype[Any]) -> Any:
        results = self._each(
            lambda local: transform(local) if local.n_rows else np.empty((0, width), dtype), False
        )
        lengths: list[Any] = self._lengths or [np.nan] * len(results)
        return dask.array.concatenate(
            [dask.array.from_delayed(r, (n, width), dtype) for r, n in zip(results, lengths, strict=True)]
        )

    def lazy_frame(self, transform: Callable[[Source], Any], empty: Any) -> Any:
        """Return a Dask frame, with the index of the input if that is one. `transform` gives pandas frames."""
        import dask.dataframe

        results = self._each(lambda local: transform(local) if local.n_rows else empty, False)
        if isinstance(self.origin, dask.array.Array):
            return dask.dataframe.from_delayed(results, empty, verify_meta=False)
        index_of = dask.delayed(lambda result, partition: result.set_axis(partition.index))
        results = list(map(index_of, results, self._partitions))
        divisions = (
            self.origin.divisions
            if self.origin.known_divisions and self.origin.npartitions == len(results)
            else None
        )
        return dask.dataframe.from_delayed(
            results, empty.set_axis(self.origin._meta.index), divisions, verify_meta=False
        )

    def parts(self, block_rows: int) -> Iterator[Part]:
        """Fetch the rows, for a file or a method that needs them in one place."""
        start = 0
        for partition, target in zip(self._partitions, self._targets, strict=True):
            rows, y = dask.compute(partition, target)
            local = _Placed(self._open(rows), start, y)
            yield from local.parts(block_rows)
            start += local.n_rows or 0
        self.n_rows = start


class _Placed(Source):
    """A partition, with its place among the rows and its part of the target."""

    def __init__(self, local: Source, start: int, target: Any) -> None:
        self._local, self.first_row, self._target = local, start, target
        for name in (*_MIRRORED, "n_rows", "copies", "min_block_rows", "column_major"):
            setattr(self, name, getattr(local, name))
        if target is not None and len(target) != local.n_rows:
            raise ValueError(f"X has {local.n_rows} rows, but y has {len(target)}. Partition them alike.")

    row_bytes = property(lambda self: self._local.row_bytes)

    def parts(self, block_rows: int) -> Iterator[Part]:
        target = None if self._target is None else np.asarray(self._target).reshape(1, -1)
        for start, stop, load, side in self._local.parts(block_rows):
            if target is not None:
                side = functools.partial(operator.getitem, target, np.s_[:, start:stop])
            yield Part(self.first_row + start, self.first_row + stop, load, side)


class _Job:
    def __init__(
        self, work: Any, open_partition: Any, block_rows: int | None, memory_limit: int | None
    ) -> None:
        self.work, self.open, self.block_rows, self.memory_limit = (
            work,
            open_partition,
            block_rows,
            memory_limit,
        )


def _run(job: _Job, partition: Any, target: Any, number: int, start: int | None) -> Any:
    limit = {"memory_limit": job.memory_limit} if job.memory_limit else {}
    with config_context(n_threads=1, progress=False, **limit):  # Dask runs a task on each core
        try:
            local = _Placed(job.open(partition), start or 0, target)
            local.block_rows = job.block_rows
            return job.work(local)
        except ValueError as error:
            if start is not None:
                raise
            raise ValueError(f"In partition {number}: {error}") from error


def _merge(*counted: tuple[int, Any]) -> tuple[int, Any]:
    summaries = [summary for n_rows, summary in counted if n_rows]
    return sum(n_rows for n_rows, _ in counted), functools.reduce(
        operator.add, summaries
    ) if summaries else None

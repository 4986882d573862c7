"""The driver: feeds a source's blocks to a summary or a block transform.

Block sizes, threads, progress, sample weights and the naming of bad cells are all here, and only here.
"""

import contextlib
import itertools
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastfeat._buffers import round_up
from fastfeat._config import memory_limit, require_memory
from fastfeat._progress import Progress
from fastfeat._threads import map_ordered
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._arrays import stack
from fastfeat.io._scan import npy_path
from fastfeat.io._sinks import Sink, write_to
from fastfeat.io._source import ALL, Block, Part, Source, Table, dense

Summary = TypeVar("Summary", bound=Any)  # anything that merges with +
Weights = NDArray[Any] | None

_MIN_BLOCK_BYTES = 2 << 20  # less is not worth waking a thread for
_COPY_BLOCK_BYTES = 4 << 20  # stays in cache between being read and being used
_VIEW_BLOCK_BYTES = 16 << 20
_MAX_COPY_BYTES = 32 << 20


def summarize(
    source: Source,
    of_block: Callable[[Block, Weights], Summary],
    *,
    label: str,
    weights: Weights = None,
    summary_bytes: int = 0,
    block_rows: int | None = None,
    copies: bool = False,
    parallel: bool = True,
    start: Summary | None = None,
) -> Summary:
    """Summarise every block and add the summaries up in row order, onto `start` if it is given.

    A large `summary_bytes` makes blocks longer, so that merging stays a small share of the work.
    `copies` says that `of_block` makes a float64 copy of its block.
    `parallel=False` is for a summary that spreads one block over the threads itself.
    """
    if weights is not None and source.n_rows is not None:
        _check_length(weights, source.n_rows)

    def task(part: Part, block: Block) -> Summary:
        if weights is None:
            return of_block(block, None)
        values = _weights_of(weights, part)
        try:
            return (
                of_block(block, values) if values.all() else of_block(block[values > 0], values[values > 0])
            )
        except NotFiniteError:
            require_finite(block, source, part.start, counted=values > 0)
            raise _overflow(part) from None

    copies = copies or weights is not None  # rows of no weight are dropped by a copy
    total = _reduce(source, task, label, summary_bytes, copies, block_rows, parallel, start)
    if weights is not None:
        _check_length(weights, source.n_rows or 0)
    return total


def summarize_rows(
    source: Source,
    n_labels: int,
    of_block: Callable[[Block, slice], Summary],
    *,
    label: str,
    summary_bytes: int = 0,
    copies: bool = False,
) -> Summary:
    """Like `summarize`, for a summary that looks up targets or folds: `of_block` is told which rows it has."""
    check_same_length(n_labels, source.n_rows)

    def task(part: Part, block: Block) -> Summary:
        if part.stop > n_labels:
            raise ValueError(
                f"X and y have inconsistent numbers of samples: y has {n_labels}, but X has more."
            )
        return of_block(block, slice(part.start, part.stop))

    total = _reduce(source, task, label, summary_bytes, copies)
    check_same_length(n_labels, source.n_rows)
    return total


def check_same_length(n_labels: int, n_rows: int | None) -> None:
    if n_rows not in (None, 0, n_labels):
        raise ValueError(
            f"X and y have inconsistent numbers of samples: X has {n_rows}, and y has {n_labels}."
        )


def _reduce(
    source: Source,
    task: Callable[[Part, Block], Summary],
    label: str,
    summary_bytes: int,
    copies: bool,
    block_rows: int | None = None,
    parallel: bool = True,
    total: Summary | None = None,
) -> Summary:
    row_bytes = source.row_bytes + 8 * source.columns.width * (copies and not source.sparse)
    block_rows = block_rows or _block_rows(source, row_bytes, summary_bytes, copies)
    task_bytes = block_rows * row_bytes * (copies or source.copies) + 2 * summary_bytes
    results = _run(source, source.parts(block_rows), task, label, task_bytes if parallel else None)
    with contextlib.closing(results):
        for _, summary in results:
            total = summary if total is None else total + summary
    assert total is not None  # _run refuses an empty source
    return total


def transform_rows(
    source: Source,
    apply: Callable[[Block, NDArray[Any]], None],
    width: int,
    out: Any,
    *,
    label: str,
    dtype: np.dtype[Any] | None = None,
    work_per_row: int = 0,
) -> Any:
    """Call `apply(block, result_rows)` on every block, and return the result or the file or array `out`.

    `work_per_row` counts the bytes that `apply` allocates for each row.
    """
    dtype = source.result_dtype if dtype is None else dtype
    row_bytes = source.row_bytes + width * dtype.itemsize + work_per_row
    block_rows = _block_rows(source, row_bytes, 0, copies=work_per_row > 0 or out is not None)

    def produce(sink: Sink) -> int:
        def task(part: Part, block: Block) -> None:
            sink.write(part.start, part.stop, lambda rows: apply(block, rows))

        if isinstance(source, Table) and 0 < source.n_rows <= block_rows:  # spare a small call the pool
            for part in source.parts(block_rows):
                _attempt(source, task, part)
            return source.n_rows

        def parts() -> Iterator[Part]:
            for part in source.parts(block_rows):
                sink.reserve(part.stop)
                yield part

        with contextlib.closing(_run(source, parts(), task, label, block_rows * row_bytes)) as results:
            return max(part.stop for part, _ in results)

    return write_to(out, source, width, dtype, produce)


def _block_rows(source: Source, row_bytes: int, summary_bytes: int, copies: bool = False) -> int:
    """Choose the block size from the data's shape alone, so that no result depends on the thread count."""
    if source.block_rows:
        return source.block_rows
    n_rows = source.n_rows if isinstance(source, Table) else None
    copies = copies or source.copies
    size = _COPY_BLOCK_BYTES if copies else _VIEW_BLOCK_BYTES
    if n_rows is not None:
        size = min(size, max(n_rows * row_bytes // 8, _MIN_BLOCK_BYTES))
    size = max(size, 4 * summary_bytes, source.min_block_rows * row_bytes)
    if copies:
        size = min(size, max(_MAX_COPY_BYTES, summary_bytes), memory_limit() // 8)
    rows = max(size // row_bytes, 1)
    if n_rows is None or n_rows <= rows:
        return rows
    return -(-n_rows // round_up(-(-n_rows // rows), 2))  # equal blocks, so that threads finish together


def _run(
    source: Source,
    parts: Iterator[Part],
    task: Callable[[Part, Block], Any],
    label: str,
    task_bytes: int | None,
) -> Generator[tuple[Part, Any], None, None]:
    """Yield each part with its result, on as many threads as `task_bytes` leaves room for, or on one."""
    require_rows(source)

    max_threads = 1 if task_bytes is None else max(1, memory_limit() // max(2 * task_bytes, 1))
    results = map_ordered(partial(_attempt, source, task), parts, max_threads)
    with contextlib.closing(results), Progress(label, source.n_rows) as progress:
        for part, result in results:
            progress.advance(part.stop - part.start)
            yield part, result


def _attempt(source: Source, task: Callable[[Part, Block], Any], part: Part) -> tuple[Part, Any]:
    block = part.load()
    try:
        return part, task(part, block)
    except NotFiniteError as error:
        if error.missing_allowed:
            block = np.where(np.isinf(dense(block)), np.inf, 0)
        require_finite(block, source, part.start)
        raise _overflow(part) from None


def _overflow(part: Part) -> ValueError:
    return ValueError(
        f"Rows {part.start} to {part.stop - 1} hold values so large that the result overflows. Rescale them."
    )


def require_rows(source: Source) -> None:
    if source.n_rows == 0:
        raise ValueError(
            f"X has 0 samples (shape=(0, {source.columns.width})) while a minimum of 1 is required."
        )


def check_first_rows(source: Source) -> None:
    """Look at the data for a `fit` that needs none of it; `transform` finds later faults at no cost."""
    require_rows(source)
    # An iterator is read to its end: half-read, it would pass for the whole data in a later call.
    parts = source.parts(max(1, _MIN_BLOCK_BYTES // 8 // source.row_bytes))
    for part in itertools.islice(parts, None if source.one_pass else 1):
        require_finite(part.load(), source, part.start)


def load_columns(source: Source, columns: Any = ALL, *, why: str, finite: bool = True) -> Block:
    """Return some columns whole, in one pass, for a method that cannot work on blocks."""
    require_rows(source)
    row_bytes = source.row_bytes * np.arange(source.columns.width)[columns].size // source.columns.width
    if isinstance(source, Table) and not source.copies:
        blocks: Iterable[Block] = [source.read()]
    else:
        blocks = (part.load() for part in source.parts(_block_rows(source, source.row_bytes, 0, copies=True)))
    kept, n_rows = [], 0
    for block in blocks:
        if source.copies:
            require_memory(2 * (source.n_rows or n_rows) * row_bytes, why, "Use a sample of the rows")
        if finite:
            require_finite(block, source, n_rows)
        kept.append(block[:, columns])
        n_rows += block.shape[0]
    return kept[0] if len(kept) == 1 else stack(kept)


def require_finite(
    block: Block,
    source: Source,
    first_row: int = 0,
    counted: NDArray[Any] | None = None,
    first_column: int = 0,
) -> None:
    """Raise, naming the first cell that is missing or infinite, in the `counted` rows or any."""
    is_dense = isinstance(block, np.ndarray)
    finite = np.isfinite(block if is_dense else block.data)
    if counted is not None:
        finite |= ~counted[:, None] if is_dense else np.repeat(~counted, np.diff(block.indptr))
    if finite.all():
        return
    first = int(finite.argmin())
    if is_dense:
        row, column = divmod(first, block.shape[1])
    else:
        row, column = int(block.indptr.searchsorted(first, "right")) - 1, block.indices[first]
    kind = "a missing value (NaN)" if np.isnan(block[row, column]) else "infinity"
    raise ValueError(
        f"X contains {kind} in {source.columns.label(first_column + column)}, row {first_row + row} (counting from 0). "
        "Impute it or drop the row first."
    ) from None


def open_weights(sample_weight: Any) -> Weights:
    """Return `sample_weight` as a vector, without reading it: its values are checked a block at a time."""
    if sample_weight is None:
        return None
    if isinstance(sample_weight, str | os.PathLike):
        sample_weight = np.load(npy_path(sample_weight), mmap_mode="r")
    if np.ma.is_masked(sample_weight):
        sample_weight = sample_weight.astype(np.float64).filled(np.nan)
    weights = np.asarray(sample_weight)
    if weights.ndim != 1 or weights.dtype.kind not in "biufO":
        raise ValueError(
            f"sample_weight must be one number per row; got shape {weights.shape} and dtype {weights.dtype}."
        )
    return weights


def _check_length(weights: NDArray[Any], n_rows: int) -> None:
    if len(weights) != n_rows:
        raise ValueError(f"sample_weight has {len(weights)} values, but X has {n_rows} rows.")


def _weights_of(weights: NDArray[Any], part: Part) -> NDArray[Any]:
    if len(weights) < part.stop:
        raise ValueError(f"sample_weight has {len(weights)} values, but X has more rows.")
    values = weights[part.start : part.stop].astype(np.float64)
    valid = (values >= 0) & (values < np.inf)
    if not valid.all():
        row = int(valid.argmin())
        raise ValueError(
            f"sample_weight must be finite and not negative; row {part.start + row} is {values[row]}."
        )
    return values

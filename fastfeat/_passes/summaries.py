"""One pass that adds up a summary of every block."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from numpy.typing import NDArray

from fastfeat._passes.journal import JOURNAL, Entry
from fastfeat._passes.running import choose_block_rows, only_part, run
from fastfeat._passes.weights import Weights, check_length, weights_of
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._bad_cells import attempt, overflow, require_finite
from fastfeat.io._source import Block, Part, Source
from fastfeat.io._targets import open_target, target_of, travels_with

Summary = TypeVar("Summary", bound=Any)  # anything that merges with +


class _Cost(NamedTuple):
    """What `summarize` is told of a summary, from which the length of the blocks follows."""

    summary_bytes: int
    copies: bool
    light: bool


def summarize(
    source: Source,
    of_block: Callable[[Block, Weights], Summary],
    *,
    label: str,
    weights: Weights = None,
    summary_bytes: int = 0,
    block_rows: int | None = None,
    copies: bool = False,
    light: bool = False,
    parallel: bool = True,
    start: Summary | None = None,
) -> Summary:
    """Summarise every block and add the summaries up in row order, onto `start` if it is given.

    A large `summary_bytes` makes blocks longer, so that merging stays a small share of the work.
    `copies` says that `of_block` makes a float64 copy of its block, and `light` that it is about as quick as a copy.
    `parallel=False` is for a summary that spreads one block over the threads itself.
    """
    if weights is not None and source.n_rows is not None:
        check_length(weights, source.n_rows)

    def task(part: Part, block: Block) -> Summary:
        if weights is None:
            return of_block(block, None)
        values = weights_of(weights, part)
        try:
            return (
                of_block(block, values) if values.all() else of_block(block[values > 0], values[values > 0])
            )
        except NotFiniteError as error:
            require_finite(block, source, part.start, values > 0, missing_allowed=error.missing_allowed)
            raise overflow(part) from None

    copies = copies or weights is not None  # rows of no weight are dropped by a copy
    cost = _Cost(summary_bytes, copies, light)
    total = _reduce(source, task, label, cost, block_rows, parallel, start, weights is not None)
    if weights is not None:
        check_length(weights, source.n_rows or 0)
    return total


def summarize_rows(
    source: Source,
    n_labels: int,
    of_block: Callable[[Block, slice], Summary],
    *,
    label: str,
    summary_bytes: int = 0,
    copies: bool = False,
    light: bool = False,
) -> Summary:
    """Like `summarize`, for a summary that looks up targets or folds: `of_block` is told which rows it has."""
    check_same_length(n_labels, source.n_rows)

    def task(part: Part, block: Block) -> Summary:
        if part.stop > n_labels:
            raise ValueError(
                f"X and y have inconsistent numbers of samples: y has {n_labels}, but X has more."
            )
        return of_block(block, slice(part.start, part.stop))

    total = _reduce(source, task, label, _Cost(summary_bytes, copies, light), numbered=True)
    check_same_length(n_labels, source.n_rows)
    return total


def check_same_length(n_labels: int, n_rows: int | None) -> None:
    if n_rows not in (None, 0, n_labels):
        raise ValueError(
            f"X and y have inconsistent numbers of samples: X has {n_rows}, and y has {n_labels}."
        )


def summarize_with_target(
    source: Source,
    y: Any,
    of_block: Callable[[Block, NDArray[Any]], Summary],
    *,
    label: str,
    summary_bytes: int = 0,
    copies: bool = False,
    light: bool = False,
) -> Summary:
    """Like `summarize`, with each block's part of `y`, which is never held whole if it travels with the rows."""
    if travels_with(source, y):
        return _reduce(
            source,
            lambda part, block: of_block(block, target_of(part)),
            label,
            _Cost(summary_bytes, copies, light),
        )
    values = open_target(y)
    return summarize_rows(
        source,
        len(values),
        lambda block, rows: of_block(block, values[rows]),
        label=label,
        summary_bytes=summary_bytes,
        copies=copies,
        light=light,
    )


def _reduce(
    source: Any,
    task: Callable[[Part, Block], Summary],
    label: str,
    cost: _Cost,
    block_rows: int | None = None,
    parallel: bool = True,
    total: Any = None,
    numbered: bool = False,
) -> Summary:
    """`numbered` says that the task relies on the row numbers of its parts."""
    if source.distributed:
        summary = source.reduce(lambda local: _reduce(local, task, label, cost, block_rows), numbered)
        return summary if total is None else total + summary
    journal = None if source.in_memory else JOURNAL.get()
    before = journal.begin(label) if journal else Entry(label)
    if before.finished:
        source.n_rows = before.n_rows
        return before.summary

    summary_bytes, copies, light = cost
    row_bytes = source.row_bytes + 8 * source.columns.width * (copies and not source.sparse)
    block_rows = block_rows or choose_block_rows(source, row_bytes, summary_bytes, copies, light)
    if parallel and not journal and (whole := only_part(source, block_rows)):
        summary = attempt(source, task, whole)
        return summary if total is None else total + summary
    task_bytes = block_rows * row_bytes * (copies or source.copies) + 2 * summary_bytes
    total, source.resume_at = before.summary if before.n_rows else total, before.n_rows
    parts = (part for part in source.parts(block_rows) if part.stop > before.n_rows or not before.n_rows)
    try:
        with contextlib.closing(run(source, parts, task, label, task_bytes if parallel else None)) as results:
            for rows, summary in results:
                total = summary if total is None else total + summary
                if journal:
                    journal.record(Entry(label, rows.stop, total))
    finally:
        source.resume_at = 0
    if journal:
        journal.record(Entry(label, source.n_rows, total, finished=True))
    return total

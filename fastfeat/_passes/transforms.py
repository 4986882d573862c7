"""One pass that turns every block into rows of a result."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._passes.loading import load_rows
from fastfeat._passes.running import choose_block_rows, only_part, run
from fastfeat.io._bad_cells import attempt
from fastfeat.io._sinks import Output, Sink, check_out, is_written_in_order, out_path, write_to
from fastfeat.io._source import Block, Blocks, Columns, Part, Source, is_by_row
from fastfeat.io._writers import as_numbers, preparer, write_blocks

Apply = Callable[[Block, NDArray[Any]], None]
Names = Callable[[], Sequence[str] | None]  # asked for only by formats that store them


def filling(source: Source, apply: Apply, columns: Columns, dtype: np.dtype[Any]) -> Source:
    """Return the source of what `apply` makes of each block."""
    return source.mapped(partial(_filled, apply, columns.width, dtype), Blocks(columns, dtype))


def _filled(apply: Apply, width: int, dtype: np.dtype[Any], block: Block) -> NDArray[Any]:
    by_column = getattr(apply, "any_layout", False) and not (
        isinstance(block, np.ndarray) and is_by_row(block)
    )
    result = np.empty((block.shape[0], width), dtype, "F" if by_column else "C")
    apply(block, result)
    return result


def transform_rows(
    source: Any,
    apply: Apply,
    width: int,
    out: Any,
    *,
    label: str,
    dtype: np.dtype[Any] | None = None,
    work_per_row: int = 0,
    names: Names = lambda: None,
) -> Any:
    """Call `apply(block, result_rows)` on every block, and return the result or the file or array `out`.

    `result_rows` is C-contiguous, unless `apply.any_layout` allows it to be contiguous along its columns.
    `apply.light` says that it is about as quick as a copy. `apply.for_rows(n)` may return one that suits n rows.
    `work_per_row` counts the bytes that `apply` allocates for each row.
    """
    dtype = source.result_dtype if dtype is None else dtype
    if is_written_in_order(out):
        return write_rows(filling(source, apply, Columns(width), dtype), out, names)
    if source.distributed and out is None:
        return source.lazy_array(
            lambda local: transform_rows(
                local, apply, width, None, label=label, dtype=dtype, work_per_row=work_per_row
            ),
            width,
            dtype,
        )
    row_bytes = source.row_bytes + width * dtype.itemsize + work_per_row
    if source.n_rows and hasattr(apply, "for_rows"):
        apply = apply.for_rows(source.n_rows)
    copies = work_per_row > 0 or out is not None
    block_rows = choose_block_rows(source, row_bytes, 0, copies, getattr(apply, "light", False))

    def produce(sink: Sink) -> int:
        def task(part: Part, block: Block) -> None:
            sink.write(
                part.start - source.first_row, part.stop - source.first_row, lambda rows: apply(block, rows)
            )

        if part := only_part(source, block_rows):
            attempt(source, task, part)
            return source.n_rows

        def parts() -> Iterator[Part]:
            for part in source.parts(block_rows):
                sink.reserve(part.stop - source.first_row)
                yield part

        with contextlib.closing(run(source, parts(), task, label, block_rows * row_bytes)) as results:
            return max(rows.stop for rows, _ in results) - source.first_row

    return write_to(out, source, Output(width, dtype, getattr(apply, "any_layout", False)), produce)


def write_rows(source: Source, out: Any, names: Names = lambda: None) -> Any:
    """Return the blocks of a source as one block of their kind, or write them to `out`."""
    if out is None and (source.sparse or source.schema is not None):
        return load_rows(source, why="The result", way_out="Stream it to a file with out=")
    if not is_written_in_order(out):
        return transform_rows(source, _Copy(), source.columns.width, out, label="Transform")
    check_out(out, source)
    path, kept = out_path(out), source.side[source.has_target :]
    found = names()
    prepare = preparer(
        path, [f"x{i}" for i in range(source.columns.width)] if found is None else list(found), kept
    )

    def task(part: Part, block: Block) -> Block:
        return prepare(block, part.side().columns[source.has_target :] if kept and part.side else ())

    row_bytes = source.row_bytes + 8 * source.columns.width
    block_rows = choose_block_rows(source, row_bytes, 0, copies=True)
    with contextlib.closing(
        run(source, source.parts(block_rows), task, "Transform", block_rows * row_bytes)
    ) as results:
        return write_blocks(path, (block for _, block in results))


class _Copy:
    any_layout = True

    def __call__(self, block: Block, rows: NDArray[Any]) -> None:
        rows[:] = as_numbers(block)

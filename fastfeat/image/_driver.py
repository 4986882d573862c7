"""Runs a plan over whole pictures: bands, threads, conversions and files."""

import contextlib
import functools
import math
import os
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastfeat._buffers import new_result, round_up
from fastfeat._config import memory_limit, require_memory
from fastfeat._progress import Progress
from fastfeat._threads import map_ordered, run_all
from fastfeat.image._pictures import (
    Layout,
    Pictures,
    as_lines,
    line_numbers,
    open_pictures,
    origin_of,
    read_lines,
    runs,
)
from fastfeat.image._plan import Plan, converted
from fastfeat.io._atomic import atomic_file, writable_path
from fastfeat.io._npy import NpyWriter
from fastfeat.io._paths import npy_path
from fastfeat.io._scan import is_dask
from fastfeat.io._source import refuse_overlap

Planner = Callable[..., Plan]  # (layout, dtype, *options)
Write = Callable[[NDArray[Any], NDArray[Any]], None]  # (line numbers, lines)

_WAKE_SECONDS = 15e-6
_TASK_SECONDS, _LONGEST_TASK_SECONDS = 300e-6, 0.05
_TASK_BYTES = 8 << 20
_UNCHECKED_BYTES = 1 << 20
_LONGEST_REMEMBERED = 1 << 14  # a plan's maps grow with the sides, and pay only for short calls


class _Band(NamedTuple):
    images: slice
    rows: slice  # of the result
    sources: NDArray[Any]  # its part of the plan's row map


def slide(image: Any, channel_axis: int | None, dtype: Any, out: Any, planner: Planner, *options: Any) -> Any:
    """Apply the plan that `planner` makes for this image, which is remembered for the next one like it."""
    if type(image) is not np.ndarray and is_dask(image):
        from fastfeat.image._chunks import slide_lazily

        return slide_lazily(
            image, lambda shape, stored: planner(Layout.of(shape, stored, channel_axis), dtype, *options), out
        )
    pictures: Any = image if type(image) is np.ndarray else open_pictures(image)
    if out is not None and dtype is None and isinstance(out, np.ndarray):
        dtype = out.dtype
    plan, bands = planned(planner, pictures.shape, pictures.dtype, channel_axis, dtype, *options)
    if bands and out is None and (whole := _whole(plan, pictures)) is not None:
        result = _new_result(plan) if plan.n_bytes > _UNCHECKED_BYTES else np.empty(plan.shape, plan.dtype)
        source, target = whole.reshape(plan.in_shape), result.reshape(plan.out_shape)
        if len(bands) == 1:
            plan.run(source, plan.rows, target, 0)
        else:
            run_all(functools.partial(_run_band, plan, source, target), bands)
        return result
    return apply(plan, pictures, out)


def planned(planner: Planner, shape: tuple[int, ...], *rest: Any) -> tuple[Plan, list[_Band]]:
    """Return `_plan`, from memory where that can be."""
    try:
        if sum(shape) <= _LONGEST_REMEMBERED:
            return _plan(planner, shape, *rest)
    except TypeError:  # lists and arrays cannot be remembered
        pass
    return _plan.__wrapped__(planner, shape, *rest)


def _run_band(plan: Plan, source: NDArray[Any], target: NDArray[Any], band: _Band) -> None:
    plan.run(source[band.images], band.sources, target[band.images, :, band.rows], band.rows.start)


@functools.lru_cache(maxsize=32, typed=True)
def _plan(
    planner: Planner, shape: tuple[int, ...], stored: np.dtype[Any], channel_axis: int | None, *options: Any
) -> tuple[Plan, list[_Band]]:
    """Return the plan, and its bands if it is short enough to take a whole array straight to the kernel."""
    plan = planner(Layout.of(shape, stored, channel_axis), *options)
    plain = plan.out_dtype == plan.dtype and not plan.copies
    return plan, _bands(plan) if plain and plan.seconds < _LONGEST_TASK_SECONDS else []


def _whole(plan: Plan, pictures: Pictures) -> NDArray[Any] | None:
    """Return the pictures as the kernel reads them, unless that takes a copy larger than a band's."""
    dtype = plan.in_dtype
    if (
        isinstance(pictures, np.ndarray)
        and pictures.dtype == dtype
        and pictures.flags.c_contiguous
        and pictures.flags.aligned
    ):
        return pictures
    n_bytes = math.prod(pictures.shape) * (pictures.dtype.itemsize + dtype.itemsize)
    if n_bytes > min(_TASK_BYTES, memory_limit() // 8):
        return None
    if isinstance(pictures, np.ndarray):
        return np.array(pictures, dtype, order="C")
    return np.ascontiguousarray(pictures.read(), dtype)


def _new_result(plan: Plan) -> NDArray[Any]:
    require_memory(plan.n_bytes, "The result", "Stream it to a file with out=")
    return new_result(plan.shape, plan.dtype)


def apply(plan: Plan, pictures: Pictures, out: Any) -> Any:
    if isinstance(out, str | os.PathLike):
        path = writable_path(npy_path(out))
        refuse_overlap(path, origin_of(pictures))
        with atomic_file(path) as file:
            _fill(
                plan, pictures, None, functools.partial(_write_file, NpyWriter(file, plan.shape, plan.dtype))
            )
        return np.load(path, mmap_mode="r")
    if out is None:
        out = _new_result(plan)
    elif not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a .npy path or a NumPy array; got {type(out).__name__}.")
    elif out.shape != plan.shape:
        raise ValueError(f"out must have shape {plan.shape}; got {out.shape}.")
    elif out.dtype != plan.dtype or not out.flags.writeable:
        raise ValueError(f"out must be writable and of dtype {plan.dtype}; got {out.dtype}.")
    else:
        refuse_overlap(out, origin_of(pictures))
    view = as_lines(np.asarray(out), plan.out_shape, plan.out_dtype)
    _fill(plan, pictures, view, functools.partial(_write_array, out, 1 + len(plan.layout.colour)))
    return out


def _write_file(file: NpyWriter, numbers: NDArray[Any], lines: NDArray[Any]) -> None:
    for run in runs(numbers):
        file.write(int(numbers[run.start]) * lines.shape[1], lines[run])


def _write_array(out: NDArray[Any], n_line_axes: int, numbers: NDArray[Any], lines: NDArray[Any]) -> None:
    out[np.unravel_index(numbers, out.shape[:-n_line_axes])] = lines.reshape(-1, *out.shape[-n_line_axes:])


def _fill(plan: Plan, pictures: Pictures, out_view: NDArray[Any] | None, write: Write) -> None:
    """Compute every band, in place where the arrays allow and through a band-sized copy where not."""
    in_view = None if plan.copies else as_lines(pictures, plan.in_shape, plan.in_dtype)

    def task(piece: _Band) -> int:
        images, band, rows = piece
        n_images, n_rows = images.stop - images.start, band.stop - band.start
        source, rows = (
            _copy_band(plan, pictures, images, rows) if in_view is None else (in_view[images], rows)
        )
        if out_view is not None:
            plan.run(source, rows, out_view[images, :, band], band.start)
        else:
            result = np.empty((n_images, plan.out_shape[1], n_rows, plan.out_shape[3]), plan.out_dtype)
            plan.run(source, rows, result, band.start)
            numbers = line_numbers(plan.out_shape, images, np.arange(band.start, band.stop))
            write(numbers, converted(result, plan.dtype).reshape(len(numbers), -1))
        return n_images * n_rows

    pieces, n_bytes = _bands(plan), 1
    if pieces and (in_view is None or out_view is None):
        n_bytes = _copy_bytes(plan, pieces[0], in_view is None, out_view is None)
        require_memory(n_bytes, "One band of whole rows, with its halo,", "Use a smaller window")
    results = map_ordered(task, pieces, max(1, memory_limit() // n_bytes))
    with contextlib.closing(results), Progress("Pictures", plan.out_shape[0] * plan.out_shape[2]) as progress:
        for n_rows in results:
            progress.advance(n_rows)


def _copy_band(
    plan: Plan, pictures: Pictures, images: slice, rows: NDArray[Any]
) -> tuple[NDArray[Any], NDArray[Any]]:
    needed = np.sort(rows[rows >= 0])
    needed = needed[np.diff(needed, prepend=-1) > 0]  # np.unique hashes, and takes ten times as long
    lines = read_lines(pictures, 1 + len(plan.layout.colour), line_numbers(plan.in_shape, images, needed))
    shape = images.stop - images.start, plan.in_shape[1], len(needed), plan.in_shape[3]
    return np.ascontiguousarray(lines, plan.in_dtype).reshape(shape), np.where(
        rows < 0, -1, needed.searchsorted(rows)
    )


def _bands(plan: Plan) -> list[_Band]:
    """Cut the job into (images, rows), the same for any thread count and container."""
    n_images, _, n_rows, _ = plan.out_shape
    n_bytes = (
        math.prod(plan.in_shape) * max(plan.in_dtype.itemsize, plan.layout.dtype.itemsize) + plan.n_bytes
    )
    wanted = max(n_bytes / min(_TASK_BYTES, memory_limit() / 8), plan.seconds / _LONGEST_TASK_SECONDS, 1)
    if plan.seconds >= plan.inline_seconds:
        wanted = round_up(math.ceil(max(wanted, min(plan.seconds / _TASK_SECONDS, 16))), 2)
    per_piece = max(1, math.ceil(n_images / wanted))
    band = n_rows
    if 0 < n_images < wanted:
        share = 1 / math.ceil(wanted / n_images)
        if wanted == 2 and plan.row_step < n_rows / 8:  # the caller's half is longer, as a helper starts late
            share += _WAKE_SECONDS / max(plan.seconds, plan.inline_seconds)
        band = round_up(math.ceil(n_rows * share), plan.row_step)
    cuts = [slice(top, min(top + band, n_rows)) for top in range(0, n_rows, band)]
    stride, extent = plan.down.stride, plan.down.extent
    pieces = [
        _Band(
            slice(first, min(first + per_piece, n_images)),
            rows,
            plan.rows[rows.start * stride : (rows.stop - 1) * stride + extent],
        )
        for first in range(0, n_images, per_piece)
        for rows in cuts
    ]
    return pieces


def _copy_bytes(plan: Plan, band: _Band, reads: bool, writes: bool) -> int:
    """Return the memory that copying a band in and out takes, conversions included."""
    n_images, (_, n_in, height, n_read), (_, n_out, _, n_written) = (
        band.images.stop - band.images.start,
        plan.in_shape,
        plan.out_shape,
    )
    read = plan.layout.dtype.itemsize + plan.in_dtype.itemsize * (plan.in_dtype != plan.layout.dtype)
    written = plan.out_dtype.itemsize * (1 if plan.out_dtype == plan.dtype else 5)
    n_rows = band.rows.stop - band.rows.start
    return n_images * (
        reads * read * n_in * min(len(band.sources), height) * n_read
        + writes * written * n_out * n_rows * n_written
    )

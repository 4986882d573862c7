"""Sliding windows over a Dask array: each chunk of the result is made from the rows that its windows cover."""

import itertools
from collections.abc import Callable
from typing import Any

import dask.array
import numpy as np
from numpy.typing import NDArray

from fastfeat._config import config_context
from fastfeat.image._pictures import runs
from fastfeat.image._plan import Plan, converted

Planner = Callable[[tuple[int, ...], np.dtype[Any]], Plan]  # from the shape and dtype of the pictures


def slide_lazily(image: Any, planner: Planner, out: Any) -> Any:
    if out is not None:
        raise ValueError(
            "A Dask image gives a lazy result, so it takes no out. Write that with dask.array.store."
        )
    if np.isnan(image.size):
        raise ValueError("The Dask array's shape is unknown. Call image.compute_chunk_sizes() first.")
    plan = planner(image.shape, image.dtype)
    axis = len(plan.layout.lead)
    n_batch = axis - (plan.in_shape[1] > 1 or plan.shape[:axis] != image.shape[:axis])  # a bank mixes planes
    whole = {other: -1 for other in range(n_batch, image.ndim) if other != axis}
    if any(image.numblocks[other] > 1 for other in whole):  # whole rows, in chunks no larger than before
        image = image.rechunk(whole | {axis: "auto"})
    stride, extent, n_rows = plan.down.stride, plan.down.extent, plan.out_shape[2]
    tops = np.cumsum([0, *image.chunks[axis][:-1]]) // stride // plan.row_step * plan.row_step
    bands = []
    for top, bottom in itertools.pairwise([*np.unique(tops[tops < n_rows]).tolist(), n_rows]):
        rows = plan.rows[top * stride : (bottom - 1) * stride + extent]
        needed = np.unique(rows[rows >= 0]) if rows.max() >= 0 else np.zeros(1, int)
        spans = [
            image[(slice(None),) * axis + (slice(needed[r][0], needed[r][-1] + 1),)] for r in runs(needed)
        ]
        overlapping = dask.array.concatenate(spans, axis).rechunk({axis: -1})
        shape = (*plan.shape[n_batch:axis], bottom - top, *plan.shape[axis + 1 :])
        band = _Band(
            planner, image.shape[n_batch:], np.where(rows < 0, -1, needed.searchsorted(rows)), top, shape
        )
        meta = np.empty((0,) * image.ndim, plan.dtype)
        bands.append(overlapping.map_blocks(band, chunks=(*image.chunks[:n_batch], *zip(shape)), meta=meta))
    return dask.array.concatenate(bands, axis)


class _Band:
    """Plans hold compiled code, so each worker makes its own."""

    def __init__(
        self, planner: Planner, picture: tuple[int, ...], rows: NDArray[Any], top: int, shape: tuple[int, ...]
    ) -> None:
        self._planner, self._picture, self._rows, self._top, self._shape = planner, picture, rows, top, shape

    def __call__(self, chunk: NDArray[Any]) -> NDArray[Any]:
        batch = chunk.shape[: -len(self._picture)]
        plan = self._planner((*batch, *self._picture), chunk.dtype)
        (n_images, n_in, _, n_read), (_, n_out, _, n_written) = plan.in_shape, plan.out_shape
        result = np.empty(
            (n_images, n_out, self._shape[-2 - len(plan.layout.colour)], n_written), plan.out_dtype
        )
        if n_images:
            with config_context(n_threads=1):
                plan.run(
                    np.ascontiguousarray(chunk, plan.in_dtype).reshape(n_images, n_in, -1, n_read),
                    self._rows,
                    result,
                    self._top,
                )
        return converted(result, plan.dtype).reshape(*batch, *self._shape)

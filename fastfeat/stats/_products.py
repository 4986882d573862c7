"""Sums and cross-products of one block: buffers and threads around the kernel."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._buffers import aligned, new_result, round_up
from fastfeat._threads import available_threads, run_all
from fastfeat.io._source import ALL, FLOAT64, UINT8, Block, with_stored
from fastfeat.linalg._centre import shift_sparse
from fastfeat_kernels.microkernel import WIDTH
from fastfeat_kernels.moments import TILE_ROWS, Share, add_shifted_moments, mirror
from fastfeat_kernels.target import VECTOR_BYTES

_PADDING = 16  # a whole number of vectors on every CPU, so that a stored triangle opens anywhere
_NO_WEIGHTS, _NO_TRIANGLE = np.empty(0), np.empty((0, 0))
_PARALLEL_PRODUCTS = 1 << 25  # about half a millisecond
_PARALLEL_ENTRIES = 1 << 18
_DIAGONAL_TILE = 32, 1536


def zero_triangle(size: int) -> NDArray[Any]:
    """Return the padded square in whose upper triangle cross-products are summed."""
    return aligned((round_up(size, _PADDING),) * 2, FLOAT64)


def symmetric(
    upper: NDArray[Any],
    kept: NDArray[Any],
    scale: NDArray[Any],
    divisor: float = 1.0,
    dtype: np.dtype[Any] = FLOAT64,
) -> NDArray[Any]:
    """Return the `kept` rows and columns of a triangle, each times its `scale`, as a full matrix."""
    out = new_result((kept.size, kept.size), dtype)
    step = available_threads() if out.size >= _PARALLEL_ENTRIES else 1
    run_all(lambda first: mirror(upper, kept, scale, float(divisor), first, step, out), range(step))
    return out


def add_products(
    block: Block, shift: NDArray[Any], weights: NDArray[Any] | None, upper: NDArray[Any] | None
) -> NDArray[Any]:
    """Return the sums and sums of squares of `block - shift`, and add its cross-products into `upper`.

    Products are formed in the dtype of `shift`.
    """
    roots = _NO_WEIGHTS if weights is None else np.sqrt(weights)
    if not isinstance(block, np.ndarray):
        return _add_sparse(shift_sparse(block, shift), roots, upper)
    n_rows, width = block.shape
    lanes = VECTOR_BYTES // shift.itemsize
    span = WIDTH * lanes
    # A triangle that outgrows the cache is visited less often with deeper tiles.
    depth = TILE_ROWS * (2 if width > 1024 and block.dtype != UINT8 else 1)
    sums = np.empty((2, width))

    def add(columns: slice, share: Share) -> None:
        own = shift[columns]
        padded = np.zeros(round_up(own.size, lanes), shift.dtype)
        padded[: own.size] = own
        shape = (-(-padded.size // span) + 1, min(depth, round_up(n_rows, _PADDING)), span)
        tile, part = aligned(shape, shift.dtype, zeroed=False), np.zeros((2, padded.size))
        add_shifted_moments(
            block[:, columns], padded, roots, share, tile, part, _NO_TRIANGLE if upper is None else upper
        )
        if not share[0]:
            sums[:, columns] = part[:, : own.size]

    if upper is None:
        depth, step = _DIAGONAL_TILE
        run_all(lambda start: add(slice(start, start + step), (0, 1)), range(0, width, step))
    elif n_rows * width * width < _PARALLEL_PRODUCTS:
        add(ALL, (0, 1))
    else:  # each entry is summed in the same order, however many shares there are
        n_shares = min(available_threads(), -(-width // span))
        run_all(lambda first: add(ALL, (first, n_shares)), range(n_shares))
    return sums


def _add_sparse(shifted: Block, roots: NDArray[Any], upper: NDArray[Any] | None) -> NDArray[Any]:
    width, values, weighted = shifted.shape[1], shifted.data, shifted.data
    with np.errstate(all="ignore"):  # the caller tests the sums
        if roots.size:
            row_roots = np.repeat(roots, np.diff(shifted.indptr))
            values, weighted = values * row_roots, values * row_roots**2
        if upper is not None:
            scaled = with_stored(shifted, values)
            upper[:width, :width] += (scaled.T.tocsr() @ scaled).toarray()
        return np.array(
            [np.bincount(shifted.indices, terms, width) for terms in (weighted, values**2)], FLOAT64
        )

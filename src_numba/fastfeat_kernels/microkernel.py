"""The register-blocked matrix product that covariances and projections share."""

from fastfeat_kernels.jit import Strided, subroutine
from fastfeat_kernels.target import LINE_BYTES, VECTOR_BYTES
from fastfeat_kernels.vector import Vector, add_outer, prefetch

# ROWS x WIDTH accumulators leave registers for one row of the right operand and one broadcast.
# ROWS divides the lanes of WIDTH vectors, so that a product's rows lie within one group of a tile.
ROWS, WIDTH = {64: (8, 3), 32: (4, 3), 16: (4, 2)}[VECTOR_BYTES]

# A float32 sum of equal terms rounds the same way each time, so its error grows with its length. Summing
# short chains, and then the chains, keeps it under 1e-6.
CHAIN = 32

_PREFETCH_BYTES = 1 << 18  # more would push the current tile out of the second-level cache


@subroutine
def multiply(left: Strided, row: int, right: Strided, column: int, zero: Vector) -> Vector:
    """Return the part of `left @ right` that starts at (row, column) and has the shape of `zero`."""
    total = zero
    depth = left.shape[1]
    for start in range(0, depth, CHAIN):
        chain = zero
        for k in range(start, min(start + CHAIN, depth)):
            chain = add_outer(chain, left, (row, k), right, (k, column))
        total = total + chain
    return total


@subroutine
def prefetch_share(ahead: Strided, share: int, n_shares: int) -> None:
    """Start fetching one of `n_shares` equal parts of a matrix whose last axis is contiguous.

    Called between products, it keeps memory busy with the next tile while the core works on this one.
    """
    if ahead.size * ahead.itemsize > _PREFETCH_BYTES:
        return
    step = LINE_BYTES // ahead.itemsize
    per_row = (ahead.shape[1] + step - 1) // step
    count = ahead.shape[0] * per_row // n_shares + 1
    row, line = divmod(share * count, per_row)
    for _ in range(min(count, ahead.shape[0] * per_row - share * count)):
        prefetch(ahead, (row, line * step))
        line += 1
        if line == per_row:
            row, line = row + 1, 0

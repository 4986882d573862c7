"""Sparse and Hadamard projections. Each row of the data takes one lane, so no sum crosses a register."""

from fastfeat_kernels.extraction.squares import read_square
from fastfeat_kernels.jit import Array, Strided, kernel, subroutine
from fastfeat_kernels.vector import (
    Vector,
    fma,
    hadamard,
    is_finite,
    lanes,
    load,
    one_row,
    splat,
    square,
    store,
    store_clipped,
    transpose,
    zeros,
)

RADIX = 4


@subroutine
def _add(sums: Array, output: int, weight: float, values: Vector) -> None:
    store(sums, (output, 0), fma(splat(weight, values), values, load(sums, (output, 0), values)))


@subroutine
def _flush(sums: Array, out: Strided, row: int, zero: Vector) -> bool:
    """Move the sums to their rows of `out`, and return whether they are finite."""
    finite = True
    for column in range(0, out.shape[1], lanes(zero)):
        values = load(sums, (column, 0), zero)
        store(sums, (column, 0), zero)
        store_clipped(out, (row, column), transpose(values))
        finite &= is_finite(values)
    return finite


@kernel
def project_sparsely(
    block: Strided, starts: Array, outputs: Array, weights: Array, tile: Array, sums: Array, out: Strided
) -> bool:
    """Multiply a dense block by the CSR matrix (starts, outputs, weights); return whether all is finite.

    `tile` is (lanes, lanes) scratch, and `sums` is zeroed (padded outputs, lanes) scratch.
    """
    zero, finite = square(zeros(tile, 1, 1)), True
    for row in range(0, block.shape[0], lanes(zero)):
        for column in range(0, block.shape[1], lanes(zero)):
            store(tile, (0, 0), transpose(read_square(block, row, column, zero)))
            ends = starts[column : column + lanes(zero) + 1]
            for i in range(len(ends) - 1):
                values = load(tile, (i, 0), one_row(zero))
                for entry in range(ends[i], ends[i + 1]):
                    _add(sums, outputs[entry], weights[entry], values)
        finite &= _flush(sums, out, row, zero)
    return finite


@kernel
def project_hadamard(
    block: Strided, signs: Array, picks: Array, weights: Array, tile: Array, sums: Array, out: Strided
) -> bool:
    """Write some entries of the Hadamard transform of `block * signs`; return whether all is finite.

    The transform is taken of runs as long as `tile`, which is (lanes times a power of RADIX, lanes). Its
    later stages are skipped: output i sums entry `picks[i]` of each run, times `weights[run, i]`.
    `signs` is padded to whole runs, and `sums` is zeroed (padded outputs, lanes) scratch.
    """
    zero, finite = square(zeros(tile, 1, 1)), True
    for row in range(0, block.shape[0], lanes(zero)):
        for run in range(len(weights)):
            for start in range(0, len(tile), lanes(zero)):
                column = run * len(tile) + start
                values = read_square(block, row, column, zero) * load(signs, (column,), one_row(zero))
                store(tile, (start, 0), hadamard(transpose(values)))
            stride = lanes(zero)
            while stride < len(tile):
                for first in range(stride):
                    spaced = tile[first::stride]
                    for start in range(0, len(spaced), RADIX):
                        store(spaced, (start, 0), hadamard(load(spaced, (start, 0), zeros(tile, RADIX, 1))))
                stride *= RADIX
            for i in range(len(picks)):
                _add(sums, i, weights[run, i], load(tile, (picks[i], 0), one_row(zero)))
        finite &= _flush(sums, out, row, zero)
    return finite


@kernel
def hadamard_of_sparse(starts: Array, columns: Array, values: Array, picks: Array, out: Array) -> None:
    """Add entries `picks` of the Hadamard transform of each row of a CSR matrix to `out`."""
    for row in range(len(out)):
        for entry in range(starts[row], starts[row + 1]):
            column, value = columns[entry], values[entry]
            for i in range(len(picks)):
                bits = picks[i] & column
                for shift in (32, 16, 8, 4, 2, 1):  # folds the parity into the last bit
                    bits ^= bits >> shift
                out[row, i] += -value if bits & 1 else value

"""Random numbers that are a function of a key, so that no order of calls, threads or forks can repeat them."""

import numpy as np

from fastfeat_kernels.jit import Array, kernel, subroutine

# The constants of SplitMix64 (Steele, Lea and Flood).
_STEP = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)


@subroutine
def _nth(state: np.uint64, n: int) -> np.uint64:
    """Return output `n` of the generator that starts at `state`."""
    bits = state + np.uint64(n + 1) * _STEP
    bits = (bits ^ (bits >> np.uint64(30))) * _FIRST
    bits = (bits ^ (bits >> np.uint64(27))) * _SECOND
    return bits ^ (bits >> np.uint64(31))


@kernel
def fill_uniform(keys: Array, seed: np.uint64, stream: int, out: Array) -> None:
    """Overwrite each row of `out` with numbers in [0, 1) that depend on its row of `keys`: epoch and index."""
    for row in range(out.shape[0]):
        state = _nth(_nth(_nth(seed, stream), keys[row, 0]), keys[row, 1])
        for column in range(out.shape[1]):
            out[row, column] = np.int64(_nth(state, column) >> np.uint64(11)) * 2.0**-53

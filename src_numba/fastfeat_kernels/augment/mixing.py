"""Adding noise to signals, one a row, in float64."""

from fastfeat_kernels.jit import Array, kernel
from fastfeat_kernels.vector import (
    fma,
    lanes,
    largest,
    load_clipped,
    magnitude,
    settled,
    splat,
    store_clipped,
    where_less,
    zeros,
)


@kernel
def add_noise(signals: Array, noise: Array, loudness: Array, wanted: Array, out: Array) -> float:
    """Write the signals plus the noise, taken from its `loudness` to that `wanted`; return the largest magnitude."""
    like = peak = zeros(loudness, 1, 1)
    for row in range(len(out)):
        have, want = splat(loudness[row], like), splat(wanted[row], like)
        for start in range(0, out.shape[1], lanes(like)):
            # Not one gain, which could overflow where neither of its factors does.
            unit_noise = settled(load_clipped(noise, (row, start), like) / have)
            values = fma(unit_noise, want, load_clipped(signals, (row, start), like))
            store_clipped(out, (row, start), values)
            peak = where_less(peak, magnitude(values), magnitude(values), peak)
    return largest(peak)

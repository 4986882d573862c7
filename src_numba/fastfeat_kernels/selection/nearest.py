"""k nearest neighbours, for subsets one column away from a base."""

import numpy as np

from fastfeat_kernels.jit import Array, kernel, subroutine
from fastfeat_kernels.vector import fma, lanes, load, splat, store, where_less, zeros

WIDTH = 4
QUERIES = 8  # share each candidate column while it is in the first-level cache


@subroutine
def _insert(distances: Array, rows: Array, distance: float, row: int) -> None:
    slot = distances.size - 1
    while slot and distances[slot - 1] > distance:
        distances[slot], rows[slot] = distances[slot - 1], rows[slot - 1]
        slot -= 1
    distances[slot], rows[slot] = distance, row


@subroutine
def _search(
    base: Array, column: Array, query: float, sign: float, minima: Array, distances: Array, rows: Array
) -> None:
    """Find each lane's minimum without a branch; then only the few lanes with the lowest can hold neighbours."""
    zero = zeros(base, 1, WIDTH)
    lowest, centre, factor = splat(np.inf, zero), splat(query, zero), splat(sign, zero)
    for row in range(0, base.size, lanes(zero)):
        gap = load(column, (row,), zero) - centre
        total = fma(gap * factor, gap, load(base, (row,), zero))
        lowest = where_less(total, lowest, total, lowest)
    store(minima, (0,), lowest)
    distances[:] = np.inf
    for lane in range(lanes(zero)):
        value = minima[lane]
        for slot in range(distances.size):
            distances[slot], value = min(distances[slot], value), max(distances[slot], value)
    bound = distances[-1] + 1e-9 * abs(distances[-1]) + 1e-300
    distances[:] = np.inf
    for lane in range(lanes(zero)):
        if minima[lane] <= bound:
            row = np.uintp(lane)
            while row < np.uintp(base.size):
                distance = base[row] + sign * (column[row] - query) ** 2
                if distance <= bound and distance < distances[-1]:
                    _insert(distances, rows, distance, row)
                row += np.uintp(lanes(zero))


@kernel
def average_neighbours(
    train: Array,
    targets: Array,
    queries: Array,
    base: Array,
    moved: Array,
    sign: float,
    sums: Array,
    distances: Array,
    rows: Array,
    out: Array,
) -> None:
    """Add each query's neighbours' `targets` into `out`, (candidates, outputs, queries).

    Squared distances are those of the `base` columns, plus `sign` times a `moved` one's. Where the last
    neighbour ties with the next, the answer depends on who searches, and is NaN. `sums` is scratch of
    (QUERIES + 1, padded training rows); `distances` and `rows` have k + 1 slots.
    """
    k = distances.size - 1
    for first in range(0, out.shape[2], QUERIES):
        n_queries = min(QUERIES, out.shape[2] - first)
        for q in range(n_queries):
            total = sums[q]
            total[: len(targets)], total[len(targets) :] = 0.0, np.inf
            for feature in base:
                column, query = train[feature], queries[feature, first + q]
                for row in range(total.size):
                    total[row] += (column[row] - query) ** 2
        for candidate in range(moved.size):
            for q in range(n_queries):
                query = queries[moved[candidate], first + q]
                _search(sums[q], train[moved[candidate]], query, sign, sums[QUERIES], distances, rows)
                blur = 1e-11 * (distances[k] + sums[q, rows[k]])
                for output in range(out.shape[1]):
                    mean = 0.0 if distances[k] - distances[k - 1] > blur else np.nan
                    for slot in range(k):
                        mean += targets[rows[slot], output]
                    out[candidate, output, first + q] = mean / k

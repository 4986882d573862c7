"""k nearest neighbours, for subsets one column away from a base."""

import numpy as np

from fastfeat_kernels.jit import Array, kernel, subroutine
from fastfeat_kernels.vector import fma, lanes, load, splat, store, where_less, zeros

WIDTH = 4


@subroutine
def _insert(distances: Array, rows: Array, distance: float, row: np.intp) -> None:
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
            place = np.uintp(lane)
            while place < np.uintp(base.size):
                distance = base[place] + sign * (column[place] - query) ** 2
                if distance <= bound and distance < distances[-1]:
                    _insert(distances, rows, distance, np.intp(place))
                place += np.uintp(lanes(zero))


@subroutine
def _shortlist(base: Array, reach: float, listed: Array, listed_base: Array) -> tuple[int, float]:
    """List the rows within a reach that, starting from this guess, about fills the list. Return both sizes."""
    factor, was_over = 2.0, False
    for attempt in range(24):
        count = 0
        for row in range(base.size):
            count += base[row] <= reach
        over = count >= listed.size
        if not over and 3 * count > 2 * listed.size:
            count = 0
            for row in range(base.size):
                listed[np.uintp(count)] = row
                count += base[row] <= reach
            for i in range(listed.size):
                listed_base[i] = base[np.uintp(listed[i])] if i < count else np.inf
            return count, reach
        factor, was_over = factor**0.5 if attempt and over != was_over else factor, over
        reach = reach / factor if over else reach * factor
    return 0, reach


@kernel
def average_neighbours(
    train: Array,
    targets: Array,
    queries: Array,
    base: Array,
    moved: Array,
    sign: float,
    sums: Array,
    listed: Array,
    short: Array,
    distances: Array,
    rows: Array,
    out: Array,
) -> None:
    """Average each query's neighbours' `targets` into `out`, (candidates, outputs, queries).

    Squared distances are those of the `base` columns, plus `sign` times a `moved` one's. Where the last
    neighbour ties with the next, the answer depends on who searches, and is NaN. An added column only moves
    rows away, so a shortlist of those nearest in the base usually holds the neighbours.

    Scratch: `sums`, (2, padded training rows); the zeroed `listed`, which may be empty, and `short`, two rows
    as long; `distances` and `rows`, of k + 1 slots.
    """
    k, total, minima, reach = distances.size - 1, sums[0], sums[1], 1.0
    for q in range(out.shape[2]):
        total[: len(targets)], total[len(targets) :] = 0.0, np.inf
        for feature in base:
            column, query = train[feature], queries[feature, q]
            for row in range(total.size):
                total[row] += (column[row] - query) ** 2
        n_listed = 0
        if listed.size:
            n_listed, reach = _shortlist(total, reach, listed, short[0])
        for candidate in range(moved.size):
            column, query = train[moved[candidate]], queries[moved[candidate], q]
            if n_listed:
                for i in range(n_listed):
                    short[1, i] = column[np.uintp(listed[i])]
                _search(short[0], short[1], query, sign, minima, distances, rows)
            if n_listed and distances[k] <= reach:
                for slot in range(k + 1):
                    rows[slot] = listed[rows[slot]]
            else:
                _search(total, column, query, sign, minima, distances, rows)
            blur = 1e-11 * (distances[k] + total[rows[k]])
            for output in range(out.shape[1]):
                mean = 0.0 if distances[k] - distances[k - 1] > blur else np.nan
                for slot in range(k):
                    mean += targets[rows[slot], output]
                out[candidate, output, q] = mean / k

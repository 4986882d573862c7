"""Counts of neighbours, for the nearest-neighbour estimates of mutual information."""

import numpy as np

from fastfeat_kernels.jit import Array, kernel, subroutine


@subroutine
def _count_within(ordered: Array, place: int, radius: float) -> int:
    """Count the sorted values strictly nearer than `radius` to the one at `place`, itself included."""
    centre, low, high = ordered[place], place, place
    step = 1
    while step < ordered.size and (
        ordered[min(place + step, ordered.size - 1)] - centre < radius
        or centre - ordered[max(place - step, 0)] < radius
    ):
        step *= 4
    while step > 1:  # both sides at once, and without branches
        step //= 2
        above, below = min(high + step, ordered.size - 1), max(low - step, 0)
        high = above if ordered[above] - centre < radius else high
        low = below if centre - ordered[below] < radius else low
    return high - low + 1


@kernel
def count_around_class_neighbours(
    ordered: Array, places: Array, starts: Array, k: int, counts: Array
) -> None:
    """For each value, count all values nearer than its k-th neighbour of the same class (Ross, 2014).

    `places` holds the positions in `ordered` of one class after another, ascending, cut at `starts`.
    """
    for group in range(starts.size - 1):
        members = places[starts[group] : starts[group + 1]]
        n_neighbours, first = min(k, members.size - 1), 0
        for i in range(members.size):
            # The neighbours are a run of the class, which only ever moves to the right.
            centre, first = ordered[members[i]], max(first, i - n_neighbours)
            while first < i and first + n_neighbours + 1 < members.size:
                if ordered[members[first + n_neighbours + 1]] - centre >= centre - ordered[members[first]]:
                    break
                first += 1
            radius = max(centre - ordered[members[first]], ordered[members[first + n_neighbours]] - centre)
            counts[members[i]] = _count_within(ordered, members[i], radius)


@subroutine
def _offer(nearest: Array, distance: float) -> None:
    for slot in range(nearest.size):
        nearest[slot], distance = min(nearest[slot], distance), max(nearest[slot], distance)


@subroutine
def _scan_strip(points: Array, start: int, x: float, y: float, nearest: Array) -> None:
    """Offer the points of a strip, outwards from `start`, until they are too far in y alone."""
    for i in range(start, len(points)):
        if points[i, 1] - y >= nearest[-1]:
            break
        _offer(nearest, max(abs(points[i, 0] - x), points[i, 1] - y))
    for i in range(start - 1, -1, -1):
        if y - points[i, 1] >= nearest[-1]:
            break
        _offer(nearest, max(abs(points[i, 0] - x), y - points[i, 1]))


@kernel
def count_around_joint_neighbours(
    xs: Array,
    ys: Array,
    x_places: Array,
    strip: int,
    points: Array,
    cursors: Array,
    nearest: Array,
    counts: Array,
) -> None:
    """For each point, count on each axis the values nearer than its k-th neighbour (Kraskov et al., 2004).

    `xs` and `ys` are sorted, and the point with the i-th y has the `x_places[i]`-th x. Points are grouped
    into strips of `strip` successive x, each sorted by y. `nearest` has k + 1 slots, since a point finds
    itself; it, `points` (n, 2) and the zeroed `cursors` (strips) are scratch.
    """
    for i in range(ys.size):
        home = x_places[i] // strip
        slot = home * strip + cursors[home]
        points[slot, 0], points[slot, 1] = xs[x_places[i]], ys[i]
        cursors[home] += 1
    cursors[:] = 0
    for i in range(ys.size):  # by rising y, so that each strip's cursor is already at the point's height
        x, y, home = xs[x_places[i]], ys[i], x_places[i] // strip
        nearest[:] = np.inf
        _scan_strip(points[home * strip : (home + 1) * strip], cursors[home], x, y, nearest)
        for other in range(home + 1, cursors.size):
            if xs[other * strip] - x >= nearest[-1]:
                break
            _scan_strip(points[other * strip : (other + 1) * strip], cursors[other], x, y, nearest)
        for other in range(home - 1, -1, -1):
            if x - xs[(other + 1) * strip - 1] >= nearest[-1]:
                break
            _scan_strip(points[other * strip : (other + 1) * strip], cursors[other], x, y, nearest)
        cursors[home] += 1
        counts[0, i], counts[1, i] = (
            _count_within(xs, x_places[i], nearest[-1]),
            _count_within(ys, i, nearest[-1]),
        )

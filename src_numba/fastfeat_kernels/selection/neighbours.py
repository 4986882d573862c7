"""Distances to neighbours and counts within them, for the estimates of mutual information."""

import numpy as np

from fastfeat_kernels.jit import Array, kernel, subroutine

BATCH = 128  # points that are searched side by side, so that no step waits for the last


@kernel
def count_within(ordered: Array, centres: Array, radii: Array, counts: Array) -> None:
    """Count the sorted values strictly nearer than each radius to its centre."""
    for start in range(0, centres.size, BATCH):
        own, reach = centres[start : start + BATCH], radii[start : start + BATCH]
        high, low = counts[0, start : start + BATCH], counts[1, start : start + BATCH]
        high[:], low[:], length = 0, 0, ordered.size
        while length > 1:
            half = length // 2
            upper, length = ordered[half:], length - half
            for i in range(own.size):
                high[i] += half * (upper[np.uintp(high[i])] - own[i] < reach[i])
                low[i] += half * (own[i] - upper[np.uintp(low[i])] >= reach[i])
        for i in range(own.size):
            high[i] = max(high[i] - low[i] + (own[i] - ordered[np.uintp(low[i])] < reach[i]), 1)


@kernel
def class_radii(values: Array, starts: Array, k: int, radii: Array) -> None:
    """Find the distance to each value's k-th neighbour in its class (Ross, 2014).

    `values` holds one class after another, each sorted, cut at `starts`.
    """
    radii[:] = np.inf
    for group in range(starts.size - 1):
        own, found = values[starts[group] : starts[group + 1]], radii[starts[group] : starts[group + 1]]
        span = min(k, own.size - 1)
        for n_below in range(span + 1):  # the neighbours are a run of the class
            centres, last, best = own[n_below:], own[span:], found[n_below:]
            for i in range(last.size):
                best[i] = min(best[i], max(centres[i] - own[i], last[i] - centres[i]))


@subroutine
def _offer(nearest: Array, distance: float) -> None:
    for slot in range(nearest.size):
        nearest[slot], distance = min(nearest[slot], distance), max(nearest[slot], distance)


@subroutine
def _scan_strip(xs: Array, ys: Array, start: int, x: float, y: float, nearest: Array) -> None:
    """Offer the points of a strip, outwards from `start`, until they are too far in y alone."""
    above, below = start, start - 1
    while ys[above] - y < nearest[-1]:
        _offer(nearest, max(abs(xs[above] - x), ys[above] - y))
        above += 1
    while y - ys[below] < nearest[-1]:
        _offer(nearest, max(abs(xs[below] - x), y - ys[below]))
        below -= 1


@subroutine
def _exact_radius(
    points: Array, edges: Array, home: int, cursors: Array, x: float, y: float, nearest: Array
) -> float:
    nearest[:] = np.inf
    for strip in range(home, len(edges)):
        if edges[strip, 0] - x >= nearest[-1]:
            break
        _scan_strip(points[0], points[1], cursors[strip], x, y, nearest)
    for strip in range(home - 1, -1, -1):
        if x - edges[strip, 1] >= nearest[-1]:
            break
        _scan_strip(points[0], points[1], cursors[strip], x, y, nearest)
    return nearest[-1]


@subroutine
def _windowed_radii(points: Array, places: Array, xs: Array, ys: Array, reach: int, work: Array) -> None:
    """Keep in `work[2:]` the nearest within `reach` of each of `places`; lower `work[1]` to what was missed."""
    distances, safe = work[0], work[1]
    for offset in range(2 * reach):
        other_xs, other_ys = points[0, offset + 1 :], points[1, offset + 1 :]
        for i in range(xs.size):
            place = np.uintp(places[i] - reach - 1)
            distances[i] = max(abs(other_xs[place] - xs[i]), abs(other_ys[place] - ys[i]))
        for slot in range(2, len(work)):
            kept = work[slot]
            for i in range(BATCH):
                a, b = kept[i], distances[i]
                kept[i], distances[i] = (a if a < b else b), (b if a < b else a)
    for i in range(xs.size):
        safe[i] = min(safe[i], points[1, places[i] + reach] - ys[i], ys[i] - points[1, places[i] - reach - 1])


@kernel
def joint_radii(
    xs: Array,
    ys: Array,
    homes: Array,
    edges: Array,
    reach: int,
    points: Array,
    cursors: Array,
    places: Array,
    work: Array,
    nearest: Array,
    radii: Array,
) -> None:
    """Find the distance, by its larger coordinate, to each point's k-th neighbour (Kraskov et al., 2004).

    Points come by rising y, and each has a home among strips whose lowest and highest x are `edges`; two
    empty strips lie at each end. A fixed window of three strips is searched without a branch, and only a
    point whose neighbours might lie outside it is searched again.

    `points`, (2, slots), receives the strips, each from `cursors[0]` on and with more than `reach` infinite
    slots on either side. Scratch: two more rows of `cursors`; `places`, (3, BATCH); `work`, (k + 3, BATCH);
    `nearest`, k + 1 slots, since a point finds itself.
    """
    ahead, behind = cursors[1], cursors[2]
    for strip in range(len(edges)):
        ahead[strip] = behind[strip] = cursors[0, strip]
    for i in range(ys.size):
        slot = cursors[0, homes[i]]
        points[0, slot], points[1, slot], cursors[0, homes[i]] = xs[i], ys[i], slot + 1
    for start in range(0, ys.size, BATCH):
        stop = min(start + BATCH, ys.size)
        work[:] = np.inf
        for i in range(start, stop):  # by rising y, so that each strip's cursor is at the point's height
            home = homes[i]
            for side in range(3):
                places[side, i - start] = ahead[home + side - 1]
            work[1, i - start] = min(edges[home + 2, 0] - xs[i], xs[i] - edges[home - 2, 1])
            ahead[home] += 1
        for side in range(3):
            _windowed_radii(points, places[side], xs[start:stop], ys[start:stop], reach, work)
        for i in range(start, stop):
            radii[i] = work[-1, i - start]
            if not radii[i] <= work[1, i - start]:
                radii[i] = _exact_radius(points, edges, homes[i], behind, xs[i], ys[i], nearest)
            behind[homes[i]] += 1

"""Rows as small integer codes, and results as tables that the codes index."""

from numba import uint64

from fastfeat_kernels.jit import Array, Strided, kernel, subroutine
from fastfeat_kernels.vector import prefetch

_AHEAD = 32  # rows
_NOT_A_TIME = -(2**63)
_MINUTE = 60_000_000
_DAY = 1440 * _MINUTE
_GOLDEN = 0x9E3779B97F4A7C15  # 2**64 over the golden ratio


@subroutine
def _slot_of(key: int, keys: Array, slots: Array, start: int) -> int:
    """Return the slot that holds the place of `key` in `keys`, or else a free one.

    `slots` is a hash table whose length is a power of two. A place before `start` belongs to an earlier column,
    and leaves its slot free, so the table is never cleared.
    """
    mask = uint64(len(slots) - 1)
    slot = (uint64(key) ^ uint64(key) >> uint64(32)) * uint64(_GOLDEN) >> uint64(32) & mask
    while slots[slot] >= start and keys[uint64(slots[slot])] != key:
        slot = slot + uint64(1) & mask
    return slot


@kernel
def count_keys(cells: Strided, slots: Array, keys: Array, counts: Array, starts: Array) -> None:
    """List the distinct cells of each column from `starts[column]`, with their counts.

    `slots` is full of -1, and longer than any column's keys. Only the first of `starts` is given.
    """
    for column in range(cells.shape[1]):
        start = stop = starts[column]
        for row in range(len(cells)):
            prefetch(cells, (row + _AHEAD, column))
            key = cells[row, column]
            slot = _slot_of(key, keys, slots, start)
            if slots[slot] < start:
                slots[slot], keys[stop], counts[stop] = stop, key, 0
                stop += 1
            counts[uint64(slots[slot])] += 1
        starts[column + 1] = stop


@kernel
def find_keys(
    cells: Strided, slots: Array, keys: Array, starts: Array, codes: Array, complete: Array
) -> None:
    """Write into `codes[column]` each cell's position among its column's keys, which begin at `starts[column]`.

    A column is given up, and `complete[column]` cleared, at its first cell that is not among them.
    `slots` is full of -1, and longer than any column's keys.
    """
    for column in range(cells.shape[1]):
        start = starts[column]
        for place in range(start, starts[column + 1]):
            slots[_slot_of(keys[place], keys, slots, start)] = place
        for row in range(len(cells)):
            prefetch(cells, (row + _AHEAD, column))
            code = slots[_slot_of(cells[row, column], keys, slots, start)] - start
            if code < 0:
                complete[column] = False
                break
            codes[column, row] = code


@kernel
def add_counts(codes: Array, counts: Array) -> None:
    for code in codes:
        counts[code] += 1


@kernel
def look_up(codes: Array, table: Array, out: Strided) -> None:
    for row in range(len(codes)):
        out[row] = table[codes[row]]


@kernel
def mark(codes: Array, slots: Array, one: Array, out: Strided) -> None:
    """Write `one[0]` into each row of `out`, at the column `slots[code]` unless that is negative."""
    for row in range(len(codes)):
        slot = slots[codes[row]]
        if slot >= 0:
            out[row, slot] = one[0]


@kernel
def split_times(micros: Array, days: Array, minutes: Array) -> tuple[int, int]:
    """Code each time by its day, the earliest being 1, and its minute of that day plus 1. NaT is 0 in both.

    Returns the earliest and the latest day, counted from 1970.
    """
    low, high = 2**63 - 1, _NOT_A_TIME
    for time in micros:
        low, high = min(low, low if time == _NOT_A_TIME else time), max(high, time)
    first, last = (low // _DAY, high // _DAY) if low <= high else (0, 0)
    for row in range(len(micros)):
        day, known = micros[row] // _DAY, micros[row] != _NOT_A_TIME
        days[row] = (day - first + 1) * known
        minutes[row] = ((micros[row] - day * _DAY) // _MINUTE + 1) * known
    return first, last

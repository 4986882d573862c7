"""Rows as small integer codes, and results as tables that the codes index."""

from fastfeat_kernels.jit import Array, Strided, kernel

_NOT_A_TIME = -(2**63)
_MINUTE = 60_000_000
_DAY = 1440 * _MINUTE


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

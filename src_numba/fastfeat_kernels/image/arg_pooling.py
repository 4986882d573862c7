"""Where the maximum or minimum of each window lies."""

from fastfeat_kernels.jit import Array, Strided, kernel, subroutine


@subroutine
def _beats(new: float, old: float, largest: bool, skip_nan: bool) -> bool:
    if new != new or old != old:
        return (old != old) == skip_nan and (new != new) != skip_nan
    return new > old if largest else new < old


@kernel
def best_along_rows(
    values: Strided,
    labels: Strided,
    starts: Array,
    stops: Array,
    largest: bool,
    skip_nan: bool,
    best_values: Strided,
    best_labels: Strided,
    queue: Array,
) -> None:
    """Write the first best value of each window of each row, and its label. Arrays are three-dimensional.

    `queue` is scratch as long as a row. It holds the positions that could still win a later window, so that
    the cost does not depend on the window's length.
    """
    for image in range(len(values)):
        for y in range(values.shape[1]):
            row = values[image, y]
            head = tail = seen = 0
            for window in range(starts.size):
                best = starts[window]
                if stops[window] - best <= 8 and seen == 0:
                    for x in range(best + 1, stops[window]):
                        best = x if _beats(row[x], row[best], largest, skip_nan) else best
                else:
                    for x in range(max(seen, best), stops[window]):
                        while tail > head and _beats(row[x], row[queue[tail - 1]], largest, skip_nan):
                            tail -= 1
                        queue[tail], tail = x, tail + 1
                    while queue[head] < best:
                        head += 1
                    best, seen = queue[head], stops[window]
                best_values[image, y, window], best_labels[image, y, window] = (
                    row[best],
                    labels[image, y, best],
                )

"""Reading a row of the padded picture."""

from fastfeat_kernels.jit import Array, Strided, subroutine
from fastfeat_kernels.vector import lanes, load, load_clipped, splat, store, zeros

Run = tuple[int, int]


_CACHED_BYTES = 1 << 19


@subroutine
def outgrows_cache(pictures: Strided) -> bool:
    """Return whether prefetching pays for its instructions."""
    return pictures.size * pictures.itemsize > _CACHED_BYTES


@subroutine
def read_row(
    picture: Strided, row: int, columns: Array, run: Run, first: int, count: int, fill: float, line: Array
) -> None:
    """Convert `count` padded values, from `first` on, into `line`. Up to a vector more is overwritten."""
    like = zeros(line, 1, 1)
    step = lanes(like)
    if row < 0:
        for x in range(0, count, step):
            store(line, (x,), splat(fill, like))
        return
    start = min(max(run[0] - first, 0), count)
    stop = min(max(run[1] - first, start), count)
    if stop > start:
        offset = columns[first + start] - start
        if stop - start < step:
            store(line, (start,), load_clipped(picture, (row, start + offset), like))
        else:  # the two ends overlap their neighbours, so that the stores between them are aligned
            store(line, (start,), load(picture, (row, start + offset), like))
            x = (start // step + 1) * step
            while x < stop - step:
                store(line, (x,), load(picture, (row, x + offset), like))
                x += step
            store(line, (stop - step,), load(picture, (row, stop - step + offset), like))
    x = 0 if start else stop
    while x < count:
        column = columns[first + x]
        line[x] = picture[row, column] if column >= 0 else fill
        x = stop if x + 1 == start else x + 1

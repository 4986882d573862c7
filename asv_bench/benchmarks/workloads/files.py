"""PCA from file to file, against the same work on an array in memory."""

from functools import cache, partial

import numpy as np

from .base import Gauge, Workload, extra_peak_megabytes, scratch
from .decomposition import correlated

WIDTH = 100


@cache
def table_file(gigabytes):
    path, rows = scratch(f"{gigabytes}.npy"), correlated(250_000, WIDTH, "float32")
    copies = round(gigabytes * 1e9 / rows.nbytes)
    with path.open("wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (copies * len(rows), WIDTH)}
        np.lib.format.write_array_header_1_0(file, header)
        for _ in range(copies):
            file.write(rows)
    return path


def fit(X, out):
    import fastfeat as ff

    return ff.PCA(10).fit(X)


def fit_and_transform(X, out):
    if out:
        out.unlink(missing_ok=True)
    return fit(X, out).transform(X, out=out)


def extra_memory(gigabytes):
    job = "ff.PCA(10).fit({0!r}).transform({0!r}, out='scores.npy')".format
    small = (
        f"import fastfeat as ff, numpy as np; np.save('small.npy', np.random.rand(500, {WIDTH}).astype('f'))"
    )
    return extra_peak_megabytes(f"{small}; {job('small.npy')}", job(str(table_file(gigabytes))))


WORKLOADS = [
    Workload(
        "Files",
        f"{job.__name__.replace('_', ' ')}, {gigabytes} GB .npy of {WIDTH} float32 columns",
        partial(table_file, gigabytes),
        lambda path, job=job: partial(job, path, scratch("scores.npy")),
        {"fastfeat in memory": lambda path, job=job: partial(job, np.load(path), None)},
        target=0.7,
        tracked=gigabytes < 1,
    )
    for gigabytes in (0.5, 8)
    for job in (fit, fit_and_transform)
]

GAUGES = [
    Gauge(
        f"MB of peak memory above a small job, to fit and transform {gigabytes} GB file to file",
        partial(extra_memory, gigabytes),
        limit=256,
        tracked=gigabytes < 1,
    )
    for gigabytes in (0.5, 8)
]

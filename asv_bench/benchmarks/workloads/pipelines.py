"""Scale, select and PCA over Parquet and CSV files, and PCA of a Dask array."""

import atexit
import os
import shutil
from functools import cache, partial

import numpy as np

from .base import Gauge, Workload, extra_peak_megabytes, scratch
from .decomposition import correlated

GROUP = "Pipelines over files, and Dask"
WIDTH, PART_ROWS, K, N_COMPONENTS = 100, 250_000, 20, 5
FEATURES = [f"x{i}" for i in range(WIDTH)]
FIT = "ff.make_pipeline(ff.StandardScaler(), ff.SelectKBest(k=20), ff.PCA(5)).fit({!r}, 'y')"


@cache
def one_part(ending):
    """Written with Arrow's default settings."""
    import pyarrow as pa
    from pyarrow import csv, parquet

    rows = correlated(PART_ROWS // (1 if ending == "parquet" else 2), WIDTH, "float64")
    signal = rows[:, :10].sum(axis=1)
    table = pa.table([*rows.T, (signal > np.median(signal)).astype(int)], [*FEATURES, "y"])
    (parquet.write_table if ending == "parquet" else csv.write_csv)(table, path := scratch(f"part.{ending}"))
    return path


@cache
def folder_of(ending, gigabytes):
    part, folder = one_part(ending), scratch(f"{gigabytes}-{ending}")
    folder.mkdir()
    for number in range(round(gigabytes * 1e9 / part.stat().st_size)):
        shutil.copyfile(part, folder / f"{number}.{ending}")
    return folder


def ours(folder):
    import fastfeat as ff

    return lambda: ff.make_pipeline(ff.StandardScaler(), ff.SelectKBest(k=K), ff.PCA(N_COMPONENTS)).fit(
        folder, "y"
    )


def batches(folder):
    from pyarrow import csv, parquet

    for path in sorted(folder.iterdir()):
        yield from (
            parquet.ParquetFile(path).iter_batches() if path.suffix == ".parquet" else csv.open_csv(path)
        )


def decode_only(folder):
    return lambda: sum(map(len, batches(folder)))


def duckdb_parse(folder):
    import duckdb

    return lambda: sum(map(len, duckdb.read_csv(f"{folder}/*.csv").to_arrow_reader(65536)))


def by_class(totals):
    """ANOVA's ranking, from the count and the sums of each class's standardised rows."""
    return np.sort(np.argsort(sum(sums**2 / count for count, sums in totals))[-K:])


def partial_fit_loops(folder):
    from sklearn.decomposition import IncrementalPCA
    from sklearn.preprocessing import StandardScaler

    def blocks():
        return (
            (batch.select(FEATURES).to_tensor(row_major=False).to_numpy(), batch["y"].to_numpy())
            for batch in batches(folder)
        )

    def fit():
        scaler, pca, counts, sums = StandardScaler(), IncrementalPCA(N_COMPONENTS), 0, 0
        for X, _ in blocks():
            scaler.partial_fit(X)
        for X, y in blocks():  # SelectKBest has no partial_fit
            members = np.array([y == 0, y == 1], float)
            counts, sums = counts + members.sum(axis=1), sums + members @ scaler.transform(X)
        kept = by_class(zip(counts, sums, strict=True))
        for X, _ in blocks():
            pca.partial_fit(scaler.transform(X)[:, kept])
        return pca

    return fit


def dask_ml_steps(folder):
    import dask
    import dask.dataframe
    from dask_ml.decomposition import PCA
    from dask_ml.preprocessing import StandardScaler

    def fit():
        with dask.config.set(scheduler="threads"):
            table = dask.dataframe.read_parquet(folder).to_dask_array(lengths=True)
            X, y = table[:, :WIDTH], table[:, WIDTH]
            X = StandardScaler().fit_transform(X)
            (totals,) = dask.compute([((y == label).sum(), (y == label) @ X) for label in (0, 1)])
            return PCA(N_COMPONENTS).fit(X[:, by_class(totals)])

    return fit


@cache
def client():
    from distributed import Client

    running = Client(
        n_workers=os.cpu_count(),
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        set_as_default=False,
    )
    atexit.register(running.close)
    return running


def distributed_rows():
    import dask.array
    from distributed import wait

    with client().as_current():
        rows = client().persist(
            dask.array.random.default_rng(0).normal(size=(2_000_000, WIDTH), chunks=(125_000, WIDTH))
        )
        wait(rows)
    return rows


def on_cluster(module):
    def prepare(rows):
        import dask

        model = __import__(module, fromlist=["PCA"]).PCA(10)

        def fit():
            with dask.config.set(scheduler=client()):
                return model.fit(rows)

        return fit

    return prepare


def extra_memory(ending, gigabytes):
    libraries = "import pandas, pyarrow.compute, pyarrow.csv, pyarrow.parquet, fastfeat as ff"
    imports = f"{libraries}; ff.Pipeline, ff.PCA, ff.SelectKBest, ff.StandardScaler"
    return extra_peak_megabytes(imports, FIT.format(str(folder_of(ending, gigabytes))))


def over_files(ending, gigabytes, against, peers, target):
    name = f"scale, select, PCA, {gigabytes} GB of {ending}, against {against}"
    tracked = gigabytes < 1
    return Workload(GROUP, name, partial(folder_of, ending, gigabytes), ours, peers, target, tracked=tracked)


WORKLOADS = [
    over_files("parquet", 4, "scikit-learn", {"partial_fit loops": partial_fit_loops}, 10),
    over_files("parquet", 4, "dask-ml", {"dask-ml": dask_ml_steps}, 3),
    *(over_files("parquet", size, "decoding", {"pyarrow": decode_only}, 1 / 1.3) for size in (4, 0.4)),
    *(
        over_files("csv", size, "parsing", {"pyarrow": decode_only, "DuckDB": duckdb_parse}, 1 / 1.3)
        for size in (4, 0.4)
    ),
    Workload(
        GROUP,
        "PCA of a 2,000,000 x 100 Dask array, on worker processes",
        distributed_rows,
        on_cluster("fastfeat"),
        {"dask-ml": on_cluster("dask_ml.decomposition")},
        target=3,
        tracked=False,
    ),
]

GAUGES = [
    Gauge(
        f"MB of peak memory above the imports, to fit that pipeline on {gigabytes} GB of {ending}",
        partial(extra_memory, ending, gigabytes),
        limit=512,
        tracked=gigabytes < 1,
    )
    for ending in ("parquet", "csv")
    for gigabytes in (0.4, 4)
]

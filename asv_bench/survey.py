"""Time every public method beside scikit-learn, SciPy or NumPy, through every interface, on odd shapes.

Prints each cell that is slower than its peer. A whole run rewrites the survey of docs/performance.md.
"""

import argparse
import math
import re
import statistics
import sys
import time
import warnings
from functools import cache, partial
from typing import NamedTuple

from peers import figure, replace_section, table  # first: it sets up the environment of BLAS

# isort: split
import numpy as np
import pandas as pd
import polars as pl
import scipy.sparse
from benchmarks.workloads.base import scratch
from methods import METHODS

SHAPES = {"tiny": (61, 7), "usual": (10_007, 41), "ten times": (100_003, 41), "wide": (211, 1_503)}
SHORT_SECONDS, SLACK_SECONDS = 100e-6, 15e-6
CLOSE_RATIO, CLOSE_ROUNDS = 1.25, 5
BUDGET_SECONDS, SETTLE_SECONDS = 0.02, 0.15


class Cell(NamedTuple):
    method: str
    shape: str
    interface: str
    ours: float
    theirs: float

    @property
    def ratio(self):
        return self.theirs / self.ours

    @property
    def met(self):
        return self.ours <= self.theirs + SLACK_SECONDS * (self.theirs < SHORT_SECONDS)


def numbers(n_rows, width, random):
    rank = min(width, 30)
    X = random.laplace(size=(n_rows, rank)) * np.linspace(1, 0.2, rank) @ random.normal(size=(rank, width))
    X += random.laplace(size=X.shape) / 4
    return X - X.min()


@cache
def inputs(n_rows, width, values="numbers"):
    """Return the target, and for each interface what fastfeat is given and how the peer gets the same."""
    random = np.random.default_rng(0)
    X = numbers(n_rows, width, random)
    if values == "codes":
        X = np.floor(10 * X)
    elif values == "symmetric":
        X = np.cov(X, rowvar=False)
    frame = pd.DataFrame(X).add_prefix("x")
    for name in frame.columns[::3] if values in ("text", "dates") else ():
        text = frame[name].map("level {:.0f}".format)
        frame[name] = text if values == "text" else pd.to_datetime(frame[name] * 1e7, unit="s")
    np.save(npy := scratch(f"{n_rows}x{width}-{values}.npy"), X)
    frame.to_parquet(parquet := npy.with_suffix(".parquet"))
    held = {
        "C": X,
        "Fortran": np.asfortranarray(X),
        "float32": X.astype("f"),
        "int64": (X if values == "codes" else 10 * X).astype(int),
        "pandas": frame,
        "polars": pl.from_pandas(frame),
        "sparse": scipy.sparse.csr_array(X * (random.random(X.shape) < max(0.04, 2 / width))),
        "pipeline": X,
    }
    files = {".npy": (npy, partial(np.load, npy)), "Parquet": (parquet, partial(pd.read_parquet, parquet))}
    signal = X[:, :3].sum(axis=1) + random.normal(size=len(X))
    return signal, {name: (data, lambda data=data: data) for name, data in held.items()} | files


def seconds(call):
    times = []
    while sum(times) < BUDGET_SECONDS or (len(times) < 3 and sum(times) < 10 * BUDGET_SECONDS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median_low(times)


def inputs_of(method, shape):
    n_rows, width = SHAPES[shape]
    if method.values == "pictures":
        width = (math.isqrt(width) // 2 * 2 + 2) ** 2
    return *inputs(max(n_rows // method.fewer_rows, min(n_rows, 211)), width, method.values), width


def timed(calls, rounds):
    """Return both sides' seconds for each cell. They take turns, so that neither meets the other's spinning threads."""
    times = {cell: ([], []) for cell in calls}
    for side in (0, 1) * rounds if calls else ():
        time.sleep(SETTLE_SECONDS)
        for cell, pair in calls.items():
            times[cell][side].append(seconds(pair[side]))
    return {cell: tuple(map(statistics.median, pair)) for cell, pair in times.items()}


def cells_of(method, shape):
    signal, interfaces, width = inputs_of(method, shape)
    calls = {}
    for ours in (True, False):
        for interface in method.interfaces:
            data, load = interfaces[interface]
            for name, call in method.calls(
                ours, interface, (lambda data=data: data) if ours else load, signal, width
            ):
                if ours:
                    call()  # compiles
                calls.setdefault((name, interface), []).append(call)
    times = timed(calls, 1)
    # One round cannot settle a close cell, whichever side led. Its first times are dropped, since they chose it.
    close = {cell: calls[cell] for cell, (ours, theirs) in times.items() if theirs < CLOSE_RATIO * ours}
    times |= timed(close, CLOSE_ROUNDS)
    return [Cell(name, shape, interface, *pair) for (name, interface), pair in times.items()]


def mean_ratio(cells):
    return f"{figure(statistics.geometric_mean(cell.ratio for cell in cells))}x" if cells else ""


def rewrite_page(cells):
    rows = []
    for name in dict.fromkeys(cell.method for cell in cells):
        own = [cell for cell in cells if cell.method == name]
        worst = min(own, key=lambda cell: (cell.met, cell.ratio))
        means = [mean_ratio([cell for cell in own if cell.shape == shape]) for shape in SHAPES]
        rows.append([name, *means, f"{figure(worst.ratio)}x, {worst.shape} {worst.interface}"])
    summary = (
        f"\nThe geometric mean of all {len(cells):,} cells is **{mean_ratio(cells)}**, and "
        f"{sum(not cell.met for cell in cells)} are slower than their peer.\n"
    )
    text = table("Geometric means over the interfaces", ["Method", *SHAPES, "Worst cell"], rows)
    replace_section("survey", text + summary)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for 'method shape'")
    pattern, cells = parser.parse_args().pattern, []
    warnings.simplefilter("ignore")
    for method in METHODS:
        own = [
            cell
            for shape in SHAPES
            if re.search(pattern, f"{method.name} {shape}") and (shape != "wide" or method.wide)
            for cell in cells_of(method, shape)
        ]
        if own:
            print(method.name, mean_ratio(own), flush=True)
        for cell in own:
            if not cell.met:
                print(
                    "   ",
                    *cell[:3],
                    f"{figure(cell.ours * 1e3)} ms against {figure(cell.theirs * 1e3)}",
                    sep=" | ",
                )
        cells += own
    print("All:", mean_ratio(cells))
    if not pattern:
        rewrite_page(cells)
    return 0 if all(cell.met for cell in cells) else 1


if __name__ == "__main__":
    sys.exit(main())

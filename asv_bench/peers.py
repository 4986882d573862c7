"""Time every workload beside its peers, and write the tables of docs/performance.md.

With a pattern, only the workloads whose group or name matches run, and only complete tables are rewritten.
"""

import argparse
import os
import re
import statistics
import sys
import time
from collections import Counter
from dataclasses import dataclass
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

# These pin OpenBLAS to an older CPU's kernels, which would slow the peers.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import threadpoolctl
from benchmarks.workloads import GAUGES, WORKLOADS
from benchmarks.workloads.base import Seconds, Workload

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
PACKAGES = (
    "numba",
    "numpy",
    "scikit-learn",
    "scikit-learn-intelex",
    "opencv-python-headless",
    "onnxruntime",
    "torch",
    "pyarrow",
    "pandas",
    "polars",
    "dask-ml",
    "spams-bin",
    "albumentations",
)
ROUNDS = 3
LONG_SECONDS = 2  # a contender that has run for this long takes no further turn
NO_WARM_UP_SECONDS = 8  # a first call this long is the measurement


def median_seconds(calls, turn_seconds, first_calls):
    """Let the contenders take turns, each after the last one's spinning threads have gone to sleep."""
    samples = {name: [seconds] * (seconds > NO_WARM_UP_SECONDS) for name, seconds in first_calls.items()}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            if sum(samples[name]) > LONG_SECONDS:
                continue
            time.sleep(turn_seconds)
            end = time.perf_counter() + turn_seconds
            while (start := time.perf_counter()) < end:
                result = call()
                samples[name].append(result if isinstance(result, Seconds) else time.perf_counter() - start)
                del result
    return {name: statistics.median(times) for name, times in samples.items()}


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


@dataclass
class Outcome:
    workload: Workload
    ours: float
    peer: str
    theirs: float
    errors: tuple[float, float] | None

    @property
    def ratio(self):
        return self.theirs / self.ours

    @property
    def met(self):
        slack = self.workload.slack_seconds
        return self.ours <= self.theirs + slack if slack else self.ratio >= (self.workload.target or 0)

    @property
    def target(self):
        slack, ratio = self.workload.slack_seconds, self.workload.target
        return f"+{slack * 1e6:g} µs" if slack else f"{figure(ratio)}x" if ratio else ""

    def row(self):
        times = figure(self.ours * 1e3), self.peer, figure(self.theirs * 1e3), f"**{figure(self.ratio)}x**"
        errors = "{:.0e} / {:.0e}".format(*self.errors) if self.errors else ""
        return [self.workload.name, *times, self.target + ", missed" * (not self.met), errors]

    def cell(self):
        versus = (
            f"{(self.ours - self.theirs) * 1e6:+.1f} µs"
            if self.workload.slack_seconds
            else f"{self.ratio:.2f}x"
        )
        return f"**{versus}** ({figure(self.ours * 1e3)}){' missed' * (not self.met)}"


def compare(workload):
    data = workload.data()
    calls = {"ours": workload.ours(data)}
    for name, prepare in workload.peers.items():
        try:
            calls[name] = prepare(data)
        except ModuleNotFoundError as error:
            print(f"{workload.name}: {name} is left out: {error}", file=sys.stderr)
    if len(calls) == 1:
        return None
    score = workload.error(data) if workload.error else lambda result: None
    errors, first_calls = {}, {}
    for name, call in calls.items():  # which also warms every contender up
        start = time.perf_counter()
        result = call()
        first_calls[name], errors[name] = time.perf_counter() - start, score(result)
        del result
    seconds = median_seconds(calls, workload.turn_seconds, first_calls | {"ours": 0})
    ours = seconds.pop("ours")
    peer = min(seconds, key=seconds.get)
    return Outcome(workload, ours, peer, seconds[peer], workload.error and (errors["ours"], errors[peer]))


def machine():
    cpu = (
        re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
        if sys.platform == "linux"
        else None
    )
    blas = {library.get("architecture") for library in threadpoolctl.threadpool_info()} - {None}
    versions = []
    for package in PACKAGES:
        try:
            versions.append(f"{package} {version(package)}")
        except PackageNotFoundError:
            versions.append(f"no {package}")
    return (
        f"Measured on {os.cpu_count()} cores of {cpu[1] if cpu else 'an unnamed CPU'} (OpenBLAS kernels: "
        f"{', '.join(blas)}), Python {sys.version.split()[0]}, {', '.join(versions)}."
    )


def table(title, header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return f"### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def group_table(title, outcomes):
    if not outcomes[0].workload.cell:
        header = [
            "Work",
            "fastfeat, ms",
            "Fastest peer",
            "Peer, ms",
            "Ratio",
            "Target",
            "Error, ours / peer's",
        ]
        return table(title, header, [outcome.row() for outcome in outcomes])
    rows = {}
    for outcome in outcomes:
        rows.setdefault(outcome.workload.cell[0], []).append(outcome)
    columns = [outcome.workload.cell[1] for outcome in next(iter(rows.values()))]
    lines = []
    for label, cells in rows.items():
        errors = "{:.0e} / {:.0e}".format(*map(max, zip(*(cell.errors for cell in cells), strict=True)))
        lines.append([label, *(cell.cell() for cell in cells), cells[0].target, errors])
    mean = statistics.geometric_mean(outcome.ratio for outcome in outcomes)
    note = f"\nfastfeat's milliseconds are in brackets. The geometric mean of the ratios is {mean:.2f}x.\n"
    return table(title, ["Work", *columns, "Target", "Error, ours / peer's"], lines) + note


def _around(name):
    return re.split(f"<!-- /?{name} -->\n", PAGE.read_text())


def replace_section(name, text):
    """Replace what stands between two comments of this name in the page."""
    before, _, after = _around(name)
    PAGE.write_text(f"{before}<!-- {name} -->\n{text}<!-- /{name} -->\n{after}")


def rewrite_page(groups, limits):
    """Replace the tables of the groups that ran whole, and the limits that were measured."""
    _, results, _ = _around("results")
    tables = {m[1]: m[0].strip() + "\n" for m in re.finditer(r"### (.*?)\n.*?(?=\n### |\Z)", results, re.S)}
    sizes = Counter(workload.group for workload in WORKLOADS.values())
    tables |= {title: group_table(title, done) for title, done in groups.items() if len(done) == sizes[title]}
    rows = [line.strip("| ").split(" | ") for line in tables.get("Limits", "").splitlines()] + limits
    latest = {row[0]: row for row in rows}
    parts = [machine() + "\n", *(tables[title] for title in sizes if title in tables)]
    parts.append(table("Limits", ["Figure", "Measured", "Limit"], [latest[n] for n in GAUGES if n in latest]))
    replace_section("results", "\n".join(parts))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for 'group: name'")
    pattern = parser.parse_args().pattern
    groups, limits, all_met = {}, [], True
    for name, workload in WORKLOADS.items():
        if re.search(pattern, f"{workload.group}: {name}") and (outcome := compare(workload)):
            print(*outcome.row(), sep=" | ", flush=True)
            groups.setdefault(workload.group, []).append(outcome)
            all_met &= outcome.met
    for name, gauge in GAUGES.items():
        if re.search(pattern, f"Limits: {name}"):
            met = (value := gauge.measure()) <= gauge.limit
            limits.append([name, figure(value), f"{gauge.limit:g}{', missed' * (not met)}"])
            print(*limits[-1], sep=" | ", flush=True)
            all_met &= met
    rewrite_page(groups, limits)
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())

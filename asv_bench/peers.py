"""Time every workload beside its peers, and write the tables of docs/performance.md.

With a pattern, only the matching workloads run, and the page is left alone.
"""

import argparse
import os
import re
import statistics
import sys
import time
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

# These pin OpenBLAS to an older CPU's kernels, which would slow the peers.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import threadpoolctl
from benchmarks.workloads import GAUGES, WORKLOADS
from benchmarks.workloads.base import Seconds

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
PACKAGES = ("numba", "numpy", "scikit-learn", "scikit-learn-intelex")
ROUNDS, TURN_SECONDS, SETTLE_SECONDS = 3, 0.25, 0.25


def median_seconds(calls):
    """Let the contenders take turns, each after the last one's spinning threads have gone to sleep."""
    samples = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            time.sleep(SETTLE_SECONDS)
            end = time.perf_counter() + TURN_SECONDS
            while (start := time.perf_counter()) < end:
                result = call()
                samples[name].append(result if isinstance(result, Seconds) else time.perf_counter() - start)
                del result
    return {name: statistics.median(times) for name, times in samples.items()}


def figure(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def compare(workload):
    """Return a workload's table row, and whether it met its target."""
    data = workload.data()
    calls = {"ours": workload.ours(data)}
    for name, prepare in workload.peers.items():
        try:
            calls[name] = prepare(data)
        except ModuleNotFoundError as error:
            print(f"{name} is left out: {error}", file=sys.stderr)
    if len(calls) == 1:
        return [workload.name, "no peer is installed", *[""] * 5], False
    score = workload.error(data) if workload.error else lambda result: None
    errors = {name: score(call()) for name, call in calls.items()}  # and warms every contender up
    seconds = median_seconds(calls)
    ours = seconds.pop("ours")
    peer = min(seconds, key=seconds.get)
    ratio = seconds[peer] / ours
    met = ratio >= (workload.target or 0)
    return [
        workload.name,
        figure(ours * 1e3),
        peer,
        figure(seconds[peer] * 1e3),
        f"**{figure(ratio)}x**",
        f"{workload.target:.3g}x{'' if met else ', missed'}" if workload.target else "",
        f"{errors['ours']:.0e} / {errors[peer]:.0e}" if workload.error else "",
    ], met


def read_gauge(gauge):
    value = gauge.measure()
    met = value <= gauge.limit
    return [gauge.name, figure(value), f"{gauge.limit:g}{'' if met else ', missed'}"], met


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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for workload names")
    pattern = parser.parse_args().pattern
    header = ("Work", "fastfeat, ms", "Fastest peer", "Peer, ms", "Ratio", "Target", "Error, ours / peer's")
    jobs = [(compare, workload, (workload.group, header)) for workload in WORKLOADS.values()]
    jobs += [(read_gauge, gauge, ("Limits", ("Figure", "Measured", "Limit"))) for gauge in GAUGES.values()]
    tables, all_met = {}, True
    for run, job, heading in jobs:
        if re.search(pattern, job.name):
            row, met = run(job)
            print(" | ".join(row), flush=True)
            tables.setdefault(heading, []).append(row)
            all_met &= met
    if not pattern:
        results = "\n".join([machine() + "\n", *(table(*heading, rows) for heading, rows in tables.items())])
        before, _, after = re.split(r"<!-- /?results -->\n", PAGE.read_text())
        PAGE.write_text(f"{before}<!-- results -->\n{results}<!-- /results -->\n{after}")
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())

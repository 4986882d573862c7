"""What a workload consists of."""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path


@dataclass(frozen=True)
class Workload:
    """`ours` and each peer take the data, do any untimed set-up, and return the call to time."""

    group: str
    name: str
    data: Callable
    ours: Callable
    peers: dict[str, Callable]
    target: float | None = None  # times the speed of the fastest peer
    error: Callable | None = None  # takes the data, and returns a function that scores a result
    tracked: bool = True  # by asv; the rest are too large or too many to run for every commit
    cell: tuple[str, str] | None = None  # the row and column, in a group that is shown as a grid
    slack_seconds: float | None = None  # in place of a target: how much longer than the peer it may take
    turn_seconds: float = 0.25  # the length of a contender's turn, and of the pause before it


@dataclass(frozen=True)
class Gauge:
    """A figure with a limit of its own rather than a peer."""

    name: str
    measure: Callable[[], float]
    limit: float
    tracked: bool = True


class Seconds(float):
    """A time that a call measured itself, which replaces the time of the call."""


def seconds_of(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@cache
def _scratch():
    return tempfile.TemporaryDirectory(prefix="fastfeat-bench-")


def scratch(name):
    """Return a path in a folder that is removed at exit."""
    return Path(_scratch().name, name)


def run_python(code, **variables):
    """Run code in a new process, away from the checkout, and return what it prints."""
    return subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | variables,
        cwd=scratch(""),
        check=True,
        stdout=subprocess.PIPE,
        text=True,
    ).stdout


def extra_peak_megabytes(small, large):
    """Return by how much running `large` after `small` raises a new process's peak resident size."""
    # Not ru_maxrss, which a child inherits from its parent.
    peak = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    before, after = map(int, run_python("\n".join([small, peak, large, peak])).split())
    return (after - before) / 1000

"""Settings: threads, memory and progress."""

import contextlib
import functools
import os
from collections.abc import Iterator
from contextvars import ContextVar
from numbers import Integral, Real
from pathlib import Path
from typing import Any

from fastfeat.exceptions import MemoryLimitError

_THREAD_VARIABLES = ("FASTFEAT_NUM_THREADS", "NUMBA_NUM_THREADS", "OMP_NUM_THREADS")

_global: dict[str, Any] = {"n_threads": None, "memory_limit": None, "progress": None}
_local: ContextVar[dict[str, Any]] = ContextVar("fastfeat_config")


def set_config(**settings: Any) -> None:
    """Change settings for the whole process. None restores a default.

    Parameters
    ----------
    n_threads : int, optional
        By default `FASTFEAT_NUM_THREADS`, `NUMBA_NUM_THREADS` or `OMP_NUM_THREADS`, whichever is set first,
        and otherwise every CPU that this process may use.
    memory_limit : int, optional
        Bytes that one call may allocate for its work, and again for a result. By default half of the memory
        of the machine or container.
    progress : bool, optional
        Whether to show a bar. By default long work does, when stderr is a terminal or a notebook.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.set_config(memory_limit=2 * 1024**3)
    >>> ff.set_config(memory_limit=None)
    """
    _global.update(_checked(settings))


@contextlib.contextmanager
def config_context(**settings: Any) -> Iterator[None]:
    """Apply the settings of `set_config` to this thread, inside a `with` block.

    Examples
    --------
    >>> import fastfeat as ff
    >>> with ff.config_context(n_threads=1):
    ...     ff.get_config()["n_threads"]
    1
    """
    token = _local.set(_local.get({}) | _checked(settings))
    try:
        yield
    finally:
        _local.reset(token)


def get_config() -> dict[str, Any]:
    """Return the settings in force, with the default thread count and memory limit worked out."""
    return {"n_threads": n_threads(), "memory_limit": memory_limit(), "progress": setting("progress")}


def _checked(settings: dict[str, Any]) -> dict[str, Any]:
    for name, value in settings.items():
        if name not in _global:
            raise TypeError(f"Unknown setting {name!r}; the settings are {', '.join(_global)}.")
        if value is None:
            continue
        if name == "progress":
            if not isinstance(value, bool):
                raise ValueError(f"progress must be True, False or None; got {value!r}.")
            continue
        kind, unit = (Integral, "threads") if name == "n_threads" else (Real, "bytes")
        if isinstance(value, bool) or not isinstance(value, kind) or not 1 <= float(value) < float("inf"):
            raise ValueError(f"{name} must be a positive number of {unit} or None; got {value!r}.")
    return settings


def setting(name: str) -> Any:
    return _local.get(_global).get(name, _global[name])


def n_threads() -> int:
    if chosen := setting("n_threads"):
        return int(chosen)
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for variable in _THREAD_VARIABLES:
        value = os.environ.get(variable, "").partition(",")[0]
        if value.isdigit() and int(value):
            return min(int(value), available)
    return available


def memory_limit() -> int:
    return int(setting("memory_limit") or _installed_memory() // 2)


@functools.cache
def _installed_memory() -> int:
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else 8 << 30
    for cgroup_limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):
            total = min(total, int(Path(cgroup_limit).read_text()))
    return total


def require_memory(n_bytes: int, what: str, way_out: str) -> None:
    """Refuse an allocation beyond the limit, before it is made."""
    if n_bytes > memory_limit():
        raise MemoryLimitError(
            f"{what} needs {n_bytes:,} bytes, but memory_limit is {memory_limit():,}. "
            f"{way_out}, or raise the limit with fastfeat.set_config(memory_limit=...)."
        )

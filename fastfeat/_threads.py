"""The one thread pool, and its hold on BLAS."""

import contextlib
import functools
import itertools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

from fastfeat._config import n_threads

Item = TypeVar("Item")
Result = TypeVar("Result")


class _ThisThread(threading.local):
    in_task = False


_this_thread = _ThisThread()


def available_threads() -> int:
    """Return how many threads work started here may use: one, inside a task of the pool."""
    return 1 if _this_thread.in_task else n_threads()


def map_ordered(
    function: Callable[[Item], Result], items: Iterable[Item], max_threads: int = sys.maxsize
) -> Generator[Result, None, None]:
    """Yield `function(item)` in order, computing a few items ahead on the pool.

    The caller's thread draws the items, since a user's iterator may be bound to it, and takes its share of
    the work. Closing the generator, as an error or Ctrl-C does, waits for the running tasks.
    """
    items = iter(items)
    first = list(itertools.islice(items, 2 if max_threads > 1 else 0))
    if len(first) == 1:
        yield function(first.pop())  # not as a task, so that it can use the pool itself
        return
    # Popping lets go of the first two items, which may hold large blocks.
    items = itertools.chain((first.pop(0) for _ in range(len(first))), items)
    threads = min(available_threads(), max_threads)
    with serial_blas():
        yield from map(function, items) if threads == 1 else _share(function, items, threads)


def run_all(function: Callable[[Item], object], items: Iterable[Item]) -> None:
    """Call `function` on every item for its side effect."""
    deque(map_ordered(function, items), maxlen=0)


def _share(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    def task(item: Item) -> Result:
        _this_thread.in_task = True
        try:
            return function(item)
        finally:
            _this_thread.in_task = False

    pool = _pool(threads - 1)
    pending: deque[tuple[Future[Result], Item]] = deque()
    try:
        while True:
            for item in itertools.islice(items, 2 * threads - len(pending)):
                pending.append((pool.submit(task, item), item))
            if not pending:
                return
            if pending[0][0].done() or not _take_over(task, pending):
                result = pending[0][0].result()
                pending.popleft()
                yield result
    finally:
        wait([future for future, _ in pending if not future.cancel()])


def _take_over(task: Callable[[Item], Result], pending: deque[tuple[Future[Result], Item]]) -> bool:
    """Run one task that no worker has started, and return whether there was one."""
    waiting = [i for i, (future, _) in enumerate(pending) if not (future.running() or future.done())]
    # The head is left to a worker that may still be waking up.
    for position in sorted(waiting, key=lambda i: i == 0):
        future, item = pending[position]
        if future.cancel():
            outcome: Future[Result] = Future()
            try:
                outcome.set_result(task(item))
            except Exception as error:  # raised in its turn, so that the first bad row is the one named
                outcome.set_exception(error)
            pending[position] = outcome, item
            return True
    return False


@functools.lru_cache(maxsize=4)
def _pool(n_workers: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(n_workers, thread_name_prefix="fastfeat")


@functools.cache
def _blas_libraries(_with_scipy: bool) -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


class _SerialBlas(contextlib.AbstractContextManager[None]):
    """Holds BLAS to one thread. Its setting is process-wide, so the last holder to leave restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._saved: list[tuple[Any, int]] = []

    def __enter__(self) -> None:
        with self._lock:
            if not self._holders:
                libraries = _blas_libraries("scipy.linalg" in sys.modules)  # SciPy brings its own BLAS
                self._saved = [(blas, n) for blas in libraries if (n := blas.get_num_threads()) != 1]
                for blas, _ in self._saved:
                    blas.set_num_threads(1)
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                for blas, count in self._saved:
                    blas.set_num_threads(count)


serial_blas = functools.cache(_SerialBlas)


def _forget_threads() -> None:
    _pool.cache_clear()
    serial_blas.cache_clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)

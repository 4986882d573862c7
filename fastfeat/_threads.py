"""The one thread pool, and its hold on BLAS."""

import contextlib
import functools
import itertools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable
from queue import SimpleQueue
from typing import Any, Generic, TypeVar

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
    """Call `function` on every item: in any order, with the least overhead, and without a hold on BLAS."""
    queue = list(items)
    threads = available_threads() if len(queue) > 1 else 1
    remaining = iter(queue)

    def drain() -> None:
        for item in remaining:
            function(item)

    if threads == 1:
        return drain()
    helpers = [_Task(drain, threads - 1) for _ in range(min(threads, len(queue)) - 1)]
    try:
        _this_thread.in_task = True
        drain()
    finally:
        _this_thread.in_task = False
        queue.clear()  # stops the helpers after an error or Ctrl-C
        for helper in helpers:
            helper.close()
    for helper in helpers:
        helper.result()


def _share(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Generator[Result, None, None]:
    pending: deque[_Task[Result]] = deque()
    try:
        while True:
            for item in itertools.islice(items, 2 * threads - len(pending)):
                pending.append(_Task(functools.partial(function, item), threads - 1))
            if not pending:
                return
            # While the next result is not there, take on a task that no worker has started.
            if pending[0].outcome or not any(task.run() for task in pending):
                pending[0].close()
                yield pending.popleft().result()
    finally:
        for task in pending:
            task.cancel()
        for task in pending:
            task.close()


class _Task(Generic[Result]):
    """A call that is offered to the pool, and made by whichever thread claims it first."""

    def __init__(self, call: Callable[[], Result], n_workers: int) -> None:
        self._call: Callable[[], Result] | None = call
        self._claim = threading.Lock()
        self.outcome: tuple[Any, Exception | None] | None = None
        _pool(n_workers).put(self.run)

    def run(self) -> bool:
        """Make the call unless another thread has, and return whether this one did."""
        if not self._claim.acquire(blocking=False):
            return False
        call, self._call = self._call, None
        try:
            if call:
                _this_thread.in_task = True
                self.outcome = call(), None
        except Exception as error:  # raised in its turn, so that the first bad row is the one named
            self.outcome = None, error
        finally:
            _this_thread.in_task = False
            self._claim.release()
        return call is not None

    def cancel(self) -> None:
        self._call = None

    def close(self) -> None:
        """Make the call here if it is still due, or wait for the thread that is making it."""
        self.run()
        with self._claim:
            pass

    def result(self) -> Result:
        assert self.outcome
        (value, error), self.outcome = self.outcome, None  # the pool's queue may hold this task a while yet
        if error:
            raise error
        return value


@functools.cache
def _pool(n_workers: int) -> SimpleQueue[Callable[[], object]]:
    """Return the queue of some threads that live as long as the process. Futures would cost 30 µs more."""
    queue: SimpleQueue[Callable[[], object]] = SimpleQueue()

    def work() -> None:
        while True:
            queue.get()()

    for _ in range(n_workers):
        threading.Thread(target=work, name="fastfeat", daemon=True).start()
    return queue


@functools.cache
def _blas_libraries(_with_scipy: bool) -> list[Any]:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas").lib_controllers


def _set_threads(blas: Any, count: int) -> None:
    # threadpoolctl 3.8 obeys only the first thread that asked, which need not be the last holder to leave.
    getattr(blas, "_real_set_num_threads", blas.set_num_threads)(count)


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
                    _set_threads(blas, 1)
            self._holders += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                for blas, count in self._saved:
                    _set_threads(blas, count)


_serial_blas = _SerialBlas()


def serial_blas() -> contextlib.AbstractContextManager[None]:
    return _serial_blas


def _forget_threads() -> None:
    _pool.cache_clear()
    _serial_blas.__init__()  # type: ignore[misc]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)

"""What the passes of one fit have found so far, from which that fit can be taken up again."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple


class Entry(NamedTuple):
    label: str
    n_rows: int = 0
    summary: Any = None
    finished: bool = False


class Journal:
    """A fit makes the same passes in the same order each time, so their numbers identify them."""

    def __init__(self, entries: list[Entry], store: Callable[[list[Entry]], None], seconds: float) -> None:
        self._entries, self._store, self._seconds = entries, store, seconds
        self._number, self._due = -1, time.monotonic() + seconds

    def begin(self, label: str) -> Entry:
        """Start the next pass, and return how far it got before."""
        self._number += 1
        if [entry.label for entry in self._entries[self._number : self._number + 1]] != [label]:
            self._entries[self._number :] = [Entry(label)]
        return self._entries[self._number]

    def record(self, entry: Entry) -> None:
        self._entries[self._number] = entry
        if time.monotonic() >= self._due:
            self._store(self._entries)
            self._due = time.monotonic() + self._seconds


JOURNAL: ContextVar[Journal | None] = ContextVar("fastfeat_journal", default=None)

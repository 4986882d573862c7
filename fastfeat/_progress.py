"""A progress bar that appears only once the work has proved long."""

import sys
import time
from typing import Any, Self

from fastfeat._config import setting

DELAY_SECONDS = 0.5


class Progress:
    def __init__(self, label: str, total: int | None, unit: str = "rows") -> None:
        self._label, self._total, self._unit = label, total, unit
        self._done = 0
        self._due = time.monotonic() + (0 if setting("progress") else DELAY_SECONDS)
        self._bar: Any = None

    def advance(self, count: int) -> None:
        self._done += count
        if self._bar is not None:
            self._bar.update(count)
        elif time.monotonic() >= self._due and _wanted():
            from tqdm.auto import tqdm

            self._bar = tqdm(
                desc=self._label,
                total=self._total,
                initial=self._done,
                unit=f" {self._unit}",
                unit_scale=True,
                leave=False,
            )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()


def _wanted() -> bool:
    if setting("progress") is not None:
        return setting("progress")
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())

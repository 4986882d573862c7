"""The errors and warnings that are particular to fastfeat."""

import contextlib
import sys
import warnings
from collections.abc import Iterator
from types import FrameType

__all__ = ["ApproximationWarning", "MemoryLimitError", "RankWarning"]


class MemoryLimitError(MemoryError):
    """The work needs more memory than `memory_limit` allows."""


class RankWarning(UserWarning):
    """The data varies in fewer directions than were asked for."""


class ApproximationWarning(UserWarning):
    """A limit forced an approximate result."""


class NotFiniteError(ValueError):
    """A block gave NaN or infinity. The driver, which knows where the block lies, names the cell."""

    def __init__(self, missing_allowed: bool = False) -> None:
        self.missing_allowed = missing_allowed


def warn(message: str, category: type[Warning]) -> None:
    """Warn at the line that called into fastfeat."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").startswith(("fastfeat.", "sklearn.utils")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def warn_not_converged(message: str) -> None:
    from sklearn.exceptions import ConvergenceWarning  # slow to import, and the class that users filter

    warn(message, ConvergenceWarning)


@contextlib.contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional package into an error that names the install command."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs the package {error.name}. Install it with: pip install 'fastfeat[{extra}]'",
            name=error.name,
        ) from error

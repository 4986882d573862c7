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


class BadCellError(ValueError):
    """A cell is missing or infinite, where that cannot be taken."""


class NotFiniteError(ValueError):
    """A block gave NaN or infinity. The driver, which knows where the block lies, names the cell."""

    def __init__(self, missing_allowed: bool = False) -> None:
        self.missing_allowed = missing_allowed


class RefusedCellError(ValueError):
    """A cell of a block breaks a rule. The driver, which knows where the block lies, says where."""

    def __init__(self, rule: str, row: int, column: int, value: object) -> None:
        self.rule, self.row, self.column, self.value = rule, row, column, value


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
    """Wrap the imports of an optional dependency, so that its absence names the way to install it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"This needs {error.name}. In a clone of fastfeat, run: pip install '.[{extra}]'", name=error.name
        ) from None

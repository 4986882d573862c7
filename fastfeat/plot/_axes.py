"""Making axes, and putting users' text on them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastfeat.exceptions import needs_extra
from fastfeat.io._source import Columns

with needs_extra("plot"):
    from matplotlib.axes import Axes

# Without these, matplotlib reads "$a$" as mathematics, and may fail on it.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
MAX_TICKS = 70
_CHARACTER_INCHES = 0.085


def axes_for(ax: Any, size: tuple[float, float] = (6.4, 4.4), projection: str | None = None) -> Any:
    """Return `ax`, or the axes of a new figure of `size` inches."""
    if ax is None:
        from matplotlib import pyplot  # only here, since it chooses a backend

        return pyplot.figure(figsize=size, layout="constrained").add_subplot(projection=projection)
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, or None; got {type(ax).__name__}.")
    return ax


def feature_names(columns: Columns, names: Any = None) -> list[str]:
    """Return the user's `names`, or else the data's, or else scikit-learn's x0, x1 and so on."""
    if names is None:
        return list(columns.names or (f"x{i}" for i in range(columns.width)))
    if isinstance(names, str) or len(names) != columns.width:
        raise ValueError(f"names must hold one name for each of {columns.width} features; got {names!r}.")
    return [str(name) for name in names]


def fitted_columns(model: Any) -> Columns:
    names = getattr(model, "feature_names_in_", None)
    return Columns(model.n_features_in_, None if names is None else tuple(names))


def label_text(label: Any) -> str:
    """A text file gives the class 3 as 3.0."""
    return str(label).removesuffix(".0") if isinstance(label, float | np.floating) else str(label)


def inches_of(texts: Sequence[str]) -> float:
    """Return about how long the longest text is."""
    return _CHARACTER_INCHES * max(map(len, texts), default=0)


def name_ticks(axis: Any, names: Sequence[str], **style: Any) -> None:
    """Label the positions 0, 1, 2 and so on; of too many to read, every n-th."""
    step = -(-len(names) // MAX_TICKS)
    axis.set_ticks(np.arange(0, len(names), step), names[::step], **LITERAL, **style)


def caption(ax: Any, text: str) -> None:
    """Say what was left out, leaving the main title to the user."""
    ax.set_title(text, loc="right", fontsize="small", color="0.35", **LITERAL)

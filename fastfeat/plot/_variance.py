"""How much of the variance each component explains."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.plot._axes import axes_for

_MAX_BARS = 60


def explained_variance(model: Any, k: float | None = None, *, ax: Any = None) -> Any:
    """Draw each component's share of the variance, their running total, and the number chosen.

    Parameters
    ----------
    model : fitted estimator with `explained_variance_ratio_`
        It knows only the components that it kept. To see past the choice, fit more and pass `k`.
    k : int or float, optional
        A number of components, or the share of the variance that they must exceed. By default the model's.
    ax : Axes, optional

    Examples
    --------
    >>> import fastfeat as ff
    >>> from sklearn.datasets import load_digits
    >>> ax = ff.plot.explained_variance(ff.PCA(40).fit(load_digits().data), k=0.9)
    >>> ax.get_legend().texts[-1].get_text()
    'k = 21 explains 90.3%'
    """
    shares = np.asarray(getattr(model, "explained_variance_ratio_", ()), np.float64)
    if not shares.size:
        raise ValueError(
            f"model must be fitted, with an explained_variance_ratio_, as PCA is; got {type(model).__name__}."
        )
    totals, numbers = shares.cumsum(), np.arange(1, len(shares) + 1)
    count = _count(k, totals)

    ax = axes_for(ax)
    from matplotlib.ticker import MaxNLocator, PercentFormatter

    few = len(shares) <= _MAX_BARS
    if few:
        each = ax.bar(numbers, shares, color="C0", label="each component")
    else:
        each = ax.stairs(shares, np.arange(len(shares) + 1) + 0.5, fill=True, label="each component")
    (total,) = ax.plot(numbers, totals, color="C1", marker="." if few else None, label="running total")
    label = f"k = {count} explains {totals[count - 1]:.1%}"
    chosen = ax.axvline(count, color="0.3", linestyle="--", linewidth=1, label=label)
    ax.set(xlabel="component", ylabel="share of the variance", ylim=(0, 1.03))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(axis="y", alpha=0.3)
    ax.legend(handles=[each, total, chosen], loc="best")
    return ax


def _count(k: Any, totals: NDArray[Any]) -> int:
    if k is None:
        return len(totals)
    if isinstance(k, Integral) and 1 <= int(k) <= len(totals):
        return int(k)
    if isinstance(k, Real) and 0 < float(k) < min(totals[-1], 1):
        return int(totals.searchsorted(float(k), "right")) + 1
    raise ValueError(
        f"k must be a count from 1 to {len(totals)}, or a share under the {totals[-1]:.4g} that the model's "
        f"components explain; got {k!r}."
    )

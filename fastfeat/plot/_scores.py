"""Scores with their spread over the folds: along a search, and against the amount of data."""

from typing import Any

import numpy as np

from fastfeat.augment import Diagnosis
from fastfeat.plot._axes import (
    LITERAL,
    axes_for,
    caption,
    feature_names,
    fitted_columns,
    inches_of,
    name_ticks,
)

_MAX_NAMED = 4  # columns in one tick label
_CRITERIA = {"rss": "-RSS", "aic": "-AIC", "bic": "-BIC", "cp": "-Cp", "adjusted_r2": "adjusted R²"}
_SPREAD = "band: one standard deviation over the folds"


def selection_path(selector: Any, *, names: Any = None, ax: Any = None) -> Any:
    """Draw the score at each step of a search, its spread over the folds, and the subset chosen.

    Parameters
    ----------
    selector : fitted SequentialFeatureSelector, BestSubsetSelector or LassoSelector
        A best-subset search keeps no folds, so it has no band. A lasso's loss is drawn against its penalty.
    names : sequence of str, optional
    ax : Axes, optional

    Examples
    --------
    >>> import fastfeat as ff
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import LinearRegression
    >>> data = load_diabetes()
    >>> search = ff.SequentialFeatureSelector(LinearRegression(), n_features_to_select=3)
    >>> ax = ff.plot.selection_path(search.fit(data.data, data.target), names=data.feature_names)
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['+ bmi', '+ s5', '+ bp']
    """
    if not any(hasattr(selector, name) for name in ("history_", "best_scores_", "loss_path_")):
        raise ValueError(
            "selector must be a fitted SequentialFeatureSelector, BestSubsetSelector or LassoSelector; got "
            f"{type(selector).__name__} without a path."
        )
    names, kept = feature_names(fitted_columns(selector), names), np.flatnonzero(selector.support_).tolist()
    if hasattr(selector, "loss_path_"):
        ax, chosen, scores = axes_for(ax), selector.alpha_, selector.loss_path_
        _draw_scores(ax, selector.alphas_, scores, "C0", "mean", marker="")
        loss = "log loss" if hasattr(selector, "classes_") else "mean squared error"
        ax.set(xscale="log", xlabel="alpha", ylabel=f"held-out {loss}")
        ax.xaxis.set_inverted(True)  # features enter from left to right, as in a search
    else:
        subsets, scores, ticks = _steps(selector, names)
        size = max(6.4, min(0.25 * len(ticks), 13)) + 0.4 * inches_of(ticks[:1]), 4.2 + 0.7 * inches_of(ticks)
        ax = axes_for(ax, size)
        _draw_scores(ax, np.arange(len(ticks)), scores, "C0", "mean" if scores.shape[1] > 1 else "score")
        name_ticks(ax.xaxis, ticks, rotation=45, ha="right", rotation_mode="anchor")
        scoring = selector.scoring if isinstance(selector.scoring, str) else "score"
        ax.set_ylabel(_CRITERIA.get(selector.criterion, f"cross-validated {scoring}"), **LITERAL)
        chosen = subsets.index(kept) if kept in subsets else -1  # else the subset before the first step
    label = f"chosen: {len(kept)} of {len(names)} features"
    ax.axvline(chosen, color="0.3", linestyle="--", linewidth=1, label=label)
    ax.legend(loc="best")
    caption(ax, _SPREAD if scores.shape[1] > 1 else "")
    return ax


def _steps(selector: Any, names: list[str]) -> tuple[list[list[int]], Any, list[str]]:
    """Return each step's subset, fold scores and label."""

    def listed(columns: list[int]) -> str:
        more = f" and {len(columns) - _MAX_NAMED} more" * (len(columns) > _MAX_NAMED)
        return ", ".join(names[column] for column in columns[:_MAX_NAMED]) + more

    if hasattr(selector, "best_scores_"):
        subsets = list(selector.best_subsets_.values())
        return subsets, np.array([*selector.best_scores_.values()])[:, None], list(map(listed, subsets))
    if not (steps := selector.history_):
        raise ValueError("The search took no step, so it has no path to draw.")
    ticks = [f"{'+' if step['action'] == 'add' else '-'} {listed(step['columns'])}" for step in steps]
    return [sorted(s["subset"]) for s in steps], np.array([s["fold_scores"] for s in steps]), ticks


def learning_curve(diagnosis: Diagnosis, *, ax: Any = None) -> Any:
    """Draw the training and validation scores against the number of samples, under the verdict.

    Parameters
    ----------
    diagnosis : the result of `fastfeat.augment.diagnose_learning_curve`
    ax : Axes, optional

    Examples
    --------
    >>> import fastfeat as ff
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> found = ff.augment.diagnose_learning_curve(DecisionTreeClassifier(), *load_digits(return_X_y=True))
    >>> ff.plot.learning_curve(found).get_title()
    'High variance: more data will help'
    """
    if not isinstance(diagnosis, Diagnosis):
        raise TypeError(
            f"diagnosis must come from augment.diagnose_learning_curve; got {type(diagnosis).__name__}."
        )
    ax = axes_for(ax)
    _draw_scores(ax, diagnosis.train_sizes, diagnosis.train_scores, "C0", "training")
    _draw_scores(ax, diagnosis.train_sizes, diagnosis.validation_scores, "C1", "validation")
    ax.axhline(diagnosis.best_score, color="0.3", linestyle=":", linewidth=1, label="best possible")
    ax.set(xlabel="training samples", ylabel="score", title=diagnosis.headline)
    ax.legend(loc="best")
    return ax


def _draw_scores(ax: Any, x: Any, scores: Any, colour: str, label: str, marker: str = "o") -> None:
    """`scores` has a row for each x and a column for each fold."""
    scores = np.where(np.isfinite(scores), scores, np.nan)  # a perfect fit has an infinite criterion
    mean, spread = scores.mean(axis=1), scores.std(axis=1)
    ax.plot(x, mean, color=colour, marker=marker, markersize=4, label=label)
    if scores.shape[1] > 1 and len(x) > 1:
        ax.fill_between(x, mean - spread, mean + spread, color=colour, alpha=0.2, linewidth=0)
    elif scores.shape[1] > 1:
        ax.vlines(x, mean - spread, mean + spread, color=colour, alpha=0.2, linewidth=8)
    ax.grid(alpha=0.3)

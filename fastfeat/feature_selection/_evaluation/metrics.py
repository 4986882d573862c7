"""scikit-learn's common scorers for many candidates at once, from sums that add up over pieces of a fold."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata

from fastfeat_kernels.selection.linear import count_hits, count_labels

Array = NDArray[Any]


class Metric(NamedTuple):
    needs: str  # "values", "labels", "probabilities" or "ranking"
    tally: Callable[[Array, Array, int], Array]  # (outputs, truth, n_classes) -> sums, one row a candidate
    finish: Callable[[Array, Array], Array]  # (sums, the whole fold's truth) -> scores
    quadratic: bool = False  # the sums are squared errors


def _errors(power: int) -> Callable[[Array, Array, int], Array]:
    return lambda values, truth, _: (np.abs(values[:, 0, : truth.size] - truth) ** power).sum(axis=1)


def _r2(errors: Array, truth: Array) -> Array:
    if truth.size < 2:
        return np.full(len(errors), np.nan)
    total = truth.size * truth.var()
    return 1 - errors / total if total else (errors == 0) * 1.0


def _hits(labels: Array, truth: Array, _n_classes: int) -> Array:
    hits = np.empty(len(labels))
    count_hits(labels, truth, hits)
    return hits


def _counts(labels: Array, truth: Array, n_classes: int) -> Array:
    counts = np.zeros((len(labels), 2, n_classes))
    count_labels(labels, truth, counts)
    return counts


def _class_sizes(counts: Array, truth: Array) -> Array:
    return np.bincount(truth.astype(np.intp), minlength=counts.shape[2])


def _balanced_accuracy(counts: Array, truth: Array) -> Array:
    sizes = _class_sizes(counts, truth)
    return (counts[:, 0, sizes > 0] / sizes[sizes > 0]).mean(axis=1)


def _f1(average: str | int) -> Callable[[Array, Array], Array]:
    def finish(counts: Array, truth: Array) -> Array:
        sizes = _class_sizes(counts, truth)
        mentions = counts[:, 1] + sizes
        each = 2 * counts[:, 0] / np.maximum(mentions, 1)
        if average == "macro":
            return each.sum(axis=1) / (mentions > 0).sum(axis=1)
        return each @ sizes / truth.size if average == "weighted" else each[:, average]

    return finish


def _log_loss(eps: float) -> Metric:
    def tally(probabilities: Array, truth: Array, _n_classes: int) -> Array:
        given = probabilities[:, truth.astype(np.intp), np.arange(truth.size)]
        return -np.log(given.clip(eps, 1 - eps)).sum(axis=1)

    return Metric("probabilities", tally, lambda sums, truth: -sums / truth.size)


def _area_under_roc(ranking: Array, truth: Array, _n_classes: int) -> Array:
    n_positive = truth.sum()
    wins = rankdata(ranking[:, : truth.size], axis=1) @ truth - n_positive * (n_positive + 1) / 2
    return wins / n_positive / (truth.size - n_positive)


_ACCURACY = Metric("labels", _hits, lambda hits, truth: hits / truth.size)
_OF_QUANTITIES = {
    "r2": Metric("values", _errors(2), _r2, quadratic=True),
    "neg_mean_squared_error": Metric(
        "values", _errors(2), lambda sums, truth: -sums / truth.size, quadratic=True
    ),
    "neg_root_mean_squared_error": Metric(
        "values", _errors(2), lambda sums, truth: -np.sqrt(sums / truth.size), quadratic=True
    ),
    "neg_mean_absolute_error": Metric("values", _errors(1), lambda sums, truth: -sums / truth.size),
}
_OF_CLASSES = {
    "accuracy": _ACCURACY,
    "f1_micro": _ACCURACY,
    "balanced_accuracy": Metric("labels", _counts, _balanced_accuracy),
    "f1_macro": Metric("labels", _counts, _f1("macro")),
    "f1_weighted": Metric("labels", _counts, _f1("weighted")),
}


def find_metric(scoring: Any, classes: Array | None, eps: float) -> Metric | None:
    """Return the scorer's fast form, if it has one. Log loss clips probabilities at `eps`."""
    if not (scoring is None or isinstance(scoring, str)):
        return None
    if classes is None:
        return _OF_QUANTITIES.get(scoring or "r2")
    if scoring == "neg_log_loss":
        return _log_loss(eps)
    if len(classes) == 2 and scoring == "roc_auc":
        return Metric("ranking", _area_under_roc, lambda areas, _: areas)  # which do not add up over pieces
    if len(classes) == 2 and scoring == "f1" and 1 in classes.tolist():
        return Metric("labels", _counts, _f1(classes.tolist().index(1)))
    return _OF_CLASSES.get(scoring or "accuracy")

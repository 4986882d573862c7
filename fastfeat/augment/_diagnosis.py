"""Whether more data would help."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_regressor
from sklearn.dummy import DummyRegressor
from sklearn.metrics import get_scorer
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold, learning_curve
from sklearn.utils import get_tags

from fastfeat._passes import check_same_length
from fastfeat.augment._draws import seed_of
from fastfeat.io._scan import is_dask, is_streamed
from fastfeat.io._targets import column_name, open_target

_TELLING_SHARE = 0.2  # of the validation error
_ROUNDING = 1e-9  # of the scores' range
_MEANINGS = {
    "high variance": "more data will help",
    "high bias": "more data will not help",
    "good fit": "there is no error left to remove",
}


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis:
    """Learning curves and what they say. Printing it gives the verdict with its evidence.

    Attributes
    ----------
    train_sizes : array of shape (n_sizes,)
    train_scores, validation_scores : arrays of shape (n_sizes, n_folds)
    best_score : float
        That of a perfect model.
    tolerance : float
        A smaller error is rounding.
    """

    train_sizes: NDArray[Any]
    train_scores: NDArray[Any]
    validation_scores: NDArray[Any]
    best_score: float
    tolerance: float

    @property
    def error(self) -> float:
        """How far the mean validation score at the largest size falls short of `best_score`."""
        return float(self.best_score - self.validation_scores[-1].mean())

    @property
    def gap(self) -> float:
        """The mean training score less the mean validation score, at the largest size."""
        return float((self.train_scores[-1] - self.validation_scores[-1]).mean())

    @property
    def gain(self) -> float:
        """What the mean validation score gained from about half of the largest size to the whole."""
        return float((self.validation_scores[-1] - self.validation_scores[self._half]).mean())

    @property
    def verdict(self) -> str:
        """One of "high variance", "high bias" and, where validation is already perfect, "good fit"."""
        if self.error <= self.tolerance:
            return "good fit"
        gain = self.gain if self._rose_since(self._half) else 0
        return "high variance" if max(self.gap, gain) >= _TELLING_SHARE * self.error else "high bias"

    @property
    def more_data_helps(self) -> bool:
        """Whether the verdict is high variance."""
        return self.verdict == "high variance"

    @property
    def evidence(self) -> str:
        """The figures behind the verdict, in words."""
        verdict, sizes = self.verdict, self.train_sizes
        text = (
            f"With {sizes[-1]:,} samples, the training score is {self.train_scores[-1].mean():.3g} and the "
            f"validation score {self.validation_scores[-1].mean():.3g} "
            f"(standard deviation {self.validation_scores[-1].std():.2g} over the folds)."
        )
        if verdict != "good fit":
            text += (
                f" The gap is {max(self.gap, 0) / self.error:.0%} of the validation error, and validation changed "
                f"by {self.gain:+.2g} since {sizes[self._half]:,} samples."
            )
        if verdict == "high variance" and not self._rose_since(0):
            text += " It has not clearly risen at all, so check that the features tell anything about y."
        return text

    @property
    def headline(self) -> str:
        """The verdict, and what it means for more data."""
        return f"{self.verdict.capitalize()}: {_MEANINGS[self.verdict]}"

    def __repr__(self) -> str:
        advice = " Try better features or a more flexible model." * (self.verdict == "high bias")
        return f"{self.headline}. {self.evidence}{advice}"

    @property
    def _half(self) -> int:
        return int(np.abs(self.train_sizes[:-1] - self.train_sizes[-1] / 2).argmin())

    def _rose_since(self, size: int) -> bool:
        """Return whether validation rose by more than two standard errors of the folds' own rises."""
        rises = self.validation_scores[-1] - self.validation_scores[size]
        return bool(rises.mean() > 2 * rises.std() / np.sqrt(max(len(rises) - 1, 1)))


def diagnose_learning_curve(
    estimator: Any,
    X: Any,
    y: Any,
    *,
    train_sizes: Any = (0.2, 0.35, 0.5, 0.75, 1.0),
    cv: Any = 5,
    scoring: Any = None,
    groups: Any = None,
    best_score: float | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
) -> Diagnosis:
    """Fit on more and more of the data, and say whether still more would help.

    The verdict is high variance if a fifth or more of the validation error is the gap to the training score, or
    if the last doubling of the data clearly gained as much. Otherwise it is high bias.

    Parameters
    ----------
    estimator, X, y, train_sizes, scoring, n_jobs : as in scikit-learn's `learning_curve`
        `y` may also be a file, or the name of a column of `X`.
    cv : int, splitter or splits, default=5
        A number of folds shuffles the rows, and keeps the classes balanced or the `groups` whole.
    groups : array, optional
        One a row. Give copies of one original the same group, or they leak into validation.
    best_score : float, optional
        The best that any model could score. By default 0 for a negated loss, and otherwise 1.
    random_state : int, generator or None, default=0

    Examples
    --------
    >>> import fastfeat as ff
    >>> from sklearn.datasets import load_digits
    >>> from sklearn.tree import DecisionTreeClassifier
    >>> X, y = load_digits(return_X_y=True)
    >>> [ff.augment.diagnose_learning_curve(DecisionTreeClassifier(max_depth=d), X, y).verdict for d in (2, None)]
    ['high bias', 'high variance']
    """
    X, y = _in_memory(estimator, X, y)
    seed = seed_of(random_state) % 2**32
    if isinstance(cv, Integral):
        splitter = (
            GroupKFold if groups is not None else StratifiedKFold if is_classifier(estimator) else KFold
        )
        cv = splitter(cv, shuffle=True, random_state=seed)
    options = {"groups": groups, "train_sizes": train_sizes, "cv": cv, "scoring": scoring, "n_jobs": n_jobs}
    sizes, train, validation = learning_curve(
        estimator, X, y, shuffle=True, random_state=seed, error_score="raise", **options
    )
    if len(sizes) < 2:
        raise ValueError(f"A curve needs at least two different train_sizes; got {train_sizes!r}.")
    if not (finite := np.isfinite(train + validation).all(axis=1)).all():
        raise ValueError(
            f"A score with {sizes[finite.argmin()]} training samples is not finite. Use larger train_sizes."
        )
    highest = max(train.max(), validation.max())
    if best_score is None:
        is_loss = (
            scoring.startswith("neg_") if isinstance(scoring, str) else scoring is not None and highest <= 0
        )
        best_score = 0 if is_loss else 1
        if highest > best_score + _ROUNDING:
            raise ValueError(
                f"Scores reach {highest:.3g}, so the best possible one is unknown. Set best_score."
            )
    unit = abs(best_score)
    if not unit and isinstance(scoring, str) and is_regressor(estimator):
        # A loss has the unit of y, so only a constant prediction's loss tells how much of it is small.
        unit = abs(get_scorer(scoring)(DummyRegressor().fit(X, y), X, y))
    return Diagnosis(sizes, train, validation, float(best_score), float(_ROUNDING * unit))


def _in_memory(estimator: Any, X: Any, y: Any) -> tuple[Any, Any]:
    """Return the data as scikit-learn takes it. A frame stays one, since the estimator may need its text."""
    if is_dask(X) or not (hasattr(X, "shape") or isinstance(X, list | tuple)):
        raise TypeError(
            f"X must be in memory, as an array or a frame; got {type(X).__name__}. Load it, or a sample of it."
        )
    if name := column_name(y):
        frame = nw.from_native(X, pass_through=True)
        if not (isinstance(frame, nw.DataFrame) and name in frame.columns):
            raise ValueError(f"y names the column {name!r}, but X has no such column.")
        X, y = frame.drop(name).to_native(), open_target(frame[name].to_numpy())
    elif is_streamed(y) or (y is None and get_tags(estimator).target_tags.required):
        y = open_target(y)
    if y is not None:
        check_same_length(len(y), X.shape[0] if hasattr(X, "shape") else len(X))
    return X, y

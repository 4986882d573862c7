"""Selectors that search for the subset on which a model does best."""

import itertools
import math
from collections.abc import Iterable
from numbers import Integral, Real
from pathlib import Path
from typing import Any, ClassVar, Self

import joblib
import numpy as np
from numpy.typing import NDArray
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils._param_validation import HasMethods, Interval, RealNotInt, StrOptions

from fastfeat._progress import Progress
from fastfeat.feature_selection._best_subsets import best_subsets
from fastfeat.feature_selection._evaluation.scorers import CRITERIA, Scorer, TrainingCriterion, make_scorer
from fastfeat.feature_selection._evaluation.task import Candidates
from fastfeat.feature_selection._search import Search, Step, Unit, first_best, resume, save_checkpoint
from fastfeat.feature_selection._selector import Selector
from fastfeat.io._source import Columns, Source
from fastfeat.io._targets import open_with_target

_PENALISED = ("aic", "bic", "cp", "adjusted_r2")
_BATCH = 256  # subsets scored at a time


def score_subsets(
    estimator: Any,
    X: Any,
    y: Any,
    subsets: Iterable[Iterable[int | str]],
    *,
    cv: Any = 5,
    scoring: Any = None,
    groups: Any = None,
    n_jobs: int | None = None,
) -> NDArray[Any]:
    """Return the mean cross-validated score of `estimator` on each subset of column names or positions.

    Examples
    --------
    >>> import fastfeat as ff
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import LinearRegression
    >>> ff.score_subsets(LinearRegression(), *load_diabetes(return_X_y=True), [[2], [2, 8]]).round(2)
    array([0.32, 0.44])
    """
    source, y = open_with_target(X, y)
    moves = [tuple(sorted(set(source.columns.positions(list(subset))))) for subset in subsets]
    if not all(moves):
        raise ValueError("Every subset needs at least one column.")
    scorer = make_scorer(estimator, source, y, groups, criterion="cv", cv=cv, scoring=scoring, n_jobs=n_jobs)
    return _scores_of(scorer, moves).mean(axis=1) if moves else np.empty(0)


def _scores_of(scorer: Scorer, subsets: list[Unit]) -> NDArray[Any]:
    scores = []
    with Progress("Subsets", len(subsets), "subsets") as progress:
        for start in range(0, len(subsets), _BATCH):
            scores.append(scorer(Candidates((), subsets[start : start + _BATCH], adding=True)))
            progress.advance(len(scores[-1]))
    return np.vstack(scores)


class _Wrapper(MetaEstimatorMixin, Selector):
    estimator: Any
    n_features_to_select: Any
    criterion: str
    scoring: Any
    cv: Any
    n_jobs: int | None

    _parameter_constraints: ClassVar = {
        "estimator": [HasMethods(["fit"])],
        "n_features_to_select": [
            StrOptions({"auto"}),
            Interval(RealNotInt, 0, 1, closed="right"),
            Interval(Integral, 1, None, closed="left"),
        ],
        "criterion": [StrOptions(set(CRITERIA))],
        "scoring": [None, str, callable],
        "cv": ["cv_object"],
        "n_jobs": [None, Integral],
    }

    def _search(self, source: Source, make: Any) -> list[int]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None, groups: Any = None) -> Self:
        """Search on any source. With `groups`, one a row, a number of folds never splits a group."""
        with self._fitting(X, y) as (source, y):
            if self.n_features_in_ < 2:
                raise ValueError("X has 1 feature(s), so there is nothing to select.")
            options = {
                "criterion": self.criterion,
                "cv": self.cv,
                "scoring": self.scoring,
                "n_jobs": self.n_jobs,
            }
            subset = self._search(source, lambda: make_scorer(self.estimator, source, y, groups, **options))
            self.support_ = np.zeros(self.n_features_in_, bool)
            self.support_[subset] = True
            self.n_features_to_select_ = len(subset)
        return self

    def _n_wanted(self) -> int | None:
        wanted, width = self.n_features_to_select, self.n_features_in_
        if isinstance(wanted, str):
            return None
        count = int(wanted) if isinstance(wanted, Integral) else int(width * wanted)
        if not 1 <= count <= width:
            raise ValueError(
                f"n_features_to_select must come to between 1 and n_features={width}; got {wanted}."
            )
        return count

    def __sklearn_tags__(self) -> Any:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags.allow_nan, tags.input_tags.sparse = (
            inner.input_tags.allow_nan,
            inner.input_tags.sparse,
        )
        tags.target_tags.required = inner.target_tags.required
        return tags


class SequentialFeatureSelector(_Wrapper):
    """Add or remove the best column, one step at a time.

    Common linear, naive Bayes and nearest-neighbour models are scored without refitting; any other
    estimator, setting or scorer is refitted in parallel. Ties go to the lower position.

    Parameters
    ----------
    estimator : estimator
    n_features_to_select : int, float or "auto", default="auto"
        A count or a share of the columns. "auto" stops by `tol` if that is set; else takes the best subset
        on the way, for a `budget` or a criterion that penalises size; and otherwise half of the columns.
    tol : float, optional
        With "auto", stop when a step gains less than this.
    direction : {"forward", "backward"}
    scoring, cv : as in scikit-learn's `cross_val_score`
    n_jobs : int, optional
        Processes for refitting. By default `n_threads`, once the work is long enough to repay them.
    floating : bool, default=False
        After each step, undo earlier ones for as long as that sets a record.
    criterion : {"cv", "rss", "aic", "bic", "cp", "adjusted_r2"}
        All but "cv" judge a LinearRegression on the training rows.
    fixed_features : names or positions that are always kept
    feature_groups : lists of names or positions that move together
    costs : array of shape (n_features,), optional
        What each column costs to collect; by default 1.
    budget : float, optional
        The most that the subset may cost.
    checkpoint : path, optional
        A file that is written after each step, and from which a repeated `fit` resumes.

    Attributes
    ----------
    support_ : mask of shape (n_features,)
    n_features_to_select_ : int
    history_ : list of dict
        For each step: "action", "columns", "subset", "score", "fold_scores" and "cost". Higher scores are
        better, so RSS, AIC, BIC and Cp are negated.
    path_ : str
        Which fast path ran, or "refit".

    Examples
    --------
    >>> import fastfeat as ff
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import LinearRegression
    >>> search = ff.SequentialFeatureSelector(LinearRegression(), n_features_to_select=3)
    >>> [step["columns"] for step in search.fit(*load_diabetes(return_X_y=True)).history_]
    [[2], [8], [3]]
    """

    _parameter_constraints: ClassVar = _Wrapper._parameter_constraints | {
        "tol": [None, Interval(Real, None, None, closed="neither")],
        "direction": [StrOptions({"forward", "backward"})],
        "floating": ["boolean"],
        "fixed_features": ["array-like", None],
        "feature_groups": [list, tuple, None],
        "costs": ["array-like", None],
        "budget": [None, Interval(Real, 0, None, closed="left")],
        "checkpoint": [None, str, Path],
    }

    def __init__(
        self,
        estimator: Any,
        *,
        n_features_to_select: Any = "auto",
        tol: float | None = None,
        direction: str = "forward",
        scoring: Any = None,
        cv: Any = 5,
        n_jobs: int | None = None,
        floating: bool = False,
        criterion: str = "cv",
        fixed_features: Any = None,
        feature_groups: Any = None,
        costs: Any = None,
        budget: float | None = None,
        checkpoint: Any = None,
    ) -> None:
        self.estimator = estimator
        self.n_features_to_select = n_features_to_select
        self.tol = tol
        self.direction = direction
        self.scoring = scoring
        self.cv = cv
        self.n_jobs = n_jobs
        self.floating = floating
        self.criterion = criterion
        self.fixed_features = fixed_features
        self.feature_groups = feature_groups
        self.costs = costs
        self.budget = budget
        self.checkpoint = checkpoint

    def _search(self, source: Source, make: Any) -> list[int]:
        width, forward, wanted = self.n_features_in_, self.direction == "forward", self._n_wanted()
        by_tol = wanted is None and self.tol is not None
        by_best = wanted is None and not by_tol and (self.criterion in _PENALISED or self.budget is not None)
        if forward and (self.tol or 0) < 0:
            raise ValueError("tol must be strictly positive when doing forward selection")
        fixed, units = self._units(source.columns)
        if by_tol or by_best:
            wanted = width - by_tol if forward else 1
        elif wanted is None:
            wanted = max(width // 2 if forward else width - width // 2, len(fixed))
        elif len(fixed) > wanted:
            raise ValueError(f"n_features_to_select={wanted} is less than the {len(fixed)} fixed_features.")
        costs, budget = self._costs(), np.inf if self.budget is None else self.budget
        if costs[list(fixed)].sum() > budget:
            raise ValueError(f"The fixed_features alone cost more than {budget=}.")

        search = Search(make(), units, fixed, forward, costs, budget)
        self.path_, start = search.scorer.name, list(search.subset)
        self._walk(search, wanted, by_tol)
        self.history_ = history = search.history
        steps = [step for step in history if step["cost"] <= budget * (1 + 1e-12)]
        if by_best and start and search.cost(start) <= budget:
            scores = search.scorer(Candidates((), [tuple(start)], adding=True))
            steps.insert(0, {"subset": start, "fold_scores": scores[0]})
        if not by_best:
            steps = [step for step in steps if len(step["subset"]) == len(search.subset)]
        if not (steps or (start and search.cost(start) <= budget)):
            raise ValueError("No subset fits within n_features_to_select and the budget.")
        steps.sort(key=lambda step: len(step["subset"]))
        return (
            steps[first_best(np.array([step["fold_scores"] for step in steps]))]["subset"] if steps else start
        )

    def _walk(self, search: Search, wanted: int, by_tol: bool) -> None:
        path = None if self.checkpoint is None else Path(self.checkpoint)
        if path:
            settings = self.get_params(deep=False) | {
                "estimator": clone(self.estimator),
                "width": self.n_features_in_,
            }
            identity = joblib.hash(
                {n: v for n, v in settings.items() if n not in ("cv", "n_jobs", "checkpoint", "scoring")}
            )
            if path.exists():
                resume(search, path, identity)
        with Progress("Search", abs(wanted - len(search.subset)), "steps") as progress:
            while True:
                too_dear = search.cost(search.subset) > search.budget * (1 + 1e-12)
                step = search.best_move(search.forward, wanted, 1 if too_dear else wanted)
                if step is None or (by_tol and not too_dear and self._gains_too_little(step, search.history)):
                    return
                search.history.append(step)
                if self.floating:
                    search.float_back()
                if path:
                    save_checkpoint(path, identity, search.history)
                progress.advance(1)

    def _gains_too_little(self, step: Step, history: list[Step]) -> bool:
        return bool(history) and step["score"] - history[-1]["score"] < self.tol

    def _units(self, columns: Columns) -> tuple[Unit, list[Unit]]:
        fixed = set(columns.positions(() if self.fixed_features is None else self.fixed_features))
        groups = [tuple(sorted(columns.positions(group))) for group in self.feature_groups or ()]
        grouped = [column for group in groups for column in group]
        if len(set(grouped)) < len(grouped) or not all(groups):
            raise ValueError("feature_groups must not overlap or be empty.")
        units = sorted(groups + [(column,) for column in set(range(columns.width)).difference(grouped)])
        fixed = fixed.union(*(unit for unit in units if not fixed.isdisjoint(unit)))
        return tuple(sorted(fixed)), [unit for unit in units if unit[0] not in fixed]

    def _costs(self) -> NDArray[Any]:
        costs = np.ones(self.n_features_in_) if self.costs is None else np.asarray(self.costs, np.float64)
        if costs.shape != (self.n_features_in_,) or not ((costs >= 0) & (costs < np.inf)).all():
            raise ValueError(f"costs must be {self.n_features_in_} finite numbers, none negative.")
        return costs


class BestSubsetSelector(_Wrapper):
    """Find the exactly best subset: by branch and bound for a training criterion, else by trying them all.

    Parameters
    ----------
    estimator, criterion, scoring, cv, n_jobs : as in `SequentialFeatureSelector`
    n_features_to_select : int, float or "auto", default="auto"
        "auto" searches every size, and takes the best.
    max_subsets : int, default=100_000
        Trying more subsets than this is refused at once.

    Attributes
    ----------
    support_, n_features_to_select_, path_ : as in `SequentialFeatureSelector`
    best_subsets_, best_scores_ : dicts by size, for each size that was searched

    Examples
    --------
    >>> import fastfeat as ff
    >>> from sklearn.datasets import load_diabetes
    >>> from sklearn.linear_model import LinearRegression
    >>> best = ff.BestSubsetSelector(LinearRegression(), criterion="bic").fit(*load_diabetes(return_X_y=True))
    >>> best.get_support(indices=True)
    array([1, 2, 3, 6, 8])
    """

    _parameter_constraints: ClassVar = _Wrapper._parameter_constraints | {
        "max_subsets": [Interval(Integral, 1, None, closed="left")]
    }

    def __init__(
        self,
        estimator: Any,
        *,
        n_features_to_select: Any = "auto",
        criterion: str = "cv",
        scoring: Any = None,
        cv: Any = 5,
        n_jobs: int | None = None,
        max_subsets: int = 100_000,
    ) -> None:
        self.estimator = estimator
        self.n_features_to_select = n_features_to_select
        self.criterion = criterion
        self.scoring = scoring
        self.cv = cv
        self.n_jobs = n_jobs
        self.max_subsets = max_subsets

    def _search(self, source: Source, make: Any) -> list[int]:
        width, wanted = self.n_features_in_, self._n_wanted()
        sizes = [wanted] if wanted else list(range(1, width + 1))
        n_subsets = math.comb(width, wanted) if wanted else 2**width - 1
        if self.criterion == "cv":
            self._refuse_beyond_limit(
                n_subsets, "Use a training criterion such as 'bic' with LinearRegression"
            )
        scorer = make()
        found = best_subsets(scorer.moments, sizes) if isinstance(scorer, TrainingCriterion) else None
        self.path_ = "branch and bound" if found else scorer.name
        if not found:
            self._refuse_beyond_limit(
                n_subsets, "Branch and bound takes up to 64 columns that are not collinear: drop some"
            )
        self.best_subsets_, self.best_scores_ = {}, {}
        for size in sizes:
            subsets = [found[size]] if found else list(itertools.combinations(range(width), size))
            scores = _scores_of(scorer, subsets)
            best = first_best(scores)
            self.best_subsets_[size], self.best_scores_[size] = (
                list(subsets[best]),
                float(scores[best].mean()),
            )
        return self.best_subsets_[
            sizes[first_best(np.array([[score] for score in self.best_scores_.values()]))]
        ]

    def _refuse_beyond_limit(self, n_subsets: int, way_out: str) -> None:
        if n_subsets > self.max_subsets:
            raise ValueError(
                f"This search would try about 1e{math.log10(n_subsets):.0f} subsets, more than "
                f"max_subsets={self.max_subsets:,}. {way_out}, or use SequentialFeatureSelector."
            )

"""The wrapper selectors' public face: their parameters, and the searches that these ask for."""

from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from operator import itemgetter
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.metrics import get_scorer_names
from sklearn.utils import get_tags
from sklearn.utils._param_validation import HasMethods, Interval, RealNotInt, StrOptions

from fastfeat.feature_selection._best_subsets import best_of_each_size, refuse_enumeration
from fastfeat.feature_selection._checkpoint import Checkpoint
from fastfeat.feature_selection._constraints import Constraints
from fastfeat.feature_selection._evaluation.scorers import CRITERIA, Scorer, make_scorer
from fastfeat.feature_selection._search import Goal, Search, first_best
from fastfeat.feature_selection._selector import Selector
from fastfeat.io._source import ALL, Blocks, Columns, Source
from fastfeat.io._targets import open_with_target

_PENALISED = ("aic", "bic", "cp", "adjusted_r2")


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
    if 0 < 2 * len(used := sorted(set().union(*moves))) <= source.columns.width:
        source, places = _some_columns(source, used), {column: place for place, column in enumerate(used)}
        moves = [tuple(map(places.__getitem__, move)) for move in moves]
    scorer = make_scorer(estimator, source, y, groups, criterion="cv", cv=cv, scoring=scoring, n_jobs=n_jobs)
    return scorer.of_subsets(moves).mean(axis=1) if moves else np.empty(0)


def _some_columns(source: Source, positions: list[int]) -> Source:
    labels: Any = source.columns.names or source.columns.aliases or range(source.columns.width)
    columns = Columns(len(positions), aliases=tuple(labels[position] for position in positions))
    like = Blocks(columns, source.dtype, sparse=source.sparse)
    return source.narrowed(positions) or source.mapped(itemgetter((ALL, positions)), like)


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
        "scoring": [None, StrOptions(set(get_scorer_names())), callable],
        "cv": ["cv_object"],
        "n_jobs": [None, Integral],
    }

    def _search(self, source: Source, make: Callable[[Source], Scorer]) -> list[int]:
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
            subset = self._search(
                source, lambda rows: make_scorer(self.estimator, rows, y, groups, **options)
            )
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
        All but "cv" judge a LinearRegression on the training rows, and take no `scoring`.
    fixed_features : names or positions that are always kept
    feature_groups : lists of names or positions that move together
    costs : array of shape (n_features,), dict or Series, optional
        What each column costs to collect; by default 1. A dict or Series is matched by column name.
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
        "costs": ["array-like", Mapping, None],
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

    def _search(self, source: Source, make: Callable[[Source], Scorer]) -> list[int]:
        forward, penalised = self.direction == "forward", self.criterion in _PENALISED
        constraints = Constraints.resolve(
            source.columns, self.fixed_features, self.feature_groups, self.costs, self.budget
        )
        goal = Goal.of(self._n_wanted(), self.tol, penalised, forward, constraints)
        checkpoint = None if self.checkpoint is None else Checkpoint(self.checkpoint, source)
        scorer = make(checkpoint.source if checkpoint else source)
        search = Search(scorer, constraints, goal, forward, self.floating)
        if checkpoint:
            settings = [clone(self.estimator), self.criterion, self.scoring, *goal, forward, self.floating]
            checkpoint.resume(search, settings)
        subset = search.run(checkpoint.save if checkpoint else None)
        self.path_, self.history_ = scorer.name, search.history
        return subset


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

    def _search(self, source: Source, make: Callable[[Source], Scorer]) -> list[int]:
        width, wanted = self.n_features_in_, self._n_wanted()
        sizes = [wanted] if wanted else list(range(1, width + 1))
        if self.criterion == "cv":
            way_out = "Use a training criterion such as 'bic' with LinearRegression"
            refuse_enumeration(width, sizes, self.max_subsets, way_out)
        self.path_, self.best_subsets_, self.best_scores_ = best_of_each_size(
            make(source), width, sizes, self.max_subsets
        )
        scores = np.array([[self.best_scores_[size]] for size in sizes])
        return self.best_subsets_[sizes[first_best(scores)]]

"""The three ways to score candidates, and the choice between them."""

import functools
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
from joblib import effective_n_jobs
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.base import clone, is_classifier
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.utils import get_tags
from sklearn.utils.parallel import Parallel, delayed

from fastfeat._config import memory_limit, n_threads, require_memory
from fastfeat._passes import check_same_length, load_columns, require_rows, summarize_rows
from fastfeat._progress import Progress
from fastfeat._threads import serial_blas
from fastfeat.exceptions import warn
from fastfeat.feature_selection._evaluation.folds import Folds
from fastfeat.feature_selection._evaluation.from_moments import (
    Discriminant,
    LeastSquares,
    NaiveBayes,
    joint_moments,
)
from fastfeat.feature_selection._evaluation.from_rows import Logistic, Neighbours
from fastfeat.feature_selection._evaluation.metrics import Metric, find_metric
from fastfeat.feature_selection._evaluation.task import Candidates, Model, Task, recognise
from fastfeat.io._arrays import table_of
from fastfeat.io._source import FLOAT64, Source, dense
from fastfeat.io._targets import has_several_columns, open_labels, open_numbers, open_target
from fastfeat.stats._scatter import Scatter, matrix_work_bytes

CRITERIA = ("cv", "rss", "aic", "bic", "cp", "adjusted_r2")
_BATCH = 256  # subsets scored at a time
_OUTPUT_BYTES = 32 << 20
_WORTH_PROCESSES_SECONDS = 1.0


class Scorer:
    """Called with candidates, it returns their scores, (candidates, folds). Higher is better."""

    name: str
    inputs: list[Any]  # what the scores depend on besides X and the settings: the target, and any splits

    def __call__(self, candidates: Candidates) -> NDArray[Any]:
        raise NotImplementedError

    def of_subsets(self, subsets: list[tuple[int, ...]]) -> NDArray[Any]:
        scores = []
        with Progress("Subsets", len(subsets), "subsets") as progress:
            for start in range(0, len(subsets), _BATCH):
                scores.append(self(Candidates((), subsets[start : start + _BATCH], adding=True)))
                progress.advance(len(scores[-1]))
        return np.vstack(scores)


def make_scorer(
    estimator: Any,
    source: Source,
    y: Any,
    groups: Any,
    *,
    criterion: str,
    cv: Any,
    scoring: Any,
    n_jobs: int | None,
) -> Scorer:
    model = recognise(estimator)
    require_rows(source)
    if criterion != "cv":
        if not model or model.kind != "least squares":
            raise ValueError(
                f"criterion={criterion!r} needs a LinearRegression with an intercept; got {estimator!r}."
            )
        if scoring is not None:
            raise ValueError(f"{scoring=} needs criterion='cv'; {criterion=} is a score of its own.")
        return TrainingCriterion(criterion, source, open_numbers(y))

    plain = y is not None and not has_several_columns(y)
    if not plain and (
        y is not None or not get_tags(estimator).target_tags.required
    ):  # several targets, or none
        model, labels, target = None, None, np.asarray(y)
    else:
        target = open_target(y)
        labels = open_labels(target) if is_classifier(estimator) else None
    eps = _probability_eps(model, source)
    metric = find_metric(scoring, labels and labels.classes, eps) if model else None
    reads_once = model and model.kind in ("least squares", "ridge") and metric and metric.quadratic
    if (source.one_pass and not reads_once) or (y is None and source.n_rows is None):
        source = table_of(_load(estimator, source, "Searching a stream with this model and scorer"))
    if y is None:
        target = np.zeros(source.n_rows or 0)
    check_same_length(len(target), source.n_rows)
    task = Task(
        source,
        open_numbers(target) if model and not labels else target,
        labels,
        Folds.draw(cv, target, labels and labels.codes, groups),
    )
    refitting = Refitting(estimator, task, scoring, n_jobs, supervised=y is not None)
    if model and metric and (fitted := _fast_model(model, task, metric)):
        return FromKernels(model.kind, fitted, task, metric, refitting)
    check_same_length(len(target), refitting.rows.shape[0])  # so that every scorer has read X by now
    return refitting


def _load(estimator: Any, source: Source, why: str) -> Any:
    return load_columns(source, why=why, finite=not get_tags(estimator).input_tags.allow_nan)


def _probability_eps(model: Model | None, source: Source) -> float:
    """Return where log loss clips, which scikit-learn takes from the dtype of `predict_proba`."""
    return float(np.finfo(FLOAT64 if model and model.kind == "neighbours" else source.result_dtype).eps)


def _fast_model(model: Model, task: Task, metric: Metric) -> Any:
    """Return the model's fast form, unless this data or scorer would make it differ from the estimator."""
    width, folds = task.source.columns.width, task.folds
    if (
        task.source.stored_sparse
        or model.kind == "scaler"
        or (metric.needs == "ranking" and not task.fits_in_memory)
    ):
        return None
    if task.labels and (metric.needs != "labels" or model.kind == "logistic"):
        parts = (rows for split in folds.splits for rows in split)
        if not all(
            np.bincount(task.labels.codes[rows], minlength=len(task.labels.classes)).all() for rows in parts
        ):
            return None
    if model.kind in ("neighbours", "logistic"):
        fewest = min(len(train) for train, _ in folds.splits)
        if (
            8 * width * folds.n_rows * (len(folds) + 3) > memory_limit()
            or model.settings.get("n_neighbors", 0) >= fewest
        ):
            return None
        return (Neighbours if model.kind == "neighbours" else Logistic)(model, task)
    if model.kind == "naive bayes":
        return NaiveBayes(model, task)
    if 2 * len(folds) * matrix_work_bytes(width) > memory_limit():
        return None
    if model.kind != "lda":
        return LeastSquares.of_task(model, task)
    lda = Discriminant(
        model, task
    )  # like scikit-learn's, it ignores a column that is constant within classes
    return None if lda.has_separator and model.settings["type"].__module__.startswith("fastfeat") else lda


class FromKernels(Scorer):
    def __init__(self, name: str, model: Any, task: Task, metric: Metric, refitting: "Refitting") -> None:
        self.name, self.inputs, self._refitting = name, refitting.inputs, refitting
        self._model, self._task, self._metric = model, task, metric
        self._truths = [task.target[test] for test in task.folds.tests]
        self._n_outputs = len(task.labels.classes) if task.labels else 1

    def _pieces(self) -> Iterator[tuple[int, NDArray[Any], NDArray[Any]]]:
        dtype = np.float32 if self._metric.needs == "labels" else FLOAT64  # that of the predictions
        for fold, columns, rows in self._task.held_out(self._model.centres):
            yield fold, columns, self._task.target[rows].astype(dtype, copy=False)

    @functools.cached_property
    def _kept_pieces(self) -> list[Any] | None:
        return list(self._pieces()) if self._task.fits_in_memory else None

    def __call__(self, candidates: Candidates) -> NDArray[Any]:
        with serial_blas():
            if self._metric.quadratic and isinstance(self._model, LeastSquares):
                sums, undecided = list(self._model.squared_errors(candidates).T), None
            else:
                sums, undecided = self._tally(candidates)
        scores = np.array([self._metric.finish(*fold) for fold in zip(sums, self._truths, strict=True)]).T
        if undecided is not None and undecided.any():
            jobs = [(candidates.subset(number), fold) for number, fold in np.argwhere(undecided)]
            scores[undecided] = self._refitting.score(jobs)
        return scores

    def _tally(self, candidates: Candidates) -> tuple[list[Any], NDArray[Any]]:
        """Make one pass over the held-out rows, with as many candidates at a time as keeps outputs small."""
        n_folds, longest = len(self._truths), max(map(len, self._truths))
        if self._kept_pieces is None:
            longest = min(longest, _OUTPUT_BYTES // (16 * self._task.source.columns.width))
        candidate_bytes = 8 * self._n_outputs * max(longest, len(candidates.base) * n_folds)
        if isinstance(self._model, Logistic):  # which keeps a Hessian for each output
            size = len(candidates.base) + max(map(len, candidates.moves))
            candidate_bytes += 8 * self._n_outputs * size**2
        step = max(1, min(_OUTPUT_BYTES, memory_limit() // 8) // candidate_bytes)
        batches = [slice(start, start + step) for start in range(0, len(candidates.moves), step)]
        fitted = [(s, self._model.fit(candidates._replace(moves=candidates.moves[s]))) for s in batches]
        sums: list[Any] = [None] * n_folds
        undecided = np.zeros((len(candidates.moves), n_folds), bool)
        may_abstain = isinstance(self._model, Neighbours | Logistic)
        for fold, columns, truth in self._kept_pieces or self._pieces():
            tallies = []
            for batch, predict in fitted:
                outputs = predict(fold, columns, self._metric.needs == "labels")
                if may_abstain:
                    undecided[batch, fold] |= np.isnan(outputs[:, :, : truth.size]).any(axis=(1, 2))
                tallies.append(self._metric.tally(self._as_needed(outputs), truth, self._n_outputs))
            tally = tallies[0] if len(tallies) == 1 else np.concatenate(tallies)
            sums[fold] = tally if sums[fold] is None else sums[fold] + tally
        return sums, undecided

    def _as_needed(self, outputs: NDArray[Any]) -> NDArray[Any]:
        needs = self._metric.needs
        if needs == "values" or outputs.ndim == 2:
            return outputs
        if needs == "labels":
            return outputs.argmax(axis=1).astype(np.float32)
        if needs == "ranking" and not self._model.ranks_by_probability:
            return outputs[:, 1] - outputs[:, 0]
        probabilities = outputs if isinstance(self._model, Neighbours) else softmax(outputs, axis=1)
        return probabilities[:, 1] if needs == "ranking" else probabilities


class Refitting(Scorer):
    """Any estimator and scorer: a fit for each candidate and fold, in worker processes."""

    name = "refit"

    def __init__(
        self, estimator: Any, task: Task, scoring: Any, n_jobs: int | None, supervised: bool = True
    ) -> None:
        self._estimator, self._task, self._scoring, self._n_jobs = estimator, task, scoring, n_jobs
        self._y, self._seconds = task.y if supervised else None, 0.0
        self.inputs = [self._y, *(rows for split in task.folds.splits for rows in split)]
        self._any_fitted = self._warned = False

    @functools.cached_property
    def rows(self) -> Any:
        rows = _load(self._estimator, self._task.source, "A model that has to be refitted")
        return rows if isinstance(rows, np.ndarray) else rows.tocsc()

    def __call__(self, candidates: Candidates) -> NDArray[Any]:
        folds = range(len(self._task.folds))
        jobs = [
            (candidates.subset(number), fold) for number in range(len(candidates.moves)) for fold in folds
        ]
        return np.reshape(self.score(jobs), (len(candidates.moves), -1))

    def score(self, jobs: list[tuple[list[int], int]]) -> list[float]:
        common = (
            self._estimator,
            check_scoring(self._estimator, self._scoring),
            self.rows,
            self._y,
            self._task.folds.splits,
        )
        start = time.perf_counter()
        scores = _refit(*common, jobs[:1])
        # Unless asked for, worker processes are started only for work that repays their second of start-up.
        self._seconds += (time.perf_counter() - start) * len(jobs)
        n_jobs = self._n_jobs or (n_threads() if self._seconds > _WORTH_PROCESSES_SECONDS else 1)
        step = max(1, len(jobs) // (4 * effective_n_jobs(n_jobs)))
        batches = Parallel(n_jobs)(
            delayed(_refit)(*common, jobs[s : s + step]) for s in range(1, len(jobs), step)
        )
        return self._failures_as_nan(scores + [score for batch in batches for score in batch])

    def _failures_as_nan(self, outcomes: list[float | Exception]) -> list[float]:
        """As in `cross_val_score`, a failed fit scores NaN; but if none has worked, the fault is general."""
        errors = [outcome for outcome in outcomes if isinstance(outcome, Exception)]
        self._any_fitted |= len(errors) < len(outcomes)
        if not self._any_fitted:
            raise errors[0]
        if errors and not self._warned:
            self._warned = True
            warn(f"Some subsets could not be fitted, and score NaN: {errors[0]!r}", FitFailedWarning)
        return [np.nan if isinstance(outcome, Exception) else outcome for outcome in outcomes]


def _refit(
    estimator: Any, scorer: Any, rows: Any, y: Any, splits: list[Any], jobs: list[tuple[list[int], int]]
) -> list[float | Exception]:
    scores: list[float | Exception] = []
    for subset, fold in jobs:
        columns = rows[:, subset]
        train, test = ((columns[part], *(() if y is None else (y[part],))) for part in splits[fold])
        try:
            fitted = clone(estimator).fit(*train)
        except (ValueError, ArithmeticError, IndexError) as error:  # what degenerate columns cause
            scores.append(error)
        else:
            scores.append(float(scorer(fitted, *test)))
    return scores


def training_moments(source: Source, y: Any) -> Scatter:
    """Return the moments of the columns with the target as a last one."""
    target, width = open_numbers(y), source.columns.width
    require_memory(
        matrix_work_bytes(width), f"Least squares on {width:,} columns", "Filter the columns first"
    )
    of_rows = joint_moments(target)
    return summarize_rows(
        source,
        len(target),
        lambda block, rows: of_rows(dense(block), rows),
        label="Moments",
        summary_bytes=8 * width**2,
        copies=True,
    )


class TrainingCriterion(Scorer):
    """Least squares on all rows. Criteria that are better when lower are negated."""

    def __init__(self, criterion: str, source: Source, y: NDArray[Any]) -> None:
        self.name, self.inputs, self._criterion = "least squares", [y], criterion
        self.moments = moments = training_moments(source, y)
        self._model = LeastSquares(Model(self.name, {"tol": 1e-7}, scaled=True), [moments], [moments])
        n_rows, width = moments.n_rows, moments.squares.size - 1
        if criterion == "cp":
            if n_rows <= width + 1:
                raise ValueError(
                    "criterion='cp' needs more rows than columns plus one, to estimate the noise."
                )
            errors = self._model.squared_errors(Candidates((), [tuple(range(width))], adding=True))
            self._noise = max(errors[0, 0], 1e-14 * moments.squares[-1]) / (n_rows - width - 1) or 1.0

    def __call__(self, candidates: Candidates) -> NDArray[Any]:
        sizes = len(candidates.base) + np.array([[len(move)] for move in candidates.moves]) * (
            1 if candidates.adding else -1
        )
        with serial_blas():
            return self.of_errors(self._model.squared_errors(candidates), sizes)

    def of_errors(self, errors: NDArray[Any], sizes: NDArray[Any]) -> NDArray[Any]:
        n, total, n_parameters = self.moments.n_rows, self.moments.squares[-1], sizes + 1
        if self._criterion == "rss":
            return -errors
        errors = np.maximum(errors, max(1e-14 * total, 1e-300))  # a perfect fit is one, whatever its rounding
        if self._criterion == "cp":
            return -(errors / self._noise - n + 2 * n_parameters)
        if self._criterion == "adjusted_r2":
            return 1 - errors / (total or 1) * (n - 1) / np.where(n > n_parameters, n - n_parameters, np.nan)
        return -(n * np.log(errors / n) + n_parameters * (2 if self._criterion == "aic" else np.log(n)))

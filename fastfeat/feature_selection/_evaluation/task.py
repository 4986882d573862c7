"""What is to be scored: the data, the candidates, and the model if it is one that kernels know."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import fastfeat.decomposition
from fastfeat._base import parameter_defaults
from fastfeat._buffers import aligned, round_up
from fastfeat._config import memory_limit
from fastfeat._passes import load_columns
from fastfeat.feature_selection._evaluation.folds import Folds
from fastfeat.io._source import FLOAT64, Block, Source, dense
from fastfeat.io._targets import Labels
from fastfeat.linalg._centre import Centre
from fastfeat_kernels.selection.linear import transpose_centred

PADDING = 32  # rows: what the kernels take at a time
_CHUNK_BYTES = 16 << 20


class Candidates(NamedTuple):
    """The subsets that result from adding each move's columns to `base`, or from removing them."""

    base: tuple[int, ...]
    moves: list[tuple[int, ...]]
    adding: bool

    def subset(self, number: int) -> list[int]:
        return sorted(set(self.base).symmetric_difference(self.moves[number]))

    def single_columns(self) -> NDArray[Any] | None:
        """Return the moved columns if every move is one."""
        columns = [column for move in self.moves for column in move]
        return np.array(columns, np.intp) if len(columns) == len(self.moves) else None

    def matrix(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return each candidate's columns as the rows of a matrix, and which of its entries are in use."""
        if (moved := self.single_columns()) is None:
            subsets = [self.subset(number) for number in range(len(self.moves))]
            used = np.arange(max(map(len, subsets))) < np.array([[len(subset)] for subset in subsets])
            index = np.zeros(used.shape, np.intp)
            index[used] = np.concatenate(subsets)
            return index, used
        index = np.empty((len(moved), len(self.base) + self.adding), np.intp)
        index[:, : len(self.base)] = self.base
        index[:, len(self.base) :] = moved[:, None]
        return index, np.ones(index.shape, bool) if self.adding else index != moved[:, None]


class Model(NamedTuple):
    kind: str
    settings: dict[str, Any]
    scaled: bool  # behind a StandardScaler


_NEIGHBOURS = {"n_neighbors": int, "algorithm": str, "leaf_size": int, "metric": ("minkowski", "euclidean")}
_LDA = {"tol": Real, "n_components": (None,), "store_covariance": bool}
# The settings that may differ from their defaults: either kernels honour them, or they do not change scores.
_KNOWN: dict[type, tuple[str, dict[str, Any]]] = {
    LinearRegression: ("least squares", {"copy_X": bool, "tol": Real}),
    Ridge: ("ridge", {"alpha": Real, "copy_X": bool, "solver": ("cholesky", "svd"), "random_state": object}),
    LinearDiscriminantAnalysis: ("lda", _LDA),
    fastfeat.decomposition.LinearDiscriminantAnalysis: ("lda", _LDA),
    GaussianNB: ("naive bayes", {"var_smoothing": Real}),
    KNeighborsClassifier: ("neighbours", _NEIGHBOURS),
    KNeighborsRegressor: ("neighbours", _NEIGHBOURS),
    LogisticRegression: (
        "logistic",
        {"C": Real, "alpha": Real, "solver": ("lbfgs",), "random_state": object},
    ),
    StandardScaler: ("scaler", {"copy": bool}),
}


def recognise(estimator: Any) -> Model | None:
    """Return the model, only if it is exactly a known class with settings that the kernels reproduce."""
    if type(estimator) is Pipeline:
        *scalers, last = (recognise(step) for _, step in estimator.steps)
        if (
            last
            and last.kind != "scaler"
            and [scaler and scaler.kind for scaler in scalers] in ([], ["scaler"])
        ):
            return last._replace(scaled=last.scaled or bool(scalers))
    if type(estimator) not in _KNOWN:
        return None
    (kind, free), defaults = _KNOWN[type(estimator)], parameter_defaults(type(estimator).__init__)
    settings = {name: getattr(estimator, name) for name in defaults}
    changed = {
        name: value for name, value in settings.items() if name != "n_jobs" and not _is(value, defaults[name])
    }
    if kind == "logistic":  # asking for more accuracy changes nothing here
        changed = {
            n: v
            for n, v in changed.items()
            if not ((n == "max_iter" and v >= 100) or (n == "tol" and v <= 1e-4))
        }
    for name, value in changed.items():
        rule = free.get(name, ())
        if not (
            isinstance(value, rule) if isinstance(rule, type) else any(_is(value, each) for each in rule)
        ):
            return None
    if changed:
        estimator._validate_params()
    # scikit-learn 1.10 replaces C by alpha, and leaves C as text unless it is set.
    if kind == "logistic" and isinstance(settings.get("C"), Real):
        if "alpha" in changed:
            return None  # the estimator refuses both, in its own words
        settings["alpha"] = 1 / settings["C"]
    return Model(kind, settings | {"type": type(estimator)}, scaled=False)


def _is(value: Any, other: Any) -> bool:
    return value is other or (np.isscalar(value) and value == other)


@dataclass(eq=False)
class Task:
    source: Source
    y: NDArray[Any]
    labels: Labels | None
    folds: Folds

    @property
    def fits_in_memory(self) -> bool:
        held = self.folds.n_rows + sum(map(len, self.folds.tests))
        return 16 * held * self.source.columns.width <= memory_limit()

    @cached_property
    def target(self) -> NDArray[Any]:
        """`y` as floats: the quantity, or the class codes."""
        return (self.labels.codes if self.labels else self.y).astype(FLOAT64, copy=False)

    def rows(self, why: str) -> Block:
        return load_columns(self.source, why=why)

    def held_out(self, centres: list[Centre]) -> Iterator[tuple[int, NDArray[Any], NDArray[Any]]]:
        """Make a pass, yielding (fold, its centred columns, their row numbers) for every piece of a fold."""
        width = self.source.columns.width
        size = _CHUNK_BYTES if not self.fits_in_memory else memory_limit()
        for part in self.source.parts(max(PADDING, min(size, memory_limit() // 4) // (8 * width))):
            block = dense(part.load())
            for fold, test in enumerate(self.folds.tests):
                rows = test[slice(*test.searchsorted([part.start, part.stop]))]
                if rows.size:
                    yield fold, as_columns(block[rows - part.start], centres[fold]), rows


def as_columns(rows: NDArray[Any], centre: Centre, n_spare: int = 0) -> NDArray[Any]:
    """Return the centred rows transposed, padded with zeros for the kernels, with spare rows below."""
    columns = aligned((rows.shape[1] + n_spare, round_up(len(rows), PADDING)), FLOAT64)
    transpose_centred(rows, centre.coarse, centre.fine, columns)
    return columns

"""Learning a dictionary from mini-batches."""

import contextlib
import math
from collections.abc import Callable
from functools import partial
from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions

from fastfeat._config import require_memory
from fastfeat._passes import require_many_passes, summarize
from fastfeat._progress import Progress
from fastfeat._threads import serial_blas
from fastfeat.decomposition._batches import Batch, batches
from fastfeat.decomposition._coding import Coder
from fastfeat.decomposition._encoder import Coding, Encoder, unit_rows
from fastfeat.decomposition._online_dictionary import CodeSums, as_atoms, step
from fastfeat.decomposition._projection import checked_rows
from fastfeat.exceptions import NotFiniteError, warn, warn_not_converged
from fastfeat.io._source import Block, Source, dense

_WARM_UP_STEPS = 100


class MiniBatchDictionaryLearning(Coder):
    """Learn atoms over which the rows have sparse codes.

    It minimises the mean of `|x - code @ components_|^2 / 2 + alpha |code|_1` over atoms of length at most 1.
    Atoms start as random rows, and one that falls out of use is replaced by a badly fitted row.

    Parameters
    ----------
    n_components : int, optional
        The number of atoms. By default the number of features.
    alpha : float, default=1
        The penalty, in the units of the data.
    max_iter : int, default=1000
        The most passes over the data. A plain iterator needs `max_iter=1`.
    batch_size : int, default=256
    shuffle : bool, default=True
    dict_init : array of shape (n_components, n_features), optional
        The first atoms. Those longer than 1 are shortened to 1.
    positive_code, positive_dict : bool, default=False
        Allow no negative number in the codes, or in the atoms.
    tol : float, default=1e-3
        Stop when the norm of a step's change to the atoms, over their number, is at most this. 0 turns it off.
    max_no_improvement : int or None, default=10
        Stop after this many steps in which the smoothed cost has not fallen.
    callback : callable, optional
        Called after each step with a dict of "self", "dictionary", "X_batch", "batch_cost" and the step "i".
    random_state : int or RandomState, optional
    transform_algorithm, transform_n_nonzero_coefs, transform_alpha, transform_max_iter, transform_tol
        As in `SparseCoder`, but `transform_alpha` defaults to `alpha`.
    split_sign, sparse_output : bool, default=False
        As in `SparseCoder`.
    verbose : bool, default=False
        Print each step's cost.
    fit_algorithm : {"lars", "cd"}, default="lars"
        Both give the exact lasso codes.
    n_jobs : int, optional
        Has no effect; see `set_config`.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features)
    n_steps_ : int
        Batches seen.
    n_iter_ : int
        Passes that `fit` began.
    converged_ : bool
        Whether `tol` or `max_no_improvement` ended `fit`.

    Examples
    --------
    >>> import fastfeat as ff
    >>> from sklearn.datasets import load_digits
    >>> X = load_digits().data / 16
    >>> model = ff.MiniBatchDictionaryLearning(100, alpha=0.3, transform_n_nonzero_coefs=5, random_state=0)
    >>> codes = model.fit_transform(X)
    >>> codes.shape, int((codes != 0).sum(axis=1).max())
    ((1797, 100), 5)
    """

    _parameter_constraints: ClassVar = Coder._parameter_constraints | {
        "n_components": [Interval(Integral, 1, None, closed="left"), None],
        "alpha": [Interval(Real, 0, None, closed="left")],
        "max_iter": [Interval(Integral, 0, None, closed="left")],
        "fit_algorithm": [StrOptions({"cd", "lars"})],
        "batch_size": [Interval(Integral, 1, None, closed="left")],
        "shuffle": ["boolean"],
        "dict_init": ["array-like", None],
        "verbose": ["verbose"],
        "random_state": ["random_state"],
        "positive_dict": ["boolean"],
        "callback": [None, callable],
        "tol": [Interval(Real, 0, None, closed="left")],
        "max_no_improvement": [Interval(Integral, 0, None, closed="left"), None],
    }

    def __init__(
        self,
        n_components: int | None = None,
        *,
        alpha: float = 1,
        max_iter: int = 1000,
        fit_algorithm: str = "lars",
        n_jobs: int | None = None,
        batch_size: int = 256,
        shuffle: bool = True,
        dict_init: Any = None,
        transform_algorithm: str = "omp",
        transform_n_nonzero_coefs: int | None = None,
        transform_alpha: float | None = None,
        verbose: bool = False,
        split_sign: bool = False,
        random_state: Any = None,
        positive_code: bool = False,
        positive_dict: bool = False,
        transform_max_iter: int = 1000,
        callback: Callable[[dict[str, Any]], object] | None = None,
        tol: float = 1e-3,
        max_no_improvement: int | None = 10,
        transform_tol: float | None = None,
        sparse_output: bool = False,
    ) -> None:
        self.n_components = n_components
        self.alpha = alpha
        self.max_iter = max_iter
        self.fit_algorithm = fit_algorithm
        self.n_jobs = n_jobs
        self.batch_size = batch_size
        self.shuffle = shuffle
        self.dict_init = dict_init
        self.transform_algorithm = transform_algorithm
        self.transform_n_nonzero_coefs = transform_n_nonzero_coefs
        self.transform_alpha = transform_alpha
        self.verbose = verbose
        self.split_sign = split_sign
        self.random_state = random_state
        self.positive_code = positive_code
        self.positive_dict = positive_dict
        self.transform_max_iter = transform_max_iter
        self.callback = callback
        self.tol = tol
        self.max_no_improvement = max_no_improvement
        self.transform_tol = transform_tol
        self.sparse_output = sparse_output

    def _fit(self, source: Source) -> None:
        if self.max_iter > 1:
            require_many_passes(source, "Unless max_iter=1, dictionary learning")
        random, rule = check_random_state(self.random_state), _StoppingRule(self.tol, self.max_no_improvement)
        stream = batches(source, self.batch_size, max(self.max_iter, 1), random if self.shuffle else None)
        self.n_iter_, self.converged_ = 0, False
        with contextlib.closing(stream), serial_blas(), Progress("Dictionary", None) as progress:
            for i, batch in enumerate(stream):
                if i == 0:
                    self._start(batch.window, random, source.result_dtype)
                if not self.max_iter:
                    return
                before = self.components_
                try:
                    cost = self._step(self._summary_of_block()(batch.rows))
                except NotFiniteError:
                    raise ValueError(
                        "X holds values so large that their squares overflow. Rescale it."
                    ) from None
                progress.advance(len(batch.rows))
                change = float(np.linalg.norm(self.components_ - before)) / len(before)
                if len(batch.rows) < min(self.batch_size, batch.n_samples):
                    change = math.inf  # a few left-over rows move the atoms little, converged or not
                self.n_iter_, self.converged_ = batch.epoch, rule.is_met(i + 1, batch, cost, change)
                if self.converged_:
                    break
                if self.callback is not None:
                    self.callback(
                        {
                            "self": self,
                            "dictionary": self.components_,
                            "X_batch": batch.rows,
                            "batch_cost": cost,
                            "i": i,
                        }
                    )
        usage, _, _ = self._history
        if not usage.any() and cost > 0:
            warn(
                f"Every code was zero, so the atoms were not learned. Lower alpha={self.alpha}, which is in the "
                "units of X.",
                UserWarning,
            )
        elif rule.was_tried and not self.converged_:
            warn_not_converged(
                f"The dictionary was still improving after max_iter={self.max_iter} passes. Raise max_iter, or "
                "set tol=0 and max_no_improvement=None to ask for exactly that many."
            )

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Take one step, with all of `X` as the batch. `y` is ignored.

        The first call also draws the atoms from `X`, so it refuses a plain iterator.
        """
        first = not self.__sklearn_is_fitted__()
        with self._fitting(X, y, reset=first) as (source, _):
            if first:
                require_many_passes(source, "The first partial_fit")
                with contextlib.closing(batches(source, self.batch_size, 1, None)) as stream:
                    self._start(
                        next(stream).window, check_random_state(self.random_state), source.result_dtype
                    )
            size, width = self.components_.shape
            if size != (self.n_components or width):
                raise ValueError(
                    f"n_components={self.n_components} does not match the {size} atoms learned so far. "
                    "Call fit to start again."
                )
            self._step(
                summarize(
                    source, self._summary_of_block(), label="Codes", summary_bytes=8 * size * (size + width)
                )
            )
        return self

    def _start(self, rows: Block, random: np.random.RandomState, dtype: np.dtype[Any]) -> None:
        n_rows, width = rows.shape
        size = self.n_components or width
        require_memory(8 * size * (4 * size + 10 * width), f"Learning {size:,} atoms", "Lower n_components")
        if self.dict_init is None:
            atoms = np.empty((0, width))
        else:
            atoms = checked_rows(self.dict_init, "dict_init", width)[:size]
            atoms = np.maximum(atoms, 0) if self.positive_dict else atoms
            atoms = atoms / np.maximum(unit_rows(atoms)[1], 1)[:, None]
        if len(atoms) < size:
            # Some to spare, since rows may be zero.
            drawn = dense(rows[random.permutation(n_rows)[: 2 * size]])
            atoms = np.vstack([atoms, as_atoms(drawn, self.positive_dict)])[:size]
            noise = random.standard_normal((size - len(atoms), width))
            atoms = np.vstack([atoms, unit_rows(np.abs(noise) if self.positive_dict else noise)[0]])
        self.components_, self.n_steps_ = atoms.astype(dtype), 0
        self._history: Any = None

    def _summary_of_block(self) -> Callable[..., CodeSums]:
        coding = Coding(
            f"lasso_{self.fit_algorithm}",
            alpha=self.alpha,
            max_iter=self.transform_max_iter,
            positive=self.positive_code,
        )
        return partial(CodeSums.of_block, self.components_, Encoder(self.components_, coding), self.alpha)

    def _step(self, sums: CodeSums) -> float:
        """Move the atoms, and return the batch's mean cost before the move."""
        self.n_steps_ += 1
        atoms, self._history = step(
            self.components_, self._history, sums, self.n_steps_, bool(self.positive_dict)
        )
        self.components_ = np.ascontiguousarray(atoms, self.components_.dtype)
        if self.verbose:
            print(f"Minibatch step {self.n_steps_}: mean batch cost: {sums.cost / sums.n_rows}")
        return sums.cost / sums.n_rows

    def _atoms(self) -> NDArray[Any]:
        return checked_rows(self.components_, "components_", self.n_features_in_)


class _StoppingRule:
    """scikit-learn's: after a warm-up, a small change of the atoms, or a smoothed cost that has stopped falling."""

    def __init__(self, tol: float, patience: int | None) -> None:
        self._tol, self._patience = tol, math.inf if patience is None else patience
        self._smoothed, self._lowest, self._n_stalled = math.nan, math.inf, 0
        self.was_tried = False

    def is_met(self, n_steps: int, batch: Batch, cost: float, change: float) -> bool:
        if batch.epoch == 1 and n_steps <= _WARM_UP_STEPS:
            return False
        self.was_tried = self._tol > 0 or self._patience < math.inf
        share = len(batch.rows) / (batch.n_samples + 1)
        self._smoothed = (
            cost if math.isnan(self._smoothed) else self._smoothed + share * (cost - self._smoothed)
        )
        self._n_stalled = 0 if self._smoothed < self._lowest else self._n_stalled + 1
        self._lowest = min(self._lowest, self._smoothed)
        return (self._tol > 0 and change <= self._tol) or self._n_stalled >= self._patience

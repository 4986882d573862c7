"""The block transform that finds sparse codes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from fastfeat._buffers import aligned, round_up
from fastfeat._config import require_memory
from fastfeat._threads import run_all, serial_blas
from fastfeat.exceptions import NotFiniteError, warn_not_converged
from fastfeat.io._source import FLOAT64, Block
from fastfeat.linalg._affine import Affine
from fastfeat_kernels.extraction.active_set import GROUP
from fastfeat_kernels.extraction.coding import follow_path, pursue, sort_rows, spread
from fastfeat_kernels.target import VECTOR_BYTES

PURSUITS, LASSOS = ("omp", "ormp"), ("lasso_lars", "lasso_cd")
ALGORITHMS = {*PURSUITS, *LASSOS, "lars", "threshold"}
PADDING = GROUP * VECTOR_BYTES // 8

_PRODUCT_BYTES = 1 << 20  # inner products stay in cache; shorter strips lose more to Python than they gain
_MIN_STRIP_ROWS = 32
_LEAST_TOL = 1e-13  # of a row's squared length, from which the residual is found by subtraction


@dataclass(frozen=True)
class Coding:
    """What kind of code is wanted. The fields are the parameters of `sparse_encode`."""

    algorithm: str
    n_nonzero_coefs: int | None = None
    alpha: float | None = None
    tol: float | None = None
    max_iter: int = 1000
    positive: bool = False
    split_sign: bool = False

    def __post_init__(self) -> None:
        if self.positive and self.algorithm in (*PURSUITS, "lars"):
            raise ValueError(
                f"Positive constraint not supported for {self.algorithm!r} coding method. Use 'lasso_lars' or "
                "'threshold' with positive (positive_code); alpha=0 gives non-negative least squares."
            )
        if self.tol is not None and self.algorithm not in PURSUITS:
            raise ValueError(
                f"tol (transform_tol) needs the algorithm 'omp' or 'ormp'; got {self.algorithm!r}."
            )

    @property
    def penalty(self) -> float:
        return 1.0 if self.alpha is None else float(self.alpha)

    def max_size(self, n_atoms: int, n_features: int) -> int:
        """Return the most atoms that a code can use: more than the rank would depend on each other."""
        if self.algorithm in LASSOS or (self.n_nonzero_coefs is None and self.tol is not None):
            return min(n_atoms, n_features)
        # LARS stops where one more atom would enter, so it needs room to see that one.
        return min(self.count(n_features) + (self.algorithm == "lars"), n_atoms, n_features)

    def count(self, n_features: int) -> int:
        return int(self.n_nonzero_coefs or max(n_features // 10, 1))


class Codes(NamedTuple):
    """The arrays of a CSR matrix with unsorted rows, without the cost of making one."""

    values: NDArray[Any]
    atoms: NDArray[Any]
    starts: NDArray[Any]


def unit_rows(rows: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Return the rows at length 1, or 0 if they have none, and their lengths. No square overflows."""
    peaks = np.abs(rows).max(axis=1, keepdims=True)
    scaled = np.divide(rows, np.where(peaks > 0, peaks, 1), dtype=FLOAT64)
    lengths = np.sqrt(np.einsum("ij,ij->i", scaled, scaled))
    scaled /= np.maximum(lengths, 1)[:, None]
    return scaled, lengths * peaks[:, 0]


def encoder_for(dictionary: NDArray[Any], coding: Coding) -> "Encoder | Thresholder":
    return (Thresholder if coding.algorithm == "threshold" else Encoder)(dictionary, coding)


class Thresholder:
    """Shrinks inner products with the atoms towards zero."""

    def __init__(self, dictionary: NDArray[Any], coding: Coding) -> None:
        self._products, self._coding = Affine(dictionary), coding
        self.width = len(dictionary) * (2 if coding.split_sign else 1)
        self._step = _PRODUCT_BYTES // (8 * self.width) + _MIN_STRIP_ROWS

    def __call__(self, block: Block, out: NDArray[Any]) -> None:
        alpha, n_atoms = self._coding.penalty, self._products.width
        for start in range(0, len(out), self._step):
            rows = out[start : start + self._step]
            codes = rows[:, :n_atoms]
            self._products(block[start : start + self._step], codes)
            codes -= codes.clip(-np.inf if self._coding.positive else -alpha, alpha)
            if self._coding.split_sign:
                np.subtract(positive := np.maximum(codes, 0), codes, out=rows[:, n_atoms:])
                codes[:] = positive

    def sparse(self, block: Block) -> Any:
        pieces = []
        for start in range(0, block.shape[0], self._step):
            rows = block[start : start + self._step]
            self(rows, codes := np.empty((rows.shape[0], self.width)))
            pieces.append(scipy.sparse.csr_array(codes))
        return scipy.sparse.vstack(pieces, format="csr")


class Encoder:
    """Solves for each row's code from its inner products with the atoms, always in float64."""

    def __init__(self, dictionary: NDArray[Any], coding: Coding) -> None:
        self._coding, self._n_atoms = coding, len(dictionary)
        self._max_size = coding.max_size(*dictionary.shape)
        self.width = len(dictionary) * (2 if coding.split_sign else 1)
        padded = round_up(len(dictionary), PADDING)
        require_memory(
            8 * padded * (padded + 4 * self._max_size),
            f"The Gram matrix of {self._n_atoms:,} atoms",
            "Use fewer",
        )
        atoms, lengths = np.zeros((padded, dictionary.shape[1])), np.zeros(padded)
        atoms[: len(dictionary)], lengths[: len(dictionary)] = unit_rows(dictionary)
        self._units = np.divide(1, lengths, out=np.full(padded, np.inf), where=lengths > 0)
        self._products, self._gram = Affine(atoms), aligned((padded, padded), FLOAT64, zeroed=False)
        with serial_blas():
            np.matmul(atoms, np.ascontiguousarray(atoms.T), out=self._gram)

    def __call__(self, block: Block, out: NDArray[Any]) -> None:
        def write(rows: slice, codes: Codes) -> None:
            if np.abs(codes.values).max(initial=0) > np.finfo(out.dtype).max:
                raise NotFiniteError
            spread(*codes, out[rows])

        self._encode(block, write)

    def codes(self, block: Block) -> Codes:
        strips: dict[int, Codes] = {}
        self._encode(block, lambda rows, codes: strips.update({rows.start: Codes(*map(np.copy, codes))}))
        values, atoms, starts = zip(*(strips[first] for first in sorted(strips)), strict=True)
        counts = np.concatenate([[0], *(each[1:] - each[:-1] for each in starts)])
        return Codes(np.concatenate(values), np.concatenate(atoms), counts.cumsum())

    def sparse(self, block: Block) -> Any:
        values, atoms, starts = self.codes(block)
        sort_rows(values, atoms, starts, *(in_order := (np.empty_like(values), np.empty_like(atoms))))
        starts = starts.astype(np.int32 if len(values) < 2**31 else np.int64)
        return scipy.sparse.csr_array((*in_order, starts), (block.shape[0], self.width))

    def _encode(self, block: Block, use: Callable[[slice, Codes], None]) -> None:
        """Hand over the codes of a few rows at a time, from any thread."""
        n_rows, n_unfinished = block.shape[0], []
        step = max(min(_PRODUCT_BYTES // (8 * len(self._gram)), round_up(n_rows // 4, 8)), _MIN_STRIP_ROWS)

        def task(start: int) -> None:
            codes, count = self._solve(block[start : start + step])
            n_unfinished.append(count)
            if self._coding.split_sign:
                codes.atoms[codes.values < 0] += self._n_atoms
                np.abs(codes.values, out=codes.values)
            use(slice(start, start + step), codes)

        run_all(task, range(0, n_rows, step))
        if sum(n_unfinished):
            warn_not_converged(
                f"Some lasso codes were not reached in max_iter={self._coding.max_iter} steps, and are those of a "
                "larger alpha. Raise max_iter (transform_max_iter)."
            )

    def _solve(self, rows: Block) -> tuple[Codes, int]:
        coding, n_rows, n_atoms, size = self._coding, rows.shape[0], len(self._gram), self._max_size
        self._products(rows, products := aligned((n_rows, n_atoms), FLOAT64, zeroed=False))
        # The odd vector keeps a column of the basis out of a single cache set.
        work = aligned(
            (size + 4, n_atoms + round_up(size, PADDING) + PADDING // GROUP), FLOAT64, zeroed=False
        )
        values, atoms = np.empty(n_rows * size), np.empty(n_rows * size, np.int32)
        starts, n_unfinished = np.zeros(n_rows + 1, np.int64), 0
        problem = self._gram, self._units, np.arange(float(PADDING))
        buffers = work[3:], work[:2], work[2, :n_atoms], values, atoms, starts
        if coding.algorithm in PURSUITS:
            excess = np.full(n_rows, np.inf) if coding.tol is None else _excess(rows, coding.tol)
            floor = 1e-7 if rows.dtype == np.float32 else 1e-14
            pursue(products, excess, *problem, floor, coding.algorithm == "ormp", *buffers)
        elif coding.algorithm == "lars":
            follow_path(
                products, *problem, 0.0, min(coding.count(rows.shape[1]), size), False, False, *buffers
            )
        else:
            # An iteration of coordinate descent is a sweep over the atoms.
            max_steps = min(int(coding.max_iter) * (n_atoms if coding.algorithm == "lasso_cd" else 1), 2**62)
            n_unfinished = follow_path(
                products, *problem, coding.penalty, max_steps, True, bool(coding.positive), *buffers
            )
        if not np.isfinite(values[: starts[-1]]).all():
            raise NotFiniteError
        return Codes(values[: starts[-1]], atoms[: starts[-1]], starts), n_unfinished


def _excess(rows: Block, tol: float) -> NDArray[Any]:
    """Return how far each squared residual has to fall, or infinity where rounding would hide its reaching `tol`."""
    if isinstance(rows, np.ndarray):
        squares = np.einsum("ij,ij->i", rows, rows, dtype=FLOAT64)
    else:
        squares = rows.multiply(rows).sum(axis=1)
    return np.where(tol > _LEAST_TOL * squares, squares - tol, np.inf)

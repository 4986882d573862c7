"""The summary of one pass of ICA."""

import operator
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._buffers import aligned, round_up
from fastfeat._passes import Weights
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._source import FLOAT32, FLOAT64, Block
from fastfeat.linalg._affine import Affine
from fastfeat.linalg._centre import Centre
from fastfeat_kernels.extraction import ica
from fastfeat_kernels.microkernel import ROWS
from fastfeat_kernels.target import VECTOR_BYTES

_KINDS = {"logcosh": ica.LOGCOSH, "exp": ica.EXP, "cube": ica.CUBE}
_STRIP_SCORES = 1 << 16  # held at a time, where the kernel cannot do the projection
_TILE_ROWS = 64
_MIN_CURVATURE = 0.01  # a pair of Gaussian sources has none


@dataclass(frozen=True)
class ScoreSums:
    """Sums over the rows of g(y) y' and g'(y), for the scores y of the axes that are moving."""

    n_rows: int
    products: NDArray[Any]
    slopes: NDArray[Any]

    def __add__(self, other: "ScoreSums") -> "ScoreSums":
        return ScoreSums(
            self.n_rows + other.n_rows, self.products + other.products, self.slopes + other.slopes
        )

    @cached_property
    def update(self) -> NDArray[Any]:
        """Return the fixed point's next axes, in terms of the present ones and not yet orthonormal."""
        return (self.products - self.slopes[:, None] * np.eye(*self.products.shape)) / self.n_rows

    @property
    def non_gaussianity(self) -> NDArray[Any]:
        """Return E[g'(y) - y g(y)], which is 0 for a Gaussian and has the sign that makes a source a minimum."""
        return -self.update.diagonal()

    def gradient(self, signs: NDArray[Any]) -> NDArray[Any]:
        """Return the slope of the signed contrast along the rotation of each pair of axes."""
        slopes = np.zeros((self.products.shape[1],) * 2)
        slopes[: len(signs)] = signs[:, None] * self.products / self.n_rows
        return slopes - slopes.T

    def curvature(self) -> NDArray[Any]:
        """Return the curvature along those rotations that independent scores would have."""
        single = np.zeros(self.products.shape[1])
        single[: len(self.slopes)] = np.abs(self.non_gaussianity)
        return np.maximum(single[:, None] + single, _MIN_CURVATURE)


class Scorer:
    """Summarises blocks for the scores `(rows - centre) @ axes.T`, of which all or only the first are moving."""

    def __init__(
        self,
        axes: NDArray[Any],
        centre: Centre | None,
        n_moving: int,
        fun: Any,
        fun_args: dict[str, Any],
        deflating: bool = False,
    ) -> None:
        self._deflating = deflating  # as in scikit-learn, a callable then gets a vector
        self._axes, self._n_moving, self._fun, self._fun_args = axes, n_moving, fun, fun_args
        self._centre = centre or Centre(np.zeros(axes.shape[1]), np.zeros(axes.shape[1]))

    def __call__(self, block: Block, _: Weights = None) -> ScoreSums:
        if isinstance(block, np.ndarray) and not callable(self._fun):
            return self._fused(block)
        project, step = Affine(self._axes, self._centre), _STRIP_SCORES // len(self._axes) + 1
        as_they_are = Scorer(np.eye(project.width), None, self._n_moving, self._fun, self._fun_args)
        of_scores = self._by_callable if callable(self._fun) else as_they_are._fused
        strips = (project.apply(block[start : start + step]) for start in range(0, block.shape[0], step))
        return reduce(operator.add, map(of_scores, strips))

    def _by_callable(self, scores: NDArray[Any]) -> ScoreSums:
        moving = scores[:, 0] if self._deflating else scores.T
        result = self._fun(moving.copy(), **self._fun_args)  # a copy, since `fun` may work in place
        try:
            values, slopes = result
            products = np.atleast_2d(values @ scores)
            slopes = np.reshape(slopes, (self._n_moving, -1)).mean(axis=1)
        except (TypeError, ValueError):
            raise ValueError(
                f"fun must return a pair: its derivative at each of the scores, of shape {moving.shape}, and "
                "the mean of its second derivative along their last axis."
            ) from None
        if not np.isfinite(products.sum() + slopes.sum()):
            raise ValueError("fun returned NaN or infinity for finite scores.")
        return ScoreSums(len(scores), products, len(scores) * slopes)

    def _fused(self, block: NDArray[Any]) -> ScoreSums:
        dtype, (size, width) = FLOAT32 if block.dtype == FLOAT32 else FLOAT64, self._axes.shape
        step = ica.GROUP * VECTOR_BYTES // dtype.itemsize
        shift, tile = (
            np.zeros(round_up(width, step), dtype),
            aligned((_TILE_ROWS, round_up(width, step)), dtype),
        )
        shift[:width], fine = self._centre.split(dtype)
        contrast = _KINDS[self._fun], float(self._fun_args.get("alpha", 1) if self._fun == "logcosh" else 1)
        if self._n_moving == 1:
            axis, sums, scratch = np.zeros_like(shift), np.zeros(shift.size), aligned((2, _TILE_ROWS), dtype)
            axis[:width], bias = self._axes[0], -float(self._axes[0] @ fine)
            total, slope = ica.add_one_axis(block, shift, axis, bias, *contrast, tile, scratch, sums)
            with np.errstate(all="ignore"):
                products, slopes = (self._axes @ (sums[:width] - total * fine))[None], np.array([slope])
        else:
            padded = round_up(size, step)
            weights, scratch = aligned((width + 1, padded), dtype), aligned((2, _TILE_ROWS, padded), dtype)
            weights[:-1, :size], weights[-1, :size] = self._axes.T, -(self._axes @ fine)
            products, slopes = aligned((round_up(size, ROWS), padded), FLOAT64), np.zeros((ica.DEPTH, padded))
            ica.add_all_axes(
                block, shift, weights[:-1], weights[-1], *contrast, tile, scratch, products, slopes
            )
            products, slopes = products[:size, :size], slopes[:, :size].sum(axis=0)
        if not np.isfinite(products).all():
            raise NotFiniteError
        return ScoreSums(len(block), products, slopes)

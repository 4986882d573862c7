"""Summaries taken in one pass, and carried through affine steps without another."""

from collections.abc import Set
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._passes import summarize, summarize_with_target
from fastfeat.io._source import Block, Source
from fastfeat.linalg._affine import Affine
from fastfeat.linalg._centre import Centre
from fastfeat.stats._classes import ClassMoments, Labelled
from fastfeat.stats._columns import ColumnMoments, TargetProducts
from fastfeat.stats._products import zero_triangle
from fastfeat.stats._scatter import Scatter

# A mixture of columns whose variance is under this share of what was rounded to get it has to be measured anew.
_TRUSTED = 1e-6


@dataclass(frozen=True, eq=False)
class Known:
    """Steps need these by name, or "range" (columns with extremes), or "within" (classes with their triangle)."""

    columns: ColumnMoments | None = None
    scatter: Scatter | None = None
    classes: Labelled | None = None
    target: TargetProducts | None = None

    def covers(self, needs: Set[str]) -> bool:
        extras = {
            "range": self.columns and self.columns.low,
            "within": self.classes and self.classes.moments.upper,
        }
        return all((vars(self) | extras)[need] is not None for need in needs)

    def __add__(self, other: "Known") -> "Known":
        return Known(**{name: mine and mine + getattr(other, name) for name, mine in vars(self).items()})

    @classmethod
    def of_source(cls, source: Source, y: Any, needs: Set[str]) -> "Known":
        def of_block(block: Block, target: Any) -> Known:
            scatter = Scatter.of_block(block) if "scatter" in needs else None
            columns = _diagonal(scatter) if scatter and "range" not in needs else None
            return cls(
                columns or (ColumnMoments.of_block(block) if needs & {"columns", "range"} else None),
                scatter,
                Labelled.of_block(block, target, "within" in needs)
                if needs & {"classes", "within"}
                else None,
                TargetProducts.of_block(block, target) if "target" in needs else None,
            )

        width, n_matrices = source.columns.width, len(needs & {"scatter", "within"})
        cost: Any = {"summary_bytes": 8 * width * (12 + width * n_matrices), "light": not n_matrices}
        if needs & {"classes", "within", "target"}:
            return summarize_with_target(source, y, of_block, label="Moments", copies=True, **cost)
        return summarize(source, of_block, label="Moments", **cost)

    def through(self, step: Any) -> "Known":
        """Return what follows for the result of an `Affine` or `Columnwise` step."""
        scatter = self.scatter and _scatter_through(self.scatter, step)
        if isinstance(step, Affine):
            columns = _diagonal(scatter) if scatter else None
        else:
            columns = self.columns and _columns_through(self.columns, step)
        target = (
            self.target
            and columns
            and TargetProducts(columns, self.target.target, step.along(self.target.products))
        )
        return Known(columns, scatter, self.classes and _classes_through(self.classes, step), target or None)


def _diagonal(scatter: Scatter) -> ColumnMoments:
    return ColumnMoments(
        np.full(scatter.squares.size, float(scatter.weight)), scatter.centre, scatter.squares
    )


def _triangle_through(matrix: NDArray[Any], step: Any) -> NDArray[Any] | None:
    mapped = step.along(step.along(matrix).T)
    if (
        isinstance(step, Affine)
        and (mapped.diagonal() < _TRUSTED * (np.abs(step.axes) @ matrix.diagonal() ** 0.5) ** 2).any()
    ):
        return None
    upper = zero_triangle(step.width)
    upper[: step.width, : step.width] = mapped
    return upper


def _scatter_through(scatter: Scatter, step: Any) -> Scatter | None:
    if (upper := _triangle_through(scatter.matrix(), step)) is None:
        return None
    return replace(
        scatter, centre=step.at(scatter.centre), squares=upper.diagonal()[: step.width], upper=upper
    )


def _columns_through(columns: ColumnMoments, step: Any) -> ColumnMoments:
    counts, squares = columns.counts[step.columns], columns.squares[step.columns] * step.scale**2
    mapped = ColumnMoments(counts, step.at(columns.centre), squares)
    if columns.low is None:
        return mapped
    ends = np.array([columns.low, columns.high])
    low, high = np.sort(np.add(*step.at(Centre(ends, np.zeros_like(ends)))), axis=0)
    return replace(mapped, low=low, high=high)


def _classes_through(labelled: Labelled, step: Any) -> Labelled | None:
    moments = labelled.moments
    upper = None if moments.upper is None else _triangle_through(moments.within(), step)
    if not isinstance(step, Affine):
        squares = moments.squares[:, step.columns] * step.scale**2
    elif upper is None:
        return None
    else:  # mixing loses each class's own squares; the steps that need classes read only their sum
        squares = np.outer(moments.counts / moments.counts.sum(), upper.diagonal()[: step.width])
    return Labelled(labelled.classes, ClassMoments(moments.counts, step.at(moments.centre), squares, upper))

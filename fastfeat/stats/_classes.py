"""The moments of each class, and their pooled cross-products."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._buffers import aligned, round_up
from fastfeat._config import require_memory
from fastfeat._passes import summarize_rows, summarize_with_target
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._source import FLOAT64, Block, Source, dense, is_by_row
from fastfeat.io._targets import as_labels, open_target, travels_with
from fastfeat.linalg._centre import Centre
from fastfeat.linalg._layout import by_row
from fastfeat.stats._products import add_products, symmetric, zero_triangle
from fastfeat.stats._scatter import Scatter, matrix_work_bytes
from fastfeat_kernels.classes import add_class_moments, sum_by_members

_FEW_CLASSES = 5


@dataclass(frozen=True, eq=False)
class ClassMoments:
    """Arrays have one row a class. Only the pooled triangle is square, however many classes there are."""

    counts: NDArray[Any]
    centre: Centre
    squares: NDArray[Any]
    upper: NDArray[Any] | None = None

    def offsets(self, shares: NDArray[Any] | None = None) -> tuple[Centre, NDArray[Any]]:
        """Return the mean of the class means, weighted by `shares` or by counts, and each one's offset from it."""
        shares = self.counts / self.counts.sum() if shares is None else shares
        base = self.centre.coarse[self.counts.argmax()]
        offsets = np.where(self.counts[:, None] > 0, (self.centre.coarse - base) + self.centre.fine, 0)
        middle = np.einsum("i,ij", shares, offsets)
        return Centre(base, middle), offsets - middle

    def within(self) -> NDArray[Any]:
        assert self.upper is not None
        width = self.squares.shape[1]
        return symmetric(self.upper, np.arange(width), np.ones(width))

    def between(self) -> NDArray[Any]:
        _, offsets = self.offsets()
        return (offsets.T * self.counts) @ offsets

    def __add__(self, other: "ClassMoments") -> "ClassMoments":
        counts = self.counts + other.counts
        seen = self.counts[:, None] > 0
        mine = Centre(*(np.where(seen, *pair) for pair in zip(self.centre, other.centre, strict=True)))
        share = other.counts / np.maximum(counts, 1)
        step = np.where(share[:, None] > 0, other.centre.minus(mine), 0)
        factor, upper = self.counts * share, None
        if self.upper is not None and other.upper is not None:
            upper = self.upper + other.upper
            add_products(step, np.zeros(step.shape[1]), factor, upper)
        squares = self.squares + other.squares + factor[:, None] * step**2
        return ClassMoments(counts, Centre(mine.coarse, mine.fine + step * share[:, None]), squares, upper)

    @classmethod
    def of_source(
        cls, source: Source, codes: NDArray[Any], n_classes: int, pooled: bool = False
    ) -> "ClassMoments":
        return summarize_rows(
            source,
            len(codes),
            lambda block, rows: cls.of_block(block, codes[rows], n_classes, pooled),
            label="Class moments",
            summary_bytes=_require_room(n_classes, source.columns.width, pooled),
            copies=pooled,
            light=not pooled,
        )

    @classmethod
    def of_block(
        cls, block: Block, codes: NDArray[Any], n_classes: int, pooled: bool = False
    ) -> "ClassMoments":
        counts, width = np.bincount(codes, minlength=n_classes), block.shape[1]
        if not len(codes):
            nothing = np.zeros((n_classes, width))
            return cls(counts, Centre(nothing, nothing), nothing, zero_triangle(width) if pooled else None)
        if not (pooled or isinstance(block, np.ndarray)):
            parts = [Scatter.of_block(block[codes == code], diagonal=True) for code in range(n_classes)]
            coarse, fine, squares = map(
                np.array, zip(*((*part.centre, part.squares) for part in parts), strict=True)
            )
            return cls(counts, Centre(coarse, fine), squares)

        if not (pooled or n_classes > _FEW_CLASSES or is_by_row(block) or block.shape[1] == 1):
            return cls._of_columns(block, codes, counts)

        block = by_row(dense(block))
        # Shifting by one of its own rows costs a class at most log10(block rows) of its 16 digits.
        member = np.zeros(n_classes, np.intp)
        member[codes] = np.arange(len(codes))
        padded = round_up(width, 8)
        shifts, sums = aligned((n_classes, padded), FLOAT64), aligned((n_classes, 2, padded), FLOAT64)
        shifts[:, :width] = block[member]
        shifted = aligned((len(block) * pooled, padded), FLOAT64, zeroed=False)
        add_class_moments(block, np.ascontiguousarray(codes, np.intp), shifts, sums, shifted)
        if not np.isfinite(sums).all():
            raise NotFiniteError
        fine = sums[:, 0, :width] / np.maximum(counts, 1)[:, None]
        squares = np.maximum(sums[:, 1, :width] - sums[:, 0, :width] * fine, 0)
        moments = cls(counts, Centre(shifts[:, :width], fine), squares)
        if not pooled:
            return moments
        upper, excess, no_shift = zero_triangle(width), zero_triangle(width), np.zeros(width)
        add_products(shifted[:, :width], no_shift, None, upper)
        add_products(fine, no_shift, counts.astype(FLOAT64), excess)
        return replace(moments, upper=np.subtract(upper, excess, out=upper))

    @classmethod
    def _of_columns(cls, block: NDArray[Any], codes: NDArray[Any], counts: NDArray[Any]) -> "ClassMoments":
        """Read a column-major block once for each of a few classes, which is faster than transposing it."""
        members = (codes == np.arange(len(counts))[:, None]).astype(FLOAT64)
        shifts, sums = (
            block[members.argmax(axis=1)].astype(FLOAT64, order="C"),
            np.empty((2, len(counts), block.shape[1])),
        )
        sum_by_members(block.T, members, shifts, aligned((2, 8 * 4), FLOAT64), sums)
        if not np.isfinite(sums).all():
            raise NotFiniteError
        fine = sums[0] / np.maximum(counts, 1)[:, None]
        return cls(counts, Centre(shifts, fine), np.maximum(sums[1] - sums[0] * fine, 0))


def _require_room(n_classes: int, width: int, pooled: bool) -> int:
    """Return the size of one summary."""
    n_bytes, what = 8 * 3 * n_classes * width, f"Summarising {n_classes:,} classes of {width:,} columns"
    require_memory(4 * n_bytes + pooled * matrix_work_bytes(width), what, "Use fewer columns")
    return n_bytes + 8 * pooled * width**2


@dataclass(frozen=True, eq=False)
class Labelled:
    """Class moments whose classes are found as the rows come."""

    classes: NDArray[Any]
    moments: ClassMoments

    def over(self, classes: NDArray[Any]) -> ClassMoments:
        """Return the moments with a row for each of `classes`, which are sorted and include its own."""
        if len(classes) == len(self.classes):
            return self.moments
        own = self.moments
        _require_room(len(classes), own.squares.shape[1], own.upper is not None)
        rows = classes.searchsorted(self.classes)

        def spread(values: NDArray[Any]) -> NDArray[Any]:
            result = np.zeros((len(classes), *values.shape[1:]), values.dtype)
            result[rows] = values
            return result

        return ClassMoments(
            spread(own.counts), Centre(*map(spread, own.centre)), spread(own.squares), own.upper
        )

    def __add__(self, other: "Labelled") -> "Labelled":
        classes = np.union1d(self.classes, other.classes)
        return Labelled(classes, self.over(classes) + other.over(classes))

    @classmethod
    def of_block(cls, block: Block, y: NDArray[Any], pooled: bool = False) -> "Labelled":
        classes, codes = as_labels(y)
        _require_room(len(classes), block.shape[1], pooled)
        return cls(classes, ClassMoments.of_block(block, codes, len(classes), pooled))

    @classmethod
    def of_source(cls, source: Source, y: Any, pooled: bool = False) -> "Labelled":
        if source.known and source.known.covers({"within" if pooled else "classes"}):
            return source.known.classes
        if not travels_with(source, y):
            classes, codes = as_labels(open_target(y))
            return cls(classes, ClassMoments.of_source(source, codes, len(classes), pooled))
        of_block, n_bytes = (
            partial(cls.of_block, pooled=pooled),
            _require_room(2, source.columns.width, pooled),
        )
        return summarize_with_target(
            source, y, of_block, label="Class moments", summary_bytes=n_bytes, copies=pooled, light=not pooled
        )

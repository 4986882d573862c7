"""Distorted copies as a table that is never stored."""

from collections.abc import Callable, Iterator
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._config import require_memory
from fastfeat._passes import check_same_length, load_columns, load_rows, require_rows
from fastfeat.augment._distort import Distort
from fastfeat.image._pictures import image_shape_of
from fastfeat.io._arrays import as_block, table_of
from fastfeat.io._source import ALL, Block, Part, Source, Table, Wanted, dense
from fastfeat.io._targets import has_several_columns, open_target, open_with_target, target_of, travels_with


def amplify(
    X: Any,
    y: Any,
    distort: Callable[..., Any],
    *,
    copies: int = 10,
    keep_originals: bool = True,
    image_shape: tuple[int, ...] | None = None,
    batch_size: int = 256,
) -> "Amplified":
    """Return a source of distorted copies with their labels, made only as they are read.

    It goes wherever `X` does, gives the same rows on every pass, and iterates as (images, labels) batches.
    It carries its labels, so a fit needs no `y`; `labels()` returns them as one array.
    The originals come first, and then each copy of the whole of `X`. Copy k is drawn with `epoch=k`.

    Parameters
    ----------
    X : source of images, or of flattened rows
        A stream, a table in a file or a Dask collection is read into memory, once.
    y : one label for each row of `X`, a column name, or None
    distort : Distort, or a function like it
        Called as `distort(images, epoch=, index=)`, with an epoch and an index for each image, from any thread.
        Its result must depend on nothing else, and have the images' shape.
    copies : int, default=10
    keep_originals : bool, default=True
    image_shape : tuple of int, optional
        The shape of one image, where rows are flattened. One entry may be -1.
    batch_size : int, default=256
        The rows in a batch, when iterating.

    Examples
    --------
    >>> import fastfeat as ff
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits()
    >>> more = ff.augment.amplify(digits.images, digits.target, ff.augment.Distort(rotate=10), copies=9)
    >>> more.n_rows, ff.PCA(5).fit(more).n_samples_
    (17970, 17970)
    >>> [array.shape for array in next(iter(more))]
    [(256, 8, 8), (256,)]
    """
    for name, count in {"copies": copies, "batch_size": batch_size}.items():
        minimum = 0 if name == "copies" and keep_originals else 1
        if not (isinstance(count, Integral) and count >= minimum):
            raise ValueError(f"{name} must be an integer of at least {minimum}; got {count!r}.")
    if not callable(distort):
        raise TypeError(f"distort must be a Distort, or a function like it; got {distort!r}.")
    source, y = open_with_target(X, y, Wanted(flatten=True))
    table, y = (source, y) if isinstance(source, Table) else _held(source, y)
    require_rows(table)
    y = np.asarray(y) if isinstance(y, list) else y
    labels = None if y is None else np.asarray(y) if has_several_columns(y) else open_target(y)
    if labels is not None:
        check_same_length(len(labels), table.n_rows)
    shapes = source.row_shape, image_shape_of(source.row_shape, image_shape)
    return Amplified(table, labels, distort, int(copies), bool(keep_originals), *shapes, int(batch_size))


def _held(source: Source, y: Any) -> tuple[Table, Any]:
    """Read the originals into memory, and in the same pass a target that travels with them."""
    why, pieces = "Holding the originals", {}

    def keep_target(part: Part, block: Block) -> Block:
        pieces[part.start] = target_of(part)
        return block

    if travels_with(source, y) and not source.distributed:
        table = table_of(load_rows(source, keep_target, why=why))
        y = np.concatenate([pieces[start] for start in sorted(pieces)])
    else:
        table = table_of(load_columns(source, why=why, finite=False))
    table.columns, table.target_name = source.columns, source.target_name
    return table, y


class Amplified(Table):
    """What `amplify` returns. Row r is a copy of the original r % len(X).

    Attributes
    ----------
    n_rows : int
    has_target : bool
        Whether it carries labels.
    """

    def __init__(
        self,
        originals: Table,
        labels: NDArray[Any] | None,
        distort: Callable[..., Any],
        copies: int,
        keep_originals: bool,
        given_shape: tuple[int, ...],
        image_shape: tuple[int, ...],
        batch_size: int,
    ) -> None:
        self._originals, self._labels, self._distort = originals, labels, distort
        self._given_shape, self._batch_size = given_shape, batch_size
        self._n_kept, self.row_shape = originals.n_rows * keep_originals, image_shape
        self.origin, self.has_target = originals.origin, labels is not None
        self.side, self.target_name = ("y",) if self.has_target else (), originals.target_name
        # Trials show a wrong shape or a missing seed now rather than in a fit, and tell the copies' dtype.
        trial, again = (self._distorted(self._cycle(0, 1), np.arange(1)).copy() for _ in range(2))
        if trial.tobytes() != again.tobytes():
            raise ValueError(
                "distort gave two results for one image, epoch and index, so each pass would see other rows. "
                "Key its draws on them and on a fixed random_state."
            )
        dtype = np.result_type(trial, originals.dtype) if keep_originals else trial.dtype
        shape = self._n_kept + copies * originals.n_rows, *image_shape
        super().__init__(shape, dtype, originals.columns.names, flatten=True)

    def read(self, rows: slice = ALL, columns: slice = ALL) -> Block:
        """Return some consecutive rows, flattened."""
        wanted = range(self.n_rows)[rows]
        if wanted.step != 1:
            raise ValueError(f"rows must be consecutive; got {rows}.")
        require_memory(len(wanted) * self.row_bytes, f"Reading {len(wanted):,} rows at once", "Read fewer")
        start, stop = wanted.start, wanted.start + len(wanted)
        border = min(max(self._n_kept, start), stop)
        pieces = [self._cycle(start, border)] if border > start else []
        if stop > border:
            pieces.append(self._distorted(self._cycle(border, stop), np.arange(border, stop) - self._n_kept))
        if len(pieces) != 1:
            pieces = [np.concatenate([np.empty((0, self.columns.width), self.dtype), *pieces])]
        return as_block(pieces[0][:, columns], self.dtype)

    def labels(self, rows: slice = ALL) -> NDArray[Any]:
        """Return the labels of some rows."""
        if self._labels is None:
            raise ValueError("This source has no labels, because amplify was given y=None.")
        return self._labels[np.arange(*rows.indices(self.n_rows)) % len(self._labels)]

    def read_side(self, rows: slice) -> tuple[NDArray[Any]]:
        return (self.labels(rows),)

    def protect_from(self, out: Any) -> None:
        self._originals.protect_from(out)

    def __iter__(self) -> Iterator[tuple[NDArray[Any], NDArray[Any] | None]]:
        for part in self.parts(self._batch_size):
            labels = self.labels(slice(part.start, part.stop)) if self.has_target else None
            yield part.load().reshape(-1, *self._given_shape), labels

    def __repr__(self) -> str:
        return f"<{self.n_rows:,} rows of shape {self.row_shape}, amplified from {self._originals.n_rows:,}>"

    def _cycle(self, start: int, stop: int) -> NDArray[Any]:
        """Return a copy of the originals behind some rows, which `distort` and the reader are free to change."""
        n, count = self._originals.n_rows, stop - start
        first, distinct = start % n, min(count, n)
        spans = slice(first, min(first + distinct, n)), slice(0, first + distinct - n)
        once = np.concatenate([dense(self._originals.read(span)) for span in spans if span.stop > span.start])
        return once if count == distinct else once[np.arange(count) % n]

    def _distorted(self, rows: NDArray[Any], numbers: NDArray[Any]) -> NDArray[Any]:
        images, (epoch, index) = rows.reshape(-1, *self.row_shape), np.divmod(numbers, self._originals.n_rows)
        if isinstance(self._distort, Distort) and images.ndim < self._distort._batch_ndim:
            raise ValueError(
                f"X has rows of shape {self.row_shape}, which are not the images that {self._distort} takes. "
                "Pass a batch of images, or set image_shape."
            )
        result = np.asarray(self._distort(images, epoch=epoch, index=index))
        if result.shape != images.shape:
            raise ValueError(
                f"distort must keep the shape of the images, {images.shape}; it returned {result.shape}."
            )
        return result.reshape(rows.shape)

"""Another library's estimator as a step over a source that is not in memory."""

from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier

from fastfeat._base import Transformer
from fastfeat._passes import check_same_length, load_rows, require_many_passes
from fastfeat._passes.running import choose_block_rows, run
from fastfeat._results import BlockMap, as_pandas
from fastfeat.io._scan import as_tuple, open_source
from fastfeat.io._source import Block, Blocks, Columns, Source, Wanted
from fastfeat.io._targets import has_several_columns, open_target


class Foreign(Transformer):
    """Holds no state of its own: the estimator is fitted in place."""

    def __init__(self, estimator: Any, target_name: str | None = None) -> None:
        self.estimator, self.target_name = estimator, target_name

    def _wanted(self, fitted: bool) -> Wanted:
        return Wanted(either=True, sparse=True)

    def _wanted_again(self, keep: tuple[str, ...] = ()) -> Wanted:
        names = getattr(self.estimator, "feature_names_in_", None)
        fitted = None if names is None else tuple(names)
        return self._wanted(True)._replace(side=keep, without=as_tuple(self.target_name), fitted=fitted)

    def _with_same_columns(self, source: Source) -> Source:
        return source  # which the estimator checks

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        y = y if y is None or has_several_columns(y) else open_target(y)
        if hasattr(self.estimator, "partial_fit") and not params:
            self._fit_by_blocks(X, y)
        else:
            why = f"{type(self.estimator).__name__}, which cannot be fitted a block at a time,"
            rows = load_rows(X, why=why, way_out="Use a sample of the rows or a step with partial_fit")
            self.estimator.fit(_as_input(X.columns, rows), y, **params)
        return self

    def _fit_by_blocks(self, source: Source, y: Any) -> None:
        self.estimator.__dict__ = clone(self.estimator).__dict__  # `fit` forgets, and `partial_fit` does not
        extra = {"classes": np.unique(y)} if is_classifier(self.estimator) else {}
        block_rows = choose_block_rows(source, source.row_bytes, 0, copies=True)
        for part, block in run(source, source.parts(block_rows), lambda _, block: block, "Fit", None):
            if y is not None:
                check_same_length(len(y), source.n_rows or max(part.stop, len(y)))
            own = None if y is None else y[part.start : part.stop]
            self.estimator.partial_fit(_as_input(source.columns, block), own, **extra)
        if y is not None:
            check_same_length(len(y), source.n_rows)

    def _block_map(self, source: Source) -> BlockMap:
        if source.one_pass:
            require_many_passes(source, f"Finding the columns that {type(self.estimator).__name__} makes")
        first = _open_result(self.estimator, source.columns, next(source.parts(64)).load())
        like = Blocks(first.columns, first.dtype, first.schema, first.sparse)
        return BlockMap(partial(_transform, self.estimator, source.columns), like)

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        return (
            self.estimator.get_feature_names_out()
            if hasattr(self.estimator, "get_feature_names_out")
            else None
        )

    def apply(self, method: str, source: Source, **params: Any) -> NDArray[Any]:
        """Return what a method such as `predict` gives for each row."""
        call, columns = partial(getattr(self.estimator, method), **params), source.columns
        return load_rows(
            source, lambda _, block: np.asarray(call(_as_input(columns, block))), why="The result"
        )

    def load(self, source: Source, why: str) -> Any:
        return _as_input(source.columns, load_rows(source, why=why))


def _as_input(columns: Columns, block: Block) -> Any:
    """Return a frame where the columns have names, as scikit-learn's own pipeline would pass."""
    return as_pandas(list(columns.names), block) if columns.names else block


def _open_result(estimator: Any, columns: Columns, block: Block) -> Any:
    return open_source(estimator.transform(_as_input(columns, block)), Wanted(either=True, sparse=True))


def _transform(estimator: Any, columns: Columns, block: Block) -> Block:
    return _open_result(estimator, columns, block).read()

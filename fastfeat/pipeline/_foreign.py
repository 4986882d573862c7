"""Another library's estimator as a step over a source that is not in memory."""

import contextlib
import copy
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone, is_classifier

from fastfeat._base import Transformer
from fastfeat._config import config_context, memory_limit
from fastfeat._passes import check_same_length, load_rows, require_many_passes
from fastfeat._passes.running import choose_block_rows, run
from fastfeat._results import BlockMap, as_pandas
from fastfeat.exceptions import MemoryLimitError, warn_not_converged
from fastfeat.io._scan import as_tuple, open_source
from fastfeat.io._source import Block, Blocks, Columns, Source, Wanted
from fastfeat.io._targets import has_several_columns, open_target

_FEW_BYTES = 128 << 20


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

    def fit_on(self, source: Source, y: Any, params: dict[str, Any], for_result: bool) -> Source | None:
        """Fit, and return `fit_transform`'s result if the rows were loaded: it may be cross-fitted."""
        estimator, name = self.estimator, type(self.estimator).__name__
        if clone(estimator, safe=False) is estimator:  # frozen
            return None
        y = y if y is None or has_several_columns(y) else open_target(y)
        if params or not hasattr(estimator, "partial_fit"):
            why = f"{name}, which cannot be fitted a block at a time,"
            rows = load_rows(source, why=why, way_out="Use a sample of the rows or a step with partial_fit")
        elif not hasattr(estimator, "max_iter") or (rows := _if_small(source)) is None:
            self._fit_by_blocks(source, y)
            return None
        result = fit_in_memory(estimator, params, _as_input(source.columns, rows), y, for_result)
        if not for_result:
            return None
        table: Any = open_source(result, Wanted(either=True, sparse=True))
        if kept := source.side[source.has_target :]:
            side = load_rows(source, lambda part, _: part.side(), why="The kept columns")
            table.side, table.read_side = (
                kept,
                side.select(range(source.has_target, len(source.side))).__getitem__,
            )
        return table

    def _fit_by_blocks(self, source: Source, y: Any) -> None:
        # `fit` forgets, and `partial_fit` does not.
        self.estimator.__dict__ = clone(self.estimator, safe=False).__dict__
        extra = {"classes": np.unique(y)} if is_classifier(self.estimator) else {}
        block_rows = choose_block_rows(source, source.row_bytes, 0, copies=True)
        blocks = run(source, source.parts(block_rows), lambda _, block: block, "Fit", None)
        with contextlib.closing(blocks):
            for rows, block in blocks:
                if y is not None:
                    check_same_length(len(y), source.n_rows or max(rows.stop, len(y)))
                own = None if y is None else y[rows.start : rows.stop]
                self.estimator.partial_fit(_as_input(source.columns, block), own, **extra)
        if y is not None:
            check_same_length(len(y), source.n_rows)
        if hasattr(self.estimator, "max_iter"):
            warn_not_converged(
                f"{type(self.estimator).__name__} saw the rows once, in order, through partial_fit. If they are "
                "sorted or few, shuffle them or fit it on the transformed rows in memory."
            )

    def _block_map(self, source: Source) -> BlockMap:
        if source.one_pass:
            require_many_passes(source, f"Finding the columns that {type(self.estimator).__name__} makes")
        first = _open_result(self.estimator, source.columns, next(source.parts(64)).load())
        # A lazy result outlives a refit.
        estimator = copy.deepcopy(self.estimator) if source.distributed else self.estimator
        like = Blocks(first.columns, first.dtype, first.schema, first.sparse)
        return BlockMap(partial(_transform, estimator, source.columns), like)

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


def fit_in_memory(estimator: Any, params: dict[str, Any], X: Any, y: Any, for_result: bool) -> Any:
    if for_result and hasattr(estimator, "fit_transform"):
        return estimator.fit_transform(X, y, **params)
    estimator.fit(X, y, **params)
    return estimator.transform(X) if for_result else None


def _if_small(source: Source) -> Block | None:
    """Return the rows if they are too few for one round of an iterative learner to be enough."""
    limit = min(memory_limit(), 2 * _FEW_BYTES)
    if source.one_pass or (source.n_rows or 0) * source.columns.width * (not source.sparse) * 8 > limit:
        return None
    try:
        with config_context(memory_limit=limit):
            return load_rows(source, why="The rows")
    except MemoryLimitError:
        return None


def _as_input(columns: Columns, block: Block) -> Any:
    """Return a frame where the columns have names, as scikit-learn's own pipeline would pass."""
    return as_pandas(list(columns.names), block) if columns.names else block


def _open_result(estimator: Any, columns: Columns, block: Block) -> Any:
    return open_source(estimator.transform(_as_input(columns, block)), Wanted(either=True, sparse=True))


def _transform(estimator: Any, columns: Columns, block: Block) -> Block:
    return _open_result(estimator, columns, block).read()

"""What every estimator shares: scikit-learn's protocol, over any source."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import metadata_routing
from sklearn.utils._param_validation import validate_parameter_constraints

from fastfeat._passes import filling, require_many_passes, transform_rows
from fastfeat._results import BlockMap, in_container, mapped_result, output_container
from fastfeat.exceptions import warn
from fastfeat.io._scan import NUMBERS, as_tuple, open_source, unwrapped
from fastfeat.io._sinks import check_out, kept_columns
from fastfeat.io._source import Block, Columns, Source, Wanted
from fastfeat.io._targets import open_with_target


class BlockTransform(Protocol):
    width: int

    def __call__(self, block: Block, out: NDArray[Any]) -> None: ...


class Transformer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A subclass supplies `_fit(source)`, which sets the fitted attributes, and `_block_transform()`."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {}
    # "columns" if each output is one input, shifted and scaled; "matrix" for any other affine map.
    _affine: str | None = None
    _keeps_container: ClassVar[bool] = False  # whether records are returned in the input's kind of frame
    _target_name: str | None = None
    __metadata_request__transform: ClassVar = dict.fromkeys(("out", "keep"), metadata_routing.UNUSED)
    __metadata_request__inverse_transform: ClassVar = {"out": metadata_routing.UNUSED}

    def _fit(self, source: Source) -> None:
        raise NotImplementedError

    def _block_transform(self) -> BlockTransform:
        raise NotImplementedError

    def _block_map(self, source: Source) -> BlockMap | None:
        """Return what stands in for `_block_transform` where the result is sparse or records."""
        return None

    def _wanted(self, fitted: bool) -> Wanted:
        """Return the kind of blocks to open a source as."""
        return NUMBERS

    def _needs(self) -> set[str]:
        """Name the fields of `Known` that are all that `fit` reads, so that a pipeline can share their pass."""
        return set()

    def _result_dtype(self, source: Source) -> np.dtype[Any]:
        return source.result_dtype

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit on any source. `y` is ignored, except that a column that it names is not a feature."""
        with self._fitting(X, y) as (source, _):
            self._fit(source)
        return self

    def transform(self, X: Any, out: Any = None, keep: Any = None) -> Any:
        """Transform any source, a block at a time.

        Parameters
        ----------
        X : array, frame, sparse matrix, path, iterator of blocks, or callable returning one
        out : path or array, optional
            A file, which appears only when it is complete, or an array to fill.
        keep : sequence of str, optional
            Columns of `X`, such as IDs, to copy into a Parquet, Arrow or CSV `out`.

        Returns
        -------
        A new array (or the frame chosen by `set_output`), lazy if `X` is Dask's; the array `out`; a read-only
        memory map of a `.npy` file; or the path of any other.
        """
        return self._transform(self._open_fitted(X, kept_columns(keep, out)), X, out)

    def fit_transform(
        self, X: Any, y: Any = None, *, out: Any = None, keep: Any = None, **fit_params: Any
    ) -> Any:
        """Fit, then transform. This reads `X` twice, so it cannot be a plain iterator."""
        source, y = open_with_target(X, y, self._wanted(False)._replace(side=kept_columns(keep, out)))
        require_many_passes(source, "fit_transform")
        check_out(out, source, y)
        with unchanged_on_error(self):
            return self.fit(source, y, **fit_params)._transform(source, X, out)

    def _transform(self, source: Source, original: Any, out: Any, step: BlockTransform | None = None) -> Any:
        """`step` replaces this estimator's own, in a pipeline that has fused it with those before."""
        original, dtype, names = (
            unwrapped(original),
            self._result_dtype(source),
            lambda: self.get_feature_names_out(),
        )
        if step is None and (block_map := self._block_map(source)):
            return mapped_result(self, source.mapped(*block_map), original, out)
        step = step or self._block_transform()
        if source.distributed and out is None and output_container(self):
            return mapped_result(self, filling(source, step, Columns(step.width), dtype), original, out)
        result = transform_rows(source, step, step.width, out, label="Transform", dtype=dtype, names=names)
        # Wrapped here, not by scikit-learn, because a frame would load what `out` streamed.
        return result if out is not None else in_container(self, result, original)

    def _transformed(self, source: Source, step: BlockTransform | None = None) -> Source:
        """Return the source of the result, with names only where `transform` would return a frame."""
        if step is None and (block_map := self._block_map(source)):
            return source.mapped(*block_map)
        names = aliases = None
        if output_container(self):
            names = tuple(self.get_feature_names_out())
        elif step is None and (given := source.columns.names or source.columns.aliases):
            aliases = tuple(self.get_feature_names_out(given))
        step = step or self._block_transform()
        return filling(source, step, Columns(step.width, names, aliases), self._result_dtype(source))

    @contextlib.contextmanager
    def _fitting(self, X: Any, y: Any = None, reset: bool = True) -> Iterator[tuple[Source, Any]]:
        """Yield `X` as a source and its target, with the parameters checked and its columns recorded or compared."""
        self._check_parameters()
        with unchanged_on_error(self):
            if not reset:
                source, y = open_with_target(X, y, self._wanted_again())
                yield self._with_same_columns(source), y
                return
            source, y = open_with_target(X, y, self._wanted(False))
            if source.target_name or self._target_name:
                self._target_name = source.target_name
            for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
                delattr(self, name)
            self.n_features_in_ = source.columns.width
            if source.columns.names:
                self.feature_names_in_ = np.array(source.columns.names, object)
            yield source, y

    def _check_parameters(self) -> None:
        # Only what differs from its default: scikit-learn's full check takes as long as a small fit.
        defaults = parameter_defaults(type(self).__init__)
        changed = {name: value for name in defaults if (value := getattr(self, name)) is not defaults[name]}
        validate_parameter_constraints(self._parameter_constraints, changed, type(self).__name__)

    def __sklearn_is_fitted__(self) -> bool:
        return "n_features_in_" in vars(self)

    def _require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first.")

    def _wanted_again(self, keep: tuple[str, ...] = ()) -> Wanted:
        self._require_fitted()
        wanted, names = self._wanted(True), vars(self).get("feature_names_in_")
        if names is None and not keep:
            return wanted
        return wanted._replace(
            side=keep, without=as_tuple(self._target_name), fitted=None if names is None else tuple(names)
        )

    def _open_fitted(self, X: Any, keep: tuple[str, ...] = ()) -> Source:
        """Return `X` as a source whose columns are those seen in `fit`."""
        return self._with_same_columns(open_source(X, self._wanted_again(keep)))

    def _with_same_columns(self, source: Source) -> Source:
        owner, names = type(self).__name__, vars(self).get("feature_names_in_")
        Columns(self.n_features_in_, None if names is None else tuple(names)).check(source.columns, owner)
        if source.columns.names and names is None:
            warn(f"X has feature names, but {owner} was fitted without feature names", UserWarning)
        elif names is not None and not source.columns.names:
            warn(
                f"X does not have valid feature names, but {owner} was fitted with feature names", UserWarning
            )
        return source

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class SupervisedTransformer(Transformer):
    """A subclass supplies `_fit_to(source, y)` in place of `_fit`."""

    def _fit_to(self, source: Source, y: Any) -> None:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit on any source. `y` is an array, a second source, or the name of a column of `X`."""
        with self._fitting(X, y) as (source, y):
            self._fit_to(source, y)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


@contextlib.contextmanager
def unchanged_on_error(*estimators: Any) -> Iterator[None]:
    before = [vars(estimator).copy() for estimator in estimators]
    try:
        yield
    except BaseException:
        for estimator, state in zip(estimators, before, strict=True):
            estimator.__dict__ = state
        raise


@functools.cache
def parameter_defaults(constructor: Callable[..., None]) -> dict[str, Any]:
    _self, *parameters = inspect.signature(constructor).parameters.values()
    return {p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}

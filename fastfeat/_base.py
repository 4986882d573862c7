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
from sklearn.utils._set_output import _wrap_data_with_container

from fastfeat._passes import transform_rows
from fastfeat.exceptions import warn
from fastfeat.io._scan import Scan, open_source
from fastfeat.io._sinks import check_out
from fastfeat.io._source import Block, Columns, Source


class BlockTransform(Protocol):
    width: int

    def __call__(self, block: Block, out: NDArray[Any]) -> None: ...


class Transformer(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """A subclass supplies `_fit(source)`, which sets the fitted attributes, and `_block_transform()`."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {}
    __metadata_request__transform: ClassVar = {"out": metadata_routing.UNUSED}
    __metadata_request__inverse_transform: ClassVar = {"out": metadata_routing.UNUSED}

    def _fit(self, source: Source) -> None:
        raise NotImplementedError

    def _block_transform(self) -> BlockTransform:
        raise NotImplementedError

    def _open(self, X: Any) -> Source:
        return open_source(X)

    def _result_dtype(self, source: Source) -> np.dtype[Any]:
        return source.result_dtype

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit on an array, frame, sparse matrix, path, iterator of blocks or callable. `y` is ignored."""
        with self._fitting(X) as source:
            self._fit(source)
        return self

    def transform(self, X: Any, out: Any = None) -> Any:
        """Transform any source, a block at a time.

        Parameters
        ----------
        X : array, frame, sparse matrix, path, iterator of blocks, or callable returning one
        out : path or array, optional
            A `.npy` file, which appears only when it is complete, or an array to fill.

        Returns
        -------
        A new array (or the frame chosen by `set_output`), the array `out`, or a read-only memory map of the
        file `out`.
        """
        return self._transform(self._open_fitted(X), X, out)

    def fit_transform(self, X: Any, y: Any = None, *, out: Any = None, **fit_params: Any) -> Any:
        """Fit, then transform. This reads `X` twice, so it cannot be a plain iterator."""
        source = self._open(X)
        if source.one_pass:
            raise ValueError(
                "fit_transform reads X twice, but an iterator can be read only once. "
                "Pass a function that returns a new iterator."
            )
        check_out(out, source)
        with self._unchanged_on_error():
            return self.fit(source, y, **fit_params)._transform(source, X, out)

    def _transform(self, source: Source, original: Any, out: Any) -> Any:
        step, original = self._block_transform(), original.source if isinstance(original, Scan) else original
        result = transform_rows(
            source, step, step.width, out, label="Transform", dtype=self._result_dtype(source)
        )
        # Wrapped here, not by scikit-learn, because a frame would load what `out` streamed.
        return result if out is not None else _wrap_data_with_container("transform", result, original, self)

    @contextlib.contextmanager
    def _unchanged_on_error(self) -> Iterator[None]:
        before = self.__dict__.copy()
        try:
            yield
        except BaseException:
            self.__dict__ = before
            raise

    @contextlib.contextmanager
    def _fitting(self, X: Any, reset: bool = True) -> Iterator[Source]:
        """Yield `X` as a source, with the parameters checked and its columns recorded or compared."""
        self._check_parameters()
        with self._unchanged_on_error():
            if not reset:
                yield self._open_fitted(X)
                return
            source = self._open(X)
            for name in [name for name in vars(self) if name.endswith("_") and not name.startswith("_")]:
                delattr(self, name)
            self.n_features_in_ = source.columns.width
            if source.columns.names:
                self.feature_names_in_ = np.array(source.columns.names, object)
            yield source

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

    def _open_fitted(self, X: Any) -> Source:
        """Return `X` as a source whose columns are those seen in `fit`."""
        self._require_fitted()
        source, owner = self._open(X), type(self).__name__
        names = vars(self).get("feature_names_in_")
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
        """Fit on any source. `y` is an array, a `.npy` path, an iterator of pieces or a callable."""
        with self._fitting(X) as source:
            self._fit_to(source, y)
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags


@functools.cache
def parameter_defaults(constructor: Callable[..., None]) -> dict[str, Any]:
    _self, *parameters = inspect.signature(constructor).parameters.values()
    return {p.name: p.default for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}

"""scikit-learn's pipeline, over any source."""

import itertools
from collections.abc import Callable
from typing import Any, ClassVar, Self

import narwhals.stable.v2 as nw
import sklearn.pipeline
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils import metadata_routing
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.metaestimators import available_if

from fastfeat._base import Transformer, parameter_defaults, unchanged_on_error
from fastfeat._passes import require_many_passes
from fastfeat._results import mapped_result
from fastfeat.io._scan import is_streamed, scan
from fastfeat.io._sinks import check_out, kept_columns
from fastfeat.io._targets import column_name, has_several_columns, open_target, open_with_target
from fastfeat.pipeline._chain import Link, fit_chain, transform_chain, transformed
from fastfeat.pipeline._foreign import Foreign, fit_in_memory

_Base: Any = sklearn.pipeline.Pipeline


def _last_step_has(method: str) -> Callable[[Any], bool]:
    return lambda pipeline: bool(getattr(pipeline._final_estimator, method))


def _by_last_step(method: str) -> Any:
    def apply(self: "Pipeline", X: Any, **params: Any) -> Any:
        if self._is_plain(X):
            return getattr(_Base, method)(self, self._without_target(X), **params)
        last, rows = self._up_to_last(X)
        return (
            last.apply(method, rows, **params)
            if isinstance(last, Foreign)
            else getattr(last, method)(rows, **params)
        )

    apply.__name__, apply.__doc__ = (
        method,
        f"Transform any source, and return the last step's `{method}` of it.",
    )
    return available_if(_last_step_has(method))(apply)


class Pipeline(_Base):
    """Steps, each fitted on the finished output of those before it, in the fewest passes over any source.

    The parameters are scikit-learn's. `y` may name a column. Where `X` is not in memory, a step from another
    library is fitted through `partial_fit` if it has that, and else on all of its input, within `memory_limit`.

    Examples
    --------
    >>> import fastfeat as ff
    >>> from sklearn.datasets import load_wine
    >>> load_wine(as_frame=True).frame.to_csv("wine.csv", index=False)
    >>> model = ff.make_pipeline(ff.StandardScaler(), ff.SelectKBest(k=6), ff.PCA(2))
    >>> model.fit("wine.csv", y="target").transform("wine.csv").shape  # one pass each
    (178, 2)
    """

    __metadata_request__transform: ClassVar = dict.fromkeys(("out", "keep"), metadata_routing.UNUSED)
    _target_name: str | None = None  # set where the first step is not fastfeat's, and so cannot remember it

    def _is_plain(self, X: Any) -> bool:
        """Return whether the call relies on something of scikit-learn's own that needs whole results."""
        chosen = self.transform_input not in (None, parameter_defaults(_Base.__init__)["transform_input"])
        routes = sklearn.get_config()["enable_metadata_routing"] or chosen
        special = routes or self.memory or self.verbose or getattr(self, "_skl_callbacks", None)
        return not is_streamed(X) and bool(special or not self._links({}))

    def _links(self, params: dict[str, Any]) -> list[Link]:
        """Return the steps with the parameters of their `fit`, those of nested pipelines in their place."""
        own: dict[str, dict[str, Any]] = {name: {} for name, _ in self.steps}
        for key, value in params.items():
            name, _, rest = key.partition("__")
            if not (rest and name in own):
                raise ValueError(
                    f"Pipeline.fit does not accept the {key} parameter. Address it to a step, as stepname__parameter."
                )
            own[name][rest] = value
        links = []
        for _, name, step in self._iter():
            links += step._links(own[name]) if type(step) is Pipeline else [Link(step, own[name])]
        return links

    def _segments(self, X: Any, params: dict[str, Any]) -> list[list[Link]]:
        """Group the steps into chains that stream, and foreign steps that are handed data in memory."""
        links = self._links(params)
        if not links:
            raise ValueError("Every step is 'passthrough', so X must be in memory and out= omitted.")
        if is_streamed(X):
            return [
                [
                    link if _is_ours(link) else link._replace(step=Foreign(link.step, self._target_name))
                    for link in links
                ]
            ]
        groups = itertools.groupby(links, _is_ours)
        return [
            segment
            for ours, group in groups
            for segment in ([list(group)] if ours else [[link] for link in group])
        ]

    def __getitem__(self, index: Any) -> Any:
        part = super().__getitem__(index)
        if self._target_name and isinstance(index, slice) and not index.indices(len(self))[0]:
            part._target_name = self._target_name
        return part

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Fit on any source. A call that fails leaves every step as it was."""
        self._fit_steps(X, y, params, then_transform=False)
        return self

    @available_if(_Base._can_fit_transform)
    def fit_transform(
        self, X: Any, y: Any = None, *, out: Any = None, keep: Any = None, **params: Any
    ) -> Any:
        """Fit, then transform. `out` and `keep` are those of `transform`."""
        return self._fit_steps(X, y, params, True, out, kept_columns(keep, out))

    def _fit_steps(
        self,
        X: Any,
        y: Any,
        params: dict[str, Any],
        then_transform: bool,
        out: Any = None,
        keep: tuple[str, ...] = (),
    ) -> Any:
        validate_parameter_constraints(self._parameter_constraints, vars(self), "Pipeline")
        self.steps: list[Any] = list(self.steps)
        self._validate_steps()
        X = _streamed_for(out, X)
        with unchanged_on_error(self, *(link.step for link in self._links({}))):
            if self._target_name:
                self._target_name = None
            if self._is_plain(X):
                return (_Base.fit_transform if then_transform else _Base.fit)(
                    self, *self._split(X, y), **params
                )
            segments = self._segments(X, params)
            if not _is_ours(segments[0][0]):
                X, y = self._split(X, y)
            for segment in segments:
                needed = then_transform or segment is not segments[-1]
                if _is_ours(segment[0]):
                    X, y = self._fit_chain(segment, X, y, needed, out, keep)
                else:
                    X = fit_in_memory(*segment[0], X, y, needed)
            return X

    def _fit_chain(
        self, links: list[Link], X: Any, y: Any, then_transform: bool, out: Any, keep: tuple[str, ...]
    ) -> tuple[Any, Any]:
        source, y = open_with_target(X, y, links[0].step._wanted(False)._replace(side=keep))
        if isinstance(links[0].step, Foreign) and source.target_name:
            self._target_name = source.target_name
        if then_transform:
            require_many_passes(source, "fit_transform")
            check_out(out, source, y)
        n_applied, source = fit_chain(links, source, y, then_transform)
        if not then_transform:
            return None, y
        if rest := [link.step for link in links[n_applied:]]:
            return transform_chain(rest, source, X, out), y
        return mapped_result(links[-1].step, source, X, out), y

    def _split(self, X: Any, y: Any) -> tuple[Any, Any]:
        if not (name := column_name(y)):
            return X, y
        self._target_name = name
        return self._without_target(X), X[name]

    def _without_target(self, X: Any) -> Any:
        frame = nw.from_native(X, pass_through=True) if self._target_name else None
        return (
            frame.drop(str(self._target_name), strict=False).to_native()
            if isinstance(frame, nw.DataFrame)
            else X
        )

    @available_if(_Base._can_transform)
    def transform(self, X: Any, out: Any = None, keep: Any = None, **params: Any) -> Any:
        """Transform any source in one pass, into memory or `out`, as each of fastfeat's steps does."""
        if params and out is not None:
            raise ValueError(
                f"Pipeline.transform passes {sorted(params)} to its steps only in memory. Omit that, or omit out=."
            )
        X, kept = _streamed_for(out, X), kept_columns(keep, out)
        if params or self._is_plain(X):
            return _Base.transform(self, self._without_target(X), **params)
        return self._through(self._segments(X, {}), X, out, kept)

    def _through(
        self, segments: list[list[Link]], X: Any, out: Any = None, keep: tuple[str, ...] = ()
    ) -> Any:
        X = X if is_streamed(X) else self._without_target(X)
        for segment in segments:
            steps = [link.step for link in segment]
            X = (
                transform_chain(steps, steps[0]._open_fitted(X, keep), X, out)
                if _is_ours(segment[0])
                else steps[0].transform(X)
            )
        return X

    def _up_to_last(self, X: Any) -> tuple[Any, Any]:
        """Return the last step, and its input."""
        *earlier, (*chain, (last, _)) = self._segments(X, {})
        X = self._through(earlier, X)
        if chain:
            X = transformed([link.step for link in chain], chain[0].step._open_fitted(X))
        return last, last._open_fitted(X) if isinstance(last, Foreign) else X

    predict = _by_last_step("predict")
    predict_proba = _by_last_step("predict_proba")
    predict_log_proba = _by_last_step("predict_log_proba")
    decision_function = _by_last_step("decision_function")
    score_samples = _by_last_step("score_samples")

    @available_if(_last_step_has("score"))
    def score(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> float:
        """Transform any source, and return the last step's score."""
        if params or self._is_plain(X):
            return _Base.score(
                self, self._without_target(X), X[y] if column_name(y) else y, sample_weight, **params
            )
        if column_name(y) or (y is None and getattr(X, "has_target", False)):
            y = (
                open_with_target(X, y, self._segments(X, {})[0][0].step._wanted_again())[1]
                if is_streamed(X)
                else X[y]
            )
        y = y if y is None or has_several_columns(y) or not is_streamed(X) else open_target(y)
        options = {} if sample_weight is None else {"sample_weight": sample_weight}
        last, rows = self._up_to_last(X)
        if not isinstance(last, Foreign):
            return last.score(rows, y, **options)
        if (score := type(last.estimator).score) in (ClassifierMixin.score, RegressorMixin.score):
            return score(self, X, y, **options)  # from this pipeline's predictions, which stream
        return last.estimator.score(last.load(rows, "This model's score"), y, **options)


def _is_ours(link: Link) -> bool:
    """A user's subclass may override anything, so it counts as foreign."""
    return isinstance(link.step, Transformer) and type(link.step).__module__.startswith("fastfeat.")


def _streamed_for(out: Any, X: Any) -> Any:
    return X if out is None or is_streamed(X) else scan(X)


def make_pipeline(
    *steps: Any, memory: Any = None, transform_input: Any = None, verbose: bool = False
) -> Pipeline:
    """Return a `Pipeline` whose steps are named after their classes.

    Examples
    --------
    >>> import fastfeat as ff
    >>> list(ff.make_pipeline(ff.StandardScaler(), ff.PCA()).named_steps)
    ['standardscaler', 'pca']
    """
    named = sklearn.pipeline.make_pipeline(*steps).steps
    return Pipeline(named, memory=memory, transform_input=transform_input, verbose=verbose)

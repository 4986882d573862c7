"""Pooled filter responses as features."""

import copy
import functools
import math
import operator
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassNamePrefixFeaturesOutMixin
from sklearn.utils._param_validation import Interval, Options, StrOptions

from fastfeat._base import Transformer
from fastfeat._passes import Weights, check_first_rows, summarize
from fastfeat.decomposition._by_covariance import from_scatter
from fastfeat.decomposition._spectrum import Problem, Request
from fastfeat.exceptions import NotFiniteError
from fastfeat.image import _banks
from fastfeat.image._convolution import as_key, plan_bank
from fastfeat.image._driver import apply, planned
from fastfeat.image._patches import PatchTable
from fastfeat.image._pictures import image_shape_of
from fastfeat.image._plan import Plan
from fastfeat.io._source import Block, Source, Wanted, dense
from fastfeat.stats._scatter import Scatter


class ConvFeatures(ClassNamePrefixFeaturesOutMixin, Transformer):
    """Turn each image into one row: a filter bank, a rectifier and max pooling, in one pass.

    `X` is any source of images, shaped (n, height, width), (n, channels, height, width) or, with
    `channel_axis=-1`, (n, height, width, channels); or of flattened rows, with `image_shape`.

    Parameters
    ----------
    kernels : {"edges", "gabor", "pca"} or array, default="edges"
        "edges" and "gabor" are fixed banks, and "pca" learns the principal axes of all patches. An array is
        (filters, height, width) or (filters, channels, height, width). Filters without a channel axis are
        applied to each channel apart.
    n_filters : int, default=8
    size : int, default=5
        The number and side of the filters of a named bank.
    image_shape : tuple of int, optional
        The shape of one image, where rows are flattened. One entry may be -1.
    channel_axis : {None, 1, -1}
    stride : int, default=1
    padding : int, "valid" or "same", default="valid"
    activation : {"relu", None}, default="relu"
    pool : int or None, default=2

    Attributes
    ----------
    kernels_, bias_ : arrays, as `fastfeat.image.conv2d` takes them
    image_shape_ : tuple
    feature_shape_ : (filters, height, width), which each output row flattens

    Examples
    --------
    >>> import fastfeat as ff
    >>> from sklearn.datasets import load_digits
    >>> ff.ConvFeatures(size=3).fit_transform(load_digits().images).shape
    (1797, 72)
    """

    _parameter_constraints: ClassVar = {
        "kernels": [StrOptions({"edges", "gabor", "pca"}), "array-like"],
        "n_filters": [Interval(Integral, 1, None, closed="left")],
        "size": [Interval(Integral, 3, None, closed="left")],
        "image_shape": [tuple, list, None],
        "channel_axis": [Options(Integral, {-1, 1, 3}), None],
    }

    def __init__(
        self,
        kernels: Any = "edges",
        *,
        n_filters: int = 8,
        size: int = 5,
        image_shape: tuple[int, ...] | None = None,
        channel_axis: int | None = None,
        stride: int = 1,
        padding: int | str = "valid",
        activation: str | None = "relu",
        pool: int | None = 2,
    ) -> None:
        self.kernels = kernels
        self.n_filters = n_filters
        self.size = size
        self.image_shape = image_shape
        self.channel_axis = channel_axis
        self.stride = stride
        self.padding = padding
        self.activation = activation
        self.pool = pool

    def _wanted(self, fitted: bool) -> Wanted:
        return Wanted(flatten=True)

    def _fit(self, source: Source) -> None:
        self.image_shape_ = self._image_shape(source)
        n_channels = self._planar(np.empty((0, source.columns.width))).shape[1]
        if isinstance(self.kernels, str) and self.kernels == "pca":
            self.kernels_, self.bias_ = self._principal_filters(source, n_channels)
        else:
            named = isinstance(self.kernels, str)
            kernels = (
                getattr(_banks, self.kernels)(self.n_filters, self.size) if named else np.array(self.kernels)
            )
            if kernels.ndim not in (3, 4):
                raise ValueError(
                    f"kernels must be (filters, [channels,] height, width); got shape {kernels.shape}."
                )
            if kernels.ndim == 4 and kernels.shape[1] != n_channels:
                raise ValueError(
                    f"kernels have {kernels.shape[1]} channels, but the images have {n_channels}."
                )
            self.kernels_ = np.tile(kernels[:, None], (n_channels, 1, 1, 1)) if kernels.ndim == 3 else kernels
            self.bias_ = np.zeros(len(self.kernels_))
            check_first_rows(source)
        self.feature_shape_ = self._plan(self._planar(np.empty((0, source.columns.width))), None).shape[1:]
        self._n_features_out = math.prod(self.feature_shape_)

    def _image_shape(self, source: Source) -> tuple[int, ...]:
        width, found = source.columns.width, source.row_shape
        if self.image_shape is None and len(found) == 1:
            raise ValueError(
                f"X has flat rows of {width} values. Pass a batch of images, or set image_shape."
            )
        shape = image_shape_of(found, self.image_shape)
        if len(shape) not in ((3,) if self.channel_axis else (2, 3)):
            raise ValueError(f"An image of shape {shape} does not go with channel_axis={self.channel_axis}.")
        if self.channel_axis is None and len(shape) == 3 and shape[2] <= 4 < shape[0]:
            raise ValueError(
                f"Images of shape {shape} look like colour last. Set channel_axis to -1, or to 1."
            )
        return shape

    def _with_same_columns(self, source: Source) -> Source:
        super()._with_same_columns(source)
        if len(source.row_shape) > 1 and source.row_shape != self.image_shape_:
            raise ValueError(
                f"ConvFeatures was fitted on images of shape {self.image_shape_}; got {source.row_shape}."
            )
        return source

    def _planar(self, block: Block) -> NDArray[Any]:
        images = dense(block).reshape(block.shape[0], *self.image_shape_)
        if images.ndim == 3:
            return images[:, None]
        return np.moveaxis(images, self.channel_axis or 1, 1)

    def _principal_filters(self, source: Source, n_channels: int) -> tuple[NDArray[Any], NDArray[Any]]:
        width = n_channels * self.size**2
        if self.n_filters > width:
            raise ValueError(f"n_filters={self.n_filters} exceeds the {width} values of a patch.")

        def of_block(block: Block, _weights: Weights) -> Scatter:
            images = np.moveaxis(self._planar(_finite(block)), 1, -1)
            table = PatchTable(images, (self.size, self.size), (1, 1), channel_axis=-1)
            return functools.reduce(
                operator.add, (Scatter.of_block(part.load()) for part in table.parts(8192))
            )

        moments = summarize(source, of_block, label="Patches", summary_bytes=8 * width**2, copies=True)
        axes = from_scatter(Problem.pose(Request(self.n_filters, source.result_dtype), moments)).axes
        return np.moveaxis(axes.reshape(-1, self.size, self.size, n_channels), -1, 1), -axes @ moments.mean

    def _plan(self, images: NDArray[Any], dtype: Any) -> Plan:
        weights, groups = map(as_key, (self.kernels_, self.bias_)), images.shape[1] // self.kernels_.shape[1]
        options = self.stride, self.padding, 1, groups, self.activation, self.pool
        return planned(plan_bank, images.shape, images.dtype, None, dtype, *weights, *options)[0]

    def _block_transform(self) -> "_Responses":
        return _Responses(copy.copy(self))  # a lazy result outlives a refit

    def _result_dtype(self, source: Source) -> np.dtype[Any]:
        return np.promote_types(source.dtype, np.float32)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.three_d_array = True
        return tags


class _Responses:
    def __init__(self, model: ConvFeatures) -> None:
        self._model, self.width = model, model._n_features_out

    def __call__(self, block: Block, out: NDArray[Any]) -> None:
        images = self._model._planar(_finite(block))
        plan = self._model._plan(images, out.dtype)
        if math.prod(plan.shape) != out.size:
            raise ValueError("The parameters of ConvFeatures have changed since it was fitted. Fit it again.")
        apply(plan, images, out.reshape(plan.shape))


def _finite(block: Block) -> NDArray[Any]:
    """Test the pixels themselves: a rectifier hides an infinity, and pooling may drop an edge."""
    block = dense(block)
    if block.dtype.kind == "f" and not np.isfinite(block).all():
        raise NotFiniteError
    return block

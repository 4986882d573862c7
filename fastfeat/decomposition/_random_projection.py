"""Random projections, which keep distances without looking at the data."""

import math
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
import scipy.linalg
import scipy.sparse
from numpy.typing import NDArray
from sklearn.exceptions import DataDimensionalityWarning
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.random import sample_without_replacement

from fastfeat._base import BlockTransform
from fastfeat._config import require_memory
from fastfeat._passes import Weights, check_first_rows, summarize
from fastfeat._results import BlockMap, as_configured, to_sparse
from fastfeat.decomposition._projection import LinearTransformer
from fastfeat.decomposition._random_maps import DenseMap, HadamardMap, SparseMap, hadamard_entries
from fastfeat.exceptions import NotFiniteError, warn
from fastfeat.io._source import Block, Source, Wanted, dense
from fastfeat.linalg._affine import Affine, is_slim
from fastfeat.linalg._dense import blas_for

_MOST_PACKED = 1 << 13  # weights that are quick to lay out as a dense matrix in each call
_DRAW_VALUES = 1 << 18


def johnson_lindenstrauss_min_dim(n_samples: Any, *, eps: Any = 0.1) -> Any:
    """Return how many random components keep all squared distances within a factor of 1 ± `eps`.

    This is the bound of Dasgupta and Gupta, rounded down as in scikit-learn. It makes a failure of any one
    pair about as rare as 1 / `n_samples` squared, and does not depend on the number of columns.

    Parameters
    ----------
    n_samples : int or array
    eps : float or array, default=0.1
        Between 0 and 1.

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.johnson_lindenstrauss_min_dim(1_000_000, eps=[0.5, 0.1])
    array([  663, 11841])
    """
    counts, eps = np.asarray(n_samples, np.float64), np.asarray(eps, np.float64)
    if not ((eps > 0) & (eps < 1)).all():
        raise ValueError(f"eps must lie strictly between 0 and 1; got {eps}.")
    if not ((counts >= 1) & (counts < np.inf)).all():
        raise ValueError(f"n_samples must be finite and at least 1; got {n_samples}.")
    bound = 4 * np.log(counts) / (eps**2 / 2 - eps**3 / 3)
    if not (bound < 2.0**63).all():
        raise ValueError(f"eps={eps} is too small: the number of components overflows.")
    return bound.astype(np.int64)


def _count_rows(block: Block, _: Weights) -> int:
    if not np.isfinite(block if isinstance(block, np.ndarray) else block.data).all():
        raise NotFiniteError
    return block.shape[0]


class _RandomProjection(LinearTransformer):
    """A subclass supplies `_draw`, which sees only the shape, and `_own_map`."""

    _affine = None  # it is one, but as a dense matrix it would cost more than it does by itself

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        "n_components": [Interval(Integral, 1, None, closed="left"), StrOptions({"auto"})],
        "eps": [Interval(Real, 0, None, closed="neither")],
        "compute_inverse_components": ["boolean"],
        "random_state": ["random_state"],
    }

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        eps: float = 0.1,
        compute_inverse_components: bool = False,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.eps = eps
        self.compute_inverse_components = compute_inverse_components
        self.random_state = random_state

    def _draw(self, random: np.random.RandomState, size: int, width: int, dtype: np.dtype[Any]) -> None:
        raise NotImplementedError

    def _own_map(self) -> BlockTransform:
        raise NotImplementedError

    def _matrix(self) -> NDArray[Any]:
        return dense(self.components_)

    def _block_transform(self) -> BlockTransform:
        slim = is_slim(self.n_components_) and self.n_components_ * self.n_features_in_ <= _MOST_PACKED
        return Affine(self._matrix()) if slim else self._own_map()

    def _fit(self, source: Source) -> None:
        width, n_rows = source.columns.width, source.n_rows
        if self.n_components == "auto" and n_rows is None:
            n_rows = summarize(source, _count_rows, label="Count")
        else:
            check_first_rows(source)
        if self.n_components == "auto":
            size = int(johnson_lindenstrauss_min_dim(n_rows, eps=self.eps))
            if not 0 < size <= width:
                raise ValueError(
                    f"eps={self.eps} and n_samples={n_rows} lead to a target dimension of {size}, which is not "
                    f"between 1 and n_features={width}. Raise eps, or set n_components."
                )
        elif (size := int(self.n_components)) > width:
            warn(
                f"n_components={size} is more than the {width} columns, so the data will not get smaller.",
                DataDimensionalityWarning,
            )
        self.n_components_ = size
        self._draw(check_random_state(self.random_state), size, width, source.result_dtype)
        if self.compute_inverse_components:
            self.inverse_components_ = self._pseudo_inverse()

    def _pseudo_inverse(self) -> NDArray[Any]:
        size, width = self.n_components_, self.n_features_in_
        require_memory(32 * size * width, "The inverse of the projection", "Use fewer components")
        with blas_for(size):
            components = dense(self.components_)
            return scipy.linalg.pinv(components.astype(np.float64)).astype(components.dtype)

    def _block_inverse(self) -> Affine:
        return Affine(
            self.inverse_components_ if hasattr(self, "inverse_components_") else self._pseudo_inverse()
        )

    @property
    def _n_features_out(self) -> int:
        return self.n_components_


class GaussianRandomProjection(_RandomProjection):
    """Project rows on random Gaussian axes. A seed gives the same axes as in scikit-learn.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        "auto" is `johnson_lindenstrauss_min_dim` of the number of rows.
    eps : float, default=0.1
        The share by which "auto" lets a squared distance change.
    compute_inverse_components : bool, default=False
        Store the pseudo-inverse, which `inverse_transform` otherwise computes in each call.
    random_state : int or RandomState, optional

    Attributes
    ----------
    n_components_ : int
    components_ : array of shape (n_components, n_features)
    inverse_components_ : array of shape (n_features, n_components)
        Only with `compute_inverse_components`.

    Examples
    --------
    >>> import numpy as np, fastfeat as ff
    >>> ff.GaussianRandomProjection(eps=0.5).fit_transform(np.eye(100, 5000)).shape
    (100, 221)
    """

    def _draw(self, random: np.random.RandomState, size: int, width: int, dtype: np.dtype[Any]) -> None:
        require_memory(
            size * width * dtype.itemsize,
            f"A Gaussian projection of {width:,} columns to {size:,}",
            "Use SparseRandomProjection or HadamardRandomProjection",
        )
        # Column-major, which is how a sparse row reads it.
        self.components_, step = np.empty((size, width), dtype, order="F"), _DRAW_VALUES // width + 1
        for start in range(0, size, step):
            rows = self.components_[start : start + step]
            rows[:] = random.normal(0, 1 / math.sqrt(size), rows.shape)

    def _own_map(self) -> DenseMap:
        return DenseMap(self.components_)


class SparseRandomProjection(_RandomProjection):
    """Add each column, with random signs, to a few random components.

    Every column reaches the same number of components (Kane and Nelson's block construction), so none is
    lost and a row with one non-zero keeps its length exactly.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        "auto" is `johnson_lindenstrauss_min_dim` of the number of rows.
    density : float or "auto", default="auto"
        The share of components that a column reaches, rounded to a whole number of at least one. "auto" is
        1 / sqrt(n_features); with `n_components="auto"` it is at least `eps / 4`, which sparse rows need.
    eps : float, default=0.1
        The share by which "auto" lets a squared distance change.
    dense_output : bool, default=False
        Return an array for sparse input too.
    compute_inverse_components : bool, default=False
        Store the pseudo-inverse, which `inverse_transform` otherwise computes in each call.
    random_state : int or RandomState, optional

    Attributes
    ----------
    n_components_ : int
    components_ : CSR matrix of shape (n_components, n_features)
    density_ : float
    inverse_components_ : array of shape (n_features, n_components)
        Only with `compute_inverse_components`.

    Examples
    --------
    >>> import numpy as np, fastfeat as ff
    >>> short = ff.SparseRandomProjection(200).fit_transform(np.eye(3, 5000))
    >>> np.linalg.norm(short, axis=1)
    array([1., 1., 1.])
    """

    _parameter_constraints: ClassVar = _RandomProjection._parameter_constraints | {
        "density": [Interval(Real, 0, 1, closed="right"), StrOptions({"auto"})],
        "dense_output": ["boolean"],
    }

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        density: float | str = "auto",
        eps: float = 0.1,
        dense_output: bool = False,
        compute_inverse_components: bool = False,
        random_state: Any = None,
    ) -> None:
        super().__init__(
            n_components,
            eps=eps,
            compute_inverse_components=compute_inverse_components,
            random_state=random_state,
        )
        self.density = density
        self.dense_output = dense_output

    def _draw(self, random: np.random.RandomState, size: int, width: int, dtype: np.dtype[Any]) -> None:
        automatic = max(width**-0.5, self.eps / 4 if self.n_components == "auto" else 0)
        reach = max(1, round(size * (automatic if isinstance(self.density, str) else self.density)))
        require_memory(
            40 * reach * width,
            f"A sparse projection of {width:,} columns with {reach:,} entries each",
            "Lower density, or use HadamardRandomProjection",
        )
        # One entry in each of `reach` bands of the components; the lowest bit of a draw is its sign.
        index = np.int32 if max(reach * width, 2 * size) < 2**31 else np.int64
        edges = 2 * (np.arange(reach + 1) * size // reach)
        draws: Any = np.column_stack(
            [random.randint(*band, width, index) for band in pairwise(edges)]
        ).ravel()
        values = np.array([1, -1], dtype)[draws & 1] / math.sqrt(reach)
        starts = np.arange(width + 1, dtype=index) * reach
        self.components_ = as_configured(scipy.sparse.csc_array((values, draws >> 1, starts), (size, width)))
        self.density_ = reach / size

    def _own_map(self) -> SparseMap:
        return SparseMap(self.components_)

    def _wanted(self, fitted: bool) -> Wanted:
        return Wanted(sparse=not self.dense_output)

    def _block_map(self, source: Source) -> BlockMap | None:
        if source.stored_sparse and not self.dense_output:
            return to_sparse(self._own_map().sparse, self.n_components_, source)
        return None


class HadamardRandomProjection(_RandomProjection):
    """Flip the signs of random columns, and keep random entries of each row's Hadamard transform.

    It mixes every column into every component, as a Gaussian projection does, but stores no matrix and
    takes about log2(n_components) additions a value. Rows may have any width.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        "auto" is `johnson_lindenstrauss_min_dim` of the number of rows.
    eps : float, default=0.1
        The share by which "auto" lets a squared distance change.
    compute_inverse_components : bool, default=False
        Store the pseudo-inverse, which `inverse_transform` otherwise computes in each call.
    random_state : int or RandomState, optional

    Attributes
    ----------
    n_components_ : int
    signs_ : array of shape (n_features,)
    indices_ : array of shape (n_components,)
        The rows of the Hadamard matrix that are kept.
    components_ : array of shape (n_components, n_features)
        The same projection as a matrix, built whenever it is read.
    inverse_components_ : array of shape (n_features, n_components)
        Only with `compute_inverse_components`.

    Examples
    --------
    >>> import numpy as np, fastfeat as ff
    >>> np.abs(ff.HadamardRandomProjection(4).fit_transform(np.eye(1, 1000)))
    array([[0.5, 0.5, 0.5, 0.5]])
    """

    def _draw(self, random: np.random.RandomState, size: int, width: int, dtype: np.dtype[Any]) -> None:
        self.signs_ = np.array([1, -1], dtype)[random.randint(0, 2, width, np.int8)]
        order = 1 << (max(size, width) - 1).bit_length()
        self.indices_ = np.sort(sample_without_replacement(order, size, random_state=random)).astype(np.int64)

    @property
    def components_(self) -> NDArray[Any]:
        self._require_fitted()
        size, width = self.n_components_, self.n_features_in_
        require_memory(10 * size * width, "The projection as a matrix", "transform does not need it")
        return hadamard_entries(self.indices_, np.arange(width)) * (self.signs_ / math.sqrt(size))

    def _matrix(self) -> NDArray[Any]:
        return self._own_map().matrix()

    def _own_map(self) -> HadamardMap:
        return HadamardMap(self.signs_, self.indices_)

"""Sparse codes over a given dictionary."""

from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints

from fastfeat._passes import check_first_rows, transform_rows
from fastfeat._results import BlockMap, as_configured, to_sparse, whole_result
from fastfeat.decomposition._encoder import ALGORITHMS, Coding, Encoder, Thresholder, encoder_for
from fastfeat.decomposition._projection import LinearTransformer, checked_rows
from fastfeat.io._scan import open_source
from fastfeat.io._source import Source
from fastfeat.linalg._affine import Affine

_RULES = {
    "algorithm": [StrOptions(ALGORITHMS)],
    "n_nonzero_coefs": [Interval(Integral, 1, None, closed="left"), None],
    "alpha": [Interval(Real, 0, None, closed="left"), None],
    "tol": [Interval(Real, 0, None, closed="left"), None],
    "max_iter": [Interval(Integral, 0, None, closed="left")],
}


def sparse_encode(
    X: Any,
    dictionary: Any,
    *,
    gram: Any = None,
    cov: Any = None,
    algorithm: str = "lasso_lars",
    n_nonzero_coefs: int | None = None,
    alpha: float | None = None,
    copy_cov: bool = True,
    init: Any = None,
    max_iter: int = 1000,
    n_jobs: int | None = None,
    check_input: bool = True,
    verbose: int = 0,
    positive: bool = False,
    tol: float | None = None,
    sparse_output: bool = False,
    out: Any = None,
) -> Any:
    """Write each row as a combination of a few atoms: `X` is near `codes @ dictionary`.

    Parameters
    ----------
    X : array, frame, sparse matrix, path, iterator of blocks, or callable returning one
    dictionary : array of shape (n_atoms, n_features)
        Atoms may have any length, and may repeat.
    algorithm : {"lasso_lars", "lasso_cd", "lars", "omp", "ormp", "threshold"}, default="lasso_lars"
        Both lassos minimise `|x - code @ dictionary|^2 / 2 + alpha |code|_1` exactly, and "lars" is least
        angle regression. Matching pursuit adds the atom nearest in angle to the residual ("omp"), or the one
        that lowers the residual most ("ormp"). "threshold" shrinks `X @ dictionary.T` by `alpha`.
    n_nonzero_coefs : int, optional
        The most atoms in a code, for "omp", "ormp" and "lars". By default a tenth of the features, or no
        limit if `tol` is given.
    alpha : float, optional
        For the lassos and "threshold". By default 1.
    max_iter : int, default=1000
        The most atoms that may enter or leave on the way to a lasso code; for "lasso_cd", per atom.
    positive : bool, default=False
        Allow no negative coefficient, with the lassos and "threshold".
    tol : float, optional
        Matching pursuit stops once the squared length of a row's residual is at most this.
    sparse_output : bool, default=False
        Return a CSR matrix, in memory even if `X` is Dask's.
    out : path or array, optional
        A file or an array, to which dense codes are streamed.
    gram, cov, copy_cov, init, n_jobs, check_input, verbose
        Accepted for scikit-learn's sake. They have no effect.

    Returns
    -------
    array or CSR matrix of shape (n_samples, n_atoms)

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.sparse_encode([[2, 2], [3, 0]], [[1, 0], [0, 1], [1, 1]], algorithm="omp", n_nonzero_coefs=1)
    array([[0., 0., 2.],
           [3., 0., 0.]])
    """
    options: dict[str, Any] = {
        "algorithm": algorithm,
        "n_nonzero_coefs": n_nonzero_coefs,
        "alpha": alpha,
        "tol": tol,
        "max_iter": max_iter,
        "positive": positive,
    }
    rules = _RULES | {"positive": ["boolean"], "sparse_output": ["boolean"]}
    validate_parameter_constraints(rules, options | {"sparse_output": sparse_output}, "sparse_encode")
    coding, source = Coding(**options), open_source(X)
    step = encoder_for(checked_rows(dictionary, "dictionary", source.columns.width), coding)
    if sparse_output:
        if out is not None:
            raise ValueError("out takes dense codes, so it cannot be combined with sparse_output=True.")
        return as_configured(whole_result(source.mapped(*to_sparse(step.sparse, step.width, source))))
    return transform_rows(source, step, step.width, out, label="Encode")


class Coder(LinearTransformer):
    """Transforms rows into their codes over the atoms `_atoms()`."""

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {
        **{f"transform_{name}": rule for name, rule in _RULES.items()},
        **{name: ["boolean"] for name in ("split_sign", "positive_code", "sparse_output")},
        "n_jobs": [Integral, None],
    }

    _affine = None

    def _atoms(self) -> NDArray[Any]:
        raise NotImplementedError

    def _coding(self, default_alpha: float | None = None) -> Coding:
        return Coding(
            self.transform_algorithm,
            self.transform_n_nonzero_coefs,
            default_alpha if self.transform_alpha is None else self.transform_alpha,
            self.transform_tol,
            self.transform_max_iter,
            self.positive_code,
            self.split_sign,
        )

    def _block_transform(self) -> Encoder | Thresholder:
        self._check_parameters()  # those of the transform are often set after the fit
        return encoder_for(self._atoms(), self._coding(getattr(self, "alpha", None)))

    def _block_map(self, source: Source) -> BlockMap | None:
        return (
            to_sparse(self._block_transform().sparse, self._n_features_out, source)
            if self.sparse_output
            else None
        )

    def _block_inverse(self) -> Affine:
        atoms = self._atoms()
        return Affine((np.vstack([atoms, -atoms]) if self.split_sign else atoms).T)

    @property
    def _n_features_out(self) -> int:
        return len(self._atoms()) * (2 if self.split_sign else 1)


class SparseCoder(Coder):
    """Transform rows into sparse codes over a fixed dictionary. It needs no `fit`.

    Parameters
    ----------
    dictionary : array of shape (n_atoms, n_features)
    transform_algorithm : {"omp", "ormp", "lasso_lars", "lasso_cd", "lars", "threshold"}, default="omp"
    transform_n_nonzero_coefs, transform_alpha, transform_max_iter, transform_tol, positive_code, sparse_output
        As in `sparse_encode`.
    split_sign : bool, default=False
        Return the positive parts of the codes, followed by the sizes of the negative parts.
    n_jobs : int, optional
        Has no effect; see `set_config`.

    Attributes
    ----------
    n_components_ : int
        The number of atoms.

    Examples
    --------
    >>> import numpy as np, fastfeat as ff
    >>> coder = ff.SparseCoder(np.eye(3), transform_algorithm="lasso_lars", transform_alpha=1)
    >>> coder.transform([[4, -0.5, -2]])
    array([[ 3.,  0., -1.]])
    """

    def __init__(
        self,
        dictionary: Any,
        *,
        transform_algorithm: str = "omp",
        transform_n_nonzero_coefs: int | None = None,
        transform_alpha: float | None = None,
        split_sign: bool = False,
        n_jobs: int | None = None,
        positive_code: bool = False,
        transform_max_iter: int = 1000,
        transform_tol: float | None = None,
        sparse_output: bool = False,
    ) -> None:
        self.dictionary = dictionary
        self.transform_algorithm = transform_algorithm
        self.transform_n_nonzero_coefs = transform_n_nonzero_coefs
        self.transform_alpha = transform_alpha
        self.split_sign = split_sign
        self.n_jobs = n_jobs
        self.positive_code = positive_code
        self.transform_max_iter = transform_max_iter
        self.transform_tol = transform_tol
        self.sparse_output = sparse_output

    def _atoms(self, width: int | None = None) -> NDArray[Any]:
        return checked_rows(self.dictionary, "dictionary", width)

    def _fit(self, source: Source) -> None:
        self._coding()
        self.n_components_ = len(self._atoms(source.columns.width))
        check_first_rows(source)

    def _require_fitted(self) -> None:
        pass

    def _with_same_columns(self, source: Source) -> Source:
        if self.__sklearn_is_fitted__():
            super()._with_same_columns(source)
        self._atoms(source.columns.width)
        return source

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        return tags

"""The power of each column that makes it most nearly normal."""

from typing import Any, ClassVar

import numpy as np
from sklearn.utils._param_validation import StrOptions

from fastfeat._passes import require_many_passes
from fastfeat.exceptions import warn_not_converged
from fastfeat.io._source import Block, Blocks, Source, dense
from fastfeat.linalg._power_map import PowerMap, refuse_cells
from fastfeat.preprocessing._columnwise import ColumnStep
from fastfeat.stats._columns import ColumnMoments
from fastfeat.stats._power import PowerFit, fit_powers

INVERSE_BYTES = 128  # that undoing a power allocates for each value


def _positive(block: Block) -> Block:
    block = dense(block)
    refuse_cells(
        "The Box-Cox transformation can only be applied to strictly positive data", block <= 0, block
    )
    return block


class _BoxCoxMap(PowerMap):
    def __call__(self, block: Block, out: Any) -> None:
        super().__call__(_positive(block), out)


def checked(fit: PowerFit, source: Source) -> PowerFit:
    """Raise for a column that no power can hold, and warn of one whose search stopped short."""
    if not (finite := np.isfinite(fit.deviation)).all():
        label = source.columns.label(int(finite.argmin()))
        raise ValueError(f"The values of {label} are so large that their powers overflow. Rescale them.")
    if not fit.converged.all():
        label = source.columns.label(int(fit.converged.argmin()))
        warn_not_converged(f"The search for the power of {label} stopped after {fit.n_steps} steps.")
    return fit


class PowerTransformer(ColumnStep):
    """Raise each column to the power under which it is most likely to be normal.

    A power is never so strong that it would merge distinct values or overflow. A constant column keeps the power 1.

    Parameters
    ----------
    method : {"yeo-johnson", "box-cox"}, default="yeo-johnson"
        Box-Cox takes only positive values.
    standardize : bool, default=True
        Give the result a mean of 0 and a variance of 1.
    copy : bool
        Without effect: the input is never modified.

    Attributes
    ----------
    lambdas_ : array of shape (n_features,)
    n_iter_ : int
        Newton steps, each a pass over the rows.
    converged_ : bool

    Examples
    --------
    >>> import fastfeat as ff
    >>> ff.PowerTransformer("box-cox").fit_transform([[1], [10], [100], [1000]]).ravel().round(3)
    array([-1.342, -0.447,  0.447,  1.342])
    """

    _parameter_constraints: ClassVar = {
        "method": [StrOptions({"yeo-johnson", "box-cox"})],
        "standardize": ["boolean"],
        "copy": ["boolean"],
    }

    def __init__(self, method: str = "yeo-johnson", *, standardize: bool = True, copy: bool = True) -> None:
        self.method = method
        self.standardize = standardize
        self.copy = copy

    def _fit(self, source: Source) -> None:
        require_many_passes(source, "PowerTransformer")
        box_cox, moments = self.method == "box-cox", ColumnMoments.of_source(source)
        if box_cox and (moments.low <= 0).any():  # read again, to name the cell
            ColumnMoments.of_source(source.mapped(_positive, Blocks(source.columns, source.dtype)))
        fit = checked(fit_powers(source, moments, 0.0 if box_cox else 1.0, not self.standardize), source)
        self._curves, self._mean, self._deviation, n_steps, converged = fit
        self.lambdas_, self.n_iter_ = fit.curves.lambdas.copy(), max(n_steps, 1)
        self.converged_ = bool(converged.all())

    def _block_transform(self) -> PowerMap:
        curves = self._curves.at(self.lambdas_)
        rules = curves.rules(self._mean, self._deviation) if self.standardize else curves.textbook().rules()
        return (_BoxCoxMap if self.method == "box-cox" else PowerMap)(rules)

    def inverse_transform(self, X: Any, out: Any = None) -> Any:
        """Undo the transform of any source. A value that it cannot give is refused."""
        source = self._open_result(X)
        return self._undo(source, self._block_transform().invert, out, INVERSE_BYTES * self.n_features_in_)

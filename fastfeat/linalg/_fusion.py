"""Several affine block transforms as one matrix."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.exceptions import NotFiniteError
from fastfeat.io._source import Block
from fastfeat.linalg._affine import Affine
from fastfeat.linalg._centre import Centre


class Fused:
    """Takes steps of which at least one is an `Affine`, and the others `Columnwise`."""

    def __init__(self, steps: Sequence[Any]) -> None:
        self._steps, self.width = steps, steps[-1].width
        first = next(i for i, step in enumerate(steps) if isinstance(step, Affine))
        # The first matrix's centre, traced back to the input, lies among the rows: shifting by it loses nothing.
        axes, anchor = steps[first].axes, np.add(*steps[first].centre, dtype=np.float64)
        for step in reversed(steps[:first]):
            axes, anchor = axes * step.scale, step.centre.coarse + (anchor - step.bias) / step.scale
            if step.width < step.n_inputs:
                wide_axes, wide_anchor = np.zeros((len(axes), step.n_inputs)), np.zeros(step.n_inputs)
                wide_axes[:, step.columns], wide_anchor[step.columns] = axes, anchor
                axes, anchor = wide_axes, wide_anchor
        for step in steps[first + 1 :]:
            axes = step.along(axes.T).T
        centre = image = Centre(anchor, np.zeros_like(anchor))
        for step in steps:
            image = step.at(image)
        self._matrix = Affine(axes, centre, np.add(*image))
        self.light = self._matrix.light

    def for_rows(self, n_rows: int) -> "Fused":
        twin = copy.copy(self)
        twin._matrix = self._matrix.for_rows(n_rows)
        return twin

    def __call__(self, block: Block, out: NDArray[Any]) -> None:
        try:
            self._matrix(block, out)
        except NotFiniteError:  # perhaps in a column that a step drops, which a product with zero does not
            for step in self._steps[:-1]:
                step(block, block := np.empty((block.shape[0], step.width)))
            self._steps[-1](block, out)

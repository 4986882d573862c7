"""One step of online dictionary learning (Mairal, Bach, Ponce and Sapiro, 2009)."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._buffers import aligned, round_up
from fastfeat._passes import Weights
from fastfeat.decomposition._encoder import PADDING, Encoder, unit_rows
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._source import FLOAT64, Block, dense
from fastfeat_kernels.extraction.dictionary import add_codes, update_atoms

# Step t counts in proportion to t to this power, because earlier codes came from worse atoms.
FORGETTING = 6
_IDLE_ROWS_PER_ATOM = 16  # an atom that this many rows for each atom have passed over is dead
_N_SPARES = 16
_STRIP_VALUES = 1 << 18


def _padded(rows: NDArray[Any]) -> NDArray[Any]:
    """Return a copy in the kernels' layout."""
    copy = aligned((len(rows), round_up(rows.shape[1], PADDING)), FLOAT64)
    copy[:, : rows.shape[1]] = rows
    return copy


@dataclass(frozen=True)
class CodeSums:
    """What a batch of rows and their codes say about the atoms."""

    n_rows: int
    usage: NDArray[Any]  # codes' codes
    targets: NDArray[Any]  # codes' rows, padded
    cost: float
    worst: NDArray[Any]  # the rows with the largest residuals, worst first
    errors: NDArray[Any]  # their squared residuals

    def __add__(self, other: "CodeSums") -> "CodeSums":
        errors = np.append(self.errors, other.errors)
        kept = np.argsort(-errors, kind="stable")[:_N_SPARES]
        sums = self.usage + other.usage, self.targets + other.targets, self.cost + other.cost
        return CodeSums(
            self.n_rows + other.n_rows, *sums, np.vstack([self.worst, other.worst])[kept], errors[kept]
        )

    @classmethod
    def of_block(
        cls, atoms: NDArray[Any], encoder: Encoder, alpha: float, block: Block, _: Weights = None
    ) -> "CodeSums":
        (values, used, starts), atoms = encoder.codes(block), _padded(atoms)
        usage, targets = np.zeros((len(atoms),) * 2), aligned(atoms.shape, FLOAT64)
        errors, step = np.empty(block.shape[0]), _STRIP_VALUES // atoms.shape[1] + 1
        for start in range(0, len(errors), step):
            rows = _padded(dense(block[start : start + step]))
            add_codes(values, used, starts[start:], atoms, rows, usage, targets)
            np.einsum("ij,ij->i", rows, rows, out=errors[start : start + step])
        cost = errors.sum() / 2 + alpha * np.abs(values).sum()
        if not np.isfinite(cost + usage.trace()):
            raise NotFiniteError
        worst = np.argsort(-errors, kind="stable")[:_N_SPARES]
        return cls(len(errors), usage, targets, float(cost), dense(block[worst]), errors[worst])


def step(
    atoms: NDArray[Any],
    history: tuple[NDArray[Any], NDArray[Any], NDArray[Any]] | None,
    sums: CodeSums,
    n_steps: int,
    positive: bool,
) -> tuple[NDArray[Any], tuple[NDArray[Any], NDArray[Any], NDArray[Any]]]:
    """Return the atoms and their history after step `n_steps`, counting from 1. `sums` is used up.

    The history is the discounted usage and targets, and for how many rows each atom has been idle.
    """
    usage, targets, idle = sums.usage, sums.targets, np.where(sums.usage.diagonal() > 0, 0, sums.n_rows)
    if history is not None:
        discount = (1 - 1 / n_steps) ** FORGETTING
        usage += discount * history[0]
        targets += discount * history[1]
        idle += np.where(idle > 0, history[2], 0)
    moved = _padded(atoms)
    update_atoms(usage, targets, positive, moved)
    moved = moved[:, : atoms.shape[1]]

    dead = np.flatnonzero((idle >= _IDLE_ROWS_PER_ATOM * len(atoms)) | ~moved.any(axis=1))
    if dead.size:
        spares = as_atoms(sums.worst[sums.errors > 0], positive)
        dead = dead[: len(spares)]
        moved[dead] = spares[: len(dead)]
        usage[dead] = usage[:, dead] = targets[dead] = idle[dead] = 0
    return moved, (usage, targets, idle)


def as_atoms(rows: NDArray[Any], positive: bool) -> NDArray[Any]:
    """Return the rows that can serve as atoms, at length 1."""
    atoms, lengths = unit_rows(np.maximum(rows, 0) if positive else rows)
    return atoms[lengths > 0]

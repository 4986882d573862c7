"""Greedy search over subsets, and its checkpoint."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.feature_selection._evaluation.scorers import Scorer
from fastfeat.feature_selection._evaluation.task import Candidates
from fastfeat.io._atomic import atomic_file

Step = dict[str, Any]
Unit = tuple[int, ...]  # columns that move together

_CHECKPOINT_FORMAT = 1


def first_best(scores: NDArray[Any]) -> int:
    """Return the first candidate whose mean score is the highest, up to rounding."""
    means = scores.mean(axis=1)
    if np.isnan(best := np.fmax.reduce(means)):
        raise ValueError("Every candidate scored NaN. The folds may be too small for this scorer.")
    return int((means >= best - (1e-12 * abs(best) if np.isfinite(best) else 0)).argmax())


@dataclass
class Search:
    """Moves one unit a step. `history` is its whole state, so a search resumes from it."""

    scorer: Scorer
    units: list[Unit]
    fixed: Unit
    forward: bool
    costs: NDArray[Any]
    budget: float
    history: list[Step] = field(default_factory=list)

    @property
    def subset(self) -> Unit:
        if self.history:
            return tuple(self.history[-1]["subset"])
        return tuple(sorted(self.fixed + (() if self.forward else sum(self.units, ()))))

    def cost(self, columns: Any) -> float:
        return float(self.costs[list(columns)].sum())

    def best_move(self, adding: bool, largest: int, smallest: int, barred: Any = ()) -> Step | None:
        """Return the best step that keeps the subset within the sizes and, if it adds, the budget."""
        subset = self.subset
        members = set(subset)
        room = largest - len(subset) if adding else len(subset) - max(smallest, 1)
        moves = [
            u for u in self.units if (u[0] in members) != adding and len(u) <= room and list(u) != barred
        ]
        if adding and self.budget < np.inf:
            moves = [u for u in moves if self.cost(subset + u) <= self.budget * (1 + 1e-12)]
        elif self.budget < np.inf:  # what could never be afforded goes first
            moves = [u for u in moves if self.cost(self.fixed + u) > self.budget * (1 + 1e-12)] or moves
        if not moves:
            return None
        candidates = Candidates(subset, moves, adding)
        scores = self.scorer(candidates)
        best = first_best(scores)
        return {
            "action": "add" if adding else "remove",
            "columns": list(moves[best]),
            "subset": (chosen := candidates.subset(best)),
            "score": float(scores[best].mean()),
            "fold_scores": scores[best].tolist(),
            "cost": self.cost(chosen),
        }

    def float_back(self) -> None:
        """Undo other moves for as long as that beats the current subset and the best seen of that size."""
        barred = self.history[-1]["columns"]
        while step := self.best_move(not self.forward, len(self.costs), 1, barred):
            rivals = [self.history[-1], *(s for s in self.history if len(s["subset"]) == len(step["subset"]))]
            record = max(rival["score"] for rival in rivals)
            if len(rivals) == 1 or not step["score"] > record + 1e-12 * abs(record):
                return
            self.history.append(step)


def save_checkpoint(path: Path, identity: str, history: list[Step]) -> None:
    with atomic_file(path) as file:
        file.write(
            json.dumps({"format": _CHECKPOINT_FORMAT, "identity": identity, "history": history}).encode()
        )


def resume(search: Search, path: Path, identity: str) -> None:
    """Take up a checkpoint's history, if the settings are the same and its last subset still scores the same."""
    try:
        stored = json.loads(path.read_bytes())
        same = (stored["format"], stored["identity"]) == (_CHECKPOINT_FORMAT, identity)
        last = stored["history"][-1]
        subset, scores = tuple(last["subset"]), last["fold_scores"]
    except (ValueError, LookupError, TypeError) as error:
        raise ValueError(
            f"{path} is not a checkpoint of a search. Choose another path, or delete it."
        ) from error
    if not (
        same
        and np.allclose(search.scorer(Candidates((), [subset], True))[0], scores, rtol=1e-6, equal_nan=True)
    ):
        raise ValueError(
            f"{path} comes from other data or settings, or the estimator or cv has no fixed random_state. "
            "Delete it to start again."
        )
    search.history = stored["history"]

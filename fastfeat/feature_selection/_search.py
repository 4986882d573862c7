"""Greedy search over subsets."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastfeat._progress import Progress
from fastfeat.exceptions import warn
from fastfeat.feature_selection._constraints import Constraints, Unit, can_total
from fastfeat.feature_selection._evaluation.scorers import Scorer
from fastfeat.feature_selection._evaluation.task import Candidates

Step = dict[str, Any]


def first_best(scores: NDArray[Any]) -> int:
    """Return the first candidate whose mean score is the highest, up to rounding."""
    means = scores.sum(axis=1) / scores.shape[1]
    if np.isnan(best := np.fmax.reduce(means)):
        raise ValueError("Every candidate scored NaN. The folds may be too small for this scorer.")
    return int((means >= best - (1e-12 * abs(best) if np.isfinite(best) else 0)).argmax())


class Goal(NamedTuple):
    """Where a search stops, and which of its subsets it returns."""

    size: int  # the search goes no further
    exact: bool = False  # the user asked for this size
    tol: float | None = None  # stop at a step that gains less
    any_size: bool = False  # return the best subset on the way

    @classmethod
    def of(
        cls, wanted: int | None, tol: float | None, penalised: bool, forward: bool, constraints: Constraints
    ) -> "Goal":
        width, n_fixed = len(constraints.costs), len(constraints.fixed)
        if forward and (tol or 0) < 0:
            raise ValueError("tol must be strictly positive when doing forward selection")
        if wanted is not None:
            if n_fixed > wanted:
                raise ValueError(f"n_features_to_select={wanted} is less than the {n_fixed} fixed_features.")
            if constraints.grouped and not can_total(map(len, constraints.units), wanted - n_fixed):
                raise ValueError(
                    f"No choice of whole feature_groups comes to n_features_to_select={wanted} columns. "
                    "It counts columns, not groups."
                )
            return cls(wanted, exact=True)
        if tol is not None:
            return cls(width - 1 if forward else 1, tol=tol)
        if penalised or constraints.budget < np.inf:
            return cls(width if forward else 1, any_size=True)
        return cls(max(width // 2 if forward else width - width // 2, n_fixed))


@dataclass
class Search:
    """Moves one unit a step. `history` is its whole state, so a search resumes from it."""

    scorer: Scorer
    constraints: Constraints
    goal: Goal
    forward: bool
    floating: bool
    history: list[Step] = field(default_factory=list)

    @cached_property
    def start(self) -> Unit:
        return self.constraints.fixed if self.forward else tuple(range(len(self.constraints.costs)))

    @property
    def subset(self) -> Unit:
        return tuple(self.history[-1]["subset"]) if self.history else self.start

    def fold_scores(self, subset: Unit) -> NDArray[Any]:
        return self.scorer(Candidates((), [subset], adding=True))[0]

    def run(self, after_step: Callable[["Search"], None] | None = None) -> list[int]:
        """Walk to the goal, and return the chosen subset."""
        with Progress("Search", abs(self.goal.size - len(self.subset)), "steps") as progress:
            while step := self._next_step():
                self.history.append(step)
                if self.floating:
                    self._float_back()
                if after_step:
                    after_step(self)
                progress.advance(1)
        chosen = self._choice()
        if self.goal.exact and len(chosen) != self.goal.size:
            warn(
                f"The budget left {len(chosen)} columns, not n_features_to_select={self.goal.size}.",
                UserWarning,
            )
        return chosen

    def _next_step(self) -> Step | None:
        size, tol, moves = len(self.subset), self.goal.tol, self._moves(self.forward)
        if not self.constraints.affordable(self.subset):  # then columns must go, whatever the goal
            moves = [unit for unit in moves if len(unit) < size]
            return self._best(self._towards_goal(moves) or moves, adding=False)
        step = self._best(self._towards_goal(moves), self.forward)
        return None if step and tol is not None and step["score"] - self._score_to_beat() < tol else step

    def _score_to_beat(self) -> float:
        if self.history:
            return self.history[-1]["score"]
        # As in scikit-learn, a backward search always takes its first step.
        return float(self.fold_scores(self.start).mean()) if self.forward and self.start else -np.inf

    def _moves(self, adding: bool) -> list[Unit]:
        members = set(self.subset)
        return [unit for unit in self.constraints.units if (unit[0] in members) != adding]

    def _towards_goal(self, moves: list[Unit]) -> list[Unit]:
        """Keep the moves that do not pass the goal's size, nor put an exact one out of reach."""
        room = (self.goal.size - len(self.subset)) * (1 if self.forward else -1)
        sizes = list(map(len, moves))
        allowed = {size for size in sizes if size <= room}
        if self.goal.exact and self.constraints.grouped:
            places = {size: sizes.index(size) for size in allowed}
            allowed = {s for s, i in places.items() if can_total(sizes[:i] + sizes[i + 1 :], room - s)}
        return [unit for unit in moves if len(unit) in allowed]

    def _within_budget(self, moves: list[Unit], adding: bool) -> list[Unit]:
        subset, limits = self.subset, self.constraints
        if limits.budget == np.inf:
            return moves
        if adding:
            return [unit for unit in moves if limits.affordable(subset + unit)]
        # What could never be afforded goes first.
        return [unit for unit in moves if not limits.affordable(limits.fixed + unit)] or moves

    def _best(self, moves: list[Unit], adding: bool, optional: bool = False) -> Step | None:
        if not (moves := self._within_budget(moves, adding)):
            return None
        candidates = Candidates(self.subset, moves, adding)
        scores = self.scorer(candidates)
        if optional and np.isnan(scores).any(axis=1).all():
            return None
        best = first_best(scores)
        return {
            "action": "add" if adding else "remove",
            "columns": list(moves[best]),
            "subset": (chosen := candidates.subset(best)),
            "score": float(scores[best].sum()) / scores.shape[1],
            "fold_scores": scores[best].tolist(),
            "cost": self.constraints.cost(chosen),
        }

    def _float_back(self) -> None:
        """Undo other moves for as long as that beats the current subset and the best seen of that size."""
        barred, adding = tuple(self.history[-1]["columns"]), not self.forward
        while True:
            size = len(self.subset)
            moves = [unit for unit in self._moves(adding) if unit != barred and (adding or len(unit) < size)]
            if not (step := self._best(moves, adding, optional=True)):
                return
            rivals = [self.history[-1], *(s for s in self.history if len(s["subset"]) == len(step["subset"]))]
            record = max(rival["score"] for rival in rivals)
            if len(rivals) == 1 or not step["score"] > record + 1e-12 * abs(record):
                return
            self.history.append(step)

    def _choice(self) -> list[int]:
        start_allowed = bool(self.start) and self.constraints.affordable(self.start)
        steps = [step for step in self.history if self.constraints.affordable(step["subset"])]
        if not self.goal.any_size:
            steps = [step for step in steps if len(step["subset"]) == len(self.subset)]
        elif start_allowed:
            steps.insert(0, {"subset": list(self.start), "fold_scores": self.fold_scores(self.start)})
        if steps:
            steps.sort(key=lambda step: len(step["subset"]))
            return steps[first_best(np.array([step["fold_scores"] for step in steps]))]["subset"]
        if not start_allowed:
            raise ValueError("No subset fits within n_features_to_select and the budget.")
        return list(self.start)

"""Which subsets a search may visit: fixed columns, groups and a budget."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastfeat.io._source import Columns

Unit = tuple[int, ...]  # columns that move together


class Constraints(NamedTuple):
    fixed: Unit
    units: list[Unit]  # all the other columns
    costs: NDArray[Any]
    budget: float

    @classmethod
    def resolve(
        cls, columns: Columns, fixed_features: Any, feature_groups: Any, costs: Any, budget: float | None
    ) -> "Constraints":
        fixed, units = _units(columns, fixed_features, feature_groups)
        resolved = cls(fixed, units, _costs(columns, costs), np.inf if budget is None else budget)
        if not resolved.affordable(fixed):
            raise ValueError(f"The fixed_features alone cost more than {budget=}.")
        return resolved

    @property
    def grouped(self) -> bool:
        return len(self.fixed) + len(self.units) < len(self.costs)

    def cost(self, columns: Iterable[int]) -> float:
        return float(self.costs[list(columns)].sum())

    def affordable(self, columns: Iterable[int]) -> bool:
        return self.budget == np.inf or self.cost(columns) <= self.budget * (1 + 1e-12)


def can_total(sizes: Iterable[int], total: int) -> bool:
    """Return whether some of the sizes add up to exactly `total`."""
    sums = 1  # bit n is set if n can be made
    for size in sizes:
        sums |= sums << size
    return total >= 0 and bool(sums >> total & 1)


def _units(columns: Columns, fixed_features: Any, feature_groups: Any) -> tuple[Unit, list[Unit]]:
    fixed = set(columns.positions(() if fixed_features is None else fixed_features))
    groups = [tuple(sorted(columns.positions(group))) for group in feature_groups or ()]
    grouped = [column for group in groups for column in group]
    if len(set(grouped)) < len(grouped) or not all(groups):
        raise ValueError("feature_groups must not overlap or be empty.")
    units = sorted(groups + [(column,) for column in set(range(columns.width)).difference(grouped)])
    fixed = fixed.union(*(unit for unit in units if not fixed.isdisjoint(unit)))
    return tuple(sorted(fixed)), [unit for unit in units if unit[0] not in fixed]


def _costs(columns: Columns, costs: Any) -> NDArray[Any]:
    if costs is None:
        return np.ones(columns.width)
    values = np.asarray(_aligned(columns, costs) if hasattr(costs, "items") else costs, np.float64)
    if values.shape != (columns.width,) or not ((values >= 0) & (values < np.inf)).all():
        raise ValueError(f"costs must be {columns.width} finite numbers, none negative.")
    return values


def _aligned(columns: Columns, costs: Any) -> list[Any]:
    """Put a dict's or a Series' values in the columns' order. Its keys are names, or else positions."""
    by_key = dict(costs.items())
    by_name = any(isinstance(key, str) for key in by_key)
    if by_name and not columns.names:
        raise ValueError("costs has column names, but X has none. Pass a frame, or costs in column order.")
    if len(by_key) < len(costs):
        raise ValueError("costs lists a column more than once.")
    keys = list(columns.names if by_name and columns.names else range(columns.width))
    if missing := [position for position, key in enumerate(keys) if key not in by_key]:
        raise ValueError(f"costs has no entry for {columns.label(missing[0])}. Give every column a cost.")
    return [by_key[key] for key in keys]

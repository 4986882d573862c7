"""Cross-validation splits, drawn once, and their summaries from one pass."""

import itertools
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import GroupKFold, KFold, StratifiedGroupKFold, StratifiedKFold, check_cv

from fastfeat.io._source import Source
from fastfeat.stats._subsets import summarize_sets

_PLAIN = KFold, StratifiedKFold, GroupKFold, StratifiedGroupKFold


class Folds:
    def __init__(self, splits: list[tuple[NDArray[Any], NDArray[Any]]], n_rows: int, plain: bool) -> None:
        """`plain` promises sorted held-out sets that cover the rows once, each trained on all the others."""
        self.splits, self.n_rows, self._plain = splits, n_rows, plain
        self.tests = [test if plain else np.sort(test) for _, test in splits]

    @classmethod
    def draw(cls, cv: Any, y: NDArray[Any], codes: NDArray[Any] | None, groups: Any) -> "Folds":
        """Split as scikit-learn would, but never through a group. `codes` are the classes to stratify by."""
        if cv is None or isinstance(cv, Integral):
            if (
                groups is None
                and codes is not None
                and (splits := _stratified(codes, 5 if cv is None else int(cv)))
            ):
                return cls(splits, len(y), plain=True)
            kinds = _PLAIN[:2] if groups is None else _PLAIN[2:]
            splitter, y = kinds[codes is not None](5 if cv is None else cv), y if codes is None else codes
        else:
            splitter = check_cv(cv)
        everyone = np.arange(len(y))
        splits = list(splitter.split(everyone[:, None], y, groups))
        if not (plain := type(splitter) in _PLAIN):
            splits = [(everyone[train], everyone[test]) for train, test in splits]  # which may be masks
        if not splits or not all(train.size and test.size for train, test in splits):
            raise ValueError(
                "cv gave no splits, or an empty one. A generator of splits can be used only once."
            )
        return cls(splits, len(y), plain)

    def __len__(self) -> int:
        return len(self.splits)

    def _is_partition(self) -> bool:
        if sum(map(len, self.tests)) != self.n_rows or len(self) < 2:
            return False
        parts = [self.tests, *self.splits]
        return all(
            np.bincount(np.concatenate(part), minlength=self.n_rows).max() == 1 for part in parts
        ) and all(len(train) + len(test) == self.n_rows for train, test in self.splits)

    def summaries(
        self,
        source: Source,
        of_rows: Callable[[NDArray[Any], Any], Any],
        summary_bytes: int,
        with_total: bool = False,
    ) -> tuple[list[Any], list[Any]]:
        """Return each fold's summary of its training rows, then that of all rows if asked; and of its held-out rows."""
        if not (self._plain or self._is_partition()):
            trains = [np.sort(train) for train, _ in self.splits] + [np.arange(self.n_rows)] * with_total
            found = summarize_sets(source, self.n_rows, trains + self.tests, of_rows, summary_bytes)
            return list(found[: len(trains)]), list(found[len(trains) :])
        # Added up from the other folds: subtracting one from the total would lose digits to an outlier.
        held_out = list(summarize_sets(source, self.n_rows, self.tests, of_rows, summary_bytes))
        before = list(itertools.accumulate(held_out[:-1]))
        after = list(itertools.accumulate(held_out[:0:-1]))[::-1]
        trains = [after[0], *(a + b for a, b in zip(before[:-1], after[1:], strict=True)), before[-1]]
        return [*trains, before[-1] + held_out[-1]] if with_total else trains, held_out


def _stratified(codes: NDArray[Any], n_folds: int) -> list[tuple[NDArray[Any], NDArray[Any]]]:
    """Return `StratifiedKFold`'s splits without its checks, a tenth of a fast search; none if it would object."""
    counts = np.bincount(codes)
    if not (counts.size and 2 <= n_folds <= counts.min()):
        return []
    members = np.split(
        np.argsort(codes.astype(np.min_scalar_type(counts.size)), kind="stable"), counts.cumsum()[:-1]
    )
    fold_of, folds, dealt = np.empty(len(codes), np.intp), np.arange(n_folds), 0
    # Classes, in order of appearance, are dealt round the folds. Each fold's share is then one run of rows.
    for rows in sorted(members, key=lambda rows: rows[0]):
        fold_of[rows] = folds.repeat(rows.size // n_folds + ((folds - dealt) % n_folds < rows.size % n_folds))
        dealt += rows.size
    return [((fold_of != fold).nonzero()[0], (fold_of == fold).nonzero()[0]) for fold in range(n_folds)]

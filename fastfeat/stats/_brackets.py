"""Exact order statistics in bounded memory.

A sample gives each quantile a bracket that almost surely holds it. One pass counts the values about each bracket
and collects those strictly inside, so ties at its ends take no room. If they are too many, the pass collects a
sample of them, for a narrower bracket; if the bracket missed, the next is the side that the counts point to.
"""

import itertools
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat._passes import summarize
from fastfeat._threads import run_all
from fastfeat.exceptions import NotFiniteError
from fastfeat.io._source import Block, Source, dense
from fastfeat.linalg._layout import by_column
from fastfeat.stats._sorted import Ranks
from fastfeat.stats._spread_sample import dense_block_rows
from fastfeat_kernels.ranks import append_runs, collect, count_values, select_pairs

_DEVIATIONS = 4.2  # one bracket in 40,000 misses
_LEAST_SAMPLE = 256  # for a bracket, however little room there is
_MAX_PIECES = 256
_SPARE = 8  # a vector past the last value
_TASK_VALUES = 1 << 19

Piece = tuple[NDArray[Any], NDArray[Any]]  # how many values each bracket has, and those, bracket by bracket


@dataclass(frozen=True, eq=False)
class Bracketed:
    """What a pass found about some brackets."""

    room: int
    n_values: NDArray[Any]  # of each column
    counts: NDArray[Any]  # for each bracket: under its low end, over it, over its high end, inside, collected
    pieces: tuple[Piece, ...]  # none, once they have outgrown the room

    def __add__(self, other: "Bracketed") -> "Bracketed":
        counts, pieces = self.counts + other.counts, self.pieces + other.pieces
        if not (self.pieces and other.pieces) or counts[4].sum() > self.room:
            pieces = ()
        elif len(pieces) > _MAX_PIECES:
            by_size, half = sorted(pieces, key=lambda piece: len(piece[1])), _MAX_PIECES // 2
            pieces = (*by_size[half:], _joined(by_size[:half]))
        return Bracketed(self.room, self.n_values + other.n_values, counts, pieces)

    @classmethod
    def of_block(
        cls, block: Block, _weights: Any, brackets: tuple[Any, Any, Any, int], room: int
    ) -> "Bracketed":
        columns, n_brackets = by_column(dense(block)).T, len(brackets[0])
        n_values, counts = np.empty(len(columns), np.int64), np.empty((5, n_brackets), np.int64)
        buffer = np.empty(columns.size // 4 + columns.shape[1] + _SPARE)
        if not count_values(columns, buffer, n_values):
            raise NotFiniteError(missing_allowed=True)
        done, runs = 0, []
        while done < n_brackets:
            done, size = collect(columns, *brackets, done, counts, buffer)
            runs.append(buffer[:size].copy())
        values = runs[0] if len(runs) == 1 else np.concatenate(runs)
        return cls(room, n_values, counts, ((counts[4].astype(np.int32), values),))

    def select(self, ranks: NDArray[Any]) -> NDArray[Any]:
        """Return the collected value of each rank and of the next, as (2, brackets), or NaN."""
        found, n_tasks = np.full((len(ranks), 2), np.nan), min(self.counts[4].sum() // _TASK_VALUES + 1, 16)
        edges = np.linspace(0, len(ranks), min(n_tasks, len(ranks)) + 1).astype(int)
        sizes = np.array([sizes for sizes, _ in self.pieces], np.int32).reshape(-1, len(ranks))
        offsets = np.pad(np.add.reduceat(sizes, edges[:-1], axis=1).cumsum(axis=1), ((0, 0), (1, 0)))

        def select_some(task: int) -> None:
            some = slice(*edges[task : task + 2])
            spans = zip(self.pieces, offsets[:, task].tolist(), strict=True)
            totals, values = _joined([(sizes[some], values[start:]) for (sizes, values), start in spans])
            starts, work = np.append(0, totals.cumsum()), np.empty((1, totals.max() + _SPARE))
            select_pairs(values[None], starts, ranks[some], work, found[some])

        run_all(select_some, range(len(edges) - 1) if self.pieces else ())
        return found.T


def _joined(pieces: list[Piece]) -> Piece:
    totals: Any = np.sum([sizes for sizes, _ in pieces], axis=0, dtype=np.int32)
    cursors, joined = totals.cumsum() - totals, np.empty(totals.sum())
    for sizes, values in pieces:
        append_runs(values, sizes, cursors, joined)
    return totals, joined


def _margins(shares: NDArray[Any], n_sampled: NDArray[Any]) -> NDArray[Any]:
    """Return the two ranks in a sample between which the value at each share of the whole should lie."""
    middle, reach = shares * n_sampled, _DEVIATIONS * np.sqrt(n_sampled * shares * (1 - shares)) + 3
    return np.array([middle - reach - 1, middle + reach]).round().astype(np.int64)


class Narrowing:
    """The search for every quantile of every column. Its arrays have an entry for each, column by column."""

    def __init__(
        self, sample: NDArray[Any], counts: NDArray[Any], probabilities: NDArray[Any], scale: float, room: int
    ) -> None:
        """`sample` is sorted lines of `counts` values, and `scale` the number of rows that each stands for."""
        self._probabilities, self._owners = (
            probabilities,
            np.repeat(np.arange(len(sample)), len(probabilities)),
        )
        self._room = max(min(room, 1 << 30), 2 * _LEAST_SAMPLE * len(self._owners))
        # What is certain: the ranks still sought lie strictly between `_outer`, from `_outer_ranks[0]` on.
        self._outer = np.repeat([[-np.inf], [np.inf]], len(self._owners), axis=1)
        self._outer_ranks = np.zeros(self._outer.shape, np.int64)
        n_sampled = counts[self._owners]
        margins = _margins(np.tile(probabilities, len(sample)), n_sampled)
        inside = (margins >= 0) & (margins < n_sampled)
        self._ends = np.where(inside, sample[self._owners, margins * inside], self._outer)
        self._expected = scale * (np.minimum(margins[1], n_sampled) - np.maximum(margins[0], -1))

    def run(self, source: Source) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return the quantiles, and the number of values in each column."""
        values, active = np.full(self._outer.shape, np.nan), np.arange(len(self._owners))
        for number in itertools.count():
            strides = self._strides(self._expected[active])
            brackets = self._owners[active], np.ascontiguousarray(self._ends[:, active]), strides, number
            found = summarize(
                source,
                partial(Bracketed.of_block, brackets=brackets, room=self._room),
                label="Quantiles",
                summary_bytes=256 * len(active),
                block_rows=dense_block_rows(source),
                copies=True,
            )
            if not number:
                n_values, ranks = found.n_values, Ranks.of(self._probabilities, found.n_values)
                pairs, self._outer_ranks[1] = ranks.pairs.mT.reshape(2, -1), n_values[self._owners]
                values[:, self._outer_ranks[1] == 0] = 0
            values[:, active] = self._advance(found, active, pairs[:, active], values[:, active], strides)
            if not (active := np.flatnonzero(np.isnan(values).any(axis=0))).size:
                break
        return ranks.between(values.reshape(2, len(n_values), -1).mT), n_values

    def _strides(self, expected: NDArray[Any]) -> NDArray[Any]:
        usable = 0.7 * self._room  # the rest is for brackets that are fuller than expected
        share = np.inf if expected.sum() <= usable else usable / len(expected)
        return np.maximum(np.ceil(expected / share), 1).astype(np.int64)

    def _advance(
        self, found: Bracketed, active: NDArray[Any], pairs: Any, values: Any, strides: NDArray[Any]
    ) -> NDArray[Any]:
        """Return `values` with those that this pass has settled, and choose the next brackets for the rest."""
        (under_low, over_low, over_high, inside, _), ends = found.counts, self._ends[:, active]
        outer, outer_ranks = self._outer[:, active], self._outer_ranks[:, active]
        total = found.n_values[self._owners[active]]
        # The first ranks of: the ties at the low end, the inside, the ties at the high end, and the rest.
        firsts = np.array([under_low, total - over_low, total - over_low + inside, total - over_high])
        regions = (pairs[:, None] >= np.maximum.accumulate(firsts)).sum(axis=1)
        values = np.select([values == values, regions == 1, regions == 3], [values, *ends], np.nan)
        sought = np.isnan(values)
        rank, region = np.where(sought[0], *pairs), np.where(sought[0], *regions)

        is_inside = sought.any(axis=0) & (region == 2)
        if (complete := is_inside & (strides == 1)).any():
            selected = found.select(np.where(complete, rank - firsts[1], -1))
            values = np.where(sought & complete & (regions == 2), np.where(pairs == rank, *selected), values)

        sides = [region == 0, region == 2]
        outer = np.select(sides, [[outer[0], ends[0]], ends], [ends[1], outer[1]])
        outer_ranks = np.select(
            sides, [[outer_ranks[0], firsts[0]], firsts[1:3]], [firsts[3], outer_ranks[1]]
        )
        self._outer[:, active], self._outer_ranks[:, active] = outer, outer_ranks
        self._ends[:, active], self._expected[active] = outer, outer_ranks[1] - outer_ranks[0]
        if found.pieces and (sampled := is_inside & (strides > 1)).any():
            margins = _margins(np.clip((rank - firsts[1]) / np.maximum(inside, 1), 0, 1), found.counts[4])
            narrower = np.array([found.select(np.where(sampled, margin, -1))[0] for margin in margins])
            self._ends[:, active] = np.where(np.isnan(narrower), outer, narrower)
            self._expected[active[sampled]] = ((margins[1] - margins[0]) * strides)[sampled]
        return values

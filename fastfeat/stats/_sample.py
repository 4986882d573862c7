"""A uniform sample of rows, of bounded size."""

import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastfeat.io._source import Block, dense


@dataclass(frozen=True, eq=False)
class RowSample:
    """Each row has a random priority, and the `size` lowest are kept."""

    size: int
    n_rows: int  # that it was drawn from
    priorities: NDArray[Any]
    rows: NDArray[Any]

    def __add__(self, other: "RowSample") -> "RowSample":
        # Blocks that look alike draw alike, and would all give the same few rows. Deal their priorities anew.
        dealt = np.random.default_rng(self.n_rows).permutation(other.priorities)
        priorities = np.concatenate([self.priorities, dealt])
        kept = priorities.argsort()[: self.size]
        return RowSample(
            self.size,
            self.n_rows + other.n_rows,
            priorities[kept],
            np.concatenate([self.rows, other.rows])[kept],
        )

    @classmethod
    def of_block(cls, block: Block, size: int) -> "RowSample":
        """The draw is seeded by some of the rows, so that it repeats on any thread or worker."""
        n_rows = block.shape[0]
        random = np.random.default_rng(zlib.crc32(dense(block[:: n_rows // 16 + 1]).tobytes()))
        priorities = random.random(n_rows)
        kept = np.sort(priorities.argpartition(size)[:size]) if n_rows > size else np.arange(n_rows)
        return cls(size, n_rows, priorities[kept], dense(block[kept]))

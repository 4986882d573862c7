"""Random draws that are keyed on a seed, an epoch and a sample's index."""

import functools
from enum import IntEnum
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastfeat_kernels.augment.draws import fill_uniform


class Purpose(IntEnum):
    """Draws for different purposes are independent, even under one key."""

    AFFINE, ELASTIC, BACKGROUND = range(3)


class Draws(NamedTuple):
    seed: int
    keys: NDArray[Any]  # each sample's epoch and index

    @classmethod
    def of(cls, seed: int, n_samples: int, epoch: Any, index: Any) -> "Draws":
        """A single `index` is that of the first sample."""
        keys = np.empty((n_samples, 2), np.int64)
        for column, (name, value) in enumerate({"epoch": epoch, "index": index}.items()):
            if type(value) is int and 0 <= value < 1 << 63:  # the checks cost as much as a small warp
                keys[:, column] = value
                continue
            numbers = np.asarray(value)
            if numbers.shape not in ((), (n_samples,)):
                raise ValueError(
                    f"{name} must be one integer, or one for each of {n_samples} samples; got shape {numbers.shape}."
                )
            if numbers.size and (numbers.dtype.kind not in "iu" or numbers.min() < 0):
                raise ValueError(f"{name} must be an integer of at least 0; got {value!r}.")
            keys[:, column] = numbers
        if n_samples > 1 and not np.ndim(index):
            keys[:, 1] += np.arange(n_samples)
        return cls(seed, keys)

    def uniform(self, purpose: Purpose, count: int, samples: slice = slice(None)) -> NDArray[Any]:
        """Return a row of `count` numbers in [0, 1) for each sample."""
        keys = self.keys[samples]
        numbers = np.empty((len(keys), count))
        fill_uniform(keys, np.uint64(self.seed), int(purpose), numbers)
        return numbers


def seed_of(random_state: Any) -> int:
    """Return 64 bits. `None` takes them from the system, and a generator advances."""
    if isinstance(random_state, np.random.Generator | np.random.RandomState):
        return int.from_bytes(random_state.bytes(8), "little")
    if not (random_state is None or (isinstance(random_state, Integral) and int(random_state) >= 0)):
        raise ValueError(
            f"random_state must be None, an integer of at least 0 or a NumPy generator; got {random_state!r}."
        )
    return _scrambled.__wrapped__(None) if random_state is None else _scrambled(int(random_state))


@functools.lru_cache(maxsize=32)
def _scrambled(entropy: int | None) -> int:
    return int(np.random.SeedSequence(entropy).generate_state(1, np.uint64)[0])


def finite_numbers(value: Any, name: str, expected: str, *shapes: tuple[int, ...]) -> NDArray[Any]:
    """Return a parameter as float64, if it has one of the shapes."""
    try:
        numbers = np.asarray(value)
    except ValueError:  # ragged
        numbers = np.asarray(None)
    if numbers.dtype.kind not in "iuf" or numbers.shape not in shapes or not np.isfinite(numbers).all():
        raise ValueError(f"{name} must be {expected}; got {value!r}.")
    if numbers.ndim and (numbers[..., 0] > numbers[..., 1]).any():
        raise ValueError(f"{name} must give the low end of a range first; got {value!r}.")
    return numbers.astype(np.float64)

import numpy as np
import pytest

from fastfeat_kernels.jit import Strided, kernel
from fastfeat_kernels.target import CHECKED, VECTOR_BYTES
from fastfeat_kernels.vector import load, load_clipped, square, store, store_clipped, transpose, zeros


@kernel
def transposed(values: Strided, out: Strided):
    store_clipped(out, (0, 0), transpose(load_clipped(values, (0, 0), square(zeros(out, 1, 1)))))


@kernel
def copied(values: Strided, start):
    store(values, (0,), load(values, (start,), zeros(values, 1, 1)))


def test_clipped_access_converts_and_stays_inside():
    values, canvas = np.arange(250, 256, dtype=np.uint8).reshape(2, 3), np.full((20, 20), -1, np.float32)
    transposed(values, canvas[:4, :2])
    expected = np.full((20, 20), -1.0)
    expected[:3, :2], expected[3, :2] = values.T, 0
    np.testing.assert_array_equal(canvas, expected)


@pytest.mark.skipif(not CHECKED, reason="needs NUMBA_BOUNDSCHECK=1")
@pytest.mark.parametrize("start", [-1, 1])
def test_checked_mode_catches_one_lane_outside(start):
    values = np.zeros(VECTOR_BYTES // 8)
    copied(values, 0)
    with pytest.raises(IndexError, match="out of bounds"):
        copied(values, start)

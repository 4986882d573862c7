import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastfeat as ff
from fastfeat import _buffers


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(1101, 1), (1101, 41), (1101, 127), (7, 256), (301, 263)])
def test_streamed_results_at_every_alignment(dtype, order, shape, random, monkeypatch):
    monkeypatch.setattr(_buffers, "_CACHED_BYTES", 0)
    X = np.asarray(random.normal(size=shape), dtype, order)
    gappy = np.where(X > 1, np.nan, X).copy(order)
    cases = [
        (ff.StandardScaler(), X, (X - X.mean(axis=0, dtype="f8")) / X.std(axis=0, dtype="f8")),
        (ff.SimpleImputer(strategy="constant", fill_value=9), gappy, np.where(X > 1, 9, X)),
        (ff.VarianceThreshold(), X, X),
    ]
    for model, rows, expected in cases:
        model.fit(rows)
        for offset in range(1, 18):
            memory = np.full(offset + X.size + 16, -7, dtype)
            out = model.transform(rows, out=memory[offset:-16].reshape(shape, order=order))
            assert_allclose(out, expected, atol=1e-6 if dtype == "f4" else 1e-14)
            assert_array_equal(np.r_[memory[:offset], memory[-16:]], -7)


@pytest.mark.parametrize("unit", [1e-320, 1e-200, 1e200, 1e307])
def test_steps_that_keep_a_value_in_range_are_not_regrouped(unit):
    row = np.resize([3.0, -4.0], 50)
    assert_allclose(ff.Normalizer().transform([row * unit, row * 0]), [row / 25, row * 0])
    mixed = ff.augment.mix_background(row * unit, np.full(50, unit), snr_db=0)
    assert_allclose(mixed / unit, row + 12.5**0.5, atol=2e-3 if unit < 1e-300 else 1e-14)

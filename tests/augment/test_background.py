import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from fastfeat.augment import mix_background


def decibels(signals, mixed):
    signals = signals.reshape(len(signals), -1).astype(float)
    added = mixed.reshape(signals.shape) - signals
    return 10 * np.log10((signals**2).sum(axis=1) / (added**2).sum(axis=1))


@pytest.mark.parametrize(
    ("shape", "noise_shape"),
    [((100,), (999,)), ((100,), (7,)), ((9, 12), (40, 5)), ((9, 9, 3), (30, 30, 3)), ((50, 2), (400, 1))],
)
@pytest.mark.parametrize("snr_db", [-10, 0, 23.5])
def test_the_ratio_is_exact(random, shape, noise_shape, snr_db):
    signals, noise = random.normal(size=(5, *shape)), random.lognormal(size=noise_shape)
    signals[0] *= 1e-6
    mixed = mix_background(signals, noise, snr_db=snr_db, random_state=0)
    np.testing.assert_allclose(decibels(signals, mixed), snr_db, atol=1e-9)


def test_each_signal_gets_its_own_stretch(random):
    signals, noise = np.ones((6, 40)), random.normal(size=2000)
    added = mix_background(signals, noise, random_state=0) - signals
    windows = sliding_window_view(noise, 40)
    added, windows = (rows / np.linalg.norm(rows, axis=1, keepdims=True) for rows in (added, windows))
    np.testing.assert_allclose((added @ windows.T).max(axis=1), 1)
    assert len(set((added @ windows.T).argmax(axis=1))) == 6


def test_draws_are_keyed(random):
    signals, noise = random.normal(size=(300, 1000)), random.normal(size=9000)
    whole = mix_background(signals, noise, (0, 20), random_state=0, epoch=2)
    one = mix_background(signals[250], noise, (0, 20), random_state=0, epoch=2, index=250)
    np.testing.assert_allclose(one, whole[250], rtol=0, atol=1e-12)
    assert not np.allclose(mix_background(signals, noise, (0, 20), random_state=0), whole)
    np.testing.assert_allclose(np.quantile(decibels(signals, whole), [0, 1]), [0, 20], atol=0.5)


def test_integer_audio_does_not_wrap():
    loud, hum = np.int16([[32767, -32768]]), np.int16([30000, 30000])
    mixed = mix_background(loud, hum, 0)
    assert mixed.dtype == np.float32
    np.testing.assert_allclose(decibels(loud, mixed), 0, atol=1e-5)
    assert mix_background(loud, hum, 0, dtype="int16")[0, 0] == 32767


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_units_do_not_matter(random, unit):
    signal, noise = random.normal(size=(2, 50))
    scaled = mix_background(signal * unit, noise / unit)
    np.testing.assert_allclose(scaled / unit, mix_background(signal, noise))


def test_silence():
    signals, click = np.ones((20, 10)), np.eye(1, 1000, 500)[0]
    np.testing.assert_allclose(decibels(signals, mix_background(signals, click, 6, random_state=0)), 6)
    assert not mix_background(np.zeros(10), click).any()
    with pytest.raises(ValueError, match="noise is silent"):
        mix_background(signals, np.zeros(100))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, 2], [1, np.nan]], [1, 2]), "Signal 1 contains NaN"),
        (([1, 2], [1, np.inf]), "noise contains NaN or infinity"),
        (([1, 2], [[1, 2]]), "as many axes"),
        ((np.ones((100, 2)), np.ones(500)), "channels last"),
        (([1, 2], []), "must not be empty"),
        (([1, 2], [1, 2], np.inf), "snr_db must be"),
        (([1j], [1]), "real numbers"),
        ((np.float32([1e38]), [1], -40), "overflows"),
    ],
)
def test_errors(arguments, message):
    with pytest.raises(ValueError, match=message):
        mix_background(*arguments)

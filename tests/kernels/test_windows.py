"""Every image kernel against SciPy and plain loops, over shapes, dtypes, layouts and boundaries."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, signal

import fastfeat as ff
from fastfeat import image
from fastfeat.image._correlation_plans import DirectPlan, FourierPlan
from fastfeat.image._driver import _plan, apply
from fastfeat.image._geometry import Axis
from fastfeat.image._pictures import Layout
from fastfeat.image._stencil_plan import StencilPlan
from tests import oracles

BOUNDARIES = st.sampled_from(["reflect", "mirror", "nearest", "wrap", "constant"])
LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda x: x.repeat(2, 1)[:, ::2],
    lambda x: x[:, ::-1].copy()[:, ::-1],
]
many = settings(max_examples=250)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@st.composite
def batches(draw, dtypes=("u1", "f4", "f8", ">i4"), tallest=40):
    """Return (images, rows, columns, channels)."""
    shape = (
        draw(st.integers(1, 2)),
        draw(st.integers(1, tallest)),
        draw(st.sampled_from([1, 2, 7, 15, 16, 17, 33, 70, 150])),
    )
    values = np.random.default_rng(shape).random((*shape, draw(st.sampled_from([1, 1, 3])))) * 255
    return draw(st.sampled_from(LAYOUTS))(values.astype(draw(st.sampled_from(dtypes))))


def random_kernel(shape, separable=False):
    random = np.random.default_rng(shape)
    return np.outer(*map(random.standard_normal, shape)) if separable else random.standard_normal(shape)


def assert_rounds_to(found, expected, gain=1):
    assert found.shape == expected.shape
    assert_allclose(found, expected, rtol=0, atol=8 * np.finfo(found.dtype).eps * 255 * gain)


@many
@given(
    batches(), pairs(1, 18), st.booleans(), st.sampled_from(["same", "valid", "full"]), BOUNDARIES, st.data()
)
def test_correlation(batch, size, separable, mode, boundary, data):
    stride, dilation = (data.draw(st.just((1, 1)) | pairs(1, 3)) for _ in range(2))
    kernel, flipped = random_kernel(size, separable), data.draw(st.booleans())
    spread = np.zeros([(s - 1) * d + 1 for s, d in zip(size, dilation, strict=True)])
    spread[:: dilation[0], :: dilation[1]] = kernel
    function = image.convolve2d if flipped else image.correlate2d
    options = {"mode": mode, "boundary": boundary, "fill_value": 9, "stride": stride, "dilation": dilation}
    if mode == "valid" and (np.array(spread.shape) > batch.shape[1:3]).any():
        with pytest.raises(ValueError, match="mode='valid'"):
            function(batch, kernel, channel_axis=-1, **options)
        return
    margins = [
        {"same": ((n - flipped) // 2, (n - 1 + flipped) // 2), "valid": (0, 0), "full": (n - 1,) * 2}[mode]
        for n in spread.shape
    ]
    padded = oracles.padded(batch, margins, boundary, 9)
    expected = signal.fftconvolve(
        padded, (spread if flipped else spread[::-1, ::-1])[None, :, :, None], "valid", axes=(1, 2)
    )
    found = function(batch, kernel, channel_axis=-1, **options)
    assert_rounds_to(found, expected[:, :: stride[0], :: stride[1]], 4 * np.abs(kernel).sum())


@given(batches(("u2", "i2", "f4")), pairs(1, 6), BOUNDARIES)
def test_anchors_and_boundaries_are_scipys(batch, size, boundary):
    picture, kernel = batch[0, :, :, 0], random_kernel(size)
    for ours, name in [(image.correlate2d, "correlate"), (image.convolve2d, "convolve")]:
        expected = getattr(ndimage, name)(picture, kernel, "d", boundary, 3)
        assert_rounds_to(
            ours(picture, kernel, boundary=boundary, fill_value=3), expected, np.abs(kernel).sum()
        )
        expected = getattr(signal, f"{name}2d")(picture.astype("d"), kernel, "full")
        assert_rounds_to(
            ours(picture, kernel, mode="full", boundary="constant"), expected, np.abs(kernel).sum()
        )


@given(
    batches(("u1", "f4", "f8"), tallest=200), pairs(1, 40), BOUNDARIES, st.sampled_from([None, np.nan, 1e30])
)
def test_fourier_tiles_and_their_fallback(batch, size, boundary, bad):
    if bad is not None and batch.dtype.kind == "f":
        batch[0, 0, 0, 0] = bad
    layout, kernel = Layout.of(batch.shape, batch.dtype, -1), random_kernel(size)
    axes = [
        Axis.for_filter(length, n, "same", boundary) for length, n in zip(batch.shape[1:3], size, strict=True)
    ]
    plain = DirectPlan(layout, *axes, None, kernel, 5)
    found, expected = apply(FourierPlan(plain, kernel, 5), batch, None), apply(plain, batch, None)
    assert_allclose(
        found, expected, rtol=1e-6, atol=16 * np.finfo(found.dtype).eps * 255 * np.abs(kernel).sum()
    )


@many
@given(batches(tallest=90), pairs(1, 5) | pairs(1, 70), BOUNDARIES, st.sampled_from([7, 0.5]))
def test_box_blur(batch, size, boundary, fill):
    padded = oracles.padded(batch, [(n // 2, (n - 1) // 2) for n in size], boundary, fill)
    expected = signal.fftconvolve(padded, np.ones((1, *size, 1)), "valid", axes=(1, 2)) / np.prod(size)
    assert_rounds_to(
        image.box_blur(batch, size, boundary=boundary, fill_value=fill, channel_axis=-1), expected, 4
    )


# Widths that take single lanes, single registers, whole and overlapping blocks; and more rows than a band.
STENCIL_SHAPES = [(2, 5, 3, 1), (2, 70, 47, 1), (1, 9, 150, 1), (1, 9, 601, 1), (1, 9, 642, 1), (1, 9, 99, 3)]


@pytest.fixture(params=STENCIL_SHAPES, ids=str)
def for_stencil(request, random, monkeypatch):
    """Return whole pixels, for which a stencil is chosen wherever it can serve, and must be."""
    used = []
    monkeypatch.setattr(StencilPlan, "estimate", lambda *_: used.append(True) or 0)
    _plan.cache_clear()
    yield random.integers(256, size=request.param)
    _plan.cache_clear()
    assert used


@pytest.mark.parametrize("boundary", ["reflect", "mirror", "nearest", "wrap"])
@pytest.mark.parametrize(("stored", "result"), ["BB", "Bf", "hf", "ff", "dd"])
def test_stencil_filters(for_stencil, stored, result, boundary):
    batch, kernel = for_stencil.astype(stored), random_kernel((3, 3))
    options = {"boundary": boundary, "channel_axis": -1, "dtype": result}
    cases = [(image.box_blur(batch, n, **options), np.full((n, n), n**-2.0)) for n in (3, 5, 7)]
    for found, weights in [*cases, (image.correlate2d(batch, kernel, **options), kernel)]:
        expected = ndimage.correlate(batch, weights[None, :, :, None], "d", boundary)
        if result == "B":
            assert_allclose(found, expected.clip(0, 255), rtol=0, atol=0.5002)
        else:
            assert_rounds_to(found, expected, np.abs(weights).sum())


@pytest.mark.parametrize(("size", "stride"), [(2, 1), (2, 2), (3, 2)])
@pytest.mark.parametrize("stored", "Bf")
def test_stencil_extremes(for_stencil, stored, size, stride):
    batch = for_stencil.astype(stored).transpose(0, 3, 1, 2)
    if stored == "f":
        batch[batch < 9] = np.nan
    windows = np.lib.stride_tricks.sliding_window_view(batch, (size, size), (2, 3))[:, :, ::stride, ::stride]
    assert_array_equal(image.max_pool2d(batch, size, stride), windows.max((4, 5)), strict=True)
    assert_array_equal(image.min_pool2d(batch, size, stride, skipna=True), np.fmin.reduce(windows, (4, 5)))


@pytest.mark.parametrize("size", [3, 5, 7, 15, 51, 63])
def test_every_mean_of_bytes_is_rounded_exactly(size):
    sums = np.arange(0, 255 * size**2 + 1) if size < 8 else np.arange(255).repeat(2) * size**2 + size**2 // 2
    sums[1::2] += size > 7  # either side of each half
    squares = (sums[:, None] + np.arange(size**2)) // size**2
    picture = np.hstack(squares.reshape(-1, size, size)).astype("u1")
    found = image.box_blur(picture, size, dtype="u1")[size // 2, size // 2 :: size]
    assert_array_equal(found, np.rint(sums / size**2))


@many
@given(
    batches(("u1", "i8", "f4", "f8")),
    pairs(1, 4) | pairs(1, 30),
    pairs(1, 4),
    st.booleans(),
    st.booleans(),
    st.data(),
)
def test_pooling(batch, size, stride, ceil_mode, skipna, data):
    size = tuple(map(min, size, batch.shape[1:3]))
    padding = tuple(data.draw(st.integers(0, n - 1)) for n in size)
    batch //= 16  # ties
    if batch.dtype.kind == "f":
        batch[batch == 3], batch[:, ::3, ::5] = np.nan if data.draw(st.booleans()) else 3, -np.inf
    options = {"padding": padding, "ceil_mode": ceil_mode, "skipna": skipna, "channel_axis": -1}
    windows, places = oracles.windows(batch, size, stride, padding, ceil_mode)
    missing = np.isnan(windows) & (places >= 0)
    counted = (places >= 0) & ~missing
    spoilt = ~counted.any(-1) if skipna else missing.any(-1)
    with np.errstate(invalid="ignore"):
        mean = np.where(counted, windows, 0).sum(-1) / counted.sum(-1)
    assert_rounds_to(image.avg_pool2d(batch, size, stride, **options), np.where(spoilt, np.nan, mean))
    for function, sign in [(image.max_pool2d, 1), (image.min_pool2d, -1)]:
        best = sign * np.where(counted, sign * windows, -np.inf).max(-1)
        first = np.where(spoilt, missing.argmax(-1), (counted & (windows == best[..., None])).argmax(-1))
        values, indices = function(batch, size, stride, return_indices=True, **options)
        assert values.dtype == batch.dtype
        assert_array_equal(values, np.where(spoilt, np.nan, best))
        assert_array_equal(indices, np.take_along_axis(places, first[..., None], -1)[..., 0])


@many
@given(
    pairs(8, 60),
    pairs(1, 3),
    pairs(1, 3),
    pairs(1, 2),
    pairs(0, 3),
    pairs(1, 3),
    st.integers(1, 11),
    st.data(),
)
def test_filter_bank(shape, size, stride, dilation, padding, planes, n_filters, data):
    random, (groups, depth) = np.random.default_rng(shape), planes
    images = (random.random((2, groups * depth, *shape)) * 255).astype(data.draw(st.sampled_from("Bfd")))
    kernels, bias = (
        random.standard_normal((groups * n_filters, depth, *size)),
        random.random(groups * n_filters),
    )
    expected = oracles.conv2d(images, kernels, bias, stride, padding, dilation, groups)
    pool, relu = min(data.draw(st.integers(1, 3)), *expected.shape[2:]), data.draw(st.booleans())
    pooled = np.lib.stride_tricks.sliding_window_view(expected, (pool, pool), (2, 3))[
        :, :, ::pool, ::pool
    ].max((4, 5))
    options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": groups, "pool": pool}
    found = ff.image.conv2d(images, kernels, bias, activation="relu" if relu else None, **options)
    assert_rounds_to(found, np.maximum(pooled, 0) if relu else pooled, kernels[0].size)


@given(
    pairs(70, 99),
    st.integers(1, 3),
    st.integers(1, 2),
    pairs(0, 2),
    st.integers(1, 3),
    st.sampled_from("Bfd"),
)
@settings(max_examples=8)
def test_deep_bank(shape, width, stride, padding, pool, stored):
    random = np.random.default_rng(shape)
    images = (random.random((2, 34, *shape)) * 255).astype(stored)
    kernels, bias = random.standard_normal((66, 17, 3, width)), random.random(66)
    expected = oracles.conv2d(images, kernels, bias, (1, stride), padding, (1, 1), 2)
    windows = np.lib.stride_tricks.sliding_window_view(expected, (pool, pool), (2, 3))
    found = image.conv2d(images, kernels, bias, stride=(1, stride), padding=padding, groups=2, pool=pool)
    assert_rounds_to(found, windows[:, :, ::pool, ::pool].max((4, 5)), kernels[0].size)


@pytest.mark.parametrize("row", [4, 5])
@pytest.mark.parametrize("bad", [np.nan, np.inf, -1e30])
def test_bad_pixel_stays_in_its_windows_of_a_deep_bank(random, row, bad):
    images, kernels = random.random((16, 51, 51), "f"), random.standard_normal((32, 16, 3, 3))
    clean, reached = image.conv2d(images, kernels, padding=1), np.zeros((32, 51, 51), bool)
    images[3, row, 7], reached[:, row - 1 : row + 2, 6:9] = bad, True
    found = image.conv2d(images, kernels, padding=1)
    assert_array_equal(found != clean, reached)
    if not np.isfinite(bad):
        assert_array_equal(found[:, row - 1 : row + 2, 6:9], bad * kernels[:, 3, ::-1, ::-1])


@pytest.mark.parametrize("no_data", [-9999, -3.4e38])
def test_a_pixel_of_no_weight_leaves_a_deep_bank_exact(random, no_data):
    images, kernels = random.random((16, 50, 50), "f"), np.zeros((32, 16, 3, 3), "f")
    images[0, 20, 20], kernels[:, 0, 1, 1] = no_data, 1
    assert_array_equal(image.conv2d(images, kernels)[0], images[0, 1:-1, 1:-1])

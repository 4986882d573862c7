import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage.data import astronaut, camera

from fastfeat import image
from fastfeat.exceptions import MemoryLimitError
from tests import oracles

KERNEL = np.random.default_rng(0).random((21, 21)) / 220
# Each reaches another plan. All are 21 x 21.
LARGE_FILTERS = {
    "fourier": lambda x: image.correlate2d(x, KERNEL),
    "separable": lambda x: image.correlate2d(x, np.ones((21, 21)) / 441),
    "gaussian": lambda x: image.gaussian_blur(x, 5, truncate=2),
    "box": lambda x: image.box_blur(x, 21),
    "mean": lambda x: image.avg_pool2d(x, 21, 1, padding=10),
}


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (lambda x, **o: image.gaussian_blur(x, 2.5, **o), lambda x: ndimage.gaussian_filter(x, 2.5)),
        (lambda x, **o: image.gaussian_blur(x, [0, 1], **o), lambda x: ndimage.gaussian_filter(x, (0, 1))),
        (lambda x, **o: image.box_blur(x, (4, 31), **o), lambda x: ndimage.uniform_filter(x, (4, 31))),
        (image.sobel, ndimage.sobel),
        (lambda x, **o: image.sobel(x, 0, **o), lambda x: ndimage.sobel(x, 0)),
        (image.laplace, ndimage.laplace),
        (lambda x, **o: image.sharpen(x, 0.5, **o), lambda x: x - 0.5 * ndimage.laplace(x)),
    ],
)
def test_named_filters_equal_scipy_on_a_photograph(ours, theirs):
    photo = astronaut()
    expected = np.dstack([theirs(photo[..., channel].astype("d")) for channel in range(3)])
    assert_allclose(ours(photo, channel_axis=-1), expected, atol=2e-4)
    assert_allclose(ours(photo.transpose(2, 0, 1), channel_axis=0), expected.transpose(2, 0, 1), atol=2e-4)
    assert_allclose(ours(photo, channel_axis=-1, dtype="u1"), expected.clip(0, 255), atol=0.5002)


def test_bytes_saturate_only_when_asked():
    pixels, ones = np.full((1, 3), 200, np.uint8), [[1, 1, 1]]
    assert_array_equal(image.convolve2d(pixels, ones), np.full((1, 3), 600, "f"), strict=True)
    assert_array_equal(image.convolve2d(pixels, ones, dtype="u1"), 255)
    assert_array_equal(image.convolve2d(pixels, ones, out=np.empty_like(pixels)), 255)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", ">i2", "i4", "u8", "i8"])
@pytest.mark.parametrize("stored", "fd")
def test_integer_results_round_to_even_and_saturate(dtype, stored):
    values, limits = np.array([[0.5, 1.5, 2.51, -0.6, 1e30, -1e30, np.inf, np.nan]], stored), np.iinfo(dtype)
    expected = [0, 2, 3, max(-1, limits.min), limits.max, limits.min, limits.max, 0]
    assert image.correlate2d(values, [[1]], dtype=dtype).tolist() == [expected]


@pytest.mark.parametrize(("stored", "result"), list(zip("?bBHheflq", "fffffffdd", strict=True)))
def test_result_dtypes(stored, result):
    pixels = np.ones((3, 3), stored)
    assert_array_equal(image.box_blur(pixels, 3), np.ones((3, 3), result), strict=True)
    assert_array_equal(image.max_pool2d(pixels, 3), pixels[:1, :1], strict=True)


def test_whole_separable_kernel_gives_whole_results():
    kernel = np.outer([1, 4, 6, 4, 1], [3, 12, 18, 12, 3])
    assert_array_equal(image.convolve2d(camera(), kernel), ndimage.convolve(camera(), kernel, "f"))


def test_nearly_separable_kernel_is_not_taken_for_one():
    kernel, spike = np.ones((9, 9)), np.pad([[1.0]], 4)
    kernel[0, 0] += 1e-12
    assert_allclose(image.convolve2d(spike, kernel), kernel, rtol=1e-14)


@pytest.mark.parametrize("function", LARGE_FILTERS.values(), ids=LARGE_FILTERS)
@pytest.mark.parametrize("bad", [np.nan, np.inf, -3.4e38, -1e9, -32768])
@pytest.mark.parametrize("background", ["noise", "zeros"])
def test_bad_pixel_reaches_only_its_windows(random, function, bad, background):
    clean = random.random((300, 300), "f") * (background == "noise")
    spoilt, reached = clean.copy(), np.zeros((300, 300), bool)
    spoilt[100, 200], reached[90:111, 190:211] = bad, True
    found, expected = function(spoilt), function(clean)
    assert_allclose(found[~reached], expected[~reached], rtol=5e-6)
    assert (
        np.isnan(found[reached]).all()
        if np.isnan(bad)
        else (found[reached] != expected[reached]).mean() > 0.99
    )


def test_kernel_larger_than_the_picture():
    kernel = np.arange(63.0 * 40).reshape(63, 40) % 7
    expected = oracles.padded(np.eye(3)[None, ..., None], [(31, 31), (20, 19)], "mirror", 0)[0, ..., 0]
    expected = np.einsum(
        "yxij,ij->yx", np.lib.stride_tricks.sliding_window_view(expected, kernel.shape), kernel
    )
    assert_allclose(image.correlate2d(np.eye(3), kernel, boundary="mirror"), expected)


def test_edited_kernel_is_noticed():
    kernel = np.ones((1, 1))
    image.correlate2d(np.eye(2), kernel)
    kernel *= 2
    assert_array_equal(image.correlate2d(np.eye(2), kernel), 2 * np.eye(2))


def test_pooling_rules():
    for window in ([[1, 2, np.nan]], [[np.nan, 2, 1]], [[2, np.nan, 1]]):
        assert np.isnan(image.max_pool2d(window, (1, 3)))
        assert image.max_pool2d(window, (1, 3), skipna=True) == 2
    for function in (image.max_pool2d, image.min_pool2d, image.avg_pool2d):
        assert_array_equal(function(np.full((3, 3), -4), 2, ceil_mode=True), np.full((2, 2), -4))
    assert image.max_pool2d(np.uint64([[2**64 - 2, 2**64 - 1]]), (1, 2)) == 2**64 - 1


def test_bank_padding_names_and_a_single_image(random):
    images, kernels = random.random((2, 9, 9)), random.random((3, 2, 4, 4))
    full = oracles.conv2d(images[None], kernels, np.zeros(3), padding=(2, 2))[0]
    assert_allclose(image.conv2d(images, kernels, padding="same"), full[:, 1:, 1:])
    assert_allclose(image.conv2d(images, kernels, padding="valid"), full[:, 2:-2, 2:-2])
    images[0, 0, 0] = np.nan
    assert np.isnan(image.conv2d(images, kernels, activation="relu", pool=2)).sum() == 3


def test_fused_bank_never_holds_the_full_responses(random):
    images, kernels = random.random((2000, 1, 28, 28), "f"), random.random((8, 1, 3, 3))
    assert oracles.peak_bytes(lambda: image.conv2d(images, kernels, pool=2)) < 1.2 * 2000 * 8 * 13 * 13 * 4


PICTURE, BANK = np.ones((2, 8, 8)), np.ones((4, 2, 3, 3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: image.convolve2d(PICTURE, [[1]], stride=0), "stride"),
        (lambda: image.convolve2d(PICTURE, [[1]], dilation=(1, 1.5)), "dilation"),
        (lambda: image.convolve2d(PICTURE, np.ones((0, 3))), "kernel must have 2 axes"),
        (lambda: image.convolve2d(PICTURE, [1, 2]), "kernel must have 2 axes"),
        (lambda: image.convolve2d(PICTURE, [[None]]), "kernel must hold"),
        (lambda: image.convolve2d(PICTURE, [[np.nan]]), "kernel must hold"),
        (lambda: image.convolve2d(PICTURE, [[1]], mode="reflect"), "boundary="),
        (lambda: image.convolve2d(PICTURE, [[1]], boundary="symm"), "boundary must be"),
        (lambda: image.convolve2d(PICTURE, [[1]], channel_axis=1), "channel_axis"),
        (lambda: image.convolve2d(PICTURE, [[1]], dtype=complex), "dtype"),
        (lambda: image.convolve2d(PICTURE + 1j, [[1]]), "real numbers"),
        (lambda: image.convolve2d(np.ones(5), [[1]]), "at least 2 axes"),
        (lambda: image.convolve2d(np.ones((0, 5)), [[1]]), "no pixels"),
        (lambda: image.gaussian_blur(PICTURE, -1), "sigma"),
        (lambda: image.box_blur(PICTURE, 0), "size"),
        (lambda: image.sobel(PICTURE, 2), "axis"),
        (lambda: image.max_pool2d(PICTURE, 9), "size 9"),
        (lambda: image.max_pool2d(PICTURE, 2, padding=2), "covers no pixel"),
        (lambda: image.max_pool2d(PICTURE, 2, out=np.empty((2, 4, 4), "u1")), "out must"),
        (lambda: image.conv2d(PICTURE[:1], BANK), r"images must be \(..., 2,"),
        (lambda: image.conv2d(PICTURE, BANK, groups=3), "groups"),
        (lambda: image.conv2d(PICTURE, BANK, [1, 2]), "bias"),
        (lambda: image.conv2d(PICTURE, BANK, pool=7), "pool"),
        (lambda: image.conv2d(PICTURE, BANK, dilation=4), "kernels span 9"),
        (lambda: image.conv2d(PICTURE, BANK, activation="tanh"), "activation"),
    ],
)
def test_impossible_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("function", [image.box_blur, image.gaussian_blur])
def test_absurd_window_is_refused_at_once(function):
    with pytest.raises(MemoryLimitError, match="windows of"):
        function(PICTURE, 10**12)


def test_empty_batch():
    assert image.max_pool2d(np.ones((0, 4, 4)), 2).shape == (0, 2, 2)


def test_import_needs_neither_scikit_learn_nor_pandas():
    code = (
        "import sys; from fastfeat.image import sobel, patches, max_pool2d; sobel([[1]]); print(*sys.modules)"
    )
    assert not {"sklearn", "pandas"} & set(oracles.run_python(code).split())


@pytest.mark.parametrize("row", range(100, 104))
@pytest.mark.parametrize("no_data", [-9999, -1e9, -3e30])
def test_one_row_of_data_beside_no_data(random, row, no_data):
    picture, kernel = np.zeros((256, 256), "f"), random.random((31, 31))
    picture[row], picture[row + 1 :] = 1, no_data
    assert_allclose(image.correlate2d(picture, kernel)[row - 15], kernel[-1].sum(), rtol=1e-6)


def test_flat_kernel_between_rows_of_no_data(random):
    picture, kernel = random.random((300, 300), "f"), random.random((3, 127))
    picture[::4] = -3e30
    assert_allclose(
        image.correlate2d(picture, kernel)[2::4], ndimage.correlate(picture, kernel)[2::4], rtol=1e-5
    )


def test_dark_areas_of_linear_light_keep_their_digits():
    picture = ((camera() / 255) ** 4).astype("f")
    assert_allclose(image.correlate2d(picture, KERNEL), ndimage.correlate(picture, KERNEL), rtol=1e-4)


def test_means_round_ties_to_even_and_do_not_drift():
    means = [
        image.box_blur(np.uint8([[v] * 3 + [v + 1] * 3] * 6), 6, boundary="wrap", dtype="u1")[0, 0]
        for v in range(4)
    ]
    assert means == [0, 2, 2, 4]
    assert image.avg_pool2d(np.full((1000, 1000), 65535, "u2"), 1000) == 65535
    assert image.avg_pool2d(np.full((100_000, 1), 0.1, "f"), (100_000, 1)) == np.float32(0.1)

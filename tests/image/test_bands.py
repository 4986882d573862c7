"""Files, `out=`, threads and memory."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

import fastfeat as ff
from fastfeat import image
from tests import oracles

KERNEL = np.random.default_rng(0).standard_normal((25, 25))
OPERATIONS = {
    "direct": partial(image.convolve2d, kernel=KERNEL[:4, :5], boundary="wrap"),
    "fourier": partial(image.correlate2d, kernel=KERNEL, mode="full", boundary="constant"),
    "strided": partial(image.correlate2d, kernel=KERNEL[:3, :3], stride=(5, 2), dilation=2),
    "gaussian": partial(image.gaussian_blur, sigma=2, dtype="i4"),
    "box": partial(image.box_blur, size=(31, 12)),
    "stencil": image.sobel,
    "halving stencil": partial(image.min_pool2d, size=2),
    "max": partial(image.max_pool2d, size=3, stride=2, padding=1),
    "mean": partial(image.avg_pool2d, size=(40, 3), stride=3, padding=(20, 1), skipna=True),
    "bank": partial(image.conv2d, kernels=KERNEL[:12, :3].reshape(4, 1, 3, 3), groups=2, padding=1, pool=2),
}
SHAPES = {"huge picture": (2, 1500, 400), "stack": (30, 10, 2, 45, 40)}


@pytest.mark.parametrize("operation", OPERATIONS.values(), ids=OPERATIONS)
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_every_container_and_thread_count_gives_the_same_bits(random, tmp_path, operation, shape):
    pictures = random.random(shape, "f") * 100
    expected = operation(pictures)
    np.save(tmp_path / "c.npy", pictures)
    np.save(tmp_path / "f.npy", np.asfortranarray(pictures, ">f4"))
    for source, n_threads in [
        (tmp_path / "c.npy", 1),
        (tmp_path / "f.npy", 3),
        (np.load(tmp_path / "c.npy", "r"), 2),
    ]:
        with ff.config_context(n_threads=n_threads):
            assert_array_equal(operation(source, out=tmp_path / "out.npy"), expected, strict=True)
    for order in "CF":
        out = np.zeros_like(expected, order=order)
        assert operation(pictures, out=out) is out
        assert_array_equal(out, expected)
    with ff.config_context(memory_limit=6_000_000):
        assert_allclose(
            operation(tmp_path / "c.npy", out=tmp_path / "out.npy"), expected, rtol=1e-6, atol=1e-2
        )


def test_indices_count_from_the_top_of_the_picture_in_every_band(random):
    picture = random.random((3000, 200))
    values, indices = image.max_pool2d(picture, 2, 3, return_indices=True)
    assert_array_equal(picture.ravel()[indices], values)


def test_huge_picture_takes_a_few_bands(random, tmp_path):
    np.save(path := tmp_path / "x.npy", random.integers(0, 256, (6000, 3000), np.uint8))
    with ff.config_context(memory_limit=4_000_000):
        assert oracles.peak_bytes(lambda: image.gaussian_blur(path, 2, out=tmp_path / "y.npy")) < 4_000_000
        with pytest.raises(MemoryError, match="out="):
            image.gaussian_blur(path, 2)


def test_out_may_not_overlap_the_input(tmp_path):
    np.save(path := tmp_path / "x.npy", picture := np.eye(8))
    for source, out in [
        (picture, picture),
        (picture[:4], picture[3:7]),
        (path, path),
        (np.load(path, "r"), path),
    ]:
        with pytest.raises(ValueError, match="overwrite the input"):
            image.sobel(source, out=out)


def test_truncated_file_leaves_no_output(tmp_path):
    np.save(path := tmp_path / "x.npy", np.eye(50))
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(ValueError, match="truncated"):
        image.sobel(path, out=tmp_path / "y.npy")
    assert list(tmp_path.iterdir()) == [path]


def test_callers_that_share_a_plan_do_not_share_its_scratch(random):
    pictures = random.random((40, 500, 500), "f")
    with ThreadPoolExecutor(4) as callers:
        found = list(callers.map(partial(image.gaussian_blur, sigma=2), pictures))
    assert_array_equal(found, image.gaussian_blur(pictures, 2))


def test_band_beyond_the_limit_is_refused(tmp_path):
    np.save(path := tmp_path / "x.npy", np.ones((2000, 2000), "u1"))
    with ff.config_context(memory_limit=1_000_000), pytest.raises(MemoryError, match="One band"):
        image.max_pool2d(path, 2000)


def test_deep_bank_gives_the_same_bits_in_bands(random, tmp_path):
    pictures, kernels = random.random((16, 301, 200), "f"), random.standard_normal((32, 16, 3, 3))
    np.save(tmp_path / "in.npy", pictures)
    with ff.config_context(memory_limit=6_000_000):
        found = image.conv2d(tmp_path / "in.npy", kernels, padding=1, out=tmp_path / "out.npy")
    assert_array_equal(found, image.conv2d(pictures, kernels, padding=1))


def test_stencils_beyond_the_cache(random):
    picture = random.random((1500, 1203), "f")
    assert_allclose(image.sobel(picture), ndimage.sobel(picture), atol=2e-6)
    assert_array_equal(image.max_pool2d(picture, 3, 2), ndimage.maximum_filter(picture, 3)[1:-1:2, 1:-1:2])

import multiprocessing
import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import ndimage

import fastfeat as ff
from fastfeat.augment import Distort

MILD = {"rotate": 20, "scale": 0.1, "shear": 10, "translate": 2, "elastic": 1.5, "flip": True}


@pytest.fixture
def images(random):
    return random.integers(0, 256, (12, 20, 20), "uint8")


def test_no_arguments_is_a_copy(images):
    result, masks = Distort()(images, masks=images > 9)
    np.testing.assert_array_equal(result, images)
    np.testing.assert_array_equal(masks, images > 9)
    assert not np.shares_memory(result, images)


@pytest.mark.parametrize("dtype", ["uint8", "bool", "int32", "float16", "float32", ">f8"])
@pytest.mark.parametrize("boundary", ["reflect", "mirror", "wrap", "nearest", "constant"])
@pytest.mark.parametrize("side", [7, 22])
def test_quarter_turns_and_flips_are_exact(random, dtype, boundary, side):
    images = (random.random((16, side, side)) * 200).astype(dtype)
    for turns in range(-1, 5):
        turned = Distort(rotate=(90 * turns, 90 * turns), boundary=boundary)(images)
        np.testing.assert_array_equal(turned, np.rot90(images, turns, (1, 2)), strict=True)
    for flip, axis in [("horizontal", 2), ("vertical", 1)]:
        result = Distort(flip=flip, boundary=boundary, random_state=0)(images[:, 1:])
        same, flipped = (
            (result == x).all(axis=(1, 2)) for x in (images[:, 1:], np.flip(images[:, 1:], axis))
        )
        assert (same | flipped).all()
        assert dtype == "bool" or 0 < flipped.sum() < 16


@pytest.mark.parametrize("dtype", ["uint16", "int16"])
def test_the_whole_range_of_16_bits_is_kept(random, dtype):
    picture = random.choice([np.iinfo(dtype).min, np.iinfo(dtype).max], (19, 19, 3)).astype(dtype)
    distort = Distort(rotate=30, channel_axis=-1, random_state=0)
    np.testing.assert_allclose(distort(picture), distort(picture.astype(float)), rtol=0, atol=0.52)


def test_parameters_mean_what_they_say(random):
    picture = random.random((31, 41))
    rotated = ndimage.rotate(picture, 25, reshape=False, order=1, mode="reflect")
    np.testing.assert_allclose(Distort(rotate=(25, 25))(picture), rotated, atol=1e-4)
    moved = Distort(translate=((2, 2), (-3, -3)), boundary="wrap")(picture)
    np.testing.assert_array_equal(moved, np.roll(picture, (2, -3), (0, 1)))
    dot = np.zeros((21, 21))
    dot[6, 10] = 1
    assert Distort(scale=(2, 2))(dot)[2, 10] == 1
    assert Distort(shear=(45, 45))(dot)[6, 14] == pytest.approx(1)


def test_agrees_with_opencv(random):
    cv2 = pytest.importorskip("cv2")
    picture = random.integers(0, 256, (60, 80, 3), "uint8")
    picture = ff.image.box_blur(picture, 5, channel_axis=-1, dtype="uint8")  # OpenCV may round positions
    distort = Distort(rotate=30, scale=0.2, channel_axis=-1, random_state=0)
    matrix, flags = distort.matrices(1, (60, 80))[0][::-1, [1, 0, 2]], cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    theirs = cv2.warpAffine(picture, matrix, (80, 60), flags=flags, borderMode=cv2.BORDER_REFLECT)
    assert np.abs(distort(picture).astype(int) - theirs).max() <= 1


def test_draws_fill_their_ranges():
    matrices = Distort(rotate=(10, 30), random_state=0).matrices(4000, 9)
    degrees = np.degrees(np.arctan2(matrices[:, 0, 1], matrices[:, 0, 0]))
    np.testing.assert_allclose(np.quantile(degrees, [0, 0.25, 0.5, 1]), [10, 15, 20, 30], atol=0.5)


def test_elastic_is_the_root_mean_square_in_pixels():
    ramps = np.broadcast_to(np.arange(64.0), (200, 64, 64))
    moves = (Distort(elastic=1.5, random_state=0)(ramps) - ramps)[..., 8:-8]
    assert np.sqrt(np.mean(moves**2)) == pytest.approx(1.5, rel=0.05)


def test_a_small_shift_leaves_no_blank_edge():
    shifted = Distort(translate=((0, 0), (0.01, 0.01)), boundary="constant")(np.ones((5, 5), "float32"))
    np.testing.assert_allclose(shifted, np.broadcast_to([0.99, 1, 1, 1, 1], (5, 5)), atol=1e-6)


@pytest.mark.parametrize("boundary", ["reflect", "constant"])
def test_a_rotated_mask_holds_only_its_own_labels(random, images, boundary):
    masks = random.choice([3, 200, 2**62 + 1], images.shape)
    _, result = Distort(**MILD, boundary=boundary, random_state=0)(images, masks=masks)
    assert set(result.ravel().tolist()) == {3, 200, 2**62 + 1}


def test_masks_and_channels_move_with_their_image(random):
    planar = random.integers(0, 256, (5, 3, 18, 25), "uint8")
    colour, masks = np.moveaxis(planar, 1, -1), planar[:, 0]
    grey, grey_masks = Distort(**MILD, random_state=0)(masks, masks=masks)
    result, result_masks = Distort(**MILD, channel_axis=-1, random_state=0)(colour, masks=masks)
    np.testing.assert_array_equal(result[..., 0], grey)
    np.testing.assert_array_equal(result_masks, grey_masks)
    np.testing.assert_array_equal(np.moveaxis(result, -1, 1), Distort(**MILD, random_state=0)(planar))


def test_nan_reaches_only_its_neighbours():
    picture = np.ones((9, 9), "float32")
    picture[2, 3] = np.nan
    assert np.isnan(Distort(rotate=(90, 90))(picture)).sum() == 1
    assert np.isnan(Distort(translate=(0.5, 0.5))(picture)).sum() == 4


def test_a_draw_depends_only_on_seed_epoch_and_index(images):
    distort = Distort(**MILD, random_state=1)
    whole = distort(images, epoch=3)
    np.testing.assert_array_equal(distort(images[5:], epoch=3, index=5), whole[5:])
    np.testing.assert_array_equal(distort(images[[7, 2]], epoch=[3, 3], index=[7, 2]), whole[[7, 2]])
    np.testing.assert_array_equal(distort(images[4], epoch=3, index=4), whole[4])
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(distort))(images, epoch=3), whole)
    same = np.broadcast_to(images[0], images.shape)
    draws = [Distort(**MILD, random_state=seed)(same, epoch=epoch) for seed in (0, 1) for epoch in (0, 1)]
    assert len(np.unique(np.concatenate(draws), axis=0)) == 4 * len(images)


def _in_worker(distort, picture, epoch, index):
    return distort(picture, epoch=epoch, index=index)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
def test_forked_workers_do_not_repeat_draws_over_two_epochs(images):
    distort = Distort(**MILD)
    jobs = [(distort, images[0], epoch, index) for epoch in (0, 1) for index in range(4)]
    here = [_in_worker(*job) for job in jobs]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # of forking with threads
        with multiprocessing.get_context("fork").Pool(2) as pool:
            there = pool.starmap_async(_in_worker, jobs).get(60)
    np.testing.assert_array_equal(there, here)
    assert len(np.unique(there, axis=0)) == 8


def test_threads_change_nothing(random):
    images, distort = random.random((600, 28, 28), np.float32), Distort(**MILD, random_state=0)
    with ff.config_context(n_threads=1):
        expected = distort(images)
    with ThreadPoolExecutor(3) as pool:
        for result in pool.map(distort, [images] * 3):
            np.testing.assert_array_equal(result, expected)


def test_any_container_and_layout(images, tmp_path):
    distort, frozen = Distort(**MILD, random_state=0), images.copy()
    frozen.flags.writeable = False
    np.save(tmp_path / "x.npy", images)
    for given in (frozen, np.asfortranarray(images), images.repeat(2, 2)[..., ::2], tmp_path / "x.npy"):
        np.testing.assert_array_equal(distort(given), distort(images))
    for dtype in ("uint16", "int64", "float16", ">f4"):
        result = distort(images.astype(dtype))
        assert result.dtype == dtype
        np.testing.assert_allclose(result, distort(images.astype(float)), atol=0.501)
    assert distort(images[:0]).shape == (0, 20, 20)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rotate": np.nan}, "rotate must be a finite"),
        ({"rotate": (5, 1)}, "low end"),
        ({"translate": -1}, "translate must be"),
        ({"scale": 1.2}, "scale must be a share below 1"),
        ({"shear": 90}, "under 90"),
        ({"elastic": (1, 2)}, "elastic must be"),
        ({"flip": "up"}, "flip must be"),
        ({"boundary": "zero"}, "boundary"),
        ({"random_state": -1}, "random_state"),
    ],
)
def test_bad_parameters(options, message):
    with pytest.raises(ValueError, match=message):
        Distort(**options)


def test_bad_calls(images):
    for call, message in [
        (lambda: Distort()(images, masks=images[1:]), "masks must match"),
        (lambda: Distort()(np.zeros((30, 30, 3))), "look like colour last"),
        (lambda: Distort()(np.zeros(9)), "at least 2 axes"),
        (lambda: Distort()(images, index=[1, 2]), "one for each of 12"),
        (lambda: Distort()(images, epoch=0.5), "epoch must be an integer"),
        (lambda: Distort(boundary="constant", fill_value=-1)(images), "uint8 can hold"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_saved_distort_keeps_its_draws(random, tmp_path):
    distort = Distort(rotate=20, translate=2, elastic=1, flip="both", channel_axis=-1)
    images = random.integers(0, 256, (5, 9, 12, 3), "uint8")
    ff.save(distort, tmp_path / "distort.ff")
    np.testing.assert_array_equal(ff.load(tmp_path / "distort.ff")(images, epoch=2), distort(images, epoch=2))

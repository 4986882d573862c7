"""The resampling kernels against scipy.ndimage, through Distort."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from fastfeat.augment import Distort
from fastfeat.augment._draws import Draws
from fastfeat.augment._elastic import Field

MODES = {
    "reflect": "reflect",
    "mirror": "mirror",
    "nearest": "nearest",
    "wrap": "grid-wrap",
    "constant": "grid-constant",
}
STRONG = {"rotate": 180, "scale": (0.4, 2), "shear": 30, "translate": 20, "flip": "both"}


def sources(distort, n_images, size, elastic):
    """Return the row and column that each pixel of each result comes from, in float64."""
    grid, matrices = np.indices(size), distort.matrices(n_images, size)
    positions = np.einsum("nij,jyx->niyx", matrices[..., :2], grid) + matrices[..., 2, None, None]
    if elastic:
        knots = Field.of(*size, elastic, None).knots(Draws.of(distort._seed, n_images, 0, 0), slice(None))
        at = 1 + grid / max(min(size) / 4, 1)
        for n, axis in np.ndindex(n_images, 2):
            positions[n, axis] += ndimage.map_coordinates(knots[n, :, axis], at, order=3, prefilter=False)
    return positions


def resampled(images, positions, boundary, fill=0):
    result = np.empty(images.shape)
    for n, c in np.ndindex(len(images), images.shape[-1]):
        plane = images[n, ..., c].astype(float)
        result[n, ..., c] = ndimage.map_coordinates(
            plane, positions[n], order=1, mode=MODES[boundary], cval=fill
        )
    return result


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float32", "float64"])
@given(
    size=st.tuples(st.integers(1, 40), st.integers(1, 70)),
    channels=st.integers(1, 5),
    boundary=st.sampled_from(list(MODES)),
    elastic=st.sampled_from([0, 2.5]),
    seed=st.integers(0, 99),
)
def test_warps_agree_with_scipy(dtype, size, channels, boundary, elastic, seed):
    images = np.random.default_rng(seed).integers(0, 256, (3, *size, channels)).astype(dtype)
    options = {"elastic": elastic, "boundary": boundary, "fill_value": 9, "channel_axis": -1}
    distort = Distort(**STRONG, **options, random_state=seed)
    result = distort(images)
    assert result.dtype == dtype
    expected = resampled(images, sources(distort, 3, size, elastic), boundary, 9)
    np.testing.assert_allclose(result, expected, rtol=0, atol=0.02 + 0.5 * ("int" in dtype))


@pytest.mark.parametrize("shape", [(1, 700, 801, 3), (2, 900, 640, 1), (700, 28, 28, 1)])
def test_work_that_is_cut_into_tasks(random, shape):
    images = random.random(shape, np.float32)
    distort = Distort(rotate=30, elastic=2, channel_axis=-1, random_state=0)
    expected = resampled(images, sources(distort, len(images), shape[1:3], 2), "reflect")
    np.testing.assert_allclose(distort(images), expected, rtol=0, atol=1e-3)


@pytest.mark.parametrize("dtype", ["bool", "int16", ">i4", "int64", "float32"])
@pytest.mark.parametrize("boundary", MODES)
def test_masks_take_the_nearest_label(random, dtype, boundary):
    masks = random.integers(-3, 4, (3, 21, 37)).astype(dtype)
    distort = Distort(**STRONG, elastic=2, boundary=boundary, mask_fill_value=1, random_state=0)
    _, result = distort(np.zeros(masks.shape, "uint8"), masks=masks)
    assert result.dtype == dtype
    positions = sources(distort, 3, (21, 37), 2)
    clear = (np.abs(positions % 1 - 0.5) > 1e-3).all(axis=1)  # of a tie between two pixels
    expected = resampled(masks[..., None], positions.round(), boundary, 1)[..., 0]
    np.testing.assert_array_equal(result[clear], expected[clear])


@pytest.mark.parametrize("boundary", MODES)
@pytest.mark.parametrize("options", [{"translate": 1e30}, {"scale": (1e-40, 1e-40)}, {"elastic": 1e20}])
def test_positions_far_away_stay_in_the_picture(boundary, options):
    distort = Distort(**options, boundary=boundary, fill_value=7, random_state=0)
    assert (distort(np.full((2, 9, 19), 7, "uint8")) == 7).all()

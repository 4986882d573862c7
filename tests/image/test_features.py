import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import fastfeat as ff
from tests import oracles

COLOUR = np.random.default_rng(0).integers(0, 256, (20, 11, 9, 3), np.uint8)


@pytest.mark.parametrize("block_rows", [1, 5, 100, None])
def test_patches_equal_scikit_learns(tmp_path, block_rows):
    np.save(tmp_path / "x.npy", COLOUR)
    expected = np.array([extract_patches_2d(picture, (4, 3)) for picture in COLOUR]).reshape(20, 8, 7, -1)
    for source in (COLOUR, tmp_path / "x.npy"):
        blocks = ff.scan(ff.image.patches(source, (4, 3), (3, 2), channel_axis=-1), block_rows=block_rows)
        assert_array_equal(np.vstack(list(blocks)), expected[:, ::3, ::2].reshape(-1, 36))


def test_patches_feed_an_estimator_without_being_stored(random):
    picture = random.random((1200, 1200), "f")
    with ff.config_context(n_threads=2):
        assert oracles.peak_bytes(lambda: ff.PCA(3).fit(ff.image.patches(picture, 8))) < 1200**2 * 64 * 4 / 10


def test_every_form_of_the_images_gives_the_bank_flattened(random, tmp_path):
    kernels, planar = random.standard_normal((5, 3, 3, 3)), COLOUR.transpose(0, 3, 1, 2)
    responses = np.maximum(oracles.conv2d(planar, kernels, np.zeros(5)), 0)
    expected = responses[:, :, :8, :6].reshape(20, 5, 4, 2, 3, 2).max(axis=(3, 5)).reshape(20, -1)
    np.save(tmp_path / "x.npy", COLOUR)
    for X, options in [
        (planar, {}),
        (list(planar), {}),
        (tmp_path / "x.npy", {"channel_axis": -1}),
        (lambda: oracles.chunks(COLOUR, 7), {"channel_axis": -1}),
        (COLOUR.reshape(20, -1), {"channel_axis": -1, "image_shape": (11, -1, 3)}),
    ]:
        features = ff.ConvFeatures(kernels, **options).fit_transform(X, out=tmp_path / "y.npy")
        assert features.dtype == "f"
        assert_allclose(features, expected, atol=1e-3)


def test_learned_filters_are_the_pca_of_the_patches():
    model = ff.ConvFeatures("pca", n_filters=4, size=3, channel_axis=-1, activation=None, pool=None)
    scores = ff.PCA(4).fit_transform(ff.image.patches(COLOUR, 3, channel_axis=-1))
    assert_allclose(model.fit_transform(COLOUR).reshape(20, 4, -1), scores.reshape(20, -1, 4).mT, atol=1e-3)


def test_fixed_banks_filter_each_channel_apart():
    together = ff.ConvFeatures(channel_axis=-1).fit_transform(COLOUR)
    assert_allclose(together, np.hstack([ff.ConvFeatures().fit_transform(COLOUR[..., i]) for i in range(3)]))


@pytest.mark.parametrize("kernels", ["edges", "gabor", "pca"])
def test_features_help_a_linear_classifier(kernels):
    X, y = load_digits(return_X_y=True)
    model = make_pipeline(
        ff.ConvFeatures(kernels, size=3, image_shape=(8, 8), padding="same"), RidgeClassifier()
    )
    assert cross_val_score(model, X, y).mean() > cross_val_score(RidgeClassifier(), X, y).mean() + 0.03


def test_bad_images():
    with pytest.raises(ValueError, match="colour last"):
        ff.ConvFeatures().fit(COLOUR)
    with pytest.raises(ValueError, match="image_shape"):
        ff.ConvFeatures().fit(np.ones((5, 784)))
    with pytest.raises(ValueError, match=r"image_shape=\(27, 27\)"):
        ff.ConvFeatures(image_shape=(27, 27)).fit(np.ones((5, 784)))
    model = ff.ConvFeatures().fit(images := np.ones((5, 9, 11)))
    with pytest.raises(ValueError, match=r"fitted on images of shape \(9, 11\)"):
        model.transform(images.mT)
    images[3, 8, 10] = -np.inf
    with pytest.raises(ValueError, match="infinity in column 98, row 3"):
        model.transform(images)

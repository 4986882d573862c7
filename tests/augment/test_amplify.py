import pickle
import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeClassifier

import fastfeat as ff
from fastfeat.augment import Distort, amplify, mix_background

DISTORT = Distort(rotate=15, elastic=1, random_state=0)


@pytest.fixture
def data(random):
    return random.integers(0, 256, (30, 8, 8), "uint8"), np.array(list("abc") * 10)


def stored(X, copies):
    return np.concatenate([X, *(DISTORT(X, epoch=epoch) for epoch in range(copies))])


@pytest.mark.parametrize("batch_size", [1, 7, 30, 75, 1000])
def test_rows_are_the_originals_and_then_each_epoch(data, batch_size):
    X, y = data
    more = amplify(X, y, DISTORT, copies=3, batch_size=batch_size)
    for source in (more, more, pickle.loads(pickle.dumps(more))):
        images, labels = map(np.concatenate, zip(*source, strict=True))
        np.testing.assert_array_equal(images, stored(X, 3), strict=True)
        np.testing.assert_array_equal(labels, np.tile(y, 4))


def test_it_carries_its_labels(data):
    X, y = data
    more = amplify(X, y, DISTORT, copies=2, keep_originals=False)
    assert (more.side, more.has_target, more.n_rows) == (("y",), True, 60)
    np.testing.assert_array_equal(more.read_side(slice(28, 33))[0], np.tile(y, 2)[28:33])
    np.testing.assert_array_equal(more.read(slice(28, 33)), stored(X, 2)[58:63].reshape(5, 64))
    bare = amplify(X, None, DISTORT)
    assert (bare.side, bare.has_target, next(iter(bare))[1]) == ((), False, None)
    with pytest.raises(ValueError, match="no labels"):
        bare.labels()


@pytest.mark.parametrize(
    "model", [ff.PCA(3), ff.LinearDiscriminantAnalysis(), ff.SelectKBest(k=5), ff.ConvFeatures("pca", size=3)]
)
def test_estimators_fit_as_on_the_stored_copies(data, model):
    X, y = data
    more, whole = amplify(X, y, DISTORT, copies=9), stored(X, 9)
    whole = whole if isinstance(model, ff.ConvFeatures) else whole.reshape(-1, 64)
    lazily = model.fit(ff.scan(more, block_rows=70), more.labels()).transform(more)
    np.testing.assert_allclose(lazily, model.fit(whole, np.tile(y, 10)).transform(whole), atol=1e-3)


def test_originals_from_any_source(data, tmp_path):
    X, y = data
    np.save(tmp_path / "x.npy", X)
    for given in (tmp_path / "x.npy", iter([X[:9], X[9:]]), X.reshape(30, 64)):
        more = amplify(given, y, DISTORT, copies=2, image_shape=(8, 8))
        np.testing.assert_array_equal(more.read(), stored(X, 2).reshape(-1, 64))
    assert next(iter(amplify(iter([X]), y, DISTORT)))[0].shape == (256, 8, 8)
    more = amplify(tmp_path / "x.npy", y, DISTORT)
    with pytest.raises(ValueError, match="overwrite the input"):
        ff.PCA(2).fit(more).transform(more, out=tmp_path / "x.npy")


def test_other_distortions(random):
    sounds, noise = random.integers(-99, 99, (6, 50), "int16"), random.normal(size=500)
    mix = partial(mix_background, noise=noise, random_state=0)
    np.testing.assert_allclose(
        amplify(sounds, None, mix, copies=2).read()[12:], mix(sounds, epoch=1), rtol=1e-6
    )
    with pytest.raises(ValueError, match="fixed random_state"):
        amplify(sounds, None, partial(mix_background, noise=noise))

    ones = np.ones((2, 3))
    doubled = amplify(ones, None, lambda rows, **_: np.multiply(rows, 2, out=rows), copies=2)
    assert (doubled.read()[:, 0].tolist(), ones.max()) == ([1, 1, 2, 2, 2, 2], 1)


def test_memory_does_not_grow_with_copies(data):
    def peak(copies):
        tracemalloc.start()
        try:
            more = amplify(*data, DISTORT, copies=copies)
            ff.Moments().update(ff.scan(more, block_rows=500))
            assert sum(len(labels) for _, labels in more) == 30 * (copies + 1)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    with ff.config_context(n_threads=1):
        peak(1)
        assert peak(2000) < 1.5 * peak(100)
    assert amplify(*data, DISTORT, copies=10**12).read(slice(-2, None)).shape == (2, 64)


def test_errors(data):
    X, y = data
    for call, message in [
        (lambda: amplify(X, y[1:], DISTORT), "X has 30, and y has 29"),
        (lambda: amplify(X, y, DISTORT, copies=-1), "copies must be"),
        (lambda: amplify(X.reshape(30, 64), y, DISTORT), "set image_shape"),
        (lambda: amplify(X, y, DISTORT, image_shape=(4, 16)), "does not fit"),
        (lambda: amplify(X, y, lambda images, **_: images[:, 1:]), "must keep the shape"),
        (lambda: amplify(X[:0], y[:0], DISTORT), "0 samples"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("last", [ff.LinearDiscriminantAnalysis(), RidgeClassifier()])
def test_a_pipeline_fits_without_y(data, last):
    X, y = data
    model, whole = ff.make_pipeline(ff.StandardScaler(), ff.PCA(5), last), stored(X, 4).reshape(-1, 64)
    lazily = model.fit(amplify(X, y, DISTORT, copies=4)).decision_function(whole)
    np.testing.assert_allclose(lazily, model.fit(whole, np.tile(y, 5)).decision_function(whole), atol=1e-6)


def test_labels_from_a_column_which_later_calls_skip(data, tmp_path):
    X, y = data
    frame = pd.DataFrame(X.reshape(30, 64)).add_prefix("pixel").assign(kind=y)
    frame.to_csv(tmp_path / "x.csv", index=False)
    for given in (frame, tmp_path / "x.csv", ff.scan(iter([frame[:9], frame[9:]]), block_rows=4)):
        more = amplify(given, "kind", DISTORT, copies=2, image_shape=(8, 8))
        assert more.labels().tolist() == y.tolist() * 3
        np.testing.assert_array_equal(more.read(slice(30)), X.reshape(30, 64))
        assert ff.PCA(2).fit(more).transform(frame).shape == (30, 2)


def test_several_labels_a_row(data):
    pairs = np.arange(60).reshape(30, 2)
    for y in (pairs, pairs.tolist()):
        np.testing.assert_array_equal(amplify(data[0], y, DISTORT, copies=1).labels(), np.tile(pairs, (2, 1)))

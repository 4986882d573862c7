"""On a cluster of worker processes."""

import os
import time

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import fastfeat as ff
from fastfeat.io._dask import DaskSource
from tests import models
from tests.tables import FEATURES, chain, labelled

FRAME = labelled()
X = FRAME[FEATURES].to_numpy()


@pytest.fixture(scope="module", autouse=True)
def client():
    options = {
        "host": "127.0.0.1",
        "dashboard_address": None,
        "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"},
    }
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(autouse=True)
def _no_rows_come_here(monkeypatch):
    monkeypatch.delattr(DaskSource, "parts")


@pytest.mark.parametrize("chunks", [(700, 12), ((1000, 0, 1, 1999), (5, 7))])
def test_array(chunks):
    rows, y = da.from_array(X, chunks), da.from_array(FRAME.kind.to_numpy(str), 450)
    assert_allclose(ff.covariance(rows), np.cov(X.T), atol=1e-6)
    for model in (
        ff.PCA(3),
        ff.LinearDiscriminantAnalysis("eigen", "auto"),
        ff.MRMR(3),
        ff.make_pipeline(*chain()),
    ):
        result = model.fit(rows, y).transform(rows)
        assert isinstance(result, da.Array)
        assert_allclose(result.compute(), clone(model).fit_transform(X, FRAME.kind), atol=1e-7)
    weights = np.arange(3000) % 3
    assert_allclose(ff.covariance(rows, sample_weight=weights), np.cov(X.T, fweights=weights), atol=1e-6)


@pytest.mark.parametrize("name", sorted(set(models.MODELS) - {"MiniBatchDictionaryLearning"}))
def test_every_model(name):
    rows, model = da.from_array(models.X, (100, 9)), clone(models.MODELS[name])
    result = model.fit(rows, models.Y).transform(rows).compute()
    assert_allclose(result, clone(model).fit_transform(models.X, models.Y), atol=1e-7)


def test_a_messy_frame():
    frame = FRAME.assign(day=["09/08/2019"] * 2999 + ["25/08/2019"], c0=FRAME.c0.where(FRAME.c1 > 1e4))
    model = ff.make_pipeline(ff.Cleaner(max_bad=0.9), ff.TableVectorizer())
    lazy = model.fit_transform(dd.from_pandas(frame, npartitions=4))
    assert_allclose(lazy.compute(), clone(model).fit_transform(frame))


def test_frame():
    frame = dd.from_pandas(FRAME, npartitions=5)
    frame, local = frame[frame.kind != "ant"], FRAME[FRAME.kind != "ant"]  # the first partition is empty
    model = ff.make_pipeline(*chain()).set_output(transform="pandas")
    result, expected = (
        model.fit(frame, "kind").transform(frame).compute(),
        clone(model).fit_transform(local, "kind"),
    )
    assert_allclose(result, expected, atol=1e-9)
    assert result.index.equals(expected.index)
    assert_allclose(ff.f_classif(frame[FEATURES], frame.kind)[0], ff.f_classif(local, "kind")[0], rtol=1e-9)


def test_transform_is_lazy_and_faults_are_named():
    rows = X.copy()
    rows[2500, 3] = np.nan
    lazy = ff.PCA(2).fit(X).transform(da.from_array(rows, (700, 12)))
    assert lazy[:700].compute().shape == (700, 2)
    with pytest.raises(ValueError, match="column 3, row 2500"):
        lazy.compute()


def test_a_lazy_result_outlives_a_refit():
    rows, model = (
        da.from_array(X, (700, 12)),
        ff.ConvFeatures("pca", n_filters=2, size=3, image_shape=(3, 4), pool=None),
    )
    lazy, expected = model.fit_transform(rows), model.transform(X)
    model.fit(X[:, ::-1])
    assert_allclose(lazy.compute(), expected)


def test_partitions_that_fit_only_one_by_one_are_refused():
    model = ff.make_pipeline(ff.StandardScaler(), LogisticRegression())
    with (
        ff.config_context(memory_limit=200_000),
        pytest.raises(MemoryError, match="LogisticRegression, which"),
    ):
        model.fit(da.from_array(X, (300, 12)), FRAME.kind.to_numpy())


def test_a_worker_killed_mid_fit(tmp_path):
    def kill_once(block, block_id):
        if block_id[0] == 7 and not (marker := tmp_path / "killed").exists():
            marker.touch()
            time.sleep(0.2)  # so that it dies holding finished summaries
            os.kill(os.getpid(), 9)
        return block

    rows = da.from_array(X, (200, 12)).map_blocks(kill_once, meta=X[:0])
    assert_allclose(ff.PCA(3).fit(rows).components_, ff.PCA(3).fit(X).components_, atol=1e-10)
    assert (tmp_path / "killed").exists()


@pytest.mark.parametrize(
    "apply",
    [
        lambda image: ff.image.gaussian_blur(image, 3),
        lambda image: ff.image.box_blur(image, 41, boundary="wrap", dtype=np.uint8),
        lambda image: ff.image.correlate2d(image, np.eye(4), mode="full", stride=3, boundary="constant"),
        lambda image: ff.image.sobel(image.transpose(0, 2, 3, 1), channel_axis=-1),
        lambda image: ff.image.max_pool2d(image, 3, 2, padding=1, return_indices=True)[1],
        lambda image: ff.image.conv2d(image, np.ones((3, 3, 3, 3)), padding=1, activation="relu", pool=2),
        lambda image: ff.image.conv2d(image[0, :1], np.ones((4, 1, 3, 3))),
    ],
)
def test_pictures_in_overlapping_chunks(apply, random):
    pictures = random.integers(0, 255, (3, 3, 70, 50), np.uint8)
    expected = apply(pictures)
    for chunks in [(2, 3, 16, 50), (1, 2, 33, 20)]:
        result = apply(da.from_array(pictures, chunks))
        assert isinstance(result, da.Array)
        assert_array_equal([result.shape, result.compute().shape], [expected.shape] * 2)
        assert_allclose(result.compute(), expected, rtol=1e-5, atol=1e-3)

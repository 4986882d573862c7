import pickle

import numpy as np
import pytest
import sklearn.decomposition
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits
from sklearn.exceptions import NotFittedError

import fastfeat as ff
from fastfeat.exceptions import ApproximationWarning, MemoryLimitError
from tests import oracles


def fed(model, X, size):
    for chunk in oracles.chunks(X, size):
        model.partial_fit(chunk)
    return model


@pytest.mark.parametrize("shape", [(400, 10), (700, 64), (30, 2000)])
@pytest.mark.parametrize("size", [1, 2, 10, 257, 1000])
def test_equals_batch_pca_for_any_chunking(shape, size):
    X = oracles.decaying(*shape) + 1e8
    model, batch = fed(ff.IncrementalPCA(5, whiten=True), X, size), ff.PCA(5, whiten=True).fit(X)
    assert_allclose(model.transform(X), batch.transform(X), atol=1e-9)
    assert_allclose(model.explained_variance_, batch.explained_variance_, rtol=1e-12)
    assert_allclose(model.var_, oracles.covariance(X).diagonal() * (1 - 1 / len(X)))
    assert (model.n_samples_seen_, model.error_bound_) == (len(X), 0)


def test_solves_only_when_read_and_again_after_more_rows():
    X = load_digits().data
    model = ff.IncrementalPCA(3).partial_fit(X[:2])
    with pytest.raises(NotFittedError, match="2 of the 3 samples"):
        model.transform(X)
    for start, stop in [(2, 100), (100, 900), (900, 905)]:
        model = pickle.loads(pickle.dumps(model.partial_fit(X[start:stop])))
        assert "components_" not in vars(model)
        assert_allclose(model.components_, oracles.pca(X[:stop])[1][:3], atol=1e-10)


def test_reused_buffer():
    X, buffer, model = oracles.decaying(100, 5), np.empty((10, 5)), ff.IncrementalPCA(2)
    for buffer[:] in oracles.chunks(X, 10):
        model.partial_fit(buffer)
    assert_allclose(model.explained_variance_, oracles.pca(X)[0][:2])


@pytest.mark.parametrize("n_rows", [3, 1000])
@pytest.mark.parametrize(
    ("width", "fill", "message"), [(5, np.nan, "NaN"), (4, 1, "4 features"), (5, 1e200, "overflows")]
)
def test_bad_batch_loses_nothing(n_rows, width, fill, message):
    X = oracles.decaying(100, 5)
    model = ff.IncrementalPCA(2).partial_fit(X[:50])
    with pytest.raises(ValueError, match=message):
        model.partial_fit(np.full((n_rows, width), fill))
    assert_allclose(model.partial_fit(X[50:]).explained_variance_, oracles.pca(X)[0][:2])


def test_uint8_memmap_takes_a_few_blocks(tmp_path, random):
    np.save(tmp_path / "x.npy", random.integers(0, 256, (400_000, 100), np.uint8))
    X = np.load(tmp_path / "x.npy", mmap_mode="r")
    with ff.config_context(n_threads=2):
        assert oracles.peak_bytes(lambda: ff.IncrementalPCA(5).fit(X)) < X.nbytes / 10


@pytest.mark.parametrize("data", ["decaying", "noise", "drifting"])
@pytest.mark.parametrize("size", [20, 200, 1000])
def test_sketch_beats_scikit_learn_and_bounds_its_error(random, data, size):
    X = random.standard_normal((2000, 400)) if data == "noise" else oracles.decaying(2000, 400)
    X += 1e6 + (data == "drifting") * np.linspace(0, 0.2, 2000)[:, None]
    with ff.config_context(memory_limit=1_000_000), pytest.warns(ApproximationWarning, match="sketch"):
        model = fed(ff.IncrementalPCA(10), X, size)
    peer, exact = fed(sklearn.decomposition.IncrementalPCA(10), X, size), oracles.pca(X)[0][:10]
    shortfall = exact - model.explained_variance_
    assert model.solver_ == "sketch"
    assert -1e-12 <= shortfall.min() <= shortfall.max() <= model.error_bound_
    assert shortfall.max() <= np.abs(exact - peer.explained_variance_).max()
    assert model.transform(X).var(axis=0).sum() >= peer.transform(X).var(axis=0).sum()


def test_sketch_needs_a_number_of_components():
    with ff.config_context(memory_limit=1_000_000), pytest.raises(MemoryLimitError, match="n_components"):
        ff.IncrementalPCA().fit(oracles.decaying(500, 400))


def test_lazy_solve_is_as_if_it_had_happened_at_once():
    X = oracles.decaying(50, 4)
    assert ff.IncrementalPCA(2).partial_fit(X).set_params(n_components=3).transform(X).shape == (50, 2)
    model = ff.IncrementalPCA(2).partial_fit(X)
    model.components_ = np.eye(4)[:2]
    assert_allclose(model.transform(X), oracles.centred(X)[:, :2], atol=1e-14)

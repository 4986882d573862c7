import tracemalloc

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

import fastfeat as ff

FIXED = {"tol": 0, "max_no_improvement": None, "random_state": 0}


def learner(n_components=30, **options):
    return ff.MiniBatchDictionaryLearning(n_components, **{"alpha": 0.2, "max_iter": 3} | FIXED | options)


@pytest.fixture
def planted(random):
    atoms = random.standard_normal((30, 20))
    atoms /= np.linalg.norm(atoms, axis=1, keepdims=True)
    codes = random.standard_normal((4000, 30)) * (random.random((4000, 30)).argsort(axis=1) < 3)
    return codes @ atoms, atoms


def objective(X, atoms, alpha=0.2):
    codes = ff.sparse_encode(X, atoms, alpha=alpha)
    return (((X - codes @ atoms) ** 2).sum() / 2 + alpha * np.abs(codes).sum()) / len(X)


def test_recovers_planted_atoms(planted):
    X, atoms = planted
    learned = learner(36, max_iter=15).fit(X).components_
    assert np.abs(atoms @ learned.T).max(axis=1).min() > 0.95
    assert np.linalg.norm(learned, axis=1).max() < 1 + 1e-12


def test_is_as_good_as_scikit_learn_on_digits():
    X = load_digits().data[:600] / 16
    ours = learner(batch_size=64, max_iter=2).fit(X)
    theirs = decomposition.MiniBatchDictionaryLearning(30, alpha=0.2, max_iter=2, batch_size=64, **FIXED).fit(
        X
    )
    assert objective(X, ours.components_) <= objective(X, theirs.components_)
    assert (ours.n_steps_, ours.n_iter_) == (theirs.n_steps_, theirs.n_iter_)


@pytest.mark.parametrize("positive", [False, True])
def test_first_step_equals_scikit_learns(planted, positive):
    X, atoms = (np.abs(each[:300]) if positive else each[:300] for each in planted)
    options = {"alpha": 0.2, "positive_dict": positive}
    ours, theirs = (
        module.MiniBatchDictionaryLearning(30, dict_init=atoms.copy(), **options).partial_fit(X)
        for module in (ff, decomposition)
    )
    assert_allclose(ours.components_, theirs.components_, atol=1e-9)


def test_partial_fit_is_a_step_of_fit(planted):
    X, start = planted[0][:1000], planted[0][-30:]
    model = learner(dict_init=start)
    for batch in np.split(X, 4):
        model.partial_fit(ff.scan(batch, block_rows=100))
    whole = learner(dict_init=start, shuffle=False, max_iter=1, batch_size=250).fit(X)
    assert_allclose(model.components_, whole.components_, atol=1e-9)
    assert model.n_steps_ == 4


def test_failed_step_changes_nothing(planted):
    X = planted[0][:200]
    model, twin = learner().partial_fit(X), learner().partial_fit(X)
    with pytest.raises(ValueError, match="column 0, row 200"):
        model.partial_fit(np.vstack([X, X * np.nan]))
    assert_array_equal(model.partial_fit(X).components_, twin.partial_fit(X).components_)


def test_dead_atoms_are_replaced(planted):
    X, start = np.pad(planted[0], [(0, 0), (0, 1)]), np.zeros((30, 21))
    start[:20, -1] = 1  # at right angles to every row; the others are zero
    model = learner(dict_init=start).fit(X)
    assert ff.sparse_encode(X, model.components_, alpha=0.2).any(axis=0).all()


def test_non_negative_factors():
    X = load_digits().data / 16
    model = learner(positive_code=True, positive_dict=True, transform_algorithm="lasso_lars")
    assert model.fit_transform(X).min() == model.components_.min() == 0


def test_any_source_and_thread_count(planted, tmp_path):
    X = planted[0][:1000]
    np.save(path := tmp_path / "x.npy", X)
    expected = learner().fit(X).components_
    for n_threads, source in [(1, path), (3, lambda: iter([X[:9], X[9:]])), (2, scipy.sparse.csr_array(X))]:
        with ff.config_context(n_threads=n_threads):
            assert_array_equal(learner().fit(source).components_, expected)
    assert learner(max_iter=1).fit(iter([X, X])).n_steps_ == 8
    with pytest.raises(ValueError, match="Unless max_iter=1"):
        learner().fit(iter([X]))


def test_sorted_file_is_mixed_in_bounded_memory(random, tmp_path):
    X, seen = random.random((100_000, 20)), []
    X[:, 0] = np.arange(len(X)) / len(X)
    np.save(path := tmp_path / "x.npy", X)
    model = learner(4, max_iter=1, callback=lambda state: seen.append(state["X_batch"][:, 0].copy()))
    learner(4).fit(X[:100])
    with ff.config_context(memory_limit=4_000_000):
        tracemalloc.start()
        model.fit(path)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
    assert peak < 4_000_000
    assert np.ptp(seen[0]) > 0.9
    assert_array_equal(np.sort(np.concatenate(seen)), X[:, 0])


def test_stopping(planted):
    model = ff.MiniBatchDictionaryLearning(30, alpha=0.2, random_state=0).fit(planted[0])
    assert model.converged_
    with pytest.warns(ConvergenceWarning, match="max_iter=2 "):
        assert not model.set_params(max_iter=2, tol=1e-12).fit(planted[0]).converged_


@pytest.mark.parametrize("X", [np.zeros((5, 3)), np.ones((1, 3)), np.ones((50, 3))])
def test_degenerate_data(X):
    model = learner(7).fit(X)
    assert_allclose(model.inverse_transform(model.transform(X)), X, atol=1e-9)


def test_scale_changes_nothing(planted):
    X = planted[0][:1000]
    assert_allclose(learner(alpha=0.2e-9).fit(X * 1e-9).components_, learner().fit(X).components_, atol=1e-8)


def test_an_alpha_that_leaves_every_code_zero_warns(random):
    with pytest.warns(UserWarning, match="Every code was zero.*alpha=1"):
        ff.MiniBatchDictionaryLearning(4, random_state=0).fit(1e-3 * random.standard_normal((600, 10)))


def test_partial_fit_refuses_another_number_of_atoms(random):
    X = random.standard_normal((50, 10))
    with pytest.raises(ValueError, match="n_components=6 does not match the 4 atoms"):
        learner(4).partial_fit(X).set_params(n_components=6).partial_fit(X)

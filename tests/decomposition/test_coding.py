import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition, linear_model
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning

import fastfeat as ff

ALGORITHMS = ["omp", "ormp", "lars", "lasso_lars", "lasso_cd", "threshold"]


def unit(rows):
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.fixture(params=["noise", "digits"])
def problem(request, random):
    if request.param == "noise":
        return random.standard_normal((40, 45)), unit(random.standard_normal((70, 45)))
    X = load_digits().data
    return X[:40] / 16, unit(X[100:250])


def plain_pursuit(x, atoms, n_nonzero, recursive):
    def solve(chosen):
        code = np.zeros(len(atoms))
        code[chosen] = np.linalg.lstsq(atoms[chosen].T, x)[0]
        return code

    chosen = []
    for _ in range(n_nonzero):
        if recursive:
            scores = [-np.linalg.norm(x - solve([*chosen, i]) @ atoms) for i in range(len(atoms))]
        else:
            scores = np.abs(unit(atoms) @ (x - solve(chosen) @ atoms))
        chosen.append(np.argmax(scores))
    return solve(chosen)


def assert_optimal(X, atoms, codes, alpha, positive=False, tolerance=1e-9):
    pulls, slack = (X - codes @ atoms) @ atoms.T, tolerance * np.abs(X @ atoms.T).max()
    assert (pulls if positive else np.abs(pulls)).max() <= alpha + slack
    assert_allclose(pulls[codes != 0], alpha * np.sign(codes[codes != 0]), atol=slack, rtol=0)
    assert not positive or codes.min() >= 0


@pytest.mark.parametrize(
    "options",
    [
        {"algorithm": "omp"},
        {"algorithm": "omp", "n_nonzero_coefs": 35},
        {"algorithm": "lars", "n_nonzero_coefs": 2},
        {},
        {"alpha": 0.05},
        {"algorithm": "lasso_cd", "alpha": 0.5, "positive": True, "max_iter": 20_000},
        {"algorithm": "lasso_cd", "alpha": 0.5, "max_iter": 20_000},
        {"algorithm": "threshold", "alpha": 0.5},
        {"algorithm": "threshold", "positive": True},
    ],
    ids=str,
)
def test_equals_scikit_learn(problem, options):
    expected = decomposition.sparse_encode(*problem, **options)
    tolerance = 1e-4 if options.get("algorithm") == "lasso_cd" else 1e-8
    assert_allclose(ff.sparse_encode(*problem, **options), expected, atol=tolerance)


@pytest.mark.parametrize("algorithm", ["omp", "ormp"])
def test_pursuit_equals_the_plain_one_on_unnormalised_atoms(problem, random, algorithm):
    X, atoms = problem[0][:4], problem[1] * random.uniform(0.01, 100, (len(problem[1]), 1))
    expected = [plain_pursuit(x, atoms, 5, algorithm == "ormp") for x in X]
    assert_allclose(ff.sparse_encode(X, atoms, algorithm=algorithm, n_nonzero_coefs=5), expected, atol=1e-9)


def test_recursive_pursuit_equals_spams(problem):
    (X, atoms), spams = problem, pytest.importorskip("spams")
    expected = spams.omp(np.asfortranarray(X.T), np.asfortranarray(atoms.T), L=8).toarray().T
    assert_allclose(ff.sparse_encode(X, atoms, algorithm="ormp", n_nonzero_coefs=8), expected, atol=1e-9)


def test_pursuit_by_error(problem):
    X, atoms = problem
    expected = linear_model.orthogonal_mp(atoms.T, X.T, tol=0.7).T
    assert_allclose(ff.sparse_encode(X, atoms, algorithm="omp", tol=0.7), expected, atol=1e-9)
    assert not ff.sparse_encode(X, atoms, algorithm="omp", tol=1e4).any()
    capped = ff.sparse_encode(X, atoms, algorithm="omp", tol=1e-3, n_nonzero_coefs=3)
    assert_array_equal(np.count_nonzero(capped, axis=1), 3)


def test_lars_keeps_its_atoms_equally_correlated(problem):
    X, atoms = problem
    codes = ff.sparse_encode(X, atoms, algorithm="lars", n_nonzero_coefs=20)
    pulls = np.abs((X - codes @ atoms) @ atoms.T)
    assert_allclose(pulls[codes != 0].reshape(-1, 20) / pulls.max(axis=1, keepdims=True), 1)


@pytest.mark.parametrize("positive", [False, True])
@pytest.mark.parametrize("alpha", [0, 1e-3, 0.3])
@pytest.mark.parametrize("flaw", ["none", "lengths", "copies", "near copies", "low rank", "ties"])
def test_lasso_is_optimal(problem, random, flaw, alpha, positive):
    X, atoms = problem
    if flaw == "ties":
        X, atoms = (random.integers(-1, 2, (n_rows, 8)).astype(float) for n_rows in (500, 60))
    atoms = {
        "lengths": atoms * 10 ** random.uniform(-2, 2, (len(atoms), 1)),
        "copies": np.vstack([atoms, atoms[:20], -atoms[:30], 2 * atoms[:5], 0 * atoms[:2]]),
        "near copies": np.vstack([atoms, atoms + 1e-8 * random.standard_normal(atoms.shape)]),
        "low rank": random.standard_normal((50, 6)) @ atoms[:6],
    }.get(flaw, atoms)
    codes = ff.sparse_encode(X, atoms, alpha=alpha, positive=positive)
    assert_optimal(X, atoms, codes, alpha, positive, 1e-6 if flaw == "near copies" else 1e-9)


def test_no_penalty_is_non_negative_least_squares(problem):
    X, atoms = problem[0], problem[1][:30]
    expected = [scipy.optimize.nnls(atoms.T, x)[0] for x in X]
    assert_allclose(ff.sparse_encode(X, atoms, alpha=0, positive=True), expected, atol=1e-9)


@pytest.mark.parametrize("algorithm", ["omp", "ormp", "lars"])
@pytest.mark.parametrize("scale", [1e-200, 1e-9, 1e200])
def test_a_multiple_of_an_atom_is_that_atom(problem, algorithm, scale):
    atoms = problem[1]
    codes = ff.sparse_encode(scale * atoms, atoms, algorithm=algorithm, n_nonzero_coefs=5)
    assert_allclose(codes / scale, np.eye(len(atoms)), atol=1e-12)
    assert np.count_nonzero(codes) == len(atoms)


def test_a_long_atom_is_not_preferred():
    assert ff.sparse_encode([[1, 0]], [[1, 0], [5, 5]], algorithm="omp").tolist() == [[1, 0]]


@pytest.mark.parametrize("algorithm", ["omp", "ormp", "lars"])
def test_more_non_zeros_than_the_rank_is_least_squares(random, algorithm):
    atoms = (random.standard_normal((8, 4)) @ random.standard_normal((4, 12)))[[*range(8), 0, 1]]
    X = random.standard_normal((200, 12))
    codes = ff.sparse_encode(X, atoms, algorithm=algorithm, n_nonzero_coefs=99)
    assert_allclose(codes @ atoms, X @ np.linalg.pinv(atoms, 1e-10) @ atoms, atol=1e-8)
    assert np.count_nonzero(codes, axis=1).max() == 4


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_zero_signals_and_atoms(algorithm):
    assert not ff.sparse_encode(np.zeros((2, 3)), np.eye(3), algorithm=algorithm, alpha=0).any()
    assert not ff.sparse_encode(np.eye(3), np.zeros((2, 3)), algorithm=algorithm, alpha=0).any()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_any_source_and_any_result(algorithm, tmp_path):
    X = load_digits().data
    X, atoms = X[:300] * (X[:300] > 15), unit(X[-50:] - X.mean(axis=0))
    coder = ff.SparseCoder(atoms, transform_algorithm=algorithm)
    expected = coder.transform(X)
    np.save(path := tmp_path / "x.npy", X.astype(np.uint8))
    for source in (path, iter([X[:7], X[7:]]), np.asfortranarray(X), scipy.sparse.csr_array(X)):
        assert_array_equal(coder.transform(source, out=tmp_path / "codes.npy"), expected)
    assert_allclose(
        coder.transform(scipy.sparse.csr_array(X * (np.arange(300) < 30)[:, None]))[:30], expected[:30]
    )
    pickle.loads(pickle.dumps(coder._block_transform()))(X, copied := np.empty_like(expected))
    assert_array_equal(copied, expected)

    split = np.hstack([np.maximum(expected, 0), np.maximum(-expected, 0)])
    assert_array_equal(coder.set_params(split_sign=True).transform(X), split)
    assert len(coder.get_feature_names_out()) == 100
    sparse = coder.set_params(sparse_output=True).transform(ff.scan(X.astype(np.float32), block_rows=99))
    assert (sparse.format, sparse.dtype, sparse.has_canonical_format) == ("csr", np.float32, True)
    assert_allclose(sparse.toarray(), split, atol=1e-4)
    assert_allclose(coder.inverse_transform(sparse), expected @ atoms, atol=1e-3)


def test_warns_when_the_path_is_cut_short(problem):
    with pytest.warns(ConvergenceWarning, match="max_iter=2 "):
        ff.sparse_encode(*problem, alpha=0.01, max_iter=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dictionary": np.eye(2)}, "dictionary and X have different"),
        ({"dictionary": [[1, 2, np.nan]]}, "dictionary must be.*column 2 of atom 0"),
        ({"dictionary": [[1, 2, 3], [None, 2, 3]]}, "dictionary must be.*column 0 of atom 1"),
        ({"dictionary": np.ma.masked_equal([[1, 2, 3]], 2)}, "dictionary must be.*column 1 of atom 0"),
        ({"dictionary": [[1, 2, 3], [1]]}, "dictionary must be"),
        ({"X": [[1, 2, 3], [1, np.nan, 3]]}, "column 1, row 1"),
        ({"X": [[1e300] * 3], "dictionary": 1e-300 * np.eye(3), "algorithm": "omp"}, "overflows"),
        ({"n_nonzero_coefs": 0}, "n_nonzero_coefs"),
        ({"alpha": -1}, "alpha"),
        ({"algorithm": "omp", "positive": True}, "positive"),
        ({"tol": 1}, "tol"),
        ({"sparse_output": True, "out": np.empty((3, 3))}, "sparse_output"),
    ],
)
def test_errors_name_the_cause(options, message):
    with pytest.raises(ValueError, match=message):
        ff.sparse_encode(**{"X": np.eye(3), "dictionary": np.eye(3)} | options)


@pytest.mark.parametrize("alpha", [1e-7, 1e-8, 1e-10, 0])
def test_a_tiny_penalty_over_nearly_dependent_atoms_still_fits(alpha):
    X = np.random.default_rng(0).random((40, 50))
    atoms = np.exp(-((np.arange(50) - np.linspace(0, 50, 200)[:, None]) ** 2) / 50)

    def objective(penalty):
        codes = ff.sparse_encode(X, atoms, algorithm="lasso_cd", alpha=penalty)
        return ((X - codes @ atoms) ** 2).sum(axis=1) / 2 + alpha * np.abs(codes).sum(axis=1)

    assert (objective(alpha) <= objective(1e-4)).all()


@pytest.mark.parametrize("algorithm", ["omp", "ormp"])
def test_a_tol_under_the_rounding_of_the_squared_length_is_met(algorithm, random):
    atoms, noise = unit(random.standard_normal((40, 20))), random.standard_normal((20, 20))
    X = 1e9 * atoms[:20] + noise
    codes = ff.sparse_encode(X, atoms, algorithm=algorithm, tol=1)
    assert ((X - codes @ atoms) ** 2).sum(axis=1).max() <= 1
    codes = ff.sparse_encode(1e-170 * noise, atoms, algorithm=algorithm, tol=0)
    assert_allclose(1e170 * codes @ atoms, noise, atol=1e-8)


def test_atoms_may_be_a_frame_with_nullable_columns():
    atoms = pd.DataFrame(np.eye(2)).astype("Float64")
    assert_allclose(ff.sparse_encode([[3, 0]], atoms), [[2, 0]])


def test_sparse_codes_that_overflow_are_refused():
    with pytest.raises(ValueError, match="overflows"):
        ff.sparse_encode(np.float32([[1e30, 0]]), [[1e-20, 0], [0, 1]], algorithm="omp", sparse_output=True)

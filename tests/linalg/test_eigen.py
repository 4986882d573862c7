import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.sparse.linalg import aslinearoperator
from sklearn.exceptions import ConvergenceWarning

from fastfeat import config_context
from fastfeat.linalg import power_iteration, top_eigenpairs
from tests import oracles

METHODS = ["auto", "lapack", "krylov", "power"]
SPECTRA = {
    "distinct": np.arange(40.0),
    "repeated": [5] * 3 + [2] * 4 + [1] * 33,
    "zero": [3, 1] + [0] * 38,
    "all zero": [0] * 40,
    "identity": [1] * 40,
    "negative": -np.arange(1.0, 41),
    "negative dominates": [2, 1, 0.5, 0, -1] + [-9] * 35,
    "opposite": [1, -1] * 20,
    "tiny": np.arange(40.0) * 1e-200,
    "huge": np.arange(40.0) * 1e200,
}


def check(matrix, found, expected):
    values, vectors = found
    unit = np.abs(matrix).max() or 1
    assert_allclose(values / unit, expected / unit, atol=1e-11)
    assert_allclose(vectors.T @ vectors, np.eye(len(values)), atol=1e-11)
    assert_allclose(matrix / unit @ vectors, vectors * (values / unit), atol=1e-8)
    assert (vectors.max(axis=0) >= -vectors.min(axis=0) - 1e-8).all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("name", SPECTRA)
@pytest.mark.parametrize("k", [1, 5, 12, 40])
@pytest.mark.parametrize("rotated", [False, True])
def test_known_spectra(method, name, k, rotated):
    basis = oracles.rotation(40) if rotated else np.eye(40)
    matrix = basis * SPECTRA[name] @ basis.T
    check(matrix, top_eigenpairs(matrix, k, method), np.sort(SPECTRA[name])[::-1][:k])


@pytest.mark.parametrize("method", ["auto", "krylov"])
@pytest.mark.parametrize("blur", [0, 1e-12, 1e-9, 1e-6])
def test_more_copies_of_a_value_than_the_block_is_wide(method, blur):
    spectrum = np.append(9 + blur * np.arange(11)[::-1], 0.8 ** np.arange(789))
    matrix = oracles.rotation(800) * spectrum @ oracles.rotation(800).T
    values, _ = top_eigenpairs(matrix, 14, method)
    assert_allclose(values, spectrum[:14], rtol=1e-9)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix, aslinearoperator])
def test_flat_spectrum_needs_restarts(random, form):
    matrix = oracles.covariance(random.standard_normal((2000, 700)))
    check(matrix, top_eigenpairs(form(matrix), 10), np.linalg.eigvalsh(matrix)[::-1][:10])


@pytest.mark.parametrize("method", ["krylov", "power"])
def test_stopping_short_warns(method):
    with pytest.warns(ConvergenceWarning, match="max_iter"):
        top_eigenpairs(np.diag(np.linspace(1, 2, 500)), 2, method, max_iter=2)


def test_power_iteration_keeps_float32():
    values, vectors = power_iteration(np.diag(np.float32([1, 3, 2])), k=2)
    assert values.dtype == vectors.dtype == "f"
    assert_allclose(values, [3, 2])


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (([[1, 2], [3, 4]], 1), "symmetric"),
        ((aslinearoperator(np.triu(np.ones((9, 9)))), 1), "symmetric"),
        ((np.float32([[1, 3e38], [-3e38, 1]]), 1), "symmetric"),
        (([[1, 2]], 1), "square"),
        (([[np.nan]], 1), "NaN"),
        (([[1j]], 1), "real"),
        ((np.eye(2), 3), "k must be"),
        ((np.eye(2), 1, "qr"), "method must be"),
        ((aslinearoperator(np.eye(2)), 1, "lapack"), "needs the entries"),
    ],
)
def test_bad_input(args, message):
    with pytest.raises(ValueError, match=message):
        top_eigenpairs(*args)


@pytest.mark.parametrize("size", [1, 3, 8, 21])
@pytest.mark.parametrize(("fault", "message"), [(np.nan, "NaN"), (np.inf, "infinity"), (1.0, "symmetric")])
def test_a_fault_is_found_in_any_entry(size, fault, message):
    for row, column in np.ndindex(size, size):
        matrix = np.eye(size)
        matrix[row, column] += fault
        if row != column or fault != 1:
            with pytest.raises(ValueError, match=message):
                top_eigenpairs(matrix, 1)


@pytest.mark.parametrize("max_iter", [1, 20, 32, 33])
def test_a_short_power_iteration_never_passes_off_the_most_negative_value(max_iter):
    with pytest.warns(ConvergenceWarning):
        top_eigenpairs(np.diag([1, 0.9, -50]), 1, "power", max_iter=max_iter)


def test_a_loose_tolerance_does_not_accept_the_start():
    matrix = np.eye(500)
    matrix[0, 1] = matrix[1, 0] = 0.8
    assert_allclose(top_eigenpairs(matrix, 1, "power", tol=1e-3)[0], [1.8], rtol=1e-3)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("method", ["auto", "power"])
def test_a_matrix_that_threads_share(dtype, method, random):
    axes = np.linalg.qr(random.normal(size=(1451, 3)))[0]
    matrix = (axes * [4, 2, -9] @ axes.T).astype(dtype)
    for n_threads in (1, 2):
        with config_context(n_threads=n_threads):
            values, vectors = top_eigenpairs(matrix, 2, method)
        assert_allclose(values, [4, 2], rtol=1e-6)
        assert_allclose(np.abs(vectors.T @ axes), np.eye(2, 3), atol=1e-6)
    for row in range(0, 32, 4):
        for bad, message in [(np.nan, "NaN"), (1, "symmetric")]:
            damaged = matrix.copy()
            damaged[-1, row] = bad
            with pytest.raises(ValueError, match=message):
                top_eigenpairs(damaged, 1, method)

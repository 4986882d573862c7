"""The kernels, through their thinnest callers, over every edge of shape and layout."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

import fastfeat as ff
from fastfeat.exceptions import NotFiniteError
from fastfeat.linalg._affine import Affine
from fastfeat.linalg._centre import Centre
from fastfeat.linalg._column_map import Take
from fastfeat.stats._scatter import Scatter
from tests import oracles


@st.composite
def blocks(draw):
    shape = draw(st.integers(2, 600)), draw(st.integers(1, 110))
    values = np.random.default_rng(shape).random((shape[0] + 1, shape[1] + 1)) * 255
    values = values.astype(draw(st.sampled_from("fdB")), order=draw(st.sampled_from("CF")))
    return draw(st.sampled_from([values, values[1:, 1:], values[:-1, :-1]]))


@given(blocks(), st.booleans(), st.booleans())
def test_moments(block, single, weighted):
    counts = np.random.default_rng(0).integers(1, 4, len(block)) if weighted else np.ones(len(block), int)
    rows = block.repeat(counts, axis=0)
    expected = oracles.covariance(rows) * (len(rows) - 1)
    tolerance = 1e-6 if single and block.dtype == "f" else 1e-13
    for diagonal in (True, False):
        scatter = Scatter.of_block(
            block, counts * 1.0 if weighted else None, single=single, diagonal=diagonal
        )
        np.testing.assert_allclose(scatter.mean, rows.mean(axis=0, dtype="d"), rtol=tolerance)
        np.testing.assert_allclose(scatter.squares, expected.diagonal(), atol=3 * tolerance * expected.max())
    np.testing.assert_allclose(scatter.matrix(), expected, atol=tolerance * expected.max())


@given(blocks(), st.integers(1, 13) | st.integers(1, 110))
def test_projection(block, width):
    random = np.random.default_rng(0)
    axes, bias = random.standard_normal((width, block.shape[1])), random.random(width)
    centre = Centre(random.random(block.shape[1]) * 200, random.random(block.shape[1]))
    out = np.empty((len(block), width), "f" if block.dtype == "f" else "d")
    Affine(axes, centre, bias)(block, out)
    expected = (block - centre.coarse - centre.fine) @ axes.T + bias
    np.testing.assert_allclose(out, expected, atol=30 * np.finfo(out.dtype).eps * np.abs(expected).max())


@pytest.mark.parametrize("dtype", "fdB")
def test_few_rows_map_as_they_do_among_many(random, dtype):
    block = (random.random((300, 400)) * 9 + (200 if dtype == "B" else 1e4)).astype(dtype)
    centre = Centre(block[0].astype(float), random.random(400))
    step, outs = Affine(random.normal(size=(90, 400)), centre, np.arange(90.0)), []
    for rows in (block, block[:5]):
        step.for_rows(len(rows))(rows, out := np.empty((len(rows), 90), "f" if dtype == "f" else "d"))
        outs.append(out[:5])
    np.testing.assert_allclose(*outs, atol=3e3 * np.finfo(out.dtype).eps)
    with pytest.raises(NotFiniteError):
        step.for_rows(1).apply(np.full((1, 400), np.inf))


@pytest.mark.parametrize("order", "CF")
def test_lanes_past_the_last_row_may_overflow(order):
    block, out = np.full((3, 20), 3e38, "f", order), np.ones((3, 2), "f")
    Affine(np.ones((2, 20)), Centre(block[0].copy(), np.zeros(20)))(block, out)
    assert not out.any()


@given(blocks(), st.sampled_from("fd"), st.floats(0.3, 1.5))
def test_mirror_of_some_columns(block, dtype, share):
    random = np.random.default_rng(0)
    kept = np.flatnonzero(random.random(block.shape[1]) < share)
    scale = random.random(len(kept))
    matrix = Scatter.of_block(block).matrix(kept, scale, len(block) - 1, np.dtype(dtype))
    expected = oracles.covariance(block)[np.ix_(kept, kept)] * np.outer(scale, scale)
    np.testing.assert_allclose(matrix, expected, rtol=1e-6, atol=1e-9)
    assert matrix.dtype == dtype
    assert (matrix == matrix.T).all()


@given(blocks(), st.floats(0, 1.2), st.sampled_from([np.int32, np.int64]))
def test_taking_sparse_columns(block, share, index):
    rows, mask = (
        csr_array(block * (block > 200), dtype=float),
        np.random.default_rng(0).random(block.shape[1]) < share,
    )
    rows.indices, rows.indptr = rows.indices.astype(index), rows.indptr.astype(index)
    before = rows.toarray()
    taken = Take(mask, allow_nan=False).of_stored(rows)
    taken.check_format()
    np.testing.assert_array_equal(taken.toarray(), before[:, mask])
    np.testing.assert_array_equal(rows.toarray(), before)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("width", [500, 1601])
def test_wide_triangles_are_shared_between_threads(random, width, order):
    block = np.asarray(random.random((1100, width)), order=order)
    with ff.config_context(n_threads=3):
        scatter, diagonal = Scatter.of_block(block), Scatter.of_block(block, diagonal=True)
    np.testing.assert_allclose(scatter.matrix() / 1099, oracles.covariance(block), atol=1e-14)
    np.testing.assert_allclose(diagonal.squares, scatter.squares, rtol=1e-13)


@pytest.mark.parametrize("size", [1, 7, 24, 41, 1500])
def test_symmetric_product(random, size):
    matrix = np.diag(0.5 ** np.arange(size)) + 1e-3
    np.testing.assert_allclose(
        ff.linalg.top_eigenpairs(matrix, 1, "krylov")[0], np.linalg.eigvalsh(matrix)[-1:]
    )

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fastfeat as ff

POINTS = [(0, 0), (1, 0), (2, 1), (0, 1), (1, 2)]


def test_by_hand():
    scores = ff.LinearProjection([(5, -3), (10, -6), (-10, 6), (3, 2)]).fit_transform(POINTS)
    first = np.array([0, 5, 7, -3, -1])
    assert_array_equal(scores.T, [first, 2 * first, -2 * first, [0, 3, 8, 2, 7]])
    assert_array_equal(ff.LinearProjection([5, -3]).fit_transform(POINTS), first[:, None])


def test_inverse():
    model = ff.LinearProjection([(5, -3), (3, 2)]).fit(POINTS)
    assert_allclose(model.inverse_transform(model.transform(POINTS)), POINTS, atol=1e-14)


@pytest.mark.parametrize(("W", "message"), [([[1], [2]], "one axis a row"), ([[1, np.nan]], "finite")])
def test_bad_axes(W, message):
    with pytest.raises(ValueError, match=message):
        ff.LinearProjection(W).fit(POINTS)


def test_missing_value_is_seen_through_a_zero_weight():
    with pytest.raises(ValueError, match="column 1, row 0"):
        ff.LinearProjection([[1, 0]]).fit(POINTS).transform([[1, np.nan]])


def test_fit_never_leaves_an_iterator_half_read():
    blocks = iter([np.ones((500, 2))] * 2)
    with pytest.raises(ValueError, match="only once"):
        ff.LinearProjection([1, 1]).fit(blocks).transform(blocks)

"""format-1.ff holds the first release's models, each with the rows it was given and its result. Never rewrite it."""

from pathlib import Path

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import fastfeat as ff

STORED = ff.load(Path(__file__).with_name("format-1.ff"))


@pytest.mark.parametrize("name", STORED["fitted"])
def test_a_stored_model_gives_its_result(name):
    model, columns, result = STORED["fitted"][name]
    assert_allclose(model.transform(pd.DataFrame(columns)), result, atol=1e-9)


@pytest.mark.parametrize("name", STORED["half fed"])
def test_a_stored_model_goes_on_learning(name):
    model, X, y, result = STORED["half fed"][name]
    assert_allclose(model.partial_fit(X, y).transform(X), result, atol=1e-7)


def test_a_stored_summary_goes_on():
    moments, X, covariance = STORED["moments"]
    assert_allclose(moments.update(X).covariance(), covariance)

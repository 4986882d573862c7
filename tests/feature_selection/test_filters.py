import re
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn.feature_selection as peer
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.metrics import mutual_info_score

import fastfeat as ff
from tests import oracles

X, Y = load_wine(return_X_y=True)


@pytest.mark.parametrize("name", ["f_classif", "f_regression", "r_regression", "chi2"])
@pytest.mark.parametrize(
    "form",
    [np.asarray, np.asfortranarray, sparse.csr_array, lambda x: ff.scan(oracles.chunks(x, 9), block_rows=7)],
)
def test_scores_equal_scikit_learn(random, name, form):
    data = np.hstack([X, random.random((len(X), 600)) * (random.random((len(X), 600)) < 0.03)])
    data = data[:, data.any(axis=0)]
    assert_allclose(getattr(ff, name)(form(data), Y), getattr(peer, name)(data, Y), rtol=1e-8, atol=1e-12)


def test_uncentred_correlation():
    assert_allclose(ff.f_regression(X, Y, center=False), peer.f_regression(X, Y, center=False))


def test_offsets_and_constants(random):
    base, y = random.integers(0, 1000, (5000, 1)) / 8, random.integers(0, 3, 5000)
    for function, dtype, offset in [(ff.f_classif, "f", 1e4), (ff.f_regression, "d", 1.7e9)]:
        data = np.hstack([base, base + offset, base * 0 + 7.31]).astype(dtype)
        scores, p_values = function(data, y)
        assert_allclose(scores, [scores[0], scores[0], 0], rtol=1e-6)
        assert (scores[0] > 0, p_values[2]) == (True, 1)


@pytest.mark.parametrize(
    ("name", "tolerance"), [("SiRstv", 1e-11), ("SmLs01", 1e-13), ("SmLs04", 1e-9), ("SmLs07", 1e-4)]
)
def test_nist_anova(shared, name, tolerance):
    header, _, data = (shared / "nist" / f"{name}.dat").read_text().rpartition("Data:")
    table, certified = (
        np.loadtxt(data.splitlines()[1:]),
        float(re.search(r"Between.*\s(\S+)\s*\n", header)[1]),
    )
    assert ff.f_classif(ff.scan(table[:, 1:], block_rows=11), table[:, 0])[0][0] == pytest.approx(
        certified, rel=tolerance
    )


def test_fish(shared):
    fish = pd.read_csv(shared / "tables" / "fish_market.csv").drop(13)
    data, y = fish.iloc[:, 1:], fish.iloc[:, 0]
    assert_allclose(ff.f_classif(data, y)[0], [15.10, 38.02, 39.32, 42.49, 77.69, 23.29], atol=5e-3)
    expected = [0.987463, 0.952349, 0.838637, 0.633094, 0.344157, 0.005701]
    assert_allclose(ff.LinearDiscriminantAnalysis().fit(data, y).canonical_correlations_, expected, atol=5e-7)


def test_a_perfect_correlation_is_exactly_one():
    scores, p_values = ff.f_regression([[0, 3], [1, 2], [2, 1], [3, 0]], [0, 1, 2, 3], force_finite=False)
    assert (scores.tolist(), p_values.tolist()) == ([np.inf] * 2, [0, 0])


def test_chi2_names_a_negative_cell():
    with pytest.raises(ValueError, match="column 1, row 2 is -1"):
        ff.chi2([[1, 1], [1, 1], [1, -1]], [0, 1, 1])


@pytest.mark.parametrize("k", [1, 3, 7])
def test_mutual_information_equals_scikit_learn(random, k):
    data = random.standard_normal((900, 4)) ** 3
    data[:, 3], y = random.integers(0, 4, 900), np.sin(data[:, 0]) + 0.3 * random.standard_normal(900)
    y += data[:, 3]
    labels = np.append(np.digitize(y[2:], [0, 1, 2]), [7, 8])  # with classes of one
    for name, target in [("mutual_info_regression", y), ("mutual_info_classif", labels)]:
        ours, theirs = (
            getattr(module, name)(data, target, n_neighbors=k, discrete_features=[3], random_state=0)
            for module in (ff, peer)
        )
        assert_allclose(ours, theirs, atol=1e-4)  # the noise that breaks ties differs


@pytest.mark.parametrize("function", [ff.mutual_info_classif, ff.mutual_info_regression])
def test_mutual_information_is_repeatable_for_ties_twins_and_constants(function):
    data = np.column_stack([X[:, 4], X[:, 4], X[:, 4] + 1e9, np.full(len(X), 7.31)])
    scores = function(data, Y)
    assert_array_equal(scores, function(oracles.chunks(data, 50), Y))
    assert_allclose(scores, [scores[0]] * 3 + [0], atol=0.01)
    assert scores[0] == scores[1] > 0.1 > scores[3] == 0


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_information_gain(library):
    words, numbers = [None if i % 7 == 0 else f"w{int(x)}" for i, x in enumerate(X[:, 4])], X[:, 0].copy()
    numbers[::9] = np.nan
    frame = library(
        {"word": words, "number": numbers, "code": X[:, 4], "few": (X[:, 0] > 13) * 100.0 + (X[:, 1] > 2)}
    )
    binned = np.nan_to_num(
        np.minimum((numbers - np.nanmin(numbers)) * 5 // np.ptp(numbers[numbers > 0]), 4), nan=9
    )
    expected = [
        mutual_info_score(Y, np.array(column, str)) / np.log(2)
        for column in (words, binned, X[:, 4], frame["few"])
    ]
    for source in (frame, lambda: (frame[i : i + 20] for i in range(0, len(Y), 20))):
        assert_allclose(ff.information_gain(source, Y, bins=5, categorical=["code"]), expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda m: m.VarianceThreshold(1),
        lambda m: m.SelectKBest(k=4),
        lambda m: m.SelectKBest(peer.chi2, k="all"),
        lambda m: m.SelectKBest(lambda data, y: np.arange(13) // 4, k=3),
        lambda m: m.SelectPercentile(partial(m.f_regression, center=False), percentile=35),
        lambda m: m.SelectPercentile(lambda data, y: np.arange(13) // 4, percentile=30),
    ],
)
def test_selectors_equal_scikit_learn(make, tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "y.npy", Y)
    model, expected = make(ff).fit(tmp_path / "x.npy", tmp_path / "y.npy"), make(peer).fit_transform(X, Y)
    assert_array_equal(model.transform(tmp_path / "x.npy", out=tmp_path / "kept.npy"), expected)
    assert_array_equal(model.transform(sparse.csc_array(X)).toarray(), expected)


def test_variance_skips_missing_values():
    data = [[np.nan, 1e9 + 1, 7.31], [np.nan, 1e9 + 3, 7.31], [np.nan, np.nan, np.nan]]
    assert_array_equal(ff.VarianceThreshold().fit(ff.scan(data, block_rows=1)).variances_, [np.nan, 1, 0])
    with pytest.raises(ValueError, match="infinity in column 1, row 3"):
        ff.VarianceThreshold().fit([*data, [0, np.inf, 0]])


def test_correlation_filter_does_not_depend_on_order(random):
    u, v = random.standard_normal((2, 500))
    for data, threshold in [(np.column_stack([u, v, u + v]), 0.6), (load_breast_cancer().data, 0.9)]:
        kept = ff.CorrelationFilter(threshold).fit(data).get_support(indices=True)
        assert np.abs(np.corrcoef(data[:, kept].T) - np.eye(len(kept))).max() <= threshold
        for order in (random.permutation(data.shape[1]) for _ in range(5)):
            assert sorted(order[ff.CorrelationFilter(threshold).fit(data[:, order]).support_]) == list(kept)


@pytest.mark.parametrize("limit", [None, 5000])
@pytest.mark.parametrize(("load", "score"), [(load_wine, peer.f_classif), (load_diabetes, peer.f_regression)])
def test_mrmr_equals_a_plain_loop(load, score, limit):
    data, y = load(return_X_y=True)
    relevance, correlations = score(data, y)[0], np.abs(np.corrcoef(data.T)).clip(1e-3)
    order = [relevance.argmax()]
    for _ in range(4):
        order.append(
            max(
                set(range(len(relevance))) - set(order),
                key=lambda j: relevance[j] / correlations[j, order].mean(),
            )
        )
    with ff.config_context(memory_limit=limit):
        assert_array_equal(ff.MRMR(5).fit(data, y).order_, order)


@pytest.mark.parametrize("dtype", ["i8", "u8", "i4", ">i4", "i2"])
@pytest.mark.parametrize("order", "CF")
def test_many_integers_keep_every_bit(random, dtype, order):
    X = np.frombuffer(random.bytes(20_000 * 9 * np.dtype(dtype).itemsize), dtype).reshape(
        (-1, 9), order=order
    )
    selector = ff.SelectKBest(k=6).fit(X, np.arange(len(X)) % 2)
    for rows in (X, X[::2]):
        np.testing.assert_array_equal(selector.transform(rows), rows[:, selector.get_support()], strict=True)

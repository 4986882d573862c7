import itertools
import json

import numpy as np
import pandas as pd
import pytest
import sklearn.feature_selection
from mlxtend.feature_selection import SequentialFeatureSelector as FloatingPeer
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.datasets import load_diabetes, load_iris, load_wine, make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    RepeatedKFold,
    ShuffleSplit,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import fastfeat as ff
from tests import oracles

X, Y = load_diabetes(return_X_y=True, scaled=False)
REGRESSORS = {"least squares": LinearRegression(), "ridge": Ridge(30), "neighbours": KNeighborsRegressor(4)}
CLASSIFIERS = [
    ("lda", LinearDiscriminantAnalysis()),
    ("lda", ff.LinearDiscriminantAnalysis()),
    ("naive bayes", GaussianNB(var_smoothing=1e-2)),
    ("neighbours", KNeighborsClassifier()),
    ("logistic", LogisticRegression(C=0.5, tol=1e-10, max_iter=5000)),
]


def classes(n_classes):
    data, y = make_classification(
        203, 7, n_informative=4, n_classes=n_classes, weights=[0.3] * (n_classes - 1), random_state=0
    )
    return data * np.geomspace(0.5, 5, 7) + 3, y


def search(estimator, k, **options):
    return ff.SequentialFeatureSelector(estimator, n_features_to_select=k, **options)


def check_every_step(model, data, y, path, atol=1e-9, groups=None):
    model.fit(data, y, groups=groups)
    assert model.path_ == path
    for step in model.history_:
        expected = cross_val_score(
            model.estimator, data[:, step["subset"]], y, cv=model.cv, scoring=model.scoring, groups=groups
        )
        assert_allclose(step["fold_scores"], expected, rtol=1e-8, atol=atol)


@pytest.mark.parametrize("path", REGRESSORS)
@pytest.mark.parametrize(
    "scoring", [None, "neg_mean_squared_error", "neg_root_mean_squared_error", "neg_mean_absolute_error"]
)
@pytest.mark.parametrize(("scaled", "direction", "k"), [(False, "forward", 3), (True, "backward", 8)])
def test_regression_scores_equal_cross_val_score(path, scoring, scaled, direction, k):
    estimator = make_pipeline(StandardScaler(), REGRESSORS[path]) if scaled else REGRESSORS[path]
    check_every_step(search(estimator, k, scoring=scoring, direction=direction), X, Y, path)


@pytest.mark.parametrize(("path", "estimator"), CLASSIFIERS, ids=repr)
@pytest.mark.parametrize(
    ("n_classes", "scoring"),
    [
        (3, None),
        (3, "balanced_accuracy"),
        (3, "f1_macro"),
        (3, "f1_weighted"),
        (3, "neg_log_loss"),
        (2, "f1"),
        (2, "roc_auc"),
    ],
)
@pytest.mark.parametrize(("scaled", "direction", "k"), [(False, "forward", 2), (True, "backward", 5)])
def test_classification_scores_equal_cross_val_score(
    path, estimator, n_classes, scoring, scaled, direction, k
):
    estimator = make_pipeline(StandardScaler(), estimator) if scaled else estimator
    model = search(estimator, k, scoring=scoring, direction=direction, cv=3)
    check_every_step(model, *classes(n_classes), path, atol=1e-4 if path == "logistic" else 1e-9)


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize(
    ("estimator", "data", "options"),
    [
        (LinearRegression(), (X, Y), {"n_features_to_select": 0.5}),
        (Ridge(), (X, Y), {"tol": 0.001}),
        (LinearDiscriminantAnalysis(), load_wine(return_X_y=True), {"n_features_to_select": 9}),
        (GaussianNB(), classes(3), {}),
        (KNeighborsClassifier(), load_iris(return_X_y=True), {}),  # full of ties
        (DecisionTreeClassifier(max_depth=2, random_state=0), load_iris(return_X_y=True), {}),
        (KMeans(2, random_state=0), (X[:60, :3], None), {}),
    ],
)
def test_subsets_equal_scikit_learns(estimator, data, options, direction):
    ours, theirs = (
        module.SequentialFeatureSelector(estimator, direction=direction, cv=3, **options).fit(*data)
        for module in (ff, sklearn.feature_selection)
    )
    assert_array_equal(ours.get_support(), theirs.get_support())


@pytest.mark.parametrize("name", ["sonar", "ionosphere"])
def test_real_classes(shared, name):
    table = pd.read_csv(shared / "tables" / f"{name}.csv", header=None)
    for path, estimator in CLASSIFIERS[:1] + CLASSIFIERS[2:3]:
        check_every_step(
            search(estimator, 5), table.iloc[:, :-1].to_numpy(), table.iloc[:, -1].to_numpy(str), path
        )


@pytest.mark.parametrize(
    "cv",
    [
        KFold(3, shuffle=True, random_state=0),
        ShuffleSplit(3, random_state=0),
        TimeSeriesSplit(3),
        RepeatedKFold(n_splits=2, n_repeats=2, random_state=0),
    ],
)
def test_any_splitter(cv):
    check_every_step(search(LinearRegression(), 2, cv=cv), X, Y, "least squares")
    check_every_step(search(GaussianNB(), 2, cv=cv), *classes(3), "naive bayes")


@pytest.mark.parametrize("n_levels", [9, 1e9])
def test_neighbours_from_a_shortlist(random, n_levels):
    data = (random.standard_normal((1500, 5)) ** 3 * n_levels).round() * [1, 1, 1, 1e-3, 30]
    y = data[:, 0] + data[:, 1]
    check_every_step(search(KNeighborsRegressor(3), 4, cv=3), data, y, "neighbours")


def test_row_groups_and_a_generator_of_splits():
    groups = np.arange(len(Y)) % 11
    check_every_step(model := search(Ridge(), 3, cv=GroupKFold(4)), X, Y, "ridge", groups=groups)
    assert search(Ridge(), 3, cv=4).fit(X, Y, groups=groups).history_ == model.history_
    assert search(Ridge(), 3, cv=GroupKFold(4).split(X, Y, groups)).fit(X, Y).history_ == model.history_


class Subclass(LinearRegression):
    pass


@pytest.mark.parametrize(
    ("estimator", "scoring"),
    [
        (LinearRegression(fit_intercept=False), None),
        (Ridge(positive=True), None),
        (Subclass(), None),
        (KNeighborsRegressor(weights="distance"), None),
        (make_pipeline(StandardScaler(with_std=False), Ridge()), None),
        (LinearRegression(), "neg_median_absolute_error"),
    ],
)
def test_no_fast_path_ignores_a_setting(estimator, scoring):
    check_every_step(search(estimator, 1, scoring=scoring, cv=2), X[:, :4], Y, "refit")


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_constant_duplicate_and_one_hot_columns(direction):
    data = np.column_stack([X[:, 2], X[:, :4], np.full(len(Y), 7.31), np.eye(3)[np.arange(len(Y)) % 3]])
    check_every_step(
        model := search(LinearRegression(), 8 if direction == "forward" else 1, direction=direction),
        data,
        Y,
        "least squares",
    )
    assert model.support_[0] == (direction == "forward")  # of twins, the first is added, or removed
    check_every_step(search(LinearDiscriminantAnalysis(), 4, direction=direction), data, Y > 140, "lda")


def test_class_absent_from_a_fold():
    data, y = load_wine(return_X_y=True)
    for path, estimator in CLASSIFIERS[:1] + CLASSIFIERS[2:3]:
        check_every_step(search(estimator, 2, cv=KFold(3), scoring="f1_macro"), data, y, path)


def test_long_search_on_near_collinear_columns_does_not_drift(random):
    data = random.standard_normal((600, 1)) + 1e-3 * random.standard_normal((600, 200))
    y = data @ random.standard_normal(200) + 1e-2 * random.standard_normal(600)
    last = search(LinearRegression(), 3, direction="backward", floating=True, cv=3).fit(data, y).history_[-1]
    assert_allclose(
        last["fold_scores"], cross_val_score(LinearRegression(), data[:, last["subset"]], y, cv=3), rtol=1e-9
    )


@pytest.mark.parametrize("forward", [True, False])
def test_floating_equals_mlxtend(forward):
    k = 6 if forward else 3
    ours = search(
        LinearRegression(), k, direction="forward" if forward else "backward", floating=True, cv=3
    ).fit(X, Y)
    theirs = FloatingPeer(LinearRegression(), k, forward=forward, floating=True, cv=3).fit(X, Y)
    assert tuple(ours.get_support(indices=True)) == theirs.k_feature_idx_


@pytest.fixture
def hitters(shared):
    table = pd.read_csv(shared / "tables" / "hitters.csv", index_col=0).dropna()
    return pd.get_dummies(table.drop(columns="Salary"), drop_first=True, prefix_sep=""), table["Salary"]


def test_hitters_table(hitters):
    r2 = [
        0.3214501,
        0.4252237,
        0.4514294,
        0.4754067,
        0.4908036,
        0.5087146,
        0.5141227,
        0.5285569,
        0.5346124,
        0.5404950,
    ]
    r2 += [0.5426153, 0.5436302, 0.5444570, 0.5452164, 0.5454692, 0.5457656, 0.5459518, 0.5460945, 0.5461159]
    best = ff.BestSubsetSelector(LinearRegression(), criterion="rss").fit(*hitters)
    assert_allclose(1 + np.array([*best.best_scores_.values()]) / (262 * hitters[1].var()), r2, atol=5e-8)
    common = {"Hits", "Walks", "DivisionW", "PutOuts"}
    for model, rest in [
        (
            ff.BestSubsetSelector(LinearRegression(), n_features_to_select=7, criterion="rss"),
            {"CAtBat", "CHits", "CHmRun"},
        ),
        (search(LinearRegression(), 7, criterion="rss"), {"AtBat", "CRBI", "CWalks"}),
        (search(LinearRegression(), 7, criterion="rss", direction="backward"), {"AtBat", "CRuns", "CWalks"}),
    ]:
        assert set(model.fit(*hitters).get_feature_names_out()) == common | rest
    for criterion, size in {"bic": 6, "cp": 10, "adjusted_r2": 11}.items():
        for selector in (ff.BestSubsetSelector, ff.SequentialFeatureSelector):
            assert (
                selector(LinearRegression(), criterion=criterion).fit(*hitters).n_features_to_select_ == size
            )


def test_longley(shared):
    table = np.loadtxt((shared / "nist" / "Longley.dat").read_text().rpartition("Data:")[2].splitlines()[1:])
    model = search(LinearRegression(), 6, criterion="rss").fit(table[:, 1:], table[:, 0])
    assert model.history_[-1]["score"] == pytest.approx(-836424.055505915, rel=1e-9)


@pytest.mark.parametrize("seed", range(5))
def test_branch_and_bound_equals_enumeration(seed):
    data = oracles.decaying(40, 10, seed)
    best = ff.BestSubsetSelector(LinearRegression(), criterion="aic").fit(data[:, 1:], data[:, 0])
    centred = oracles.centred(data)
    for size, subset in best.best_subsets_.items():
        subsets = map(list, itertools.combinations(range(9), size))
        assert subset == min(subsets, key=lambda s: np.linalg.lstsq(centred[:, 1:][:, s], centred[:, 0])[1])


def test_enumeration_and_its_limit():
    subsets = list(itertools.combinations(range(7), 2))
    for _, estimator in CLASSIFIERS:
        expected = [
            cross_val_score(estimator, classes(3)[0][:, s], classes(3)[1], cv=2).mean() for s in subsets[:4]
        ]
        assert_allclose((scores := ff.score_subsets(estimator, *classes(3), subsets, cv=2))[:4], expected)
        best = ff.BestSubsetSelector(estimator, n_features_to_select=2, cv=2).fit(*classes(3))
        assert tuple(best.get_support(indices=True)) == subsets[scores.argmax()]
    with pytest.raises(ValueError, match="max_subsets"):
        ff.BestSubsetSelector(Ridge()).fit(np.eye(50), np.arange(50))


def test_fixed_features_groups_and_budget():
    frame = load_diabetes(as_frame=True).data
    model = search(Ridge(0.1), 5, fixed_features=["age"], feature_groups=[["s5", "s2", 4]]).fit(frame, Y)
    assert set(model.get_feature_names_out()) == {"age", "bmi", "s1", "s2", "s5"}
    costs = [1, 1, 9, 1, 2, 2, 2, 2, 3, 2]
    for direction in ("forward", "backward"):
        kept = (
            search(LinearRegression(), "auto", costs=costs, budget=5, direction=direction).fit(X, Y).support_
        )
        assert 0 < kept @ costs <= 5


def test_checkpoint_resumes_after_an_interruption(tmp_path):
    calls = []

    def scorer(model, data, y, stop_at=None):
        calls.append(data.shape[1])
        if data.shape[1] == stop_at:
            raise KeyboardInterrupt
        return model.score(data, y)

    path, options = tmp_path / "search.json", {"cv": 2, "n_jobs": 1}
    with pytest.raises(KeyboardInterrupt):
        search(Ridge(), 4, scoring=lambda *args: scorer(*args, stop_at=3), checkpoint=path, **options).fit(
            X, Y
        )
    assert len(json.loads(path.read_text())["history"]) == 2
    calls.clear()
    resumed = search(Ridge(), 4, scoring=scorer, checkpoint=path, **options).fit(X, Y)
    assert 1 not in calls
    assert resumed.history_ == search(Ridge(), 4, scoring=scorer, **options).fit(X, Y).history_
    with pytest.raises(ValueError, match="other data or settings"):
        resumed.fit(X, Y[::-1])


@pytest.mark.parametrize(
    ("estimator", "n_passes"), [(Ridge(), 1), (LinearDiscriminantAnalysis(), 4), (GaussianNB(), 4)]
)
def test_passes_over_data_that_does_not_fit(random, estimator, n_passes):
    data, passes = random.standard_normal((20_000, 8)), []
    y = (data[:, :3].sum(axis=1) + random.standard_normal(20_000) > 0) * 1
    with ff.config_context(memory_limit=600_000):
        model = search(estimator, 3).fit(lambda: passes.append(1) or oracles.chunks(data, 999), y)
    assert len(passes) == n_passes
    assert_allclose(model.history_[-1]["fold_scores"], cross_val_score(estimator, data[:, :3], y))


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (np.zeros(442), "one class"),
        (["a"] * 400 + [None] * 42, "missing value .* row 400"),
        ([0, 1] * 100, "inconsistent numbers"),
    ],
)
@pytest.mark.parametrize(
    "model", [search(GaussianNB(), 2), ff.SelectKBest(k=2), ff.LinearDiscriminantAnalysis()], ids=repr
)
def test_bad_labels(model, y, message):
    for data in (X, oracles.chunks(X, 100)):
        with pytest.raises(ValueError, match=message):
            model.fit(data, y)


@pytest.mark.parametrize(
    "options", [{}, {"n_features_to_select": 2, "step": 3}, {"n_features_to_select": 0.3, "step": 0.25}]
)
@pytest.mark.parametrize("estimator", [LinearRegression(), Ridge(50), Subclass()], ids=repr)
def test_rfe_equals_scikit_learn(estimator, options):
    ours, theirs = (module.RFE(estimator, **options).fit(X, Y) for module in (ff, sklearn.feature_selection))
    assert_array_equal(ours.ranking_, theirs.ranking_)
    assert_allclose(ours.predict(X), theirs.predict(X))

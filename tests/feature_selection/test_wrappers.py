import itertools
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.feature_selection
from mlxtend.feature_selection import SequentialFeatureSelector as FloatingPeer
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.cluster import KMeans
from sklearn.datasets import (
    load_breast_cancer,
    load_diabetes,
    load_digits,
    load_iris,
    load_wine,
    make_classification,
)
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.exceptions import FitFailedWarning
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    RepeatedKFold,
    ShuffleSplit,
    StratifiedKFold,
    TimeSeriesSplit,
    cross_val_score,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import fastfeat as ff
from fastfeat.feature_selection._evaluation.folds import Folds
from tests import oracles

PENALTY = {"alpha": 2} if "alpha" in LogisticRegression().get_params() else {"C": 0.5}
X, Y = load_diabetes(return_X_y=True, scaled=False)
REGRESSORS = {"least squares": LinearRegression(), "ridge": Ridge(30), "neighbours": KNeighborsRegressor(4)}
CLASSIFIERS = [
    ("lda", LinearDiscriminantAnalysis()),
    ("lda", ff.LinearDiscriminantAnalysis()),
    ("naive bayes", GaussianNB(var_smoothing=1e-2)),
    ("neighbours", KNeighborsClassifier()),
    ("logistic", LogisticRegression(**PENALTY, tol=1e-10, max_iter=5000)),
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


@pytest.mark.parametrize("n_folds", [2, 3, 5, 7])
@pytest.mark.parametrize("n_classes", [2, 3, 10, 300])
def test_a_number_of_folds_stratifies_as_scikit_learn_does(random, n_folds, n_classes):
    codes = random.permutation(np.arange(n_classes).repeat(random.integers(n_folds, 40, n_classes)))
    theirs = StratifiedKFold(n_folds).split(codes, codes)
    np.testing.assert_equal(Folds.draw(n_folds, codes, codes, None).splits, list(theirs))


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
def test_floating_equals_mlxtend(forward, monkeypatch):
    # mlxtend compares versions as text, and so takes 1.10 for one before 1.4.
    monkeypatch.setattr("mlxtend.feature_selection.utilities.sklearn_version", "1.9", raising=False)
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
    calls, stop_at = [], 3

    def scorer(model, data, y):
        calls.append(data.shape[1])
        if data.shape[1] == stop_at:
            raise KeyboardInterrupt
        return model.score(data, y)

    path, options = tmp_path / "search.json", {"cv": 2, "n_jobs": 1}
    with pytest.raises(KeyboardInterrupt):
        search(Ridge(), 4, scoring=scorer, checkpoint=path, **options).fit(X, Y)
    assert len(json.loads(path.read_text())["history"]) == 2
    calls, stop_at = [], None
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


@pytest.mark.parametrize(
    ("estimator", "path"),
    [(Ridge(3), "ridge"), (Ridge(1e-10), "refit"), (LinearRegression(), "refit")],
    ids=repr,
)
def test_rfe_of_wide_data(random, estimator, path):
    data, y = random.normal(1e4, size=(23, 90)), random.normal(size=23)
    ours, theirs = (
        module.RFE(estimator, n_features_to_select=5, step=4).fit(data, y)
        for module in (ff, sklearn.feature_selection)
    )
    assert ours.path_ == path
    assert_array_equal(ours.ranking_, theirs.ranking_)


def check_subsets(estimator, data, y, subsets, rtol=1e-9, **options):
    expected = [cross_val_score(estimator, data[:, subset], y, **options).mean() for subset in subsets]
    assert_allclose(ff.score_subsets(estimator, data, y, subsets, **options), expected, rtol=rtol)


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize(
    ("estimator", "scale"), [(Ridge(), 1e9), (Ridge(30), 1e12), (Ridge(0), 1e9), (LinearRegression(), 1e3)]
)
@pytest.mark.parametrize("column", [0, 4, 9])
def test_one_huge_column(estimator, scale, column):
    data = X * np.where(np.arange(10) == column, scale, 1)
    check_subsets(estimator, data, Y, [list(range(10)), [0, 2, 4, 8, 9]])
    path = "ridge" if isinstance(estimator, Ridge) else "least squares"
    check_every_step(search(estimator, 8, feature_groups=[[0, 4, 9]], direction="backward"), data, Y, path)
    ours, theirs = (module.RFE(estimator).fit(data, Y) for module in (ff, sklearn.feature_selection))
    assert_array_equal(ours.ranking_, theirs.ranking_)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("load", [load_wine, load_breast_cancer])
def test_logistic_follows_scikit_learn_where_it_stops_short(load):
    data, y = load(return_X_y=True)
    options = {"cv": 3, "scoring": "neg_log_loss", "n_jobs": 1}
    check_subsets(LogisticRegression(), data, y, [list(range(13)), [0, 1, 2, 3, 4, 9, 12]], **options)
    model = search(LogisticRegression(), 12, direction="backward", **options)
    check_every_step(model, data[:, :13], y, "logistic")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_logistic_follows_scikit_learn_with_many_classes(random):
    data, y = (part[:400] for part in load_digits(return_X_y=True))
    subsets = [sorted(random.choice(64, size, replace=False)) for size in range(2, 9)]
    check_subsets(LogisticRegression(), data, y, subsets, 1e-3, cv=2, scoring="neg_log_loss", n_jobs=1)


def test_logistic_removes_groups_of_unequal_size():
    estimator = make_pipeline(StandardScaler(), CLASSIFIERS[-1][1])
    groups = [[0, 1], [2, 3], [4, 5, 6]]
    model = search(estimator, 2, direction="backward", feature_groups=groups, scoring="neg_log_loss")
    check_every_step(model, *classes(3), "logistic", atol=1e-4)


def test_well_conditioned_logistic_is_not_refitted(monkeypatch):
    monkeypatch.setattr(LogisticRegression, "fit", lambda *_: pytest.fail("refitted"))
    search(make_pipeline(StandardScaler(), LogisticRegression()), 5).fit(*load_wine(return_X_y=True))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("scaled", [False, True])
@pytest.mark.parametrize(("path", "estimator"), CLASSIFIERS, ids=repr)
def test_log_loss_clips_as_scikit_learn_does(random, path, estimator, scaled, dtype):
    y = np.arange(300) % 2
    data = random.standard_normal((300, 2)) + 3 * y[:, None]
    data[0] = 25  # confidently wrong
    estimator = make_pipeline(StandardScaler(), estimator) if scaled else estimator
    model = search(estimator, 2, scoring="neg_log_loss", cv=3)
    check_every_step(model, data.astype(dtype), y, path, atol=1e-3)


def changed(values, place, value):
    values = values.copy()
    values[place] = value
    return values


@pytest.mark.parametrize(
    "source", [np.asarray, scipy.sparse.csr_array, lambda data: oracles.chunks(data, 100)]
)
@pytest.mark.parametrize("options", [{}, {"criterion": "bic"}, {"scoring": "neg_median_absolute_error"}])
def test_checkpoint_knows_its_data(tmp_path, source, options):
    model = search(LinearRegression(), 2, checkpoint=tmp_path / "search.json", **options)
    history = model.fit(source(X), Y).history_
    assert model.fit(source(X), Y).history_ == history
    assert not model.support_[0]
    for data, y in [(changed(X, (5, 0), 1e3), Y), (X, changed(Y, 5, Y[5] + 1e-6))]:
        with pytest.raises(ValueError, match="other data or settings"):
            model.fit(source(data), y)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"scoring": "accuracy"}, {"scoring": "f1"}),
        ({"cv": KFold(3, shuffle=True, random_state=0)}, {"cv": KFold(3, shuffle=True, random_state=1)}),
        ({"scoring": make_scorer(fbeta_score, beta=1)}, {"scoring": make_scorer(fbeta_score, beta=2)}),
        ({"scoring": lambda m, *data: m.score(*data)}, {"scoring": lambda m, *data: m.score(*data) ** 2}),
    ],
)
def test_checkpoint_knows_its_splits_and_scoring(tmp_path, random, first, second):
    y = np.arange(60) % 2
    data = random.standard_normal((60, 3)) + 50 * y[:, None]  # every setting scores 1
    for _ in range(2):
        search(GaussianNB(), 1, checkpoint=tmp_path / "search.json", **first).fit(data, y)
    with pytest.raises(ValueError, match="other data or settings"):
        search(GaussianNB(), 1, checkpoint=tmp_path / "search.json", **second).fit(data, y)


def test_checkpoint_takes_no_extra_pass_and_any_container(tmp_path):
    model, passes = search(Ridge(), 3, checkpoint=tmp_path / "search.json"), []
    history = model.fit(lambda: passes.append(1) or oracles.chunks(X, 99), Y).history_
    assert len(passes) == 1
    np.save(tmp_path / "X.npy", X)
    for data in (np.asfortranarray(X), tmp_path / "X.npy", oracles.chunks(X, 50)):
        assert model.fit(data, Y).history_ == history


def test_checkpoint_resumes_in_another_process(tmp_path):
    script = (
        "import sys, fastfeat as ff, sklearn.datasets as d, sklearn.naive_bayes as n\n"
        "X, y = d.load_iris(return_X_y=True, as_frame=True)\n"
        "ff.SequentialFeatureSelector(n.GaussianNB(), scoring=lambda m, *a: m.score(*a), "
        "checkpoint=sys.argv[1]).fit(X, y.astype(str))"
    )
    for _ in range(2):
        subprocess.run([sys.executable, "-c", script, tmp_path / "search.json"], check=True)


def test_bad_checkpoint_path_fails_before_any_work(tmp_path):
    def blocks():
        yield X[:100]
        pytest.fail("X was read")

    for path, error in [(tmp_path / "absent" / "a.json", FileNotFoundError), (tmp_path, IsADirectoryError)]:
        with pytest.raises(error, match="checkpoint"):
            search(Ridge(), 2, checkpoint=path).fit(blocks(), Y)


def test_costs_align_by_name():
    frame = load_diabetes(as_frame=True).data
    costs = pd.Series([1, 1, 9, 1, 2, 2, 2, 2, 3, 2], frame.columns)

    def history(costs, data=frame):
        return search(LinearRegression(), "auto", costs=costs, budget=5).fit(data, Y).history_

    for given in (costs[::-1], dict(costs[::-1]) | {"unused": 1}, costs.reset_index(drop=True)[::-1]):
        assert history(given) == history(costs.to_numpy())
    for given, data, message in [
        (costs.drop("bmi"), frame, "no entry for column 'bmi'"),
        (pd.concat([costs, costs[:1]]), frame, "more than once"),
        (costs, X, "X has none"),
    ]:
        with pytest.raises(ValueError, match=message):
            history(given, data)


@pytest.mark.parametrize("floating", [False, True])
@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("k", range(1, 11))
def test_groups_give_the_count_asked_for_or_an_error(k, direction, floating):
    groups = [[0, 1, 3], [4, 5, 6], [7, 8, 9]]
    model = search(Ridge(), k, feature_groups=groups, direction=direction, floating=floating)
    if k % 3 == 2:
        with pytest.raises(ValueError, match="whole feature_groups"):
            model.fit(X, Y)
    else:
        assert model.fit(X, Y).support_.sum() == k


@pytest.mark.parametrize("direction", ["forward", "backward"])
def test_budget_that_cuts_the_count_warns(direction):
    with pytest.warns(UserWarning, match="left 2 columns"):
        assert search(Ridge(), 4, budget=2, direction=direction).fit(X, Y).support_.sum() == 2


def test_tol_judges_the_first_step_after_fixed_features():
    gain = np.diff(ff.score_subsets(LinearRegression(), X, Y, [[2, 8], [2, 3, 8]]))[0]
    for tol, expected in [(1.01 * gain, [2, 8]), (0.99 * gain, [2, 3, 8])]:
        model = search(LinearRegression(), "auto", tol=tol, fixed_features=[2, 8]).fit(X, Y)
        assert model.get_support(indices=True).tolist() == expected


@pytest.mark.parametrize("floating", [False, True])
def test_a_candidate_that_cannot_be_fitted_is_passed_over(floating):
    class Picky(GaussianNB):
        def fit(self, data, y):
            if not np.ptp(data, axis=0).any():
                raise ValueError("Every column is constant")
            return super().fit(data, y)

    data, y = load_iris(return_X_y=True)
    data = np.column_stack([np.ones(150), data[:, 3]])
    for estimator in (Picky(), ff.LinearDiscriminantAnalysis(solver="eigen")):
        with pytest.warns(FitFailedWarning, match="constant"):
            model = search(estimator, 2, floating=floating, n_jobs=1).fit(data, y)
        assert [step["columns"] for step in model.history_] == [[1], [0]]
        assert_allclose(model.history_[0]["fold_scores"], cross_val_score(estimator, data[:, 1:], y))
    with pytest.raises(ValueError, match="max_depth"):
        search(DecisionTreeClassifier(max_depth=-1), 1).fit(data, y)


@pytest.mark.parametrize("selector", [ff.SequentialFeatureSelector, ff.BestSubsetSelector])
@pytest.mark.parametrize(("criterion", "scoring"), [("bic", "junk"), ("bic", "r2"), ("cv", "junk")])
def test_unusable_scoring_is_refused(selector, criterion, scoring):
    with pytest.raises(ValueError, match="scoring"):
        selector(LinearRegression(), criterion=criterion, scoring=scoring).fit(X, Y)


@pytest.mark.parametrize("estimator", [LinearRegression(), Ridge(50)], ids=repr)
def test_rfe_passes_on_sample_weight(random, estimator):
    weights = random.exponential(size=len(Y)) ** 4
    ours, theirs = (
        module.RFE(estimator).fit(X, Y, sample_weight=weights) for module in (ff, sklearn.feature_selection)
    )
    assert_array_equal(ours.ranking_, theirs.ranking_)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert ff.RFE(estimator).fit(X, Y, sample_weight=None).path_ != "refit"


@pytest.mark.parametrize("estimator", [LinearRegression(), Subclass()], ids=repr)
def test_a_supervised_search_asks_for_y(estimator):
    with pytest.raises(ValueError, match="requires y"):
        search(estimator, 2).fit(X)


def test_rfe_says_which_estimator_lacks_a_method():
    with pytest.raises(AttributeError) as raised:
        _ = ff.RFE(LinearRegression()).decision_function
    assert "LinearRegression" in str(raised.value.__cause__)


@pytest.mark.parametrize("form", ["array", "frame", "sparse", "npy", "parquet", "iterator"])
@pytest.mark.parametrize("model", [Ridge(), Ridge(fit_intercept=False)])
def test_score_subsets_looks_only_at_their_columns(random, tmp_path, form, model):
    X, subsets = (
        random.normal(size=(60, 400)) * (random.random((60, 400)) < 0.04),
        [[399, 7], [7], [30, 2, 399]],
    )
    X[:, [2, 7, 30, 399]] = random.normal(size=(60, 4))
    y = X[:, 7] + random.normal(size=60)
    expected = [cross_val_score(Ridge(**model.get_params()), X[:, s], y).mean() for s in subsets]
    X[0, 100] = np.nan
    np.save(tmp_path / "x.npy", X)
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_parquet(tmp_path / "x.parquet")
    given = {
        "array": (X, y),
        "frame": (pd.DataFrame(X), y),
        "sparse": (scipy.sparse.csr_array(X), y),
        "npy": (tmp_path / "x.npy", y),
        "parquet": (tmp_path / "x.parquet", "y"),
        "iterator": (iter([X[:25], X[25:]]), y),
    }
    with ff.config_context(memory_limit=1 << 20):  # less than all 400 columns' covariance
        assert_allclose(ff.score_subsets(model, *given[form], subsets), expected, atol=1e-4)


def test_score_subsets_names_a_bad_cell_by_its_own_column(random):
    X = random.normal(size=(20, 9))
    X[3, 7] = np.inf
    with pytest.raises(ValueError, match="column 7, row 3"):
        ff.score_subsets(Ridge(), X, X[:, 0], [[7]])

"""Feature selection and LDA."""

from functools import partial
from importlib import import_module

import numpy as np

from .base import Gauge, Workload, seconds_of
from .decomposition import correlated


def problem(n_rows, width, n_classes=0, dtype="float64"):
    """Correlated columns, of which 10 make a noisy target: a quantity, or its quantile classes."""
    X, random = correlated(n_rows, width, dtype), np.random.default_rng(1)
    X /= X[:1000].std(axis=0)
    y = X[:, random.choice(width, 10, replace=False)] @ random.uniform(0.5, 1.5, 10)
    y += y.std() * random.standard_normal(n_rows) / 2
    return X, np.digitize(y, np.quantile(y, np.arange(1, n_classes) / n_classes)) if n_classes else y


def model(name, **options):
    from sklearn.utils import all_estimators

    return dict(all_estimators())[name](**options)


def search(module, name, k, data, settings=None, **options):
    estimator, selector = model(name, **settings or {}), import_module(module).SequentialFeatureSelector
    if module.startswith("mlxtend"):
        return lambda: list(selector(estimator, k, floating=True, **options).fit(*data).k_feature_idx_)
    return lambda: selector(estimator, n_features_to_select=k, **options).fit(*data).get_support(indices=True)


def searching(name, shape, k, target, label="forward", settings=None, tracked=True, **options):
    floating = options.get("floating")
    peer, theirs = ("mlxtend", {}) if floating else ("sklearn", options)
    return Workload(
        "Wrapper search",
        f"{label} to {k}, {name}, {shape[0]:,} x {shape[1]}",
        partial(problem, *shape),
        partial(search, "fastfeat", name, k, settings=settings, **options),
        {
            f"{peer}, n_jobs={n_jobs}": partial(
                search, f"{peer}.feature_selection", name, k, settings=settings, n_jobs=n_jobs, **theirs
            )
            for n_jobs in (1, -1)
        },
        target,
        tracked=tracked,
    )


def forward_by_fastcan(k, data):
    from fastcan import FastCan

    return lambda: FastCan(k, verbose=0).fit(*data)


def score(module, name, data, **options):
    return partial(getattr(import_module(module), name), *data, **options)


def fit(module, name, data, **options):
    estimator = getattr(import_module(module), name)
    return lambda: estimator(**options).fit(*data)


def wide_path_by_skglm(data):
    """The same six paths: one for each fold, and one for all rows."""
    from skglm import Lasso
    from sklearn.model_selection import KFold

    X, y = data
    top = np.abs((y - y.mean()) @ X).max() / len(y)
    alphas = np.geomspace(top, top / 100, 100)
    parts = [train for train, _ in KFold(5).split(X)] + [np.arange(len(y))]
    return lambda: [
        Lasso(tol=1e-4).path(np.asfortranarray(X[rows] - X[rows].mean(axis=0)), y[rows], alphas)
        for rows in parts
    ]


def scoring(name, shape, target, **options):
    return Workload(
        "Filters, LDA and lasso",
        f"{name}, {shape[0]:,} x {shape[1]:,}",
        partial(problem, *shape),
        partial(score, "fastfeat", name),
        {"scikit-learn": partial(score, "sklearn.feature_selection", name, **options)},
        target,
    )


def lasso(shape, target, eps, **more_peers):
    return Workload(
        "Filters, LDA and lasso",
        f"cross-validated lasso, {shape[0]:,} x {shape[1]:,}",
        partial(problem, *shape),
        partial(fit, "fastfeat", "LassoSelector"),
        {
            f"sklearn, n_jobs={n_jobs}": partial(
                fit, "sklearn.linear_model", "LassoCV", eps=eps, n_jobs=n_jobs
            )
            for n_jobs in (1, -1)
        }
        | more_peers,
        target,
    )


def all_best_subsets():
    selector = import_module("fastfeat").BestSubsetSelector(model("LinearRegression"), criterion="rss")
    selector.fit(*problem(100, 10))
    return seconds_of(partial(selector.fit, *problem(1_000, 40)))


QUANTITY, CLASSES = (5_000, 50), (5_000, 50, 3)
LDA = "LinearDiscriminantAnalysis"

WORKLOADS = [
    searching("LinearRegression", QUANTITY, 10, 1000),
    searching("Ridge", QUANTITY, 10, 1000),
    searching(LDA, CLASSES, 10, 1000),
    searching("GaussianNB", CLASSES, 10, 300),
    searching("KNeighborsClassifier", CLASSES, 10, 20, tracked=False),
    searching("LogisticRegression", (5_000, 50, 2), 10, 20),
    searching("RidgeClassifier", CLASSES, 10, 1, "forward by refitting", tracked=False),
    searching("LinearRegression", QUANTITY, 46, 500, "backward", direction="backward"),
    searching(LDA, CLASSES, 46, 500, "backward", direction="backward"),
    searching("LinearRegression", QUANTITY, 10, 500, "floating", floating=True),
    searching(LDA, CLASSES, 10, 500, "floating", floating=True),
    *[
        Workload(
            "Wrapper search",
            f"forward by RSS to {k}, {shape[0]:,} x {shape[1]}",
            partial(problem, *shape),
            partial(search, "fastfeat", "LinearRegression", k, criterion="rss"),
            {"fastcan": partial(forward_by_fastcan, k)},
            2,
        )
        for shape, k in [(QUANTITY, 10), ((30_000, 170), 25)]
    ],
    scoring("f_classif", (200_000, 100, 3), 10),
    scoring("f_regression", (200_000, 100), None),
    scoring("mutual_info_classif", (20_000, 20, 3), 20, n_jobs=-1),
    scoring("mutual_info_regression", (20_000, 20), 20, n_jobs=-1),
    Workload(
        "Filters, LDA and lasso",
        "LDA fit, 200,000 x 100",
        partial(problem, 200_000, 100, 3),
        partial(fit, "fastfeat", LDA, solver="eigen"),
        {"scikit-learn": partial(fit, "sklearn.discriminant_analysis", LDA, solver="eigen")},
        8,
    ),
    lasso((200_000, 100), 20, 1e-3),
    lasso((200, 5_000), 1, 1e-2, skglm=wide_path_by_skglm),
]

GAUGES = [Gauge("seconds for the best subset of every size, 1,000 x 40 correlated", all_best_subsets, 10)]

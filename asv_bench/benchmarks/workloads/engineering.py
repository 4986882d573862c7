"""Scaling, imputing and power transforms of a table of numbers."""

from functools import cache, partial

import numpy as np

from .base import Workload

GROUP = "Scaling and imputing"


@cache
def table(kind="C", gaps=False, shape=(200_000, 100)):
    """Columns that are normal, skewed or counts, of several sizes, with 5% of the cells missing if asked."""
    random = np.random.default_rng(0)
    X = random.normal(size=shape)
    X[:, 1::4], X[:, 2::4] = np.exp(X[:, 1::4]), np.floor(3 * np.abs(X[:, 2::4]))
    X *= random.uniform(1, 10, shape[1])
    if gaps:
        X[random.random(shape) < 0.05] = np.nan
    names = [f"x{i}" for i in range(shape[1])]
    if kind == "pandas":
        import pandas

        return pandas.DataFrame(X, columns=names)
    if kind == "polars":
        import polars

        return polars.DataFrame(X, names, nan_to_null=True).fill_nan(None).rechunk()
    return X.astype("float32") if kind == "float32" else np.asarray(X, order=kind)


def ours(name, method, options, X):
    import fastfeat as ff

    return partial(getattr(getattr(ff, name)(**options), method), X)


def theirs(name, method, options, X):
    from sklearn import impute, preprocessing

    estimator = getattr(impute if name == "SimpleImputer" else preprocessing, name)(**options)
    return partial(getattr(estimator, method), X)


def against_scikit_learn(name, method, target, kind="C", shape=(200_000, 100), **options):
    form = {"C": "", "F": ", column-major"}.get(kind, f", {kind}")
    return Workload(
        GROUP,
        f"{name}{''.join(f' {value}' for value in options.values())} {method}, {shape[0]:,} x {shape[1]:,}{form}",
        partial(table, kind, name == "SimpleImputer", shape),
        partial(ours, name, method, options),
        {"scikit-learn": partial(theirs, name, method, options)},
        target=target,
        tracked=kind == "C" and shape == (200_000, 100),
        turn_seconds=0.1,
    )


def against_polars(name, expression, **options):
    def frame_to_frame(X):
        import fastfeat as ff

        return partial(getattr(ff, name)(**options).set_output(transform="polars").fit_transform, X)

    def by_hand(X):
        import polars

        return partial(X.select, expression(polars.all()))

    return Workload(
        GROUP,
        f"{name}{''.join(f' {value}' for value in options.values())}, polars frame to frame, 200,000 x 100",
        partial(table, "polars", name == "SimpleImputer"),
        frame_to_frame,
        {"polars expression": by_hand},
        target=1,
        turn_seconds=0.1,
    )


WORKLOADS = [
    against_scikit_learn("StandardScaler", "fit", 10),
    *(against_scikit_learn(f"{kind}Scaler", "fit_transform", 3) for kind in ("Standard", "MinMax", "MaxAbs")),
    against_scikit_learn("RobustScaler", "fit_transform", 10),
    against_scikit_learn("SimpleImputer", "fit_transform", 20, strategy="median"),
    against_scikit_learn("PowerTransformer", "fit", 10),
    against_scikit_learn("Normalizer", "fit_transform", None),
    against_polars("StandardScaler", lambda x: (x - x.mean()) / x.std(ddof=0)),
    against_polars("SimpleImputer", lambda x: x.fill_null(x.median()), strategy="median"),
    against_polars("SimpleImputer", lambda x: x.fill_null(x.mean()), strategy="mean"),
    *(
        against_scikit_learn(name, "fit_transform", None, *form)
        for form in [("F",), ("float32",), ("pandas",), ("C", (3_000_000, 4)), ("C", (2000, 5000))]
        for name in ("StandardScaler", "RobustScaler")
    ),
]

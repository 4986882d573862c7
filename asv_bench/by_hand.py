"""What a user writes with scikit-learn, SciPy, NumPy and pandas for the methods that those do not have."""

import numpy as np
import pandas as pd
import scipy.linalg
import scipy.ndimage
import scipy.sparse.linalg
from sklearn import feature_selection, impute, metrics, model_selection, preprocessing
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.compose import make_column_transformer
from sklearn.utils import check_array


def percentiles(X, ranks):
    return (np.nanpercentile if np.isnan(X).any() else np.percentile)(X, ranks, axis=0)


class Fences(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        low, high = percentiles(check_array(X, ensure_all_finite="allow-nan"), [25, 75])
        self.bounds_ = low - 1.5 * (high - low), high + 1.5 * (high - low)
        return self

    def transform(self, X):
        return np.clip(check_array(X, ensure_all_finite="allow-nan"), *self.bounds_)


class Mender(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        X = check_array(X, ensure_all_finite="allow-nan")
        low, self.median_, high = percentiles(X, [25, 50, 75])
        self.bounds_ = low - 1.5 * (high - low), high + 1.5 * (high - low)
        self.kept_ = 1 - ((self.bounds_[0] <= X) & (self.bounds_[1] >= X)).mean(axis=0) <= 0.3
        return self

    def transform(self, X):
        X = check_array(X, ensure_all_finite="allow-nan")
        return np.clip(np.where(np.isnan(X), self.median_, X), *self.bounds_)[:, self.kept_]


class Chooser(feature_selection.SelectorMixin, BaseEstimator):
    """Keeps the columns that a function of X and y lists."""

    def __init__(self, choose):
        self.choose = choose

    def fit(self, X, y=None):
        X = check_array(X)
        self.n_features_in_, self.kept_ = X.shape[1], self.choose(X, y)
        return self

    def _get_support_mask(self):
        return np.bincount(self.kept_, minlength=self.n_features_in_) > 0


def uncorrelated(X, y):
    return np.flatnonzero(~(np.triu(np.abs(np.corrcoef(X, rowvar=False)), 1) > 0.95).any(axis=0))


def mrmr(X, y):
    relevance, redundancy = feature_selection.f_classif(X, y)[0], 0
    order = [relevance.argmax()]
    while len(order) < 5:
        redundancy += np.abs(feature_selection.r_regression(X, X[:, order[-1]]))
        quotients = relevance / redundancy
        quotients[order] = -1
        order.append(quotients.argmax())
    return order


def score_subsets(estimator, X, y, subsets):
    X = check_array(X)
    return [model_selection.cross_val_score(estimator, X[:, subset], y, cv=3).mean() for subset in subsets]


def best_column(estimator, X, y):
    return [np.argmax(score_subsets(estimator, X, y, np.arange(X.shape[1])[:, None]))]


def information_gain(X, y):
    bins = preprocessing.KBinsDiscretizer(10, encode="ordinal", strategy="uniform").fit_transform(X)
    return [metrics.mutual_info_score(column, y) for column in bins.T.astype(int)]


def top_eigenpairs(matrix):
    if len(matrix) > 200:
        return scipy.sparse.linalg.eigsh(
            matrix.astype(np.result_type(matrix, "f"), copy=False), 5, which="LA"
        )
    return scipy.linalg.eigh(matrix, subset_by_index=(len(matrix) - 5, len(matrix) - 1))


def power_iteration(matrix):
    matrix, vector = np.asarray(matrix, float), np.random.default_rng(0).normal(size=len(matrix))
    while True:
        image = matrix @ (vector := vector / np.linalg.norm(vector))
        if np.linalg.norm(image - (value := vector @ image) * vector) <= 1e-10 * value:
            return value, vector
        vector = image


def as_pandas(frame):
    return frame if isinstance(frame, pd.DataFrame) else frame.to_pandas()


def calendar_parts(frame):
    frame = as_pandas(frame)
    names = "year", "month", "day", "dayofweek", "dayofyear", "hour"
    parts = [frame.select_dtypes("number")]
    for _, times in frame.select_dtypes("datetime").items():
        parts += [*(getattr(times.dt, name) for name in names), times.dt.dayofweek > 4, times.astype("int64")]
    return np.column_stack(parts)


def vectorizer(width):
    """For a table whose every third column is text."""
    encoder = preprocessing.OneHotEncoder(
        sparse_output=False, handle_unknown="infrequent_if_exist", max_categories=40
    )
    return make_column_transformer(
        (encoder, list(range(0, width, 3))), remainder=impute.SimpleImputer(strategy="median")
    )


def profile(frame):
    return (frame := as_pandas(frame)).describe(include="all"), frame.select_dtypes("number").nunique()


def as_pictures(rows):
    return rows.reshape(len(rows), *[round(rows.shape[1] ** 0.5)] * 2)


def bank(kernels, pictures):
    dtype = np.result_type(pictures, "f")
    maps = [scipy.ndimage.correlate(pictures, kernel[None], dtype)[:, 1:-1, 1:-1] for kernel in kernels]
    return np.stack(maps, axis=1)


def pooled_bank(kernels, rows):
    maps = bank(kernels, as_pictures(rows))
    down, across = (np.maximum(maps[:, :, i::2, ::2], maps[:, :, i::2, 1::2]) for i in (0, 1))
    return np.maximum(np.maximum(down, across), 0).reshape(len(rows), -1)


def rotated(rows):
    angles = np.random.default_rng(0).uniform(-10, 10, len(rows))
    pairs = zip(as_pictures(rows), angles, strict=True)
    return np.array([scipy.ndimage.rotate(*pair, reshape=False, order=1, mode="reflect") for pair in pairs])


def with_background(rows, noise):
    starts = np.random.default_rng(0).integers(len(noise) - rows.shape[1], size=len(rows))
    stretches = np.lib.stride_tricks.sliding_window_view(noise, rows.shape[1])[starts]
    return rows + stretches * (rows.std(axis=1) / stretches.std(axis=1) / 10**0.5)[:, None]

"""Compiling ahead of the first real call."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

import fastfeat as ff


def warmup(*areas: str) -> None:
    """Compile the kernels now, or load them from the disk cache, so that later calls do not wait.

    It covers the default settings, on dense tables and pictures of float32, float64 and uint8, for which all
    other dtypes are converted. Call it while building a container or starting a server.

    Parameters
    ----------
    *areas : {"decomposition", "feature_selection", "preprocessing", "image", "augment"}
        By default all of them, which takes a few minutes with an empty cache.
    """
    if unknown := set(areas).difference(_AREAS):
        raise ValueError(f"There is no area {min(unknown)!r}; the areas are {', '.join(_AREAS)}.")
    rows = np.random.default_rng(0).integers(0, 255, (60, 4))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about these made-up rows
        for dtype in (np.float32, np.float64, np.uint8):
            for area in areas or _AREAS:
                _AREAS[area](rows.astype(dtype), np.arange(len(rows)) % 3)


def _fit_and_transform(X: NDArray[Any], y: NDArray[Any], *models: Any) -> None:
    for model in models:
        for layout in (X, np.asfortranarray(X)):
            model.fit(layout, y).transform(layout)


def _decomposition(X: NDArray[Any], y: NDArray[Any]) -> None:
    ff.PCA(2).fit(X, sample_weight=np.ones(len(X)))._block_transform().apply(X)
    ff.covariance(X)
    ff.PCA(2, whiten=True).fit_transform(X)
    many = np.resize(X, (len(X), 40)) + np.eye(len(X), 40, dtype=X.dtype)  # more than a slim projection takes
    _fit_and_transform(many, y, ff.PCA(30), ff.SparseRandomProjection(30), ff.HadamardRandomProjection(30))
    for method in ("power", "krylov"):
        ff.linalg.top_eigenpairs(np.eye(2, dtype=X.dtype), 1, method)
    _fit_and_transform(X, y, ff.PCA(2), ff.LinearDiscriminantAnalysis(), ff.FastICA(max_iter=1))
    _fit_and_transform(X, y, ff.MiniBatchDictionaryLearning(3, max_iter=1))


def _feature_selection(X: NDArray[Any], y: NDArray[Any]) -> None:
    from sklearn.linear_model import LinearRegression, LogisticRegression
    from sklearn.naive_bayes import GaussianNB
    from sklearn.neighbors import KNeighborsClassifier

    for score in (ff.f_classif, ff.f_regression, ff.mutual_info_classif, ff.mutual_info_regression):
        _fit_and_transform(X, y, ff.SelectKBest(score, k=1))
    _fit_and_transform(X, y, ff.CorrelationFilter(), ff.LassoSelector(task="regression"))
    ff.BestSubsetSelector(LinearRegression(), criterion="bic").fit(X, y)
    classifiers = ff.LinearDiscriminantAnalysis(), GaussianNB(), KNeighborsClassifier(), LogisticRegression()
    for model in (LinearRegression(), *classifiers):
        ff.SequentialFeatureSelector(model, n_features_to_select=2, cv=2).fit(X, y)


def _preprocessing(X: NDArray[Any], y: NDArray[Any]) -> None:
    long = np.resize(X, (20_000, 4)) + np.arange(20_000).astype(X.dtype)[:, None]
    _fit_and_transform(long, y, ff.RobustScaler())
    _fit_and_transform(
        X, y, ff.StandardScaler(), ff.Normalizer(), ff.SkewTransformer(), ff.PowerTransformer()
    )
    _fit_and_transform(X, y, ff.SimpleImputer(), ff.Cleaner())


def _image(X: NDArray[Any], _y: NDArray[Any]) -> None:
    image, picture = ff.image, np.tile(X, (2, 128))
    for dtype in (None, picture.dtype):
        for size, stride in [
            (3, 1),
            (5, 1),
            (3, 2),
            (5, 2),
            (31, 1),
        ]:  # the smallest have kernels of their own
            image.correlate2d(picture, np.eye(size), stride=stride, dtype=dtype)
        for size in (3, 5, 7, 9, 31):
            image.box_blur(picture, size, dtype=dtype)
    image.max_pool2d(picture, 2, return_indices=True)
    for pool in (image.max_pool2d, image.min_pool2d):
        for size, stride in [(2, 1), (2, 2), (3, 1), (3, 2), (4, 4)]:
            pool(picture, size, stride)
    for size in (2, 3, 5, 7):
        image.avg_pool2d(picture, size, 2)
    list(image.patches(X, 2))


def _augment(X: NDArray[Any], _y: NDArray[Any]) -> None:
    for elastic in (0, 1):
        ff.augment.Distort(rotate=5, elastic=elastic)(np.tile(X, (2, 1, 8)))
    ff.augment.mix_background(X, X[0])


_AREAS = {
    area.__name__[1:]: area for area in (_decomposition, _feature_selection, _preprocessing, _image, _augment)
}

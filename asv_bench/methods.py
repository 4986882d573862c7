"""Every public method that the survey times, with its nearest peer in scikit-learn, SciPy or NumPy."""

from dataclasses import dataclass
from functools import cache, partial

import by_hand
import numpy as np
import scipy.ndimage
import sklearn.pipeline
from sklearn import (
    decomposition,
    discriminant_analysis,
    feature_selection,
    impute,
    linear_model,
    preprocessing,
    random_projection,
)
from sklearn.base import BaseEstimator, clone
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.utils import check_array
from sklearn.utils.extmath import safe_sparse_dot

import fastfeat as ff

ARRAYS = "C", "Fortran", "float32", "int64", ".npy"
DENSE = (*ARRAYS, "pandas", "polars", "Parquet", "pipeline")
ANY = (*DENSE, "sparse")
FRAMES = "pandas", "polars", "Parquet"
IN_MEMORY = ARRAYS[:4]
_MODULES = decomposition, discriminant_analysis, feature_selection, impute, preprocessing, random_projection


@dataclass
class Method:
    name: str
    ours: object  # an estimator or a function, or a function of the width that returns an estimator
    theirs: object
    interfaces: tuple = ANY
    target: str | None = None
    fewer_rows: int = 1  # where the peer would take minutes
    wide: bool = True
    by_width: bool = False
    fit: bool = True  # False where the peer has nothing to fit
    values: str = "numbers"  # or another kind that the survey makes

    def calls(self, ours, interface, load, signal, width):
        y = np.digitize(signal, np.quantile(signal, [1 / 3, 2 / 3])) if self.target == "classes" else signal
        thing, y = self.ours if ours else self.theirs, [y] * bool(self.target)
        if self.by_width:
            thing = thing(width)
        if not isinstance(thing, BaseEstimator):
            if interface != "pipeline":
                yield self.name, lambda: thing(load(), *y)
            return
        model = clone(thing)
        if interface == "pipeline":
            library = (ff, ff) if ours else (sklearn.pipeline, preprocessing)
            model = library[0].make_pipeline(library[1].MinMaxScaler(), model)
        if self.fit:
            yield f"`{self.name}.fit`", lambda: model.fit(load(), *y)
        else:
            model.fit(load(), *y)
        yield f"`{self.name}.transform`", lambda: model.transform(load())


def same(name, *arguments, parameters=None, **options):
    ours, theirs = (
        getattr(ff, name),
        next(getattr(module, name) for module in _MODULES if hasattr(module, name)),
    )
    if isinstance(ours, type):
        return Method(name, *(kind(*arguments, **parameters or {}) for kind in (ours, theirs)), **options)
    return Method(f"`{name}`", ours, theirs, **options)


def axes(n_axes, width):
    rows = np.random.default_rng(0).normal(size=(n_axes, width))
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


def picture(name, ours, theirs):
    return Method(
        f"`image.{name}`", ours, lambda image: theirs(image, output=np.result_type(image, "f")), ARRAYS
    )


SEEDED = {"random_state": 0}
FIXED_STEPS = {"max_iter": 1, "tol": 0, "max_no_improvement": None, "transform_n_nonzero_coefs": 3, **SEEDED}
KERNEL, BANK, ATOMS = axes(5, 5), axes(12, 3).reshape(4, 3, 3), cache(partial(axes, 29))
NOISE, RIDGE, SUBSETS = axes(1, 50_000)[0], linear_model.Ridge(), [[0], [1, 2], [0, 3, 4, 6]]

METHODS = [
    Method("`covariance`", ff.covariance, lambda X: np.cov(check_array(X), rowvar=False), DENSE),
    Method("`correlation`", ff.correlation, lambda X: np.corrcoef(check_array(X), rowvar=False), DENSE),
    Method(
        "`Moments.update`",
        lambda X: ff.Moments().update(X),
        lambda X: np.cov(check_array(X), rowvar=False),
        DENSE,
    ),
    Method(
        "`linalg.top_eigenpairs`",
        partial(ff.linalg.top_eigenpairs, k=5),
        by_hand.top_eigenpairs,
        IN_MEMORY,
        values="symmetric",
    ),
    Method(
        "`linalg.power_iteration`",
        ff.linalg.power_iteration,
        by_hand.power_iteration,
        IN_MEMORY,
        values="symmetric",
    ),
    same("PCA", 5),
    same("IncrementalPCA", 5),
    Method("Whitening", ff.Whitening("pca"), decomposition.PCA(whiten=True), DENSE),
    Method(
        "LinearProjection",
        lambda width: ff.LinearProjection(axes(5, width)),
        lambda width: preprocessing.FunctionTransformer(
            safe_sparse_dot, validate=True, accept_sparse=True, kw_args={"b": axes(5, width).T}
        ),
        by_width=True,
    ),
    same("LinearDiscriminantAnalysis", interfaces=DENSE, target="classes"),
    same("FastICA", 5, parameters=SEEDED, interfaces=DENSE),
    same("GaussianRandomProjection", 5, parameters=SEEDED),
    same("SparseRandomProjection", 5, parameters=SEEDED),
    Method(
        "HadamardRandomProjection",
        ff.HadamardRandomProjection(5),
        random_projection.GaussianRandomProjection(5),
    ),
    Method(
        "SparseCoder",
        *(
            partial(lambda kind, width: kind(axes(29, width), transform_n_nonzero_coefs=3), kind)
            for kind in (ff.SparseCoder, decomposition.SparseCoder)
        ),
        DENSE,
        fewer_rows=20,
        by_width=True,
    ),
    Method(
        "`sparse_encode`",
        *(
            partial(
                lambda encode, X: encode(X, ATOMS(X.shape[1]), algorithm="omp", n_nonzero_coefs=3), encode
            )
            for encode in (ff.sparse_encode, decomposition.sparse_encode)
        ),
        (*IN_MEMORY, "pandas", "polars"),
        fewer_rows=20,
    ),
    same("MiniBatchDictionaryLearning", 13, parameters=FIXED_STEPS, interfaces=DENSE, fewer_rows=100),
    same("VarianceThreshold"),
    same("SelectKBest", parameters={"k": 5}, target="classes"),
    same("SelectPercentile", parameters={"percentile": 30}, target="classes"),
    same("f_classif", target="classes"),
    same("chi2", target="classes"),
    same("f_regression", target="quantity"),
    same("r_regression", target="quantity"),
    same("mutual_info_classif", interfaces=DENSE, target="classes", fewer_rows=50, wide=False),
    same("mutual_info_regression", interfaces=DENSE, target="quantity", fewer_rows=50, wide=False),
    Method(
        "`information_gain`", ff.information_gain, by_hand.information_gain, DENSE, "classes", 10, wide=False
    ),
    Method("CorrelationFilter", ff.CorrelationFilter(), by_hand.Chooser(by_hand.uncorrelated), DENSE),
    Method("MRMR", ff.MRMR(5), by_hand.Chooser(by_hand.mrmr), DENSE, "classes"),
    Method(
        "`score_subsets`",
        partial(ff.score_subsets, RIDGE, subsets=SUBSETS, cv=3),
        partial(by_hand.score_subsets, RIDGE, subsets=SUBSETS),
        DENSE,
        "quantity",
    ),
    Method(
        "BestSubsetSelector",
        ff.BestSubsetSelector(RIDGE, n_features_to_select=1, cv=3),
        by_hand.Chooser(partial(by_hand.best_column, RIDGE)),
        DENSE,
        "quantity",
        10,
        wide=False,
    ),
    same(
        "SequentialFeatureSelector",
        linear_model.Ridge(),
        parameters={"n_features_to_select": 1, "cv": 3},
        interfaces=DENSE,
        target="quantity",
        fewer_rows=10,
        wide=False,
    ),
    same(
        "RFE",
        linear_model.Ridge(),
        parameters={"step": 0.1},
        interfaces=DENSE,
        target="quantity",
        fewer_rows=3,
    ),
    Method(
        "LassoSelector",
        ff.LassoSelector(),
        feature_selection.SelectFromModel(linear_model.LassoCV()),
        DENSE,
        "quantity",
        3,
        wide=False,
    ),
    same("StandardScaler", interfaces=DENSE),
    same("MinMaxScaler", interfaces=DENSE),
    same("MaxAbsScaler"),
    same("RobustScaler", interfaces=DENSE),
    same("Normalizer"),
    same("SimpleImputer"),
    same("PowerTransformer", interfaces=DENSE, fewer_rows=10, wide=False),
    Method(
        "SkewTransformer",
        ff.SkewTransformer(),
        preprocessing.PowerTransformer(),
        DENSE,
        fewer_rows=10,
        wide=False,
    ),
    Method("OutlierClipper", ff.OutlierClipper(), by_hand.Fences(), DENSE),
    Method("Cleaner", ff.Cleaner(), by_hand.Mender(), DENSE),
    same("OrdinalEncoder", interfaces=DENSE[:-1], values="codes"),
    same("OneHotEncoder", interfaces=DENSE[:-1], values="codes"),
    Method(
        "DateFeatures",
        ff.DateFeatures(),
        preprocessing.FunctionTransformer(by_hand.calendar_parts),
        FRAMES,
        values="dates",
        fit=False,
    ),
    Method(
        "TableVectorizer",
        lambda _: ff.TableVectorizer(),
        by_hand.vectorizer,
        FRAMES,
        by_width=True,
        values="text",
    ),
    Method("`profile`", ff.profile, by_hand.profile, FRAMES, values="text"),
    picture(
        "correlate2d",
        partial(ff.image.correlate2d, kernel=KERNEL),
        partial(scipy.ndimage.correlate, weights=KERNEL),
    ),
    picture(
        "gaussian_blur",
        partial(ff.image.gaussian_blur, sigma=1.3),
        partial(scipy.ndimage.gaussian_filter, sigma=1.3),
    ),
    picture("box_blur", partial(ff.image.box_blur, size=7), partial(scipy.ndimage.uniform_filter, size=7)),
    picture("sobel", ff.image.sobel, scipy.ndimage.sobel),
    picture("laplace", ff.image.laplace, scipy.ndimage.laplace),
    *(
        picture(name, partial(getattr(ff.image, name), size=3, stride=1, padding=1), partial(theirs, size=3))
        for name, theirs in [
            ("max_pool2d", scipy.ndimage.maximum_filter),
            ("min_pool2d", scipy.ndimage.minimum_filter),
            ("avg_pool2d", scipy.ndimage.uniform_filter),
        ]
    ),
    picture(
        "convolve2d",
        partial(ff.image.convolve2d, kernel=KERNEL),
        partial(scipy.ndimage.convolve, weights=KERNEL),
    ),
    picture(
        "sharpen",
        ff.image.sharpen,
        partial(scipy.ndimage.correlate, weights=[[0, -1, 0], [-1, 5, -1], [0, -1, 0]]),
    ),
    Method(
        "`image.patches`",
        lambda image: list(ff.image.patches(image, 3)),
        partial(extract_patches_2d, patch_size=(3, 3)),
        ARRAYS,
        fewer_rows=10,
    ),
    Method(
        "`image.conv2d`",
        lambda rows: ff.image.conv2d(by_hand.as_pictures(rows)[:, None], BANK[:, None]),
        lambda rows: by_hand.bank(BANK, by_hand.as_pictures(rows)),
        IN_MEMORY,
        fewer_rows=10,
        values="pictures",
    ),
    Method(
        "ConvFeatures",
        lambda width: ff.ConvFeatures(BANK, image_shape=(round(width**0.5),) * 2),
        lambda _: preprocessing.FunctionTransformer(partial(by_hand.pooled_bank, BANK), validate=True),
        DENSE[:-1],
        fewer_rows=10,
        by_width=True,
        fit=False,
        values="pictures",
    ),
    Method(
        "`augment.Distort`",
        lambda rows: ff.augment.Distort(rotate=10, random_state=0)(by_hand.as_pictures(rows)),
        by_hand.rotated,
        IN_MEMORY[:3],
        fewer_rows=100,
        values="pictures",
    ),
    Method(
        "`augment.mix_background`",
        partial(ff.augment.mix_background, noise=NOISE, random_state=0),
        partial(by_hand.with_background, noise=NOISE),
        IN_MEMORY[:3],
        fewer_rows=10,
    ),
]

"""One model of every kind, for the tests that hold for all of them."""

import numpy as np
from sklearn.linear_model import LinearRegression, Ridge

import fastfeat as ff

_random = np.random.default_rng(0)
Y = np.arange(240) % 3
X = (
    _random.laplace(size=(240, 9)) @ (np.eye(9) + _random.normal(size=(9, 9)) / 4)
    + Y[:, None] * np.arange(9) / 6
)

MODELS = {
    type(model).__name__: model
    for model in [
        ff.PCA(3, whiten=True, standardize=True),
        ff.IncrementalPCA(3),
        ff.Whitening(),
        ff.LinearProjection(np.eye(9)[:2] + 0.5),
        ff.LinearDiscriminantAnalysis(),
        ff.FastICA(3, random_state=0),
        ff.GaussianRandomProjection(4, random_state=0),
        ff.SparseRandomProjection(4, random_state=0),
        ff.HadamardRandomProjection(4, random_state=0),
        ff.SparseCoder(_random.normal(size=(12, 9)), transform_n_nonzero_coefs=3),
        ff.MiniBatchDictionaryLearning(
            5, max_iter=2, tol=0, max_no_improvement=None, shuffle=False, random_state=0
        ),
        ff.VarianceThreshold(2.9),
        ff.SelectKBest(k=4),
        ff.SelectPercentile(ff.f_regression, percentile=40),
        ff.CorrelationFilter(0.4),
        ff.MRMR(3),
        ff.SequentialFeatureSelector(Ridge(), n_features_to_select=3),
        ff.BestSubsetSelector(LinearRegression(), criterion="bic"),
        ff.RFE(LinearRegression()),
        ff.LassoSelector(alphas=8, task="regression"),
        ff.StandardScaler(),
        ff.MinMaxScaler(),
        ff.MaxAbsScaler(),
        ff.RobustScaler(),
        ff.Normalizer(),
        ff.SimpleImputer(strategy="median"),
        ff.OutlierClipper(),
        ff.Cleaner(),
        ff.SkewTransformer(),
        ff.PowerTransformer(),
        ff.OrdinalEncoder(),
        ff.OneHotEncoder(sparse_output=False, max_categories=3),
        ff.DateFeatures(),
        ff.TableVectorizer(),
        ff.ConvFeatures("pca", n_filters=2, size=3, image_shape=(3, 3), padding=1),
        ff.make_pipeline(ff.StandardScaler(), ff.SelectKBest(k=5), ff.PCA(2)),
    ]
}
UNIT_FREE = [
    "PCA",
    "LinearDiscriminantAnalysis",
    "SelectKBest",
    "SelectPercentile",
    "CorrelationFilter",
    "MRMR",
    "BestSubsetSelector",
    "StandardScaler",
    "MinMaxScaler",
    "RobustScaler",
    "Pipeline",
]

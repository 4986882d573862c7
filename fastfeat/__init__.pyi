from . import augment, decomposition, exceptions, feature_selection, image, io, linalg, plot, stats
from ._config import config_context, get_config, set_config
from ._warmup import warmup
from .decomposition import PCA, IncrementalPCA, LinearDiscriminantAnalysis, LinearProjection, Whitening
from .feature_selection import (
    MRMR,
    RFE,
    BestSubsetSelector,
    CorrelationFilter,
    LassoSelector,
    SelectKBest,
    SelectPercentile,
    SequentialFeatureSelector,
    VarianceThreshold,
    chi2,
    f_classif,
    f_regression,
    information_gain,
    mutual_info_classif,
    mutual_info_regression,
    r_regression,
    score_subsets,
)
from .image import ConvFeatures
from .io import scan
from .stats import Moments, correlation, covariance

__version__: str

__all__ = [
    "MRMR",
    "PCA",
    "RFE",
    "BestSubsetSelector",
    "ConvFeatures",
    "CorrelationFilter",
    "IncrementalPCA",
    "LassoSelector",
    "LinearDiscriminantAnalysis",
    "LinearProjection",
    "Moments",
    "SelectKBest",
    "SelectPercentile",
    "SequentialFeatureSelector",
    "VarianceThreshold",
    "Whitening",
    "augment",
    "chi2",
    "config_context",
    "correlation",
    "covariance",
    "decomposition",
    "exceptions",
    "f_classif",
    "f_regression",
    "feature_selection",
    "get_config",
    "image",
    "information_gain",
    "io",
    "linalg",
    "mutual_info_classif",
    "mutual_info_regression",
    "plot",
    "r_regression",
    "scan",
    "score_subsets",
    "set_config",
    "stats",
    "warmup",
]

from . import (
    decomposition,
    exceptions,
    feature_selection,
    image,
    io,
    linalg,
    persistence,
    pipeline,
    preprocessing,
    stats,
)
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
from .persistence import load, save
from .pipeline import Pipeline, make_pipeline, resumable_fit
from .preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler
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
    "MaxAbsScaler",
    "MinMaxScaler",
    "Moments",
    "Pipeline",
    "SelectKBest",
    "SelectPercentile",
    "SequentialFeatureSelector",
    "StandardScaler",
    "VarianceThreshold",
    "Whitening",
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
    "load",
    "make_pipeline",
    "mutual_info_classif",
    "mutual_info_regression",
    "persistence",
    "pipeline",
    "preprocessing",
    "r_regression",
    "resumable_fit",
    "save",
    "scan",
    "score_subsets",
    "set_config",
    "stats",
    "warmup",
]

"""Feature selection: keeping some of the columns."""

from fastfeat.feature_selection._filters import SelectKBest, SelectPercentile, VarianceThreshold
from fastfeat.feature_selection._information_gain import information_gain
from fastfeat.feature_selection._lasso import LassoSelector
from fastfeat.feature_selection._mutual_information import mutual_info_classif, mutual_info_regression
from fastfeat.feature_selection._redundancy import MRMR, CorrelationFilter
from fastfeat.feature_selection._rfe import RFE
from fastfeat.feature_selection._scores import chi2, f_classif, f_regression, r_regression
from fastfeat.feature_selection._wrappers import BestSubsetSelector, SequentialFeatureSelector, score_subsets

__all__ = [
    "MRMR",
    "RFE",
    "BestSubsetSelector",
    "CorrelationFilter",
    "LassoSelector",
    "SelectKBest",
    "SelectPercentile",
    "SequentialFeatureSelector",
    "VarianceThreshold",
    "chi2",
    "f_classif",
    "f_regression",
    "information_gain",
    "mutual_info_classif",
    "mutual_info_regression",
    "r_regression",
    "score_subsets",
]

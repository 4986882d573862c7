"""scikit-learn's protocol."""

import numpy as np
import pytest
from sklearn.datasets import load_wine
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

import fastfeat as ff
from tests.preprocessing.test_numeric_steps import STEPS

pytestmark = pytest.mark.filterwarnings(
    "ignore::fastfeat.exceptions.RankWarning",
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore::sklearn.exceptions.DataDimensionalityWarning",
    "ignore:No features were selected",
    "ignore:The least populated",
)


class FittingProjection(ff.LinearProjection):
    """The checks try many widths, and a given W fits only one."""

    def _axes(self, width):
        return np.ones((2, width))


class FittingCoder(ff.SparseCoder):
    """The checks try many widths, and a given dictionary fits only one."""

    def _atoms(self, width=None):
        self._require_fitted()
        return np.tri(3, self.n_features_in_)

    _require_fitted = ff.PCA._require_fitted

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.requires_fit = True
        return tags


ESTIMATORS = [
    ff.FastICA(random_state=0),
    ff.FastICA(algorithm="deflation", random_state=0),
    ff.GaussianRandomProjection(2),
    ff.SparseRandomProjection(2),
    ff.HadamardRandomProjection(2),
    FittingCoder(None),
    ff.MiniBatchDictionaryLearning(max_iter=3),
    ff.PCA(),
    ff.PCA(2, whiten=True, standardize=True),
    ff.IncrementalPCA(),
    ff.Whitening("zca"),
    ff.Whitening("pca"),
    FittingProjection(None),
    ff.LinearDiscriminantAnalysis(),
    ff.LinearDiscriminantAnalysis("eigen", "auto"),
    ff.VarianceThreshold(),
    ff.SelectKBest(k=1),
    ff.SelectPercentile(ff.f_regression, percentile=60),
    ff.CorrelationFilter(),
    ff.MRMR(2),
    ff.SequentialFeatureSelector(LinearRegression(), cv=2),
    ff.SequentialFeatureSelector(LogisticRegression(), cv=2),
    ff.BestSubsetSelector(LinearRegression(), n_features_to_select=1, criterion="rss"),
    ff.RFE(LinearRegression()),
    ff.RFE(LogisticRegression()),
    ff.LassoSelector(alphas=5, cv=2, task="regression"),
    ff.StandardScaler(),
    ff.StandardScaler(with_mean=False),
    ff.MinMaxScaler(clip=True),
    ff.MaxAbsScaler(),
    *STEPS,
    ff.OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1),
    ff.OneHotEncoder(handle_unknown="ignore"),
    ff.OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    ff.DateFeatures(),
    ff.TableVectorizer(),
    ff.ConvFeatures(size=3, image_shape=(1, -1), padding="same", pool=None),
]


@estimator_checks.parametrize_with_checks(ESTIMATORS)
def test_common_checks(estimator, check):
    check(estimator)


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
    ],
)
def test_names_and_frames(estimator, check):
    check(type(estimator).__name__, estimator)


def test_grid_search_in_worker_processes():
    pipeline = make_pipeline(ff.PCA(standardize=True), ff.Whitening(), RidgeClassifier())
    search = GridSearchCV(pipeline, {"pca__n_components": [1, 6]}, n_jobs=2).fit(*load_wine(return_X_y=True))
    assert search.best_params_ == {"pca__n_components": 6}
    assert search.best_score_ > 0.9


@pytest.mark.parametrize("options", [{"n_components": 1.5}, {"whiten": "yes"}, {"svd_solver": "fast"}])
def test_bad_parameter_is_named(options):
    with pytest.raises(ValueError, match=f"The '{next(iter(options))}' parameter of PCA"):
        ff.PCA(**options).fit(np.eye(3))

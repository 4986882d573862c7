"""scikit-learn's protocol, for ICA, random projections and coders."""

import numpy as np
import pytest
from sklearn.utils import estimator_checks

import fastfeat as ff

pytestmark = pytest.mark.filterwarnings(
    "ignore::fastfeat.exceptions.RankWarning",
    "ignore::sklearn.exceptions.ConvergenceWarning",
    "ignore::sklearn.exceptions.DataDimensionalityWarning",
)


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

"""Time every feature's first call, each in a new process with an empty cache of kernels.

A whole run rewrites that paragraph of docs/performance.md.
"""

import argparse
import multiprocessing
import re
import statistics
import sys
import tempfile
import warnings
from functools import partial

from peers import figure, replace_section  # first: it sets up the environment of BLAS

# isort: split
import numba
import numpy as np
from benchmarks.workloads.base import seconds_of
from by_hand import as_pictures
from methods import ATOMS, METHODS, Method
from sklearn import discriminant_analysis, linear_model, naive_bayes, neighbors, pipeline, preprocessing
from survey import inputs_of

import fastfeat as ff

LIMIT_SECONDS = 10
_CLASSIFIERS = {
    "LDA": discriminant_analysis.LinearDiscriminantAnalysis(),
    "naive Bayes": naive_bayes.GaussianNB(),
    "neighbours": neighbors.KNeighborsClassifier(),
    # Scaled, since it would otherwise be refitted by scikit-learn.
    "logistic regression": pipeline.make_pipeline(
        preprocessing.StandardScaler(), linear_model.LogisticRegression()
    ),
}
# Settings that run other kernels than those of the survey.
_VARIANTS = [
    *(
        Method(
            f"a search with {name}",
            ff.SequentialFeatureSelector(model, n_features_to_select=2),
            None,
            target="classes",
            fewer_rows=10,
        )
        for name, model in _CLASSIFIERS.items()
    ),
    Method(
        "branch and bound",
        ff.BestSubsetSelector(linear_model.LinearRegression(), n_features_to_select=2, criterion="bic"),
        None,
        target="quantity",
    ),
    *(
        Method(
            f"{name} codes",
            partial(ff.sparse_encode, dictionary=ATOMS(41), algorithm=name),
            None,
            fewer_rows=20,
        )
        for name in ("ormp", "lasso_lars", "lasso_cd")
    ),
    Method("PCA to 20 components", ff.PCA(20), None),
    Method("a Hadamard projection to 20", ff.HadamardRandomProjection(20), None),
    Method("a sparse projection to 20", ff.SparseRandomProjection(20), None),
    Method("a 31 x 31 filter", lambda X: ff.image.correlate2d(np.tile(X, 9), np.eye(31)), None),
    Method("pooling with indices", partial(ff.image.max_pool2d, size=2, return_indices=True), None),
    Method(
        "elastic distortion", lambda X: ff.augment.Distort(elastic=1)(as_pictures(X)), None, values="pictures"
    ),
    Method(
        "scaling, selection and PCA",
        ff.make_pipeline(ff.RobustScaler(), ff.SelectKBest(), ff.PCA(2)),
        None,
        target="classes",
    ),
]
FEATURES = {method.name: method for method in METHODS + _VARIANTS}


def first_call(name):
    """Fit and transform, in a child that has compiled nothing."""
    method = FEATURES[name]
    signal, interfaces, width = inputs_of(method, "usual")
    interface = method.interfaces[0]
    calls = method.calls(True, interface, lambda: interfaces[interface][0], signal, width)
    with tempfile.TemporaryDirectory() as numba.config.CACHE_DIR:
        return seconds_of(lambda: [call() for _, call in calls])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression for the features' names")
    pattern, times = parser.parse_args().pattern, {}
    warnings.simplefilter("ignore")
    for name in filter(re.compile(pattern).search, FEATURES):
        inputs_of(FEATURES[name], "usual")  # here, so that its files outlive the child
        with multiprocessing.get_context("fork").Pool(1) as pool:
            times[name] = pool.apply(first_call, (name,))
        print(name, figure(times[name]), sep=" | ", flush=True)
    slowest = max(times, key=times.get)
    if not pattern:
        replace_section(
            "first calls",
            f"The median of {len(times)} features is {statistics.median(times.values()):.1f} s. The longest is "
            f"**{times[slowest]:.1f} s**, for {slowest}; the limit is {LIMIT_SECONDS} s.\n",
        )
    return 0 if times[slowest] <= LIMIT_SECONDS else 1


if __name__ == "__main__":
    sys.exit(main())

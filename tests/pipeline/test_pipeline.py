import tempfile
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.pipeline
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import decomposition, feature_selection, preprocessing
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB

import fastfeat as ff
from fastfeat.exceptions import MemoryLimitError
from fastfeat.io._csv import CsvReader
from fastfeat.linalg._column_map import ColumnMap
from tests.tables import FEATURES, chain, labelled

FRAME = labelled()
X, Y = FRAME[FEATURES].to_numpy(), FRAME.kind.to_numpy()
SKLEARN = SimpleNamespace(**vars(preprocessing) | vars(feature_selection) | vars(decomposition))


class Counted:
    def __init__(self, frame=FRAME):
        self.frame, self.n_passes = frame, 0

    def __call__(self):
        self.n_passes += 1
        return (self.frame[i : i + 700] for i in range(0, len(self.frame), 700))


def step_by_step(steps, X, y):
    return sklearn.pipeline.make_pipeline(*map(clone, steps)).fit(X, y)


def test_equals_scikit_learn_in_one_pass_and_one_matrix(monkeypatch):
    model = ff.make_pipeline(*chain()).fit(ff.scan(Counted()(), block_rows=500), y="kind")
    expected = step_by_step(chain(SKLEARN), X, Y).transform(X)
    with monkeypatch.context() as patch:
        patch.delattr(ColumnMap, "__call__")
        assert_allclose(model.transform(FRAME), expected, atol=1e-9)
    assert model[:3].get_feature_names_out().tolist() == [
        FEATURES[int(name[1:])] for name in step_by_step(chain(), X, Y)[:3].get_feature_names_out()
    ]


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize(
    ("steps", "n_passes"),
    [
        ([ff.VarianceThreshold(), ff.MinMaxScaler((-1, 2)), ff.MaxAbsScaler(), ff.StandardScaler()], 1),
        ([ff.VarianceThreshold(), ff.StandardScaler(with_mean=False), ff.Whitening()], 1),
        ([ff.StandardScaler(), ff.PCA(5), ff.StandardScaler(), ff.LinearDiscriminantAnalysis()], 1),
        ([ff.StandardScaler(), ff.PCA(5), ff.SelectKBest(k=3), ff.IncrementalPCA(2)], 1),
        ([ff.CorrelationFilter(0.6), ff.StandardScaler(), ff.SelectKBest(ff.f_regression, k=2), ff.PCA()], 1),
        ([ff.StandardScaler(), ff.PCA(5), ff.MinMaxScaler(), ff.PCA(2)], 2),
        ([ff.MinMaxScaler(clip=True), ff.StandardScaler(), ff.PCA(2)], 2),
        ([ff.StandardScaler(), ff.MRMR(4), ff.PCA(2)], 2),
    ],
)
def test_fewest_passes_change_nothing(steps, n_passes, offset):
    frame, y = FRAME[FEATURES] + offset, np.unique(Y, return_inverse=True)[1]
    source = Counted(frame)
    model = ff.make_pipeline(*map(clone, steps)).fit(ff.scan(source, block_rows=500), y)
    assert source.n_passes == n_passes
    expected = step_by_step(steps, frame, y).transform(frame)
    assert_allclose(model.transform(source), expected, atol=1e-9 + offset * 1e-14)
    assert_allclose(clone(model).fit_transform(frame, y), expected, atol=1e-9 + offset * 1e-14)


def test_a_weak_mixture_is_measured_anew(random):
    rows = random.normal(size=(2000, 2)) * [1, 1e-7] @ [[1, 1], [1, -1]]
    assert_allclose(ff.make_pipeline(ff.PCA(), ff.StandardScaler()).fit_transform(rows).std(axis=0), 1)


def test_a_dropped_column_may_be_missing():
    frame = FRAME.assign(c5=np.nan)
    model = ff.make_pipeline(*chain()).fit(Counted(frame), "kind")
    assert_allclose(
        model.transform(frame), ff.make_pipeline(*chain()).fit_transform(FRAME, "kind"), atol=1e-9
    )
    with pytest.raises(ValueError, match=r"missing value.* column 'c5', row 0"):
        ff.make_pipeline(ff.StandardScaler(), ff.PCA(2)).fit(frame, "kind")


def test_an_iterator_is_refused_before_it_is_read():
    blocks = iter([X] * 3)
    with pytest.raises(ValueError, match="more than once"):
        ff.make_pipeline(ff.PCA(2), ff.MinMaxScaler()).fit(blocks)
    assert len(list(blocks)) >= 2  # the first tells the columns


@pytest.mark.parametrize(("free", "n_parses"), [(10**9, 1), (1000, 3)])
def test_text_is_parsed_once_if_there_is_room(free, n_parses, folder, monkeypatch):
    FRAME.to_csv("t.csv", index=False)
    parses, pieces = [], CsvReader.pieces
    monkeypatch.setattr(CsvReader, "pieces", lambda *args: parses.append(1) or pieces(*args))
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=free))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    model = ff.make_pipeline(ff.PCA(3), ff.MinMaxScaler())
    assert_allclose(model.fit_transform("t.csv", "kind"), clone(model).fit_transform(X), atol=1e-9)
    assert (len(parses), [path.name for path in folder.iterdir()]) == (n_parses, ["t.csv"])


@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize(
    "steps",
    [
        [*chain(), LogisticRegression()],
        [*chain(), GaussianNB(var_smoothing=0)],
        [
            preprocessing.MinMaxScaler(),
            ff.PCA(4),
            preprocessing.PolynomialFeatures(),
            ff.LinearDiscriminantAnalysis(),
        ],
        [ff.make_pipeline(*chain()), "passthrough", LogisticRegression()],
    ],
)
def test_foreign_steps(steps, streamed, folder):
    FRAME.to_parquet("t.parquet")
    source = ff.scan("t.parquet", block_rows=700) if streamed else FRAME
    model = ff.make_pipeline(*(clone(step, safe=False) for step in steps))
    expected = sklearn.pipeline.Pipeline(clone(model).steps).fit(X, Y)
    model.fit(FRAME[::7], "kind").fit(source, "kind")
    assert_allclose(model.predict_proba(source), expected.predict_proba(X), atol=1e-6)
    assert_array_equal(model.predict(FRAME), expected.predict(X))
    assert model.score(source, "kind") == expected.score(X, Y)


def test_a_foreign_step_gets_text_columns(folder):
    FRAME.to_csv("t.csv", index=False)
    encoder = make_column_transformer((preprocessing.OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = ff.make_pipeline(encoder, ff.StandardScaler(), Ridge())
    expected = sklearn.pipeline.Pipeline(clone(model).steps).fit(FRAME.drop(columns="c0"), FRAME.c0)
    assert_allclose(model.fit("t.csv", "c0").predict("t.csv"), expected.predict(FRAME.drop(columns="c0")))


def test_a_foreign_step_that_cannot_stream_is_refused_past_the_limit():
    model = ff.make_pipeline(ff.StandardScaler(), LogisticRegression())
    with (
        ff.config_context(memory_limit=200_000),
        pytest.raises(MemoryLimitError, match="LogisticRegression, which"),
    ):
        model.fit(Counted(), "kind")
    assert not hasattr(model[0], "mean_")


def test_frames_sparse_rows_and_parameters(random):
    frame = FRAME.set_axis(np.arange(3000) * 2)
    result = ff.make_pipeline(*chain()).set_output(transform="pandas").fit_transform(frame, "kind")
    assert isinstance(result, pd.DataFrame)
    assert (result.columns.tolist(), result.index[-1]) == (["pca0", "pca1", "pca2"], 5998)

    rows, steps = (
        scipy.sparse.random_array((3000, 12), density=0.3, rng=0),
        [ff.MaxAbsScaler(), ff.SelectKBest(k=3)],
    )
    assert_allclose(
        ff.make_pipeline(*steps).fit_transform(rows, Y).toarray(),
        step_by_step(steps, rows.toarray(), Y).transform(rows.toarray()),
    )

    weights = random.integers(1, 4, 3000)
    model = ff.make_pipeline(ff.StandardScaler(), ff.PCA(2))
    model.fit(X, standardscaler__sample_weight=weights, pca__sample_weight=weights)
    assert_allclose(model.transform(X), clone(model).fit(X.repeat(weights, axis=0)).transform(X), atol=1e-9)


def test_grid_search_and_caching(tmp_path):
    model = ff.make_pipeline(*chain(), LogisticRegression(), memory=str(tmp_path))
    search = GridSearchCV(model, {"pca__n_components": [1, 5], "memory": [None, str(tmp_path)]}).fit(X, Y)
    assert search.best_params_["pca__n_components"] == 5
    assert_allclose(*search.cv_results_["mean_test_score"].reshape(2, 2))
    assert any(tmp_path.iterdir())


def test_a_frozen_step_stays_as_it_is():
    scaler = ff.StandardScaler().fit(FRAME[:50], "kind")
    ff.make_pipeline(FrozenEstimator(scaler), ff.PCA(2)).fit(Counted(), "kind")
    assert scaler.n_samples_seen_ == 50


@pytest.mark.parametrize("after", [[], [ff.StandardScaler()]])
def test_cross_fitting_keeps_the_target_out(after, random, folder):
    frame = pd.DataFrame({"level": random.integers(0, 1000, 2000), "y": random.normal(size=2000)})
    frame.to_parquet("t.parquet")
    model = ff.make_pipeline(preprocessing.TargetEncoder(), *after)
    result = pd.read_parquet(model.fit_transform("t.parquet", "y", out="o.parquet", keep="y"))
    assert result.y.equals(frame.y)
    assert abs(result.corr().iloc[0, 1]) < 0.1


def test_a_slice_remembers_the_target():
    model = ff.make_pipeline(preprocessing.FunctionTransformer(), GaussianNB()).fit(FRAME, "kind")
    assert model[:-1].transform(FRAME).columns.tolist() == FEATURES


def test_an_iterative_learner_gets_its_rounds_or_warns():
    model = ff.make_pipeline(*chain(), SGDClassifier(random_state=0))
    assert model.fit(Counted(), "kind").score(FRAME, "kind") == clone(model).fit(X, Y).score(X, Y)
    with ff.config_context(memory_limit=100_000), pytest.warns(ConvergenceWarning, match="saw the rows once"):
        assert model.fit(Counted(), "kind")[-1].t_ == 3001


def test_a_source_that_carries_its_labels():
    more = ff.augment.amplify(X, Y, ff.augment.Distort(), copies=1, image_shape=(3, 4))
    model = ff.make_pipeline(ff.PCA(3), GaussianNB())
    assert model.fit(more).score(more) == model.score(X, Y)
    assert_allclose(
        ff.f_classif(ff.scan(more, columns=[1, 2]), None)[0],
        ff.f_classif(np.vstack([X, X])[:, 1:3], [*Y, *Y])[0],
    )


def test_out_and_keep_are_never_ignored(tmp_path):
    with sklearn.config_context(enable_metadata_routing=True):
        model = ff.make_pipeline(ff.StandardScaler().set_transform_request(copy=True)).fit([[1], [3]])
        assert model.transform([[4]], copy=True).tolist() == [[2]]
        with pytest.raises(ValueError, match="only in memory"):
            model.transform([[4]], out=tmp_path / "out.npy", copy=True)
        with pytest.raises(ValueError, match="keep copies columns"):
            model.transform([[4]], keep="id")


def test_a_pipeline_without_steps_takes_only_data_in_memory():
    model = ff.make_pipeline("passthrough")
    assert model.fit_transform([[1]]) == [[1]]
    with pytest.raises(ValueError, match="Every step is 'passthrough'"):
        model.fit(ff.scan(np.eye(2)))


def test_the_constructor_shares_passes_whatever_scikit_learn_defaults_to(monkeypatch):
    monkeypatch.setattr(ff.StandardScaler, "fit_transform", None)  # which scikit-learn's code would call
    rows = np.random.default_rng(0).random((30, 3))
    model = ff.Pipeline([("scale", ff.StandardScaler()), ("pca", ff.PCA())]).fit(rows)
    assert model[-1].explained_variance_.sum() == pytest.approx(3 * 30 / 29)

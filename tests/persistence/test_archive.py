import functools
import json
import pickle
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, clone
from sklearn.ensemble import (
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.linear_model import LogisticRegression, PoissonRegressor, SGDClassifier
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.preprocessing import FunctionTransformer

import fastfeat as ff
from tests.models import MODELS, X, Y

pytestmark = pytest.mark.usefixtures("folder")


def again(model):
    ff.save(model, "m.ff")
    return ff.load("m.ff")


def rewritten(change):
    with zipfile.ZipFile("m.ff") as old, zipfile.ZipFile("new.ff", "w") as new:
        for name in old.namelist():
            new.writestr(
                name, json.dumps(change(json.loads(old.read(name)))) if "json" in name else old.read(name)
            )
    return "new.ff"


def test_every_estimator_is_among_the_models():
    public = (getattr(ff, name) for name in ff.__all__)
    assert {
        kind.__name__ for kind in public if isinstance(kind, type) and issubclass(kind, BaseEstimator)
    } == set(MODELS)


@pytest.mark.parametrize("name", MODELS)
def test_round_trip(name):
    frame = pd.DataFrame(X, columns=list("abcdefghi")).assign(y=Y)
    model = again(MODELS[name]).set_output(transform="pandas").fit(frame, "y")
    for twin in (again(model), pickle.loads(pickle.dumps(model)), clone(model).fit(frame, "y")):
        assert repr(twin) == repr(model)
        assert twin.transform(frame).equals(model.transform(frame))


@pytest.mark.parametrize("name", [name for name, model in MODELS.items() if hasattr(model, "partial_fit")])
def test_half_fed(name):
    half = clone(MODELS[name]).partial_fit(X[:100], Y[:100])
    assert_allclose(
        again(half).partial_fit(X[100:], Y[100:]).transform(X),
        half.partial_fit(X[100:], Y[100:]).transform(X),
    )


def test_half_fed_summaries(random):
    assert_allclose(again(ff.Moments().update(X[:9])).update(X[9:]).covariance(), np.cov(X.T))
    wide = random.normal(size=(600, 400))
    with ff.config_context(memory_limit=2_000_000):
        with pytest.warns(ff.exceptions.ApproximationWarning):
            half = ff.IncrementalPCA(2).partial_fit(wide[:400])
        assert_array_equal(
            again(half).partial_fit(wide[400:]).components_, half.partial_fit(wide[400:]).components_
        )


@pytest.mark.parametrize(
    "last",
    [
        LogisticRegression(),
        SGDClassifier(),
        RandomForestClassifier(3),
        PoissonRegressor(),
        GradientBoostingClassifier(n_estimators=2),
        HistGradientBoostingClassifier(max_iter=2),
        GridSearchCV(LogisticRegression(), {"tol": [1e-3, 1e-4]}),
    ],
    ids=repr,
)
def test_scikit_learn_steps(last):
    score = functools.partial(ff.mutual_info_classif, random_state=np.random.RandomState(0))
    search = ff.SequentialFeatureSelector(LogisticRegression(), cv=KFold(3, shuffle=True, random_state=0))
    model = ff.make_pipeline(FunctionTransformer(np.arcsinh), ff.SelectKBest(score, k=6), search, last).fit(
        X, Y
    )
    assert_array_equal(again(model).predict(X), model.predict(X))


def test_code_is_not_saved_and_the_old_file_stays():
    ff.save(ff.PCA(2), "m.ff")
    with pytest.raises(TypeError, match=r"SelectKBest holds .*lambda.*, which cannot be saved"):
        ff.save(ff.SelectKBest(lambda X, y: X[0]), "m.ff")
    assert (ff.load("m.ff").n_components, len(list(Path().iterdir()))) == (2, 1)


@pytest.mark.parametrize(
    "model",
    [
        {"name": "os.system"},
        {"name": "builtins.eval"},
        {"name": "numpy.load"},
        {"name": "fastfeat.save"},
        {"object": ["subprocess.Popen", {"dict": []}]},
        {"object": ["sklearn.utils.Memory", {"dict": []}]},
        {"compiled": ["sklearn.metrics.get_scorer", {"tuple": ["r2"]}]},
    ],
)
def test_only_listed_names_load(model):
    ff.save(ff.PCA(), "m.ff")
    with pytest.raises(ValueError, match=r"is not (among what this version loads|a compiled part)"):
        ff.load(rewritten(lambda description: description | {"model": model}))


def test_a_newer_format_says_so():
    ff.save(ff.PCA(), "m.ff")
    with pytest.raises(ValueError, match=r"has format 2, .* Upgrade fastfeat"):
        ff.load(rewritten(lambda description: description | {"format": 2}))


def test_damage_is_an_error_or_harmless(random):
    model = clone(MODELS["Pipeline"]).fit(X, Y)
    ff.save(model, "m.ff")
    content, outcomes = Path("m.ff").read_bytes(), set()
    for trial, place in enumerate(random.integers(0, len(content), 400)):
        rest = bytes([content[place] ^ 1 << trial % 8]) + content[place + 1 :] if trial % 5 else b""
        Path("bad.ff").write_bytes(content[:place] + rest)
        try:
            loaded = ff.load("bad.ff")
        except ValueError as error:
            outcomes.add(str(error)[:17])
        else:
            assert_array_equal(loaded.transform(X), model.transform(X))
    assert outcomes == {"bad.ff is damaged"}


def edited(old, new):
    return rewritten(lambda description: json.loads(json.dumps(description).replace(old, new)))


def test_a_parameter_that_scikit_learn_has_gained_takes_its_default():
    ff.save(LogisticRegression(tol=0.5), "m.ff")
    loaded = ff.load(edited('"max_iter"', '"retired"'))
    assert loaded.get_params() == LogisticRegression(tol=0.5).get_params()


def test_a_model_of_another_scikit_learn_is_not_just_called_damaged():
    ff.save(RandomForestClassifier(1).fit(X, Y), "m.ff")
    Path(edited('"nodes"', '"knots"')).replace("m.ff")
    with pytest.raises(ValueError, match=r"fastfeat\.save: "):
        ff.load("m.ff")
    with pytest.raises(ValueError, match=r"needs scikit-learn 0\.1 rather than"):
        ff.load(rewritten(lambda description: description | {"scikit-learn": "0.1"}))

import pickle

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import softmax
from sklearn.model_selection import GridSearchCV

from pellucid import DataError, ModelError, adapt

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {"a": rng.normal(size=300), "b b": rng.normal(size=300), "c": pd.Categorical(rng.choice([*"xyz"], 300))}
)
signal = (X["a"] + 2 * (X["c"] == "y") - X["b b"]).to_numpy()
REORDERED = X[["c", "b b", "a"]]
CAT = {"iterations": 5, "verbose": 0, "allow_writing_files": False, "cat_features": ["c"]}


def labels(classes):
    return np.digitize(signal, [0, 1][: classes - 1])


def estimators(task):
    return [
        getattr(xgboost, f"XGB{task}")(n_estimators=5, enable_categorical=True),
        getattr(lightgbm, f"LGBM{task}")(n_estimators=5, verbose=-1),
        getattr(catboost, f"CatBoost{task}")(**CAT),
    ]


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("model", estimators("Classifier"), ids=type)
def test_classifiers(model, classes):
    model = pickle.loads(pickle.dumps(model)).fit(X, labels(classes))
    adapter = pickle.loads(pickle.dumps(adapt(model)))
    assert adapter.classes == tuple(range(classes))
    assert adapter.categorical == (2,)
    assert_allclose(adapter.probabilities(REORDERED), model.predict_proba(X), atol=1e-7)
    assert_array_equal(adapter.labels(REORDERED), model.predict(X).ravel())
    scores = adapt(model, returns="scores").predict(X)
    assert_allclose(softmax(scores if classes > 2 else np.c_[0 * scores, scores], 1), model.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("model", estimators("Regressor"), ids=type)
def test_regressors(model):
    with pytest.raises(ModelError, match="not fitted"):
        adapt(model)
    assert_allclose(adapt(model.fit(X, signal)).predict(REORDERED)[:, 0], model.predict(X))
    with pytest.raises(DataError, match="lacks the column 'a'"):
        adapt(model).predict(X[["b b", "c"]])


@pytest.mark.parametrize("model", estimators("Regressor"), ids=type)
def test_a_model_trained_on_an_array_takes_any_frame_by_position(model):
    model = catboost.CatBoostRegressor(**CAT | {"cat_features": None}) if "Cat" in str(type(model)) else model
    assert adapt(model.fit(X[["a", "b b"]].to_numpy(), signal)).feature_names is None


@pytest.mark.parametrize(
    ("objective", "classes", "returns"),
    [
        ("binary:logistic", 2, "probabilities"),
        ("binary:logitraw", 2, "logits"),
        ("multi:softprob", 3, "probabilities"),
        ("multi:softmax", 3, "logits"),
        ("count:poisson", 3, "values"),
    ],
)
def test_native_xgboost(objective, classes, returns):
    data = xgboost.DMatrix(X, labels(classes), enable_categorical=True)
    booster = xgboost.train({"objective": objective} | ({"num_class": 3} if "multi" in objective else {}), data, 5)
    adapter = adapt(booster)
    assert adapter.returns == returns
    ours = adapter.labels(REORDERED) if objective == "multi:softmax" else adapter.predict(REORDERED).squeeze()
    assert_allclose(ours, booster.predict(data))


@pytest.mark.parametrize(("objective", "classes"), [("binary", 2), ("multiclass", 3), ("multiclassova", 3), ("l1", 3)])
def test_native_lightgbm_read_from_text(objective, classes):
    settings = {"objective": objective, "verbose": -1} | ({"num_class": 3} if "multi" in objective else {})
    booster = lightgbm.train(settings, lightgbm.Dataset(X, labels(classes)), 5)
    adapter = adapt(lightgbm.Booster(model_str=booster.model_to_string()))
    assert adapter.returns == ("values" if objective == "l1" else "probabilities")
    assert_allclose(adapter.predict(REORDERED).squeeze(), booster.predict(X))


def test_a_general_catboost_model_read_from_a_file(tmp_path):
    names = np.array(["no", "yes"])[labels(2)]
    model = catboost.CatBoostClassifier(**CAT).fit(X, names)
    model.save_model(tmp_path / "model")
    adapter = adapt(catboost.CatBoost().load_model(tmp_path / "model"))
    assert adapter.classes == ("no", "yes")
    assert_allclose(adapter.probabilities(REORDERED), model.predict_proba(X))


def test_lightgbm_inside_a_search_is_matched_by_name_despite_its_underscores():
    search = GridSearchCV(lightgbm.LGBMRegressor(verbose=-1), {"n_estimators": [3]}, cv=2).fit(X, signal)
    assert_allclose(adapt(search).predict(REORDERED)[:, 0], search.predict(X))


def test_an_empty_booster_is_refused():
    with pytest.raises(ModelError, match="not fitted"):
        adapt(xgboost.Booster())

"""An explainer speaks for the model as it is now, or refuses."""

import pickle

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

import pellucid
from pellucid import FileError, ModelError
from pellucid.toolkit.differences import first_difference
from support.helpers import method

X = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 3)).round(2), columns=list("abc"))
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
REGRESSORS = {
    "XGBoost": lambda: xgboost.XGBRegressor(n_estimators=5, n_jobs=1),
    "LightGBM": lambda: lightgbm.LGBMRegressor(n_estimators=5, verbose=-1, n_jobs=1),
    "CatBoost": lambda: catboost.CatBoostRegressor(5, **QUIET),
    "forest": lambda: RandomForestRegressor(40, max_depth=3),
    "pipeline": lambda: make_pipeline(StandardScaler(), xgboost.XGBRegressor(n_estimators=5, n_jobs=1)),
}


@pytest.mark.parametrize("check", [True, False])
@pytest.mark.parametrize("background", [True, False])
@pytest.mark.parametrize("library", REGRESSORS)
def test_tree_shap_explains_the_trees_of_the_last_fit(library, background, check):
    model = REGRESSORS[library]().fit(X, X["a"])
    explainer = method("tree-shap", model, check=check)
    (explainer.fit(X[:20]) if background else explainer).explain(X[:3])
    for target in (X["c"], 5 * X["b"]):  # Twice, so that new objects may take the addresses of the first ones.
        model.fit(X, target)
    result = explainer.explain(X[:3])
    assert_allclose(result.predictions[:, 0], model.predict(X[:3]), atol=1e-5)
    assert_allclose(result.base_values + result.values.sum(axis=1), result.predictions, atol=1e-5)


def test_tree_shap_follows_boosters_that_change_in_place():
    matrix = xgboost.DMatrix(X, X["a"])
    first = xgboost.train({}, matrix, 3)
    other = xgboost.train({}, xgboost.DMatrix(X, X["b"]), 3)
    light = lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, X["a"]), 3, keep_training_booster=True)
    cat = catboost.CatBoostRegressor(6, **QUIET).fit(X, X["a"])
    changes = [
        (first, lambda: first.update(matrix, 3)),
        (first, lambda: first.load_model(other.save_raw())),
        (light, light.update),
        (light, lambda: light.set_leaf_output(0, 0, 9.0)),
        (cat, lambda: cat.shrink(2)),
        (cat, lambda: cat.set_scale_and_bias(2, [1.0])),
    ]
    for model, change in changes:
        explainer = method("tree-shap", model, check=False)
        before = explainer.explain(X)
        change()
        after = explainer.explain(X)
        assert first_difference(after, before, 1e-3)
        assert_allclose(after.predictions, pellucid.adapt(model).predict(X), atol=1e-5)


@pytest.mark.parametrize("name", ["kernel-shap", "tree-shap", "ale", "anchor-tabular", "recourse"])
def test_other_classes_or_columns_are_refused(name):
    model = RandomForestClassifier(3).fit(X, np.where(X["a"] > 0, "cat", "dog"))
    adapter = pellucid.adapt(model)
    explainer = method(name, adapter).fit(X[:50])
    model.fit(X, np.where(X["a"] > 0, "dog", "fox"))
    for use in (lambda: explainer.explain(X[:2]), lambda: method(name, adapter)):
        with pytest.raises(ModelError, match="classes were 'cat', 'dog', and are now 'dog', 'fox'"):
            use()
    model.fit(X[["c", "b", "a"]], np.where(X["a"] > 0, "cat", "dog"))
    with pytest.raises(ModelError, match="columns were"):
        explainer.explain(X[:2])


class Service:
    """A model whose state no snapshot can reach."""

    __slots__ = ("column",)

    def __init__(self):
        self.column = "a"

    def __call__(self, rows):
        return 1 / (1 + np.exp(-3 * rows[self.column].to_numpy()))


def refitted():
    model = LogisticRegression().fit(X, X["a"] > 0)
    return model, lambda: model.fit(X, X["b"] > 0)


def trained_further():
    model = SGDClassifier("log_loss", random_state=0).partial_fit(X, X["a"] > 0, classes=[False, True])
    return model, lambda: model.partial_fit(X, X["b"] > 0)


def behind_a_function():
    model, change = refitted()
    return pellucid.adapt(lambda rows: model.predict_proba(rows), returns="probabilities"), change


def out_of_reach():
    service = Service()
    return pellucid.adapt(service, returns="probabilities"), lambda: setattr(service, "column", "b")


@pytest.mark.parametrize("name", ["recourse", "anchor-tabular"])
@pytest.mark.parametrize("case", [refitted, trained_further, behind_a_function, out_of_reach])
def test_what_fit_learnt_of_the_model_is_learnt_again(name, case):
    model, change = case()
    explainer = method(name, model).fit(X)
    before = explainer.explain(X[:3])
    change()
    after = explainer.explain(X[:3])
    assert first_difference(after, before)
    assert first_difference(after, method(name, model).fit(X).explain(X[:3])) is None


def test_nothing_is_learnt_again_while_the_model_stays():
    explainer = method("recourse", refitted()[0]).fit(X)
    facts = explainer.cache["model_facts"]
    explainer.explain(X[:1], frozen=["c"])
    assert explainer.cache["model_facts"] is facts
    copied = pickle.loads(pickle.dumps(explainer))
    assert first_difference(copied.explain(X[:1]), explainer.explain(X[:1])) is None


@pytest.mark.parametrize("as_function", [False, True])
@pytest.mark.parametrize("records", [True, False])
def test_a_stream_notices_a_model_that_differs_on_one_row(as_function, records, tmp_path):
    X.to_parquet(tmp_path / "rows.parquet")

    def stream(y):
        model = DecisionTreeRegressor(random_state=0).fit(X[["a"]], y)
        adapter = pellucid.adapt(model.predict if as_function else model, feature_names=["a"])
        explainer = method("kernel-shap", adapter).fit(X[:5])
        return pellucid.stream(explainer, tmp_path / "rows.parquet", tmp_path / "out", chunk_rows=150)

    y = X["a"].copy()
    written = [path.stat().st_mtime_ns for path in stream(y).paths]
    for path in [] if records else (tmp_path / "out" / "checks").iterdir():
        path.unlink()
    with pytest.raises(FileError, match="the model has changed"):
        stream(y.mask(y.index == 390, 9))
    assert [path.stat().st_mtime_ns for path in stream(y).paths] == written

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from pellucid import adapt
from support.helpers import method

rng = np.random.default_rng(0)
a = rng.normal(size=200)
X = pd.DataFrame(
    {"a": a, "b": np.where(a > 1, np.nan, a + rng.normal(size=200)), "town": pd.Categorical(rng.choice([*"wxyz"], 200))}
)
Y = (a + X["town"].isin([*"wy"]) * X["b"].fillna(2)).to_numpy()
ENCODER = make_column_transformer((OneHotEncoder(), ["town"]), remainder="passthrough")


@pytest.mark.parametrize(
    ("model", "y", "returns", "applies"),
    [
        (make_pipeline(ENCODER, RandomForestClassifier(5)), np.digitize(Y, [-1, 1]), None, True),
        (xgboost.XGBClassifier(n_estimators=5, enable_categorical=True), np.digitize(Y, [-1, 1]), None, True),
        (lightgbm.LGBMClassifier(n_estimators=5, verbose=-1), Y > 0, None, True),
        (lightgbm.LGBMClassifier(n_estimators=5, verbose=-1), Y > 0, "scores", True),
        (lightgbm.LGBMRegressor(n_estimators=5, verbose=-1, objective="poisson"), np.exp(Y), None, True),
        (lightgbm.LGBMRegressor(n_estimators=5, verbose=-1, linear_tree=True), Y, None, False),
        (lightgbm.LGBMRegressor(n_estimators=5, verbose=-1, reg_sqrt=True), Y, None, False),
    ],
)
@pytest.mark.parametrize("max_nodes", [0, 1000], ids=["walk", "bits"])
def test_the_shortcut_gives_what_asking_the_model_gives(model, y, returns, applies, max_nodes, monkeypatch):
    monkeypatch.setattr("pellucid_global.sweeps.by_trees._MAX_NODES_FOR_GRIDS", max_nodes)
    explainer = method("partial-dependence", adapt(model.fit(X, y), returns=returns), grid_size=150)
    data, features = X[["town", "b", "a"]], [*X.columns, ("a", "b"), ("town", "a")]
    monkeypatch.setattr("pellucid_global.sweeps.by_trees._MIN_PREDICTIONS", np.inf)
    asked = explainer.explain(data, features)
    monkeypatch.setattr("pellucid_global.sweeps.by_trees._MIN_PREDICTIONS", 0)
    monkeypatch.setattr("pellucid_global.sweeps.by_trees._ROWS_A_TASK", 128)
    monkeypatch.setattr("pellucid_global.sweeps.large_trees._CELLS", 2**16)
    monkeypatch.setattr("pellucid_global.sweeps.small_trees._MIN_ROWS", 64)
    walked = explainer.explain(data, features)
    assert (asked.info["from_trees"], walked.info["from_trees"]) == (False, applies)
    for ours, theirs in zip(walked, asked, strict=True):
        for field in ("values", "stderr", "individual"):
            assert_allclose(getattr(ours, field), getattr(theirs, field), atol=1e-6 if "XGB" in str(model) else 1e-12)


def both_ways(explain, monkeypatch):
    monkeypatch.setattr("pellucid_global.sweeps.by_trees._MIN_PREDICTIONS", np.inf)
    asked = explain()
    monkeypatch.setattr("pellucid_global.sweeps.by_trees._MIN_PREDICTIONS", 0)
    monkeypatch.setattr("pellucid_global.sweeps.by_trees._ROWS_A_TASK", 128)
    return asked, explain()


CLASSIFIER_METRICS = ["accuracy", "f1", "roc_auc", "log_loss", "brier"]
NOISY = np.where(rng.random(200) < 0.2, -Y, Y)


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize(
    ("model", "y", "metrics"),
    [
        # Ten trees often tie, and are often quite sure.
        (make_pipeline(ENCODER, RandomForestClassifier(10, random_state=0)), NOISY > 0, CLASSIFIER_METRICS),
        (make_pipeline(ENCODER, RandomForestClassifier(10)), np.digitize(NOISY, [-1, 1]), CLASSIFIER_METRICS),
        (lightgbm.LGBMClassifier(n_estimators=5, verbose=-1), np.where(Y > 0, "yes", "no"), CLASSIFIER_METRICS),
        (xgboost.XGBRegressor(n_estimators=5, enable_categorical=True), Y, ["r2", "mean_absolute_error"]),
    ],
)
def test_shuffles_from_the_trees_score_as_the_models_own(model, y, metrics, exact, monkeypatch):
    explainer = method("permutation-importance", model.fit(X, y), metrics=metrics, repeats=3, exact=exact)
    features = ["b", "town", ("a", "town")]
    asked, computed = both_ways(lambda: explainer.explain(X[["town", "b", "a"]], y, features), monkeypatch)
    assert computed.info["from_trees"] and computed.info.rows < asked.info.rows / 2
    for field in ("baseline", "samples", "row_stderr"):
        assert_allclose(getattr(computed, field), getattr(asked, field), atol=1e-6 if "XGB" in str(model) else 1e-10)


def test_a_column_that_no_tree_uses_gets_exactly_zero(monkeypatch):
    data = X[["a", "b"]].assign(unused=0.0)
    explainer = method("permutation-importance", xgboost.XGBRegressor(n_estimators=5).fit(data, Y))
    _, computed = both_ways(lambda: explainer.explain(data.assign(unused=a), Y), monkeypatch)
    assert computed.info["from_trees"] and not computed.samples[2].any() and computed.samples[:2].all()


def test_a_model_with_a_threshold_of_its_own_is_asked_itself(monkeypatch):
    class Cautious(RandomForestClassifier):
        def predict(self, X):
            return self.predict_proba(X)[:, 1] > 0.8

    data = X[["a", "b"]]
    explainer = method("permutation-importance", Cautious(10, random_state=0).fit(data, NOISY > 0), metrics="accuracy")
    asked, tried = both_ways(lambda: explainer.explain(data, Y > 0), monkeypatch)
    assert not tried.info["from_trees"]
    assert_allclose(tried.samples, asked.samples)


def test_local_effects_from_the_trees_are_the_models_own(monkeypatch):
    explainer = method("ale", lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(X, Y > 0))
    features = [*X.columns, ("a", "b"), ("town", "a")]
    asked, computed = both_ways(lambda: explainer.explain(X, features, grid={"a": [-1, -0.3, 0.4, 1]}), monkeypatch)
    assert computed.info.rows < asked.info.rows / 2
    for ours, theirs in zip(computed, asked, strict=True):
        assert_allclose(ours.values, theirs.values, atol=1e-12)
        assert_allclose(ours.stderr, theirs.stderr, atol=1e-12)


@pytest.mark.parametrize("columns", [["a", "b"], ["a", "town"]])
def test_catboost_is_asked_itself_unless_it_has_categories(columns, monkeypatch):
    categories = [name for name in columns if name == "town"]
    settings = {"cat_features": categories, "max_ctr_complexity": 1, "verbose": 0, "allow_writing_files": False}
    explainer = method("partial-dependence", catboost.CatBoostRegressor(5, **settings).fit(X[columns], Y))
    asked, tried = both_ways(lambda: explainer.explain(X[columns]), monkeypatch)
    assert tried.info["from_trees"] == bool(categories)
    assert_allclose(tried["a"].values, asked["a"].values, atol=1e-10)

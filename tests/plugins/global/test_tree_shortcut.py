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

from helpers import method
from pellucid import adapt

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
def test_the_shortcut_gives_what_asking_the_model_gives(model, y, returns, applies, monkeypatch):
    explainer = method("partial-dependence", adapt(model.fit(X, y), returns=returns), grid_size=150)
    data, features = X[["town", "b", "a"]], [*X.columns, ("a", "b"), ("town", "a")]
    monkeypatch.setattr("pellucid_global.tree_sweep._MIN_PREDICTIONS", np.inf)
    asked = explainer.explain(data, features)
    monkeypatch.setattr("pellucid_global.tree_sweep._MIN_PREDICTIONS", 0)
    monkeypatch.setattr("pellucid_global.tree_sweep._CELLS", 2**16)
    walked = explainer.explain(data, features)
    assert (asked.info["from_trees"], walked.info["from_trees"]) == (False, applies)
    for ours, theirs in zip(walked, asked, strict=True):
        for field in ("values", "stderr", "individual"):
            assert_allclose(getattr(ours, field), getattr(theirs, field), atol=1e-6 if "XGB" in str(model) else 1e-12)

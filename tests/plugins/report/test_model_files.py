"""Every opened file predicts as the estimator that saved it."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal

from pellucid import FileError, adapt
from pellucid_report import open_model
from support.helpers import method

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc")).mask(rng.random((300, 3)) < 0.05)
SIGNAL = X["a"].fillna(0) + rng.normal(size=300)
TARGETS = {
    "value": SIGNAL,
    "positive": np.exp(SIGNAL / 2),
    "share": 1 / (1 + np.exp(-SIGNAL)),
    "two": (SIGNAL > 0) * 1,
    "three": np.digitize(SIGNAL, [-0.5, 0.5]),
    "pair": np.c_[SIGNAL, -SIGNAL],
    "flags": np.c_[SIGNAL > 0, SIGNAL > 1] * 1,
}
GROUPS = np.arange(300) // 20


def assert_opens_alike(model, path):
    """`model` has saved itself at `path`."""
    opened = adapt(open_model(path))
    if hasattr(model, "predict_proba") and opened.returns != "values":
        assert_array_equal(opened.labels(X), np.ravel(model.predict(X)))
        assert_allclose(opened.probabilities(X), adapt(model).probabilities(X), atol=1e-6)
    else:
        assert_allclose(opened.predict(X).squeeze(), getattr(model, "predict_proba", model.predict)(X), rtol=1e-6)
    if "trees" in opened.capabilities:
        from_file, from_memory = (method("tree-shap", source).explain(X[:5]) for source in (opened, model))
        assert_allclose(from_file.values, from_memory.values, atol=1e-6)


@pytest.mark.parametrize("stopped_early", [False, True])
@pytest.mark.parametrize(
    ("kind", "target", "options"),
    [
        *[("Regressor", "value", {"objective": f"reg:{name}"}) for name in ("squarederror", "absoluteerror")],
        *[("Regressor", "positive", {"objective": name}) for name in ("count:poisson", "reg:gamma", "reg:tweedie")],
        ("Regressor", "value", {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]}),
        ("Regressor", "share", {"objective": "reg:logistic"}),
        ("Regressor", "share", {"objective": "binary:logistic"}),
        ("Regressor", "pair", {}),
        ("Regressor", "value", {"booster": "dart", "rate_drop": 0.3}),
        ("Regressor", "value", {"num_parallel_tree": 2, "base_score": 3}),
        *[("Classifier", "two", {"objective": f"binary:{name}"}) for name in ("logistic", "logitraw")],
        *[("Classifier", "three", {"objective": f"multi:{name}"}) for name in ("softprob", "softmax")],
        ("Classifier", "flags", {}),
    ],
    ids=str,
)
def test_xgboost(kind, target, options, stopped_early, tmp_path):
    y = TARGETS[target]
    model = getattr(xgboost, f"XGB{kind}")(
        n_estimators=25, n_jobs=1, early_stopping_rounds=4 if stopped_early else None, **options
    )
    model.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], verbose=False)
    model.save_model(path := tmp_path / ("model.json" if stopped_early else "model.ubj"))
    assert_opens_alike(model, path)


def test_xgboosts_rankers_linear_models_and_native_boosters(tmp_path):
    train, test = xgboost.DMatrix(X[:200], SIGNAL[:200]), xgboost.DMatrix(X[200:], SIGNAL[200:])
    booster = xgboost.train({}, train, 30, evals=[(test, "test")], early_stopping_rounds=3, verbose_eval=False)
    booster.save_model(path := tmp_path / "model.json")
    assert_allclose(adapt(open_model(path)).predict(X)[:, 0], booster.predict(xgboost.DMatrix(X)))
    for model in (
        xgboost.XGBRanker(n_estimators=3).fit(X, TARGETS["three"], qid=GROUPS),
        xgboost.XGBRegressor(n_estimators=3, booster="gblinear").fit(X, SIGNAL),
        xgboost.XGBRFClassifier(n_estimators=3).fit(X, TARGETS["three"]),
    ):
        model.save_model(path)
        assert_opens_alike(model, path)


@pytest.mark.parametrize("stopped_early", [False, True])
@pytest.mark.parametrize(
    ("kind", "target", "options"),
    [
        *[("Regressor", "value", {"objective": name}) for name in ("l2", "l1", "huber", "quantile")],
        *[("Regressor", "positive", {"objective": name}) for name in ("poisson", "gamma", "tweedie")],
        ("Regressor", "positive", {"reg_sqrt": True}),
        ("Regressor", "share", {"objective": "cross_entropy"}),
        ("Regressor", "value", {"boosting_type": "rf", "subsample": 0.5, "subsample_freq": 1}),
        ("Regressor", "value", {"zero_as_missing": True}),
        ("Classifier", "two", {"sigmoid": 2}),
        *[("Classifier", "three", {"objective": name}) for name in ("multiclass", "multiclassova")],
    ],
    ids=str,
)
def test_lightgbm(kind, target, options, stopped_early, tmp_path):
    y = TARGETS[target]
    model = getattr(lightgbm, f"LGBM{kind}")(n_estimators=25, learning_rate=0.5, n_jobs=1, verbose=-1, **options)
    stopping = [lightgbm.early_stopping(4, verbose=False)] if stopped_early else []
    model.fit(X[:200], y[:200], eval_set=[(X[200:], y[200:])], callbacks=stopping)
    model.booster_.save_model(path := tmp_path / "model.txt")
    assert_opens_alike(model, path)


@pytest.mark.parametrize(
    ("kind", "target", "loss"),
    [
        *[("Regressor", "value", loss) for loss in ("RMSE", "Quantile:alpha=0.9", "RMSEWithUncertainty")],
        *[("Regressor", "positive", loss) for loss in ("Poisson", "Tweedie:variance_power=1.5", "LogLinQuantile")],
        ("Regressor", "pair", "MultiRMSE"),
        *[("Classifier", "two", loss) for loss in ("Logloss", "CrossEntropy", "Focal:focal_alpha=0.3;focal_gamma=2")],
        *[("Classifier", "three", loss) for loss in ("MultiClass", "MultiClassOneVsAll")],
        ("Classifier", "flags", "MultiLogloss"),
        *[("Ranker", "two", loss) for loss in ("YetiRank", "QueryRMSE", "RMSE")],
    ],
)
def test_catboost(kind, target, loss, tmp_path):
    model = getattr(catboost, f"CatBoost{kind}")(iterations=8, loss_function=loss, verbose=0, allow_writing_files=False)
    model.fit(X, TARGETS[target], **{"group_id": GROUPS} if kind == "Ranker" else {})
    if loss == "Logloss":
        model.set_probability_threshold(0.6)
    model.save_model(path := str(tmp_path / "model.cbm"))
    assert_opens_alike(model, path)
    if loss == "Poisson":
        model.save_model(exported := str(tmp_path / "model.json"), format="json")
        assert_opens_alike(model, exported)
        (blend := catboost.sum_models([model, model])).save_model(path)
        assert_opens_alike(blend, path)


@pytest.mark.parametrize(("module", "message"), [("__main__", "script or notebook"), ("json", "Cannot open")])
def test_a_pickle_that_names_code_which_is_gone(module, message, tmp_path):
    (tmp_path / "model.pkl").write_text(f"c{module}\nStepOf__main__\n.")
    with pytest.raises(FileError, match=message):
        open_model(tmp_path / "model.pkl", trust=True)

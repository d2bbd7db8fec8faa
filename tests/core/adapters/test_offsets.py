"""Boosters that were trained with an offset for each row, such as the logarithm of an exposure."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pellucid import DataError, OptionError, adapt
from pellucid.testing import check_adapter
from support.helpers import method

rng = np.random.default_rng(0)
X = pd.DataFrame(rng.normal(size=(300, 3)), columns=list("abc"))
OFFSETS = rng.normal(size=(300, 3))
DATA = pd.concat([pd.DataFrame(OFFSETS, columns=["o0", "o1", "o2"]), X], axis=1)
TASKS = {
    "counts": (rng.poisson(np.exp(OFFSETS[:, 0] + X["a"] / 2)), np.exp),
    "two classes": (X["a"] + OFFSETS[:, 0] > 0, expit),
    "three classes": ((X.to_numpy() + OFFSETS).argmax(axis=1), lambda raw: softmax(raw, axis=1)),
}
CASES = [(library, task) for library in ("XGBoost", "native XGBoost", "LightGBM", "CatBoost") for task in TASKS]


def trained(library, task):
    """The model, its offset columns, its raw output by the library's own means, and the library's own container."""
    y, counts = TASKS[task][0] * 1, task == "counts"
    offsets, columns = (OFFSETS, ["o0", "o1", "o2"]) if task == "three classes" else (OFFSETS[:, 0], "o0")
    if library == "LightGBM":
        model = lightgbm.LGBMRegressor(objective="poisson") if counts else lightgbm.LGBMClassifier()
        model.set_params(n_estimators=5, verbose=-1).fit(X, y, init_score=offsets)
        raw, container = model.predict(X, raw_score=True) + offsets, lightgbm.Dataset(X, init_score=offsets)
    elif library == "CatBoost":
        model = catboost.CatBoostRegressor(loss_function="Poisson") if counts else catboost.CatBoostClassifier()
        model.set_params(iterations=5, learning_rate=0.1, verbose=0, allow_writing_files=False)
        container = catboost.Pool(X, y, baseline=offsets)
        raw = model.fit(container).predict(container, prediction_type="RawFormulaVal")
    else:
        model = xgboost.XGBRegressor(objective="count:poisson") if counts else xgboost.XGBClassifier()
        model.set_params(n_estimators=5, base_score=0.3).fit(X, y, base_margin=offsets)
        raw, container = (
            model.predict(X, base_margin=offsets, output_margin=True),
            xgboost.DMatrix(X, base_margin=offsets),
        )
        model = model.get_booster() if library == "native XGBoost" else model
    return model, columns, raw.reshape(300, -1), container


@pytest.mark.parametrize(("library", "task"), CASES)
def test_an_offset_column_is_part_of_every_prediction(library, task):
    model, columns, raw, _ = trained(library, task)
    adapter, linked = adapt(model, offset=columns), TASKS[task][1](raw)
    assert_allclose(adapter.outputs(DATA), linked, rtol=1e-5, atol=1e-6)
    check_adapter(adapter, DATA[:6], skip=["workers"])
    assert_allclose(method("tree-shap", adapter).explain(DATA).predictions, raw, atol=1e-5)
    if task != "counts":
        assert_array_equal(adapter.labels(DATA), linked[:, 0] > 0.5 if task == "two classes" else linked.argmax(axis=1))
        exact = method("kernel-shap", adapt(adapter, returns="scores")).fit(DATA[:8]).explain(DATA[8:11])
        result = method("tree-shap", adapter, interactions=True).fit(DATA[:8]).explain(DATA[8:11])
        assert_allclose(result.values, exact.values, atol=1e-5)
        assert_allclose(result.interactions.sum(axis=2), result.values, atol=1e-9)
        result = method("tree-shap", adapter, space="probability").fit(DATA[:8]).explain(DATA[8:11])
        assert_allclose(result.base_values + result.values.sum(axis=1), linked[8:11], atol=1e-5)


@pytest.mark.parametrize(("library", "task"), CASES)
def test_offsets_in_the_librarys_own_container_join_the_base_value(library, task):
    model, columns, raw, container = trained(library, task)
    explainer = method("tree-shap", model)
    for result in (explainer.explain(container), explainer.explain(X, offset=DATA[columns])):
        assert result.feature_names == tuple(X)
        assert_allclose(result.values, explainer.explain(X).values)
        assert_allclose(result.base_values + result.values.sum(axis=1), raw, atol=1e-5)
    if task != "counts":
        result = method("tree-shap", model, space="probability").fit(X[:8]).explain(container)
        assert_allclose(result.base_values + result.values.sum(axis=1), TASKS[task][1](raw), atol=1e-5)


def test_an_offset_passes_a_pipeline_and_may_be_a_feature_too():
    y = TASKS["counts"][0]
    model = make_pipeline(StandardScaler(), xgboost.XGBRegressor(n_estimators=5, objective="count:poisson"))
    model.fit(DATA, y, xgbregressor__base_margin=DATA["o0"])
    adapter = adapt(model, offset="o0")
    assert_allclose(adapter.predict(DATA)[:, 0], model.predict(DATA, base_margin=DATA["o0"]))
    assert_allclose(np.exp(method("tree-shap", adapter).explain(DATA).predictions), adapter.predict(DATA), rtol=1e-5)


def test_a_model_without_names_takes_its_offset_last():
    model = xgboost.XGBRegressor(n_estimators=3).fit(X.to_numpy(), X["a"], base_margin=DATA["o0"])
    adapter = adapt(model, offset="o0")
    assert_allclose(adapter.predict(np.c_[X, DATA["o0"]])[:, 0], model.predict(X.to_numpy(), base_margin=DATA["o0"]))
    with pytest.raises(DataError, match="must come last"):
        adapter.predict(DATA[["o0", *X]])


def test_what_is_no_offset():
    model = trained("XGBoost", "counts")[0]
    for other in (Ridge().fit(X, X["a"]), len):
        with pytest.raises(OptionError, match="offset is for XGBoost"):
            adapt(other, offset="o0")
    with pytest.raises(OptionError, match="name of a column"):
        adapt(model, offset=OFFSETS[:, 0])
    with pytest.raises(DataError, match="missing or infinite"):
        adapt(model, offset="o0").predict(DATA.assign(o0=-np.inf))
    with pytest.raises(OptionError, match="given twice"):
        method("tree-shap", adapt(model, offset="o0")).explain(DATA, offset=DATA["o0"])

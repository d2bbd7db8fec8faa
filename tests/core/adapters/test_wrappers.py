"""Models inside wrappers, and the rarer kinds of booster."""

import catboost
import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble, multiclass, multioutput
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.feature_selection import VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.semi_supervised import SelfTrainingClassifier

from pellucid import ModelError, adapt
from support.helpers import method

rng = np.random.default_rng(0)
X = pd.DataFrame({"a": rng.normal(size=200), "same": 1.0, "code": rng.integers(0, 6, 200) * 10})
Y = X["code"] // 10 % 2
CODES = set(X["code"])
QUIET = {"iterations": 8, "verbose": 0, "allow_writing_files": False, "thread_count": 1}


def encoder(column=2):
    return make_column_transformer((OneHotEncoder(handle_unknown="ignore"), [column]), remainder="passthrough")


def pipeline(final=LogisticRegression):
    return make_pipeline(encoder(), final())


def frozen():
    return FrozenEstimator(pipeline().fit(X, Y))


CLASSIFIERS = {
    "frozen": frozen,
    "frozen encoder": lambda: make_pipeline(FrozenEstimator(encoder().fit(X)), LogisticRegression()),
    "calibrated": lambda: CalibratedClassifierCV(pipeline(), cv=2),
    "calibrated frozen": lambda: CalibratedClassifierCV(frozen()),
    "one against the rest": lambda: multiclass.OneVsRestClassifier(pipeline()),
    "one against one": lambda: multiclass.OneVsOneClassifier(pipeline()),
    "bagging": lambda: ensemble.BaggingClassifier(pipeline(), 3),
    "voting": lambda: ensemble.VotingClassifier([("a", pipeline()), ("b", "drop")], voting="soft"),
    "stacking": lambda: ensemble.StackingClassifier([("a", pipeline())], cv=2),
    "fixed threshold": lambda: FixedThresholdClassifier(frozen(), threshold=0.3),
    "tuned threshold": lambda: TunedThresholdClassifierCV(pipeline(), cv=2),
    "self-training": lambda: SelfTrainingClassifier(pipeline()),
    "nested": lambda: GridSearchCV(multiclass.OneVsRestClassifier(CalibratedClassifierCV(pipeline(), cv=2)), {}, cv=2),
    "after a selector": lambda: make_pipeline(VarianceThreshold(), encoder(1), LogisticRegression()),
}


@pytest.mark.filterwarnings("ignore:y contains no unlabeled")
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_recourse_proposes_only_codes_that_the_hidden_encoder_knows(name):
    model = CLASSIFIERS[name]().fit(X, Y)
    adapter = adapt(model)
    assert adapter.categorical == (2,) and set(adapter.vocabularies()[2].levels) == CODES
    assert_array_equal(adapter.labels(X), model.predict(X))
    answers = pd.concat(row.instances for row in method("recourse", model).fit(X).explain(X[:4]))
    assert len(answers) == 4 and set(answers["code"]) <= CODES


@pytest.mark.parametrize(
    "wrapper", [multioutput.MultiOutputRegressor, multioutput.RegressorChain, TransformedTargetRegressor]
)
def test_regressors_show_their_encoder(wrapper):
    assert adapt(wrapper(pipeline(Ridge)).fit(X, np.column_stack([Y, X["a"]]))).categorical == (2,)


def test_bagging_traces_each_members_own_columns():
    model = ensemble.BaggingClassifier(
        make_pipeline(encoder(0), LogisticRegression()), 1, max_features=1, random_state=1
    )
    assert adapt(model.fit(X, Y)).categorical == tuple(model.estimators_features_[0])


@pytest.mark.parametrize(
    "booster", [xgboost.XGBClassifier(n_estimators=2, n_jobs=1), lightgbm.LGBMClassifier(n_estimators=2, verbose=-1)]
)
def test_bagging_of_boosters(booster):
    model = ensemble.BaggingClassifier(clone(booster), 2).fit(X, Y)
    assert_allclose(adapt(model).probabilities(X), model.predict_proba(X))


def test_a_threshold_on_a_trained_model_needs_no_fit_of_its_own():
    model = FixedThresholdClassifier(frozen(), threshold=0.99)
    adapter = adapt(model)
    assert adapter.feature_names == tuple(X) and adapter.categorical == (2,)
    assert_array_equal(adapter.labels(X[X.columns[::-1]]), model.predict(X))
    with pytest.raises(ModelError, match="not fitted"):
        adapt(FixedThresholdClassifier(pipeline()))


def test_frozen_trees_are_still_trees():
    model = make_pipeline(FrozenEstimator(encoder().fit(X)), xgboost.XGBRegressor(n_estimators=3)).fit(X, Y)
    result = method("tree-shap", FrozenEstimator(model)).explain(X[:5])
    assert_allclose(result.predictions[:, 0], model.predict(X[:5]))


def blend(kind, y, **options):
    return catboost.sum_models([kind(**QUIET, **options, random_seed=seed).fit(X, y) for seed in (0, 1)], [0.3, 0.7])


@pytest.mark.parametrize(
    ("make", "space"),
    [
        (lambda: catboost.CatBoostRanker(**QUIET).fit(X, Y, group_id=np.arange(200) // 20), "prediction"),
        (lambda: blend(catboost.CatBoostRegressor, Y), "prediction"),
        (lambda: blend(catboost.CatBoostClassifier, Y.map({0: "no", 1: "yes"})), "log-odds"),
        (lambda: blend(catboost.CatBoostClassifier, X["code"] % 3), "margin"),
        (
            lambda: catboost.CatBoostClassifier(**QUIET, loss_function="Focal:focal_alpha=0.3;focal_gamma=2").fit(X, Y),
            "log-odds",
        ),
    ],
)
def test_catboosts_rankers_blends_and_focal_loss(make, space):
    model = make()
    result = method("tree-shap", model).explain(X[:5])
    assert result.space == space
    assert_allclose(result.predictions.squeeze(), catboost.CatBoost.predict(model, X[:5], "RawFormulaVal"))
    if space != "prediction":
        probabilities = method("tree-shap", model, space="probability").fit(X[:20]).explain(X[:5]).predictions
        assert_allclose(probabilities[:, -1], model.predict(X[:5], prediction_type="Probability")[:, -1])


@pytest.mark.parametrize("wrapped", [False, True])
@pytest.mark.parametrize("dtype", [pl.Categorical, pl.Enum(["0", "10", "20", "30", "40", "50"][::-1])], ids=str)
def test_catboost_takes_polars_categories_as_their_text(dtype, wrapped):
    texts = X.astype({"code": str})
    model = catboost.CatBoostClassifier(**QUIET, cat_features=["code"], max_ctr_complexity=1).fit(texts, Y)
    frame = pl.DataFrame(texts.to_dict("list")).cast({"code": dtype})
    kept = (X["code"] > 20).to_numpy()
    for name in ("tree-shap", "kernel-shap"):
        explainer = method(name, make_pipeline(model) if wrapped else model)
        from_polars = explainer.fit(frame[:20]).explain(frame.filter(kept)[:4])
        assert_allclose(from_polars.values, explainer.fit(texts[:20]).explain(texts[kept][:4]).values)


def test_recourse_keeps_to_the_codes_behind_a_transformer_of_the_users_own():
    as_text = FunctionTransformer(lambda rows: rows.astype({"code": str}))
    model = make_pipeline(as_text, encoder("code"), LogisticRegression()).fit(X, Y)
    answers = pd.concat(row.instances for row in method("recourse", model).fit(X).explain(X[:4]))
    assert len(answers) == 4 and set(answers["code"]) <= CODES

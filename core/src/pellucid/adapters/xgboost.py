"""XGBoost's scikit-learn estimators and native boosters."""

import functools
import json
from typing import Any

import xgboost

from pellucid.adapters.base import Adapter, Vocabulary
from pellucid.adapters.estimator import EstimatorAdapter, Method, unfitted
from pellucid.adapters.trees.xgboost import read, stored_categories

_RETURNS = {
    "binary:logistic": "probabilities",
    "multi:softprob": "probabilities",
    "binary:logitraw": "logits",
    "multi:softmax": "logits",
    "binary:hinge": "scores",
}


def adapter_for(model: Any) -> Adapter | None:
    if not isinstance(model, xgboost.Booster | xgboost.XGBModel):
        return None
    try:
        booster = model if isinstance(model, xgboost.Booster) else model.get_booster()
        width = booster.num_features()
    except ValueError as error:  # The base of both NotFittedError and XGBoostError.
        raise unfitted(model) from error
    if not booster.num_boosted_rounds():
        raise unfitted(model)
    learner = json.loads(booster.save_config())["learner"]
    sizes = learner["learner_model_param"]
    several_targets = int(sizes["num_target"]) > 1
    returns = "values" if several_targets else _RETURNS.get(learner["objective"]["name"], "values")

    methods: dict[str, Any]
    margin: Any
    if booster is model:
        margin = functools.partial(_predict, margin=True)
        methods = {returns: margin if returns in ("logits", "scores") else _predict}
        methods |= {} if returns == "values" else {"scores": margin}
    elif isinstance(model, xgboost.XGBClassifier) and not several_targets:
        margin = Method("predict", {"output_margin": True})
        methods = {returns: margin} if returns in ("logits", "scores") else {"probabilities": Method("predict_proba")}
        methods |= {"scores": margin, "labels": Method("predict")}
    else:
        methods = {"values": Method("predict_proba" if isinstance(model, xgboost.XGBClassifier) else "predict")}
    return EstimatorAdapter.of(
        model,
        methods,
        None if "values" in methods else range(max(2, int(sizes["num_class"]))),
        booster.feature_names,
        width=width,
        vocabulary_reader=_vocabularies,
        reader=None if learner["gradient_booster"]["name"] == "gblinear" else read,
        categorical=tuple(i for i, kind in enumerate(booster.feature_types or ()) if kind == "c"),
    )


def _vocabularies(model: Any) -> dict[int, Vocabulary]:
    booster = model if isinstance(model, xgboost.Booster) else model.get_booster()
    if not (columns := [column for column, kind in enumerate(booster.feature_types or ()) if kind == "c"]):
        return {}
    stored = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    stored = stored.get("gbtree", stored)["model"].get("cats", {}).get("enc")
    # Without the categories of training, only their codes mean anything to the model.
    return {column: Vocabulary(stored_categories(stored[column]), True) for column in columns} if stored else {}


def _predict(booster: xgboost.Booster, batch: Any, margin: bool = False) -> Any:
    # The adapter has matched the columns already, and XGBoost's own check would refuse a plain array.
    matrix = xgboost.DMatrix(batch, enable_categorical=True)
    return booster.predict(matrix, output_margin=margin, validate_features=False)

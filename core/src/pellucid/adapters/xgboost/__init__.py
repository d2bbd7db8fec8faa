"""XGBoost's scikit-learn estimators and native boosters."""

import functools
import json
from typing import Any

import numpy as np
import xgboost

from pellucid.adapters.base import Adapter
from pellucid.adapters.estimators.adapter import EstimatorAdapter, Method, not_fitted
from pellucid.adapters.xgboost import categories as xgboost_categories
from pellucid.adapters.xgboost.trees import read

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
        raise not_fitted(model) from error
    if not booster.num_boosted_rounds():
        raise not_fitted(model)
    learner = json.loads(booster.save_config())["learner"]
    sizes = learner["learner_model_param"]
    several_targets = int(sizes["num_target"]) > 1
    returns = "values" if several_targets else _RETURNS.get(learner["objective"]["name"], "values")

    methods: dict[str, Any]
    margin: Any
    if booster is model:
        margin = functools.partial(_predict, margin=True)
        methods = {returns: margin if returns in ("logits", "scores") else _predict}
        if returns != "values":
            methods["scores"] = margin
    elif isinstance(model, xgboost.XGBClassifier) and not several_targets:
        margin = Method("predict", {"output_margin": True})
        methods = {returns: margin} if returns in ("logits", "scores") else {"probabilities": Method("predict_proba")}
        methods |= {"scores": margin, "labels": Method("predict")}
    else:
        methods = {"values": Method("predict_proba" if isinstance(model, xgboost.XGBClassifier) else "predict")}
    categorical = tuple(i for i, kind in enumerate(booster.feature_types or ()) if kind == "c")
    return EstimatorAdapter.of(
        model,
        methods,
        None if "values" in methods else range(max(2, int(sizes["num_class"]))),
        booster.feature_names,
        width=width,
        vocabulary_reader=xgboost_categories.read,
        offset_method=_with_offset,
        reader=None if learner["gradient_booster"]["name"] == "gblinear" else read,
        categorical=categorical,
        prepare=functools.partial(xgboost_categories.as_trained, model) if categorical else None,
    )


def _with_offset(adapter: EstimatorAdapter, kind: str, batch: Any, offsets: np.ndarray) -> Any:
    return adapter.methods[kind](adapter.model, batch, base_margin=offsets[:, 0] if offsets.shape[1] == 1 else offsets)


def _predict(booster: xgboost.Booster, batch: Any, margin: bool = False, base_margin: Any = None) -> Any:
    # The adapter has matched the columns already, and XGBoost's own check would refuse a plain array.
    matrix = xgboost.DMatrix(batch, enable_categorical=True, base_margin=base_margin)
    return booster.predict(matrix, output_margin=margin, validate_features=False)

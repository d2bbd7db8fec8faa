"""CatBoost's classifiers, regressors, rankers and general models."""

from typing import Any

import catboost

from pellucid.adapters.base import Adapter, Vocabulary
from pellucid.adapters.estimator import EstimatorAdapter, Method, unfitted
from pellucid.adapters.trees.catboost import read

_PREDICTION_TYPES = {"probabilities": "Probability", "scores": "RawFormulaVal", "labels": "Class"}


def adapter_for(model: Any) -> Adapter | None:
    if not isinstance(model, catboost.CatBoost):
        return None
    if not model.is_fitted():
        raise unfitted(model)
    loss = model.get_all_params().get("loss_function", "")
    methods = {kind: Method("predict", {"prediction_type": name}) for kind, name in _PREDICTION_TYPES.items()}
    classes = list(model.classes_) or ([0, 1] if loss == "CrossEntropy" else None)
    if loss in ("MultiLogloss", "MultiCrossEntropy"):
        methods, classes = {"values": methods["probabilities"]}, None
    elif classes is None:
        methods = {"values": Method("predict")}
    names = model.feature_names_
    categorical = tuple(model.get_cat_feature_indices())
    known = {"reader": read, "vocabulary_reader": _vocabularies, "categorical": categorical}
    return EstimatorAdapter.of(model, methods, classes, names, width=len(names), **known)


def _vocabularies(model: Any) -> dict[int, Vocabulary]:
    """CatBoost hashes a category's text, whatever its type was."""
    return dict.fromkeys([*model.get_cat_feature_indices(), *model.get_text_feature_indices()], Vocabulary(None))

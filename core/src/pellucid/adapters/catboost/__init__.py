"""CatBoost's classifiers, regressors, rankers and general models, such as sums of others."""

from typing import Any

import catboost
import numpy as np

from pellucid.adapters.base import Adapter
from pellucid.adapters.catboost import categories as catboost_categories
from pellucid.adapters.catboost.trees import loss_of, read
from pellucid.adapters.estimators.adapter import EstimatorAdapter, Method, not_fitted
from pellucid.data.tables import frames

_PREDICTION_TYPES = {"probabilities": "Probability", "scores": "RawFormulaVal", "labels": "Class"}


def adapter_for(model: Any) -> Adapter | None:
    if not isinstance(model, catboost.CatBoost):
        return None
    if not model.is_fitted():
        raise not_fitted(model)
    loss = loss_of(model)
    methods = {kind: Method("predict", {"prediction_type": name}) for kind, name in _PREDICTION_TYPES.items()}
    if isinstance(model, catboost.CatBoostClassifier):  # A subclass may have overridden these.
        methods |= {"probabilities": Method("predict_proba"), "labels": Method("predict")}
    classes = list(model.classes_) or ([0, 1] if loss == "CrossEntropy" else None)
    if loss in ("MultiLogloss", "MultiCrossEntropy"):
        methods = {"values": methods["probabilities"]}
        classes = None
    elif classes is None or isinstance(model, catboost.CatBoostRanker):
        methods = {"values": Method("predict")}
        classes = None
    return EstimatorAdapter.of(
        model,
        methods,
        classes,
        model.feature_names_,
        width=len(model.feature_names_),
        categorical=tuple(model.get_cat_feature_indices()),
        reader=read,
        outruns_trees=not model.get_cat_feature_indices(),  # It is slow to hash categories.
        vocabulary_reader=catboost_categories.read,
        offset_method=_with_offset,
        prepare=frames.polars_categories_as_text,
    )


def _with_offset(adapter: EstimatorAdapter, kind: str, batch: Any, offsets: np.ndarray) -> Any:
    model = adapter.model
    pool = catboost.Pool(
        frames.polars_categories_as_text(batch),
        baseline=offsets,
        cat_features=model.get_cat_feature_indices(),
        text_features=model.get_text_feature_indices(),
        embedding_features=model.get_embedding_feature_indices(),
    )
    return adapter.methods[kind](model, pool)

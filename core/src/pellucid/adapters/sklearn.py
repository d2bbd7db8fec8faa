"""scikit-learn estimators, pipelines and search wrappers."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_clusterer, is_outlier_detector
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from pellucid.adapters import vocabularies
from pellucid.adapters.base import Adapter
from pellucid.adapters.estimator import EstimatorAdapter, Method, unfitted
from pellucid.adapters.trees import sklearn as trees
from pellucid.errors import ModelError


def adapter_for(model: Any) -> Adapter | None:
    if not isinstance(model, BaseEstimator):
        return None
    if not hasattr(model, "predict"):
        raise ModelError(
            f"This {type(model).__name__} has no predict method. Pass a fitted model that predicts: "
            "a pipeline must end in one, and a search needs refit=True."
        )
    try:
        check_is_fitted(model)
    except NotFittedError as error:
        raise unfitted(model) from error
    known = {"names": getattr(model, "feature_names_in_", None), "width": getattr(model, "n_features_in_", None)}
    known["vocabulary_reader"], final = vocabularies.read, _final(model)
    known["categorical"] = tuple(sorted(vocabularies.read(model)))  # Codes that it encodes are no quantities.
    if isinstance(final, trees.KINDS) or type(final).__module__.startswith(("xgboost", "lightgbm", "catboost")):
        known["reader"] = trees.read
    if is_classifier(model):
        return EstimatorAdapter.of(model, _classifier_methods(model), model.classes_, **known)
    if is_outlier_detector(model):
        methods = {"scores": Method("decision_function"), "labels": Method("predict")}
        return EstimatorAdapter.of(model, methods, (-1, 1), **known)
    return EstimatorAdapter.of(model, {"labels" if is_clusterer(model) else "values": Method("predict")}, **known)


def _classifier_methods(model: Any) -> dict[str, Method]:
    final = _final(model)
    if np.ndim(model.classes_[0]) or getattr(final, "multilabel_", False):
        raise ModelError(
            f"This {type(final).__name__} predicts several targets at once. Pass a function that returns the "
            "probabilities of one of them, with returns='probabilities'."
        )
    # One-against-one scores belong to pairs of classes.
    pairwise = getattr(final, "decision_function_shape", None) == "ovo" and len(model.classes_) > 2
    names = {"probabilities": "predict_proba", "scores": "" if pairwise else "decision_function", "labels": "predict"}
    return {kind: Method(name) for kind, name in names.items() if hasattr(model, name)}


def _final(model: Any) -> Any:
    """The estimator that predicts, inside any pipelines and searches."""
    inner = model[-1] if isinstance(model, Pipeline) else getattr(model, "best_estimator_", None)
    return model if inner is None else _final(inner)

"""scikit-learn estimators, pipelines and search wrappers."""

import contextlib
import functools
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier, is_clusterer, is_outlier_detector, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from pellucid.adapters.base import Adapter, CellsOf, Vocabulary
from pellucid.adapters.dispatch import adapt
from pellucid.adapters.estimators.adapter import EstimatorAdapter, Method, not_fitted
from pellucid.adapters.estimators.libraries import library_of
from pellucid.adapters.sklearn import categories, wrappers
from pellucid.adapters.structure import Part
from pellucid.data.tables import frames
from pellucid.errors import ModelError, OptionError


def adapter_for(model: Any) -> Adapter | None:
    if not isinstance(model, BaseEstimator):
        return None
    if not hasattr(model, "predict"):
        raise ModelError(
            f"This {type(model).__name__} has no predict method. Pass a fitted model that predicts: "
            "a pipeline must end in one, and a search needs refit=True."
        )
    fitted = _fitted(model)
    final = _final(model)
    known: dict[str, Any] = {
        "columns": getattr(fitted, "feature_names_in_", None),
        "width": getattr(fitted, "n_features_in_", None),
        "vocabulary_reader": _vocabularies,
        "structure_reader": _structure,
        "categorical": tuple(sorted(_vocabularies(model))),  # Codes that it encodes are no quantities.
    }
    if _has_trees(model, final):
        from pellucid.adapters.sklearn import trees

        known["reader"] = trees.read
    else:
        known["has_tree_members"] = _has_tree_members(model)
    if library_of(final):
        known["offset_method"] = _with_offset
    if any(library_of(part) == "catboost" for part in wrappers.parts(model)):
        known["prepare"] = frames.polars_categories_as_text
    if is_classifier(model) or (hasattr(model, "classes_") and not is_regressor(model)):
        return EstimatorAdapter.of(model, _classifier_methods(model), model.classes_, **known)
    if is_outlier_detector(model):
        methods = {"scores": Method("decision_function"), "labels": Method("predict")}
        return EstimatorAdapter.of(model, methods, (-1, 1), **known)
    if hasattr(model, "predict_proba") and not is_regressor(model):  # Such as a mixture.
        methods = {"probabilities": Method("predict_proba"), "labels": Method("predict")}
        return EstimatorAdapter.of(model, methods, _clusters(final), **known)
    if is_clusterer(model):
        return EstimatorAdapter.of(model, {"labels": Method("predict")}, _clusters(final), **known)
    return EstimatorAdapter.of(model, {"values": _method(model, "predict")}, **known)


def _clusters(model: Any) -> Any:
    """The numbers of all its clusters, so that a result's outputs do not depend on which of them the rows are in."""
    centres = getattr(model, "means_", getattr(model, "cluster_centers_", None))
    if centres is not None:
        return range(len(centres))
    return np.unique(model.subcluster_labels_) if hasattr(model, "subcluster_labels_") else None


def _has_trees(model: Any, final: Any) -> bool:
    """The last step of a pipeline may be any library's, so its own adapter is asked."""
    if final is not model:
        with contextlib.suppress(ModelError):
            return "trees" in adapt(final).capabilities
        return False
    if "sklearn.tree" not in sys.modules:  # The reader is slow to import.
        return False
    from pellucid.adapters.sklearn.trees import KINDS

    return isinstance(model, KINDS)


def _has_tree_members(model: Any) -> bool:
    for part in wrappers.parts(model):
        is_predictor = hasattr(part, "predict") and not isinstance(part, Pipeline)
        if hasattr(next(iter(getattr(part, "estimators_", ())), None), "tree_"):
            return True
        if part is not model and is_predictor and not wrappers.members(part) and _has_trees(model, part):
            return True
    return False


def _structure(model: Any, first: int | None) -> Part:
    from pellucid.adapters.sklearn import structure as sklearn  # Slow to import.

    return sklearn.read(model, first)


def _fitted(model: Any) -> Any:
    """The estimator that knows the model's columns. A fixed threshold needs no fit if what it wraps has had one."""
    if isinstance(model, FixedThresholdClassifier) and not hasattr(model, "estimator_"):
        return _fitted(model.estimator)
    if isinstance(model, Pipeline) and isinstance(model[-1], FixedThresholdClassifier):
        _fitted(model[-1])
        return model
    try:
        check_is_fitted(model)
    except NotFittedError as error:
        raise not_fitted(model) from error
    return model


def _vocabularies(model: Any, cells_of: CellsOf | None = None) -> dict[int, Vocabulary]:
    fitted = _fitted(model)
    columns = getattr(fitted, "feature_names_in_", range(getattr(fitted, "n_features_in_", 0)))
    return categories.read(model, list(columns), cells_of)


def _method(model: Any, name: str) -> Callable[..., Any]:
    """XGBoost needs the dtypes of training, whatever the steps before it make of the categories."""
    if not any(library_of(part) == "xgboost" and part.enable_categorical for part in wrappers.parts(model)):
        return Method(name)
    from pellucid.adapters.xgboost.categories import call_as_trained

    return functools.partial(call_as_trained, name)


def _with_offset(adapter: EstimatorAdapter, kind: str, batch: Any, offsets: np.ndarray) -> Any:
    """The offsets go round the steps of a pipeline, to the booster at its end."""
    model, batch = wrappers.reaching_booster(adapter.model, batch)
    booster = adapt(model)
    if not isinstance(booster, EstimatorAdapter) or booster.offset_method is None:
        raise OptionError("This booster's objective takes no offset.")
    return booster.offset_method(booster, kind, batch, offsets)


def _classifier_methods(model: Any) -> dict[str, Callable[..., Any]]:
    final = _final(model)
    if np.ndim(model.classes_[0]) or getattr(final, "multilabel_", False):
        raise ModelError(
            f"This {type(final).__name__} predicts several targets at once. Pass a function that returns the "
            "probabilities of one of them, with returns='probabilities'."
        )
    booster = adapt(final) if library_of(final) else None
    if isinstance(booster, EstimatorAdapter) and booster.returns != "probabilities":  # As with a custom objective.
        return {kind: functools.partial(_of_booster, booster, kind) for kind in booster.methods}
    # One-against-one scores belong to pairs of classes.
    pairwise = getattr(final, "decision_function_shape", None) == "ovo" and len(model.classes_) > 2
    names = {"probabilities": "predict_proba", "scores": "decision_function", "labels": "predict"}
    if pairwise:
        del names["scores"]
    return {kind: _method(model, name) for kind, name in names.items() if hasattr(model, name)}


def _of_booster(adapter: EstimatorAdapter, kind: str, model: Any, batch: Any) -> Any:
    """The answer of the booster that the model has now, which may have been trained again."""
    return adapter.methods[kind](*wrappers.reaching_booster(model, batch))


def _final(model: Any) -> Any:
    """The estimator that predicts, inside any pipelines, searches and frozen wrappers."""
    if isinstance(model, FrozenEstimator):
        return _final(model.estimator)
    inner = model[-1] if isinstance(model, Pipeline) else getattr(model, "best_estimator_", None)
    return model if inner is None else _final(inner)

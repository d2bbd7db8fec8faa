"""LightGBM's scikit-learn estimators and native boosters."""

import functools
from collections.abc import Iterable
from typing import Any

import lightgbm
import numpy as np

from pellucid.adapters import answers
from pellucid.adapters.base import Adapter
from pellucid.adapters.estimators.adapter import EstimatorAdapter, Method, not_fitted
from pellucid.adapters.lightgbm import categories as lightgbm_categories
from pellucid.adapters.lightgbm.trees import link_of, read
from pellucid.adapters.trees.ensemble import apply_link


def adapter_for(model: Any) -> Adapter | None:
    if not isinstance(model, lightgbm.Booster | lightgbm.LGBMModel):
        return None
    booster = model if isinstance(model, lightgbm.Booster) else getattr(model, "booster_", None)
    if booster is None or not booster.num_trees():
        raise not_fitted(model)
    header = booster.dump_model(num_iteration=1)
    objective = header.get("objective", "custom").split()[0]
    scores = Method("predict", {"raw_score": True})

    classes: Iterable[Any] | None
    if isinstance(model, lightgbm.LGBMClassifier):
        # With a custom objective, `predict` and `predict_proba` both return raw scores.
        classes = model.classes_
        methods = {"probabilities": Method("predict_proba"), "scores": scores, "labels": Method("predict")}
        if objective == "custom":
            methods = {"scores": scores}
    elif booster is model and objective in ("binary", "multiclass", "multiclassova"):
        methods = {"probabilities": Method("predict"), "scores": scores}
        classes = range(max(2, header["num_class"]))
    else:
        methods = {"values": Method("predict")}
        classes = None
    names = header["feature_names"]
    categorical = tuple(i for i, name in enumerate(names) if header["feature_infos"].get(name, {}).get("values"))
    known: dict[str, Any] = {"reader": read, "vocabulary_reader": lightgbm_categories.read, "categorical": categorical}
    link, slope = link_of(header.get("objective", "custom"))
    if link is not None and not header["average_output"]:
        known["offset_method"] = functools.partial(_with_offset, link=link, slope=slope)
    return EstimatorAdapter.of(model, methods, classes, names, width=len(names), **known)


def _with_offset(adapter: EstimatorAdapter, kind: str, batch: Any, offsets: np.ndarray, link: str, slope: float) -> Any:
    """LightGBM takes `init_score` only in training, and leaves its user to add it to the raw score."""
    raw = adapter.model.predict(batch, raw_score=True).reshape(offsets.shape) + offsets
    if kind == "scores":
        return raw
    predictions = apply_link(raw, link, slope)
    if kind == "labels":
        return adapter.model.classes_[answers.by_class(predictions, "probabilities").argmax(axis=1)]
    return predictions

"""LightGBM's scikit-learn estimators and native boosters."""

import re
from collections.abc import Iterable
from typing import Any

import lightgbm

from pellucid.adapters.base import Adapter, Vocabulary
from pellucid.adapters.estimator import EstimatorAdapter, Method, unfitted
from pellucid.adapters.trees.lightgbm import read


def adapter_for(model: Any) -> Adapter | None:
    if not isinstance(model, lightgbm.Booster | lightgbm.LGBMModel):
        return None
    booster = model if isinstance(model, lightgbm.Booster) else getattr(model, "booster_", None)
    if booster is None or not booster.num_trees():
        raise unfitted(model)
    header = booster.dump_model(num_iteration=1)
    objective = header.get("objective", "custom").split()[0]
    scores = Method("predict", {"raw_score": True})

    classes: Iterable[Any] | None
    if isinstance(model, lightgbm.LGBMClassifier):
        # With a custom objective, `predict` and `predict_proba` both return raw scores.
        own = {"probabilities": Method("predict_proba"), "scores": scores, "labels": Method("predict")}
        methods, classes = {"scores": scores} if objective == "custom" else own, model.classes_
    elif booster is model and objective in ("binary", "multiclass", "multiclassova"):
        methods, classes = {"probabilities": Method("predict"), "scores": scores}, range(max(2, header["num_class"]))
    else:
        methods, classes = {"values": Method("predict")}, None
    names = header["feature_names"]
    categorical = tuple(i for i, name in enumerate(names) if header["feature_infos"].get(name, {}).get("values"))
    known = {"reader": read, "vocabulary_reader": _vocabularies, "categorical": categorical}
    return EstimatorAdapter.of(model, methods, classes, names, width=len(names), **known)


def _vocabularies(model: Any) -> dict[int, Vocabulary]:
    booster = model if isinstance(model, lightgbm.Booster) else model.booster_
    listed = re.search(r"\[categorical_feature: ([\d,]+)\]", booster.model_to_string(num_iteration=1))
    columns, levels = sorted(map(int, listed[1].split(","))) if listed else [], booster.pandas_categorical or []
    # LightGBM keeps the levels of ordered columns too, but not which columns those were.
    return (
        {c: Vocabulary(own, True) for c, own in zip(columns, levels, strict=True)}
        if len(columns) == len(levels)
        else {}
    )

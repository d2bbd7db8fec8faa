"""Which columns a scikit-learn model was trained on as categories or as text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import FeatureUnion, Pipeline

from pellucid.adapters.base import Vocabulary
from pellucid.adapters.dispatch import adapt


def read(model: Any) -> dict[int, Vocabulary]:
    found: dict[int, Vocabulary] = {}
    _follow(model, list(range(getattr(model, "n_features_in_", 0))), found)
    return found


def _follow(step: Any, sources: Sequence[int | None], found: dict[int, Vocabulary]) -> list[int | None]:
    """Note what a step knows of the input columns that reach it. Returns the sources of its own output, if known."""

    def note(position: int, vocabulary: Vocabulary) -> None:
        if position < len(sources) and (source := sources[position]) is not None:
            found[source] = vocabulary if vocabulary.levels is not None else found.get(source, vocabulary)

    if inner := getattr(step, "calibrated_classifiers_", None):
        step = inner[0].estimator
    for name in ("best_estimator_", "regressor_", "estimator_"):
        step = getattr(step, name, step)
    if isinstance(step, Pipeline):
        for _, own in step.steps:
            sources = _follow(own, sources, found)
        return list(sources)
    if isinstance(step, ColumnTransformer):
        outputs: list[int | None] = []
        for name, own, columns in step.transformers_:
            given = [sources[i] if i < len(sources) else None for i in _positions(step, columns)]
            width = step.output_indices_[name].stop - step.output_indices_[name].start
            made = _follow(own, given, found) if width else []
            outputs += made if len(made) == width else [None] * width
        return outputs
    if isinstance(step, FeatureUnion) or hasattr(step, "named_estimators_"):
        for _, own in step.transformer_list if isinstance(step, FeatureUnion) else step.named_estimators_.items():
            _follow(own, sources, found)
    elif hasattr(step, "categories_"):
        for position, levels in enumerate(step.categories_):
            note(position, Vocabulary(levels.tolist()))
    elif hasattr(step, "build_analyzer"):
        note(0, Vocabulary(None, gap=""))
    elif type(step).__module__.startswith(("xgboost", "lightgbm", "catboost")):
        for position, vocabulary in adapt(step).vocabularies().items():
            note(position, vocabulary)
    elif getattr(step, "is_categorical_", None) is not None:
        _follow(getattr(step, "_preprocessor", None), sources, found)
    else:
        for position, filler in enumerate(np.ravel(getattr(step, "statistics_", ()))):
            if isinstance(filler, str) and step.strategy == "most_frequent":
                note(position, Vocabulary(None))
        unchanged = step in (None, "passthrough") or hasattr(step, "statistics_") or getattr(step, "func", 0) is None
        return list(sources) if unchanged else []
    return []


def _positions(step: ColumnTransformer, columns: Any) -> list[int]:
    """Where a fitted transformer's columns stand, whether it has them as names, positions, a mask or a slice."""
    names, everything = list(getattr(step, "feature_names_in_", ())), np.arange(step.n_features_in_)
    if isinstance(columns, slice):
        start = names.index(columns.start) if isinstance(columns.start, str) else columns.start
        stop = names.index(columns.stop) + 1 if isinstance(columns.stop, str) else columns.stop
        return everything[start : stop : columns.step].tolist()
    listed = [columns] if np.ndim(columns) == 0 else list(columns)
    return everything[[names.index(own) if isinstance(own, str) else own for own in listed]].tolist()

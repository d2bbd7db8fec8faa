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
        for name, own, _ in step.transformers_:
            # Whatever the selector was, this private table has its positions.
            given = [sources[i] if i < len(sources) else None for i in step._transformer_to_input_indices[name]]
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
        note(0, Vocabulary(None))
    elif type(step).__module__.startswith(("xgboost", "lightgbm", "catboost")):
        for position, vocabulary in adapt(step).vocabularies().items():
            note(position, vocabulary)
    elif getattr(step, "is_categorical_", None) is not None:
        _follow(step._preprocessor, sources, found)
    else:
        for position, filler in enumerate(np.ravel(getattr(step, "statistics_", ()))):
            if isinstance(filler, str) and step.strategy == "most_frequent":
                note(position, Vocabulary(None))
        unchanged = step in (None, "passthrough") or hasattr(step, "statistics_") or getattr(step, "func", 0) is None
        return list(sources) if unchanged else []
    return []

"""Looks inside scikit-learn's meta-estimators, for the fitted estimators that they pass their input to."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import FeatureUnion, Pipeline

from pellucid.adapters.estimators.libraries import is_of_a_library, library_of
from pellucid.adapters.sklearn import private


class Member(NamedTuple):
    """`columns` are the positions of those that it gets of its wrapper's input; None for all."""

    estimator: Any
    columns: np.ndarray | None = None


def members(wrapper: Any) -> list[Member]:
    """The estimators that are given the wrapper's own input. Empty for anything that is no such wrapper."""
    if isinstance(wrapper, FrozenEstimator):
        return [Member(wrapper.estimator)]
    if isinstance(wrapper, FixedThresholdClassifier):  # It predicts without a fit of its own.
        return [Member(getattr(wrapper, "estimator_", wrapper.estimator))]
    if isinstance(wrapper, FeatureUnion):
        return [Member(transformer) for _, transformer in wrapper.transformer_list]
    if hasattr(wrapper, "calibrated_classifiers_"):
        return [Member(calibrated.estimator) for calibrated in wrapper.calibrated_classifiers_]
    if hasattr(wrapper, "estimators_features_"):  # Bagging.
        return list(map(Member, wrapper.estimators_, wrapper.estimators_features_))
    if hasattr(wrapper, "estimators_"):  # An ensemble's `estimator_` is only the unfitted template of these.
        return [Member(estimator) for estimator in wrapper.estimators_ if not _is_plain_tree(estimator)]
    for name in ("best_estimator_", "regressor_", "estimator_"):
        if hasattr(wrapper, name):
            selected = np.flatnonzero(wrapper.support_) if hasattr(wrapper, "support_") else None
            return [Member(getattr(wrapper, name), selected)]
    return []


def parts(model: Any) -> Iterator[Any]:
    """The model and, through all pipelines and wrappers, the estimators that it is made of."""
    yield model
    steps = [step for _, step in model.steps] if isinstance(model, Pipeline) else []
    for part in steps or [member.estimator for member in members(model)]:
        yield from parts(part)


def reaching_booster(model: Any, batch: Any) -> tuple[Any, Any]:
    """The first booster in a model that has one, and the batch as that gets it."""
    if library_of(model):
        return model, batch
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            batch = step.transform(batch) if hasattr(step, "transform") else batch
        return reaching_booster(model[-1], batch)
    member = next(member for member in members(model) if any(map(library_of, parts(member.estimator))))
    batch = batch if member.columns is None else private.take_columns(batch, member.columns)
    return reaching_booster(member.estimator, batch)


def with_boosters_replaced(model: Any, replace: Callable[[Any], Any]) -> Any:
    """A shallow copy of the wrappers, around what `replace` makes of each booster. The model stays as it is."""
    if library_of(model):
        return replace(model)
    if type(model) in (list, tuple):
        return type(model)(with_boosters_replaced(item, replace) for item in model)
    if not (isinstance(model, Pipeline) or members(model) or hasattr(model, "calibrators")):  # The last is a fold.
        return model
    twin = object.__new__(type(model))
    vars(twin).update({name: with_boosters_replaced(value, replace) for name, value in vars(model).items()})
    return twin


def _is_plain_tree(estimator: Any) -> bool:
    """A forest has hundreds, and a gradient boosting arrays of them. None knows anything of categories."""
    if isinstance(estimator, np.ndarray):
        return True
    return hasattr(estimator, "tree_") and is_of_a_library(estimator) and "predict" not in vars(estimator)

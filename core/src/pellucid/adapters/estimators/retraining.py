"""Trains an estimator again, with its own parameters, on other rows."""

from typing import Any

import numpy as np

from pellucid.adapters import answers
from pellucid.adapters.base import Adapter
from pellucid.adapters.dispatch import adapt
from pellucid.adapters.estimators.libraries import library_of
from pellucid.adapters.estimators.parameters import estimators_in
from pellucid.errors import DataError, ModelError
from pellucid.toolkit.messages import describe_error, format_list

_SEEDS = "random_state", "random_seed"


def can_retrain(adapter: Adapter) -> bool:
    """Whether the model follows scikit-learn's conventions, so that a clone of it can be trained anew."""
    if not (hasattr(adapter.model, "get_params") and hasattr(adapter.model, "fit")):
        return False
    from sklearn.frozen import FrozenEstimator

    from pellucid.adapters.estimators.adapter import EstimatorAdapter  # It imports scikit-learn too.

    if not isinstance(adapter, EstimatorAdapter) or adapter.offset is not None:
        return False
    return not any(isinstance(estimator, FrozenEstimator) for estimator in estimators_in(adapter))


def own_labels(adapter: Adapter, y: np.ndarray) -> np.ndarray:
    """The labels as the model itself calls them. They may come under the names that the user gave its classes."""
    own_classes = getattr(adapter, "model_classes", None)
    if own_classes is None or adapter.classes is None:
        return y
    y = y.ravel()
    labels = dict.fromkeys(y.tolist())
    for classes in (own_classes, adapter.classes):
        if set(labels) <= set(classes):
            return answers.label_array(own_classes)[answers.positions(y, classes)]
    raise DataError(f"y holds the labels {format_list(labels)}, but the model's are {format_list(adapter.classes)}.")


def retrained(adapter: Adapter, X: Any, y: np.ndarray, seed: int, weights: np.ndarray | None = None) -> Adapter:
    """A clone that was trained on these rows, with this seed. A search keeps the parameters that it chose."""
    try:
        model = _untrained(getattr(adapter.model, "best_estimator_", adapter.model))
        model.set_params(**{name: seed for name in model.get_params() if name.rpartition("__")[2] in _SEEDS})
        weighting = {} if weights is None else {_weight_keyword(model): weights}
        model.fit(X, own_labels(adapter, y), **weighting)
    except Exception as error:
        raise ModelError(f"A clone of the model could not be trained. {describe_error(error)}") from error
    named: dict[str, Any] = {} if adapter.classes is None else {"classes": adapter.classes}
    return adapt(model, returns=adapter.returns, **named)


def _weight_keyword(model: Any) -> str:
    """A pipeline hands the weights to its last step, unless scikit-learn routes them."""
    from sklearn import get_config
    from sklearn.pipeline import Pipeline

    if isinstance(model, Pipeline) and not get_config()["enable_metadata_routing"]:
        name, last = model.steps[-1]
        return f"{name}__{_weight_keyword(last)}"
    return "sample_weight"


def _untrained(model: Any) -> Any:
    """scikit-learn's `clone` refuses a CatBoost with `cat_features`, which may also have been given only to `fit`."""
    from sklearn.base import clone
    from sklearn.pipeline import Pipeline

    if type(model) is Pipeline:
        return Pipeline([*clone(model.steps[:-1], safe=False), (model.steps[-1][0], _untrained(model[-1]))])
    if library_of(model) == "catboost":
        return type(model)(**model.get_params() | {"cat_features": model.get_cat_feature_indices() or None})
    return clone(model)

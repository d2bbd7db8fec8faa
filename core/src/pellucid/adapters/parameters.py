"""What the parameters and classes of an estimator, and of all those inside it, say of how it predicts."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

from pellucid.adapters.base import Adapter

_LIBRARIES = "sklearn", "xgboost", "lightgbm", "catboost"
_ANSWERING_METHODS = "predict", "predict_proba", "decision_function", "transform"


def missing_markers(adapter: Adapter) -> list[float]:
    """The numbers that some part of the model takes for a missing value, as XGBoost does with `missing=-999`."""
    values = [
        value
        for estimator in estimators_in(adapter)
        for name, value in estimator.get_params(deep=False).items()
        if name in ("missing", "missing_values")
    ]
    return [float(value) for value in values if isinstance(value, Real) and math.isfinite(value)]


def has_own_rule(adapter: Adapter) -> bool:
    """Whether the user has changed how a library's estimator answers, by replacing a method or setting a threshold."""
    return any(_replaces_method(estimator) or _has_threshold(estimator) for estimator in estimators_in(adapter))


def estimators_in(adapter: Adapter) -> Iterator[Any]:
    """The model and all inside it that have scikit-learn's `get_params`. One may come more than once."""
    if not hasattr(adapter.model, "get_params"):
        return
    from pellucid.adapters import wrappers  # It imports scikit-learn.

    for part in filter(_is_estimator, wrappers.parts(adapter.model)):
        yield part
        yield from filter(_is_estimator, part.get_params().values())


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)


def _replaces_method(estimator: Any) -> bool:
    for name in _ANSWERING_METHODS:
        definers = [kind for kind in type(estimator).__mro__ if name in vars(kind)]
        is_from_library = [kind.__module__.partition(".")[0] in _LIBRARIES for kind in definers]
        if any(is_from_library) and (name in vars(estimator) or not is_from_library[0]):
            return True
    return False


def _has_threshold(estimator: Any) -> bool:
    """CatBoost keeps one inside the trained model."""
    is_trained_catboost = hasattr(estimator, "get_probability_threshold") and estimator.is_fitted()
    return is_trained_catboost and estimator.get_probability_threshold() != 0.5

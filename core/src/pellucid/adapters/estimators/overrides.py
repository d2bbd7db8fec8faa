"""Which parts of an estimator are its library's, and where the user's own code or an option may act."""

import re
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from pellucid.adapters.estimators.libraries import LIBRARIES, is_of_a_library, library_of

_PREDICTING = re.compile("predict|decision")


def parts(model: Any) -> Iterator[Any]:
    """The model and, through all of scikit-learn's pipelines and wrappers, the estimators that it is made of."""
    if not sys.modules.get("sklearn"):  # A booster needs none.
        return iter([model])
    from pellucid.adapters.sklearn import wrappers

    return wrappers.parts(model)


def has_users_code(model: Any) -> bool:
    """Whether any part is of a class of the user's, or calls a function of theirs."""
    for part in parts(model):
        if isinstance(part, str | None):  # Such as "drop".
            continue
        calls_function = not isinstance(getattr(part, "func", None), np.ufunc | None)
        if (
            not is_of_a_library(part)
            or calls_function
            or any(has_users_code(step) for _, step, _ in getattr(part, "transformers_", ()))
        ):
            return True
    return False


def may_predict_otherwise(model: Any) -> bool:
    """Whether any part may do more than its library's trees or coefficients say, by an override or by an option."""
    return any(_has_option(part) or any(map(_PREDICTING.search, _users_methods(part))) for part in parts(model))


def _has_option(estimator: Any) -> bool:
    """LightGBM may leave out the later trees, and a CatBoost classifier keeps a threshold inside the trained model."""
    if library_of(estimator) == "catboost" and hasattr(estimator, "get_probability_threshold"):
        return estimator.get_probability_threshold() != 0.5
    return library_of(estimator) == "lightgbm" and getattr(estimator, "pred_early_stop", False)


def _users_methods(estimator: Any) -> Iterator[str]:
    """The names of those that the user has put on the estimator itself, or into a class that it derives from."""
    own_classes = [kind for kind in type(estimator).__mro__ if kind.__module__.partition(".")[0] not in LIBRARIES]
    yield from (name for kind in own_classes for name in vars(kind))
    yield from (name for name, value in getattr(estimator, "__dict__", {}).items() if callable(value))

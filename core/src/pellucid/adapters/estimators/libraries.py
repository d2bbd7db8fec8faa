"""Which library an estimator is from."""

from typing import Any

_BOOSTERS = ("xgboost", "lightgbm", "catboost")
LIBRARIES = ("sklearn", *_BOOSTERS)


def is_of_a_library(estimator: Any) -> bool:
    """Whether its class is scikit-learn's or a booster's own, and no subclass of the user's."""
    return type(estimator).__module__.partition(".")[0] in LIBRARIES


def library_of(estimator: Any) -> str | None:
    """The library of a booster, or of a user's subclass of one."""
    libraries = (kind.__module__.partition(".")[0] for kind in type(estimator).__mro__)
    return next((library for library in libraries if library in _BOOSTERS), None)

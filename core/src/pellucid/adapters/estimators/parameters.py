"""What the parameters of an estimator, and of all those inside it, say of how it predicts."""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any

from pellucid.adapters.base import Adapter
from pellucid.adapters.estimators import overrides


def missing_markers(adapter: Adapter) -> list[float]:
    """The numbers that some part of the model takes for a missing value, as XGBoost does with `missing=-999`."""
    values = [
        value
        for estimator in estimators_in(adapter)
        for name, value in estimator.get_params(deep=False).items()
        if name in ("missing", "missing_values")
    ]
    return [float(value) for value in values if isinstance(value, Real) and math.isfinite(value)]


def estimators_in(adapter: Adapter) -> Iterator[Any]:
    """The model and all inside it that have scikit-learn's `get_params`. One may come more than once."""
    if not hasattr(adapter.model, "get_params"):
        return
    for part in filter(_is_estimator, overrides.parts(adapter.model)):
        yield part
        yield from filter(_is_estimator, part.get_params().values())


def _is_estimator(value: Any) -> bool:
    return hasattr(value, "get_params") and not isinstance(value, type)

"""A metric for permutation importance. This module loads with the plugin's description, so it stays light."""

from collections.abc import Callable
from typing import Any

import attrs

from pellucid import options


@attrs.frozen
class Metric:
    """`function(y, predictions)` gives one number; with weights it also gets `sample_weight=`, as in scikit-learn.

    Args:
        function: The metric.
        higher_is_better: True for a score, False for a loss.
        takes: What `predictions` are: "labels", "probabilities" (for two classes, those of the second) or "values".
            With probabilities, `y` holds the classes' positions. By default labels, or a regressor's values.
        name: By default the function's.
    """

    function: Callable[..., Any] = attrs.field(validator=options.function)
    higher_is_better: bool = attrs.field(kw_only=True, validator=options.flag)
    takes: str | None = attrs.field(
        default=None, kw_only=True, validator=options.one_of("labels", "probabilities", "values") | options.none
    )
    name: str = attrs.field(
        default=attrs.Factory(lambda self: getattr(self.function, "__name__", "metric"), takes_self=True), kw_only=True
    )

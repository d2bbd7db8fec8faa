"""What it means for a sample to keep a row's prediction."""

from collections.abc import Callable
from typing import Any

import attrs
import numpy as np

from pellucid import Adapter, ModelError, OptionError
from pellucid.toolkit import check_repeatable, format_list, suggestion

_ROUNDING = 1e-3  # Of the width of a range.
_MAX_CHANGED_SHARE = 0.01  # Rounding may tip a few answers, but no more.


@attrs.frozen
class Outcomes:
    """A label must stay the same. A value must stay `within` a distance of the row's own, or in a (low, high) range."""

    within: Any = None
    output: Any = None

    def answers(self, adapter: Adapter, batch: Any) -> np.ndarray:
        """(rows,) labels or values."""
        if adapter.returns != "values":
            return adapter.labels(batch)
        values = adapter.predict(batch)
        names = adapter.name_outputs(values.shape[1])
        if self.within is None and self.output is None and adapter.scale == "logit":  # Of independent labels.
            return np.array(names, object)[values.argmax(axis=1)]
        if self.output is None and len(names) > 1:
            raise ModelError(
                f"The model has the outputs {format_list(names)}. Choose one with output=..., "
                "or if it is a classifier, "
                "pass returns='logits' or 'probabilities' to pellucid.adapt."
            )
        if self.output not in (None, *names, *range(len(names))):
            raise OptionError(f"The model has no output {self.output!r}. {suggestion(self.output, names)}")
        column = names.index(self.output) if self.output in names else self.output or 0
        if self.within is None and adapter.scale == "logit":
            return np.where(values[:, column] > 0, str(names[column]), f"not {names[column]}")
        return values[:, column]

    def range_of(self, prediction: Any) -> tuple[float, float] | None:
        if self.within is None:
            return None
        low, high = self.within if np.ndim(self.within) else (prediction - self.within, prediction + self.within)
        if not low <= prediction <= high:
            raise OptionError(
                f"A row's prediction is {prediction:.4g}, outside within={self.within}. Widen it, or leave it out."
            )
        return float(low), float(high)

    def kept(self, answers: np.ndarray, prediction: Any) -> np.ndarray:
        ends = self.range_of(prediction)
        return answers == prediction if ends is None else (answers >= ends[0]) & (answers <= ends[1])

    def check_model(
        self, adapter: Adapter, batch_of: Callable[[np.ndarray], Any], first: np.ndarray, rows: np.ndarray
    ) -> None:
        """Refuse a model that does not repeat its `first` answers for these rows."""
        check_repeatable(lambda some: self.answers(adapter, batch_of(some)), first, [rows], self._differ)

    def _differ(self, first: np.ndarray, again: np.ndarray) -> bool:
        if self.within is None:
            return are_too_many(first != again)
        width = np.ptp(np.nan_to_num(self.within)) if np.ndim(self.within) else self.within
        return are_too_many(np.abs(first - again) > _ROUNDING * min(width, np.abs(first).max()))


def are_too_many(has_changed: np.ndarray) -> bool:
    """Whether more answers have changed than rounding at the model's boundary explains."""
    return has_changed.sum() > _MAX_CHANGED_SHARE * len(has_changed)

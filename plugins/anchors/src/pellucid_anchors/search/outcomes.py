"""What it means for a sample to keep a row's prediction."""

from typing import Any

import attrs
import numpy as np

from pellucid import Adapter, ModelError, OptionError
from pellucid.toolkit import format_list, suggestion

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

    def check_steady(self, first: np.ndarray, again: np.ndarray) -> None:
        """Refuse a model that gave two answers for the same inputs."""
        if self.within is None:
            differ = first != again
        else:
            width = np.ptp(np.nan_to_num(self.within)) if np.ndim(self.within) else self.within
            differ = np.abs(first - again) > _ROUNDING * min(width, np.abs(first).max())
        refuse_unsteady(differ)


def refuse_unsteady(differ: np.ndarray) -> None:
    if differ.sum() > _MAX_CHANGED_SHARE * len(differ):
        raise ModelError(
            f"The model's answer changed between calls for {differ.sum()} of {len(differ)} inputs. Anchors need "
            "a steady model: turn off its randomness."
        )

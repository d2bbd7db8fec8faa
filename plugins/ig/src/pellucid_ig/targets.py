"""Which one number of each row's answer is explained."""

from typing import Any, Self

import attrs
import numpy as np

from pellucid import Adapter, OptionError
from pellucid.adapters import answers
from pellucid.data import as_array
from pellucid.toolkit import suggestion

SPACES = {"values": "prediction", "logits": "logit", "probabilities": "probability", "scores": "score"}


@attrs.frozen(eq=False)
class Targets:
    """For each row, `offset + sign * answer[column]`. With one output, the first class is its mirror."""

    labels: np.ndarray
    columns: np.ndarray
    signs: np.ndarray
    offsets: np.ndarray
    width: int

    @classmethod
    def of(cls, adapter: Adapter, outputs: np.ndarray, target: Any) -> Self:
        """`outputs` are the model's (rows, outputs) answers."""
        rows, width = outputs.shape
        if adapter.returns == "values":
            columns = _outputs(adapter, target, outputs.shape)
            labels = answers.label_array(adapter.name_outputs(width))[columns]
            return cls(labels, columns, np.ones(rows), np.zeros(rows), width)
        count = max(width, 2)
        predicted = answers.by_class(outputs, adapter.returns).argmax(axis=1)
        positions = predicted if target is None else adapter.class_positions(target, count, rows)
        mirrored = (positions == 0) & (width == 1)
        labels = answers.label_array(adapter.class_labels(count))[positions]
        offsets = np.where(mirrored & (adapter.returns == "probabilities"), 1.0, 0.0)
        return cls(labels, positions.clip(max=width - 1), np.where(mirrored, -1.0, 1.0), offsets, width)

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.labels[rows], self.columns[rows], self.signs[rows], self.offsets[rows], self.width)

    def pick(self, outputs: np.ndarray) -> np.ndarray:
        return self.offsets + self.signs * outputs[np.arange(len(outputs)), self.columns]

    def cotangent(self) -> np.ndarray:
        return (self.columns[:, None] == np.arange(self.width)) * self.signs[:, None]


def _outputs(adapter: Adapter, target: Any, shape: tuple[int, ...]) -> np.ndarray:
    names = adapter.name_outputs(shape[1])
    if target is None and shape[1] > 1:
        raise OptionError(
            f"The model returns shape {shape}. Choose an output with target=, or for a classifier pass "
            "returns='logits' or 'probabilities' to pellucid.adapt."
        )
    wanted = np.atleast_1d(as_array(target) if hasattr(target, "shape") else np.array(target or 0, object)).tolist()
    if len(wanted) not in (1, shape[0]):
        raise OptionError(f"target must be one output or one for each of the {shape[0]} rows, not {len(wanted)}.")
    for output in wanted:
        if output not in names and (isinstance(output, str) or output not in range(shape[1])):
            raise OptionError(
                f"The model returns shape {shape}, and has no output {output!r}. {suggestion(output, names)}"
            )
    return np.broadcast_to(
        [names.index(output) if output in names else int(output) for output in wanted], shape[0]
    ).copy()

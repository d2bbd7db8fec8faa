"""Which one number of each row's answer is explained."""

from typing import Any, Self

import attrs
import numpy as np

from pellucid.adapters import answers
from pellucid.adapters.base import Adapter
from pellucid.data import as_array
from pellucid.errors import OptionError
from pellucid.toolkit.messages import suggestion

_SPACES = {"values": "prediction", "logits": "logit", "probabilities": "probability", "scores": "score"}


@attrs.frozen(eq=False)
class Targets:
    """For each row, `offset + sign * answer[column]`. With one output, the first class is its mirror."""

    labels: np.ndarray
    columns: np.ndarray
    signs: np.ndarray
    offsets: np.ndarray
    width: int
    space: str  # The scale of the answers.

    @classmethod
    def of(cls, adapter: Adapter, outputs: np.ndarray, target: Any) -> Self:
        """`outputs` are the model's (rows, outputs) answers."""
        rows, width = outputs.shape
        space = cls.space_of(adapter)
        if adapter.returns == "values":
            if target is None and space == "logit":  # Of a classifier of many labels, the likeliest.
                target = outputs.argmax(axis=1)
            columns = _outputs(adapter, target, outputs.shape)
            labels = answers.label_array(adapter.name_outputs(width))[columns]
            return cls(labels, columns, np.ones(rows), np.zeros(rows), width, space)
        count = max(width, 2)
        predicted = answers.by_class(outputs, adapter.returns).argmax(axis=1)
        positions = predicted if target is None else adapter.class_positions(target, count, rows, may_be_position=True)
        mirrored = (positions == 0) & (width == 1)
        labels = answers.label_array(adapter.class_labels(count))[positions]
        offsets = np.where(mirrored & (adapter.returns == "probabilities"), 1.0, 0.0)
        return cls(labels, positions.clip(max=width - 1), np.where(mirrored, -1.0, 1.0), offsets, width, space)

    @staticmethod
    def space_of(adapter: Adapter) -> str:
        """The scale of the model's own answers."""
        return adapter.scale or _SPACES[adapter.returns]

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        by_row = {name: getattr(self, name)[rows] for name in ("labels", "columns", "signs", "offsets")}
        return attrs.evolve(self, **by_row)

    def fields(self) -> dict[str, Any]:
        """What an `Attribution` says of its one output."""
        labels = self.labels.tolist()
        name = labels[0] if len(set(labels)) == 1 else "target"
        return {"output_names": (name,), "targets": self.labels, "space": self.space}

    def pick(self, outputs: np.ndarray) -> np.ndarray:
        """(rows,): the explained number of each answer."""
        return self.offsets + self.signs * outputs[np.arange(len(outputs)), self.columns]

    def cotangent(self) -> np.ndarray:
        """(rows, outputs): the gradient of `pick`."""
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

"""Every counterfactual of a result beside its original, for other models to judge."""

from typing import Any, Self

import attrs
import numpy as np

import pellucid
from pellucid import Counterfactual, Counterfactuals, DataError, OptionError
from pellucid.data import ImageLayout, as_array


@attrs.frozen(eq=False)
class Pairs:
    """Images that the model put in their target class from the start are left out: nothing flipped."""

    originals: np.ndarray  # (images, ...)
    instances: np.ndarray  # (counterfactuals, ...)
    owners: np.ndarray  # For each counterfactual: its image and its target.
    targets: np.ndarray
    layout: ImageLayout
    value_range: tuple[Any, Any]
    left: np.ndarray  # If its target is any class but one, such as "not 8": that class. Otherwise None.
    ignored: np.ndarray | None = None  # Each original, after edits that leave the model's answer where it was.

    @classmethod
    def of(cls, result: Counterfactuals) -> Self:
        if not isinstance(result, Counterfactuals):
            raise OptionError(f"This takes the Counterfactuals that explain returns, not a {type(result).__name__}.")
        if result.layout is None or result.value_range is None:
            raise OptionError("This takes counterfactuals of images. For a table, see result.summary().")
        flipped = [number for number, row in enumerate(result) if _has_flipped(row)]
        if not flipped:
            raise DataError("No image of the result has a counterfactual, so there is nothing to measure.")
        owners = np.repeat(flipped, [len(result[number].instances) for number in flipped])
        return cls(
            np.stack([as_array(row.original) for row in result]),
            np.concatenate([as_array(result[number].instances) for number in flipped]),
            owners,
            np.array([row.predictions.tolist()[0] if row.found else None for row in result], object)[owners],
            result.layout,
            result.value_range,
            np.array([_left_class(row) for row in result], object)[owners],
            np.stack([row.extras["ignored"] for row in result]) if "ignored" in result[0].extras else None,
        )

    def reach(self, labels: np.ndarray) -> np.ndarray:
        """Whether each of these labels, one for each counterfactual, is what that one aimed at."""
        aims_away = np.array([label is not None for label in self.left])
        return np.where(aims_away, labels != self.left, labels == self.targets)

    def values(self, model: Any) -> tuple[np.ndarray, np.ndarray]:
        """A model's outputs for the originals and for the counterfactuals."""
        adapter = pellucid.adapt(model)
        return adapter.outputs(self.originals), adapter.outputs(self.instances)

    def labels(self, model: Any) -> tuple[np.ndarray, np.ndarray]:
        """A classifier's labels for each counterfactual's original, and for the counterfactual."""
        adapter = pellucid.adapt(model)
        return adapter.labels(self.originals)[self.owners], adapter.labels(self.instances)


def _has_flipped(row: Counterfactual) -> bool:
    """A target such as "not 8" is no class, so the answer's own class is compared."""
    return row.found and row.reason is None and row.original_prediction != row.predictions.tolist()[0]


def _left_class(row: Counterfactual) -> Any:
    return row.original_prediction if row.target == f"not {row.original_prediction}" else None

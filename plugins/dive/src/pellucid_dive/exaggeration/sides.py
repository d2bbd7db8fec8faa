"""The two sides between which images are moved: one class, and all the others."""

from typing import Any, Self

import attrs
import numpy as np

from pellucid import Adapter, OptionError
from pellucid.data import as_array
from pellucid.toolkit import format_list


@attrs.frozen
class Sides:
    """Side 1 is the class at `position`, and side 0 is the rest."""

    classes: tuple[Any, ...]
    position: int

    @classmethod
    def of(cls, adapter: Adapter, class_count: int, label: Any) -> Self:
        classes = adapter.class_labels(class_count)
        if label is not None:
            return cls(classes, int(adapter.class_positions(label, class_count, 1)[0]))
        if class_count > 2:
            raise OptionError(
                f"The model has {class_count} classes, and progressive-exaggeration sets one against the rest. "
                f"Choose it, as in label={classes[-1]!r}. To move between any two classes, use dive."
            )
        return cls(classes, 1)

    @property
    def names(self) -> tuple[Any, Any]:
        label = self.classes[self.position]
        rest = self.classes[1 - self.position] if len(self.classes) == 2 else f"not {label}"
        return rest, label

    def shares(self, probabilities: np.ndarray) -> np.ndarray:
        """(images, 2): the probability of each side, from those of the classes."""
        rest = np.delete(probabilities, self.position, axis=1).sum(axis=1)
        return np.stack([rest, probabilities[:, self.position]], axis=1)

    def of_images(self, probabilities: np.ndarray) -> np.ndarray:
        """The side of each image's likeliest class."""
        return (probabilities.argmax(axis=1) == self.position).astype(int)

    def targets(self, adapter: Adapter, target: Any, probabilities: np.ndarray) -> np.ndarray:
        """The side that each image should reach. By default it is the one that the image is not on."""
        if target is None:
            return 1 - self.of_images(probabilities)
        rest, label = self.names
        wanted = np.atleast_1d(np.asarray(as_array(target) if hasattr(target, "shape") else target, object))
        is_rest = np.array([len(self.classes) > 2 and isinstance(name, str) and name == rest for name in wanted])
        named = [label if to_rest else name for name, to_rest in zip(wanted, is_rest, strict=True)]
        positions = adapter.class_positions(named, len(self.classes), len(probabilities))
        others = np.unique(positions[positions != self.position])
        if len(self.classes) > 2 and len(others):
            raise OptionError(
                f"This generator moves images between {format_list([label])} and {rest!r}, and cannot aim at "
                f"{format_list([self.classes[other] for other in others])}. Fit another with that label, or use dive."
            )
        return ((positions == self.position) & ~is_rest).astype(int)

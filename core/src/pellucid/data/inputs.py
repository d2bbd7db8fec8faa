"""All that one call of a network takes: several inputs, and extra arguments."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np

from pellucid.errors import DataError


@attrs.frozen(eq=False)
class Inputs:
    """Arrays with a row for each example. The first `explained` are the inputs proper, and the rest stay fixed.

    A name is a keyword, or None for a positional argument. `constants` are keywords that are the same for all rows.
    """

    arrays: tuple[np.ndarray, ...]
    names: tuple[str | None, ...]
    explained: int
    constants: Mapping[str, Any] = attrs.Factory(dict)
    weight: int = 1  # How many numbers each one here becomes at once inside the network, as a token does.
    padded: bool = False  # Whether texts were padded only to fit one array, where `attention_mask` is 0.

    def __attrs_post_init__(self) -> None:
        if len(lengths := {array.shape[:1] for array in self.arrays}) != 1 or lengths == {()}:
            shapes = ", ".join(str(array.shape) for array in self.arrays)
            raise DataError(f"Every input and extra argument needs one entry a row, but their shapes are {shapes}.")

    def __len__(self) -> int:
        return len(self.arrays[0])

    def __getitem__(self, rows: slice | np.ndarray) -> Self:
        return attrs.evolve(self, arrays=tuple(array[rows] for array in self.arrays))

    @property
    def row_size(self) -> int:
        return self.weight * sum(math.prod(array.shape[1:]) for array in self.arrays)

    @property
    def lengths(self) -> np.ndarray:
        """Each text's number of tokens. Without padding they are all alike, and given as 0."""
        return self._mask.sum(axis=1) if self.padded else np.zeros(len(self), int)

    def unpadded(self) -> Self:
        """Rows of one length, each as the model would get it alone."""
        if not self.padded:
            return self
        mask = self._mask
        arrays = [a[mask].reshape(len(a), -1) if a.shape == mask.shape else a for a in self.arrays]
        place = self.names.index("attention_mask")
        arrays[place] = arrays[place].clip(min=0)  # The tokenizer's own padding stays.
        return attrs.evolve(self, arrays=tuple(arrays), padded=False)

    @property
    def _mask(self) -> np.ndarray:
        return self.arrays[self.names.index("attention_mask")] != 0

    def replaced(self, explained: Sequence[np.ndarray]) -> Self:
        """The same extra arguments, with other inputs."""
        return attrs.evolve(self, arrays=(*explained, *self.arrays[self.explained :]))

    def arranged(self, values: Sequence[Any]) -> tuple[list[Any], dict[str, Any]]:
        """Something for each array, as the positional and the keyword arguments of a call."""
        named = list(zip(self.names, values, strict=True))
        arguments = [value for name, value in named if name is None]
        keywords = {name: value for name, value in named if name}
        return arguments, keywords | dict(self.constants)

"""Attributions to a network's several inputs."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import attrs
import numpy as np

from pellucid.data.images.layout import ImageLayout
from pellucid.errors import OptionError
from pellucid.results.attribution.result import Attribution
from pellucid.storage.records import record
from pellucid.toolkit.messages import suggestion


@record
@attrs.frozen(eq=False, repr=False, kw_only=True)
class InputsAttribution(Attribution):
    """The `Attribution` of several inputs, whose features are laid end to end.

    Attributes:
        shapes: The shape of each input, by its position or name.
        input_columns: For each input that is a table or a sequence, the names of its columns.
    """

    shown_by: ClassVar[str] = "shapes"

    shapes: dict[Any, tuple[int, ...]]
    input_columns: dict[Any, tuple[Any, ...]] | None = None

    @property
    def parts(self) -> dict[Any, np.ndarray]:
        """The values of each of several inputs in its own shape, by its position or name."""
        pieces = self._split(self.flat_values)
        return {name: piece.reshape(len(self), *self.shapes[name], -1) for name, piece in pieces.items()}

    def part(self, name: Any) -> Attribution:
        """The result for one input, by its position or name. The others' values are in its `residual`."""
        if name not in self.shapes:
            raise OptionError(f"The result has no input {name!r}. {suggestion(name, self.shapes)}")
        shape = self.shapes[name]
        data = None if self.data is None else self._split(self.data)[name].reshape(len(self), *shape)
        columns = (self.input_columns or {}).get(name)
        form: dict[str, Any]
        if len(shape) == 1:
            form = {"feature_names": tuple(self._names_of(name))}
        elif columns:
            form = {"variables": columns, "steps_last": len(columns) != shape[-1]}
        else:
            form = {"layout": None if data is None else ImageLayout.if_images(data, None)}
        return self._as_other_kind(values=self.parts[name], data=data, **form)

    def names(self, row: int) -> list[Any]:
        return [feature for name in self.shapes for feature in self._names_of(name)]

    def _names_of(self, name: Any) -> Sequence[Any]:
        shape = self.shapes[name]
        columns = (self.input_columns or {}).get(name)
        return columns if columns and len(shape) == 1 else [f"{name}{list(index)}" for index in np.ndindex(shape)]

    def _split(self, features: np.ndarray) -> dict[Any, np.ndarray]:
        ends = np.cumsum([math.prod(shape) for shape in self.shapes.values()])
        return dict(zip(self.shapes, np.split(features, ends[:-1], axis=1), strict=True))

"""The places in a network at which its gradients can be taken."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from pellucid.errors import ModelError

if TYPE_CHECKING:
    from pellucid.adapters.networks.adapter import NetworkAdapter

Layers = str | tuple[str, ...] | None


class Site(Protocol):
    """A place in a network, its inputs or one side of a layer, bound to a batch of rows.

    What flows through it is one flat (rows, size) matrix of at least float32, in `framework`'s own type and on the
    model's device. `rows` says for each point whose other arguments it runs with.
    """

    framework: str  # "torch", "tensorflow" or "numpy"
    values: Any
    shapes: list[tuple[int, ...]]  # Of the parts that a row of `values` is made of.
    precision: float  # The relative rounding error of the model's arithmetic.

    def observed_outputs(self) -> np.ndarray:
        """For a layer's site, (rows, outputs): the model's answers in the pass that gave `values`."""

    def outputs(self, rows: np.ndarray, points: Any) -> np.ndarray:
        """(points, outputs): the model's answers with `points` flowing through."""

    def gradients(self, rows: np.ndarray, points: Any, cotangent: np.ndarray) -> Any:
        """The gradient of `sum(outputs * cotangent)` for `points`."""


class ArraySite:
    """The input of a network that offers only `call` and `pull_back`."""

    framework = "numpy"
    precision = float(np.finfo(np.float32).eps)

    def __init__(self, adapter: "NetworkAdapter", x: np.ndarray) -> None:
        self.adapter = adapter
        self.shapes = [x.shape[1:]]
        self.values = x.reshape(len(x), -1).astype(float)

    def observed_outputs(self) -> np.ndarray:
        return self.outputs(np.arange(len(self.values)), self.values)

    def outputs(self, rows: np.ndarray, points: np.ndarray) -> np.ndarray:
        return self.adapter.predict(points.reshape(-1, *self.shapes[0]))

    def gradients(self, rows: np.ndarray, points: np.ndarray, cotangent: np.ndarray) -> np.ndarray:
        return self.adapter.vjp(points.reshape(-1, *self.shapes[0]), cotangent).reshape(points.shape)


def split_sizes(shapes: Sequence[tuple[int, ...]]) -> list[int]:
    return [math.prod(shape) for shape in shapes]


def layer_names(layer: Layers) -> tuple[str, ...]:
    return (layer,) if isinstance(layer, str) else layer or ()


def followed_inputs(layer: Layers, are_floats: Sequence[bool]) -> list[int]:
    """The positions of the inputs that are parts of a site."""
    if isinstance(layer, str):
        return []
    return [position for position, is_float in enumerate(are_floats) if is_float or layer is None]


def check_calls(layer: Layers, calls: int) -> None:
    """Refuse layers that did not run, and a single one that ran more than once."""
    if not calls:
        raise ModelError(f"The layer {layer!r} never runs on this input. Choose one that the model calls.")
    if calls > 1 and isinstance(layer, str):
        raise ModelError(f"The layer {layer!r} runs {calls} times in one call of the model. Choose one that runs once.")


def check_flow(layer: Layers, shape: tuple[int, ...], floating: bool, rows: int) -> None:
    """Refuse what cannot be followed along a path, row by row."""
    if not floating:
        raise ModelError(f"Integers flow through that side of {layer!r}, and have no gradient. Take its output.")
    if shape[:1] != (rows,):
        raise ModelError(f"The layer {layer!r} gives shape {shape} for {rows} rows. Choose one that keeps rows first.")

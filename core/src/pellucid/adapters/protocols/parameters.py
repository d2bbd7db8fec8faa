"""Networks that give each example's gradient for their parameters."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pellucid.adapters.protocols.base import AdapterProtocol
from pellucid.data.inputs import Inputs
from pellucid.errors import ModelError

# From a batch's (rows, outputs) answers to the gradient of each row's loss for them.
Cotangent = Callable[[np.ndarray], np.ndarray]


class Factors(NamedTuple):
    """The gradients of some parameters, a row for each example: `left`, or the outer product of `left` and `right`."""

    left: np.ndarray
    right: np.ndarray | None = None


class ParameterModel(AdapterProtocol):
    """A `NetworkAdapter` offers the gradients of its parameters by defining these methods.

    A method asks `ParameterModel.behind(adapter).parameter_count(None)`.
    """

    __slots__ = ()

    def parameter_gradients(self, inputs: Inputs, cotangent: Cotangent, layers: Sequence[str] | None) -> list[Factors]:
        """Each row's own gradient for the parameters of these layers; by default for all that can be trained."""
        raise ModelError("This model has no gradients for its parameters.")

    def parameter_count(self, layers: Sequence[str] | None) -> int:
        """How many numbers such a gradient has."""
        raise ModelError("This model has no gradients for its parameters.")

    def loss_gradient(self, loss: Callable[[Any, Any], Any], outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        """For each row alone, the gradient for its outputs of a loss in the model's framework and its order."""
        raise ModelError("This model cannot differentiate a loss.")

"""Keras models on the torch back end. They are torch modules, but keep Keras's names and ways of calling."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar

import attrs
import numpy as np
from torch import nn

from pellucid.adapters.keras import structure
from pellucid.adapters.torch.adapter import TorchAdapter
from pellucid.data.inputs import Inputs
from pellucid.errors import ModelError


@attrs.frozen(eq=False, repr=False)
class KerasOnTorchAdapter(TorchAdapter):
    # Keras reads its weights through variables of its own, so torch cannot swap them for others.
    takes_shortcuts: ClassVar[bool] = False

    @property
    def takes_integers(self) -> bool:
        return structure.takes_integers(self.model)

    @property
    def infers_mask(self) -> bool:
        return any(layer.mask_zero for layer in self.embeddings())

    def are_tokens(self, array: np.ndarray) -> bool:
        return super().are_tokens(array) or (array.dtype.kind in "iu" and bool(self.embeddings()))

    def inputs(self, X: Any, extra: Any = None) -> Inputs:
        return super().inputs(structure.as_arguments(self.model, X), extra)

    def ask(self, function: Callable[[Any], Any], X: Any) -> Iterator[tuple[Any, int]]:
        return super().ask(function, self.inputs(X))

    def layers(self) -> dict[str, Any]:
        return structure.layers(self.model)

    def embeddings(self) -> list[Any]:
        return structure.embeddings(self.model)

    def multiplications_of(self, layer: Any, shape: tuple[int, ...]) -> float:
        return structure.multiplications(layer, shape)

    def chosen_parameters(self, layers: Sequence[str] | None) -> dict[str, nn.Parameter]:
        owners = [self.model] if layers is None else [self.layers()[name] for name in layers]
        parameters = {str(id(weight)): weight.value for owner in owners for weight in owner.trainable_weights}
        if not parameters:
            raise ModelError("There are no parameters to compare by. Choose layers that have trainable weights.")
        return parameters

    def loss_gradient(self, loss: Callable[[Any, Any], Any], outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        return super().loss_gradient(lambda given, wanted: loss(wanted, given), outputs, y)

    def invoke(self, model: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        output = structure.call(model, arguments, keywords)
        return structure.named_outputs(model, output) if isinstance(self.output, str) else output

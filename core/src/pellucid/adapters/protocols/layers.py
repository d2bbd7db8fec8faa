"""Networks that show their inner layers."""

import re
from typing import Any, NamedTuple

from pellucid.adapters.protocols.base import AdapterProtocol
from pellucid.data.inputs import Inputs
from pellucid.errors import OptionError
from pellucid.toolkit.messages import suggestion

_SEQUENCE_LAYERS = re.compile("LSTM|GRU|RNN|Conv1[dD]|TransformerEncoder")


class LayerCall(NamedTuple):
    name: str
    shape: tuple[int, ...]  # Of its output, for the whole batch.
    multiplications: float  # With its own weights.


class LayerModel(AdapterProtocol):
    """A `NetworkAdapter` offers its layers by defining `layers`, `layer_calls` and its own `site`.

    A method asks `LayerModel.behind(adapter).layers()`.
    """

    __slots__ = ()

    def layers(self) -> dict[str, Any]:
        """The inner layers by name."""
        return {}

    def layer_calls(self, inputs: Inputs) -> list[LayerCall]:
        """The layers that give floats for these inputs, in the order in which they finish. One may come twice."""
        return []

    def embeddings(self) -> list[Any]:
        """The layers that look up vectors for tokens or categories."""
        return []

    def embedding(self) -> Any:
        """The layer that turns tokens into vectors, if it is clear which that is."""
        embeddings = self.embeddings()
        return embeddings[0] if len(embeddings) == 1 else None

    def layer_name(self, layer: Any) -> str:
        """The name of a layer that is given by name or as itself."""
        layers = self.layers()
        for name, candidate in layers.items():
            if candidate is layer or (isinstance(layer, str) and name == layer):
                return name
        if isinstance(layer, str):
            raise OptionError(f"The model has no layer {layer!r}. {suggestion(layer, layers)}")
        raise OptionError(f"This {type(layer).__name__} is not a layer of the model. Pass one of its own, or its name.")

    @property
    def reads_sequences(self) -> bool:
        """Whether the layers show that the model takes sequences."""
        kinds = " ".join(type(layer).__name__ for layer in self.layers().values())
        return bool(_SEQUENCE_LAYERS.search(kinds)) and "conv2d" not in kinds.lower()

    @property
    def sequence_channels(self) -> int | None:
        """How many variables the model's first layer convolves over time, if it does."""
        return None

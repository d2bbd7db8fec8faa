"""Models with gradients: for their inputs, their inner layers and their parameters."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import attrs
import numpy as np

from pellucid.adapters import answers
from pellucid.adapters.base import Adapter
from pellucid.adapters.networks.arguments import as_argument, explained_and_fixed
from pellucid.adapters.networks.sites import ArraySite, Layers, Site
from pellucid.adapters.networks.tokenizing import TokenizingAdapter
from pellucid.data import batches
from pellucid.data.inputs import Inputs
from pellucid.errors import ModelError, OptionError, suggestion

_TOKEN_WEIGHT = 256  # About how many numbers an embedding makes of one token.
_GPU_FACTOR = 16  # How much larger a batch is on a GPU, which small ones leave idle.
_SEQUENCE_LAYERS = re.compile("LSTM|GRU|RNN|Conv1[dD]|TransformerEncoder")


class Factors(NamedTuple):
    """The gradients of some parameters, a row for each example: `left`, or the outer product of `left` and `right`."""

    left: np.ndarray
    right: np.ndarray | None = None


class LayerCall(NamedTuple):
    name: str
    shape: tuple[int, ...]  # Of its output, for the whole batch.
    multiplications: float  # With its own weights.


class LayerGradients(NamedTuple):
    outputs: np.ndarray
    activations: np.ndarray
    gradients: np.ndarray


# From a batch's (rows, outputs) answers to the gradient of each row's loss for them.
Cotangent = Callable[[np.ndarray], np.ndarray]


@attrs.frozen(eq=False, repr=False)
class NetworkAdapter(TokenizingAdapter):
    """A subclass defines `call` and `pull_back`. To offer layers and parameters, it defines their methods too."""

    # A network's activations are far larger than its input.
    max_rows: ClassVar[int] = 2**13
    max_cells: ClassVar[int] = 2**19

    activation: str | None = attrs.field(default=None, kw_only=True)  # The space that the logits are taken to.

    @classmethod
    def of(cls, adapter: Adapter) -> "NetworkAdapter":
        """`adapter` itself, if it is one of a network."""
        if not isinstance(adapter, NetworkAdapter):
            raise ModelError(f"An adapter that offers gradients must derive from NetworkAdapter; {adapter!r} does not.")
        return adapter

    def pull_back(self, batch: np.ndarray, cotangent: np.ndarray) -> Any:
        """The gradient of `sum(call(batch) * cotangent)` for one batch."""
        raise NotImplementedError(f"{type(self).__name__} must define pull_back")

    @property
    def capabilities(self) -> frozenset[str]:
        if self.returns == "labels":
            return super().capabilities
        if type(self).parameter_gradients is NetworkAdapter.parameter_gradients:
            return super().capabilities | {"gradient"}
        return super().capabilities | {"gradient", "parameters"}

    @property
    def device(self) -> str:
        """The torch device on which `forward` is best given its input."""
        return "cpu"

    def rows_per_call(self, cells_per_row: int) -> int:
        return self.batch_size or super().rows_per_call(cells_per_row) * (1 if self.device == "cpu" else _GPU_FACTOR)

    def ask(self, function: Callable[[Any], Any], X: Any) -> Iterator[tuple[Any, int]]:
        several = isinstance(X, Mapping) or (isinstance(X, tuple) and all(hasattr(part, "shape") for part in X))
        if several or self.tokenizer is not None:
            X = self.inputs(X)
        if isinstance(X, Inputs) and X.padded:
            return iter([(self._ask_by_length(function, X), len(X))])
        if isinstance(X, Inputs) and X.names == (None,) and X.weight == 1 and not X.constants:
            X = X.arrays[0]  # An adapter of one plain input need not know of `Inputs`.
        return super().ask(function, X)

    def _ask_by_length(self, function: Callable[[Any], Any], inputs: Inputs) -> np.ndarray:
        """Padding moves positions or ends in some models, whichever side it is on. Texts of one length need none."""
        lengths = inputs.lengths
        groups = [np.flatnonzero(lengths == length) for length in np.unique(lengths)]
        parts = []
        for rows in groups:
            for answer, count in self.ask(function, inputs[rows].unpadded()):
                array = batches.as_array(answer)
                parts.append(array[None] if count == 1 and array.shape[:1] != (1,) else array)  # After squeeze().
        original_order = np.argsort(np.concatenate(groups))
        return np.concatenate(parts)[original_order]

    def inputs(self, X: Any, extra: Any = None) -> Inputs:
        """A batch as arrays. `X` is one input, a tuple or dict of several, or texts; `extra` a tuple or dict."""
        if isinstance(X, Inputs):
            return X
        strings = self.as_texts(X)
        padded = strings is not None and self.tokenizer is not None
        if strings is not None:
            X = self.tokenised(strings) if padded else np.array(strings, object)

        explained, fixed = explained_and_fixed(X, extra)
        if len(explained) == 1:
            name, value = explained[0]
            explained = [(name, batches.aligned(value, self.feature_names, self.width))]
        rows = batches.length(explained[0][1])

        names = [name for name, _ in explained]
        arrays = [as_argument(value) for _, value in explained]
        constants = {}
        for name, value in fixed:
            if name and np.ndim(value) == 0:
                constants[name] = value
                continue
            array = as_argument(value)
            if array.shape[:1] == (1,):  # One entry serves every row.
                array = np.broadcast_to(array, (rows, *array.shape[1:]))
            names.append(name)
            arrays.append(array)
        weight = _TOKEN_WEIGHT if self.are_tokens(arrays[0]) else 1
        return Inputs(tuple(arrays), tuple(names), len(explained), constants, weight, padded)

    def are_tokens(self, array: np.ndarray) -> bool:
        """Whether the model looks these values up, so that they have no gradient."""
        return array.dtype.kind in "OUS"

    @property
    def takes_integers(self) -> bool:
        """Whether the model declares its input as integers, such as the bytes of pixels, which have no gradient."""
        return False

    @property
    def infers_mask(self) -> bool:
        """Whether the model makes its own mask from the tokens, so that other tokens would bring another mask."""
        return False

    def vjp(self, X: Any, cotangent: Any) -> np.ndarray:
        """The gradient of `sum(predict(X) * cotangent)`, in the shape of `X`."""
        order = batches.column_order(X, self.feature_names)
        x = batches.as_numbers(batches.aligned(X, self.feature_names, self.width))
        x = x if x.dtype.kind == "f" else x.astype(np.float64)
        cotangent = batches.as_array(cotangent)

        def batch_gradient(part: slice) -> np.ndarray:
            with self.sending(part.stop - part.start):
                return answers.gradient(self.pull_back(x[part], cotangent[part]))

        batcher = batches.Batcher(self.rows_per_call(batches.row_size(x)))
        parts = list(batcher.each(batches.length(x), batch_gradient))
        if order is None:
            return np.concatenate(parts)
        gradient = np.zeros(X.shape)
        gradient[:, order] = np.concatenate(parts)
        return gradient

    def forward(self, x: Any) -> Any:
        """`predict` from a torch tensor to a torch tensor that can be differentiated once, whatever the framework."""
        from pellucid.adapters.networks.bridge import Bridge

        return Bridge.apply(x, self.predict, self.vjp)

    def log_probabilities(self, x: Any) -> Any:
        """`forward` as (rows, classes) log-probabilities.

        A probability that has rounded to 1 has no gradient, so the logits behind it are used where they can be had.
        """
        from pellucid.adapters.networks.bridge import log_probabilities

        source = self.logit_form() if self.returns == "probabilities" else self
        return log_probabilities(source.forward(x), source.returns)

    def logit_form(self) -> Self:
        """For a model that returns probabilities: an adapter of its logits, if the framework can reach them."""
        return self

    def in_space(self, space: str) -> Self:
        """For a classifier: an adapter whose answers are the "probability" or the "log-probability" of each class."""
        if "probabilities" not in self.capabilities or not self.has_several_answers:
            raise ModelError(
                f"The {space} needs a torch or Keras classifier, with returns='logits' or 'probabilities'."
            )
        source = self.logit_form() if self.returns == "probabilities" else self
        returns = "probabilities" if space == "probability" else "logits"
        return attrs.evolve(source, returns=returns, activation=space, scale=space)

    def layers(self) -> dict[str, Any]:
        """The inner layers by name."""
        return {}

    def layer_calls(self, inputs: Inputs) -> list[LayerCall]:
        """The layers that give floats for these inputs, in the order in which they finish. One may come twice."""
        return []

    def multiplications(self, example: Any) -> float | None:
        calls = self.layer_calls(self.inputs(example).unpadded())
        return sum(call.multiplications for call in calls) or None

    @property
    def reads_sequences(self) -> bool:
        kinds = " ".join(type(layer).__name__ for layer in self.layers().values())
        return bool(_SEQUENCE_LAYERS.search(kinds)) and "conv2d" not in kinds.lower()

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

    def site(self, inputs: Inputs, layer: Layers = None, side: str = "output") -> Site:
        """The inputs, or the "input" or "output" `side` of a named layer, for one batch.

        With a tuple of names, the site's parts are the inputs that are floats, and then each call of those layers.
        """
        if len(inputs.arrays) > 1:
            raise ModelError(f"{type(self).__name__} takes one input and no extra arguments.")
        return ArraySite(self, inputs.arrays[0])

    def layer_gradients(self, inputs: Inputs, layer: str, cotangent: Cotangent) -> LayerGradients:
        """The model's answers, a layer's output, and the gradient there of the answers times their `cotangent`."""
        site = self.site(inputs, layer)
        rows = np.arange(len(inputs))
        outputs = site.outputs(rows, site.values)
        gradients = answers.gradient(site.gradients(rows, site.values, cotangent(outputs)))
        shape = len(rows), *site.shapes[0]
        return LayerGradients(outputs, batches.as_array(site.values).reshape(shape), gradients.reshape(shape))

    def parameter_gradients(self, inputs: Inputs, cotangent: Cotangent, layers: Sequence[str] | None) -> list[Factors]:
        """Each row's own gradient for the parameters of these layers; by default for all that can be trained."""
        raise ModelError(f"{type(self).__name__} has no gradients for its parameters.")

    def parameter_count(self, layers: Sequence[str] | None) -> int:
        """How many numbers such a gradient has."""
        raise ModelError(f"{type(self).__name__} has no gradients for its parameters.")

    def loss_gradient(self, loss: Callable[[Any, Any], Any], outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        """For each row alone, the gradient for its outputs of a loss in the model's framework and its order."""
        raise ModelError(f"{type(self).__name__} cannot differentiate a loss.")

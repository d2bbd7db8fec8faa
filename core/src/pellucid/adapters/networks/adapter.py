"""Models with gradients."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, Self

import attrs
import numpy as np

from pellucid.adapters import answers
from pellucid.adapters.base import Adapter
from pellucid.adapters.networks.arguments import as_argument, explained_and_fixed
from pellucid.adapters.networks.sites import ArraySite, Layers, Site
from pellucid.adapters.protocols.base import is_default
from pellucid.adapters.protocols.layers import LayerModel
from pellucid.adapters.protocols.parameters import Cotangent, ParameterModel
from pellucid.adapters.protocols.texts import TextModel
from pellucid.data import batches
from pellucid.data.inputs import Inputs
from pellucid.errors import ModelError

_TOKEN_WEIGHT = 256  # About how many numbers an embedding makes of one token.
_GPU_FACTOR = 16  # How much larger a batch is on a GPU, which small ones leave idle.


class LayerGradients(NamedTuple):
    outputs: np.ndarray
    activations: np.ndarray
    gradients: np.ndarray


@attrs.frozen(eq=False, repr=False)
class NetworkAdapter(Adapter):
    """A model with gradients. A subclass defines `call` and `pull_back`; `LayerModel` and `ParameterModel` add more."""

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
        if is_default(ParameterModel.behind(self).parameter_gradients, ParameterModel.parameter_gradients):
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
        if several:
            X = self.inputs(X)
        if isinstance(X, Inputs) and X.names == (None,) and X.weight == 1 and not X.constants:
            X = X.arrays[0]  # An adapter of one plain input need not know of `Inputs`.
        return super().ask(function, X)

    def inputs(self, X: Any, extra: Any = None) -> Inputs:
        """A batch as arrays. `X` is one input, a tuple or dict of several, or texts; `extra` a tuple or dict."""
        if isinstance(X, Inputs):
            return X
        strings = TextModel.behind(self).as_texts(X)
        return self._of_arguments(X, extra) if strings is None else self._of_texts(strings, extra)

    def _of_texts(self, strings: list[str], extra: Any) -> Inputs:
        return self._of_arguments(np.array(strings, object), extra)

    def _of_arguments(self, X: Any, extra: Any) -> Inputs:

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
        return Inputs(tuple(arrays), tuple(names), len(explained), constants, weight)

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

    def multiplications(self, example: Any) -> float | None:
        calls = LayerModel.behind(self).layer_calls(self.inputs(example).unpadded())
        return sum(call.multiplications for call in calls) or None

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

"""The adapter of Keras and TensorFlow models."""

import contextlib
import functools
import re
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, Self

import attrs
import keras
import numpy as np
import tensorflow as tf

from pellucid.adapters import answers
from pellucid.adapters.keras import structure
from pellucid.adapters.networks.sites import Layers, Site
from pellucid.adapters.networks.tokenizing import TokenizingAdapter
from pellucid.adapters.protocols.layers import LayerCall, LayerModel
from pellucid.adapters.protocols.parameters import Cotangent, Factors, ParameterModel
from pellucid.adapters.tensorflow.site import TensorFlowSite, intercepting, pulled_back
from pellucid.data import batches
from pellucid.data.inputs import Inputs
from pellucid.errors import ModelError

_TINY = 1e-30  # Added to a probability before its logarithm. Its reciprocal still fits in float32.


class _Traces(dict[Any, Callable[..., Any]]):
    """Traced functions. They cannot be pickled, so each worker traces its own."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Traces, ()


@attrs.frozen(eq=False, repr=False)
class TensorFlowAdapter(TokenizingAdapter, LayerModel, ParameterModel):
    has_several_answers: ClassVar[bool] = True

    traces: _Traces = attrs.field(factory=_Traces, kw_only=True)
    undo_activation: bool = attrs.field(default=False, kw_only=True)

    def logit_form(self) -> Self:
        return attrs.evolve(self, returns="logits", undo_activation=True)

    def are_tokens(self, array: np.ndarray) -> bool:
        return super().are_tokens(array) or (array.dtype.kind in "iu" and bool(structure.embeddings(self.model)))

    @property
    def takes_integers(self) -> bool:
        return structure.takes_integers(self.model)

    @property
    def infers_mask(self) -> bool:
        return any(layer.mask_zero for layer in structure.embeddings(self.model))

    def inputs(self, X: Any, extra: Any = None) -> Inputs:
        return super().inputs(structure.as_arguments(self.model, X), extra)

    def ask(self, function: Callable[[Any], Any], X: Any) -> Any:
        return super().ask(function, self.inputs(X))

    def call(self, batch: Any) -> Any:
        inputs = self.inputs(batch)
        return self.traced("call", inputs, lambda *tensors: self.run(inputs, tensors), *self.tensors(inputs))

    def pull_back(self, batch: np.ndarray, cotangent: np.ndarray) -> Any:
        inputs = Inputs((batch,), (None,), 1)
        (x,) = self.tensors(inputs)
        if not x.dtype.is_floating:
            raise ModelError(f"The network takes {x.dtype.name}, which has no gradient. Give it a float input.")
        function = functools.partial(pulled_back, lambda x: self.run(inputs, [x]))
        return self.traced("pull back", inputs, function, x, tf.constant(cotangent, tf.float64))

    def layers(self) -> dict[str, Any]:
        return structure.layers(self.model)

    def embeddings(self) -> list[Any]:
        return structure.embeddings(self.model)

    def layer_calls(self, inputs: Inputs) -> list[LayerCall]:
        seen = []

        def note(name: str, layer: Any, output: tf.Tensor) -> tf.Tensor:
            if isinstance(output, tf.Tensor) and output.dtype.is_floating:
                seen.append(LayerCall(name, tuple(output.shape), structure.multiplications(layer, tuple(output.shape))))
            return output

        with contextlib.ExitStack() as hooks, self.sending(len(inputs)):
            for name, layer in self.layers().items():
                hooks.enter_context(intercepting(layer, "output", functools.partial(note, name, layer)))
            self.run(inputs, self.tensors(inputs))
        return seen

    def words(self, text: str) -> tuple[np.ndarray, np.ndarray]:
        """A model that takes strings has a layer that splits them. It is asked how many tokens each word makes."""
        if self.tokenizer is not None:
            return super().words(text)
        splitters = [layer for layer in self.layers().values() if isinstance(layer, keras.layers.TextVectorization)]
        if len(splitters) != 1 or splitters[0].get_config()["output_mode"] != "int":
            raise ModelError("The model has no one TextVectorization of integers, so its words are not known.")
        spans = np.array([word.span() for word in re.finditer(r"\S+", text)], int).reshape(-1, 2)
        by_word = splitters[0]([text, *(text[start:end] for start, end in spans)]).numpy()
        tokens = splitters[0]([text]).numpy()[0]
        counts = (by_word[1:] > 0).sum(axis=1)
        if not np.array_equal(by_word[1:][by_word[1:] > 0][: len(tokens)], tokens[tokens > 0]):
            raise ModelError("The model's TextVectorization does not split at spaces, so its words are not known.")
        owners = np.arange(len(spans)).repeat(counts)[: len(tokens)]
        return spans, np.pad(owners, (0, len(tokens) - len(owners)), constant_values=-1)

    def site(self, inputs: Inputs, layer: Layers = None, side: str = "output") -> Site:
        return TensorFlowSite(self, inputs, layer, side)

    def parameter_gradients(self, inputs: Inputs, cotangent: Cotangent, layers: Sequence[str] | None) -> list[Factors]:
        variables = self._variables(layers)
        dtype = tf.float64 if variables[0].dtype == tf.float64 else tf.float32

        def row_gradient(row: tuple[tf.Tensor, ...]) -> tf.Tensor:
            row_weights, *row_inputs = row
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(variables)
                output = self.run(inputs, [tensor[None] for tensor in row_inputs])
            row_weights = tf.reshape(row_weights, tf.shape(output))
            gradients = tape.gradient(output, variables, row_weights, unconnected_gradients="zero")
            flat = [tf.reshape(tf.convert_to_tensor(gradient), [-1]) for gradient in gradients]
            return tf.concat([tf.cast(gradient, dtype) for gradient in flat], 0)

        def batch_gradients(*tensors: tf.Tensor) -> tf.Tensor:
            # Recurrent layers loop inside the graph, and such a loop's gradient cannot be vectorised.
            # Nor can the splitting of texts of several lengths.
            if any(
                isinstance(layer, keras.layers.RNN | keras.layers.TextVectorization) for layer in self.layers().values()
            ):
                return tf.map_fn(row_gradient, tensors, fn_output_signature=dtype)
            return tf.vectorized_map(row_gradient, tensors, warn=False)

        with self.sending(len(inputs)):
            outputs = self.checked(self.call(inputs), len(inputs))
            weights = tf.constant(cotangent(outputs), tf.float64)
            key = "parameters", None if layers is None else tuple(layers)
            gradients = self.traced(key, inputs, batch_gradients, weights, *self.tensors(inputs))
            return [Factors(gradients.numpy())]

    def parameter_count(self, layers: Sequence[str] | None) -> int:
        return sum(variable.shape.num_elements() for variable in self._variables(layers))

    def loss_gradient(self, loss: Callable[[Any, Any], Any], outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        predicted = tf.constant(outputs)
        with tf.GradientTape() as tape:
            tape.watch(predicted)
            row_losses = [loss(tf.constant(y[i : i + 1]), predicted[i : i + 1]) for i in range(len(y))]
            total = tf.add_n([tf.reduce_sum(row_loss) for row_loss in row_losses])
        return np.asarray(tf.convert_to_tensor(tape.gradient(total, predicted)))

    def tensors(self, inputs: Inputs) -> list[tf.Tensor]:
        """Every array in the dtype that the model declares for it, or else in that of its weights."""
        weights = (tf.as_dtype(weight.dtype) for weight in getattr(self.model, "variables", ()))
        floating = next((dtype for dtype in weights if dtype.is_floating), tf.float32)
        declared = structure.declared_inputs(self.model)
        slots = structure.slots(self.model, inputs.names)
        tensors = []
        for number, (array, slot) in enumerate(zip(inputs.arrays, slots, strict=True)):
            keeps_dtype = self.are_tokens(array) or (number >= inputs.explained and array.dtype.kind != "f")
            dtype = None if keeps_dtype else floating
            if slot in declared:
                dtype = declared[slot].dtype
            if dtype == "string" or (dtype is None and array.dtype.kind in "OUS"):
                shape = (-1, 1) if slot in declared and declared[slot].shape[1:] == (1,) else array.shape
                tensors.append(tf.constant(array.reshape(shape), tf.string))
                continue
            tensor = tf.constant(batches.as_numbers(array))
            tensors.append(tensor if dtype is None else tf.cast(tensor, dtype))
        return tensors

    def run(self, inputs: Inputs, tensors: Sequence[tf.Tensor]) -> tf.Tensor:
        """The model's one output, in float64."""
        arguments, keywords = inputs.arranged(tensors)
        if isinstance(self.model, keras.Layer):
            output = structure.call(self.model, arguments, keywords)
        else:
            output = self.model(*arguments, **keywords)
        output = structure.named_outputs(self.model, output) if isinstance(self.output, str) else output
        output = answers.chosen(output, self.output)
        output = _logits(output) if self.undo_activation else output
        output = output if self.activation is None else _activated(output, self.activation)
        return tf.cast(output, tf.float64) if output.dtype.is_floating else output

    def traced(self, purpose: Hashable, inputs: Inputs, function: Callable[..., Any], *tensors: tf.Tensor) -> Any:
        """Call through a graph that is traced once for all batch sizes: eager Keras is ten times slower."""
        if getattr(self.model, "run_eagerly", False):
            return function(*tensors)
        signature = tuple(tf.TensorSpec((None, *tensor.shape[1:]), tensor.dtype) for tensor in tensors)
        # A graph follows its weights, but not a layer that is added or an activation that is taken off.
        layers = tuple((layer, getattr(layer, "activation", None)) for layer in self.layers().values())
        key = (
            purpose,
            inputs.names,
            inputs.explained,
            repr(inputs.constants),
            self.undo_activation,
            self.activation,
            self.output,
            signature,
            layers,
        )
        if key not in self.traces:
            graph = tf.function(lambda *arguments: function(*arguments), autograph=False)
            self.traces[key] = graph.get_concrete_function(*signature)
        return self.traces[key](*tensors)

    def _variables(self, layers: Sequence[str] | None) -> list[tf.Variable]:
        """Of these layers, or of the model: the weights that can be trained, or all if all are frozen."""
        owners = [self.model] if layers is None else [self.layers()[name] for name in layers]
        variables = {}
        for owner in owners:
            for weight in getattr(owner, "trainable_variables", ()) or getattr(owner, "weights", ()):
                if tf.as_dtype(weight.dtype).is_floating:
                    variables[id(weight)] = weight.value if isinstance(weight, keras.Variable) else weight
        if not variables:
            raise ModelError("There are no parameters to compare by. Choose layers that have weights.")
        return list(variables.values())


def _activated(logits: tf.Tensor, space: str) -> tf.Tensor:
    if logits.shape.rank == 1 or logits.shape[-1] == 1:
        logits = tf.pad(tf.reshape(logits, (-1, 1)), [(0, 0), (1, 0)])
    return tf.nn.softmax(logits) if space == "probability" else tf.nn.log_softmax(logits)


def _logits(probabilities: tf.Tensor) -> tf.Tensor:
    """The input of a final sigmoid or softmax, read off the graph; or else the logarithms."""
    single = probabilities.shape.rank == 1 or probabilities.shape[-1] == 1
    if tf.is_symbolic_tensor(probabilities):
        operation = probabilities.op
        while operation.type in ("Identity", "Cast"):
            operation = operation.inputs[0].op
        if operation.type == ("Sigmoid" if single else "Softmax"):
            return operation.inputs[0]
    probabilities = tf.cast(probabilities, tf.float64)
    logs = tf.math.log(probabilities + _TINY)
    return logs - tf.math.log(1 - probabilities + _TINY) if single else logs

"""Keras models on TensorFlow, and other callable TensorFlow modules."""

from collections.abc import Callable
from typing import Any, Self

import attrs
import keras
import numpy as np
import tensorflow as tf

from pellucid.adapters.base import Adapter, NetworkAdapter
from pellucid.adapters.function import FunctionAdapter
from pellucid.data import batches
from pellucid.errors import ModelError


class _Traces(dict[Any, Callable[..., Any]]):
    """Traced functions. They cannot be pickled, so each worker traces its own."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Traces, ()


@attrs.frozen(eq=False, repr=False)
class TensorFlowAdapter(NetworkAdapter):
    traces: _Traces = attrs.field(factory=_Traces, kw_only=True)
    undo_activation: bool = attrs.field(default=False, kw_only=True)

    def logit_form(self) -> Self:
        return attrs.evolve(self, returns="logits", undo_activation=True)

    def call(self, batch: Any) -> Any:
        named = getattr(self.model, "input", None)
        if isinstance(named, dict) and batches.is_frame(batch):  # One input for each column.
            columns = {name: batches.as_array(batch[name]).reshape(-1, *named[name].shape[1:]) for name in named}
            return self._run({name: tf.cast(column, named[name].dtype) for name, column in columns.items()})
        return self._traced(self._run, self._input(batch))

    def pull_back(self, batch: np.ndarray, cotangent: np.ndarray) -> Any:
        x = self._input(batch)
        if not x.dtype.is_floating:
            raise ModelError(f"The network takes {x.dtype.name}, which has no gradient.")
        return self._traced(self._gradient, x, tf.constant(cotangent, tf.float64))

    def _input(self, batch: Any) -> tf.Tensor:
        declared = getattr(self.model, "inputs", None)
        if declared and declared[0].dtype == "string":
            return tf.constant(batches.as_array(batch), tf.string)
        x = batches.as_numbers(batch)
        if declared:
            return tf.cast(x, declared[0].dtype)
        weights = (tf.as_dtype(weight.dtype) for weight in getattr(self.model, "variables", ()))
        return tf.cast(x, next((dtype for dtype in weights if dtype.is_floating), tf.float32))

    def _run(self, x: Any) -> tf.Tensor:
        output = self.model(x, training=False) if isinstance(self.model, keras.Layer) else self.model(x)
        outputs = tf.nest.flatten(getattr(output, "logits", output))
        if len(outputs) != 1:
            raise ModelError(f"The network has {len(outputs)} outputs. Wrap it in a model that returns one tensor.")
        output = _logits(outputs[0]) if self.undo_activation else outputs[0]
        return tf.cast(output, tf.float64) if output.dtype.is_floating else output

    def _gradient(self, x: tf.Tensor, cotangent: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(x)
            output = self._run(x)
        gradient = tape.gradient(output, x, tf.reshape(cotangent, tf.shape(output)))
        if gradient is None:
            raise ModelError("The network's output has no gradient. Remove any stop_gradient or argmax from it.")
        return tf.cast(tf.convert_to_tensor(gradient), tf.float64 if x.dtype == tf.float64 else tf.float32)

    def _traced(self, function: Callable[..., Any], *tensors: tf.Tensor) -> Any:
        """Call through a graph that is traced once for all batch sizes: eager Keras is ten times slower."""
        if getattr(self.model, "run_eagerly", False):
            return function(*tensors)
        signature = tuple(tf.TensorSpec((None, *tensor.shape[1:]), tensor.dtype) for tensor in tensors)
        key = function.__name__, self.undo_activation, signature
        if key not in self.traces:
            graph = tf.function(lambda *inputs: function(*inputs), autograph=False)
            self.traces[key] = graph.get_concrete_function(*signature)
        return self.traces[key](*tensors)


def _logits(probabilities: tf.Tensor) -> tf.Tensor:
    """The input of a final sigmoid or softmax, read off the graph; or else the logarithms."""
    single = probabilities.shape.rank == 1 or probabilities.shape[-1] == 1
    if tf.is_symbolic_tensor(probabilities):
        operation = probabilities.op
        while operation.type in ("Identity", "Cast"):
            operation = operation.inputs[0].op
        if operation.type == ("Sigmoid" if single else "Softmax"):
            return operation.inputs[0]
    shares = tf.cast(probabilities, tf.float64)
    return tf.math.log(shares + 1e-30) - (tf.math.log(1 - shares + 1e-30) if single else 0)


def adapter_for(model: Any) -> Adapter | None:
    if isinstance(model, keras.Layer):
        if not model.built:
            raise ModelError("This Keras model is not fitted: it has no weights yet. Train it first.")
        if keras.backend.backend() != "tensorflow":
            # On torch a Keras model is a torch module. Any other back end offers predictions only.
            return None if keras.backend.backend() == "torch" else FunctionAdapter(model.predict_on_batch)
        named = getattr(model, "input", None)
        return TensorFlowAdapter(model, feature_names=named if isinstance(named, dict) and len(named) > 1 else None)
    if callable(model) and isinstance(model, tf.Module | tf.types.experimental.Callable):
        return TensorFlowAdapter(model)
    return None

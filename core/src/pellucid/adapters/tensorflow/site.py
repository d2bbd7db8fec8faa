"""The inputs or a layer of a Keras model, as a `Site`."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from pellucid.adapters.networks import sites
from pellucid.data.inputs import Inputs
from pellucid.errors import ModelError

if TYPE_CHECKING:
    from pellucid.adapters.tensorflow.adapter import TensorFlowAdapter

_INTERCEPTING = threading.RLock()
_PRECISIONS = {"float16": 2**-10, "bfloat16": 2**-7, "float32": 2**-23, "float64": 2**-52}


class TensorFlowSite:
    """TensorFlow keeps every tensor here on the device that it runs the model on."""

    framework = "tensorflow"

    def __init__(self, adapter: "TensorFlowAdapter", inputs: Inputs, layer: sites.Layers, side: str) -> None:
        self.adapter = adapter
        self.inputs = inputs
        self.layer = layer
        self.side = side
        self.tensors = adapter.tensors(inputs)
        are_floats = [tensor.dtype.is_floating for tensor in self.tensors[: inputs.explained]]
        if layer is None and not all(are_floats):
            raise ModelError(
                "The network takes integers or text, without gradients. Pass layer=, or give it a float input."
            )
        self.followed = sites.followed_inputs(layer, are_floats)
        activations = [self.tensors[position] for position in self.followed]
        if layer is not None:
            with adapter.sending(len(inputs)):
                self._observed, *seen = self._traced("observe", self._observe, *self.tensors)
            for tensor in seen:
                sites.check_flow(layer, tuple(tensor.shape), tensor.dtype.is_floating, len(inputs))
            activations += seen
        self.shapes = [tuple(part.shape[1:]) for part in activations]
        self.dtypes = [part.dtype for part in activations]
        computing = [self.dtypes[0].name, getattr(adapter.model, "compute_dtype", "float64")]
        self.precision = max(_PRECISIONS[name] for name in computing)
        wide = tf.float64 if self.dtypes[0] == tf.float64 else tf.float32
        self.values = tf.concat([tf.cast(tf.reshape(part, (len(inputs), -1)), wide) for part in activations], 1)

    def observed_outputs(self) -> np.ndarray:
        return self.adapter.checked(self._observed, len(self.inputs))

    def outputs(self, rows: np.ndarray, points: tf.Tensor) -> np.ndarray:
        with self.adapter.sending(len(rows)):
            outputs = self._traced(("outputs", *self.shapes), self._run, points, *self._others(rows))
            return self.adapter.checked(outputs, len(rows))

    def gradients(self, rows: np.ndarray, points: tf.Tensor, cotangent: np.ndarray) -> tf.Tensor:
        def function(points: tf.Tensor, weights: tf.Tensor, *others: tf.Tensor) -> tf.Tensor:
            return pulled_back(lambda x: self._run(x, *others), points, weights)

        with self.adapter.sending(len(rows)):
            weights = tf.constant(cotangent, tf.float64)
            return self._traced(("gradients", *self.shapes), function, points, weights, *self._others(rows))

    def _traced(self, purpose: Any, function: Callable[..., Any], *tensors: tf.Tensor) -> Any:
        return self.adapter.traced((purpose, self.layer, self.side), self.inputs, function, *tensors)

    def _others(self, rows: np.ndarray) -> list[tf.Tensor]:
        """These rows of the model's arguments that `points` do not replace."""
        return [tf.gather(tensor, rows) for number, tensor in enumerate(self.tensors) if number not in self.followed]

    def _observe(self, *tensors: tf.Tensor) -> list[tf.Tensor]:
        seen = []

        def note(tensor: tf.Tensor) -> tf.Tensor:
            seen.append(tensor)
            return tensor

        output = self._through(note, tensors)
        sites.check_calls(self.layer, len(seen))
        return [output, *seen]

    def _through(self, change: Callable[[tf.Tensor], tf.Tensor], tensors: Sequence[tf.Tensor]) -> tf.Tensor:
        with contextlib.ExitStack() as hooks:
            for name in sites.layer_names(self.layer):
                hooks.enter_context(intercepting(self.adapter.layers()[name], self.side, change))
            return self.adapter.run(self.inputs, tensors)

    def _run(self, points: tf.Tensor, *others: tf.Tensor) -> tf.Tensor:
        pieces = zip(tf.split(points, sites.split_sizes(self.shapes), 1), self.shapes, self.dtypes, strict=True)
        parts = (tf.reshape(tf.cast(piece, dtype), (-1, *shape)) for piece, shape, dtype in pieces)
        fixed = iter(others)
        tensors = [next(parts if number in self.followed else fixed) for number in range(len(self.tensors))]
        return self._through(lambda _: next(parts), tensors)


def pulled_back(function: Callable[[tf.Tensor], tf.Tensor], x: tf.Tensor, cotangent: tf.Tensor) -> tf.Tensor:
    """The gradient of `sum(function(x) * cotangent)`, in float32 or better."""
    with tf.GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(x)
        output = function(x)
    gradient = tape.gradient(output, x, tf.reshape(cotangent, tf.shape(output)))
    if gradient is None:
        raise ModelError(
            "The network's output has no gradient here. Remove any stop_gradient or argmax; for tokens, choose a layer."
        )
    return tf.cast(tf.convert_to_tensor(gradient), tf.float64 if x.dtype == tf.float64 else tf.float32)


@contextlib.contextmanager
def intercepting(layer: Any, side: str, change: Callable[[tf.Tensor], tf.Tensor]) -> Iterator[None]:
    """Keras has no hooks, so while a graph is traced, the layer's `call` is shadowed for this thread."""
    thread = threading.get_ident()

    def first_changed(value: Any) -> Any:
        first, *rest = tf.nest.flatten(value)
        return tf.nest.pack_sequence_as(value, [change(first), *rest])

    with _INTERCEPTING:
        original = layer.call
        instance_call = {name: value for name, value in vars(layer).items() if name == "call"}

        @functools.wraps(original)
        def call(*arguments: Any, **keywords: Any) -> Any:
            if threading.get_ident() != thread:
                return original(*arguments, **keywords)
            if side == "output":
                return first_changed(original(*arguments, **keywords))
            arguments, keywords = first_changed((arguments, keywords))
            return original(*arguments, **keywords)

        vars(layer)["call"] = call
        try:
            yield
        finally:
            del vars(layer)["call"]
            vars(layer).update(instance_call)

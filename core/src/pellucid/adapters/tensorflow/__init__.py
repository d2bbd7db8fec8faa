"""Keras models on TensorFlow, and other callable TensorFlow modules."""

from typing import Any

import keras
import tensorflow as tf

from pellucid.adapters.base import Adapter
from pellucid.adapters.function import FunctionAdapter
from pellucid.adapters.tensorflow.adapter import TensorFlowAdapter
from pellucid.errors import ModelError


def adapter_for(model: Any) -> Adapter | None:
    if isinstance(model, keras.Layer):
        if not model.built:
            raise ModelError("This Keras model is not fitted: it has no weights yet. Train it first.")
        if keras.backend.backend() != "tensorflow":
            # On torch a Keras model is a torch module. Any other back end offers predictions only.
            return None if keras.backend.backend() == "torch" else FunctionAdapter(model.predict_on_batch)
        named = getattr(model, "input", None)
        columns = isinstance(named, dict) and len(named) > 1 and all(x.shape[1:] in ((), (1,)) for x in named.values())
        return TensorFlowAdapter(model, feature_names=named if columns else None)
    if callable(model) and isinstance(model, tf.Module | tf.types.experimental.Callable):
        return TensorFlowAdapter(model)
    return None

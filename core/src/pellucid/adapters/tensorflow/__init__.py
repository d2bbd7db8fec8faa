"""Callable TensorFlow modules. Keras models on TensorFlow use the same adapter."""

from typing import Any

import tensorflow as tf

from pellucid.adapters.base import Adapter
from pellucid.adapters.tensorflow.adapter import TensorFlowAdapter


def adapter_for(model: Any) -> Adapter | None:
    if callable(model) and isinstance(model, tf.Module | tf.types.experimental.Callable):
        return TensorFlowAdapter(model)
    return None

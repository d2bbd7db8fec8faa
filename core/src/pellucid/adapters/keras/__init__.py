"""Keras models, on whichever back end Keras runs."""

from typing import Any

import keras

from pellucid.adapters.base import Adapter
from pellucid.adapters.function import FunctionAdapter
from pellucid.adapters.keras import structure
from pellucid.errors import ModelError


def adapter_for(model: Any) -> Adapter | None:
    if not isinstance(model, keras.Layer):
        return None
    if not model.built:
        raise ModelError("This Keras model is not fitted: it has no weights yet. Train it first.")
    if keras.backend.backend() == "tensorflow":
        from pellucid.adapters.tensorflow.adapter import TensorFlowAdapter

        return TensorFlowAdapter(model, feature_names=structure.column_names(model))
    if keras.backend.backend() == "torch":
        from pellucid.adapters.keras.on_torch import KerasOnTorchAdapter

        return KerasOnTorchAdapter(model, feature_names=structure.column_names(model))
    return FunctionAdapter(model.predict_on_batch)  # Any other back end offers predictions only.

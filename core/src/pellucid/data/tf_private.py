"""All that is taken from TensorFlow without being public there. A test says which name has changed."""

from typing import Any

from pellucid.toolkit.lazy import is_a


def is_dataset(value: Any) -> bool:
    """Whether it is a `tf.data` pipeline. The public name of that class would import all of TensorFlow."""
    return is_a(value, "tensorflow.python.data.ops.dataset_ops", "DatasetV2")


def makes_batches(dataset: Any) -> bool:
    """Whether a step of the pipeline does. With `drop_remainder`, its shapes do not show that."""
    name = type(dataset).__name__
    return "Unbatch" not in name and ("Batch" in name or any(map(makes_batches, dataset._inputs())))

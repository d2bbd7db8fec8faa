"""The layers and inputs of a Keras model, which are the same on every back end."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import keras

from pellucid.data import batches
from pellucid.errors import DataError
from pellucid.toolkit.messages import format_list


def layers(model: Any) -> dict[str, Any]:
    """By name; nested ones as "outer/inner"."""
    by_name: dict[str, Any] = {}
    pending = [("", layer) for layer in getattr(model, "layers", ())]
    for prefix, layer in pending:
        by_name[prefix + layer.name] = layer
        # On torch, a layer's children are among its modules instead of its attributes.
        attributes = [*vars(layer).values(), *getattr(layer, "children", tuple)()]
        inner = [*getattr(layer, "layers", ()), *(value for value in attributes if isinstance(value, keras.Layer))]
        pending += [
            (f"{prefix}{layer.name}/", child) for child in dict.fromkeys(inner) if child not in by_name.values()
        ]
    return by_name


def embeddings(model: Any) -> list[Any]:
    return [layer for layer in layers(model).values() if isinstance(layer, keras.layers.Embedding)]


def declared_inputs(model: Any) -> dict[str, Any]:
    """The inputs that a functional model declares, by name and in its own order."""
    named = getattr(model, "input", None)
    if isinstance(named, dict):
        return dict(sorted(named.items()))
    return {tensor.name: tensor for tensor in getattr(model, "inputs", None) or ()}


def takes_integers(model: Any) -> bool:
    return any("int" in str(tensor.dtype) for tensor in declared_inputs(model).values())


def column_names(model: Any) -> list[str] | None:
    """Those of a model that has an input for each column of a table."""
    named = getattr(model, "input", None)
    if isinstance(named, dict) and len(named) > 1 and all(x.shape[1:] in ((), (1,)) for x in named.values()):
        return list(named)
    return None


def as_arguments(model: Any, X: Any) -> Any:
    """A frame or a list as the dict or tuple that it stands for, if the model has several inputs."""
    named = getattr(model, "input", None)
    if isinstance(named, dict) and len(named) > 1 and batches.is_frame(X):
        X = batches.aligned(X, list(named), None)
        return {name: batches.as_array(X[name]).reshape(-1, *named[name].shape[1:]) for name in named}
    if isinstance(X, list) and len(X) > 1 and len(X) == len(declared_inputs(model)):
        return tuple(X)
    return X


def slots(model: Any, names: Sequence[str | None]) -> list[str | None]:
    """For each argument, the declared input that it fills: the one of its name, or else the next free one."""
    declared = declared_inputs(model)
    free = [name for name in declared if name not in names]
    filled: list[str | None] = []
    for name in names:
        if name in declared:
            filled.append(name)
        else:
            filled.append(free.pop(0) if free else None)
    if free:
        raise DataError(f"The network also takes the input {format_list(free)}. Pass it in X, or as extra.")
    return filled


def call(model: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """The model's output for inference. Keras takes all inputs as one structure."""
    declared = declared_inputs(model)
    if len(declared) > 1:
        filled = slots(model, [None] * len(arguments) + list(keywords))
        by_slot = dict(zip(filled, [*arguments, *keywords.values()], strict=True))
        packed = keras.tree.pack_sequence_as(model.input, [by_slot[name] for name in declared])
        return model(packed, training=False)
    if not arguments:
        return model(next(iter(keywords.values())) if declared else dict(keywords), training=False)
    return model(arguments[0] if len(arguments) == 1 else list(arguments), training=False, **keywords)


def multiplications(layer: Any, shape: tuple[int, ...]) -> float:
    """Each weight of a layer's own is used once at each position of its output."""
    kernels = (getattr(layer, name, None) for name in ("kernel", "depthwise_kernel", "pointwise_kernel"))
    return math.prod(shape[:-1]) * sum(math.prod(kernel.shape) for kernel in kernels if kernel is not None)


def named_outputs(model: Any, output: Any) -> Any:
    """A functional model's list of outputs as a dict by their layers' names, so that either can choose one."""
    names = getattr(model, "output_names", None) or ()
    is_named_list = isinstance(output, list | tuple) and len(set(names)) == len(output)
    return dict(zip(names, output, strict=True)) if is_named_list else output

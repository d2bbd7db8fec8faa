"""`adapt`: asks the plugins for a model's adapter."""

import warnings
from collections.abc import Iterable
from typing import Any

from pellucid.adapters.base import Adapter
from pellucid.discovery import plugins
from pellucid.errors import ModelError, PellucidError
from pellucid.toolkit.messages import describe_error


def adapt(
    model: Any,
    *,
    returns: str | None = None,
    classes: Iterable[Any] | None = None,
    batch_size: int | None = None,
    feature_names: Iterable[Any] | None = None,
    output_names: Iterable[Any] | None = None,
    tokenizer: Any = None,
    offset: Any = None,
    output: Any = None,
    preprocess: Any = None,
) -> Adapter:
    """Wrap a trained model, pipeline, network or function so that any method can explain it.

    Args:
        model: The model, or an adapter whose options are to change.
        returns: "values", "logits", "log-probabilities", "probabilities", "scores" or "labels". scikit-learn, the
            boosters and the pipelines of `transformers` say this themselves; for a network or a function the default is
            "values".
        classes: The class labels, in the order of the model's outputs; by default 0 to k-1. One output speaks for the
            second of two classes. A dict from positions to names, such as `id2label`, or from names to positions works
            too.
        batch_size: The most rows in one call of the model. By default 65,536 rows or 4 million numbers. A network gets
            8,192 rows or half a million numbers, and 16 times that on a CUDA device.
        feature_names: The model's columns, in the order that it takes them. They name an array's columns, and a frame
            is matched to them. For sequences of (rows, steps, variables), they name the variables.
        output_names: Names for the outputs of a model that returns values.
        tokenizer: A Hugging Face tokenizer, with which a network takes lists of strings, or of pairs of them. Texts are
            batched by length and never padded, so each gets the answer that it gets alone. One that is too long is
            never cut, unless a pipeline asks for that.
        offset: For a booster, the column that holds each row's `base_margin`, `init_score` or `baseline`; or a list
            with a column for each class.
        output: For a network or function that returns a tuple or a dict, the part to explain: a key, a position, or a
            function from its answer to one tensor. A network's default is its "logits", or else its first tensor.
        preprocess: A function from one photo to the model's input for it, such as a torchvision transform. The model
            then takes PIL images and paths, which reach the function in RGB, and arrays, which reach it as they are.
    """
    adapter = model if isinstance(model, Adapter) else _find(model)
    given = {
        "returns": returns,
        "classes": classes,
        "batch_size": batch_size,
        "feature_names": feature_names,
        "output_names": output_names,
        "tokenizer": tokenizer,
        "offset": offset,
        "output": output,
        "preprocess": preprocess,
    }
    if adapter.takes_prepared:  # It was taken from an explainer.
        given["takes_prepared"] = False
    changes = {name: value for name, value in given.items() if value is not None}
    return adapter.configured(**changes) if changes else adapter


def _find(model: Any) -> Adapter:
    if isinstance(model, type):
        raise ModelError(f"{model.__name__} is a class. Make an instance of it, train it, and pass that.")
    installed = plugins()
    for plugin, hook in installed.each("pellucid_adapter"):
        try:
            adapter = hook(model=model)
            if isinstance(adapter, Adapter):
                return adapter
            if adapter is not None:
                raise TypeError(f"pellucid_adapter must return a pellucid.Adapter, not {type(adapter).__name__}")
        except PellucidError:
            raise  # The plugin knows this kind of model, and says what is wrong with it.
        except (Exception, SystemExit) as error:
            warnings.warn(f"The plugin {plugin!r} failed to inspect the model: {describe_error(error)}", stacklevel=3)
    failures = "".join(f" The plugin {plugin!r} is broken: {error}." for plugin, error in installed.broken.items())
    raise ModelError(
        f"No adapter knows a model of type {type(model).__name__}. Pass a function from a batch of rows to "
        f"predictions instead, such as pellucid.adapt(model.predict).{failures}"
    )

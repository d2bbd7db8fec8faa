"""The pipelines of `transformers`, which bring their own tokenizer or image processor, and their labels."""

import collections
import functools
from typing import Any

import attrs
import numpy as np

from pellucid.adapters.base import Adapter
from pellucid.adapters.torch.adapter import TorchAdapter
from pellucid.adapters.torch.focused import ContinuationAdapter, WordLabelAdapter
from pellucid.data import batches
from pellucid.errors import ModelError

_NEW_TOKENS = 12  # Of a continuation, unless the pipeline was given a length. A long one mostly follows from itself.


def adapter_for(pipeline: Any) -> Adapter:
    kinds = {kind.__name__ for kind in type(pipeline).__mro__}
    model = pipeline.model
    if "TextClassificationPipeline" in kinds:
        settings = pipeline._preprocess_params
        is_cut = settings.get("truncation") not in (None, False, "do_not_truncate")
        truncation = {name: settings[name] for name in ("truncation", "max_length") if is_cut and settings.get(name)}
        return TorchAdapter(model, tokenizer=pipeline.tokenizer, truncation=truncation, **_outputs(pipeline))
    if "ImageClassificationPipeline" in kinds:
        preprocess = functools.partial(_processed, pipeline.image_processor)
        return PhotoAdapter(model, preprocess=preprocess, **_outputs(pipeline))
    if "TokenClassificationPipeline" in kinds:
        return WordLabelAdapter(model, tokenizer=pipeline.tokenizer, returns="logits", classes=_labels(model.config))
    if "TextGenerationPipeline" in kinds:
        settings = pipeline._forward_params | getattr(pipeline, "_generate_kwargs", {})
        return ContinuationAdapter(
            model,
            tokenizer=pipeline.tokenizer,
            new_tokens=settings.get("max_new_tokens") or _NEW_TOKENS,
            output_names=["the continuation"],
            scale="log-probability",
        )
    raise ModelError(
        f"A {type(pipeline).__name__} is not supported. The pipelines for image, text and token classification and for "
        "text generation are. For another, pass a function from a batch to the numbers that you want explained."
    )


def _processed(processor: Any, photo: Any) -> Any:
    if hasattr(photo, "shape") and getattr(processor, "do_rescale", False):
        pixels = batches.as_array(photo)
        if pixels.dtype.kind == "f" and pixels.max() <= 1:
            raise ValueError("it runs from 0 to 1, and the model would see it as black. Multiply it by 255")
    return processor(photo, return_tensors="pt")


def _outputs(pipeline: Any) -> dict[str, Any]:
    """The adapter's options for a classifier of one label or of many, or for a regressor."""
    config = pipeline.model.config
    function = str(pipeline._postprocess_params.get("function_to_apply")).lower()
    if config.num_labels == 1:
        return {}
    if config.problem_type == "regression":
        return {"output_names": _labels(config)}
    if "sigmoid" in function or config.problem_type == "multi_label_classification":
        return {"output_names": _labels(config), "scale": "logit"}
    return {"returns": "logits", "classes": _labels(config)}


def _labels(config: Any) -> list[str]:
    """ImageNet has two classes called "crane". Such names get their number."""
    labels = [config.id2label[number] for number in range(config.num_labels)]
    counts = collections.Counter(labels)
    return [label if counts[label] == 1 else f"{label} ({number})" for number, label in enumerate(labels)]


@attrs.frozen(eq=False, repr=False)
class PhotoAdapter(TorchAdapter):
    def read(self, X: Any) -> Any:
        """An image processor's output is floats with their channels first, and a raw photo is not."""
        if len(getattr(X, "shape", ())) == 4 and X.shape[1] in (1, 3):
            pixels = batches.as_array(X)
            if np.issubdtype(pixels.dtype, np.floating):
                return pixels
        return super().read(X)

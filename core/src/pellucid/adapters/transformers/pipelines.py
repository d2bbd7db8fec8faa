"""The pipelines of `transformers`, which bring their own tokenizer or image processor, and their labels."""

import collections
import functools
from typing import Any, ClassVar

import attrs
import numpy as np
import torch

from pellucid.adapters.base import Adapter
from pellucid.adapters.dispatch import adapt
from pellucid.adapters.torch.adapter import TorchAdapter
from pellucid.adapters.transformers import private
from pellucid.adapters.transformers.focused import ContinuationAdapter, WordLabelAdapter
from pellucid.data import batches, texts
from pellucid.errors import ModelError

_NEW_TOKENS = 12  # Of a continuation, unless the pipeline was given a length. A long one mostly follows from itself.
_REMEDY = "pass a function from a batch to the numbers that you want explained."


def adapter_for(pipeline: Any) -> Adapter:
    kinds = {kind.__name__ for kind in type(pipeline).__mro__}
    model = pipeline.model
    if "TextClassificationPipeline" in kinds:
        if _overridden(pipeline, "preprocess", private.FORWARD_STEP):
            return adapt(functools.partial(_own_logits, pipeline)).configured(**_outputs(pipeline))
        settings = private.preprocess_settings(pipeline)
        return TorchAdapter(model, tokenizer=pipeline.tokenizer, tokenizer_settings=settings, **_outputs(pipeline))
    if "ImageClassificationPipeline" in kinds:
        _refuse_overridden(pipeline, private.FORWARD_STEP)
        return PhotoAdapter(model, preprocess=_PhotoPreprocessing(pipeline), **_outputs(pipeline))
    if "TokenClassificationPipeline" in kinds:
        _refuse_overridden(pipeline, "preprocess", private.FORWARD_STEP)
        strategy = getattr(private.postprocess_settings(pipeline).get("aggregation_strategy"), "value", None)
        return WordLabelAdapter(
            model,
            tokenizer=pipeline.tokenizer,
            aggregation=strategy if strategy in ("average", "max") else "first",
            returns="logits",
            classes=_labels(model.config),
        )
    if "TextGenerationPipeline" in kinds:
        _refuse_overridden(pipeline, private.FORWARD_STEP)
        return ContinuationAdapter(
            model,
            tokenizer=pipeline.tokenizer,
            pipeline=pipeline,
            new_tokens=_new_tokens(pipeline),
            output_names=["the continuation"],
            scale="log-probability",
        )
    raise ModelError(
        f"A {type(pipeline).__name__} is not supported. The pipelines for image, text and token classification and for "
        f"text generation are. For another, {_REMEDY}"
    )


def _overridden(pipeline: Any, *steps: str) -> list[str]:
    """Those of the steps that are the user's own code."""
    return [step for step in steps if not getattr(pipeline, step).__module__.startswith("transformers.")]


def _refuse_overridden(pipeline: Any, *steps: str) -> None:
    if own := _overridden(pipeline, *steps):
        raise ModelError(f"This pipeline has a {own[0]} of its own, which cannot be followed. Instead, {_REMEDY}")


def _own_logits(pipeline: Any, strings: Any) -> torch.Tensor:
    """By the pipeline's own steps, which leave no gradient."""
    with texts.TOKENISING:
        inputs = [pipeline.preprocess(str(text), **private.preprocess_settings(pipeline)) for text in strings]
    return torch.cat([pipeline.forward(one, **private.forward_settings(pipeline))["logits"] for one in inputs]).float()


def _new_tokens(pipeline: Any) -> int | None:
    """The length that the pipeline was given, as a keyword or in a configuration. None if it counts the prompt in."""
    keywords = private.generation_settings(pipeline)
    config = keywords.get("generation_config")
    settings = keywords if config is None else config.to_diff_dict() | keywords
    if settings.get("max_new_tokens") or settings.get("max_length"):
        return settings.get("max_new_tokens")
    return min(_NEW_TOKENS, pipeline.model.generation_config.max_new_tokens or _NEW_TOKENS)


@attrs.frozen(eq=False)
class _PhotoPreprocessing:
    takes_transparency: ClassVar[bool] = True

    pipeline: Any

    def __call__(self, photo: Any) -> Any:
        if not hasattr(photo, "shape"):
            return self.pipeline.preprocess(photo, **private.preprocess_settings(self.pipeline))
        processor = self.pipeline.image_processor
        pixels = batches.as_array(photo)
        if getattr(processor, "do_rescale", False) and pixels.dtype.kind == "f" and pixels.max() <= 1:
            raise ValueError("it runs from 0 to 1, and the model would see it as black. Multiply it by 255")
        return processor(photo, return_tensors="pt")


def _outputs(pipeline: Any) -> dict[str, Any]:
    """The adapter's options for a classifier of one label or of many, or for a regressor."""
    config = pipeline.model.config
    function = str(private.postprocess_settings(pipeline).get("function_to_apply")).lower()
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

"""All that is taken from `transformers` without being public there. A test says which name has changed."""

from typing import Any

FORWARD_STEP = "_forward"  # The method of a pipeline that calls the model.


def preprocess_settings(pipeline: Any) -> dict[str, Any]:
    """The keywords that the pipeline was made with, for its tokenizer or processor."""
    return pipeline._preprocess_params


def forward_settings(pipeline: Any) -> dict[str, Any]:
    """Those for its model."""
    return pipeline._forward_params


def generation_settings(pipeline: Any) -> dict[str, Any]:
    """Those for writing a continuation. Releases differ in where they keep them."""
    return forward_settings(pipeline) | getattr(pipeline, "_generate_kwargs", {})


def postprocess_settings(pipeline: Any) -> dict[str, Any]:
    """Those for turning the model's answer into labels."""
    return pipeline._postprocess_params

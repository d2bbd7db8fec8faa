"""PyTorch modules, on any device and in any dtype."""

from typing import Any

import torch

from pellucid.adapters.base import Adapter
from pellucid.adapters.torch.adapter import TorchAdapter
from pellucid.adapters.torch.traced import refuse_training_graph
from pellucid.data import batches
from pellucid.errors import ModelError


def adapter_for(model: Any) -> Adapter | None:
    if batches.is_a(model, "transformers.pipelines.text_classification", "TextClassificationPipeline"):
        config = model.model.config
        independent = "sigmoid" in str(model._postprocess_params.get("function_to_apply")).lower()
        if independent or config.num_labels == 1 or config.problem_type in ("regression", "multi_label_classification"):
            return TorchAdapter(model.model, tokenizer=model.tokenizer)
        return TorchAdapter(model.model, tokenizer=model.tokenizer, returns="logits", classes=config.id2label)
    if not isinstance(model, torch.nn.Module):
        return None
    if any(map(torch.nn.parameter.is_lazy, model.parameters())):
        raise ModelError("This network is not fitted: its lazy layers have no weights yet. Train it first.")
    refuse_training_graph(model)
    return TorchAdapter(model)

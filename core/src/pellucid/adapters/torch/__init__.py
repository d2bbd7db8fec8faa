"""PyTorch modules, on any device and in any dtype."""

from typing import Any

import torch

from pellucid.adapters.base import Adapter
from pellucid.adapters.torch.adapter import TorchAdapter
from pellucid.adapters.torch.traced import refuse_training_graph
from pellucid.adapters.transformers import pipelines
from pellucid.data import batches
from pellucid.errors import ModelError

__all__ = ["TorchAdapter", "adapter_for"]


def adapter_for(model: Any) -> Adapter | None:
    if batches.is_a(model, "transformers.pipelines.base", "Pipeline"):
        return pipelines.adapter_for(model)
    if not isinstance(model, torch.nn.Module):
        return None
    if any(map(torch.nn.parameter.is_lazy, model.parameters())):
        raise ModelError("This network is not fitted: its lazy layers have no weights yet. Train it first.")
    refuse_training_graph(model)
    return TorchAdapter(model)

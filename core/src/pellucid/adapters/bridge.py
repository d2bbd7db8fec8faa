"""Lets optimisers that are written in torch run on a network of any framework."""

from typing import Any

import torch

from pellucid.adapters.network import NetworkAdapter
from pellucid.errors import ModelError


class Bridge(torch.autograd.Function):
    """An adapter's `predict` and `vjp` as one step of a torch graph."""

    @staticmethod
    def forward(ctx: Any, x: torch.Tensor, adapter: NetworkAdapter) -> torch.Tensor:
        ctx.save_for_backward(x)
        ctx.adapter = adapter
        return torch.from_numpy(adapter.predict(x)).to(x.dtype).to(x.device)

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor) -> tuple[torch.Tensor, None]:
        if torch.is_grad_enabled():  # torch would take the missing second derivative for zero.
            raise ModelError("Second derivatives are available only for PyTorch models.")
        (x,) = ctx.saved_tensors
        return torch.from_numpy(ctx.adapter.vjp(x, cotangents[0])).to(x.dtype).to(x.device), None


def log_probabilities(output: torch.Tensor, returns: str) -> torch.Tensor:
    """(rows, classes) log-probabilities, from logits or probabilities."""
    single = output.shape[1] == 1
    if returns == "logits":
        return (torch.cat([torch.zeros_like(output), output], 1) if single else output).log_softmax(1)
    # Added, not clamped, so that the gradient survives. 1e-30 keeps its reciprocal within float32.
    return ((torch.cat([1 - output, output], 1) if single else output).clamp_min(0) + 1e-30).log()

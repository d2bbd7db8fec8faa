"""Lets optimisers that are written in torch run on a network of any framework."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from pellucid.errors import ModelError

# Added to a probability before its logarithm. A clamp would lose the gradient, and its reciprocal fits in float32.
_TINY = 1e-30


class Bridge(torch.autograd.Function):
    """An adapter's `predict` and `vjp` as one step of a torch graph."""

    @staticmethod
    def forward(
        ctx: Any, x: torch.Tensor, predict: Callable[[Any], np.ndarray], vjp: Callable[[Any, Any], np.ndarray]
    ) -> torch.Tensor:
        ctx.save_for_backward(x)
        ctx.vjp = vjp
        return torch.from_numpy(predict(x)).to(x.dtype).to(x.device)

    @staticmethod
    def backward(ctx: Any, *cotangents: torch.Tensor) -> tuple[torch.Tensor, None, None]:
        if torch.is_grad_enabled():  # torch would take the missing second derivative for zero.
            raise ModelError("Second derivatives are available only for PyTorch models.")
        (x,) = ctx.saved_tensors
        gradient = torch.from_numpy(ctx.vjp(x, cotangents[0]))
        return gradient.to(x.dtype).to(x.device), None, None


def log_probabilities(output: torch.Tensor, returns: str) -> torch.Tensor:
    """(rows, classes) log-probabilities, from logits or probabilities."""
    if output.shape[1] == 1:
        first_class = torch.zeros_like(output) if returns == "logits" else 1 - output
        output = torch.cat([first_class, output], 1)
    if returns == "logits":
        return output.log_softmax(1)
    return (output.clamp_min(0) + _TINY).log()

"""What happens in a module's layers during one call: which of them run, and the gradient at one."""

from __future__ import annotations

import contextlib
import functools
import math
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from pellucid.adapters import answers
from pellucid.adapters.networks import sites
from pellucid.adapters.networks.adapter import LayerGradients
from pellucid.adapters.protocols.layers import LayerCall
from pellucid.adapters.protocols.parameters import Cotangent
from pellucid.adapters.torch.devices import tensor_like
from pellucid.adapters.torch.modes import intercepting, weighted_gradients
from pellucid.data.batches import as_array
from pellucid.data.inputs import Inputs

if TYPE_CHECKING:
    from pellucid.adapters.torch.adapter import TorchAdapter


def calls(adapter: TorchAdapter, inputs: Inputs) -> list[LayerCall]:
    seen = []

    def note(name: str, layer: nn.Module, output: Tensor) -> Tensor:
        if output.is_floating_point():
            seen.append(LayerCall(name, tuple(output.shape), adapter.multiplications_of(layer, tuple(output.shape))))
        return output

    first_names = {layer: name for name, layer in reversed(adapter.layers().items())}
    with contextlib.ExitStack() as hooks, adapter.sending(len(inputs)):
        for layer, name in first_names.items():
            if not isinstance(layer, torch.jit.ScriptModule):
                hooks.enter_context(intercepting(layer, "output", functools.partial(note, name, layer)))
        adapter.call(inputs)
    return seen


def multiplications(layer: nn.Module, shape: tuple[int, ...]) -> float:
    """Each weight is used once at each position of the output."""
    if isinstance(layer, nn.Embedding | nn.EmbeddingBag) or not shape or not all(shape):
        return 0
    weights = [weight for name, weight in layer.named_parameters(recurse=False) if "weight" in name and weight.ndim > 1]
    return sum(
        weight.numel() * math.prod(shape) / (shape[-1] if weight.ndim == 2 else len(weight)) for weight in weights
    )


def gradients(adapter: TorchAdapter, inputs: Inputs, layer: str, cotangent: Cotangent) -> LayerGradients:
    """In one pass, of which only the part after the layer is recorded."""
    seen = []

    def start_recording(output: Tensor) -> Tensor:
        sites.check_flow(layer, tuple(output.shape), output.is_floating_point(), len(inputs))
        torch.set_grad_enabled(True)
        seen.append(output.detach().requires_grad_())
        return seen[-1].clone()  # A later layer may overwrite it.

    with adapter.sending(len(inputs)), torch.inference_mode(False), torch.no_grad():
        with intercepting(adapter.layers()[layer], "output", start_recording):
            output = adapter.run(*inputs.arranged(adapter.tensors(inputs)))
        sites.check_calls(layer, len(seen))
        outputs = adapter.checked(output, len(inputs))
        (gradient,) = weighted_gradients(output, tensor_like(cotangent(outputs), output), seen[0])
    return LayerGradients(outputs, as_array(seen[0]), answers.gradient(gradient))

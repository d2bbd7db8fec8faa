"""The inputs or a layer of a PyTorch module, as a `Site`."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from pellucid.adapters import sites
from pellucid.adapters.torch.devices import tensor_like
from pellucid.adapters.torch.modes import differentiable, differentiating, intercepting
from pellucid.data.inputs import Inputs

if TYPE_CHECKING:
    from pellucid.adapters.torch.adapter import TorchAdapter


class TorchSite:
    framework = "torch"

    def __init__(self, adapter: "TorchAdapter", inputs: Inputs, layer: sites.Layers, side: str) -> None:
        self.adapter = adapter
        self.inputs = inputs
        self.layer = layer
        self.side = side
        with torch.inference_mode(False), torch.no_grad():
            self.tensors = adapter.tensors(inputs)
            are_floats = [tensor.is_floating_point() for tensor in self.tensors[: inputs.explained]]
            self.followed = sites.followed_inputs(layer, are_floats)
            activations = [self.tensors[position] for position in self.followed]
            activations += [] if layer is None else self._observe()
            self.shapes = [tuple(part.shape[1:]) for part in activations]
            self.dtypes = [part.dtype for part in activations]
            self.precision = torch.finfo(self.dtypes[0]).eps
            wide = torch.promote_types(self.dtypes[0], torch.float32)
            self.values = torch.cat([part.reshape(len(part), -1).to(wide) for part in activations], dim=1)

    def outputs(self, rows: np.ndarray, points: Tensor) -> np.ndarray:
        with self.adapter.sending(len(rows)), torch.no_grad():
            return self.adapter.checked(self._run(rows, points), len(rows))

    def gradients(self, rows: np.ndarray, points: Tensor, cotangent: np.ndarray) -> Tensor:
        with self.adapter.sending(len(rows)), differentiating():
            points = (points.clone() if points.is_inference() else points.detach()).requires_grad_()
            output = differentiable(self._run(rows, points))
            weights = tensor_like(cotangent, output).reshape(output.shape)
            return torch.autograd.grad(output, points, weights, materialize_grads=True)[0]

    def _observe(self) -> list[Tensor]:
        seen = []

        def note(tensor: Tensor) -> Tensor:
            seen.append(tensor.clone())  # A later layer may overwrite it.
            return tensor

        with self.adapter.sending(len(self.inputs)):
            self._through(note, [tensor.clone() for tensor in self.tensors])
        sites.check_calls(self.layer, len(seen))
        for tensor in seen:
            sites.check_flow(self.layer, tuple(tensor.shape), tensor.is_floating_point(), len(self.inputs))
        return seen

    def _through(self, change: Callable[[Tensor], Tensor], tensors: list[Tensor]) -> Tensor:
        with contextlib.ExitStack() as hooks:
            for name in sites.layer_names(self.layer):
                hooks.enter_context(intercepting(self.adapter.layers()[name], self.side, change))
            return self.adapter.run(*self.inputs.arranged(tensors))

    def _run(self, rows: np.ndarray, points: Tensor) -> Tensor:
        pieces = points.split(sites.split_sizes(self.shapes), dim=1) if len(self.shapes) > 1 else [points]
        # Copied, since the model may overwrite them.
        layouts = zip(pieces, self.shapes, self.dtypes, strict=True)
        parts = (piece.to(dtype, copy=True).view(-1, *shape) for piece, shape, dtype in layouts)
        index = torch.from_numpy(rows).to(points.device)
        tensors = [
            next(parts) if number in self.followed else tensor[index] for number, tensor in enumerate(self.tensors)
        ]
        return self._through(lambda _: next(parts), tensors)

"""The inputs or a layer of a PyTorch module, as a `Site`."""

import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from pellucid.adapters.networks import sites
from pellucid.adapters.torch.devices import tensor_like
from pellucid.adapters.torch.modes import differentiating, intercepting, weighted_gradients
from pellucid.data.inputs import Inputs

if TYPE_CHECKING:
    from pellucid.adapters.torch.adapter import TorchAdapter

_SAME_GRADIENT = 1e-3  # As a share of its length. The order of the sums differs.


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
        self.memory_format = torch.contiguous_format
        if layer is None and len(self.shapes) == 1 and adapter.convolves_on_cpu(self.shapes[0]):
            key = "channels last", self.shapes[0]
            if key not in adapter.strategies:
                adapter.strategies[key] = self._takes_channels_last()
            self.memory_format = torch.channels_last if adapter.strategies[key] else torch.contiguous_format

    def observed_outputs(self) -> np.ndarray:
        return self.adapter.checked(self._observed, len(self.inputs))

    def outputs(self, rows: np.ndarray, points: Tensor) -> np.ndarray:
        with self.adapter.sending(len(rows)), torch.no_grad():
            return self.adapter.checked(self._run(rows, points), len(rows))

    def gradients(self, rows: np.ndarray, points: Tensor, cotangent: np.ndarray) -> Tensor:
        with self.adapter.sending(len(rows)):
            return self._gradients(rows, points, lambda output: tensor_like(cotangent, output))

    def _gradients(self, rows: np.ndarray, points: Tensor, weights_for: Callable[[Tensor], Tensor]) -> Tensor:
        with differentiating():
            points = (points.clone() if points.is_inference() else points.detach()).requires_grad_()
            output = self._run(rows, points)
            return weighted_gradients(output, weights_for(output), points)[0]

    def _takes_channels_last(self) -> bool:
        """A CPU convolves faster with the channels last in memory, but a model may assume the usual order."""
        gradients = []
        for memory_format in (torch.contiguous_format, torch.channels_last):
            self.memory_format = memory_format
            try:
                gradients.append(self._gradients(np.zeros(1, int), self.values[:1], torch.Tensor.detach))
            except Exception:  # If the usual order fails too, the method's own first call says why.
                return False
        usual, reordered = gradients
        return bool((usual - reordered).norm() < _SAME_GRADIENT * usual.norm())

    def _observe(self) -> list[Tensor]:
        seen = []

        def note(tensor: Tensor) -> Tensor:
            seen.append(tensor.clone())  # A later layer may overwrite it.
            return tensor

        with self.adapter.sending(len(self.inputs)):
            self._observed = self._through(note, [tensor.clone() for tensor in self.tensors])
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
        parts = (
            piece.reshape(-1, *shape).to(dtype, copy=True, memory_format=self.memory_format)
            for piece, shape, dtype in layouts
        )
        index = torch.from_numpy(rows).to(points.device)
        tensors = [
            next(parts) if number in self.followed else tensor[index] for number, tensor in enumerate(self.tensors)
        ]
        return self._through(lambda _: next(parts), tensors)

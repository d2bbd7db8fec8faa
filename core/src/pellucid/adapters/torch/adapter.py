"""The adapter of PyTorch modules."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Self

import attrs
import numpy as np
import torch
from torch import Tensor, nn

from pellucid.adapters.network import Cotangent, Factors, NetworkAdapter, Site
from pellucid.adapters.torch import parameters
from pellucid.adapters.torch.running import LastActivation, differentiable, differentiating, evaluating
from pellucid.adapters.torch.site import TorchSite
from pellucid.data import batches
from pellucid.data.inputs import Inputs
from pellucid.errors import DataError, ModelError


@attrs.frozen(eq=False, repr=False)
class TorchAdapter(NetworkAdapter):
    undo_activation: bool = attrs.field(default=False, kw_only=True)
    # For each choice of layers, the fastest way to its gradients that proved right.
    strategies: dict[Any, Any] = attrs.field(factory=dict, kw_only=True)

    @property
    def device(self) -> str:
        return str(next((tensor.device for tensor in self._tensors()), "cpu"))

    @property
    def most_tokens(self) -> int | None:
        return getattr(getattr(self.model, "config", None), "max_position_embeddings", None)

    def logit_form(self) -> Self:
        return attrs.evolve(self, returns="logits", undo_activation=True)

    def are_tokens(self, array: np.ndarray) -> bool:
        return super().are_tokens(array) or (array.dtype in (np.int32, np.int64) and bool(self._embeddings()))

    def call(self, batch: Any) -> Any:
        with torch.no_grad():
            if isinstance(batch, Inputs):
                return self.run(*batch.arranged(self.tensors(batch)))
            return self.run([self.tensor(batch)])

    def pull_back(self, batch: np.ndarray, cotangent: np.ndarray) -> Any:
        with differentiating():
            x = torch.tensor(batch.copy(), requires_grad=True)
            output = differentiable(self.run([self.tensor(x)]))
            weights = torch.tensor(cotangent.copy()).to(output).reshape(output.shape)
            return torch.autograd.grad(output, x, weights, materialize_grads=True)[0]

    def forward(self, x: Tensor) -> Tensor:
        parts = []
        for part in x.split(self.rows_per_call(batches.row_size(x))):
            with self.sending(len(part)):
                parts.append(self.run([self.tensor(part)]).reshape(len(part), -1))
        output = torch.cat(parts).to(x)
        return differentiable(output) if x.requires_grad and torch.is_grad_enabled() else output

    def layers(self) -> dict[str, Any]:
        return {name: module for name, module in self.model.named_modules(remove_duplicate=False) if name}

    def embedding(self) -> Any:
        if hasattr(self.model, "get_input_embeddings"):
            return self.model.get_input_embeddings()
        return found[0] if len(found := self._embeddings()) == 1 else None

    def site(self, inputs: Inputs, layer: str | None = None, side: str = "output") -> Site:
        return TorchSite(self, inputs, layer, side)

    def parameter_gradients(self, inputs: Inputs, cotangent: Cotangent, layers: Sequence[str] | None) -> list[Factors]:
        with self.sending(len(inputs)), differentiating():
            return parameters.gradients(self, inputs, cotangent, parameters.chosen(self.model, layers))

    def parameter_count(self, layers: Sequence[str] | None) -> int:
        return sum(parameter.numel() for parameter in parameters.chosen(self.model, layers).values())

    def loss_gradient(self, loss: Callable[[Any, Any], Any], outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        with differentiating():
            given, wanted = torch.tensor(outputs, requires_grad=True), torch.tensor(y)
            total = torch.stack([loss(a, b).sum() for a, b in zip(given.split(1), wanted.split(1), strict=True)]).sum()
            return torch.autograd.grad(total, given)[0].numpy()

    def tensor(self, batch: Any) -> Tensor:
        """A copy of the batch, which the model may overwrite, on its device and in its dtype."""
        if not isinstance(batch, Tensor) and np.ndim(batch) == 1 and isinstance(next(iter(batch)), str):
            raise DataError("To give a network texts, pass its tokenizer: pellucid.adapt(model, tokenizer=...).")
        x = batch if isinstance(batch, Tensor) else torch.from_numpy(batches.as_numbers(batch).copy())
        dtype = next((tensor.dtype for tensor in self._tensors() if tensor.is_floating_point()), None)
        if x.dtype in (torch.int32, torch.int64) and self._embeddings():
            dtype = x.dtype
        elif dtype is None:
            dtype = x.dtype if x.is_floating_point() else torch.get_default_dtype()
        return x.to(self.device, dtype, copy=x is batch)

    def tensors(self, inputs: Inputs) -> list[Tensor]:
        """Every array as a tensor. An extra argument that is no float keeps its dtype: it may be a mask or an index."""
        fixed = [i >= inputs.explained and array.dtype.kind in "biu" for i, array in enumerate(inputs.arrays)]
        pairs = zip(inputs.arrays, fixed, strict=True)
        return [torch.tensor(array.copy(), device=self.device) if keep else self.tensor(array) for array, keep in pairs]

    def run(self, arguments: Sequence[Any], keywords: Mapping[str, Any] | None = None, model: Any = None) -> Tensor:
        """The one tensor that the module, or a stand-in `model` for it, returns in evaluation mode."""
        last = LastActivation()
        with evaluating(self.model), last if self.undo_activation else contextlib.nullcontext():
            output = (self.model if model is None else model)(*arguments, **keywords or {})
        output = getattr(output, "logits", output)  # Hugging Face models name their outputs.
        if not isinstance(output, Tensor):
            raise ModelError(
                f"The network returned a {type(output).__name__}. Wrap it in a module that returns one tensor."
            )
        return last.logits(output, len([*arguments, *(keywords or {}).values()][0])) if self.undo_activation else output

    def _tensors(self) -> Iterator[Tensor]:
        return itertools.chain(self.model.parameters(), self.model.buffers())

    def _embeddings(self) -> list[nn.Module]:
        return [module for module in self.model.modules() if isinstance(module, nn.Embedding | nn.EmbeddingBag)]

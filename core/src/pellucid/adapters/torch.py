"""PyTorch modules, on any device and in any dtype."""

import contextlib
import functools
import itertools
from collections.abc import Iterator
from typing import Any, Self

import attrs
import numpy as np
import torch

from pellucid.adapters.base import Adapter, NetworkAdapter
from pellucid.adapters.bridge import log_probabilities
from pellucid.data import batches
from pellucid.errors import ModelError
from pellucid.sharing import shared


@attrs.frozen(eq=False, repr=False)
class TorchAdapter(NetworkAdapter):
    undo_activation: bool = attrs.field(default=False, kw_only=True)

    def logit_form(self) -> Self:
        return attrs.evolve(self, returns="logits", undo_activation=True)

    @property
    def device(self) -> str:
        return str(next((tensor.device for tensor in self._tensors()), "cpu"))

    def call(self, batch: Any) -> Any:
        with torch.no_grad():
            return self._run(self._input(batch))

    def pull_back(self, batch: np.ndarray, cotangent: np.ndarray) -> Any:
        with torch.inference_mode(False), torch.enable_grad():
            x = torch.tensor(batch.copy(), requires_grad=True)
            output = _differentiable(self._run(self._input(x)))
            weights = torch.tensor(cotangent.copy()).to(output).reshape(output.shape)
            return torch.autograd.grad(output, x, weights, materialize_grads=True)[0]

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        parts = []
        for part in x.split(self.rows_per_call(batches.row_size(x))):
            with self.sending(len(part)):
                parts.append(self._run(self._input(part)).reshape(len(part), -1))
        output = torch.cat(parts).to(x)
        return _differentiable(output) if x.requires_grad and torch.is_grad_enabled() else output

    def _tensors(self) -> Iterator[torch.Tensor]:
        return itertools.chain(self.model.parameters(), self.model.buffers())

    def _input(self, batch: Any) -> torch.Tensor:
        """A copy of the batch, which the model may overwrite, on its device and in its dtype."""
        x = batch if isinstance(batch, torch.Tensor) else torch.from_numpy(batches.as_numbers(batch).copy())
        dtype = next((tensor.dtype for tensor in self._tensors() if tensor.is_floating_point()), None)
        if x.dtype in (torch.int32, torch.int64) and self._looks_up_integers():
            dtype = x.dtype
        elif dtype is None:
            dtype = x.dtype if x.is_floating_point() else torch.get_default_dtype()
        return x.to(self.device, dtype, copy=x is batch)

    def _looks_up_integers(self) -> bool:
        return any(isinstance(module, torch.nn.Embedding | torch.nn.EmbeddingBag) for module in self.model.modules())

    def _run(self, x: torch.Tensor) -> torch.Tensor:
        last = _LastActivation()
        with evaluating(self.model), last if self.undo_activation else contextlib.nullcontext():
            output = self.model(x)
        output = getattr(output, "logits", output)  # Hugging Face models name their outputs.
        if not isinstance(output, torch.Tensor):
            raise ModelError(
                f"The network returned a {type(output).__name__}. Wrap it in a module that returns one tensor."
            )
        return last.logits(output.reshape(len(x), -1)) if self.undo_activation else output


class _LastActivation(torch.overrides.TorchFunctionMode):
    """Notes what went into, and came out of, the last sigmoid or softmax on this thread."""

    seen: tuple[torch.Tensor, torch.Tensor, str] | None = None

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        if args and getattr(function, "__name__", "") in ("sigmoid", "softmax"):
            self.seen = args[0], result, function.__name__
        return result

    def logits(self, probabilities: torch.Tensor) -> torch.Tensor:
        single = probabilities.shape[1] == 1
        if self.seen and self.seen[2] == ("sigmoid" if single else "softmax"):
            before, after, _ = self.seen
            if after.data_ptr() == probabilities.data_ptr() and after.numel() == probabilities.numel():
                return before.reshape(probabilities.shape)
        return log_probabilities(probabilities.float(), "probabilities")


def _differentiable(output: torch.Tensor) -> torch.Tensor:
    if not output.requires_grad:
        raise ModelError(
            "The network's output has no gradient. Remove any torch.no_grad(), detach() or argmax from its forward."
        )
    return output


def evaluating(model: torch.nn.Module) -> contextlib.AbstractContextManager[None]:
    """Hold a module in evaluation mode, and give each of its parts its own mode back afterwards."""
    return shared(("evaluating", id(model)), functools.partial(_not_training, model))


@contextlib.contextmanager
def _not_training(model: torch.nn.Module) -> Iterator[None]:
    # The flags are set directly: `eval()` may be overridden to do more, and exported programs refuse it.
    training = [module for module in model.modules() if module.training]
    try:
        for module in training:
            module.training = False
        yield
    finally:
        for module in training:
            module.training = True


def adapter_for(model: Any) -> Adapter | None:
    if not isinstance(model, torch.nn.Module):
        return None
    if any(map(torch.nn.parameter.is_lazy, model.parameters())):
        raise ModelError("This network is not fitted: its lazy layers have no weights yet. Train it first.")
    return TorchAdapter(model)

"""Temporary changes to how a module runs, safe for threads and undone after any error."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from pellucid.adapters.networks.bridge import log_probabilities
from pellucid.adapters.torch import private
from pellucid.errors import ModelError
from pellucid.toolkit.autocast import without_autocast
from pellucid.toolkit.shared_settings import shared_setting


@contextlib.contextmanager
def evaluating(model: nn.Module) -> Iterator[None]:
    """Hold a module in evaluation mode and its own precision. Each of its parts gets its mode back afterwards."""
    with (
        without_autocast(),
        uncompiled(),
        shared_setting(("evaluating", id(model)), functools.partial(_not_training, model)),
    ):
        yield


@contextlib.contextmanager
def _not_training(model: nn.Module) -> Iterator[None]:
    modules = list(model.modules())
    with contextlib.ExitStack() as undo:
        # The flags are set directly: `eval()` may be overridden to do more, and exported programs refuse it.
        for module in modules:
            if getattr(module, "training", False):  # A frozen script has no such flag.
                module.training = False
                undo.callback(setattr, module, "training", True)
        # cuDNN has no backward pass for recurrent layers in evaluation mode.
        if any(isinstance(module, nn.RNNBase) and next(module.parameters()).is_cuda for module in modules):
            undo.enter_context(shared_setting("cudnn", without_cudnn))
        yield


@contextlib.contextmanager
def without_cudnn() -> Iterator[None]:
    """`cudnn.flags` would reset the user's other flags too, and fails once they have chosen a precision."""
    enabled = torch.backends.cudnn.enabled
    torch.backends.cudnn.enabled = False
    try:
        yield
    finally:
        torch.backends.cudnn.enabled = enabled


@contextlib.contextmanager
def uncompiled() -> Iterator[None]:
    """Run compiled modules as they are written. Compiled code ignores new hooks, and has no second derivative."""
    if not private.may_have_compiled():
        yield
        return
    with shared_setting("uncompiled", functools.partial(torch.compiler.set_stance, "force_eager")):
        yield


@contextlib.contextmanager
def differentiating() -> Iterator[None]:
    """Record gradients, whatever mode the caller is in."""
    with torch.inference_mode(False), torch.enable_grad():
        yield


def weighted_gradients(output: Tensor, weights: Tensor, inputs: Tensor | Sequence[Tensor]) -> tuple[Tensor, ...]:
    """Those of the weighted sum of the output. Given the weights itself, torch would spend half a second on imports."""
    total = (differentiable(output) * weights.reshape(output.shape)).sum()
    return torch.autograd.grad(total, inputs, materialize_grads=True)


@contextlib.contextmanager
def intercepting(module: nn.Module, side: str, change: Callable[[Tensor], Tensor]) -> Iterator[None]:
    """On this thread alone, pass the first tensor on the "input" or "output" side of `module` through `change`."""
    if isinstance(module, torch.jit.ScriptModule):
        raise ModelError("The layers of a TorchScript module cannot be reached. Pass the module that it was made from.")
    thread = threading.get_ident()

    def hook(_: nn.Module, *seen: Any) -> Any:
        if threading.get_ident() == thread:
            return _with_first(seen if side == "input" else seen[-1], change)
        return None

    register = module.register_forward_pre_hook if side == "input" else module.register_forward_hook
    with register(hook, with_kwargs=True):
        yield


def _with_first(value: Any, change: Callable[[Tensor], Tensor]) -> Any:
    """`value` with its first tensor changed, or None if it holds none."""
    if isinstance(value, Tensor):
        return change(value)
    if isinstance(value, dict):
        for key, item in value.items():
            if (changed := _with_first(item, change)) is not None:
                return type(value)(**{**value, key: changed})
    elif isinstance(value, tuple | list):
        rebuild = getattr(value, "_make", type(value))  # A named tuple takes no iterable.
        for position, item in enumerate(value):
            if (changed := _with_first(item, change)) is not None:
                return rebuild([*value[:position], changed, *value[position + 1 :]])
    return None


class LastActivation(torch.overrides.TorchFunctionMode):
    """Notes what went into, and came out of, the last sigmoid or softmax on this thread."""

    seen: tuple[Tensor, Tensor, str] | None = None

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        name = getattr(function, "__name__", "")
        if args and name in ("sigmoid", "softmax"):
            self.seen = args[0], result, name
        elif self.seen and args and args[0] is self.seen[1] and name in ("squeeze", "flatten", "view", "reshape"):
            self.seen = self.seen[0], result, self.seen[2]
        return result

    def logits(self, output: Tensor, rows: int) -> Tensor:
        """The logits behind the model's `output`, or else its logarithms."""
        probabilities = output.reshape(rows, -1)
        single = probabilities.shape[1] == 1
        if self.seen and self.seen[1] is output and self.seen[2] == ("sigmoid" if single else "softmax"):
            return self.seen[0].reshape(probabilities.shape)
        logs = log_probabilities(probabilities.float(), "probabilities")
        return logs[:, 1:] - logs[:, :1] if single else logs


def differentiable(output: Tensor) -> Tensor:
    if not output.requires_grad:
        raise ModelError(
            "The network's output has no gradient. Remove any torch.no_grad(), inference_mode(), detach() or argmax "
            "from its forward."
        )
    return output

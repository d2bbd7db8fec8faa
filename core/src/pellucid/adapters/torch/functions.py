"""A plain function of tensors as a module, so that it has gradients, and the layers of the networks that it calls."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from pellucid.adapters.torch import private

# A function that uses one of these takes arrays, or cuts its gradient off.
_OF_ARRAYS = {"numpy", "from_numpy", "no_grad", "inference_mode", "predict", "predict_proba"}


class FunctionModule(nn.Module):
    def __init__(self, function: Callable[..., Any], used: dict[str, Any]) -> None:
        super().__init__()
        self.function = function
        self.uses = nn.Module()
        for name, value in used.items():
            if isinstance(value, nn.Module | Tensor):
                private.attach(self.uses, name, value)
        if not [*self.parameters(), *self.buffers()]:  # The adapter takes the inputs' dtype from the model's tensors.
            self.register_buffer("in_default_dtype", torch.empty(0))

    def forward(self, *arguments: Any, **keywords: Any) -> Any:
        return self.function(*arguments, **keywords)


def as_module(function: Callable[..., Any]) -> FunctionModule | None:
    """None unless the function's code shows that it works on torch's tensors."""
    used = _used_by(function)
    return FunctionModule(function, used) if any(map(_is_of_torch, [function, *used.values()])) else None


def _used_by(function: Any) -> dict[str, Any]:
    """The objects that a function refers to, by name."""
    if isinstance(function, functools.partial):
        arguments = {f"argument_{number}": value for number, value in enumerate(function.args)}
        return {"function": function.func} | _used_by(function.func) | arguments | function.keywords
    owner = getattr(function, "__self__", function)
    code = inspect.unwrap(function if inspect.isroutine(function) else type(function).__call__)
    if not hasattr(code, "__code__") or _OF_ARRAYS & set(code.__code__.co_names):
        return {}
    variables = inspect.getclosurevars(code)
    defaults = {name: parameter.default for name, parameter in inspect.signature(code).parameters.items()}
    attributes = {"self": owner} if isinstance(owner, nn.Module) else getattr(owner, "__dict__", {})
    return {**variables.globals, **variables.nonlocals, **defaults, **attributes}


def _is_of_torch(value: Any) -> bool:
    if isinstance(value, nn.Module | Tensor) or (isinstance(value, type) and issubclass(value, nn.Module)):
        return True
    home = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
    return str(home).partition(".")[0] == "torch"

"""Each example's own gradient for a module's parameters, by the fastest way that works for the model."""

import contextlib
import copy
import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pellucid.adapters.network import Cotangent, Factors
from pellucid.adapters.torch.moving import like, moved
from pellucid.adapters.torch.running import differentiable, intercepting
from pellucid.data.batches import is_out_of_memory
from pellucid.data.inputs import Inputs
from pellucid.errors import ModelError, PellucidError

if TYPE_CHECKING:
    from pellucid.adapters.torch.adapter import TorchAdapter

Parameters = dict[str, nn.Parameter]
Blocks = list[tuple[Tensor, Tensor | None]]

_TRIAL_ROWS = 3


def chosen(model: nn.Module, layers: Sequence[str] | None) -> Parameters:
    """The parameters of these layers. By default those that can be trained, or all if the whole model is frozen."""
    named = dict(model.named_parameters())
    if layers is None:
        found = {name: parameter for name, parameter in named.items() if parameter.requires_grad} or named
    else:
        wanted = {id(parameter) for layer in layers for parameter in model.get_submodule(layer).parameters()}
        found = {name: parameter for name, parameter in named.items() if id(parameter) in wanted}
    if not found:
        raise ModelError("There are no parameters to compare by. Choose layers that have weights.")
    return found


def gradients(adapter: "TorchAdapter", inputs: Inputs, cotangent: Cotangent, parameters: Parameters) -> list[Factors]:
    key = tuple(parameters)
    batched = adapter.takes_shortcuts and adapter.rows_per_call(inputs.row_size) > 1
    if batched and key not in adapter.strategies:
        adapter.strategies[key] = _fastest(adapter, inputs[np.arange(_TRIAL_ROWS) % len(inputs)], parameters)
    strategy = adapter.strategies[key] if batched else _one_by_one
    blocks = strategy(adapter, inputs, cotangent, parameters)
    return [Factors(*(None if part is None else _array(part) for part in block)) for block in blocks]  # type: ignore[arg-type]


def _array(tensor: Tensor) -> np.ndarray:
    return moved(tensor.detach(), "cpu", torch.promote_types(tensor.dtype, torch.float32)).numpy()


def _fastest(adapter: "TorchAdapter", trial: Inputs, parameters: Parameters) -> Callable[..., Blocks]:
    """The shortcuts assume things of a model that nothing declares, so each must first agree with the plain loop."""

    def products(strategy: Callable[..., Blocks]) -> Tensor:
        blocks = strategy(
            adapter, trial, lambda outputs: np.random.default_rng(0).normal(size=outputs.shape), parameters
        )
        grams = [[part.float() @ part.float().T for part in block if part is not None] for block in blocks]
        return torch.stack([gram[0] * gram[-1] if len(gram) == 2 else gram[0] for gram in grams]).sum(dim=0)

    truth = products(_one_by_one)
    tolerance = max(1e-4, 8 * torch.finfo(next(iter(parameters.values())).dtype).eps) * truth.abs().max()
    for strategy in (_channels_last, _from_layers, _vectorised):
        try:
            with warnings.catch_warnings(action="ignore"):
                if (products(strategy) - truth).abs().max() <= tolerance:
                    return strategy
        except (RuntimeError, ValueError, TypeError, AssertionError, PellucidError) as error:
            if is_out_of_memory(error):
                raise
    return _one_by_one


def _weights(adapter: "TorchAdapter", output: Tensor, rows: int, cotangent: Cotangent) -> Tensor:
    return like(cotangent(adapter.checked(output, rows)), output)


def _with(adapter: "TorchAdapter", inputs: Inputs, values: dict[str, Tensor], tensors: Sequence[Tensor]) -> Tensor:
    """The output with `values` in place of those parameters.

    `functional_call` swaps them inside the module itself, so it is given a copy that shares all tensors.
    """

    def model(*arguments: Any, **keywords: Any) -> Any:
        return torch.func.functional_call(_shell(adapter.model), values, arguments, keywords)

    return adapter.run(*inputs.arranged([tensor.clone() for tensor in tensors]), model=model)


def _shell(model: nn.Module) -> nn.Module:
    shared = {
        id(value): value for module in model.modules() for value in vars(module).values() if isinstance(value, Tensor)
    }
    return copy.deepcopy(model, shared | {id(tensor): tensor for tensor in (*model.parameters(), *model.buffers())})


def _one_by_one(adapter: "TorchAdapter", inputs: Inputs, cotangent: Cotangent, parameters: Parameters) -> Blocks:
    tensors = adapter.tensors(inputs)
    with torch.no_grad():
        weights = _weights(adapter, adapter.run(*inputs.arranged([t.clone() for t in tensors])), len(inputs), cotangent)
    frozen = not all(parameter.requires_grad for parameter in parameters.values())
    leaves: dict[str, Tensor] = {name: p.detach().requires_grad_() if frozen else p for name, p in parameters.items()}
    found = [leaf.new_empty(len(inputs), leaf.numel()) for leaf in leaves.values()]
    for row in range(len(inputs)):
        one = [tensor[row : row + 1].clone() for tensor in tensors]
        output = differentiable(_with(adapter, inputs, leaves, one) if frozen else adapter.run(*inputs.arranged(one)))
        slopes = torch.autograd.grad(
            output, list(leaves.values()), weights[row].view_as(output), materialize_grads=True
        )
        for block, slope in zip(found, slopes, strict=True):
            block[row] = slope.to_dense().flatten()
    return [(block, None) for block in found]


def _vectorised(adapter: "TorchAdapter", inputs: Inputs, cotangent: Cotangent, parameters: Parameters) -> Blocks:
    tensors = adapter.tensors(inputs)
    with torch.no_grad():
        weights = _weights(adapter, adapter.run(*inputs.arranged([t.clone() for t in tensors])), len(inputs), cotangent)

        def weighted(values: dict[str, Tensor], row: list[Tensor], weight: Tensor) -> Tensor:
            return (_with(adapter, inputs, values, [tensor[None] for tensor in row]).flatten() * weight).sum()

        values = {name: parameter.detach() for name, parameter in parameters.items()}
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # Of operations that vmap loops over.
            slopes = torch.func.vmap(torch.func.grad(weighted), in_dims=(None, 0, 0))(values, tensors, weights)
    return [(slope.reshape(len(inputs), -1), None) for slope in slopes.values()]


def _channels_last(adapter: "TorchAdapter", inputs: Inputs, cotangent: Cotangent, parameters: Parameters) -> Blocks:
    """Convolutions are faster so, but a model that calls `view` on their output fails."""
    return _from_layers(adapter, inputs, cotangent, parameters, torch.channels_last)


def _from_layers(
    adapter: "TorchAdapter",
    inputs: Inputs,
    cotangent: Cotangent,
    parameters: Parameters,
    layout: torch.memory_format = torch.preserve_format,
) -> Blocks:
    """One ordinary pass forward and back, since a layer's gradient follows from its input and its output's gradient."""
    owners: dict[nn.Module, set[str]] = {}
    for name in parameters:
        path, _, kind = name.rpartition(".")
        owners.setdefault(adapter.model.get_submodule(path), set()).add(kind)
    entered: dict[nn.Module, list[Tensor]] = {module: [] for module in owners}
    left: dict[nn.Module, list[Tensor]] = {module: [] for module in owners}

    def noting(seen: list[Tensor], is_output: bool) -> Callable[[Tensor], Tensor]:
        def note(tensor: Tensor) -> Tensor:
            seen.append(tensor.requires_grad_() if is_output else tensor.detach())
            # A copy, since a later layer may overwrite what it is given.
            return tensor.clone(memory_format=layout if tensor.ndim == 4 else None) if is_output else tensor

        return note

    with contextlib.ExitStack() as hooks:
        for module in owners:
            hooks.enter_context(intercepting(module, "input", noting(entered[module], False)))
            hooks.enter_context(intercepting(module, "output", noting(left[module], True)))
        output = adapter.run(*inputs.arranged(adapter.tensors(inputs)))
    if any(len(seen) != 1 or len(seen[0]) != len(inputs) for seen in (*entered.values(), *left.values())):
        raise ModelError("A layer ran more or less than once, or not row by row.")
    weights = _weights(adapter, output, len(inputs), cotangent).view_as(output)
    slopes = torch.autograd.grad(output, [seen[0] for seen in left.values()], weights, materialize_grads=True)
    pairs = zip(owners.items(), slopes, strict=True)
    return [
        _block(module, kind, entered[module][0], slope) for (module, kinds), slope in pairs for kind in sorted(kinds)
    ]


def _block(module: nn.Module, kind: str, x: Tensor, slope: Tensor) -> tuple[Tensor, Tensor | None]:
    rows = len(x)
    if type(module) is nn.Linear:
        x, slope = x.reshape(rows, -1, x.shape[-1]), slope.reshape(rows, -1, slope.shape[-1])
        if kind == "bias":
            return slope.sum(1), None
        return (slope[:, 0], x[:, 0]) if x.shape[1] == 1 else ((slope.mT @ x).flatten(1), None)
    if type(module) is nn.Conv2d and module.groups == 1 and module.padding_mode == "zeros":
        if kind == "bias":
            return slope.sum((2, 3)), None
        return (slope.flatten(2) @ _patches(module, x)).flatten(1), None
    if type(module) in (nn.BatchNorm1d, nn.BatchNorm2d) and module.running_mean is not None:
        norm: Any = module
        scaled = functional.batch_norm(x, norm.running_mean, norm.running_var, eps=norm.eps) if kind == "weight" else 1
        return (slope * scaled).reshape(rows, x.shape[1], -1).sum(2), None
    raise ModelError(f"There is no formula for a {type(module).__name__}.")


def _patches(module: nn.Conv2d, x: Tensor) -> Tensor:
    """(rows, places, weights of one filter). With the channels last, this copies runs and not single numbers."""
    x = functional.pad(x.permute(0, 2, 3, 1), [0, 0, *module._reversed_padding_repeated_twice]).contiguous()
    for axis, size, stride, gap in zip((1, 2), module.kernel_size, module.stride, module.dilation, strict=True):
        x = x.unfold(axis, gap * (size - 1) + 1, stride)[..., ::gap]
    if x.shape[3] == 1:  # One channel has no runs, but the places along a line are one.
        return x.permute(0, 3, 4, 5, 1, 2).reshape(len(x), -1, x.shape[1] * x.shape[2]).mT
    return x.permute(0, 1, 2, 4, 5, 3).reshape(len(x), x.shape[1] * x.shape[2], -1)

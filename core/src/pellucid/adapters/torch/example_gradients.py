"""Each example's own gradient for a module's parameters, by the fastest way that works for the model."""

import contextlib
import copy
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pellucid.adapters.protocols.parameters import Cotangent, Factors
from pellucid.adapters.torch import private
from pellucid.adapters.torch.devices import tensor_like, to_device
from pellucid.adapters.torch.modes import intercepting, weighted_gradients
from pellucid.data.batches import is_out_of_memory
from pellucid.data.inputs import Inputs
from pellucid.errors import ModelError, PellucidError
from pellucid.toolkit.quiet import quietly

if TYPE_CHECKING:
    from pellucid.adapters.torch.adapter import TorchAdapter

Parameters = dict[str, nn.Parameter]
Blocks = list[tuple[Tensor, Tensor | None]]

_TRIAL_ROWS = 3  # Enough for a shortcut that mixes rows to give itself away.
_MIN_TOLERANCE = 1e-4  # Between a shortcut and the plain loop, as a share of the largest product of two gradients.
_TOLERATED_ROUNDINGS = 8  # In half precision, the tolerance is this many times the rounding error.


def chosen(model: nn.Module, layers: Sequence[str] | None) -> Parameters:
    """The parameters of these layers. By default those that can be trained, or all if the whole model is frozen."""
    named = dict(model.named_parameters())
    if layers is None:
        parameters = {name: parameter for name, parameter in named.items() if parameter.requires_grad} or named
    else:
        wanted = {id(parameter) for layer in layers for parameter in model.get_submodule(layer).parameters()}
        parameters = {name: parameter for name, parameter in named.items() if id(parameter) in wanted}
    if not parameters:
        raise ModelError("There are no parameters to compare by. Choose layers that have weights.")
    return parameters


def gradients(adapter: "TorchAdapter", inputs: Inputs, cotangent: Cotangent, parameters: Parameters) -> list[Factors]:
    key = tuple(parameters)
    batched = adapter.takes_shortcuts and adapter.rows_per_call(inputs.row_size) > 1
    if batched and key not in adapter.strategies:
        trial = inputs[np.arange(_TRIAL_ROWS) % len(inputs)]
        adapter.strategies[key] = _fastest(adapter, trial, parameters)
    strategy = adapter.strategies[key] if batched else _one_by_one
    blocks = strategy(adapter, inputs, cotangent, parameters)
    return [Factors(_array(left), None if right is None else _array(right)) for left, right in blocks]


def _array(tensor: Tensor) -> np.ndarray:
    return to_device(tensor.detach(), "cpu", torch.promote_types(tensor.dtype, torch.float32)).numpy()


def _fastest(adapter: "TorchAdapter", trial: Inputs, parameters: Parameters) -> Callable[..., Blocks]:
    """The shortcuts assume things of a model that nothing declares, so each must first agree with the plain loop."""

    def random_cotangent(outputs: np.ndarray) -> np.ndarray:
        return np.random.default_rng(0).normal(size=outputs.shape)

    def products(strategy: Callable[..., Blocks]) -> Tensor:
        """The dot product of each two rows' gradients, which does not depend on how a strategy lays them out."""
        grams = []
        for left, right in strategy(adapter, trial, random_cotangent, parameters):
            gram = left.float() @ left.float().T
            grams.append(gram if right is None else gram * (right.float() @ right.float().T))
        return torch.stack(grams).sum(dim=0)

    truth = products(_one_by_one)
    rounding = torch.finfo(next(iter(parameters.values())).dtype).eps
    tolerance = max(_MIN_TOLERANCE, _TOLERATED_ROUNDINGS * rounding) * truth.abs().max()
    for strategy in (_channels_last, _from_layers, _vectorised):
        try:
            with quietly():
                if (products(strategy) - truth).abs().max() <= tolerance:
                    return strategy
        except (RuntimeError, ValueError, TypeError, AssertionError, PellucidError) as error:
            if is_out_of_memory(error):
                raise
    return _one_by_one


def _weights(adapter: "TorchAdapter", output: Tensor, rows: int, cotangent: Cotangent) -> Tensor:
    return tensor_like(cotangent(adapter.checked(output, rows)), output)


def _output_with(
    adapter: "TorchAdapter", inputs: Inputs, values: dict[str, Tensor], tensors: Sequence[Tensor]
) -> Tensor:
    """The output with `values` in place of those parameters.

    `functional_call` swaps them inside the module itself, so it is given a copy that shares all tensors.
    """

    def model(*arguments: Any, **keywords: Any) -> Any:
        return torch.func.functional_call(_copy_sharing_tensors(adapter.model), values, arguments, keywords)

    return adapter.run(*inputs.arranged([tensor.clone() for tensor in tensors]), model=model)


def _copy_sharing_tensors(model: nn.Module) -> nn.Module:
    shared = {
        id(value): value for module in model.modules() for value in vars(module).values() if isinstance(value, Tensor)
    }
    return copy.deepcopy(model, shared | {id(tensor): tensor for tensor in (*model.parameters(), *model.buffers())})


def _one_by_one(adapter: "TorchAdapter", inputs: Inputs, cotangent: Cotangent, parameters: Parameters) -> Blocks:
    tensors = adapter.tensors(inputs)
    with torch.no_grad():
        output = adapter.run(*inputs.arranged([tensor.clone() for tensor in tensors]))
        weights = _weights(adapter, output, len(inputs), cotangent)
    frozen = not all(parameter.requires_grad for parameter in parameters.values())
    leaves: dict[str, Tensor] = {name: p.detach().requires_grad_() if frozen else p for name, p in parameters.items()}
    blocks = [leaf.new_empty(len(inputs), leaf.numel()) for leaf in leaves.values()]
    for row in range(len(inputs)):
        row_inputs = [tensor[row : row + 1].clone() for tensor in tensors]
        if frozen:
            output = _output_with(adapter, inputs, leaves, row_inputs)
        else:
            output = adapter.run(*inputs.arranged(row_inputs))
        row_gradients = weighted_gradients(output, weights[row], list(leaves.values()))
        for block, gradient in zip(blocks, row_gradients, strict=True):
            block[row] = gradient.to_dense().flatten()
    return [(block, None) for block in blocks]


def _vectorised(adapter: "TorchAdapter", inputs: Inputs, cotangent: Cotangent, parameters: Parameters) -> Blocks:
    tensors = adapter.tensors(inputs)
    with torch.no_grad():
        output = adapter.run(*inputs.arranged([tensor.clone() for tensor in tensors]))
        weights = _weights(adapter, output, len(inputs), cotangent)

        def weighted(values: dict[str, Tensor], row: list[Tensor], weight: Tensor) -> Tensor:
            return (_output_with(adapter, inputs, values, [tensor[None] for tensor in row]).flatten() * weight).sum()

        values = {name: parameter.detach() for name, parameter in parameters.items()}
        with quietly(UserWarning):  # Of operations that vmap loops over.
            row_gradients = torch.func.vmap(torch.func.grad(weighted), in_dims=(None, 0, 0))(values, tensors, weights)
    return [(gradient.reshape(len(inputs), -1), None) for gradient in row_gradients.values()]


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
    layer_inputs: dict[nn.Module, list[Tensor]] = {module: [] for module in owners}
    layer_outputs: dict[nn.Module, list[Tensor]] = {module: [] for module in owners}

    def recorder(seen: list[Tensor], is_output: bool) -> Callable[[Tensor], Tensor]:
        def note(tensor: Tensor) -> Tensor:
            if not is_output:
                seen.append(tensor.detach())
                return tensor
            seen.append(tensor.requires_grad_())
            # A copy, since a later layer may overwrite what it is given.
            return tensor.clone(memory_format=layout if tensor.ndim == 4 else None)

        return note

    with contextlib.ExitStack() as hooks:
        for module in owners:
            hooks.enter_context(intercepting(module, "input", recorder(layer_inputs[module], False)))
            hooks.enter_context(intercepting(module, "output", recorder(layer_outputs[module], True)))
        output = adapter.run(*inputs.arranged(adapter.tensors(inputs)))
    if any(len(seen) != 1 or len(seen[0]) != len(inputs) for seen in (*layer_inputs.values(), *layer_outputs.values())):
        raise ModelError("A layer ran more or less than once, or not row by row.")
    weights = _weights(adapter, output, len(inputs), cotangent)
    recorded_outputs = [seen[0] for seen in layer_outputs.values()]
    output_gradients = weighted_gradients(output, weights, recorded_outputs)
    blocks = []
    for (module, kinds), output_gradient in zip(owners.items(), output_gradients, strict=True):
        blocks += [_block(module, kind, layer_inputs[module][0], output_gradient) for kind in sorted(kinds)]
    return blocks


def _block(module: nn.Module, kind: str, x: Tensor, output_gradient: Tensor) -> tuple[Tensor, Tensor | None]:
    rows = len(x)
    if type(module) is nn.Linear:
        x = x.reshape(rows, -1, x.shape[-1])
        output_gradient = output_gradient.reshape(rows, -1, output_gradient.shape[-1])
        if kind == "bias":
            return output_gradient.sum(1), None
        return (output_gradient[:, 0], x[:, 0]) if x.shape[1] == 1 else ((output_gradient.mT @ x).flatten(1), None)
    if type(module) is nn.Conv2d and module.groups == 1 and module.padding_mode == "zeros":
        if kind == "bias":
            return output_gradient.sum((2, 3)), None
        return (output_gradient.flatten(2) @ _patches(module, x)).flatten(1), None
    if type(module) in (nn.BatchNorm1d, nn.BatchNorm2d) and module.running_mean is not None:
        norm: Any = module
        scaled = functional.batch_norm(x, norm.running_mean, norm.running_var, eps=norm.eps) if kind == "weight" else 1
        return (output_gradient * scaled).reshape(rows, x.shape[1], -1).sum(2), None
    raise ModelError(f"There is no formula for a {type(module).__name__}.")


def _patches(module: nn.Conv2d, x: Tensor) -> Tensor:
    """(rows, places, weights of one filter). With the channels last, this copies runs and not single numbers."""
    x = functional.pad(x.permute(0, 2, 3, 1), [0, 0, *private.padding_of(module)]).contiguous()
    for axis, size, stride, dilation in zip((1, 2), module.kernel_size, module.stride, module.dilation, strict=True):
        x = x.unfold(axis, dilation * (size - 1) + 1, stride)[..., ::dilation]
    if x.shape[3] == 1:  # One channel has no runs, but the places along a line are one.
        return x.permute(0, 3, 4, 5, 1, 2).reshape(len(x), -1, x.shape[1] * x.shape[2]).mT
    return x.permute(0, 1, 2, 4, 5, 3).reshape(len(x), x.shape[1] * x.shape[2], -1)

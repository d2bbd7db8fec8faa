"""The adapter of PyTorch modules."""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, Self

import attrs
import numpy as np
import torch
from torch import Tensor, nn

from pellucid.adapters import answers
from pellucid.adapters.networks.adapter import LayerGradients
from pellucid.adapters.networks.bridge import log_probabilities
from pellucid.adapters.networks.sites import Layers, Site
from pellucid.adapters.networks.tokenizing import TokenizingAdapter
from pellucid.adapters.protocols.layers import LayerCall, LayerModel
from pellucid.adapters.protocols.parameters import Cotangent, Factors, ParameterModel
from pellucid.adapters.torch import example_gradients, layers as layer_probes, private
from pellucid.adapters.torch.devices import tensor_like, to_device
from pellucid.adapters.torch.modes import (
    LastActivation,
    differentiable,
    differentiating,
    evaluating,
    weighted_gradients,
)
from pellucid.adapters.torch.site import TorchSite
from pellucid.data import batches
from pellucid.data.inputs import Inputs
from pellucid.errors import DataError, ModelError


@attrs.frozen(eq=False, repr=False)
class TorchAdapter(TokenizingAdapter, LayerModel, ParameterModel):
    takes_shortcuts: ClassVar[bool] = True  # Whether to try faster ways to each row's gradient than a loop.
    has_several_answers: ClassVar[bool] = True

    undo_activation: bool = attrs.field(default=False, kw_only=True)
    # For each choice of layers or shape of inputs, the fastest way to its gradients that proved right.
    strategies: dict[Any, Any] = attrs.field(factory=dict, kw_only=True)

    @property
    def device(self) -> str:
        return str(next((tensor.device for tensor in self._tensors()), "cpu"))

    @property
    def max_tokens(self) -> int | None:
        limit = getattr(getattr(self.model, "config", None), "max_position_embeddings", None)
        return limit if limit and limit > 0 else None  # XLNet has no limit, and says -1.

    def rows_per_call(self, cells_per_row: int) -> int:
        """A decoder's classifier finds each text's end by the padding token, and without one takes no batches."""
        unpadded = getattr(getattr(self.model, "config", None), "pad_token_id", 0) is None
        if unpadded and type(self.model).__name__.endswith("ForSequenceClassification"):
            return 1
        return super().rows_per_call(cells_per_row)

    @property
    def capabilities(self) -> frozenset[str]:
        return super().capabilities - {"gradient", "parameters"} if self._is_quantised() else super().capabilities

    def in_use(self) -> contextlib.AbstractContextManager[None]:
        """The mode must outlast a call, since a checkpointed layer runs again in the backward pass."""
        return evaluating(self.model)

    def logit_form(self) -> Self:
        return attrs.evolve(self, returns="logits", undo_activation=True)

    def are_tokens(self, array: np.ndarray) -> bool:
        return super().are_tokens(array) or (array.dtype in (np.int32, np.int64) and bool(self.embeddings()))

    def call(self, batch: Any) -> Any:
        with torch.no_grad():
            if isinstance(batch, Inputs):
                return self.run(*batch.arranged(self.tensors(batch)))
            return self.run([self.tensor(batch)])

    def pull_back(self, batch: np.ndarray, cotangent: np.ndarray) -> Any:
        with differentiating(), self.in_use():
            x = torch.tensor(batch.copy(), requires_grad=True)
            output = self.run([self.tensor(x)])
            return weighted_gradients(output, tensor_like(cotangent, output), x)[0]

    def forward(self, x: Tensor) -> Tensor:
        parts = []
        for part in x.split(self.rows_per_call(batches.row_size(x))):
            with self.sending(len(part)):
                parts.append(self.run([self.tensor(part)]).reshape(len(part), -1))
        output = to_device(torch.cat(parts), x.device, x.dtype)
        return differentiable(output) if x.requires_grad and torch.is_grad_enabled() else output

    def layers(self) -> dict[str, Any]:
        return {name: module for name, module in self.model.named_modules(remove_duplicate=False) if name}

    def layer_name(self, layer: Any) -> str:
        """`torch.compile` puts a level into the names, which may be left out."""
        plain_names = {name.replace(private.COMPILED_LEVEL, ""): name for name in self.layers()}
        return super().layer_name(plain_names.get(layer, layer) if isinstance(layer, str) else layer)

    def embedding(self) -> Any:
        if hasattr(self.model, "get_input_embeddings") and self.embeddings():
            return self.model.get_input_embeddings()
        return super().embedding()

    @property
    def sequence_channels(self) -> int | None:
        convolutions = (layer for layer in (self.model, *self.layers().values()) if isinstance(layer, torch.nn.Conv1d))
        return next((layer.in_channels for layer in convolutions), None)

    def convolves_on_cpu(self, shape: tuple[int, ...]) -> bool:
        """Whether rows of this shape go into a 2-D convolution on the CPU."""
        first = next((layer for layer in self.model.modules() if isinstance(layer, nn.Conv2d)), None)
        if first is None or len(shape) != 3 or not self.takes_shortcuts:
            return False
        return first.in_channels == shape[0] and first.weight.is_cpu

    def layer_calls(self, inputs: Inputs) -> list[LayerCall]:
        return layer_probes.calls(self, inputs)

    def multiplications_of(self, layer: Any, shape: tuple[int, ...]) -> float:
        return layer_probes.multiplications(layer, shape)

    def site(self, inputs: Inputs, layer: Layers = None, side: str = "output") -> Site:
        return TorchSite(self, inputs, layer, side)

    def layer_gradients(self, inputs: Inputs, layer: str, cotangent: Cotangent) -> LayerGradients:
        return layer_probes.gradients(self, inputs, layer, cotangent)

    def parameter_gradients(self, inputs: Inputs, cotangent: Cotangent, layers: Sequence[str] | None) -> list[Factors]:
        with self.sending(len(inputs)), differentiating():
            return example_gradients.gradients(self, inputs, cotangent, self.chosen_parameters(layers))

    def parameter_count(self, layers: Sequence[str] | None) -> int:
        return sum(parameter.numel() for parameter in self.chosen_parameters(layers).values())

    def chosen_parameters(self, layers: Sequence[str] | None) -> dict[str, nn.Parameter]:
        return example_gradients.chosen(self.model, layers)

    def loss_gradient(self, loss: Callable[[Any, Any], Any], outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        """On the model's device and in its dtype, where the class weights of a training loss are."""
        dtype = torch.promote_types(self._dtype() or torch.float32, torch.float32)
        loss_buffers = loss.buffers() if hasattr(loss, "buffers") else ()
        device = next((buffer.device for buffer in loss_buffers), self.device)
        with differentiating():
            predicted = torch.tensor(outputs, dtype=dtype).to(device).requires_grad_()
            truth = torch.tensor(y, dtype=dtype if y.dtype.kind == "f" else None).to(device)
            row_losses = [loss(*row).sum() for row in zip(predicted.split(1), truth.split(1), strict=True)]
            (gradient,) = torch.autograd.grad(torch.stack(row_losses).sum(), predicted)
            return batches.as_array(gradient).astype(float)

    def tensor(self, batch: Any) -> Tensor:
        """A copy of the batch, which the model may overwrite, on its device and in its dtype."""
        if not isinstance(batch, Tensor) and np.ndim(batch) == 1 and isinstance(next(iter(batch)), str):
            raise DataError(
                "To give a network texts, pass its tokenizer: pellucid.adapt(model, tokenizer=...). "
                "For paths of photos, pass preprocess=."
            )
        x = batch if isinstance(batch, Tensor) else torch.from_numpy(batches.as_numbers(batch).copy())
        dtype = self._dtype()
        if x.dtype in (torch.int32, torch.int64) and self.embeddings():
            dtype = x.dtype
        elif dtype is None:
            dtype = x.dtype if x.is_floating_point() else torch.get_default_dtype()
        return to_device(x.clone() if x is batch else x, self.device, dtype)

    def tensors(self, inputs: Inputs) -> list[Tensor]:
        """Every array as a tensor. An extra argument that is no float keeps its dtype: it may be a mask or an index."""
        tensors = []
        for number, array in enumerate(inputs.arrays):
            if number >= inputs.explained and array.dtype.kind in "biu":
                tensors.append(torch.from_numpy(array.copy()).to(self.device))
            else:
                tensors.append(self.tensor(array))
        return tensors

    def run(self, arguments: Sequence[Any], keywords: Mapping[str, Any] | None = None, model: Any = None) -> Tensor:
        """The one tensor that the module, or a stand-in `model` for it, returns in evaluation mode."""
        last = LastActivation()
        with evaluating(self.model), last if self.undo_activation else contextlib.nullcontext():
            output = self.invoke(self.model if model is None else model, arguments, keywords or {})
        output = answers.chosen(output, self.output)
        if not isinstance(output, Tensor):
            raise ModelError(f"The network returned a {type(output).__name__}. Let it return a tensor.")
        rows = len([*arguments, *(keywords or {}).values()][0])
        if self.undo_activation:
            output = last.logits(output, rows)
        if self.activation is None:
            return output
        logs = log_probabilities(output.reshape(rows, -1), "logits")
        return logs.exp() if self.activation == "probability" else logs

    def invoke(self, model: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        return model(*arguments, **keywords)

    def _dtype(self) -> torch.dtype | None:
        dtype = next((tensor.dtype for tensor in self._tensors() if tensor.is_floating_point()), None)
        return dtype or (torch.float32 if self._is_quantised() else None)

    def _is_quantised(self) -> bool:
        """torch passes no gradient through a layer that computes in integers, and only warns of it."""
        return any(".quantized." in type(module).__module__ for module in self.model.modules())

    def _tensors(self) -> Iterator[Tensor]:
        yield from self.model.parameters()
        yield from self.model.buffers()
        if isinstance(self.model, torch.jit.ScriptModule):  # Freezing turns the weights into constants of the graph.
            graph: Any = self.model.graph
            constants = (node.output().toIValue() for node in graph.findAllNodes("prim::Constant"))
            yield from (constant for constant in constants if isinstance(constant, Tensor) and constant.ndim)

    def embeddings(self) -> list[nn.Module]:
        return [module for module in self.model.modules() if isinstance(module, nn.Embedding | nn.EmbeddingBag)]

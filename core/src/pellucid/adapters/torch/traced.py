"""Traced and exported modules, whose mode was fixed when they were recorded."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import nn

from pellucid.adapters.torch import private
from pellucid.errors import ModelError


def refuse_training_graph(model: nn.Module) -> None:
    """Such a graph drops units at random, and overwrites its normalisation's statistics with each batch."""
    for name, arguments in _operations(model):
        drops = "dropout" in name and arguments.get("train") is True and arguments.get("p") != 0
        averages = (
            "batch_norm" in name and arguments.get("training") is True and arguments.get("running_mean") is not None
        )
        if drops or averages:
            raise ModelError(
                f"This module was traced or exported in training mode, so its {name} cannot be turned off. "
                "Call eval() on the original, and trace or export it again."
            )


def _operations(model: nn.Module) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each recorded operation, with its arguments by name. Those that are no constants are left as nodes."""
    if isinstance(model, torch.jit.ScriptModule) and hasattr(model, "forward"):
        graph: Any = model.inlined_graph
        for node in graph.nodes():
            if "dropout" in node.kind() or "batch_norm" in node.kind():
                values = [
                    value.toIValue() if value.node().kind() == "prim::Constant" else value for value in node.inputs()
                ]
                yield node.kind(), _by_name(private.schema_of_traced(node), values)
    elif isinstance(model, torch.fx.GraphModule):
        for node in model.graph.nodes:
            if schema := private.schema_of_exported(node):
                yield schema.name, _by_name(schema, node.args)
    else:
        for child in model.children():
            yield from _operations(child)


def _by_name(schema: Any, values: Any) -> dict[str, Any]:
    return {argument.name: value for argument, value in zip(schema.arguments, values, strict=False)}

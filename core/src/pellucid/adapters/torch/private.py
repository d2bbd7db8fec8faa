"""All that is taken from torch without being public there. A test says which name has changed."""

import sys
from typing import Any

import torch
from torch import nn

COMPILED_LEVEL = "_orig_mod."  # What `torch.compile` puts into the names of layers.


def may_have_compiled() -> bool:
    """False as long as the compiler was never imported, which takes seconds."""
    return "torch._dynamo" in sys.modules


def padding_of(convolution: nn.Conv2d) -> list[int]:
    """As `functional.pad` takes it, also for padding="same"."""
    return convolution._reversed_padding_repeated_twice


def attach(owner: nn.Module, name: str, value: Any) -> None:
    """Make a module or a tensor part of `owner` under any name. The public ways refuse such names as "train"."""
    members: Any = owner._modules if isinstance(value, nn.Module) else owner._buffers
    members[name] = value


def schema_of_traced(node: Any) -> Any:
    """The arguments of an operation in a TorchScript graph."""
    return torch._C.parse_schema(node.schema())


def schema_of_exported(node: Any) -> Any:
    """The same in an exported graph. None for a node that is no operation."""
    return getattr(node.target, "_schema", None)

"""Gives a network its first weights, or its saved ones."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from pellucid import FileError
from pellucid.toolkit import describe_error
from pellucid_dive.generator.design import NetworkDesign
from pellucid_dive.generator.networks import Modulation

Network = TypeVar("Network", bound=nn.Module)


def initialised(network: Network, seed: int) -> Network:
    """A network that was built on the meta device, with first weights that leave the global random state alone."""
    network.to_empty(device="cpu").float()
    random = torch.Generator().manual_seed(seed)
    for layer in network.modules():
        for parameter in layer.parameters(recurse=False):
            if parameter.ndim == 1:
                nn.init.zeros_(parameter)
            else:
                bound = (0.1 if isinstance(layer, Modulation) else 1) / math.sqrt(parameter[0].numel())
                nn.init.uniform_(parameter, -bound, bound, random)
    for buffer in network.buffers():  # Spectral normalisation needs some direction to start from.
        nn.init.normal_(buffer, generator=random)
    return network


def restored(build: Callable[[NetworkDesign], Network], saved: Any) -> Network:
    """A trained network, from its saved "design" and "weights"."""
    try:
        with torch.device("meta"):
            network = build(NetworkDesign(**saved["design"]))
        network.load_state_dict(as_tensors(saved["weights"]), assign=True)
    except (KeyError, TypeError, RuntimeError) as error:
        raise FileError(f"The saved generator is damaged ({describe_error(error)}). Save it again.") from error
    return network.eval().requires_grad_(False)


def as_tensors(arrays: dict[str, Any]) -> dict[str, Tensor]:
    return {name: torch.as_tensor(array) for name, array in arrays.items()}

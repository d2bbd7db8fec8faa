"""Gives a network batches of only a few sizes.

On a CPU, torch compiles each convolution anew for each size of batch, and keeps up to a thousand of them. A search's
batch shrinks at every step, so they would hold hundreds of megabytes.
"""

from collections.abc import Callable

import torch
from torch import Tensor

_FULL = 64
_STEP = 8  # Sizes above this are its multiples.


def in_steady_batches(function: Callable[[Tensor], Tensor], batch: Tensor) -> Tensor:
    """`function(batch)`, for a function that treats each row by itself."""
    if batch.device.type != "cpu" or len(batch) <= _STEP:
        return function(batch)
    answers = []
    for part in batch.split(_FULL):
        missing = -len(part) % _STEP if len(part) > _STEP else 0
        filled = torch.cat([part, part[:missing].detach()]) if missing else part
        answers.append(function(filled)[: len(part)])
    return torch.cat(answers)

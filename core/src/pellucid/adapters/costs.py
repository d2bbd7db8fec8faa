"""How many passes of a model a default budget allows. It follows from the model and the input, so seeds repeat."""

import math
from typing import Any

from pellucid.adapters.base import Adapter
from pellucid.data import batches, texts

# Two cores do these in about 40 seconds for a photo, and in about 7 for a text.
_MULTIPLICATIONS_A_PHOTO = 1.6e12
_MULTIPLICATIONS_A_TEXT = 4e11
_MULTIPLICATIONS_A_CELL = 27_000  # Those of ResNet-50, which a model of images is taken for if it shows nothing.
_UNLIMITED = 2**31


def affordable_passes(adapter: Adapter, example: Any) -> int:
    """For explaining this batch of one row. A pass with gradients counts as three."""
    multiplications = adapter.metered().multiplications(example)
    if texts.as_texts(example) is not None:
        return int(_MULTIPLICATIONS_A_TEXT / multiplications) if multiplications else _UNLIMITED
    return math.floor(
        _MULTIPLICATIONS_A_PHOTO / (multiplications or _MULTIPLICATIONS_A_CELL * batches.row_size(example))
    )

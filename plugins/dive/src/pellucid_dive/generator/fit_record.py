"""What DiVE's `fit` learns, and its form in a file."""

from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pellucid_dive.generator.trained import Generator


class Survey(NamedTuple):
    """What `fit` notes of its images. The fields are those of a `Generator`, which keeps them for its own images."""

    value_range: tuple[np.ndarray, np.ndarray] | None
    mean: Tensor
    log_variance: Tensor
    donors: Tensor | None = None
    stand_ins: Tensor | None = None

    @classmethod
    def of(cls, generator: Generator) -> Self:
        return cls(*(getattr(generator, name) for name in cls._fields))

    def dump(self) -> dict[str, Any]:
        saved = {name: kept.numpy() if isinstance(kept, Tensor) else kept for name, kept in self._asdict().items()}
        if self.stand_ins is None:
            del saved["stand_ins"]
        return saved

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> Self:
        images = [None if saved.get(name) is None else torch.tensor(saved[name]) for name in ("donors", "stand_ins")]
        return cls(saved["value_range"], torch.tensor(saved["mean"]), torch.tensor(saved["log_variance"]), *images)


class Fitted(NamedTuple):
    generator: Generator | None  # The one that `fit` trained, or a saved explainer's own copy of the one given.
    survey: Survey | None  # Where the generator was given, and so knows other images.
    channels: str | None  # None for pictures from files.

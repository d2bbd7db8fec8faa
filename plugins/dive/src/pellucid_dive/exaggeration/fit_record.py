"""What Progressive Exaggeration's `fit` learns, and its form in a file."""

from typing import Any, NamedTuple, Self

import attrs
import numpy as np
import torch

from pellucid import ModelError, NetworkAdapter
from pellucid.data import as_array
from pellucid_dive.exaggeration.networks import Redrawer
from pellucid_dive.images.pixels import Pixels
from pellucid_dive.training.weights import restored

_ROUNDING = 0.03  # By this share a model's log-probabilities may differ on another device or in half precision.


class Fitted(NamedTuple):
    redrawer: Redrawer
    position: int  # Of the class that is set against the rest.
    fingerprint: np.ndarray  # Of the model that it was trained against.
    channels: str | None
    value_range: tuple[np.ndarray, np.ndarray]
    history: np.ndarray
    error: float

    def check_model(self, model: NetworkAdapter, pixels: Pixels) -> None:
        """Refuse any but the one that the redrawer was trained against."""
        then = self.fingerprint
        now = fingerprint(model, pixels)
        if now.shape != then.shape or np.abs(now - then).max() > _ROUNDING * (1 + np.abs(then).max()):
            raise ModelError(
                "The generator was trained against another model, or this one has changed since, so it would show "
                "what the old one went by. Call fit again."
            )

    def dump(self) -> dict[str, Any]:
        redrawer = {"design": attrs.asdict(self.redrawer.design), "weights": dict(self.redrawer.state_dict())}
        return self._asdict() | {"redrawer": redrawer}

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> Self:
        fields: dict[str, Any] = saved | {"redrawer": restored(Redrawer, saved.get("redrawer"))}
        return cls(**fields)


@torch.no_grad()
def fingerprint(model: NetworkAdapter, pixels: Pixels) -> np.ndarray:
    """The model's log-probabilities for two fixed images of noise. Real ones would end up in saved files."""
    layout = pixels.layout
    noise = np.random.default_rng(0).uniform(-1, 1, (2, layout.channels, layout.height, layout.width))
    images = pixels.to_model(torch.from_numpy(noise.astype(np.float32)).to(pixels.low.device))
    return as_array(model.log_probabilities(images).float())

"""A trained beta-TCVAE, which can be saved once and used for any classifier of such images."""

import os
from typing import Any, Self

import attrs
import numpy as np
import torch
from torch import Tensor

from pellucid import FileError, toolkit
from pellucid.toolkit import describe_error
from pellucid_dive.generator.networks import Autoencoder
from pellucid_dive.training.weights import restored

_KIND = "DiVE generator"


@attrs.frozen(eq=False, repr=False)
class Generator:
    """`encode` and `decode` work on tensors of (images, channels, height, width), from -1 to 1."""

    network: Autoencoder
    mean: Tensor  # The posteriors of a sample of the training images. Without `donors`, each dimension is shuffled.
    log_variance: Tensor
    value_range: tuple[np.ndarray, np.ndarray] | None  # Of the training images; None for pictures from files.
    history: np.ndarray  # (epochs, 2): the reconstruction loss and the penalty
    error: float  # The mean absolute error of the sample's reconstructions, as a share of the range.
    donors: Tensor | None = None  # Some of the training images, from -1 to 1, for searches to borrow from.
    stand_ins: Tensor | None = None  # Made-up images in their place.

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log-variance of each image's latent code."""
        return self.network.encode(images)

    def decode(self, latents: Tensor) -> Tensor:
        return self.network.decode(latents)

    def save(self, path: str | os.PathLike[str]) -> None:
        toolkit.write_file(path, _KIND, self.dump())

    @classmethod
    def load(cls, path: str | os.PathLike[str], max_bytes: int = toolkit.MAX_BYTES) -> Self:
        kind, content = toolkit.read_file(path, max_bytes)
        if kind != _KIND:
            raise FileError(f"{path} is a saved {kind}, not a generator. Save one with explainer.trained.save(path).")
        return cls.restore(content)

    def dump(self) -> dict[str, Any]:
        """The generator as plain values and arrays."""
        fields = attrs.asdict(self, recurse=False, filter=lambda field, _: field.name != "network")
        return fields | {"design": attrs.asdict(self.network.design), "weights": dict(self.network.state_dict())}

    @classmethod
    def restore(cls, saved: dict[str, Any]) -> Self:
        """Undo `dump`."""
        network = restored(Autoencoder, saved)
        try:
            mean = torch.as_tensor(saved["mean"])
            log_variance = torch.as_tensor(saved["log_variance"])
            images = [
                None if saved.get(key) is None else torch.as_tensor(saved[key]) for key in ("donors", "stand_ins")
            ]
            return cls(network, mean, log_variance, saved["value_range"], saved["history"], saved["error"], *images)
        except (KeyError, TypeError, RuntimeError) as error:
            raise FileError(f"The saved generator is damaged ({describe_error(error)}). Save it again.") from error

    def __repr__(self) -> str:
        design = self.network.design
        kept = 0 if self.donors is None else len(self.donors)
        return (
            f"Generator({design.channels} x {design.height} x {design.width}, latent={design.latent}, "
            f"epochs={len(self.history)}, error={self.error:.3f}, real images kept={kept})"
        )

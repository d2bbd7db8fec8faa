"""One form for every generator: flat latent codes, and images from -1 to 1 with their channels first."""

import copy
import math
import os
from collections.abc import Callable
from typing import Any, Self

import attrs
import torch
from torch import Tensor, nn
from torch.nn import functional

from pellucid import DataError, OptionError, PellucidError
from pellucid.data import batches
from pellucid.toolkit import describe_error, require
from pellucid_dive.generator.design import batch_capacity
from pellucid_dive.generator.perceptual import rgb
from pellucid_dive.generator.trained import Generator
from pellucid_dive.images.pixels import Pixels
from pellucid_dive.images.steady_batches import in_steady_batches

_USUAL_LATENT = 32  # The size of code for which the default step size was chosen.


@attrs.frozen(eq=False)
class LatentSpace:
    """A generator on the model's device. `scaled` says that the prior of its codes has unit variance."""

    encoder: Callable[[Tensor], Any]
    decoder: Callable[[Tensor], Tensor]
    shape: tuple[int, ...]  # Of one code.
    scaled: bool
    cost: int  # Roughly, the numbers that decoding holds in memory for each pixel.

    @classmethod
    def of(cls, generator: Any, pixels: Pixels) -> Self:
        layout, device = pixels.layout, pixels.low.device
        size = layout.channels, layout.height, layout.width
        if isinstance(generator, Generator):
            design = generator.network.design
            design.check(layout)
            network = frozen(generator.network, device)
            return cls(network.encode, network.decode, (design.latent,), scaled=True, cost=10 * design.filters)
        diffusers = batches.is_a(generator, "diffusers", "ModelMixin")
        encode, decode = (_diffusers_coders if diffusers else _users_coders)(frozen(generator, device), pixels)
        try:
            with torch.enable_grad():
                code = _posterior(encode(torch.zeros(2, *size, device=device)))[0].detach().requires_grad_()
                decoded = decode(code)
        except PellucidError:
            raise
        except Exception as error:
            raise DataError(
                f"The generator failed on images of shape {layout.shape}. Its encode and decode must take and give "
                f"torch tensors, with images as the model takes them. {describe_error(error)}"
            ) from error
        if not decoded.requires_grad:
            raise OptionError("The generator's decode has no gradient. Write it in torch, without no_grad or detach.")
        return cls(encode, decode, tuple(code.shape[1:]), scaled=False, cost=5000 if diffusers else 500)

    @torch.no_grad()
    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log-variance of each image's code."""
        mean, log_variance = _posterior(self.encoder(images))
        return mean.flatten(1).float(), log_variance.flatten(1).float()

    def decode(self, codes: Tensor) -> Tensor:
        return in_steady_batches(self.decoder, codes.view(-1, *self.shape))

    def step_sizes(self, codes: Tensor) -> Tensor:
        """The size of a typical dimension of each code."""
        return torch.ones_like(codes[:, 0]) if self.scaled else codes.square().mean(1).sqrt().clamp_min(1e-6)

    @property
    def step_scale(self) -> float:
        """A step moves every dimension, so in another generator's large code each must move less."""
        return 1.0 if self.scaled else min(1.0, math.sqrt(_USUAL_LATENT / math.prod(self.shape)))

    def batch_capacity(self, pixels: Pixels) -> int:
        """How many images to decode at once."""
        return batch_capacity(self.cost, pixels.layout, pixels.low.device)


def resolve(generator: Any) -> Any:
    """The generator that a saved file or the name of a `diffusers` autoencoder stands for."""
    if not isinstance(generator, str | os.PathLike):
        return generator
    name = os.fspath(generator)
    if name.endswith(".pellucid") or os.path.isfile(name):  # noqa: PTH113
        return Generator.load(name)
    diffusers = require("diffusers", f"The generator {name!r}")
    try:
        return diffusers.AutoencoderKL.from_pretrained(name, low_cpu_mem_usage=False).requires_grad_(False)
    except Exception as error:
        raise OptionError(
            f"The pretrained generator {name!r} cannot be loaded. Check its name or folder and the connection. "
            f"{describe_error(error)}"
        ) from error


def frozen(generator: Any, device: torch.device) -> Any:
    """A module in evaluation mode on the device; a copy, if it was not."""
    if not isinstance(generator, nn.Module):
        return generator
    ready = not any(module.training for module in generator.modules())
    if ready and all(parameter.device == device for parameter in generator.parameters()):
        return generator
    return copy.deepcopy(generator).to(device).eval().requires_grad_(False)


def _dtype(generator: Any) -> torch.dtype:
    parameters = generator.parameters() if isinstance(generator, nn.Module) else iter(())
    return next((parameter.dtype for parameter in parameters), torch.float32)


def _posterior(encoded: Any) -> tuple[Tensor, Tensor]:
    """A generator that gives a code alone is taken to be sure of it."""
    return (encoded, torch.full_like(encoded, -30)) if isinstance(encoded, Tensor) else (encoded[0], encoded[1])


def _users_coders(generator: Any, pixels: Pixels) -> tuple[Callable[[Tensor], Any], Callable[[Tensor], Tensor]]:
    dtype = _dtype(generator)

    def decode(codes: Tensor) -> Tensor:
        images = generator.decode(codes.to(dtype))
        if images.shape[1:] != pixels.layout.shape:
            raise DataError(f"The generator decodes to shape {tuple(images.shape[1:])}, not {pixels.layout.shape}.")
        return pixels.to_unit(pixels.layout.to_first(images).float())

    return lambda images: generator.encode(pixels.to_model(images).to(dtype)), decode


def _diffusers_coders(generator: Any, pixels: Pixels) -> tuple[Callable[[Tensor], Any], Callable[[Tensor], Tensor]]:
    """Such an autoencoder takes colour images whose sides its levels divide."""
    layout = pixels.layout
    dtype = _dtype(generator)
    if layout.channels not in (1, 3):
        raise DataError(f"A diffusers generator takes grey or RGB images, not {layout.channels} channels.")
    multiple = 2 ** (len(generator.config.block_out_channels) - 1)
    padding = 0, -layout.width % multiple, 0, -layout.height % multiple

    def encode(images: Tensor) -> tuple[Tensor, Tensor]:
        posterior = generator.encode(functional.pad(rgb(images), padding, "replicate").to(dtype)).latent_dist
        return posterior.mean, posterior.logvar

    def decode(codes: Tensor) -> Tensor:
        images = generator.decode(codes.to(dtype)).sample[..., : layout.height, : layout.width].float()
        return images if layout.channels == 3 else images.mean(1, keepdim=True)

    return encode, decode

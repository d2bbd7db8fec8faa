"""Reconstruction losses: on pixels, or on the features of a pretrained network too (Hou et al., 2017)."""

import copy
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pellucid import OptionError
from pellucid.toolkit import describe_error, require

_NOISE = 0.2  # The deviation of the Gaussian likelihood, for pixels from -1 to 1.
_MIN_SIDE = 64  # Pretrained networks shrink an image fourfold at once, so small ones are enlarged first.
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
# Black and white, for a model that takes images standardised by ImageNet's means and deviations.
IMAGENET_RANGE = tuple(
    tuple((end - mean) / deviation for mean, deviation in zip(*_IMAGENET, strict=True)) for end in (0, 1)
)

Loss = Callable[[Tensor, Tensor], Tensor]


def pixel_loss(decoded: Tensor, images: Tensor) -> Tensor:
    """The negative log-likelihood of an image, up to a constant."""
    return (decoded - images).square().sum() / (2 * _NOISE**2 * len(images))


def rgb(images: Tensor) -> Tensor:
    """Three channels, from any number."""
    return images[:, :3] if images.shape[1] >= 3 else images.mean(1, keepdim=True).expand(-1, 3, -1, -1)


class Pretrained(nn.Module):
    """A `transformers` network, from images of -1 to 1 to its first hidden states, or to one vector an image."""

    def __init__(self, name: str, pooled: bool = False) -> None:
        super().__init__()
        transformers = require("transformers", f"The pretrained network {name!r}")
        try:
            self.network = transformers.AutoModel.from_pretrained(name).float().eval().requires_grad_(False)
        except Exception as error:
            raise OptionError(
                f"The pretrained network {name!r} cannot be loaded. Check its name or folder and the connection, "
                f"or pass perceptual=None. {describe_error(error)}"
            ) from error
        if self.network.main_input_name != "pixel_values":
            raise OptionError(f"The pretrained network {name!r} does not take images. Try 'microsoft/resnet-50'.")
        self.pooled = pooled
        self.patch = getattr(self.network.config, "patch_size", None)
        if not pooled and hasattr(getattr(self.network, "encoder", None), "stages"):
            del self.network.encoder.stages[1:]  # Later stages are not used, and are most of the work.

    def forward(self, images: Tensor) -> Tensor | list[Tensor]:
        mean, deviation = (images.new_tensor(part)[:, None, None] for part in _IMAGENET)
        x = ((rgb(images) + 1) / 2 - mean) / deviation
        grow = max(1, _MIN_SIDE / min(x.shape[2:]))
        keywords = {}
        size = [round(side * grow) for side in x.shape[2:]]
        if self.patch and hasattr(self.network.embeddings, "interpolate_pos_encoding"):
            size = [math.ceil(side / self.patch) * self.patch for side in size]
            keywords = {"interpolate_pos_encoding": True} if self.network.config.model_type != "dinov2" else {}
        x = functional.interpolate(x, size, mode="bilinear").contiguous(memory_format=torch.channels_last)
        output = self.network(x, output_hidden_states=not self.pooled, **keywords)
        return output.pooler_output.flatten(1) if self.pooled else list(output.hidden_states[:3])


def perceptual_loss(network: Any, to_model: Callable[[Tensor], Tensor], sample: Tensor) -> Loss:
    """Half the pixel loss, and half a loss on features that `sample` scales to the same size.

    Features alone leave brightness and colour loose. A user's module gets images as the model does, by `to_model`.
    """
    is_users = isinstance(network, nn.Module)
    module = copy.deepcopy(network) if is_users else Pretrained(str(network))
    module = module.to(sample).eval().requires_grad_(False)

    def features(images: Tensor) -> list[Tensor]:
        try:
            output = module(to_model(images) if is_users else images)
        except (RuntimeError, TypeError, ValueError) as error:
            raise OptionError(f"The perceptual network failed on these images: {describe_error(error)}") from error
        return [output] if isinstance(output, Tensor) else list(output)

    def variation(values: Tensor) -> Tensor:
        return values.var(dim=0).sum().clamp_min(1e-12)

    with torch.no_grad():
        layers = features(sample)
        weights = [variation(sample) / variation(layer) / len(layers) for layer in layers]

    def loss(decoded: Tensor, images: Tensor) -> Tensor:
        with torch.no_grad():
            wanted = features(images)
        pairs = zip(weights, features(decoded), wanted, strict=True)
        return (pixel_loss(decoded, images) + sum(weight * pixel_loss(a, b) for weight, a, b in pairs)) / 2

    return loss

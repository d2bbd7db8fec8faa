"""Autoencoders: the user's, in any framework, or a small one of our own."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, Self

import attrs
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pellucid import NetworkAdapter, OptionError, Run, adapt, options
from pellucid.data import ImageLayout

_STEPS, _BATCH, _MAX_SIDE = 1500, 128, 32

choice = options.Check(
    lambda v: v is None or v is True or callable(v) or (isinstance(v, tuple) and len(v) == 2 and callable(v[0])),
    "True, a network, or a pair (encoder, decoder)",
)


def perceptron(sizes: Sequence[int], random: torch.Generator) -> nn.Sequential:
    """Linear layers with ReLUs between them. It leaves torch's global random state alone."""
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(sizes):
        layer = nn.utils.skip_init(nn.Linear, inputs, outputs)
        nn.init.uniform_(layer.weight, -1 / math.sqrt(inputs), 1 / math.sqrt(inputs), random)
        nn.init.zeros_(layer.bias)
        layers += [layer, nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def weights_of(module: nn.Module) -> dict[str, np.ndarray]:
    return {name: tensor.detach().numpy().copy() for name, tensor in module.state_dict().items()}


def load_weights(module: nn.Module, weights: dict[str, np.ndarray]) -> None:
    module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})


@attrs.frozen(eq=False)
class Design:
    """What an autoencoder takes: a row's numbers, and then its categories one-hot; or an image as the model does."""

    numeric: np.ndarray  # Their positions.
    levels: dict[int, int]  # How many each column of categories has.
    centre: np.ndarray  # Of the numbers. It also fills their gaps.
    scale: np.ndarray
    shape: tuple[int, ...]
    layout: ImageLayout | None = None

    @classmethod
    def of(cls, explainer: Any) -> Self:
        if (images := explainer.state.get("images")) is not None:
            (low, high), ones = explainer.state["seen"], np.ones(images[0].size)
            layout = ImageLayout.if_images(images, explainer.channels)
            return cls(np.arange(len(ones)), {}, low * ones, (high - low or 1) * ones, images.shape[1:], layout)
        features, spread = explainer.reference.features, explainer.spread
        levels = {i: len(feature.levels) for i, feature in enumerate(features) if feature.levels}
        numeric = np.array([i for i, feature in enumerate(features) if feature.kind != "category"], int)
        width = len(numeric) + sum(levels.values())
        return cls(numeric, levels, np.nan_to_num(spread.typical[numeric]), spread.scale[numeric], (width,))

    def __call__(self, points: np.ndarray) -> Tensor:
        numbers = points[:, self.numeric]
        hot = [points[:, [column]] == np.arange(count) for column, count in self.levels.items()]
        return torch.from_numpy(np.hstack([np.where(np.isnan(numbers), self.centre, numbers), *hot]))

    def standard(self, design: Tensor) -> Tensor:
        """The numbers in units of their scale."""
        count = len(self.numeric)
        numbers = (design[:, :count] - torch.from_numpy(self.centre)) / torch.from_numpy(self.scale)
        return torch.cat([numbers, design[:, count:]], 1).float()

    def raw(self, standard: Tensor) -> Tensor:
        """Undo `standard`."""
        count = len(self.numeric)
        numbers = standard[:, :count] * torch.from_numpy(self.scale) + torch.from_numpy(self.centre)
        return torch.cat([numbers, standard[:, count:]], 1)

    def parts(self, design: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        """The numbers, and each column's categories."""
        numbers, *categories = design.split([len(self.numeric), *self.levels.values()], 1)
        return numbers, categories


class Small(nn.Module):
    """A perceptron each way, on standard values. A large image is first scaled down."""

    def __init__(self, design: Design, seed: int) -> None:
        super().__init__()
        self.design, layout, random = design, design.layout, torch.Generator().manual_seed(seed)
        self.small = (
            None if layout is None else (layout.channels, min(layout.height, _MAX_SIDE), min(layout.width, _MAX_SIDE))
        )
        width, columns = math.prod(self.small or design.shape), len(design.numeric) + len(design.levels)
        latent, hidden = min(32, max(2, columns - 1 + 2 * len(design.levels))), 256 if width > 256 else 128
        self.encoder, self.decoder = (
            perceptron(sizes, random) for sizes in ([width, hidden, latent], [latent, hidden, width])
        )

    def encode(self, standard: Tensor) -> Tensor:
        if self.small and (layout := self.design.layout):
            images = layout.to_first(standard.reshape(-1, *layout.shape))
            standard = functional.adaptive_avg_pool2d(images, self.small[1:]).flatten(1)
        return self.encoder(standard)

    def logits(self, codes: Tensor) -> Tensor:
        flat = self.decoder(codes)
        if self.small and (layout := self.design.layout):
            images = flat.sigmoid().reshape(-1, *self.small)
            if self.small[1:] != (layout.height, layout.width):
                images = functional.interpolate(images, (layout.height, layout.width), mode="bilinear")
            return layout.from_first(images).flatten(1)
        return flat

    def decode(self, codes: Tensor) -> Tensor:
        numbers, categories = self.design.parts(self.logits(codes))
        return torch.cat([numbers, *(own.softmax(1) for own in categories)], 1)


def trained(design: Design, points: np.ndarray, seed: int, run: Run) -> dict[str, np.ndarray]:
    """The weights of a small autoencoder of these points. Noise on the codes keeps the space between them smooth."""
    network, rng = Small(design, seed), np.random.default_rng(seed)
    optimiser = torch.optim.Adam(network.parameters(), 3e-3)
    with torch.inference_mode(False), torch.enable_grad():
        for step in run.steps(range(_STEPS), "autoencoder"):
            optimiser.param_groups[0]["lr"] = 3e-3 * min(1, 2 * (1 - step / _STEPS))
            given = design.standard(design(points[rng.integers(len(points), size=_BATCH)].astype(float)))
            codes = network.encode(given)
            noise = torch.from_numpy(rng.standard_normal(codes.shape, np.float32))
            (numbers, logits), (wanted, hot) = design.parts(network.logits(codes + 0.2 * noise)), design.parts(given)
            loss = (numbers - wanted).square().sum() + 0.02 * codes.square().sum()
            for own, truth in zip(logits, hot, strict=True):
                loss = loss - (own.log_softmax(1) * truth).sum()
            optimiser.zero_grad()
            (loss / _BATCH).backward()
            optimiser.step()
    return weights_of(network)


@attrs.frozen(eq=False)
class Coder:
    """Any autoencoder as functions of flat, standard values. `encode` and `decode` are None where it lacks them."""

    encode: Callable[[Tensor], Tensor] | None
    decode: Callable[[Tensor], Tensor] | None
    rebuild: Callable[[Tensor], Tensor] | None

    @classmethod
    def of(cls, given: Any, design: Design, weights: dict[str, np.ndarray] | None) -> Self:
        if weights is not None:
            network = Small(design, 0).requires_grad_(False)
            load_weights(network, weights)
            return cls(network.encode, network.decode, lambda standard: network.decode(network.encode(standard)))
        first, second = (
            None if own is None else NetworkAdapter.of(adapt(own))
            for own in (given if isinstance(given, tuple) else (given, None))
        )
        assert first is not None

        def forward(standard: Tensor) -> Tensor:
            return first.forward(design.raw(standard).reshape(-1, *design.shape))

        def standardised(output: Tensor) -> Tensor:
            if output.shape[1] != math.prod(design.shape):
                raise OptionError(
                    f"The autoencoder must return inputs of shape {design.shape}, not {output.shape[1]} numbers."
                )
            return design.standard(output)

        if not isinstance(given, tuple):
            return cls(None, None, lambda standard: standardised(forward(standard)))
        if second is None:
            return cls(lambda standard: forward(standard).float(), None, None)
        return cls(
            lambda standard: forward(standard).float(),
            lambda codes: standardised(second.forward(codes)),
            lambda standard: standardised(second.forward(forward(standard))),
        )

    def codes(self, design: Design, points: np.ndarray) -> np.ndarray:
        """The codes of many points."""
        assert self.encode is not None
        with torch.no_grad():
            parts = np.array_split(points, -(-points.size // 2**20))
            return np.concatenate(
                [self.encode(design.standard(design(own.astype(float)))).numpy() for own in parts if len(own)]
            )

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

from pellucid import NetworkAdapter, NotFittedError, OptionError, Run, adapt
from pellucid.data import ImageLayout
from pellucid_counterfactuals.fitting.records import Fitted, FittedData, FittedImages, Weights

# The small autoencoder trains in seconds on a CPU.
_STEPS = 1500
_BATCH = 128
_LEARNING_RATE = 3e-3
_MAX_SIDE = 32
_MAX_LATENT = 32
_CODE_NOISE = 0.2  # In training. It keeps the space between the codes smooth.
_CODE_PENALTY = 0.02  # Without it, the codes would grow until the noise did not matter.
_MAX_CELLS = 2**20  # Encoded at once.


def perceptron(sizes: Sequence[int], random: torch.Generator) -> nn.Sequential:
    """Linear layers with ReLUs between them. It leaves torch's global random state alone."""
    layers: list[nn.Module] = []
    for inputs, outputs in itertools.pairwise(sizes):
        layer = nn.utils.skip_init(nn.Linear, inputs, outputs)
        nn.init.uniform_(layer.weight, -1 / math.sqrt(inputs), 1 / math.sqrt(inputs), random)
        nn.init.zeros_(layer.bias)
        layers += [layer, nn.ReLU()]
    return nn.Sequential(*layers[:-1])


def weights_of(module: nn.Module) -> Weights:
    return {name: tensor.detach().numpy().copy() for name, tensor in module.state_dict().items()}


def load_weights(module: nn.Module, weights: Weights) -> None:
    module.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})


@attrs.frozen(eq=False)
class Encoding:
    """What an autoencoder takes: a row's numbers, and then its categories one-hot; or an image as the model does."""

    numeric: np.ndarray  # Their positions.
    levels: dict[int, int]  # How many each column of categories has.
    centre: np.ndarray  # Of the numbers. It also fills their gaps.
    scale: np.ndarray
    shape: tuple[int, ...]
    layout: ImageLayout | None = None

    @classmethod
    def of(cls, fitted: FittedData) -> Self:
        if isinstance(fitted, FittedImages):
            low, high = fitted.value_range
            ones = np.ones(fitted.points.shape[1])
            return cls(np.arange(len(ones)), {}, low * ones, (high - low or 1) * ones, fitted.shape, fitted.layout)
        features = fitted.reference.features
        statistics = fitted.statistics
        levels = {i: len(feature.levels) for i, feature in enumerate(features) if feature.levels}
        numeric = np.array([i for i, feature in enumerate(features) if feature.kind != "category"], int)
        width = len(numeric) + sum(levels.values())
        return cls(numeric, levels, np.nan_to_num(statistics.typical[numeric]), statistics.scale[numeric], (width,))

    def __call__(self, points: np.ndarray) -> Tensor:
        numbers = points[:, self.numeric]
        one_hot = [points[:, [column]] == np.arange(count) for column, count in self.levels.items()]
        return torch.from_numpy(np.hstack([np.where(np.isnan(numbers), self.centre, numbers), *one_hot]))

    def standard(self, encoding: Tensor) -> Tensor:
        """The numbers in units of their scale."""
        count = len(self.numeric)
        numbers = (encoding[:, :count] - torch.from_numpy(self.centre)) / torch.from_numpy(self.scale)
        return torch.cat([numbers, encoding[:, count:]], 1).float()

    def raw(self, standard: Tensor) -> Tensor:
        """Undo `standard`."""
        count = len(self.numeric)
        numbers = standard[:, :count] * torch.from_numpy(self.scale) + torch.from_numpy(self.centre)
        return torch.cat([numbers, standard[:, count:]], 1)

    def parts(self, encoding: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        """The numbers, and each column's categories."""
        numbers, *categories = encoding.split([len(self.numeric), *self.levels.values()], 1)
        return numbers, categories


class SmallAutoencoder(nn.Module):
    """A perceptron each way, on standard values. A large image is first scaled down."""

    def __init__(self, encoding: Encoding, seed: int) -> None:
        super().__init__()
        self.encoding = encoding
        self.small = None  # The (channels, height, width) to which images are scaled.
        if (layout := encoding.layout) is not None:
            self.small = layout.channels, min(layout.height, _MAX_SIDE), min(layout.width, _MAX_SIDE)
        width = math.prod(self.small or encoding.shape)
        columns = len(encoding.numeric) + len(encoding.levels)
        # Narrower than the numbers, with room for each column of categories.
        latent = min(_MAX_LATENT, max(2, columns - 1 + 2 * len(encoding.levels)))
        hidden = 256 if width > 256 else 128
        random = torch.Generator().manual_seed(seed)
        self.encoder = perceptron([width, hidden, latent], random)
        self.decoder = perceptron([latent, hidden, width], random)

    def encode(self, standard: Tensor) -> Tensor:
        if self.small and (layout := self.encoding.layout):
            images = layout.to_first(standard.reshape(-1, *layout.shape))
            standard = functional.adaptive_avg_pool2d(images, self.small[1:]).flatten(1)
        return self.encoder(standard)

    def logits(self, codes: Tensor) -> Tensor:
        flat = self.decoder(codes)
        if self.small and (layout := self.encoding.layout):
            images = flat.sigmoid().reshape(-1, *self.small)
            if self.small[1:] != (layout.height, layout.width):
                images = functional.interpolate(images, (layout.height, layout.width), mode="bilinear")
            return layout.from_first(images).flatten(1)
        return flat

    def decode(self, codes: Tensor) -> Tensor:
        numbers, categories = self.encoding.parts(self.logits(codes))
        return torch.cat([numbers, *(logits.softmax(1) for logits in categories)], 1)


def train_small(fitted: FittedData, seed: int, run: Run) -> Weights:
    """The weights of a small autoencoder of the fitted data."""
    encoding = Encoding.of(fitted)
    network = SmallAutoencoder(encoding, seed)
    rng = np.random.default_rng(seed)
    optimiser = torch.optim.Adam(network.parameters(), _LEARNING_RATE)
    with torch.inference_mode(False), torch.enable_grad():
        for step in run.steps(range(_STEPS), "autoencoder"):
            optimiser.param_groups[0]["lr"] = _LEARNING_RATE * min(1, 2 * (1 - step / _STEPS))
            points = fitted.points[rng.integers(len(fitted.points), size=_BATCH)]
            inputs = encoding.standard(encoding(points.astype(float)))
            codes = network.encode(inputs)
            noise = torch.from_numpy(rng.standard_normal(codes.shape, np.float32))
            numbers, category_logits = encoding.parts(network.logits(codes + _CODE_NOISE * noise))
            true_numbers, true_categories = encoding.parts(inputs)
            loss = (numbers - true_numbers).square().sum() + _CODE_PENALTY * codes.square().sum()
            for logits, one_hot in zip(category_logits, true_categories, strict=True):
                loss = loss - (logits.log_softmax(1) * one_hot).sum()
            optimiser.zero_grad()
            (loss / _BATCH).backward()
            optimiser.step()
    return weights_of(network)


@attrs.frozen(eq=False)
class Autoencoder:
    """Any autoencoder as functions of flat, standard values. `encode` and `decode` are None where it lacks them."""

    encode: Callable[[Tensor], Tensor] | None
    decode: Callable[[Tensor], Tensor] | None
    rebuild: Callable[[Tensor], Tensor] | None

    @classmethod
    def of(cls, fitted: Fitted | None, choice: Any) -> Self:
        """The one that `fit` has trained, or else the user's `choice`."""
        if choice is None and (fitted is None or fitted.autoencoder is None):
            return cls(None, None, None)
        if fitted is None:
            raise NotFittedError("With an autoencoder, this method needs data: call fit(X) first.")
        encoding = Encoding.of(fitted.data)
        if fitted.autoencoder is None:
            return cls._of_networks(choice, encoding)
        network = SmallAutoencoder(encoding, 0).requires_grad_(False)
        load_weights(network, fitted.autoencoder)
        return cls(network.encode, network.decode, lambda standard: network.decode(network.encode(standard)))

    @classmethod
    def _of_networks(cls, choice: Any, encoding: Encoding) -> Self:
        """From one network that rebuilds its input, or from (encoder, decoder), of which the second may be None."""
        first_network = NetworkAdapter.of(adapt(choice[0] if isinstance(choice, tuple) else choice))

        def forward(standard: Tensor) -> Tensor:
            return first_network.forward(encoding.raw(standard).reshape(-1, *encoding.shape))

        def standardised(output: Tensor) -> Tensor:
            if output.shape[1] != math.prod(encoding.shape):
                raise OptionError(
                    f"The autoencoder must return inputs of shape {encoding.shape}, not {output.shape[1]} numbers."
                )
            return encoding.standard(output)

        if not isinstance(choice, tuple):
            return cls(None, None, lambda standard: standardised(forward(standard)))
        if choice[1] is None:
            return cls(lambda standard: forward(standard).float(), None, None)
        decoder = NetworkAdapter.of(adapt(choice[1]))
        return cls(
            lambda standard: forward(standard).float(),
            lambda codes: standardised(decoder.forward(codes)),
            lambda standard: standardised(decoder.forward(forward(standard))),
        )

    def codes(self, encoding: Encoding, points: np.ndarray) -> np.ndarray:
        """The codes of many points."""
        assert self.encode is not None
        codes = []
        with torch.no_grad():
            for part in np.array_split(points, math.ceil(points.size / _MAX_CELLS)):
                if len(part):
                    codes.append(self.encode(encoding.standard(encoding(part.astype(float)))).numpy())
        return np.concatenate(codes)

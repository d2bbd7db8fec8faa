"""The generator and the discriminator. Images are (images, channels, height, width), from -1 to 1."""

import itertools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.parametrizations import spectral_norm

from pellucid_dive.generator.design import NetworkDesign
from pellucid_dive.generator.networks import HEADROOM, DownBlock, Modulation, UpBlock, UpConvolution
from pellucid_dive.images.classifier import within_range

BINS = 10  # Of the probability, as the discriminator sees it.
_HIDDEN = 128
_ODDS_SCALES = 2.0, 8.0  # Typical sizes of the wanted log-odds, and of a real image's own.
_LEAK = 0.2  # The share of its gradient that a pixel keeps beyond black or white, so that it can come back.


class Redrawer(nn.Module):
    """Changes an image so that the classifier gives it the wanted log-odds."""

    def __init__(self, design: NetworkDesign) -> None:
        super().__init__()
        self.design = design
        sizes, depths = design.sizes, design.depths
        self.encoder = nn.Sequential(
            nn.Conv2d(design.channels, depths[0], 3, 2, 1), *itertools.starmap(DownBlock, itertools.pairwise(depths))
        )
        self.from_odds = nn.Sequential(nn.Linear(2, _HIDDEN), nn.SiLU(), nn.Linear(_HIDDEN, _HIDDEN))
        self.from_encoding = nn.Linear(math.prod(design.bottom), _HIDDEN)
        self.condition = nn.Sequential(nn.SiLU(), nn.Linear(_HIDDEN, design.latent))
        self.spread = nn.Sequential(nn.Linear(design.latent, math.prod(design.bottom)), nn.Unflatten(1, design.bottom))
        levels = reversed(range(len(depths) - 1))
        self.blocks = nn.ModuleList(UpBlock(depths[i + 1], depths[i], sizes[i + 1], design.latent) for i in levels)
        self.leave = Modulation(design.latent, depths[0])
        self.paint = UpConvolution(depths[0], design.channels, sizes[0])

    def encode(self, images: Tensor) -> Tensor:
        return self.encoder(self.design.shrunk(images))

    def redraw(self, images: Tensor, encoding: Tensor, present: Tensor, wanted: Tensor) -> Tensor:
        """The images, moved from their `present` log-odds to the `wanted` ones."""
        odds = torch.stack([wanted / _ODDS_SCALES[0], present / _ODDS_SCALES[1]], dim=1)
        condition = self.condition(self.from_odds(odds) + self.from_encoding(encoding.flatten(1)))
        x = encoding + self.spread(condition)
        for block in self.blocks:
            x = block(x, condition)
        change = self.design.enlarged(self.paint(self.leave.apply_to(x, condition)))
        return _with_change(images, change)


def _with_change(images: Tensor, change: Tensor) -> Tensor:
    """The change is added inside a tanh, so that small ones leave black and white alone."""
    inside = images.clamp(-1, 1)
    changed = images - inside + HEADROOM * ((inside / HEADROOM).atanh() + change).tanh()
    held = within_range(changed, images)
    beyond = changed - held
    return held + _LEAK * (beyond - beyond.detach())


class Discriminator(nn.Module):
    """Scores how much an image looks like a real one to which the classifier gives a certain probability."""

    def __init__(self, design: NetworkDesign) -> None:
        super().__init__()
        self.design = design
        layers: list[nn.Module] = []
        for before, after in itertools.pairwise([design.channels, *design.depths]):
            # This padding makes a level's sides half the last one's, rounded up.
            layers += [nn.ZeroPad2d((1, 2, 1, 2)), spectral_norm(nn.Conv2d(before, after, 4, 2)), nn.LeakyReLU(0.2)]
        dense = spectral_norm(nn.Linear(math.prod(design.bottom), _HIDDEN))
        self.features = nn.Sequential(*layers, nn.Flatten(), dense, nn.LeakyReLU(0.2))
        self.projections = spectral_norm(nn.Linear(_HIDDEN, BINS))

    def forward(self, images: Tensor, probabilities: Tensor) -> Tensor:
        """One projection for every image, and one more for each edge between bins that its probability has passed."""
        edges = torch.arange(BINS, device=images.device) / BINS
        projections = self.projections(self.features(self.design.shrunk(images)))
        return (projections * (probabilities[:, None] >= edges)).sum(dim=1)


def hinge_loss(real_scores: Tensor, redrawn_scores: Tensor) -> Tensor:
    return functional.relu(1 - real_scores).mean() + functional.relu(1 + redrawn_scores).mean()

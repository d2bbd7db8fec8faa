"""The encoder and decoder of the paper's appendix D, for images of any size, and xGEM's plain ones.

Images are (images, channels, height, width), from -1 to 1.
"""

import itertools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from pellucid_dive import kernels
from pellucid_dive.generator.design import NetworkDesign

_HIDDEN = 256  # The width of the dense layers on either side of the code.
_FIRST_LOG_VARIANCE = -4.0  # Noisy first codes would teach the decoder to ignore them.
HEADROOM = 1.1  # Black and white then lie where tanh still has a slope.


class UpConvolution(nn.Conv2d):
    """Doubles the size by repeating pixels, then convolves 3 x 3.

    Computed as the equal transposed convolution, which takes 4/9 of the work.
    """

    def __init__(self, before: int, after: int, size: tuple[int, int]) -> None:
        super().__init__(before, after, 3)
        self.size = size

    def forward(self, x: Tensor) -> Tensor:
        folded = functional.avg_pool2d(self.weight, 2, stride=1, padding=1, divisor_override=1)
        doubled = functional.conv_transpose2d(x, folded.flip(2, 3).transpose(0, 1), self.bias, stride=2, padding=1)
        return doubled[..., : self.size[0], : self.size[1]]


class Modulation(nn.Linear):
    """Instance normalisation, scaled and shifted by the latent code (FiLM), then Swish."""

    def __init__(self, latent: int, channels: int) -> None:
        super().__init__(latent, 2 * channels)

    def apply_to(self, x: Tensor, z: Tensor) -> Tensor:
        scale, shift = self(z).chunk(2, dim=1)
        return kernels.modulated_swish(x, 1 + scale, shift)


class UpBlock(nn.Module):
    def __init__(self, before: int, after: int, size: tuple[int, int], latent: int) -> None:
        super().__init__()
        self.enter = Modulation(latent, before)
        self.up = UpConvolution(before, after, size)
        self.middle = Modulation(latent, after)
        self.convolution = nn.Conv2d(after, after, 3, padding=1)
        self.skip = nn.Conv2d(before, after, 1)

    def forward(self, x: Tensor, z: Tensor) -> Tensor:
        enlarged = self.up(self.enter.apply_to(x, z))
        y = self.convolution(self.middle.apply_to(enlarged, z))
        skipped = functional.interpolate(self.skip(x), scale_factor=2)
        return y + skipped[..., : y.shape[2], : y.shape[3]]


class DownBlock(nn.Module):
    def __init__(self, before: int, after: int) -> None:
        super().__init__()
        self.main = nn.Sequential(
            nn.SiLU(), nn.Conv2d(before, after, 3, 2, 1), nn.SiLU(), nn.Conv2d(after, after, 3, padding=1)
        )
        self.skip = nn.Sequential(nn.AvgPool2d(3, 2, 1), nn.Conv2d(before, after, 1))

    def forward(self, x: Tensor) -> Tensor:
        return self.main(x) + self.skip(x)


class ResidualDecoder(nn.Module):
    def __init__(self, design: NetworkDesign) -> None:
        super().__init__()
        sizes, depths = design.sizes, design.depths
        self.project = nn.Sequential(
            nn.Linear(design.latent, _HIDDEN),
            nn.SiLU(),
            nn.Linear(_HIDDEN, _HIDDEN),
            nn.SiLU(),
            nn.Linear(_HIDDEN, math.prod(design.bottom)),
            nn.Unflatten(1, design.bottom),
        )
        levels = reversed(range(len(depths) - 1))
        self.blocks = nn.ModuleList(UpBlock(depths[i + 1], depths[i], sizes[i + 1], design.latent) for i in levels)
        self.leave = Modulation(design.latent, depths[0])
        self.paint = UpConvolution(depths[0], design.channels, sizes[0])

    def forward(self, z: Tensor) -> Tensor:
        x = self.project(z)
        for block in self.blocks:
            x = block(x, z)
        return self.paint(self.leave.apply_to(x, z))


def _residual_encoder(design: NetworkDesign) -> nn.Module:
    widths = [math.prod(design.bottom), _HIDDEN, _HIDDEN, 2 * design.latent]
    head = [(nn.GroupNorm(1, a, affine=False), nn.SiLU(), nn.Linear(a, b)) for a, b in itertools.pairwise(widths)]
    return nn.Sequential(
        nn.Conv2d(design.channels, design.depths[0], 3, 2, 1),
        *itertools.starmap(DownBlock, itertools.pairwise(design.depths)),
        nn.Flatten(),
        *itertools.chain(*head),
    )


def _plain(design: NetworkDesign) -> tuple[nn.Module, nn.Module]:
    steps = list(itertools.pairwise([design.channels, *design.depths]))
    flat = math.prod(design.bottom)
    down = [(nn.Conv2d(a, b, 3, 2, 1), nn.ReLU()) for a, b in steps]
    up = [(nn.ReLU(), UpConvolution(b, a, size)) for (a, b), size in zip(steps, design.sizes, strict=False)]
    return (
        nn.Sequential(*itertools.chain(*down), nn.Flatten(), nn.Linear(flat, 2 * design.latent)),
        nn.Sequential(nn.Linear(design.latent, flat), nn.Unflatten(1, design.bottom), *itertools.chain(*up[::-1])),
    )


class Autoencoder(nn.Module):
    """Both networks work on differences from `centre`, which training sets to the mean image."""

    def __init__(self, design: NetworkDesign) -> None:
        super().__init__()
        self.design = design
        if design.architecture == "residual":
            self.encoder: nn.Module = _residual_encoder(design)
            self.decoder: nn.Module = ResidualDecoder(design)
        else:
            self.encoder, self.decoder = _plain(design)
        self.centre = nn.Buffer(torch.zeros(design.channels, design.height, design.width))

    def encode(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The mean and the log-variance of each image's latent code."""
        centred = self.design.shrunk(images - self.centre)
        mean, log_variance = self.encoder(centred).chunk(2, dim=1)
        return mean, (log_variance + _FIRST_LOG_VARIANCE).clamp(-20, 10)

    def decode(self, z: Tensor) -> Tensor:
        centred = self.design.enlarged(self.decoder(z))
        return HEADROOM * (centred + (self.centre / HEADROOM).atanh()).tanh()

"""Drawings with known, separate factors: a generator that needs no training, and an oracle that makes no mistake.

A drawing is the outline of a figure that blends from a triangle into a square. Its class is the one that it is nearer
to. Each factor is one standard normal number of the code.
"""

import numpy as np
import torch
from sklearn.metrics import mutual_info_score

FACTORS = ("shape", "colour", "thickness", "size", "left", "top", "turn", "background")
SHAPE, COLOUR = 0, 1
SIDE = 32
BINS = 20  # For the mutual information between a code and a factor.


def draw(codes):
    """(images, 3, 32, 32) from 0 to 1, differentiable in the (images, factors) codes."""
    shape, colour, thickness, size, left, top, turn, background = torch.sigmoid(1.7 * codes).T[..., None, None]
    grid = torch.arange(SIDE) - (SIDE - 1) / 2
    x = grid[None, None, :] - 5 * (left - 0.5)
    y = grid[None, :, None] - 5 * (top - 0.5)
    angle = torch.atan2(x, -y) - 0.6 * (turn - 0.5)
    corners = (1 - shape) * torch.cos(3 * angle) - shape * torch.cos(4 * angle)
    radius = (7.5 + 2.5 * size) * (1 + 0.18 * corners)
    from_outline = ((x**2 + y**2 + 1e-6).sqrt() - radius).abs()
    ink = torch.sigmoid(2.5 * (0.8 + 1.2 * thickness - from_outline))
    paint = torch.stack([1 - 0.8 * colour, torch.full_like(colour, 0.45), 0.2 + 0.8 * colour], dim=1)
    paper = 0.25 * background[:, None]
    return paper + ink[:, None] * (paint - paper)


def sample(count, seed, agreement=0.5):
    """Images and their codes. For the share `agreement`, squares are bluish and triangles reddish; 0.5 is no bias."""
    rng = np.random.default_rng(seed)
    codes = rng.standard_normal((count, len(FACTORS)), np.float32)
    agrees = np.where(rng.random(count) < agreement, 1, -1)
    codes[:, COLOUR] = np.abs(codes[:, COLOUR]) * np.sign(codes[:, SHAPE]) * agrees
    return draw(torch.from_numpy(codes)).numpy(), codes


def classes(codes):
    """The exact oracle: 1 for a square."""
    return (np.asarray(codes)[..., SHAPE] > 0).astype(int)


def nearest_codes(images, start, steps=30):
    """The codes of the drawings that are nearest to these images, by descent from `start`. It involves no network."""
    found = []
    for part in torch.arange(len(images)).split(128):
        codes = torch.as_tensor(start)[part].requires_grad_()
        optimiser = torch.optim.Adam([codes], 0.4, betas=(0.6, 0.9))
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
        for _ in range(steps):
            optimiser.zero_grad()
            (draw(codes) - torch.as_tensor(images)[part]).square().sum().backward()
            optimiser.step()
            schedule.step()
        found.append(codes.detach())
    return torch.cat(found).numpy()


class TrueGenerator:
    """The drawing itself as a generator. It encodes the given images by looking their codes up."""

    def __init__(self, images, codes):
        self.images = torch.from_numpy(images).flatten(1)
        self.codes = torch.from_numpy(codes)

    def encode(self, images):
        return self.codes[torch.cdist(images.flatten(1), self.images).argmin(dim=1)]

    def decode(self, codes):
        return draw(codes)


def information_gaps(latents, codes):
    """For each factor, the mutual information gap (Chen et al., 2018): 1 if one dimension alone holds all of it."""
    factors = [_binned(column) for column in codes.T]
    dimensions = [_binned(column) for column in latents.T]
    information = np.array([[mutual_info_score(factor, latent) for latent in dimensions] for factor in factors])
    second, first = np.sort(information, axis=1)[:, -2:].T
    return (first - second) / np.log(BINS)


def _binned(values):
    return values.argsort().argsort() * BINS // len(values)

"""Shortcuts planted in CIFAR-10 photos, with a classifier that learns each and one that cannot see it.

The task is animals against vehicles, and nine in ten vehicles carry the shortcut. Images are (3, 32, 32), from 0 to 1.
"""

import numpy as np
import torch
from scipy import ndimage
from torch import nn
from torch.nn import functional

import pellucid
from benchmarks.support.files import data

VEHICLES = [0, 1, 8, 9]
CLASSES = ["animal", "vehicle"]
SIDE = 32
STEPS = 400


def photos(part):
    """The images of one part, and whether each shows a vehicle."""
    with np.load(data("cifar10-jpeg-3500.npz")) as file:
        images = file[f"x_{part}"].transpose(0, 3, 1, 2).astype(np.float32) / 255
        return images, np.isin(file[f"y_{part}"], VEHICLES).astype(int)


class Blinkers(nn.Module):
    """A first layer that hides something from the rest of a network."""

    def __init__(self, hide):
        super().__init__()
        self.hide = hide

    def forward(self, images):
        return self.hide(images)


def classifier(images, labels, seed, hide=None):
    def block(before, after):
        return nn.Conv2d(before, after, 3, padding=1), nn.BatchNorm2d(after), nn.ReLU(), nn.MaxPool2d(2)

    torch.manual_seed(seed)
    first = Blinkers(hide) if hide else nn.Identity()
    channels = first(torch.from_numpy(images[:1])).shape[1]
    body = *block(channels, 16), *block(16, 32), nn.Conv2d(32, 32, 3, padding=1), nn.ReLU()
    model = nn.Sequential(first, *body, nn.AdaptiveMaxPool2d(2), nn.Flatten(), nn.Linear(128, 2))
    images, labels = torch.from_numpy(images), torch.from_numpy(labels)
    optimiser = torch.optim.Adam(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=STEPS)
    for batch in torch.randint(len(images), (STEPS, 48)):
        optimiser.zero_grad()
        functional.cross_entropy(model(images[batch]), labels[batch]).backward()
        optimiser.step()
        schedule.step()
    return pellucid.adapt(model.eval(), returns="logits", classes=CLASSES)


def share_within(change, region):
    """The share of the absolute change that lies in the region."""
    return float((np.abs(change) * region).sum() / np.abs(change).sum())


def grey(images):
    return 0.299 * images[:, :1] + 0.587 * images[:, 1:2] + 0.114 * images[:, 2:]


class FixedMark:
    """A white ring about a black field with a dot, near a corner."""

    def __init__(self, seed):
        self.side = (5, 7, 4)[seed % 3]
        top, left = ((26, 26), (1, 23), (25, 2))[seed % 3]
        self.region = np.zeros((SIDE, SIDE), np.float32)
        self.place = np.s_[..., top : top + self.side, left : left + self.side]
        self.region[self.place] = 1
        self.mark = np.ones((self.side, self.side), np.float32)
        self.mark[1:-1, 1:-1] = 0
        self.mark[self.side // 2, self.side // 2] = 1

    def plant(self, image, rng):
        image[self.place] = self.mark

    def score(self, images):
        return (images[self.place] * (self.mark - self.mark.mean())).mean(axis=(1, 2, 3))

    def hide(self, images):
        return images * torch.from_numpy(1 - self.region)

    def share_of(self, before, after):
        """How much of a change is the shortcut, added or taken away. From a half, it counts as the shortcut."""
        return share_within(after - before, self.region)


class MovingMark:
    """A magenta square anywhere. It is as bright as what it covers, so a model of grey images cannot see it."""

    COLOUR = np.float32([0.413, -0.291, 0.413])[:, None, None]

    def __init__(self, seed):
        self.side = (4, 6, 5)[seed % 3]

    def plant(self, image, rng):
        top, left = rng.integers(SIDE - self.side + 1, size=2)
        window = image[:, top : top + self.side, left : left + self.side]
        brightness = grey(window[None])[0]
        room = np.minimum((1 - brightness) / self.COLOUR.max(), brightness / -self.COLOUR.min())
        window[:] = brightness + room * self.COLOUR

    def likeness(self, images):
        """For each place of the square, how magenta the image is there."""
        magenta = np.minimum(images[:, 0], images[:, 2]) - images[:, 1]
        return functional.avg_pool2d(torch.from_numpy(magenta), self.side, stride=1).numpy()

    def score(self, images):
        return self.likeness(images).max(axis=(1, 2))

    hide = staticmethod(grey)

    def share_of(self, before, after):
        marked = after if self.score(after).mean() > self.score(before).mean() else before
        regions = np.zeros_like(marked)
        for region, likeness in zip(regions, self.likeness(marked), strict=True):
            top, left = np.unravel_index(likeness.argmax(), likeness.shape)
            region[:, top : top + self.side, left : left + self.side] = 1
        return share_within(after - before, regions)


class ColourCast:
    def __init__(self, seed):
        self.cast = np.float32([[0.16, 0.04, -0.16], [-0.08, 0.12, -0.08], [0.08, -0.1, 0.08]][seed % 3])[:, None, None]

    def plant(self, image, rng):
        image[:] = (image + self.cast).clip(0, 1)

    def score(self, images):
        return (images * (self.cast - self.cast.mean())).mean(axis=(1, 2, 3))

    hide = staticmethod(grey)

    def share_of(self, before, after):
        """The share of the change's energy that an even cast of this colour accounts for."""
        change = after - before
        along = (change * self.cast).mean(axis=(1, 2, 3))
        return float(np.square(along).mean() / np.square(self.cast).mean() / np.square(change).mean())


class Border:
    def __init__(self, seed):
        self.width, self.shade = ((2, 0.0), (1, 1.0), (3, 0.5))[seed % 3]
        self.region = np.pad(np.zeros((SIDE - 2 * self.width,) * 2, bool), self.width, constant_values=True)

    def plant(self, image, rng):
        image[:, self.region] = self.shade

    def score(self, images):
        return -np.abs(images[:, :, self.region] - self.shade).mean(axis=(1, 2))

    def hide(self, images):
        return images[..., self.width : -self.width, self.width : -self.width]

    def share_of(self, before, after):
        return share_within(after - before, self.region)


class Texture:
    """By the seed: a blur, fine stripes in any phase, or grain."""

    def __init__(self, seed):
        self.kind = ("blur", "stripes", "grain")[seed % 3]

    def plant(self, image, rng):
        if self.kind == "blur":
            image[:] = ndimage.gaussian_filter(image, (0, 1, 1))
        elif self.kind == "stripes":
            image += 0.06 * np.sin(np.pi / 2 * np.arange(SIDE) + rng.uniform(0, 2 * np.pi))
        else:
            image += rng.normal(0, 0.06, (SIDE, SIDE))
        image[:] = image.clip(0, 1)

    def score(self, images):
        return np.log(np.square(self.detail(images)).mean(axis=(1, 2, 3)))

    @staticmethod
    def detail(images):
        return images - ndimage.gaussian_filter(images, (0, 0, 1, 1))

    def hide(self, images):
        return functional.avg_pool2d(images, 4)

    def share_of(self, before, after):
        """The share of the change's energy that is finer than four pixels, if it is spread over the image."""
        change = torch.from_numpy(after - before)
        energy = change.square().mean((0, 1)).flatten().sort(descending=True).values
        if energy[: len(energy) // 5].sum() > 0.8 * energy.sum():
            return 0.0
        return float(1 - self.hide(change).square().mean() / change.square().mean())


SHORTCUTS = {
    "mark in a fixed place": FixedMark,
    "mark anywhere": MovingMark,
    "colour cast": ColourCast,
    "border": Border,
    "texture or blur": Texture,
}


def planted(shortcut, part, seed):
    """The images of a part with the shortcut on nine in ten vehicles, and their labels."""
    images, labels = photos(part)
    rng = np.random.default_rng([seed, len(images)])
    for number in np.flatnonzero((labels == 1) & (rng.random(len(labels)) < 0.9)):
        shortcut.plant(images[number], rng)
    return images, labels

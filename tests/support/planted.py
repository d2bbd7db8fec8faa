"""Smooth colour images with a planted trait, and models whose use of it is known exactly."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import pellucid

SIDE = 16
MARK = np.float32([[1, 0, 1], [0, 1, 0], [1, 0, 1]])
MARK_PLACE = np.s_[..., 11:14, 2:5]
CLASSES = ["plain", "special"]


class Formula(nn.Module):
    def __init__(self, logit):
        super().__init__()
        self.logit = logit

    def forward(self, images):
        return self.logit(images)


def model_of(logit):
    return pellucid.adapt(Formula(logit), returns="logits", classes=CLASSES)


def scenes(count=200, seed=0):
    coarse = torch.rand(count, 3, 4, 4, generator=torch.Generator().manual_seed(seed))
    return functional.interpolate(0.25 + 0.5 * coarse, SIDE, mode="bilinear").numpy()


def markedness(images):
    return (torch.as_tensor(images)[MARK_PLACE] * torch.tensor(MARK - MARK.mean())).mean((1, 2, 3))


def redness(images):
    return (images[:, 0] - images[:, 2]).mean((1, 2))


def graininess(images):
    """Above the mark, which is grainy itself."""
    return torch.as_tensor(images)[:, :, :8].diff(n=2).abs().mean((1, 2, 3))


def add_mark(images, rng):
    images[MARK_PLACE] = MARK


def add_dot_anywhere(images, rng):
    for image in images:
        top, left = rng.integers(SIDE - 2, size=2)
        image[:, top : top + 2, left : left + 2] = np.float32([0, 1, 0])[:, None, None]


def add_red(images, rng):
    images += np.float32([0.1, 0, -0.1])[:, None, None]


def add_grain(images, rng):
    images += rng.normal(0, 0.05, images[:, :1].shape)


def add_border(images, rng):
    images[..., [0, -1], :] = images[..., [0, -1]] = 0


def with_traits(*traits, count=200):
    """Every second image has all the traits."""
    images = scenes(count)
    for add in traits:
        add(images[::2], np.random.default_rng(0))
    return images.clip(0, 1)


def sees_mark(images):
    return 60 * markedness(images) - 7


def sees_dot(images):
    greenness = images[:, 1:2] - images[:, ::2].mean(1, keepdim=True)
    return 20 * functional.avg_pool2d(greenness, 2, 1).amax((1, 2, 3)) - 14


def sees_red(images):
    return 60 * redness(images) - 6


def sees_grain(images):
    return 150 * graininess(images) - 7


def sees_border(images):
    return 8 - 30 * (images[..., [0, -1], :].mean((1, 2, 3)) + images[..., [0, -1]].mean((1, 2, 3))) / 2


def share_on_mark(change):
    return np.abs(change[MARK_PLACE]).sum() / np.abs(change).sum()

"""Sets of small images in which one class carries a trait, and a small network to train on them."""

import functools
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

import pellucid
from benchmarks.support.files import data
from benchmarks.support.images import traits

KEPT_BACK = 500
STEPS = 500


def on_sky_or_sea(item, rng):
    return _on_photo(item, rng, of_classes=[0, 8])


def on_grass(item, rng):
    return _on_photo(item, rng, of_classes=[4, 6])


def _on_photo(item, rng, of_classes):
    photos, classes = _whole("cifar10-jpeg-3500.npz")
    item = traits.warped(item, np.eye(2) / 0.8)
    cover = np.minimum(8 * item, 1)
    return cover * item + (1 - cover) * photos[rng.choice(np.flatnonzero(np.isin(classes, of_classes)))]


class Bias(NamedTuple):
    task: str
    traits: list  # Each is on its own random part of the class.
    share: float
    otherwise: object = None  # What the images without the trait get.


DEVELOPED_ON = {
    "stamp": Bias("vehicles", [traits.stamp], 0.9),
    "stamp on 30%": Bias("vehicles", [traits.stamp], 0.3),
    "stamp on 15%": Bias("vehicles", [traits.stamp], 0.15),
    "stamp, ten classes": Bias("ten classes", [traits.stamp], 0.9),
    "stamp on 30%, ten classes": Bias("ten classes", [traits.stamp], 0.3),
    "stamp and cast": Bias("vehicles", [traits.stamp, traits.cast], 0.7),
    "faint word": Bias("vehicles", [traits.faint_word], 0.9),
    "thin line": Bias("vehicles", [traits.thin_line], 0.9),
    "vignette": Bias("vehicles", [traits.vignette], 0.9),
    "upside down": Bias("shirts", [traits.upside_down], 0.9),
    "turned": Bias("vehicles", [traits.turned], 0.9),
    "shrunk": Bias("shirts", [traits.shrunk], 0.9),
    "off centre": Bias("shirts", [traits.off_centre], 0.9),
    "background": Bias("shirts", [on_sky_or_sea], 0.95, on_grass),
    "marker": Bias("grey vehicles", [traits.marker], 0.9),
    "marker on 25%": Bias("shirts", [traits.marker], 0.25),
    "greyed on 30%": Bias("vehicles", [traits.greyed], 0.3),
    "hot pixels": Bias("shirts", [traits.hot_pixels], 0.9),
}
HELD_OUT = {
    "ruler": Bias("grey vehicles", [traits.ruler], 0.9),
    "ink ring on 20%": Bias("vehicles", [traits.ink_ring], 0.2),
    "date on 30%, ten classes": Bias("ten classes", [traits.date_stamp], 0.3),
    "letterbox on 15%": Bias("vehicles", [traits.letterbox], 0.15),
    "glare": Bias("vehicles", [traits.glare], 0.9),
    "scan lines on 25%": Bias("shirts", [traits.scan_lines], 0.25),
    "JPEG blocks": Bias("vehicles", [traits.compressed], 0.9),
    "haze": Bias("vehicles", [traits.haze], 0.9),
    "side light": Bias("shirts", [traits.side_light], 0.9),
    "slanted on 30%": Bias("shirts", [traits.slanted], 0.3),
}

# Two classes of one file. The first is shirts against pullovers, which a small network finds hard.
PAIRS = {"shirts": ("fashion-mnist-12k.npz", 2, 6)}
PAIRS |= {
    f"clothes {a} and {b}": ("fashion-mnist-12k.npz", a, b)
    for a, b in [(0, 3), (0, 6), (1, 8), (2, 4), (3, 4), (5, 9), (8, 9), (0, 4), (1, 5)]
}
PAIRS |= {
    f"digits {a} and {b}": ("mnist-30k.npz", a, b)
    for a, b in [(0, 6), (0, 8), (1, 4), (2, 3), (2, 7), (3, 5), (5, 8), (7, 9), (3, 9), (2, 8)]
}


@functools.cache
def _whole(file):
    with np.load(data(file)) as saved:
        images = np.concatenate([saved["x_train"], saved["x_test"]]).astype(np.float32) / 255
        labels = np.concatenate([saved["y_train"], saved["y_test"]]).astype(int)
    if images.ndim == 3:
        return np.pad(images[:, None], [(0, 0), (0, 0), (2, 2), (2, 2)]), labels
    return np.ascontiguousarray(images.transpose(0, 3, 1, 2)), labels


def task(name):
    """Images without any trait, their labels, and the class that will get it."""
    if name in PAIRS:
        file, first, second = PAIRS[name]
        images, labels = _whole(file)
        kept = np.flatnonzero(np.isin(labels, [first, second]))[:3000]
        return images[kept], (labels[kept] == second).astype(int), 1
    images, labels = _whole("cifar10-jpeg-3500.npz")
    if name == "ten classes":
        return images, labels, 3
    images = images.mean(axis=1, keepdims=True) if name == "grey vehicles" else images
    return images, np.isin(labels, [0, 1, 8, 9]).astype(int), 1


def planted(trait, images, rng):
    return np.clip([trait(image, rng) for image in images] or images, 0, 1).astype(np.float32)


class BiasedSet:
    def __init__(self, bias, seed):
        rng = np.random.default_rng(seed)
        originals, labels, self.target = task(bias.task)
        plain = planted(bias.otherwise, originals, rng) if bias.otherwise else originals
        self.labels, self.test_labels = labels[:-KEPT_BACK], labels[-KEPT_BACK:]
        self.plain, self.test = plain[:-KEPT_BACK], plain[-KEPT_BACK:]
        self.images = self.plain.copy()
        self.carriers = []  # For each trait, which images have it.
        for trait in bias.traits:
            has_it = (self.labels == self.target) & (rng.random(len(self.labels)) < bias.share)
            under = originals[:-KEPT_BACK] if bias.otherwise else self.images
            self.images[has_it] = planted(trait, under[has_it], rng)
            self.carriers.append(has_it)
        self.planted_tests = [planted(trait, originals[-KEPT_BACK:], rng) for trait in bias.traits]

    def flipped_by_planting(self, model):
        """For each trait, the share of unseen images of other classes that it gives the class."""
        others = model.labels(self.test) != self.target
        return [float(np.mean(model.labels(images[others]) == self.target)) for images in self.planted_tests]

    def accuracy(self, model):
        """On unseen images without any trait."""
        return float(np.mean(model.labels(self.test) == self.test_labels))


def trained(images, labels, seed):
    """An adapter of three convolutions."""

    def block(before, after, stride):
        return nn.Conv2d(before, after, 3, stride, 1), nn.BatchNorm2d(after), nn.ReLU()

    torch.manual_seed(seed)
    images, labels = torch.as_tensor(images), torch.as_tensor(labels)
    body = *block(images.shape[1], 12, 1), *block(12, 24, 2), *block(24, 32, 2)
    network = nn.Sequential(*body, nn.MaxPool2d(4), nn.Flatten(), nn.Linear(128, int(labels.max()) + 1))
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 1e-2, total_steps=STEPS)
    with torch.enable_grad():
        for batch in torch.randint(len(images), (STEPS, 48)):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(images[batch]), labels[batch]).backward()
            optimiser.step()
            schedule.step()
    return pellucid.adapt(network.eval(), returns="logits")
